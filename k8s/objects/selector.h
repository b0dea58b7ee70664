/* Label selectors, in both of Kubernetes' forms: the string that "kubectl -l" takes, and the
 * structured LabelSelector.  Both accept and match exactly what the API server does. */
#pragma once

#include "k8s/objects/strmap.h"

/* Parses, for example, "pool in (edge,dmz), !spot, cores>8".  An empty string selects everything.
 * On failure returns NULL and stores a message, which names the cause and which the caller frees.
 */
struct selector *selector_parse(const char *, char **error);

/* Parses {"matchLabels", "matchExpressions"}, and fails in the same way.  As in Kubernetes, {}
 * selects everything and NULL selects nothing. */
struct selector *selector_from_json(json_object *, char **error);

void selector_destroy(struct selector *);

/* A NULL selector matches nothing.  NULL labels are no labels. */
bool selector_matches(const struct selector *, const struct strmap *labels);

/* True if it selects everything because it has no requirement. */
bool selector_is_empty(const struct selector *);
