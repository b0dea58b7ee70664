/* Files of Kubernetes objects, turned into what an API server would serve after applying them.
 *
 * Kinds that meshlet never reads are only counted.  The others get a name, a namespace and an
 * apiVersion, and the fields that meshlet reads get their proper types, so that how a file was
 * saved changes nothing.  Endpoints become the EndpointSlices that would mirror them. */
#pragma once

#include <json-c/json.h>

#include "k8s/util/dict.h"

/* For all the files of one run together. */
#define MANIFESTS_MAX_BYTES ((size_t) 64 << 20)

/* All zeroes is empty. */
struct manifests {
    struct dict objects;          /* "Kind namespace/name" -> json_object; a later one replaces. */
    struct strlist skipped_kinds; /* The first few. */
    struct strlist warnings;      /* "SOURCE:LINE: what", for the caller to take; the first few. */
    size_t n_read;                /* Of any kind, lists too. */
    size_t n_skipped;
    size_t n_values;
};

#define AUTO_MANIFESTS __attribute__((cleanup(manifests_clear)))

/* Adds the objects in 'text'.  Returns NULL, or "SOURCE:LINE: cause", which the caller frees. */
char *manifests_add(struct manifests *, const char *source, const char *text, size_t length);

/* A new array of the objects, sorted by kind, namespace and name. */
json_object *manifests_to_array(const struct manifests *);

/* The object with the kind, namespace and name of 'like', borrowed; or NULL. */
json_object *manifests_find(const struct manifests *, json_object *like);

void manifests_clear(struct manifests *);
