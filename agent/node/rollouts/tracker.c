#include "agent/node/rollouts/tracker.h"

#include <stdlib.h>

#include "agent/kube/informer.h"
#include "agent/kube/local-watches.h"
#include "agent/node/rollouts/answer.h"
#include "agent/node/rollouts/mesh.h"
#include "agent/node/rollouts/options.h"
#include "agent/runtime/clock.h"
#include "agent/runtime/problem-set.h"
#include "agent/runtime/timer.h"
#include "istio/backend.h"
#include "k8s/argo/replay.h"
#include "k8s/util/text.h"

#define QUIET_TTLS 10     /* Between direct reads, while the Rollout is promoted and all is well. */
#define QUICK_CONFLICTS 3 /* After so many in a row, the next try waits. */
#define CLEAN_UP_TRIES 5
#define QUEUED_RETRY 50 /* In ms, while a watch waits for others of its namespace to be listed. */

struct tracker {
    struct tracker_context *context;
    const struct job_context *job;
    char *key, *ns, *name;
    bool has_pod;

    struct informer *watch;
    struct rollout *rollout; /* The newest seen, by the watch or by a read; NULL if absent. */
    struct rollout *former; /* As it last was with us as its only writer: what to clean up after. */

    enum routing_mode mode;
    enum rollout_role role;
    struct candidate *candidate;
    enum reason trouble; /* That of the last trouble reported to the candidate. */
    struct rollout_watches *watches;
    struct guard guard;
    struct rollout_mesh *mesh;
    struct answerer *answerer;

    json_object *intent; /* The version that the last plan was made from, or NULL. */
    struct rollout_status in_istio, in_consul;
    bool consul_planned;
    struct rollout_status status; /* The two together. */

    struct timer review_timer; /* Set while an event waits to be looked at. */
    struct timer alarm;        /* For the guard's deadlines, and the next direct read. */
    uint64_t submitted;        /* Stands for what the queue was last asked to do. */
    bool working;
    bool woken, watch_spoke; /* During the work. */
    bool fetch_failed;       /* The last read of its other objects. */
    bool retired;            /* Its last pod has left, and a read has found the routing settled. */
    unsigned conflicts, clean_up_tries;
};

void
tracker_wake(struct tracker *tracker)
{
    tracker->retired = false;
    tracker->woken |= tracker->working;
    timer_within(&tracker->review_timer, 0);
}

static void
wake(void *aux)
{
    tracker_wake(aux);
}

static void
replace_view(struct rollout **slot, const struct rollout *rollout)
{
    struct rollout *old = *slot;
    *slot = rollout_retain(rollout);
    rollout_release(old);
}

static void
adopt(struct tracker *tracker, const struct rollout *rollout)
{
    replace_view(&tracker->rollout, rollout);
    if (rollout && rollout->form == FORM_ISTIO) {
        replace_view(&tracker->former, NULL);
    } else if (rollout && rollout->form != FORM_NONE && !rollout->problems.count) {
        replace_view(&tracker->former, rollout);
        tracker->clean_up_tries = 0;
    }
}

static void
on_rollout(void *aux, const char *key UNUSED, const void *old UNUSED, const void *now)
{
    struct tracker *tracker = aux;
    tracker->watch_spoke = true;
    adopt(tracker, now);
    tracker_wake(tracker);
}

/* Roles. */

static struct index_entry
look_up(const struct tracker *tracker)
{
    struct rollout_options options = rollouts_options(tracker->job->settings);
    return index_lookup(tracker->rollout, local_cache(tracker->job->local), &options);
}

