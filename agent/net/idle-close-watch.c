#include "agent/net/idle-close-watch.h"

#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

#include "k8s/util/mem.h"

static void
on_readable(struct ev_loop *loop UNUSED, ev_io *io, int events UNUSED)
{
    struct idle_close_watch *watch = CONTAINER_OF(io, struct idle_close_watch, io);
    idle_close_watch_disarm(watch);
    watch->closed(watch->aux);
}

void
idle_close_watch_init(struct idle_close_watch *watch, struct ev_loop *loop,
                      void (*closed)(void *aux), void *aux)
{
    *watch = (struct idle_close_watch){.loop = loop, .closed = closed, .aux = aux};
}

void
idle_close_watch_arm(struct idle_close_watch *watch, int socket)
{
    int fd = socket < 0 ? -1 : fcntl(socket, F_DUPFD_CLOEXEC, 0);
    if (fd >= 0) {
        ev_io_init(&watch->io, on_readable, fd, EV_READ);
        ev_io_start(watch->loop, &watch->io);
    }
}

bool
idle_close_watch_disarm(struct idle_close_watch *watch)
{
    if (!ev_is_active(&watch->io)) {
        return false;
    }
    struct pollfd connection = {.fd = watch->io.fd, .events = POLLIN};
    bool ended = poll(&connection, 1, 0) > 0;
    ev_io_stop(watch->loop, &watch->io);
    close(connection.fd);
    return ended;
}
