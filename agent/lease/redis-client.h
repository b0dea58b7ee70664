/* The way to the Redis master, kept open: it asks the Sentinels, logs in, subscribes to one
 * channel, and after any failure starts again from the top. */
#pragma once

#include <ev.h>
#include <json-c/json.h>

#include "agent/settings/settings.h"

struct redis_client_spec {
    const char *channel;

    void (*up)(void *aux);
    void (*down)(void *aux, const char *why); /* After each failed attempt too. */
    void (*heard)(void *aux, const char *message);

    /* Gets the reply to redis_client_ask().  Returning false counts as a failure, as Redis's errors
     * do. */
    bool (*answered)(void *aux, json_object *reply);
    void *aux;
};

/* Returns NULL, and a message that the caller frees, if the settings cannot work.  They must
 * outlive the client.  Callbacks run from the loop, never at once, and may not destroy it. */
struct redis_client *redis_client_create(struct ev_loop *, const struct redis_settings *,
                                         const struct redis_client_spec *, char **error);
void redis_client_destroy(struct redis_client *);

/* A new client connects.  These hang up and stay away, and start again; neither calls back. */
void redis_client_pause(struct redis_client *);
void redis_client_resume(struct redis_client *);

bool redis_client_is_up(const struct redis_client *);

/* The master's address, while the client is up.  It holds no secret. */
const char *redis_client_peer(const struct redis_client *);

/* Only while it is up, and one at a time.  It ends in 'answered' or 'down'. */
void redis_client_ask(struct redis_client *, const struct strlist *words);
