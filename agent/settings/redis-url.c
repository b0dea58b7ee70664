#include "agent/settings/redis-url.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <sys/un.h>

#include "k8s/util/scalar.h"
#include "k8s/util/text.h"

#define REDIS_PORT 6379
#define SENTINEL_PORT 26379

/* Ends a string at 'at', if that is not NULL, and returns what followed. */
static char *
cut(char *at)
{
    if (at) {
        *at++ = '\0';
    }
    return at;
}

/* Undoes %XX.  An empty or absent part is NULL. */
static bool
decode(const char *part, char **decoded)
{
    AUTO_TEXT struct text text = {0};
    for (const char *p = part; p && *p; p++) {
        char byte = *p;
        if (byte == '%') {
            if (!isxdigit((unsigned char) p[1]) || !isxdigit((unsigned char) p[2])) {
                return false;
            }
            byte = (char) strtol((char[]){p[1], p[2], '\0'}, NULL, 16);
            p += 2;
        }
        if (!byte) {
            return false;
        }
        text_putc(&text, byte);
    }
    *decoded = text.length ? text_steal(&text) : NULL;
    return true;
}

static bool
is_host_name(const char *host)
{
    for (const char *p = host; *p; p++) {
        if (!isalnum((unsigned char) *p) && !strchr("-._", *p)) {
            return false;
        }
    }
    return *host && strlen(host) <= 253;
}

/* This and the next functions cut 'text' up, and return what is wrong with it or NULL. */
static const char *
parse_address(char *text, int default_port, struct redis_address *address)
{
    char *port;
    if (*text == '[') {
        struct in6_addr unused;
        char *rest = cut(strchr(++text, ']'));
        if (!rest || (*rest && *rest != ':') || inet_pton(AF_INET6, text, &unused) != 1) {
            return "needs an IPv6 address between [ and ]";
        }
        port = *rest ? rest + 1 : NULL;
    } else {
        port = cut(strchr(text, ':'));
        if (!is_host_name(text)) {
            return "needs a host name, an IPv4 address, or an IPv6 address in brackets";
        }
    }
    address->host = xstrdup(text);
    address->port = default_port;
    return !port || scalar_port(port, &address->port) ? NULL : "needs a port from 1 to 65535";
}

static const char *
parse_db(const char *text, struct redis_url *url)
{
    int64_t db = 0;
    if (!str_empty(text) && !scalar_int(text, 0, INT32_MAX, &db)) {
        return "may have only a database number after the host";
    }
    url->db = (int) db;
    return NULL;
}

static const char *
parse_socket(char *text, struct redis_url *url)
{
    const char *query = cut(strchr(text, '?'));
    if (*text != '/' || strlen(text) >= sizeof((struct sockaddr_un){0}).sun_path) {
        return "needs an absolute path of at most 107 bytes after unix://";
    }
    url->server.host = xstrdup(text);
    if (query && (!str_starts(query, "db=") || parse_db(str_after(query, "db="), url))) {
        return "may have only ?db=NUMBER after the path";
    }
    return NULL;
}

static const char *
parse_url(char *text, struct redis_url *url)
{
    char *rest = strstr(text, "://");
    rest = rest ? cut(rest) + 2 : NULL;
    bool local = str_eq(text, "unix");
    url->tls = str_eq(text, "rediss");
    if (!rest || !(local || url->tls || str_eq(text, "redis"))) {
        return "must start with redis://, rediss:// or unix://";
    }

    /* Splitting at the last @ lets a password hold anything but a bare %. */
    char *place = local && *rest == '/' ? NULL : cut(strrchr(rest, '@'));
    if (place) {
        const char *password = cut(strchr(rest, ':'));
        if (!decode(rest, &url->user) || !decode(password, &url->password)) {
            return "has a bad escape in its user or password; write a % as %25";
        }
        rest = place;
    }
    if (local) {
        return parse_socket(rest, url);
    }
    const char *db = cut(strchr(rest, '/'));
    const char *fault = parse_address(rest, REDIS_PORT, &url->server);
    return fault ? fault : parse_db(db, url);
}

char *
redis_url_parse(const char *text, const struct strlist *sentinels, struct redis_url *url)
{
    *url = (struct redis_url){0};
    AUTO_FREE char *copy = xstrdup(text);
    const char *fault = parse_url(copy, url);
    if (!fault && sentinels->count && !url->server.port) {
        fault = "must be redis://MASTER-NAME when redis.sentinels is set";
    }
    if (fault) {
        return xasprintf("redis.url %s", fault);
    }

    for (size_t i = 0; i < sentinels->count; i++) {
        url->sentinels = xgrow(url->sentinels, url->n_sentinels, sizeof *url->sentinels);
        xreplace(&copy, xstrdup(sentinels->items[i]));
        fault = parse_address(copy, SENTINEL_PORT, &url->sentinels[url->n_sentinels++]);
        if (fault) {
            return xasprintf("item %zu of redis.sentinels is not HOST:PORT: it %s", i + 1, fault);
        }
    }
    return NULL;
}

void
redis_url_clear(struct redis_url *url)
{
    for (size_t i = 0; i < url->n_sentinels; i++) {
        free(url->sentinels[i].host);
    }
    free(url->sentinels);
    free(url->server.host);
    free(url->user);
    free(url->password);
    *url = (struct redis_url){0};
}

char *
redis_address_format(const struct redis_address *address)
{
    return address->port ? scalar_format_host_port(address->host, address->port)
                         : xstrdup(address->host);
}

const char *
redis_url_tls_unsupported(void)
{
#ifdef HAVE_HIREDIS_SSL
    return NULL;
#else
    return "redis.url is rediss://, but this meshlet was built without TLS for Redis, which takes "
           "hiredis 1.x and its hiredis_ssl library";
#endif
}