static struct role_input
role_input(const struct tracker *tracker)
{
    const struct settings *settings = tracker->job->settings;
    enum routing_mode node_mode = rollouts_options_in_force(settings).mode;
    enum candidacy candidacy = candidate_state(tracker->candidate);

    /* An abort must not wait while a node that has stood back finds no successor. */
    const char *holder = str_or(candidate_holder(tracker->candidate), settings->node_name);
    bool unrelieved = candidate_failure(tracker->candidate) &&
                      str_eq(holder, settings->node_name) &&
                      settings->profiles.state == PROFILES_KNOWN;
    return (struct role_input){
        .mode = !tracker->rollout          ? MODE_NONE
                : look_up(tracker).ignored ? MODE_OFF
                                           : rollout_mode(tracker->rollout, node_mode),
        .node_mode = node_mode,
        .left_traces = tracker->former || rollout_mesh_has_traces(tracker->mesh),
        .leads = candidacy == CANDIDATE_LEADING,
        .leaderless = candidacy == CANDIDATE_LEADERLESS || unrelieved,
    };
}

bool
tracker_may_write(const struct tracker *tracker)
{
    struct role_input input = role_input(tracker);
    return tracker->role >= ROLE_LEADER && role_choose(&input) == tracker->role;
}

static bool
may_write(void *aux)
{
    return tracker_may_write(aux);
}

/* Nothing carries over from one role to the next, but what is known of Consul. */
static void
take_role(struct tracker *tracker, enum rollout_role role)
{
    worker_cancel(tracker->context->worker, tracker->key);
    timer_stop(&tracker->alarm);
    guard_clear(&tracker->guard);
    rollout_watches_destroy(STEAL(tracker->watches));
    answerer_destroy(STEAL(tracker->answerer));
    rollout_mesh_pause(tracker->mesh);
    if (role == ROLE_IDLE || role == ROLE_STANDBY) {
        rollout_mesh_destroy(STEAL(tracker->mesh));
    }
    tracker->role = role;
    if (role == ROLE_LEADER || role == ROLE_OBSERVER) {
        tracker->watches = rollout_watches_create(
            tracker->job->kube, &tracker->context->watch_budgets, tracker->ns, wake, tracker);
        rollout_watches_follow(tracker->watches, tracker->rollout);

        /* Waiting out an outage that is over would count against us, and cost us the lease. */
        informer_retry(tracker->watch);
    }
    if (role < ROLE_STANDBY) {
        candidate_destroy(STEAL(tracker->candidate));
    } else if (!tracker->candidate) {
        AUTO_FREE char *lease = xasprintf("rollout/%s", tracker->key);
        struct candidate_spec spec = {.lease = lease, .changed = wake, .aux = tracker};
        tracker->candidate = candidate_create(tracker->job, &spec);
    }
}

/* The status. */

static struct cache_state
caches(const struct tracker *tracker)
{
    struct cache_state state = CACHE_STATE_CURRENT;
    informer_add_state(tracker->watch, &state);
    rollout_watches_add_state(tracker->watches, &state);
    return state;
}

/* Why a watch is failing, if one is. */
static struct hold
failing_watch(const struct tracker *tracker)
{
    struct cache_state state = caches(tracker);
    if (!state.error && state.freshness != FRESHNESS_STALE) {
        return (struct hold){0};
    }
    return (struct hold){state.outcome == OUTCOME_FORBIDDEN ? REASON_FORBIDDEN : REASON_UNREADABLE,
                         str_or(state.error, "a watch has been cut")};
}

/* What the API server has put in the way: of the last work, or of a lease that we have given up. */
static struct hold
obstacle(const struct tracker *tracker)
{
    struct work_error error = worker_key_error(tracker->context->worker, tracker->key);
    const char *failure = candidate_failure(tracker->candidate);
    if (error.outcome == OUTCOME_OK) {
        error = answerer_error(tracker->answerer);
    }
    if (error.outcome == OUTCOME_OK) {
        bool stands_back = failure && tracker->role != ROLE_LEADER;
        return stands_back ? (struct hold){tracker->trouble, failure} : (struct hold){0};
    }
    return (struct hold){error.outcome == OUTCOME_FORBIDDEN ? REASON_FORBIDDEN
                         : error.outcome == OUTCOME_REFUSED ? REASON_WRITE_REFUSED
                         : tracker->status.changes.count    ? REASON_WRITE_FAILED
                                                            : REASON_UNREADABLE,
                         error.message};
}

