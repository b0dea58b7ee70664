/* Requests to the Kubernetes API server. */
#pragma once

#include <json-c/json.h>

#include "agent/net/http.h"
#include "agent/runtime/health.h"
#include "agent/runtime/hook.h"
#include "agent/runtime/metrics.h"
#include "agent/settings/settings.h"
#include "k8s/util/outcome.h"

struct kube_kind {
    const char *api_version; /* "v1", "argoproj.io/v1alpha1" */
    const char *kind;
    const char *plural;
};

extern const struct kube_kind kube_pods, kube_services, kube_namespaces, kube_slices;
extern const struct kube_kind kube_nodes, kube_node_reports;

/* Returns NULL, and a message that the caller frees, if the credentials cannot be used.  A server
 * that is down is no error.  'health' and 'metrics' may be NULL. */
struct kube *kube_create(struct ev_loop *, const struct kubernetes_settings *, struct health *,
                         struct metrics *, char **error);
void kube_destroy(struct kube *); /* After its informers. */

/* A client for a command, whose credentials are given and never read again. */
struct kube_access;
struct kube *kube_create_with(struct ev_loop *, const struct kube_access *);

/* Where informers file the objects that they cannot read. */
struct problem_set;
void kube_set_problem_set(struct kube *, struct problem_set *);

#define KUBE_MERGE_PATCH "application/merge-patch+json"

struct kube_request {
    const char *method; /* GET if NULL. */
    const struct kube_kind *kind;
    const char *ns, *name, *subresource; /* Each may be NULL; escaped here. */
    const char *query;                   /* Already escaped; may be NULL. */
    json_object *body;                   /* Borrowed. */
    const char *content_type;
    int64_t timeout;
    bool uncounted; /* No job's write, so not one for the metrics. */
};

/* Valid during the callback; json_object_get() keeps 'body'. */
struct kube_reply {
    int status;        /* 0 if there was no whole, well-formed reply. */
    const char *error; /* NULL on success; else the cause, with the server's message. */
    json_object *body; /* On success. */

    enum outcome outcome;
    bool absent; /* Short for OUTCOME_ABSENT. */
    int64_t retry_after;
};

typedef void kube_done_fn(void *aux, const struct kube_reply *);

void kube_send(struct kube *, struct calls *, const struct kube_request *, kube_done_fn *,
               void *aux);

/* A live read of one object. */
void kube_get(struct kube *, struct calls *, const struct kube_kind *, const char *ns,
              const char *name, kube_done_fn *, void *aux);

/* How long the API server has been failing to answer, in ms; 0 while it answers. */
int64_t kube_outage(const struct kube *);

/* Run from the loop, with a NULL event, when such an outage begins or ends. */
struct hooks *kube_hooks(struct kube *);

/* Quiet watches cannot show that a connection has died, so it is probed now and then.  Whoever
 * needs kube_outage() to be prompt asks for a probe every 'interval' ms, and takes that back with
 * 0. */
void kube_probe_every(struct kube *, const char *asker, int64_t interval);
