/* What a rule does to a request, apart from choosing its backend. */
#pragma once

#include <stdint.h>

#include "k8s/gateway/match.h"

/* All zeroes does nothing. */
struct filters {
    char *rewrite;   /* What replaces the prefix, without a trailing slash; or NULL. */
    int64_t timeout; /* 0 if none. */

    /* Consul's HTTPHeaderModifiers as JSON text, or NULL. */
    char *request_headers, *response_headers;
};

/* Parses the filters and timeouts of an HTTPRouteRule that has these matches.  If Consul cannot do
 * all that the rule asks, returns why, which the caller frees.  Call filters_clear() either way. */
char *filters_parse(struct filters *, json_object *rule, const struct match *, size_t n_matches);
void filters_clear(struct filters *);

bool filters_modify_headers(const struct filters *);

/* Adds them to the "Destination" of the route for this part of a match. */
void filters_to_consul(const struct filters *, const struct match *, int part,
                       json_object *destination);
