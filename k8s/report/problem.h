/* A problem is what is wrong with one object.  It hurts only that object, and clears itself. */
#pragma once

#include <json-c/json.h>

#include "k8s/report/reason.h"
#include "k8s/util/dict.h"
#include "k8s/util/mem.h"

/* Names an object.  It borrows its strings; 'ns' and 'uid' may be NULL. */
struct object_ref {
    const char *api_version;
    const char *kind;
    const char *ns;
    const char *name;
    const char *uid;
};

/* Refers to a whole Kubernetes object, which must outlive the result. */
struct object_ref object_ref_from_json(json_object *);

struct problem {
    struct object_ref ref; /* Its strings belong to the problem. */
    char *object;          /* Pod/shop/cart-0 */
    enum reason code;
    const char *reason; /* Its name: InvalidUpstream */
    char *message;      /* Quotes the bad value (str_quote()) and says what is wanted. */
};

/* All zeroes is empty. */
struct problems {
    struct problem *items;
    size_t count;
    struct dict identities; /* To know a repeat without comparing it with all the others. */
};

#define AUTO_PROBLEMS __attribute__((cleanup(problems_clear)))

/* Adds a problem, unless the very same one is there. */
void problems_file(struct problems *, struct object_ref, enum reason, const char *format, ...)
    PRINTF_LIKE(4, 5);
void problems_extend(struct problems *, const struct problems *);

/* [{"object", "reason", "message"}] */
json_object *problems_to_json(const struct problems *);
void problems_clear(struct problems *);
