/* What "meshlet doctor" finds: a fact about one object, its cause if that is known, and a remedy.
 */
#pragma once

#include "k8s/report/problem.h"

struct symptom {
    char *object; /* Pod/shop/cart-0 */
    char *reason;
    char *message;
    char *advice;

    char *ns;      /* The namespace to look at again; NULL if it is about none. */
    char *service; /* The key of the Service that it is about, or NULL. */
    bool passing;  /* A healthy cluster shows it for a moment, so it takes a second look. */
};

/* All zeroes is empty. */
struct symptoms {
    struct dict items;   /* By object, UID, reason and fact, in the order found. */
    struct dict reasons; /* By object and reason, the first. */
};

#define AUTO_SYMPTOMS __attribute__((cleanup(symptoms_clear)))

/* Adds a symptom with its reason's usual advice, unless the very same is there, and returns it. */
struct symptom *symptoms_add(struct symptoms *, struct object_ref, enum reason, const char *format,
                             ...) PRINTF_LIKE(4, 5);

/* The same for what an agent has published, whose reason may be of another version.  Returns NULL
 * if that object has a symptom of that reason already, or if the reason means nothing wrong. */
struct symptom *symptoms_add_reported(struct symptoms *, const char *object, const char *reason,
                                      const char *message);

/* Appends the cause to the message, once, and replaces the advice unless that is empty. */
void symptom_blame(struct symptom *, const char *cause, const char *advice);

/* Appends the namespaces that have a passing symptom. */
void symptoms_suspects(const struct symptoms *, struct strlist *namespaces);

/* Drops each passing symptom that a later look has not shown again.  Those that stay take that
 * look's message and advice. */
void symptoms_confirm(struct symptoms *, const struct symptoms *later);

/* [{"object", "reason", "message", "advice"}]: agents and nodes first, then by reason. */
json_object *symptoms_to_json(const struct symptoms *);
void symptoms_clear(struct symptoms *);
