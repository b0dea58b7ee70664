/* Stands for the lease while the job can be done, and runs a term for as long as it is held. */
#include "agent/cluster/routes/job.h"

#include <stdlib.h>

#include "agent/cluster/routes/leader.h"
#include "agent/lease/leases.h"
#include "agent/runtime/clock.h"
#include "k8s/json/js.h"
#include "k8s/report/explanation.h"
#include "k8s/util/text.h"

/* A node whose Consul agent answers but cannot list leaves the lease alone for this many TTLs. */
#define STAND_BACK_TTLS 3

struct routes {
    const struct job_context *context;
    struct component *component;
    struct informer *probe; /* Tells whether HTTPRoutes are served.  NULL if the job is off. */
    struct lease *lease;    /* NULL unless they are. */
    struct routes_leader *leader; /* NULL unless it is held. */

    struct timer step;
    struct hook on_consul, on_leases;
    char *failure; /* Why we gave the lease up... */
    int64_t stand_back_until;

    enum component_state state;
    char *detail;
};

static void
step_soon(void *aux)
{
    timer_within(&((struct routes *) aux)->step, 0);
}

static void
on_leases(void *aux, const void *event UNUSED)
{
    step_soon(aux);
}

static void
on_consul(void *aux, const void *event UNUSED)
{
    struct routes *routes = aux;
    if (routes->leader) {
        routes_leader_relist(routes->leader);
    }
    step_soon(routes);
}

/* Why this node should not hold the lease, or NULL. */
static const char *
inability(const struct routes *routes)
{
    const struct job_context *context = routes->context;
    int64_t grace = routes->leader ? context->settings->redis.lease_ttl : 1;
    return context->settings->dry_run ? "sync.dry_run is on"
           : context->settings->profiles.state == PROFILES_UNREAD
               ? "the node's profiles are not read yet"
           : consul_client_outage(context->consul) >= grace ? "Consul is not answering"
           : kube_outage(context->kube) >= grace            ? "Kubernetes is not answering"
                                                            : routes->failure;
}

static void PRINTF_LIKE(3, 4)
    set_state(struct routes *routes, enum component_state state, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    xreplace(&routes->detail, xvasprintf(format, args));
    va_end(args);
    routes->state = state;
    component_set(routes->component, state, "%s", routes->detail);
}

static void
report_leader(struct routes *routes)
{
    const struct routes_leader *leader = routes->leader;
    if (routes_leader_error(leader)) {
        set_state(routes, COMPONENT_FAILING, "%s", routes_leader_error(leader));
    } else if (!leader->plan) {
        set_state(routes, COMPONENT_STARTING, "holds the lease, and is listing");
    } else if (leader->plan->unsupported.reason) {
        set_state(routes, COMPONENT_IDLE, "%s", leader->plan->unsupported.message);
    } else {
        set_state(routes, COMPONENT_OK, "holds the lease");
    }
    if (routes_leader_is_synced(leader) && !routes_leader_error(leader)) {
        metrics_mark_synced(routes->context->metrics, ROUTES_JOB);
    }
}

static void
report(struct routes *routes)
{
    const struct job_context *context = routes->context;
    if (routes->leader) {
        report_leader(routes);
    } else if (!routes->probe) {
        set_state(routes, COMPONENT_OFF, "%s",
                  context->settings->routes.enabled ? "redis.url is not set"
                                                    : "routes.enabled is false");
    } else if (informer_missing(routes->probe)) {
        set_state(routes, COMPONENT_IDLE, "the Gateway API's CRDs are missing");
    } else if (informer_error(routes->probe) || routes->failure) {
        set_state(routes, COMPONENT_FAILING, "%s",
                  str_or(informer_error(routes->probe), routes->failure));
    } else if (!routes->lease || context->settings->profiles.state == PROFILES_UNREAD) {
        set_state(routes, COMPONENT_STARTING, "waiting for Kubernetes");
    } else if (inability(routes)) {
        bool starting = !context->settings->dry_run && !consul_client_ready(context->consul) &&
                        !consul_client_error(context->consul);
        set_state(routes, starting ? COMPONENT_STARTING : COMPONENT_STANDBY,
                  "not standing for the lease, since %s", inability(routes));
    } else if (leases_in_emergency(context->leases)) {
        set_state(routes, COMPONENT_STANDBY, "no node can take the lease without Redis");
    } else if (lease_decided(routes->lease) && lease_holder(routes->lease)) {
        set_state(routes, COMPONENT_STANDBY, "%s holds the lease", lease_holder(routes->lease));
    } else {
        set_state(routes, COMPONENT_STARTING, "asking for the lease");
    }
}

static void
stop_leading(struct routes *routes)
{
    if (routes->leader) {
        routes_leader_destroy(STEAL(routes->leader));
        kube_probe_every(routes->context->kube, ROUTES_JOB, 0);
    }
}

/* Consul answers our probes even when it is cut off from its servers. */
static void
check_entry_watches(struct routes *routes, int64_t ttl)
{
    if (routes->leader && entry_watches_outage(routes->leader) >= ttl) {
        xreplace(&routes->failure, xstrdup(routes_leader_error(routes->leader)));
        routes->stand_back_until = clock_now() + STAND_BACK_TTLS * ttl;
    } else if (clock_now() >= routes->stand_back_until) {
        xreplace(&routes->failure, NULL);
    }
}

