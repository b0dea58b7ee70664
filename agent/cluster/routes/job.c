/* Stands for the lease while HTTPRoutes are served, and runs a leader for as long as it is held. */
#include "agent/cluster/routes/job.h"

#include <stdlib.h>

#include "agent/cluster/routes/leader.h"
#include "agent/cluster/routes/watches.h"
#include "agent/lease/leases.h"
#include "agent/runtime/timer.h"
#include "consul/routes/explain.h"
#include "k8s/json/js.h"
#include "k8s/report/explanation.h"

struct routes {
    const struct job_context *context;
    struct component *component;
    struct informer *probe;      /* Tells whether HTTPRoutes are served.  NULL if the job is off. */
    struct candidate *candidate; /* NULL unless they are. */
    struct routes_leader *leader; /* NULL unless it leads. */
    struct timer step;

    enum component_state state;
    char *detail;
};

static void
step_soon(void *aux)
{
    timer_within(&((struct routes *) aux)->step, 0);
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
    const struct route_plan *plan = routes_leader_plan(routes->leader);
    const char *error = routes_leader_error(routes->leader);
    if (error) {
        set_state(routes, COMPONENT_FAILING, "%s", error);
    } else if (!plan) {
        set_state(routes, COMPONENT_STARTING, "holds the lease, and is listing");
    } else if (plan->unsupported.reason) {
        set_state(routes, COMPONENT_IDLE, "%s", plan->unsupported.message);
    } else {
        set_state(routes, COMPONENT_OK, "holds the lease");
    }
    if (!error && routes_leader_is_synced(routes->leader)) {
        metrics_mark_synced(routes->context->metrics, ROUTES_JOB);
    }
}

static void
report(struct routes *routes)
{
    if (routes->leader) {
        report_leader(routes);
    } else if (!routes->probe) {
        set_state(routes, COMPONENT_OFF, "%s",
                  routes->context->settings->routes.enabled ? "redis.url is not set"
                                                            : "routes.enabled is false");
    } else if (informer_missing(routes->probe)) {
        set_state(routes, COMPONENT_IDLE, "the Gateway API's CRDs are missing");
    } else if (informer_error(routes->probe)) {
        set_state(routes, COMPONENT_FAILING, "%s", informer_error(routes->probe));
    } else if (!routes->candidate) {
        set_state(routes, COMPONENT_STARTING, "waiting for Kubernetes");
    } else {
        AUTO_FREE char *detail = NULL;
        enum component_state state = candidate_describe(routes->candidate, &detail);
        set_state(routes, state, "%s", detail);
    }
}

static void
step(void *aux)
{
    struct routes *routes = aux;
    bool served = routes->probe && informer_listed(routes->probe);
    if (!served || !candidate_leads(routes->candidate)) {
        routes_leader_destroy(STEAL(routes->leader));
    }
    if (!served) {
        candidate_destroy(STEAL(routes->candidate));
    } else if (!routes->candidate) {
        struct candidate_spec spec = {
            .lease = ROUTES_JOB, .needs_consul = true, .changed = step_soon, .aux = routes};
        routes->candidate = candidate_create(routes->context, &spec);
    }

    if (routes->leader) {
        candidate_report(routes->candidate, routes_leader_trouble(routes->leader));
    } else if (candidate_leads(routes->candidate)) {
        routes->leader =
            routes_leader_create(routes->context, routes->candidate, step_soon, routes);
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
        struct informer_spec spec = {.kind = routes_kind(STATUS_ROUTE),
                                     .name = INFORMER_NO_OBJECT,
                                     .optional = true,
                                     .quiet = true,
                                     .state_changed = step_soon,
                                     .aux = routes};
        routes->probe = informer_create(context->kube, &spec);
    }
    report(routes);
    return routes;
}

static void
destroy(void *job)
{
    struct routes *routes = job;
    routes_leader_destroy(routes->leader);
    candidate_destroy(routes->candidate);
    informer_destroy(routes->probe);
    timer_stop(&routes->step);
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
           candidate_rests(routes->candidate);
}

static json_object *
list(void *job)
{
    return routes_leader_list(((struct routes *) job)->leader);
}

static void
count(const void *job, json_object *counts)
{
    const struct routes *routes = job;
    const struct route_plan *plan = routes->leader ? routes_leader_plan(routes->leader) : NULL;
    js_set_int(counts, "routes", plan ? (int64_t) dict_count(&plan->routes) : 0);
    js_set_int(counts, "routes_config_entries", plan ? (int64_t) dict_count(&plan->entries) : 0);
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
        route_explain_unknown(explanation, reply->absent ? NULL : reply->error);
    } else {
        route_explain_status(explanation, reply->body);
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
    json_object *explanation = explanation_create("HTTPRoute", ns, name);
    AUTO_FREE char *key = object_key(ns, name);
    if (routes->leader && routes_leader_explain(routes->leader, explanation, key)) {
        done(aux, explanation);
        return;
    }

    explanation_step(explanation, "job", routes->state == COMPONENT_STANDBY, "%s", routes->detail);
    if (!routes->candidate) {
        explanation_conclude(explanation, false, "The routes job is not running on this node.");
        done(aux, explanation);
        return;
    }
    explanation_advise(explanation, "This is read from the route's status. For its rules, ask on "
                                    "the node that holds the routes lease.");
    struct route_question *question = xcalloc(1, sizeof *question);
    *question = (struct route_question){.explanation = explanation, .done = done, .aux = aux};
    call_join(&question->call, calls, question_destroy);
    kube_get(routes->context->kube, &question->calls, routes_kind(STATUS_ROUTE), ns, name, on_route,
             question);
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
