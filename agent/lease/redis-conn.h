/* One connection to a Redis or a Sentinel, with one command under way at a time.  It adds to
 * hiredis what that lacks: name lookup off the loop, trying each address, deadlines and limits. */
#pragma once

#include <ev.h>
#include <json-c/json.h>

#include "agent/lease/redis-tls.h"
#include "agent/settings/redis-url.h"

/* Gets Redis's error, or else its reply as strings, integers, arrays and nulls. */
typedef void redis_conn_reply_fn(void *aux, json_object *reply, const char *error);

struct redis_conn_spec {
    const struct redis_address *address;
    struct redis_tls *tls; /* Or NULL.  It must outlive the connection. */
    int64_t timeout;       /* For connecting, and for each command. */

    /* The connection is over, and a command under way gets no reply.  It must close the connection.
     */
    void (*failed)(void *aux, const char *why);

    /* After SUBSCRIBE, gets each message.  Alone of the callbacks, it may not close the connection.
     */
    void (*heard)(void *aux, const char *message);
    void *aux;
};

/* Connects at the first command.  Callbacks run from the loop, never at once. */
struct redis_conn *redis_conn_create(struct ev_loop *, const struct redis_conn_spec *);
void redis_conn_close(struct redis_conn *);

void redis_conn_ask(struct redis_conn *, const struct strlist *words, redis_conn_reply_fn *);
