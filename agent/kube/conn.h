/* The connection to the API server, which requests and informers share: its token, whether it is
 * alive, and the "kubernetes" component.  Private to this folder. */
#pragma once

#include "agent/kube/client.h"
#include "agent/runtime/problem-set.h"
#include "k8s/util/text.h"

struct ev_loop *kube_conn_loop(const struct kube *);

/* Each may be NULL. */
struct metrics *kube_conn_metrics(const struct kube *);
struct problem_set *kube_conn_problem_set(const struct kube *);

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
