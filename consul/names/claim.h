/* What a planner asks about a Consul name, and what it is told.  agent/names/ gives the answers. */
#pragma once

#include "k8s/objects/view.h"

enum name_purpose {
    NAME_FOR_INSTANCES,
    NAME_FOR_ROUTE,   /* To decide where the name's calls go: a route's parent, or a canary. */
    NAME_FOR_BACKEND, /* To send calls to it. */
};

/* One object's wish to use a name.  It borrows everything. */
struct name_claim {
    const char *name;
    const char *consul_ns; /* NULL with Consul namespaces off. */
    enum name_purpose purpose;

    /* The Service or Gateway through which the name is used, and held.  One without a UID is judged
     * like any other, but holds nothing. */
    struct object_ref owner;
    int64_t created; /* The owner's: of claims that arrive together, the oldest goes first. */

    /* Consul already has this use, from us or from an earlier release, so it is lawful and need
     * only be recorded.  Instances in force are always allowed.  A route in force is allowed until
     * it is known that a grant beats it. */
    bool in_force;
};

/* A copy that owns its strings, until name_claim_clear(). */
struct name_claim name_claim_copy(const struct name_claim *);
void name_claim_clear(struct name_claim *);

enum name_answer {
    NAME_WAITING, /* Write nothing that rests on the name, and remove nothing. */
    NAME_ALLOWED,
    NAME_REFUSED,
};

struct name_verdict {
    enum name_answer answer;
    bool granted; /* It is allowed for only as long as its Namespace says so. */

    /* The problem to file, or REASON_NONE and "": always one if refused, and one while waiting if a
     * server fails to answer. */
    enum reason reason;
    char message[1024];
};

struct name_verdict name_verdict_make(enum name_answer, enum reason, const char *format, ...)
    PRINTF_LIKE(3, 4);

/* How a pure planner asks.  All zeroes, as in "meshlet plan", refuses only reserved names. */
struct name_guard {
    struct name_verdict (*ask)(void *aux, const struct name_claim *);
    void *aux;
};

/* Reserved names and grants are taken care of here too. */
struct name_verdict name_guard_ask(const struct name_guard *, const struct name_claim *);
