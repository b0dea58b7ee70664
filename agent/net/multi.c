#include "agent/net/multi.h"

#include <stdlib.h>
#include <utlist.h>

#include "k8s/util/mem.h"

struct socket_watch {
    ev_io io;
    struct multi *multi;
    struct socket_watch *prev, *next;
};

static void
drive(struct multi *multi, curl_socket_t fd, int events)
{
    int running;
    curl_multi_socket_action(multi->handle, fd, events, &running);
    multi->progressed(multi->aux);
}

static void
on_socket_ready(struct ev_loop *loop UNUSED, ev_io *io, int events)
{
    drive(CONTAINER_OF(io, struct socket_watch, io)->multi, io->fd,
          (events & EV_READ ? CURL_CSELECT_IN : 0) | (events & EV_WRITE ? CURL_CSELECT_OUT : 0));
}

static void
on_curl_timer(void *multi)
{
    drive(multi, CURL_SOCKET_TIMEOUT, 0);
}

static void
unwatch_socket(struct socket_watch *watch)
{
    ev_io_stop(watch->multi->timer.loop, &watch->io);
    DL_DELETE(watch->multi->sockets, watch);
    free(watch);
}

static int
watch_socket(CURL *easy UNUSED, curl_socket_t fd, int what, void *aux, void *assigned)
{
    struct multi *multi = aux;
    if (assigned) {
        unwatch_socket(assigned);
    }

    struct socket_watch *watch = NULL;
    if (what != CURL_POLL_REMOVE) {
        watch = xcalloc(1, sizeof *watch);
        watch->multi = multi;
        ev_io_init(&watch->io, on_socket_ready, fd,
                   (what & CURL_POLL_IN ? EV_READ : 0) | (what & CURL_POLL_OUT ? EV_WRITE : 0));
        ev_io_start(multi->timer.loop, &watch->io);
        DL_APPEND(multi->sockets, watch);
    }
    curl_multi_assign(multi->handle, fd, watch);
    return 0;
}

static int
set_curl_timer(CURLM *handle UNUSED, long delay, void *aux)
{
    struct multi *multi = aux;
    if (delay < 0) {
        timer_stop(&multi->timer);
    } else {
        timer_set(&multi->timer, delay);
    }
    return 0;
}

void
multi_open(struct multi *multi, struct ev_loop *loop, int max_connections,
           void (*progressed)(void *aux), void *aux)
{
    *multi = (struct multi){.handle = curl_multi_init(), .progressed = progressed, .aux = aux};
    timer_init(&multi->timer, loop, on_curl_timer, multi);
    if (!multi->handle) {
        mem_exhausted();
    }
    curl_multi_setopt(multi->handle, CURLMOPT_SOCKETFUNCTION, watch_socket);
    curl_multi_setopt(multi->handle, CURLMOPT_SOCKETDATA, multi);
    curl_multi_setopt(multi->handle, CURLMOPT_TIMERFUNCTION, set_curl_timer);
    curl_multi_setopt(multi->handle, CURLMOPT_TIMERDATA, multi);
    curl_multi_setopt(multi->handle, CURLMOPT_MAX_TOTAL_CONNECTIONS, (long) max_connections);
    curl_multi_setopt(multi->handle, CURLMOPT_MAXCONNECTS, (long) max_connections);
}

void
multi_close(struct multi *multi)
{
    curl_multi_cleanup(multi->handle);
    timer_stop(&multi->timer);

    struct socket_watch *watch, *next;
    DL_FOREACH_SAFE (multi->sockets, watch, next) {
        unwatch_socket(watch);
    }
}
