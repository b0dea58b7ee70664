/* One call to Consul that a pod needs, and what its reply teaches. */
#pragma once

#include "consul/sync/instance-table.h"
#include "consul/sync/server-cache.h"

enum agent_call_type {
    CALL_NONE,
    CALL_REGISTER,
    CALL_DEREGISTER,
    CALL_ADD_CHECK, /* To a legacy pod's own instance. */
    CALL_UPDATE_CHECK,
    CALL_CREATE_NAMESPACE,

    CALL_READ_CATALOG,
    CALL_READ_PROXY_DEFAULTS,
    CALL_READ_NAMESPACE,
};

/* It owns its members. */
struct agent_call {
    enum agent_call_type type;
    char *id;        /* The instance that it is for. */
    char *subject;   /* The ID, check ID, name or namespace that it acts on. */
    char *consul_ns; /* NULL with Consul namespaces off. */
    json_object *body;

    /* It takes traffic away because our caches lack something, and caches can be stale. */
    bool needs_confirmation;
};

void agent_call_clear(struct agent_call *);

bool agent_call_writes(const struct agent_call *);
char *agent_call_path(const struct agent_call *); /* The caller frees it. */
char *
agent_call_describe(const struct agent_call *); /* "register web-0-web"; the caller frees it. */

/* When a write may next be tried, given how Consul has refused it; 0 for at once. */
int64_t agent_call_retry_at(const struct agent_call *, const struct instance_table *);

/* A refusal lasts only while each plan calls this for its write, or for a read that leads to it. */
void agent_call_note_wanted(const struct agent_call *, const struct instance_table *);

enum agent_call_result {
    CALL_ACCEPTED,
    CALL_FAILED,  /* For now: try again soon. */
    CALL_REFUSED, /* It is on record in the instance, and planning goes round it. */
};

struct agent_call_reply {
    int status; /* 0 if there was no reply. */
    const char *body;
    const char *error; /* NULL for a 2xx. */
};

enum agent_call_result agent_call_take_reply(const struct agent_call *,
                                             const struct agent_call_reply *,
                                             struct instance_table *, struct server_cache *,
                                             int64_t now);
