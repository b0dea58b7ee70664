/* One call to Consul that a pod needs, and what its reply teaches. */
#pragma once

#include "consul/sync/instance-table.h"
#include "consul/sync/server-cache.h"

enum step_type {
    STEP_NONE,
    STEP_REGISTER,
    STEP_DEREGISTER,
    STEP_ADD_CHECK, /* To a legacy pod's own instance. */
    STEP_UPDATE_CHECK,
    STEP_CREATE_NAMESPACE,

    STEP_READ_CATALOG,
    STEP_READ_PROXY_DEFAULTS,
    STEP_READ_NAMESPACE,
};

/* It owns its members. */
struct step {
    enum step_type type;
    char *id;        /* The instance that it is for. */
    char *subject;   /* The ID, check ID, name or namespace that it acts on. */
    char *consul_ns; /* NULL with Consul namespaces off. */
    json_object *body;

    /* It takes traffic away because our caches lack something, and caches can be stale. */
    bool needs_confirmation;
};

void step_clear(struct step *);

bool step_writes(const struct step *);
char *step_path(const struct step *);     /* The caller frees it. */
char *step_describe(const struct step *); /* "register web-0-web"; the caller frees it. */

/* When a write may next be tried, given how Consul has refused it; 0 for at once. */
int64_t step_retry_at(const struct step *, const struct registry *);

/* A refusal lasts only while each plan calls this for its write, or for a read that leads to it. */
void step_note_wanted(const struct step *, const struct registry *);

enum step_result {
    STEP_ACCEPTED,
    STEP_FAILED,  /* For now: try again soon. */
    STEP_REFUSED, /* It is on record in the instance, and planning goes round it. */
};

struct step_reply {
    int status; /* 0 if there was no reply. */
    const char *body;
    const char *error; /* NULL for a 2xx. */
};

enum step_result step_take_reply(const struct step *, const struct step_reply *, struct registry *,
                                 struct facts *, int64_t now);
