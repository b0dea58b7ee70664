#include "agent/settings/checks.h"

#include <arpa/inet.h>
#include <string.h>
#include <sys/un.h>

#include "agent/settings/redis-url.h"
#include "consul/api/address.h"
#include "k8s/util/scalar.h"
#include "k8s/util/text.h"

#define LABEL_CHARACTERS "abcdefghijklmnopqrstuvwxyz0123456789-"

static bool
consists_of(const char *string, const char *characters)
{
    return !string[strspn(string, characters)];
}

const char *
check_not_empty(const char *value)
{
    return *value ? NULL : "a name";
}

const char *
check_node_name(const char *value)
{
    return consists_of(value, LABEL_CHARACTERS ".")
               ? NULL
               : "a name as \"kubectl get nodes\" shows it: a-z, 0-9, - and .";
}

const char *
check_namespace(const char *value)
{
    return str_eq(value, "*") || consists_of(value, LABEL_CHARACTERS)
               ? NULL
               : "whole namespace names (a-z, 0-9 and -) with commas between, or * alone";
}

const char *
check_tag(const char *value)
{
    return strchr("[\"'", *value) ? "tags with commas between, and no brackets or quotes" : NULL;
}

const char *
check_consul_address(const char *value)
{
    struct consul_address address;
    AUTO_FREE char *error = consul_address_parse(value, &address);
    if (error) {
        return "http://HOST:PORT, https://HOST:PORT, unix:///PATH or HOST:PORT";
    }
    consul_address_clear(&address);
    return NULL;
}

char *
check_redis(const char *url, const struct strlist *sentinels)
{
    if (!*url) {
        return NULL;
    }
    struct redis_url parsed;
    char *error = redis_url_parse(url, sentinels, &parsed);
    redis_url_clear(&parsed);
    return error;
}

const char *
check_redis_url(const char *value)
{
    AUTO_FREE char *error = check_redis(value, &(struct strlist){0});
    return error ? "redis://[USER:PASSWORD@]HOST[:PORT][/DB], rediss://... or unix:///PATH" : NULL;
}

const char *
check_sentinel(const char *value)
{
    AUTO_STRLIST struct strlist sentinels = {0};
    strlist_add(&sentinels, value);
    AUTO_FREE char *error = check_redis("redis://master", &sentinels);
    return error ? "HOST:PORT for each Sentinel, with commas between" : NULL;
}

const char *
check_socket_path(const char *value)
{
    struct sockaddr_un address;
    return *value && strlen(value) < sizeof address.sun_path ? NULL : "a path of 1 to 107 bytes";
}

const char *
check_listen_address(const char *value)
{
    struct sockaddr_storage address;
    socklen_t length;
    return !*value || listen_address_parse(value, &address, &length)
               ? NULL
               : "an IP address and a port, such as :9464, 10.0.0.1:9464 or [::1]:9464";
}

bool
listen_address_parse(const char *value, struct sockaddr_storage *address, socklen_t *length)
{
    const char *colon = strrchr(value, ':');
    int port;
    if (!colon || !scalar_port(colon + 1, &port)) {
        return false;
    }

    AUTO_FREE char *host = xmemdup0(value, (size_t) (colon - value));
    *address = (struct sockaddr_storage){0};
    if (!*host || (*host == '[' && str_ends(host, "]"))) {
        struct sockaddr_in6 *v6 = (struct sockaddr_in6 *) address;
        *v6 = (struct sockaddr_in6){.sin6_family = AF_INET6, .sin6_port = htons((uint16_t) port)};
        *length = sizeof *v6;
        if (!*host) {
            return true;
        }
        host[strlen(host) - 1] = '\0';
        return inet_pton(AF_INET6, host + 1, &v6->sin6_addr) == 1;
    }

    struct sockaddr_in *v4 = (struct sockaddr_in *) address;
    *v4 = (struct sockaddr_in){.sin_family = AF_INET, .sin_port = htons((uint16_t) port)};
    *length = sizeof *v4;
    return inet_pton(AF_INET, str_eq(host, "localhost") ? "127.0.0.1" : host, &v4->sin_addr) == 1;
}
