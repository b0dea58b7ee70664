/* What a rule does to a request, apart from choosing its backend. */
#pragma once

#include <stdint.h>

#include "k8s/gateway/match.h"

enum header_verb {
    HEADER_ADD,
    HEADER_SET,
    HEADER_REMOVE
};

struct header_edit {
    enum header_verb verb;
    char *name;
    char *value; /* NULL for a removal. */
};

struct header_edits {
    bool present; /* The rule has such a filter, though it may be empty. */
    struct header_edit *items;
    size_t count;
};

/* All zeroes does nothing. */
struct filters {
    char *rewrite; /* What replaces the prefix, without a trailing slash; or NULL. */
    bool has_timeout;
    int64_t timeout; /* 0 turns it off. */
    struct header_edits request, response;
};

/* Parses the filters and timeouts of an HTTPRouteRule that has these matches.  If Consul cannot do
 * all that the rule asks, returns why, which the caller frees.  Call filters_clear() either way. */
char *filters_parse(struct filters *, json_object *rule, const struct match *, size_t n_matches);
void filters_clear(struct filters *);

bool filters_modify_headers(const struct filters *);
