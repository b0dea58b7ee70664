/* Rollouts by identity, environment and Service, after Admiral's conventions. */
#pragma once

#include "k8s/argo/rollout.h"
#include "k8s/objects/node-cache.h"

/* The settings that bear on Rollouts.  It borrows its strings and lists. */
struct rollout_options {
    enum routing_mode mode;
    const char *identity_key, *env_key;
    bool require_sidecar;
    const struct strlist *allow_namespaces, *deny_namespaces;
};

/* It borrows from the Rollout and the cluster. */
struct index_entry {
    const char *ignored;  /* Why it is neither indexed nor routed; NULL if it is. */
    const char *identity; /* May be NULL. */
    const char *env;
};

struct index_entry index_lookup(const struct rollout *, const struct node_cache *,
                                const struct rollout_options *);

/* The name of the Rollout that has a live pod in this one, which the caller frees, or NULL. */
char *index_rollout_of(const struct pod *);

/* The newest live pod of a Rollout on 'node' (on any, if that is empty), or NULL. */
const struct pod *index_pod(const struct node_cache *, const char *ns, const char *name,
                            const char *node);

bool index_service_matches(const struct rollout *, const struct service *);

/* Appends the names of the Services that match, and sorts the list. */
void index_services(const struct rollout *, const struct node_cache *, struct strlist *);