static void
on_answer_error(void *aux)
{
    tracker_error_changed(aux);
}

static void
answer_intent(struct tracker *tracker, struct hold blocked)
{
    if (!tracker->answerer && tracker->intent) {
        tracker->answerer = answerer_create(tracker->job, may_write, on_answer_error, tracker);
    }
    if (tracker->answerer) {
        /* That the answer cannot be written is not part of it. */
        bool own = blocked.detail == answerer_error(tracker->answerer).message;
        struct intent_answer answer;
        bool known =
            rollout_status_answer(&tracker->status, own ? (struct hold){0} : blocked, &answer);
        answerer_set(tracker->answerer, tracker->intent, known ? &answer : NULL);
    }
}

static void
merge_statuses(struct tracker *tracker)
{
    bool istio_counts =
        !tracker->consul_planned || !tracker->rollout || tracker->rollout->router.n_targets;
    rollout_status_clear(&tracker->status);
    if (istio_counts) {
        rollout_status_merge(&tracker->status, &tracker->in_istio, true);
    }
    if (tracker->consul_planned) {
        rollout_status_merge(&tracker->status, &tracker->in_consul, !istio_counts);
    }
}

/* A refusal is this Rollout's problem, not the agent's: our rights may differ by namespace. */
static void
publish(struct tracker *tracker)
{
    merge_statuses(tracker);
    struct hold blocked = obstacle(tracker);
    AUTO_PROBLEMS struct problems problems = {0};
    problems_extend(&problems, &tracker->status.problems);
    if (!problems.count && tracker->rollout && tracker->watches) {
        replay_check(tracker->rollout, &problems); /* It stops nothing until it is reached. */
    }
    if (tracker->rollout && tracker->role != ROLE_CLEANER &&
        reason_severity(blocked.reason) == SEVERITY_ERROR) {
        problems_file(&problems, rollout_ref(tracker->rollout), blocked.reason, "%s",
                      blocked.detail);
    }
    problem_set_set(tracker->job->problem_set, ROLLOUTS_JOB, tracker->key, &problems);

    if (tracker->role == ROLE_LEADER) {
        struct hold trouble = blocked.reason == REASON_FORBIDDEN ? blocked : failing_watch(tracker);
        if (!trouble.reason && rollout_watches_are_crowded_out(tracker->watches)) {
            trouble = rollout_watches_hold(tracker->watches); /* Another node may have room. */
        }
        if (!trouble.reason && rollout_mesh_trouble(tracker->mesh)) {
            trouble = (struct hold){REASON_UNREADABLE, rollout_mesh_trouble(tracker->mesh)};
        }
        answer_intent(tracker, blocked);
        tracker->trouble = trouble.reason ? trouble.reason : tracker->trouble;
        candidate_report(tracker->candidate, trouble.detail);
    }
    tracker->context->changed(tracker->context->aux);
}

void
tracker_error_changed(struct tracker *tracker)
{
    publish(tracker);
}

static void
conclude(struct tracker *tracker, struct rollout_status status, json_object *intent)
{
    json_object *old = tracker->intent;
    tracker->intent = json_object_get(intent);
    json_object_put(old);
    rollout_status_clear(&tracker->in_istio);
    tracker->in_istio = status;
    publish(tracker);
}

static void
leave_consul_unplanned(struct tracker *tracker)
{
    rollout_mesh_pause(tracker->mesh);
    tracker->consul_planned = false;
}

static void
conclude_unplanned(struct tracker *tracker)
{
    leave_consul_unplanned(tracker);
    conclude(tracker, rollout_status_unplanned(tracker->rollout, tracker->mode, tracker->role),
             NULL);
}

/* Planning. */

bool
tracker_must_fetch(struct tracker *tracker)
{
    if (tracker->role != ROLE_LEADER) {
        return tracker->role > ROLE_LEADER;
    }
    rollout_watches_follow(tracker->watches, tracker->rollout);
    return failing_watch(tracker).reason != REASON_NONE;
}

