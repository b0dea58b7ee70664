#include "agent/net/server.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/un.h>
#include <unistd.h>

#include "agent/net/listener.h"
#include "agent/runtime/clock.h"
#include "agent/runtime/timer.h"
#include "k8s/util/mem.h"
#include "k8s/util/scalar.h"
#include "tests/unit/harness.h"

#define CLIENT_TIME 200
#define BEAT 10
#define PATIENCE SECONDS(10)

/* A server whose handler never answers, and one client. */
struct rig {
    struct timer beat;
    struct call question;
    int asked, cancelled;
};

static void
on_cancelled(struct call *call)
{
    CONTAINER_OF(call, struct rig, question)->cancelled++;
}

static void
on_request(void *aux, struct exchange *exchange)
{
    struct rig *rig = aux;
    rig->asked++;
    call_join(&rig->question, &exchange->calls, on_cancelled);
}

static void
on_beat(void *rig)
{
    timer_set(&((struct rig *) rig)->beat, BEAT);
}

/* Sends 'first', then 'more' on every turn.  Returns how long it took the server to hang up. */
static int64_t
outstay(struct rig *rig, const char *first, const char *more)
{
    char folder[] = "/tmp/meshlet-test-XXXXXX";
    CHECK(mkdtemp(folder) != NULL);
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    snprintf(address.sun_path, sizeof address.sun_path, "%s/socket", folder);

    struct ev_loop *loop = ev_loop_new(0);
    AUTO_FREE char *error = NULL;
    struct server *server = server_create(loop, listener_open_unix(address.sun_path, &error),
                                          CLIENT_TIME, on_request, rig);
    timer_init(&rig->beat, loop, on_beat, rig);
    on_beat(rig);

    int64_t started = clock_now();
    int client = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0);
    CHECK(!connect(client, (struct sockaddr *) &address, sizeof address));
    send(client, first, strlen(first), MSG_NOSIGNAL);
    for (char byte; recv(client, &byte, 1, 0) && clock_now() - started < PATIENCE;) {
        send(client, more, strlen(more), MSG_NOSIGNAL);
        usleep(BEAT * 1000);
        ev_run(loop, EVRUN_ONCE);
    }
    int64_t took = clock_now() - started;

    close(client);
    timer_stop(&rig->beat);
    server_destroy(server);
    ev_loop_destroy(loop);
    unlink(address.sun_path);
    rmdir(folder);
    return took;
}

TEST(a_client_has_only_so_long_however_it_spends_it)
{
    static const struct {
        const char *first, *more;
        int asked;
    } cases[] = {
        {"", "", 0},
        {"GET / HTTP/1.1\r\nHost: ", "a", 0},
        {"GET / HTTP/1.1\r\nHost: a\r\n\r\n", "", 1},
    };
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        struct rig rig = {0};
        int64_t took = outstay(&rig, cases[i].first, cases[i].more);
        CHECK(took >= CLIENT_TIME / 2 && took < PATIENCE);
        CHECK_INT(rig.asked, cases[i].asked);
        CHECK_INT(rig.cancelled, cases[i].asked);
    }
}
