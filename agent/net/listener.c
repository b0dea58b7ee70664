#include "agent/net/listener.h"

#include <errno.h>
#include <libgen.h>
#include <netinet/in.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include "k8s/util/mem.h"

#define STREAM (SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC)
#define BACKLOG 256

static struct sockaddr_un
unix_address(const char *path)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    snprintf(address.sun_path, sizeof address.sun_path, "%s", path);
    return address;
}

/* Returns 0 or an errno. */
static int
try_connect(const char *path)
{
    struct sockaddr_un address = unix_address(path);
    int fd = socket(AF_UNIX, STREAM, 0);
    if (fd < 0) {
        return errno;
    }
    int cause = connect(fd, (struct sockaddr *) &address, sizeof address) ? errno : 0;
    close(fd);
    return cause == EAGAIN ? 0 : cause; /* A full backlog. */
}

bool
listener_is_taken(const char *path)
{
    return !try_connect(path);
}

static int
open_listener(const struct sockaddr *address, socklen_t length, char **error)
{
    int fd = socket(address->sa_family, STREAM, 0);
    if (fd < 0) {
        *error = xstrdup(strerror(errno));
        return -1;
    }

    const int on = 1, off = 0;
    setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
    if (address->sa_family == AF_INET6) {
        setsockopt(fd, IPPROTO_IPV6, IPV6_V6ONLY, &off, sizeof off);
    }
    if (bind(fd, address, length) || listen(fd, BACKLOG)) {
        *error = xstrdup(strerror(errno));
        close(fd);
        return -1;
    }
    return fd;
}

/* Returns NULL if the path is free now; else why not. */
static const char *
clear_path(const char *path)
{
    struct stat status;
    if (lstat(path, &status)) {
        AUTO_FREE char *copy = xstrdup(path);
        return !mkdir(dirname(copy), 0755) || errno == EEXIST ? NULL : strerror(errno);
    }
    if (!S_ISSOCK(status.st_mode)) {
        return "it exists and is not a socket";
    }

    int cause = try_connect(path);
    if (cause != ECONNREFUSED) {
        return cause ? strerror(cause) : "it is in use; is another meshlet running?";
    }
    return unlink(path) ? strerror(errno) : NULL;
}

int
listener_open_unix(const char *path, char **error)
{
    const char *obstacle = clear_path(path);
    if (obstacle) {
        *error = xstrdup(obstacle);
        return -1;
    }

    struct sockaddr_un address = unix_address(path);
    mode_t mask = umask(0177);
    int fd = open_listener((struct sockaddr *) &address, sizeof address, error);
    umask(mask);
    return fd;
}

static bool
has_ipv6(void)
{
    int fd = socket(AF_INET6, STREAM, 0);
    return fd >= 0 && !close(fd);
}

int
listener_open_tcp(const struct sockaddr_storage *address, socklen_t length, char **error)
{
    const struct sockaddr_in6 *v6 = (const struct sockaddr_in6 *) address;
    if (address->ss_family == AF_INET6 && IN6_IS_ADDR_UNSPECIFIED(&v6->sin6_addr) && !has_ipv6()) {
        struct sockaddr_in v4 = {.sin_family = AF_INET, .sin_port = v6->sin6_port};
        return open_listener((struct sockaddr *) &v4, sizeof v4, error);
    }
    return open_listener((const struct sockaddr *) address, length, error);
}
