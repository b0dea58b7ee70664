/* What the planner and the agents agree on about NodeProfiles and their summaries. */
#pragma once

#include "k8s/json/js.h"

#define PROFILE_API "meshlet.io/v1alpha1"
#define PROFILE_FINALIZER "meshlet.io/profile"
#define PROFILE_DEFAULT_TIER 100

/* A summary's status.reason when the agent has reported instead of applying. */
#define PROFILE_REASON_DRY_RUN "DryRun"

struct profile_value {
    const char *key;
    const char *value;
    const char *profile; /* Its name.  The value's source reads "profile NAME". */
};

/* Returns NULL if a profile may give 'key' this value; else why not, which the caller frees. */
typedef char *profile_check_fn(const char *key, const char *value);

/* Checks the "settings" of a profile's spec or of a summary's spec.applied.  Returns NULL, or one
 * message about all the faults, which the caller frees. */
char *profile_check_settings(json_object *holder, profile_check_fn *);

/* A profile's reference among an object's owners, or NULL. */
json_object *profile_owner(json_object *object);
json_object *profile_owner_create(const char *name, const char *uid);

/* The name of the summary of this profile for this node.  The caller frees it. */
char *profile_summary_name(const char *profile, const char *node);

/* These stand for a tier with its settings, and for a whole spec.  Never 0, except for NULL. */
uint64_t profile_hash_applied(json_object *holder);
uint64_t profile_hash_spec(json_object *spec, const char *created);
