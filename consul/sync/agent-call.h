/* One call to Consul that a pod needs, and what its reply teaches. */
#pragma once

#include "consul/sync/instance-table.h"
#include "consul/sync/server-cache.h"

enum agent_call_type {
    CALL_NONE,
    CALL_REGISTER,
    CALL_DEREGISTER,
    CALL_ADD_CHECK, /* To a legacy pod's own instance. */
    CALL_REMOVE_TCP_CHECK,
    CALL_UPDATE_CHECK,
    CALL_CREATE_NAMESPACE,

    CALL_READ_PROXY_DEFAULTS,
    CALL_READ_NAMESPACE,
};

/* It owns its members. */
struct agent_call {
    enum agent_call_type type;
    char *id;        /* The instance that it is for. */
    char *subject;   /* The ID, check ID, name or namespace that it acts on. */
    char *consul_ns; /* NULL with Consul namespaces off. */

    struct instance *instance; /* To register, or with the check to add. */
    bool passing;              /* An update's. */
    char *text;                /* An update's output, or a new namespace's default policy. */

    /* It takes traffic away because our caches lack something, and caches can be stale. */
    bool needs_confirmation;
};

struct agent_call agent_call_make(enum agent_call_type, const char *id, const char *subject,
                                  const char *consul_ns);
void agent_call_clear(struct agent_call *);

bool agent_call_writes(const struct agent_call *);

/* The kind of write that it is, or that a read leads to. */
enum write_kind agent_call_kind(const struct agent_call *);

/* The caller owns what these return. */
char *agent_call_path(const struct agent_call *);
json_object *agent_call_body(const struct agent_call *); /* May be NULL. */
char *agent_call_describe(const struct agent_call *);    /* "register web-0-web" */

/* When it may next be tried, given how Consul has refused it; 0 for at once. */
int64_t agent_call_retry_at(const struct agent_call *, const struct instance_table *);

struct agent_call_reply {
    enum outcome outcome;
    const char *error; /* NULL on success. */
    const char *body;
};

/* Returns false if it should simply be tried again; a refusal
 * goes on record in the instance, and planning goes round it. */
bool agent_call_take_reply(const struct agent_call *, const struct agent_call_reply *,
                           struct instance_table *, struct server_cache *, int64_t now);
