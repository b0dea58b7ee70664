/* A cache of one kind of object, kept current by list and watch.  Through any failure it keeps
 * what it last knew, and it retries for as long as it lives. */
#pragma once

#include "agent/kube/client.h"
#include "k8s/objects/view.h"
#include "k8s/util/dict.h"
#include "k8s/util/text.h"

/* As a spec's 'name': watches nothing, and so only tells whether the kind is served. */
#define INFORMER_NO_OBJECT "meshlet-no-such-object"

struct informer_spec {
    const struct kube_kind *kind;
    const char *ns, *name, *field_selector, *label_selector; /* Each may be NULL. */
    const struct view_class *view;                           /* json_view if NULL. */

    bool consistent; /* List from etcd, as lease holders do, not from the server's cache. */
    bool optional;   /* A CRD: when it is not served, that is no failure, and needs no rights. */
    bool quiet;      /* The owner reports failures; they do not mark Kubernetes as failing. */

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

/* True once a whole list has arrived.  Until then, absent means unknown. */
bool informer_listed(const struct informer *);

/* Inside 'changed': true if the change comes from a list, which may be stale and which repeats
 * objects that have not changed; false if it comes from a watch. */
bool informer_listing(const struct informer *);

/* An optional kind is not served.  The cache is then empty, and not listed. */
bool informer_missing(const struct informer *);

/* Why it is failing now, and the HTTP status behind that; NULL and 0 if it is not. */
const char *informer_error(const struct informer *);
int informer_error_status(const struct informer *);

/* 'ns' is NULL for a cluster-scoped kind. */
const void *informer_get(const struct informer *, const char *ns, const char *name);

/* The views, by object_key(). */
const struct dict *informer_objects(const struct informer *);

/* Objects past the size limits, by key; each value is a sentence.  They exist but are unknown: the
 * cache keeps their last readable view, if any.  They are filed as problems here. */
const struct dict *informer_unreadable(const struct informer *);

/* Where informers file those problems. */
struct problem_set;
void kube_set_problem_set(struct kube *, struct problem_set *);
