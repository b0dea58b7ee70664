/* One pod's turn: plan it, make the one call that comes next, and ask for another turn. */
#include <stdlib.h>

#include "agent/consul/client.h"
#include "agent/kube/local-watches.h"
#include "agent/node/services/state.h"
#include "agent/runtime/clock.h"
#include "agent/runtime/log.h"
#include "agent/runtime/problem-set.h"
#include "k8s/util/text.h"

static bool
is_unknown(void *aux, const char *ns, const char *pod, const char *name)
{
    const struct local *local = aux;
    if (!name) {
        return local_unreadable(local, &kube_pods, ns, pod);
    }
    if (!local_services_listed(local, ns) || local_unreadable(local, &kube_services, ns, name)) {
        return true;
    }
    const struct service *service = cluster_service(local_cluster(local), ns, name);
    return service && !service->selector.count &&
           (!local_has_listed(local, &kube_slices) ||
            local_unreadable(local, &kube_slices, ns, NULL));
}

static struct sync_plan
plan_pod(struct services *services, const char *key)
{
    const struct agent *agent = services->agent;
    struct sync_options options = agent->settings->sync;
    options.version = consul_client_version(agent->consul);

    /* A Namespace's labels and annotations shape its pods' registrations. */
    const struct pod *pod = cluster_pod(local_cluster(agent->local), key);
    bool lacks_namespaces = !local_has_listed(agent->local, &kube_namespaces);
    struct sync_world world = {
        .cluster = local_cluster(agent->local),
        .options = &options,
        .registry = &services->registry,
        .facts = &services->facts,
        .mark = consul_client_token_mark(agent->consul),
        .now = clock_now(),
        .resync = agent->settings->consul.resync,
        .yielding = services_yielding(services),
        .no_adding = lacks_namespaces,
        .no_rewrites = lacks_namespaces || agent->profiles == PROFILES_UNREADABLE,
        .namespace_unreadable =
            pod && local_unreadable(agent->local, &kube_namespaces, NULL, pod->meta.ns),
        .is_unknown = is_unknown,
        .aux = agent->local,
    };
    return sync_plan_pod(&world, key);
}

/* The pod 'key' has nothing more to do, so it may have let go of an ID, or settled on one. */
static void
wake_waiting(struct services *services, const char *key)
{
    DICT_FOR_EACH (entry, &services->waiting) {
        if (!str_eq(entry->key, key)) {
            writer_submit(services->writer, entry->key);
        }
    }
}

static void
come_to_rest(struct services *services, const char *key, const struct sync_plan *plan)
{
    if (!plan->waiting) {
        wake_waiting(services, key);
    }
    if (!cluster_pod(local_cluster(services->agent->local), key) &&
        !registry_of_pod(&services->registry, key)) {
        services_forget_pod(services, key);
        return;
    }

    struct pod_state *state = services_pod(services, key);
    strlist_clear(&state->confirmed);
    if (plan->step.type == STEP_NONE && !plan->problems.count) {
        strlist_clear(&state->ended);
    }
    if (plan->wake_at == NEVER) {
        timer_stop(&state->wake);
    } else {
        timer_set(&state->wake, plan->wake_at - clock_now());
    }
}

static void
on_reply(void *aux, const struct http_reply *http, const char *error)
{
    struct write *write = aux;
    struct services *services = write->aux;
    const struct step *step = write->data;
    struct step_reply reply = {http->status, http->body, error};
    enum step_result result =
        step_take_reply(step, &reply, &services->registry, &services->facts, clock_now());

    AUTO_FREE char *what = step_describe(step);
    if (result == STEP_ACCEPTED) {
        write_accepted(write);
        services->accepted = true;
    }
    if (result == STEP_ACCEPTED && (step->type == STEP_REGISTER || step->type == STEP_DEREGISTER)) {
        log_info("pod %s: %s", write->key, what);
    } else {
        log_debug("pod %s: %s: %s", write->key, what, str_or(error, "done"));
    }

    if (result == STEP_FAILED) {
        resync_within(services, 0); /* Only a list tells what the write did. */
        write_retry_after(write, http->retry_after);
    } else {
        write_finish(write, WRITE_MORE);
    }
}

static void
release_step(void *step)
{
    step_clear(step);
    free(step);
}

static void
send_step(struct write *write, struct sync_plan *plan)
{
    struct services *services = write->aux;
    struct step *step = xmalloc(sizeof *step);
    *step = plan->step;
    plan->step = (struct step){0};
    write->data = step;
    write->release = release_step;

    AUTO_FREE char *path = step_path(step);
    consul_send(services->agent->consul, &write->calls,
                &(struct consul_request){
                    .method = "PUT",
                    .path = path,
                    .ns = step->consul_ns,
                    .body = step->body,
                },
                on_reply, write);
}

/* Starts any read that the plan asks for, and adds to its problems what it is stuck on. */
static void
note_waits(struct pod_state *state, struct sync_plan *plan)
{
    const struct step *step = &plan->step;
    if (step->needs_confirmation) {
        problems_extend(&plan->problems, &state->unconfirmed);
    } else {
        problems_clear(&state->unconfirmed);
    }

    xreplace(&state->lookup, NULL);
    bool reads = step->type != STEP_NONE && !step_writes(step);
    const char *error = reads ? lookups_join(state, step) : NULL;
    const struct pod *pod = cluster_pod(local_cluster(state->services->agent->local), state->key);
    if (error && pod && step->type == STEP_READ_CATALOG) {
        AUTO_FREE char *name = str_quote(step->subject);
        problems_add(&plan->problems, pod_ref(pod), "CatalogUnreadable",
                     "waiting to see in Consul's catalog whose name %s is: %s", name, error);
    }
}

void
turn_run(struct write *write)
{
    struct services *services = write->aux;
    if (!services->active) {
        write_finish(write, WRITE_DONE); /* Every pod gets a turn when it becomes active. */
        return;
    }

    AUTO_PLAN struct sync_plan plan = plan_pod(services, write->key);
    const struct step *step = &plan.step;
    if (plan.waiting) {
        dict_put(&services->waiting, write->key, NULL);
    } else {
        dict_remove(&services->waiting, write->key);
    }

    struct pod_state *state = services_pod(services, write->key);
    note_waits(state, &plan);
    board_set(services->agent->board, SERVICES_JOB, write->key, &plan.problems);

    const struct instance *instance = registry_get(&services->registry, step->id);
    if (!step_writes(step) || !write_allowed(write)) {
        come_to_rest(services, write->key, &plan);
        write_finish(write, WRITE_DONE);
    } else if (step->needs_confirmation && !confirm_is_done(state, instance)) {
        confirm_start(write, instance);
    } else {
        send_step(write, &plan);
    }
}
