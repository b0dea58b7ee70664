/* Each lookup is a detached thread that answers with one datagram.  It shares no memory with the
 * loop, so abandoning it is only a matter of closing our end. */
#include "agent/net/lookup.h"

#include <arpa/inet.h>
#include <errno.h>
#include <netdb.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "agent/runtime/timer.h"
#include "k8s/util/mem.h"

#define MAX_ADDRESSES 8

struct lookup_query {
    int fd;
    char *host;
};

struct answer {
    int status; /* Of getaddrinfo(). */
    size_t count;
    char addresses[MAX_ADDRESSES][64];
};

struct lookup {
    struct call call;
    struct ev_loop *loop;
    ev_io reader;
    struct timer failure; /* Reports 'error', if the thread could not start. */
    int error;
    lookup_done_fn *done;
    void *aux;
};

bool
lookup_is_numeric(const char *host)
{
    struct in6_addr unused;
    return inet_pton(AF_INET, host, &unused) == 1 || inet_pton(AF_INET6, host, &unused) == 1;
}

static void *
resolve(void *question_)
{
    struct lookup_query *question = question_;
    struct answer answer = {0};
    struct addrinfo *list = NULL;
    answer.status =
        getaddrinfo(question->host, NULL, &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &list);
    for (struct addrinfo *each = list; each && answer.count < MAX_ADDRESSES; each = each->ai_next) {
        answer.count +=
            !getnameinfo(each->ai_addr, each->ai_addrlen, answer.addresses[answer.count],
                         sizeof answer.addresses[0], NULL, 0, NI_NUMERICHOST);
    }
    if (list) {
        freeaddrinfo(list);
    }

    int fd = question->fd;
    free(question->host);
    free(question);
    send(fd, &answer, sizeof answer, MSG_NOSIGNAL);
    close(fd);
    return NULL;
}

/* Takes 'fd' over.  Returns 0 or an errno value. */
static int
start_thread(const char *host, int fd)
{
    struct lookup_query *question = xmalloc(sizeof *question);
    *question = (struct lookup_query){.fd = fd, .host = xstrdup(host)};

    /* Signals belong to the loop's thread. */
    sigset_t all, old;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &old);
    pthread_t thread;
    int error = pthread_create(&thread, NULL, resolve, question);
    pthread_sigmask(SIG_SETMASK, &old, NULL);

    if (error) {
        close(fd);
        free(question->host);
        free(question);
    } else {
        pthread_detach(thread);
    }
    return error;
}

static void
destroy(struct call *call)
{
    struct lookup *lookup = CONTAINER_OF(call, struct lookup, call);
    ev_io_stop(lookup->loop, &lookup->reader);
    timer_stop(&lookup->failure);
    if (lookup->reader.fd >= 0) {
        close(lookup->reader.fd);
    }
    free(lookup);
}

static void
finish(struct lookup *lookup, const struct strlist *addresses, const char *error)
{
    call_leave(&lookup->call);
    lookup->done(lookup->aux, addresses, error);
    destroy(&lookup->call);
}

static void
on_failure(void *lookup_)
{
    struct lookup *lookup = lookup_;
    finish(lookup, NULL, strerror(lookup->error));
}

static void
on_answer(struct ev_loop *loop UNUSED, ev_io *reader, int events UNUSED)
{
    struct lookup *lookup = CONTAINER_OF(reader, struct lookup, reader);
    struct answer answer;
    ssize_t length = recv(reader->fd, &answer, sizeof answer, MSG_DONTWAIT);
    if (length < 0 && errno == EAGAIN) {
        return;
    }
    if (length != (ssize_t) sizeof answer) {
        answer = (struct answer){.status = EAI_FAIL};
    }

    AUTO_STRLIST struct strlist addresses = {0};
    for (size_t i = 0; i < answer.count; i++) {
        strlist_add_new(&addresses, answer.addresses[i]);
    }
    if (addresses.count) {
        finish(lookup, &addresses, NULL);
    } else {
        finish(lookup, NULL, gai_strerror(answer.status ? answer.status : EAI_NONAME));
    }
}

void
lookup_start(struct ev_loop *loop, const char *host, struct calls *calls, lookup_done_fn *done,
             void *aux)
{
    struct lookup *lookup = xcalloc(1, sizeof *lookup);
    lookup->loop = loop;
    lookup->done = done;
    lookup->aux = aux;
    call_join(&lookup->call, calls, destroy);
    timer_init(&lookup->failure, loop, on_failure, lookup);

    int fds[2] = {-1, -1};
    lookup->error = socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, fds)
                        ? errno
                        : start_thread(host, fds[1]);
    ev_io_init(&lookup->reader, on_answer, fds[0], EV_READ);
    if (lookup->error) {
        timer_set(&lookup->failure, 0);
    } else {
        ev_io_start(loop, &lookup->reader);
    }
}
