#include "consul/api/address.h"

#include <stdlib.h>
#include <string.h>

#include "k8s/util/scalar.h"
#include "k8s/util/text.h"

#define DIGITS "0123456789"
#define NAME_CHARS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ" DIGITS "-._"
#define IPV6_CHARS "abcdefABCDEF" DIGITS ":."

static bool
made_of(const char *string, const char *chars)
{
    return *string && !string[strspn(string, chars)];
}

/* Appends "host[:port]", which it cuts up on the way.  An IPv6 address may lack its brackets if a
 * port follows, since that is what $(HOST_IP):8500 expands to in a pod. */
static bool
put_authority(struct text *url, char *host)
{
    char *port = strrchr(host, ':');
    if (port && !strchr(port, ']')) {
        *port++ = '\0';
    } else {
        port = NULL;
    }
    if (*host == '[' && str_ends(host, "]")) {
        host[strlen(host) - 1] = '\0';
        host++;
    }

    const char *colon = strchr(host, ':');
    bool ipv6 = colon && strchr(colon + 1, ':');
    int number;
    if (!made_of(host, ipv6 ? IPV6_CHARS : NAME_CHARS) || (port && !scalar_port(port, &number))) {
        return false;
    }
    text_format(url, ipv6 ? "[%s]" : "%s", host);
    if (port) {
        text_format(url, ":%s", port);
    }
    return true;
}

static bool
parse_url(const char *string, struct consul_address *address)
{
    const char *secure = str_after(string, "https://");
    const char *plain = str_after(string, "http://");
    const char *rest = secure ? secure : plain ? plain : string;
    const char *path = rest + strcspn(rest, "/");
    AUTO_FREE char *authority = xmemdup0(rest, (size_t) (path - rest));

    AUTO_TEXT struct text url = {0};
    text_puts(&url, secure ? "https://" : "http://");
    if (!put_authority(&url, authority) || (*path && !made_of(path, NAME_CHARS "/~%"))) {
        return false;
    }
    size_t length = strlen(path);
    while (length && path[length - 1] == '/') {
        length--;
    }
    text_put(&url, path, length);
    *address = (struct consul_address){.url = text_steal(&url)};
    return true;
}

char *
consul_address_parse(const char *string, struct consul_address *address)
{
    const char *path = str_after(string, "unix://");
    if (!str_empty(path)) {
        *address = (struct consul_address){.url = xstrdup("http://localhost"),
                                           .unix_socket = xstrdup(path)};
        return NULL;
    }
    if (strchr(string, '@')) {
        /* Not quoted, since it may hold a password. */
        return xstrdup("an address with a user name or password is not supported");
    }
    if (parse_url(string, address)) {
        return NULL;
    }
    AUTO_FREE char *quoted = str_quote(string);
    return xasprintf("%s is not an address; write http://HOST:PORT, https://HOST:PORT, HOST:PORT "
                     "or unix:///PATH",
                     quoted);
}

void
consul_address_clear(struct consul_address *address)
{
    free(address->url);
    free(address->unix_socket);
    *address = (struct consul_address){0};
}