static void
read_again_within(struct tracker *tracker, int64_t least, int64_t most)
{
    timer_within(&tracker->alarm, rng_between(&tracker->context->rng, least, most));
}

/* With NULL, removes what is left there. */
static void
plan_consul(struct tracker *tracker, const struct routing_inputs *inputs)
{
    bool wanted = inputs && inputs->rollout->router.consul_service;
    if (wanted && !tracker->mesh) {
        struct rollout_mesh_spec spec = {tracker->key, may_write, wake, tracker};
        tracker->mesh = rollout_mesh_create(tracker->context->entries, &spec);
    } else if (!wanted && !rollout_mesh_has_traces(tracker->mesh)) {
        rollout_mesh_destroy(STEAL(tracker->mesh));
    }
    if (tracker->mesh) {
        rollout_status_clear(&tracker->in_consul);
        tracker->in_consul = rollout_mesh_plan(tracker->mesh, inputs, tracker->role);
    }
    tracker->consul_planned = wanted;
}

struct routing
tracker_plan_from(struct tracker *tracker, const struct routing_inputs *inputs)
{
    struct routing routing = routing_plan(&istio_backend, inputs);
    tracker->fetch_failed = false;

    /* A problem in either back end stops both, but for an abort. */
    bool aborted = rollout_is_plainly_aborted(inputs->rollout);
    if (routing.problems.count && (!aborted || inputs->rollout->problems.count)) {
        leave_consul_unplanned(tracker);
        return routing;
    }
    plan_consul(tracker, inputs);
    if (tracker->consul_planned && !aborted) {
        const struct rollout_status *consul = &tracker->in_consul;
        routing_stop(&routing, &consul->problems, consul->reason == REASON_LOADING);
    }
    return routing;
}

/* An abort needs only the Rollout, so in Consul it does not wait for objects that cannot be read.
 * Not knowing the pods, it changes entries but never makes them.  Returns false if there is none.
 */
static bool
plan_abort_in_consul(struct tracker *tracker)
{
    const struct rollout *rollout = tracker->rollout;
    if (!rollout || !rollout->router.consul_service || rollout->problems.count ||
        !rollout_is_plainly_aborted(rollout) ||
        (tracker->mesh && !rollout_mesh_has_traces(tracker->mesh))) {
        return false;
    }
    static const struct dict none;
    plan_consul(tracker, &(struct routing_inputs){rollout, .objects = &none});
    return true;
}

bool
tracker_plan(struct tracker *tracker, struct routing *routing)
{
    rollout_watches_follow(tracker->watches, tracker->rollout);
    struct hold hold = failing_watch(tracker);
    if (!hold.reason) {
        hold = rollout_watches_hold(tracker->watches);
    }
    struct routing_inputs inputs = rollout_watches_inputs(tracker->watches, tracker->rollout);
    if (hold.reason) {
        if (hold.reason == REASON_LOADING || !plan_abort_in_consul(tracker)) {
            leave_consul_unplanned(tracker);
        }
        conclude(tracker, rollout_status_unread(tracker->rollout, hold),
                 dict_get(inputs.objects, tracker->rollout->intent.key));
        if (hold.reason == REASON_OVER_BUDGET) {
            int64_t ttl = tracker->job->settings->redis.lease_ttl;
            read_again_within(tracker, ttl / 4, ttl / 2); /* Room may come without an event here. */
        } else if (rollout_watches_are_queued(tracker->watches)) {
            read_again_within(tracker, QUEUED_RETRY / 2, QUEUED_RETRY);
        }
    } else {
        *routing = tracker_plan_from(tracker, &inputs);
    }
    return !hold.reason;
}

