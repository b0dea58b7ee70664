/* Cuts a large JSON document into its items as it arrives, so that only one is ever parsed. */
#pragma once

#include "k8s/util/text.h"

struct split_item {
    const char *name; /* The member's name, still escaped; NULL in an array. */
    const char *text;
    size_t length;
    bool truncated; /* Over JS_MAX_BYTES: 'text' is only its start. */
};

typedef void split_fn(void *aux, const struct split_item *);

/* With a 'field', the items are those of that array in the top-level object, as in a Kubernetes
 * list.  With NULL, they are the items or members of the top-level value itself. */
struct split *split_create(const char *field, split_fn *, void *aux);
void split_destroy(struct split *);

void split_feed(struct split *, const char *bytes, size_t length);

/* If a whole document was fed, returns it with its items left out.  Otherwise returns NULL. */
const char *split_finish(struct split *);

/* The above in one, without a 'field'.  Returns false unless 'text' is a whole document. */
bool split_all(const char *text, size_t length, split_fn *, void *aux);
