/* redis.url and redis.sentinels, taken apart. */
#pragma once

#include "k8s/util/strlist.h"

struct redis_address {
    char *host; /* With port 0, the path of a Unix socket. */
    int port;
};

struct redis_url {
    struct redis_address server; /* With Sentinels, its host is the master's name. */
    struct redis_address *sentinels;
    size_t n_sentinels;
    char *user;     /* Or NULL. */
    char *password; /* Or NULL. */
    int db;
    bool tls;
};

/* Takes redis[s]://[USER[:PASSWORD]@]HOST[:PORT][/DB] and unix://[USER[:PASSWORD]@]/PATH[?db=DB].
 * Returns NULL, or a message that the caller frees.  A malformed URL may have its password
 * anywhere, so the message quotes no part of it.  Clear the result in either case. */
char *redis_url_parse(const char *, const struct strlist *sentinels, struct redis_url *);
void redis_url_clear(struct redis_url *);

/* HOST:PORT or the path, which the caller frees. */
char *redis_address_format(const struct redis_address *);

/* Why this build cannot use rediss://, or NULL if it can. */
const char *redis_url_tls_unsupported(void);