bool
tracker_judge(struct tracker *tracker, const struct rollout *rollout, const struct routing *routing)
{
    const struct settings *settings = tracker->job->settings;
    struct guard_input input = {
        .rollout = rollout,
        .routing = routing,
        .mode = rollout_mode(rollout, rollouts_options_in_force(settings).mode),
        .delay = settings->rollouts.guard_delay,
        .now = clock_now(),
    };
    struct verdict verdict = {VERDICT_REST, NEVER};
    if (tracker->role != ROLE_OBSERVER) {
        verdict = guard_judge(&tracker->guard, &input, &tracker->context->rng);
    }
    if (tracker->role == ROLE_EMERGENCY && !decision_is_emergency(&routing->decision)) {
        verdict = (struct verdict){VERDICT_REST, NEVER};
    }
    conclude(tracker, rollout_status_planned(rollout, routing, verdict.kind, tracker->role),
             routing->intent.object);

    if (tracker_must_fetch(tracker)) {
        enum decision_rule rule = routing->decision.rule;
        bool quiet = rule == RULE_NONE || (rule == RULE_PROMOTED && tracker->status.settled);
        int64_t most =
            (quiet && tracker->role == ROLE_EMERGENCY ? QUIET_TTLS : 1) * settings->redis.lease_ttl;
        read_again_within(tracker, most / 2, most);
    }
    if (verdict.until != NEVER) {
        timer_within(&tracker->alarm, verdict.until - input.now);
    }
    return verdict.kind == VERDICT_WRITE;
}

/* Reviews. */

/* Only a new aim cuts a backoff short, so a busy ReplicaSet does not defeat a Retry-After. */
static void
submit(struct tracker *tracker, uint64_t aim, bool urgent)
{
    struct worker *worker = tracker->context->worker;
    if (aim == tracker->submitted && worker_key_error(worker, tracker->key).outcome) {
        worker_revisit(worker, tracker->key);
    } else if (urgent) {
        worker_submit_urgent(worker, tracker->key);
    } else {
        worker_submit(worker, tracker->key);
    }
    tracker->submitted = aim;
}

static void
submit_read(struct tracker *tracker)
{
    const char *version = tracker->rollout ? tracker->rollout->meta.version : NULL;
    submit(tracker, hash_string(HASH_BASIS, str_or(version, "")), false);
}

static void
on_alarm(void *aux)
{
    struct tracker *tracker = aux;
    if (tracker->role == ROLE_EMERGENCY) {
        submit_read(tracker);
    } else {
        tracker_wake(tracker);
    }
}

static void
act_on_caches(struct tracker *tracker)
{
    AUTO_ROUTING struct routing routing = {0};
    if (tracker_plan(tracker, &routing) && tracker_judge(tracker, tracker->rollout, &routing)) {
        submit(tracker, routing_hash(&routing), decision_is_emergency(&routing.decision));
    } else if (!tracker->has_pod && tracker->status.settled) {
        /* The pod may have left because of a change that our watch has yet to bring. */
        submit_read(tracker);
    } else if (worker_key_error(tracker->context->worker, tracker->key).outcome) {
        worker_cancel(tracker->context->worker, tracker->key); /* It is no longer due. */
        publish(tracker);
    }
}

static void
act(struct tracker *tracker)
{
    if (tracker->fetch_failed && tracker_must_fetch(tracker) && tracker->role != ROLE_CLEANER) {
        plan_abort_in_consul(tracker);
    }
    if (tracker->role == ROLE_EMERGENCY) {
        read_again_within(tracker, 0, tracker->job->settings->redis.lease_ttl / 2);
        publish(tracker);
    } else if (tracker->role == ROLE_CLEANER) {
        plan_consul(tracker, NULL);
        if (tracker->former) {
            submit_read(tracker);
        } else if (!tracker->mesh) {
            tracker_wake(tracker);
        }
    } else if (tracker_must_fetch(tracker)) {
        submit_read(tracker);
        publish(tracker);
    } else if (tracker->watches) {
        act_on_caches(tracker);
    } else {
        conclude_unplanned(tracker);
    }
}

