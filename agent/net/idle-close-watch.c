#include "agent/net/idle-close-watch.h"

#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

#include "k8s/util/mem.h"

static void
on_readable(struct ev_loop *loop UNUSED, ev_io *io, int events UNUSED)
{
    struct tripwire *wire = CONTAINER_OF(io, struct tripwire, io);
    tripwire_disarm(wire);
    wire->tripped(wire->aux);
}

void
tripwire_init(struct tripwire *wire, struct ev_loop *loop, void (*tripped)(void *aux), void *aux)
{
    *wire = (struct tripwire){.loop = loop, .tripped = tripped, .aux = aux};
}

void
tripwire_arm(struct tripwire *wire, int socket)
{
    int fd = socket < 0 ? -1 : fcntl(socket, F_DUPFD_CLOEXEC, 0);
    if (fd >= 0) {
        ev_io_init(&wire->io, on_readable, fd, EV_READ);
        ev_io_start(wire->loop, &wire->io);
    }
}

bool
tripwire_disarm(struct tripwire *wire)
{
    if (!ev_is_active(&wire->io)) {
        return false;
    }
    struct pollfd connection = {.fd = wire->io.fd, .events = POLLIN};
    bool ended = poll(&connection, 1, 0) > 0;
    ev_io_stop(wire->loop, &wire->io);
    close(connection.fd);
    return ended;
}
