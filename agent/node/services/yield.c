/* A Lease lapses by nothing happening, and a broken watch looks just the same.  So we stop yielding
 * only after a live read has agreed, and never during or right after an outage, when its holder
 * could not have renewed it either. */
#include "agent/node/services/yield.h"

#include <stdlib.h>

#include "agent/kube/informer.h"
#include "agent/runtime/clock.h"
#include "agent/runtime/timer.h"
#include "consul/sync/consul-k8s-lease.h"
#include "k8s/util/text.h"

/* The wall clock may be stepped while a timer runs. */
#define LONGEST_WAIT SECONDS(60)

/* A Lease can be made too large for the live read.  After so many, a watch that works is believed.
 */
#define MOST_FAILED_READS 3

static const struct kube_kind kube_leases = {"coordination.k8s.io/v1", "Lease", "leases"};

struct yield {
    struct kube *kube;
    char *name, *ns;
    struct informer *informer; /* NULL if we yield to none. */
    struct timer timer;

    enum yield_state state;
    char *reason;
    void (*changed)(void *aux);
    void *aux;

    char *lease_ns; /* Of the Lease that we yield to, until it is seen to have lapsed. */
    struct dict sightings;
    bool interrupted;
    unsigned failed_reads;
    int64_t not_before;
    struct calls confirmation;
};

/* Takes 'reason' over. */
static void
set_state(struct yield *yield, enum yield_state state, char *reason)
{
    bool differs = state != yield->state || !str_eq(reason, yield->reason);
    yield->state = state;
    xreplace(&yield->reason, reason);
    if (differs) {
        yield->changed(yield->aux);
    }
}

static void
on_confirmation(void *aux, const struct kube_reply *reply)
{
    struct yield *yield = aux;
    int64_t wall = clock_wall(), left = 0;
    if (reply->body) {
        struct consul_k8s_lease *lease = consul_k8s_lease_view.parse(reply->body);
        left = consul_k8s_lease_lapses(lease, &yield->sightings, wall) - wall;
        consul_k8s_lease_view.destroy(lease);
    }
    if (reply->error && !reply->absent && reply->outcome != OUTCOME_FORBIDDEN &&
        ++yield->failed_reads < MOST_FAILED_READS) {
        yield->not_before = clock_now() + CONSUL_K8S_LEASE_GRACE;
    } else if (left > 0) {
        yield->failed_reads = 0;
        yield->not_before = clock_now() + MIN(left, CONSUL_K8S_LEASE_GRACE);
    } else {
        xreplace(&yield->lease_ns, NULL);
    }
    timer_set(&yield->timer, 0);
}

static void
confirm_lapse(struct yield *yield)
{
    int64_t now = clock_now();
    if (yield->interrupted) {
        yield->interrupted = false;
        yield->failed_reads = 0;
        yield->not_before = now + CONSUL_K8S_LEASE_GRACE;
    }
    if (now < yield->not_before) {
        timer_set(&yield->timer, yield->not_before - now);
    } else if (!calls_busy(&yield->confirmation)) {
        kube_get(yield->kube, &yield->confirmation, &kube_leases, yield->lease_ns, yield->name,
                 on_confirmation, yield);
    }
}

static void
evaluate(void *aux)
{
    struct yield *yield = aux;
    const struct informer *informer = yield->informer;
    const char *error = informer_error(informer);
    bool forbidden = informer_outcome(informer) == OUTCOME_FORBIDDEN;
    if (error && (!informer_listed(informer) || forbidden)) {
        set_state(yield, YIELD_BLIND,
                  xasprintf("mesh sync registers nothing until it can tell whether consul-k8s is "
                            "running; %s: %s",
                            forbidden ? "let meshlet read Leases, or empty sync.yield_to_lease"
                                      : "Leases cannot be read",
                            error));
        return;
    }
    if (!informer_listed(informer)) {
        return;
    }

    int64_t wall = clock_wall();
    const struct consul_k8s_lease *lease =
        consul_k8s_lease_find(informer_objects(informer), &yield->sightings, wall);
    if (lease) {
        calls_cancel(&yield->confirmation);
        xreplace(&yield->lease_ns, xstrdup(lease->meta.ns));
        yield->interrupted = error != NULL;
        yield->failed_reads = 0;
        timer_set(&yield->timer, MIN(consul_k8s_lease_lapses(lease, &yield->sightings, wall) - wall,
                                     LONGEST_WAIT));
    } else if (!yield->lease_ns) {
        set_state(yield, YIELD_NO, NULL);
        return;
    } else if (error) {
        yield->interrupted = true;
    } else {
        confirm_lapse(yield);
    }
    set_state(yield, YIELD_YES,
              xasprintf("mesh sync yields to consul-k8s while the Lease %s/%s is being renewed",
                        yield->lease_ns, yield->name));
}

static void
on_state(void *aux)
{
    struct yield *yield = aux;
    timer_set(&yield->timer, 0);
}

static void
on_lease(void *aux, const char *key, const void *old UNUSED, const void *now)
{
    struct yield *yield = aux;
    if (!now) {
        free(dict_remove(&yield->sightings, key));
    }
    on_state(yield);
}

struct yield *
yield_create(const struct job_context *context, void (*changed)(void *aux), void *aux)
{
    const char *name = context->settings->yield_to_lease;
    struct yield *yield = xmalloc(sizeof *yield);
    *yield = (struct yield){
        .kube = context->kube,
        .name = xstrdup(name),
        .ns = xstrdup_or_null(str_or(context->settings->yield_namespace, NULL)),
        .state = str_empty(name) ? YIELD_NO : YIELD_UNKNOWN,
        .changed = changed,
        .aux = aux,
    };
    timer_init(&yield->timer, context->loop, evaluate, yield);
    if (!str_empty(name)) {
        struct informer_spec spec = {
            .kind = &kube_leases,
            .ns = yield->ns,
            .name = yield->name,
            .view = &consul_k8s_lease_view,
            .quiet = true,
            .changed = on_lease,
            .state_changed = on_state,
            .aux = yield,
        };
        yield->informer = informer_create(context->kube, &spec);
    }
    return yield;
}

void
yield_destroy(struct yield *yield)
{
    if (yield) {
        calls_cancel(&yield->confirmation);
        informer_destroy(yield->informer);
        timer_stop(&yield->timer);
        free(yield->lease_ns);
        free(yield->reason);
        free(yield->name);
        free(yield->ns);
        dict_clear(&yield->sightings, free);
        free(yield);
    }
}

enum yield_state
yield_state(const struct yield *yield)
{
    return yield->state;
}

const char *
yield_reason(const struct yield *yield)
{
    return yield->reason;
}