static void
review(void *aux)
{
    struct tracker *tracker = aux;
    const struct node_cache *cache = local_cache(tracker->job->local);
    struct role_input input = role_input(tracker);
    enum rollout_role role = role_choose(&input);
    tracker->has_pod = index_pod(cache, tracker->ns, tracker->name, NULL) != NULL;
    tracker->mode = input.mode;

    bool finishing = role == ROLE_CLEANER || (role == ROLE_LEADER && !tracker->retired);
    if (!rollouts_are_on_in(tracker->job, tracker->ns) || !(tracker->has_pod || finishing)) {
        tracker->context->finished(tracker->context->aux, tracker->key);
        return;
    }
    if (role != tracker->role) {
        take_role(tracker, role);
        conclude_unplanned(tracker);
    }

    /* In the middle of the work the objects are half way, which the guard must not see. */
    if (!tracker->working) {
        act(tracker);
    }
}

/* The work. */

void
tracker_begin_work(struct tracker *tracker)
{
    tracker->working = true;
    tracker->woken = tracker->watch_spoke = false;
}

void
tracker_end_work(struct tracker *tracker)
{
    tracker->working = false;
    if (tracker->woken) {
        tracker_wake(tracker);
    }
}

/* The reply and the watch race; if both have spoken, the versions tell which is the later. */
const struct rollout *
tracker_take_rollout(struct tracker *tracker, const struct rollout *fresh)
{
    if (!tracker->watch_spoke ||
        (fresh && tracker->rollout &&
         version_is_later(fresh->meta.version, tracker->rollout->meta.version))) {
        adopt(tracker, fresh);
    }
    return !tracker_may_write(tracker)     ? NULL
           : tracker->role == ROLE_CLEANER ? tracker->former
                                           : tracker->rollout;
}

void
tracker_take_object(struct tracker *tracker, const struct target *target, json_object *object)
{
    rollout_watches_learn(tracker->watches, target, object);
}

void
tracker_fetch_failed(struct tracker *tracker)
{
    if (!tracker->fetch_failed) {
        tracker->fetch_failed = true;
        tracker_wake(tracker);
    }
}

void
tracker_wrote(struct tracker *tracker)
{
    if (tracker->role == ROLE_CLEANER) {
        replace_view(&tracker->former, NULL);
    }
    tracker->conflicts = 0;
    strlist_clear(&tracker->in_istio.changes);
    tracker->in_istio.live_weight = tracker->in_istio.weight;
    json_object_put(STEAL(tracker->intent)); /* It is answered from a plan, not from a write. */
    guard_wrote(&tracker->guard, clock_now());
    tracker_wake(tracker);
}

void
tracker_found_nothing_to_write(struct tracker *tracker)
{
    if (!tracker->has_pod && tracker->status.settled && !tracker->woken) {
        tracker->retired = true;
        timer_within(&tracker->review_timer, 0);
    }
    tracker->conflicts = 0;
}

bool
tracker_lost_write(struct tracker *tracker)
{
    return ++tracker->conflicts <= QUICK_CONFLICTS;
}

bool
tracker_failed(struct tracker *tracker)
{
    if (tracker->role != ROLE_CLEANER || ++tracker->clean_up_tries < CLEAN_UP_TRIES) {
        return true;
    }
    replace_view(&tracker->former, NULL);
    tracker_wake(tracker);
    return false;
}

/* Reports. */

static bool
is_synced(const struct tracker *tracker)
{
    return !timer_is_set(&tracker->review_timer) &&
           informer_freshness(tracker->watch) != FRESHNESS_UNKNOWN &&
           (!tracker->candidate || candidate_state(tracker->candidate) != CANDIDATE_WAITING ||
            tracker->job->settings->profiles.state != PROFILES_KNOWN) &&
           (!tracker->watches || rollout_watches_hold(tracker->watches).reason != REASON_LOADING);
}

