/* TLS for Redis connections, where meshlet is built with hiredis_ssl. */
#pragma once

#include "agent/settings/settings.h"

struct redisContext;
struct ssl_st;

/* Reads the certificates.  Returns NULL, and a message that the caller frees, if they are unusable
 * or this build has no TLS. */
struct redis_tls *redis_tls_create(const struct redis_settings *, char **error);
void redis_tls_destroy(struct redis_tls *); /* Its sessions live on. */

/* Starts TLS on a new connection, whose server must have a certificate for 'host'.  Returns NULL on
 * failure, with the cause in the context. */
struct ssl_st *redis_tls_start(struct redis_tls *, struct redisContext *, const char *host);

/* Frees a session, or NULL.  Returns why its certificate was refused, or NULL if it was not. */
const char *redis_tls_finish(struct ssl_st *);
