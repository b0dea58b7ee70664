/* What the Consul agent holds, as last listed and as changed by our writes since; and the IDs that
 * we have given to pods.  An instance of ours that vanishes stays here as lost, which is how a
 * pod keeps its ID and its last good registration when Consul comes back empty. */
#pragma once

#include "consul/sync/instance.h"
#include "k8s/util/dict.h"

struct instance_table *instance_table_create(void);
void instance_table_destroy(struct instance_table *);

/* Every instance by ID, and each pod's first by the pod's key. */
const struct dict *instance_table_all(const struct instance_table *);
const struct dict *instance_table_pods(const struct instance_table *);

const struct instance *instance_table_get(const struct instance_table *, const char *id);
struct instance *instance_table_edit(struct instance_table *, const char *id);

/* The first of a pod's instances; follow 'next_of_pod'. */
const struct instance *instance_table_of_pod(const struct instance_table *, const char *pod_key);

/* What the instances and claims of one Kubernetes namespace's pods come to. */
struct instance_usage {
    size_t count, bytes;
};

struct instance_usage instance_table_usage(const struct instance_table *, const char *ns);

/* Takes 'instance' over.  It inherits the history of one that it replaces for the same pod. */
void instance_table_put(struct instance_table *, struct instance *);

/* Takes the instance out, and returns it (or NULL) for the caller to destroy. */
struct instance *instance_table_take(struct instance_table *, const char *id);

/* A list and a write may cross.  Call the first when asking for a list, and the second when a write
 * ends; the list then does not overrule what the write did. */
void instance_table_expect_list(struct instance_table *);
void instance_table_note_write(struct instance_table *, const char *id);

/* What was refused may pass with a new token, or a new Consul. */
void instance_table_retry_refused(struct instance_table *);

/* Whether our token can write anything.  Once a write is denied, only a later one that is accepted
 * shows that. */
struct token_access {
    const char *lockout;   /* If it cannot, Consul's words. */
    const char *probe_pod; /* If that is still open, the pod whose next plan will try. */
};

struct token_access instance_table_test_access(struct instance_table *);

enum instance_table_change {
    INSTANCE_TABLE_SAME,
    INSTANCE_TABLE_CHANGED,
    INSTANCE_TABLE_MALFORMED, /* Nothing was taken in. */
};

/* Takes in the replies of /v1/agent/services and /v1/agent/checks. */
enum instance_table_change instance_table_take_list(struct instance_table *, const char *services,
                                                    const char *checks, bool consul_namespaces);