struct tracker_state
tracker_state(const struct tracker *tracker)
{
    const struct rollout_status *status = &tracker->status;
    return (struct tracker_state){
        .ns = tracker->ns,
        .name = tracker->name,
        .rollout = tracker->rollout,
        .role = tracker->role,
        .candidate = tracker->candidate,
        .status = status,
        .hold = rollout_status_hold(status, obstacle(tracker)),
        .has_pod = tracker->has_pod,
        .synced = is_synced(tracker),
        .argo_missing = informer_missing(tracker->watch),
    };
}

static void
set_weight(json_object *row, const char *name, int weight)
{
    js_set(row, name, weight < 0 ? NULL : json_object_new_int(weight));
}

json_object *
tracker_to_json(const struct tracker *tracker)
{
    const struct rollout *rollout = tracker->rollout;
    if (!rollout || look_up(tracker).ignored) {
        return NULL;
    }
    struct index_entry entry = look_up(tracker);
    struct hold hold = tracker_state(tracker).hold;
    AUTO_STRLIST struct strlist services = {0};
    index_services(rollout, local_cache(tracker->job->local), &services);

    json_object *row = json_object_new_object();
    js_set_string(row, "namespace", tracker->ns);
    js_set_string(row, "name", tracker->name);
    js_set_string(row, "identity", str_or(entry.identity, ""));
    js_set_string(row, "env", entry.env);
    js_set(row, "services", js_from_strlist(&services));
    js_set_int(row, "step", (int64_t) rollout_step_index(rollout));
    js_set_int(row, "steps", (int64_t) js_length(rollout_steps(rollout)));
    js_set_string(row, "stable_hash", str_or(js_string(rollout->status, "stableRS"), ""));
    js_set_string(row, "canary_hash", str_or(js_string(rollout->status, "currentPodHash"), ""));
    js_set_string(row, "mode", routing_mode_name(tracker->mode));
    set_weight(row, "weight", tracker->status.weight);
    set_weight(row, "live_weight", tracker->status.live_weight);
    js_set_string(row, "reason", reason_name(hold.reason));
    js_set_string(row, "detail", str_or(hold.detail, ""));
    js_set_string(row, "rule", decision_rule_name(tracker->status.rule));
    js_set(row, "changes", js_from_strlist(&tracker->status.changes));
    js_set_string(row, "role", role_name(tracker->role));
    js_set_string(row, "leader", str_or(candidate_holder(tracker->candidate), ""));
    return row;
}

struct tracker *
tracker_create(struct tracker_context *context, const char *ns, const char *name)
{
    struct tracker *tracker = xmalloc(sizeof *tracker);
    *tracker = (struct tracker){
        .context = context,
        .job = context->job,
        .key = object_key(ns, name),
        .ns = xstrdup(ns),
        .name = xstrdup(name),
        .in_istio = rollout_status_unplanned(NULL, MODE_NONE, ROLE_IDLE),
        .status = rollout_status_unplanned(NULL, MODE_NONE, ROLE_IDLE),
    };
    timer_init(&tracker->review_timer, tracker->job->loop, review, tracker);
    timer_init(&tracker->alarm, tracker->job->loop, on_alarm, tracker);
    struct informer_spec spec = {
        .kind = &kube_rollouts,
        .ns = ns,
        .name = name,
        .view = &rollout_view,
        .optional = true,
        .changed = on_rollout,
        .state_changed = wake,
        .aux = tracker,
    };
    tracker->watch = informer_create(tracker->job->kube, &spec);
    return tracker;
}

void
tracker_destroy(struct tracker *tracker)
{
    take_role(tracker, ROLE_IDLE);
    timer_stop(&tracker->review_timer);
    informer_destroy(tracker->watch);
    problem_set_set(tracker->job->problem_set, ROLLOUTS_JOB, tracker->key, NULL);
    rollout_status_clear(&tracker->status);
    rollout_status_clear(&tracker->in_istio);
    rollout_status_clear(&tracker->in_consul);
    json_object_put(tracker->intent);
    rollout_release(tracker->rollout);
    rollout_release(tracker->former);
    free(tracker->key);
    free(tracker->ns);
    free(tracker->name);
    free(tracker);
}