static void
step(void *aux)
{
    struct routes *routes = aux;
    const struct job_context *context = routes->context;
    int64_t ttl = context->settings->redis.lease_ttl;
    check_entry_watches(routes, ttl);

    bool served = routes->probe && informer_listed(routes->probe);
    if (!served || inability(routes) || !lease_held(routes->lease)) {
        stop_leading(routes);
    }
    if (!served) {
        lease_drop(STEAL(routes->lease));
    } else if (!routes->lease) {
        routes->lease = lease_want(context->leases, ROUTES_JOB, step_soon, routes);
    }

    if (routes->lease) {
        bool able = !inability(routes);
        lease_set_able(routes->lease, able);
        if (able && !routes->leader && lease_held(routes->lease)) {
            routes->leader = routes_leader_create(context, routes->lease, step_soon, routes);
            kube_probe_every(context->kube, ROUTES_JOB, ttl / 3);
        }

        /* Nothing announces that an outage has grown long, or that Kubernetes is back. */
        if (routes->leader || !able) {
            timer_within(&routes->step, ttl / 3);
        }
    }
    report(routes);
}

static void *
create(const struct job_context *context)
{
    struct routes *routes = xcalloc(1, sizeof *routes);
    routes->context = context;
    routes->component = health_add(context->health, ROUTES_JOB);
    timer_init(&routes->step, context->loop, step, routes);
    if (context->settings->routes.enabled && leases_enabled(context->leases)) {
        struct informer_spec spec = {.kind = routes_leader_kind(WATCH_ROUTES),
                                     .name = INFORMER_NO_OBJECT,
                                     .optional = true,
                                     .quiet = true,
                                     .state_changed = step_soon,
                                     .aux = routes};
        routes->probe = informer_create(context->kube, &spec);
        hook_add(&routes->on_consul, consul_client_hooks(context->consul), on_consul, routes);
        hook_add(&routes->on_leases, leases_hooks(context->leases), on_leases, routes);
    }
    report(routes);
    return routes;
}

static void
destroy(void *job)
{
    struct routes *routes = job;
    stop_leading(routes);
    lease_drop(routes->lease);
    informer_destroy(routes->probe);
    hook_remove(&routes->on_consul);
    hook_remove(&routes->on_leases);
    timer_stop(&routes->step);
    free(routes->failure);
    free(routes->detail);
    free(routes);
}

static bool
synced(const void *job)
{
    const struct routes *routes = job;
    if (routes->leader) {
        return routes_leader_is_synced(routes->leader);
    }
    return routes->state != COMPONENT_STARTING && routes->state != COMPONENT_FAILING &&
           !lease_held(routes->lease);
}

static json_object *
list(void *job)
{
    return show_routes(((struct routes *) job)->leader);
}

static void
count(const void *job, json_object *counts)
{
    show_counts(((const struct routes *) job)->leader, counts);
}

/* An explanation that waits for the API server.  It is a call in the asker's set, so that it is
 * freed if the asker goes away. */
struct route_question {
    struct call call;
    struct calls calls;
    json_object *explanation;
    explain_done_fn *done;
    void *aux;
};

static void
question_destroy(struct call *call)
{
    struct route_question *question = CONTAINER_OF(call, struct route_question, call);
    calls_cancel(&question->calls);
    json_object_put(question->explanation);
    free(question);
}

static void
on_route(void *aux, const struct kube_reply *reply)
{
    struct route_question *question = aux;
    json_object *explanation = STEAL(question->explanation);
    if (reply->error) {
        explanation_step(explanation, "route", false, "%s",
                         reply->absent ? "it does not exist" : reply->error);
        explanation_conclude(explanation, false, "There is no such HTTPRoute that can be read.");
    } else {
        show_from_status(explanation, reply->body);
    }
    call_leave(&question->call);
    question->done(question->aux, explanation);
    question_destroy(&question->call);
}

static void
explain(void *job, const char *ns, const char *name, struct calls *calls, explain_done_fn *done,
        void *aux)
{
    struct routes *routes = job;
    if (routes->leader && routes_leader_is_informed(routes->leader)) {
        done(aux, show_explanation(routes->leader, ns, name));
        return;
    }

    json_object *explanation = explanation_create("HTTPRoute", ns, name);
    explanation_step(explanation, "job", routes->state == COMPONENT_STANDBY, "%s", routes->detail);
    if (!routes->lease) {
        explanation_conclude(explanation, false, "The routes job is not running on this node.");
        done(aux, explanation);
        return;
    }
    explanation_advise(explanation, "This is read from the route's status. For its rules, ask on "
                                    "the node that holds the routes lease.");
    struct route_question *question = xcalloc(1, sizeof *question);
    *question = (struct route_question){.explanation = explanation, .done = done, .aux = aux};
    call_join(&question->call, calls, question_destroy);
    kube_get(routes->context->kube, &question->calls, routes_leader_kind(WATCH_ROUTES), ns, name,
             on_route, question);
}

const struct job_class routes_job = {
    .name = ROUTES_JOB,
    .create = create,
    .destroy = destroy,
    .reconfigure = step_soon,
    .synced = synced,
    .list = list,
    .count = count,
    .explains = "httproute",
    .explain = explain,
};
