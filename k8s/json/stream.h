/* Cuts a large JSON document into its items as it arrives, so that only one is ever parsed. */
#pragma once

#include "k8s/json/js.h"
#include "k8s/util/text.h"

struct json_stream_item {
    const char *name; /* The member's name, still escaped; NULL in an array. */
    const char *text;
    size_t length;
    bool truncated; /* Over JS_MAX_BYTES: 'text' is only its start. */
};

/* Returns the item's value, which the caller owns; or NULL if it is malformed or too large. */
json_object *json_stream_item_parse(const struct json_stream_item *);

/* Tells one such failure from the other. */
bool json_stream_item_is_past_limits(const struct json_stream_item *);

typedef void json_stream_fn(void *aux, const struct json_stream_item *);

/* With a 'field', the items are those of that array in the top-level object, as in a Kubernetes
 * list.  With NULL, they are the items or members of the top-level value itself. */
struct json_stream *json_stream_create(const char *field, json_stream_fn *, void *aux);
void json_stream_destroy(struct json_stream *);

void json_stream_feed(struct json_stream *, const char *bytes, size_t length);

/* If a whole document was fed, returns it with its items left out.  Otherwise returns NULL. */
const char *json_stream_finish(struct json_stream *);

/* The above in one, without a 'field'.  Returns false unless 'text' is a whole document. */
bool json_stream_all(const char *text, size_t length, json_stream_fn *, void *aux);
