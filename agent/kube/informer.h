/* A cache of one kind of object, kept current by list and watch.  Through any failure it keeps
 * what it last knew, and it retries for as long as it lives. */
#pragma once

#include "agent/kube/client.h"
#include "agent/runtime/problem-set.h"
#include "k8s/objects/view.h"
#include "k8s/util/dict.h"
#include "k8s/util/text.h"
#include "k8s/watch/freshness.h"

/* As a spec's 'name': watches nothing, and so only tells whether the kind is served. */
#define INFORMER_NO_OBJECT "meshlet-no-such-object"

#define INFORMER_BUDGET ((size_t) 8 << 20)

struct informer_spec {
    const struct kube_kind *kind;
    const char *ns, *name, *field_selector, *label_selector; /* Each may be NULL. */
    const struct view_class *view;                           /* json_view if NULL. */

    bool consistent; /* List from etcd, as lease holders do, not from the server's cache. */
    bool optional;   /* A CRD: when it is not served, that is no failure, and needs no rights. */
    bool quiet;      /* The owner reports failures; they do not mark Kubernetes as failing. */

    /* The most bytes of views for one namespace; INFORMER_BUDGET if 0.  JSON trees are not counted.
     */
    size_t budget;

    /* If set, only the objects that it accepts are cached: for what a server cannot select. */
    bool (*keep)(void *aux, json_object *);

    /* Neither callback may destroy an informer; set a timer for that.  Each may be NULL. */

    /* The cache already holds 'now'.  Either view may be NULL; 'old' is freed afterwards.  An
     * object that was replaced under its name comes as one change: compare UIDs. */
    void (*changed)(void *aux, const char *key, const void *old, const void *now);

    /* A list has ended, or an answer of the functions below may have changed. */
    void (*state_changed)(void *aux);
    void *aux;
};

/* Appends "field=value" to a field selector, escaped. */
void informer_put_field(struct text *selector, const char *field, const char *value);

struct informer *informer_create(struct kube *, const struct informer_spec *);
void informer_destroy(struct informer *); /* Runs no callback. */

enum freshness informer_freshness(const struct informer *);

/* The state of several caches together, which is that of the worst. */
struct cache_state {
    enum freshness freshness;
    const char *error;    /* An informer_error(), or NULL.  Valid until the loop runs again. */
    enum outcome outcome; /* Of that error. */
    bool unreachable;     /* It is that the server does not answer us, whatever the kind. */
};

/* Start from CACHE_STATE_CURRENT, and add each informer. */
#define CACHE_STATE_CURRENT ((struct cache_state){.freshness = FRESHNESS_CURRENT})
void informer_add_state(const struct informer *, struct cache_state *);

/* True if the kind is served and its cache is not unknown. */
bool informer_listed(const struct informer *);

/* For whoever knows that the server is back: ends a backoff that its absence began. */
void informer_retry(struct informer *);

/* Inside 'changed': true if the change comes from a list, which may be stale and which repeats
 * objects that have not changed; false if it comes from a watch. */
bool informer_listing(const struct informer *);

/* Discovery has confirmed that an optional kind is not served.  The cache is then empty. */
bool informer_missing(const struct informer *);

/* Why it keeps failing; NULL and OUTCOME_OK if it does not.  A stale cache has no error yet while
 * the failure may be a routine one, such as a stream that broke. */
const char *informer_error(const struct informer *);
enum outcome informer_outcome(const struct informer *);

/* 'ns' is NULL for a cluster-scoped kind. */
const void *informer_get(const struct informer *, const char *ns, const char *name);

/* The views, by object_key(). */
const struct dict *informer_objects(const struct informer *);

/* Objects past the size limits or the budget, by key; each value is a sentence.  They exist but are
 * unknown: the cache keeps their last readable view, if any.  They are filed as problems here. */
const struct dict *informer_unreadable(const struct informer *);

/* As store_doubts(). */
bool informer_doubts(const struct informer *, const char *ns, const char *name);
