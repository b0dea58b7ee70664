/* The connection to the API server, which requests and informers share: its token, whether it is
 * alive, and the "kubernetes" component.  Private to this folder. */
#pragma once

#include "agent/kube/client.h"
#include "agent/runtime/timer.h"
#include "k8s/util/dict.h"
#include "k8s/util/text.h"

struct kube {
    struct ev_loop *loop;
    struct http **lanes; /* Each is one HTTP/2 connection; most nodes need only the first. */
    size_t n_lanes;
    struct metrics *metrics;
    struct problem_set *problem_set;
    struct component *component;
    char *server;

    char *kubeconfig, *service_account_dir;
    char *token;
    int64_t token_read_at;

    int64_t heard_at;            /* When the server last sent anything. */
    int64_t failing_since;       /* Or 0. */
    int64_t probe_sent_at;       /* Or 0 if no probe is unanswered. */
    int64_t noted_at;            /* When the component last recorded a success. */
    struct dict probe_intervals; /* job -> int64_t */
    struct timer probe_timer;
    struct calls probe;

    struct dict failures; /* reporter's id -> message, oldest first */
    unsigned long next_id;
};

/* Sends 'request' with our token. */
void kube_conn_send(struct kube *, struct calls *, struct http_request request);

/* Call one of these for each reply, and for each piece of a stream. */
void kube_conn_replied(struct kube *, const struct http_reply *);
void kube_conn_heard(struct kube *);

/* Records why the reporter 'id' is failing, or with NULL that it is not. */
void kube_conn_report(struct kube *, const char *id, const char *failure);

/* Appends the path of a collection, or with a 'name' of an object. */
void kube_conn_put_path(struct text *, const struct kube_kind *, const char *ns, const char *name);

/* Why 'reply' is a failure, which the caller frees. */
char *kube_conn_describe(const struct kube *, const struct http_reply *);
