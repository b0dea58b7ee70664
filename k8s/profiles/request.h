/* A write to one of the three profile kinds, as data.  Every one is conditional, so a decision made
 * from a stale cache, or by a second planner, is refused by the API server. */
#pragma once

#include "k8s/json/js.h"

enum profile_kind {
    KIND_PROFILE,
    KIND_SUMMARY,
    KIND_CONFIGURATION
};

struct profile_request {
    enum profile_kind kind;
    const char *method; /* POST, DELETE, or PATCH with a JSON Patch. */
    char *name;
    const char *subresource; /* Or NULL. */
    json_object *body;
};

#define AUTO_PROFILE_REQUEST __attribute__((cleanup(profile_request_clear)))

const char *profile_kind_name(enum profile_kind);

/* Takes over 'owners' and 'spec'. */
struct profile_request profile_request_create(enum profile_kind, const char *name,
                                              json_object *owners, json_object *spec);
struct profile_request profile_request_delete(enum profile_kind, const char *name, const char *uid,
                                              const char *version);

/* Starts a patch; profile_request_set() then replaces the field at a JSON Pointer with 'value',
 * which it takes over.  All other fields survive. */
struct profile_request profile_request_patch(enum profile_kind, const char *name,
                                             const char *version);
void profile_request_set(struct profile_request *, const char *pointer, json_object *value);

/* Replaces the whole status, which it takes over. */
struct profile_request profile_request_status(enum profile_kind, const char *name,
                                              const char *version, json_object *status);

void profile_request_clear(struct profile_request *);
