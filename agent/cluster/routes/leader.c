/* A reconcile compares everything: the plan with Consul, and verdicts with statuses.  It costs a
 * few hash lookups for each object, and hands what differs to the writers. */
#include "agent/cluster/routes/leader.h"

#include <stdlib.h>

#include "agent/cluster/routes/status-writer.h"
#include "agent/cluster/routes/virtual-ips.h"
#include "agent/consul/entry-writer.h"
#include "agent/names/names.h"
#include "agent/runtime/clock.h"
#include "agent/runtime/timer.h"
#include "consul/routes/explain.h"

/* The delay for a reconcile that only tidies up after a write. */
#define TIDY_DELAY 20

/* While more verdicts on names are on their way, compiling for each would be wasted. */
#define LOOKUP_DELAY 100

/* Building this much JSON takes some 5 ms, for which the node's other jobs wait. */
#define BUILD_LIMIT ((size_t) 128 << 10)

struct routes_leader {
    const struct job_context *context;
    const struct candidate *candidate;
    void (*changed)(void *aux);
    void *aux;

    struct routes_watches *watches;
    struct name_client *names;
    struct status_writer *statuses;
    struct virtual_ips *virtual_ips;
    struct entry_watch *entry_watch; /* These three once the cluster's UID is known. */
    struct entry_cache *entry_cache;
    struct entry_writer *entries;

    struct route_plan *plan;
    bool outdated; /* Its inputs have changed. */
    struct entry_cache_changes compiled_at;
    struct timer reconcile, resync;
    int64_t rested_at; /* No reconcile before this. */
    struct hook on_consul;
};

static enum freshness
freshness_of(const struct routes_leader *leader)
{
    enum freshness objects = routes_watches_state(leader->watches).freshness;
    return leader->entry_watch ? MIN(objects, entry_watch_freshness(leader->entry_watch))
                               : FRESHNESS_UNKNOWN;
}

static bool
may_write(void *aux)
{
    const struct routes_leader *leader = aux;
    return candidate_leads(leader->candidate) && freshness_of(leader) == FRESHNESS_CURRENT;
}

static struct route_inputs
gather_inputs(const struct routes_leader *leader)
{
    const struct settings *settings = leader->context->settings;
    struct route_inputs inputs = routes_watches_inputs(leader->watches);
    inputs.owner = *entry_cache_owner(leader->entry_cache);
    inputs.version = consul_client_version(leader->context->consul);
    inputs.mirrors_namespaces = settings->sync.namespaces && settings->sync.namespace_mirroring;
    inputs.unmatched_to_parent = settings->routes.unmatched == UNMATCHED_PARENT;
    inputs.entry_cache = leader->entry_cache;
    inputs.names = name_client_guard(leader->names);
    inputs.consul_ns = settings->sync.namespaces ? settings->sync.destination_namespace : NULL;
    inputs.namespace_suffix = settings->sync.namespace_suffix;
    inputs.transparent_proxy = settings->sync.transparent_proxy != TPROXY_OFF;
    inputs.replica = entry_watch_replica(leader->entry_watch);
    inputs.build_limit = BUILD_LIMIT;
    return inputs;
}

static void
compile(struct routes_leader *leader)
{
    struct route_inputs inputs = gather_inputs(leader);
    name_client_begin(leader->names, ROUTES_JOB);
    struct route_plan *plan = route_plan_compile(&inputs, leader->plan);
    name_client_end(leader->names);
    route_plan_destroy(leader->plan);
    leader->plan = plan;
    leader->outdated = plan->unfinished;
    leader->compiled_at = entry_cache_changes(leader->entry_cache);
    routes_watches_mark_planned(leader->watches);
    entry_cache_prune_refusals(leader->entry_cache, &plan->entries);
}

static bool
consul_has_news(const struct routes_leader *leader)
{
    struct entry_cache_changes now = entry_cache_changes(leader->entry_cache);
    return now.foreign != leader->compiled_at.foreign ||
           now.refusals != leader->compiled_at.refusals ||
           now.subsets != leader->compiled_at.subsets;
}

static void
reconcile_within(struct routes_leader *leader, int64_t delay, bool replan)
{
    int64_t rest = leader->rested_at - clock_now();
    leader->outdated |= replan;
    timer_within(&leader->reconcile, MAX(delay, rest));
}

static void
on_entries(void *aux)
{
    reconcile_within(aux, 0, false);
}

static void
reconcile(void *aux)
{
    struct routes_leader *leader = aux;
    if (freshness_of(leader) == FRESHNESS_CURRENT) {
        int64_t start = clock_now();
        if (leader->outdated || !leader->plan || consul_has_news(leader)) {
            compile(leader);
        }
        struct survey survey = {.plan = leader->plan,
                                .entry_cache = leader->entry_cache,
                                .replica = entry_watch_replica(leader->entry_watch)};
        DICT_FOR_EACH (parent, &leader->plan->parents) {
            entry_writer_offer(leader->entries, parent->key,
                               survey_parent(&survey, parent->value)->diff_hash);
        }
        entry_writer_end_round(leader->entries);
        status_writer_reconcile(leader->statuses, &survey);
        virtual_ips_reconcile(leader->virtual_ips, &survey);
        survey_clear(&survey);

        /* In a flood of changes, half the time is left for writing. */
        int64_t end = clock_now();
        leader->rested_at = end + (end - start);
        if (leader->outdated) {
            timer_within(&leader->reconcile, MAX(end - start, 1));
        }
    }
    leader->changed(leader->aux);
}

/* A new plan learns which names have been put to use since the last. */
static void
resync(void *aux)
{
    struct routes_leader *leader = aux;
    timer_set(&leader->resync, leader->context->settings->consul.resync);
    if (freshness_of(leader) == FRESHNESS_CURRENT) {
        leader->outdated = true;
        reconcile(leader);
    }
}

/* What the writers ask and tell. */

static const struct entry_batch *
find_batch(void *aux, const char *id)
{
    const struct routes_leader *leader = aux;
    const struct plan_parent *parent = dict_get(&leader->plan->parents, id);
    return parent ? &parent->batch : NULL;
}

static bool
is_orphan(void *aux, const struct config_entry *entry)
{
    const struct routes_leader *leader = aux;
    return route_plan_drops(leader->plan, entry, leader->entry_cache) &&
           !routes_watches_has_unknown(leader->watches, entry->ns);
}

static void
on_learned(void *aux)
{
    struct routes_leader *leader = aux;
    if (consul_has_news(leader) && freshness_of(leader) == FRESHNESS_CURRENT) {
        compile(leader);
        reconcile_within(leader, 0, false);
    }
}

static void
on_written(void *aux)
{
    reconcile_within(aux, TIDY_DELAY, false);
}

static bool
start_survey(void *aux, struct survey *survey)
{
    const struct routes_leader *leader = aux;
    *survey = (struct survey){.plan = leader->plan,
                              .entry_cache = leader->entry_cache,
                              .replica = entry_watch_replica(leader->entry_watch)};
    return may_write(aux);
}

static void
on_statuses(void *aux)
{
    const struct routes_leader *leader = aux;
    leader->changed(leader->aux);
}

/* What the watches tell. */

static void
on_consul(void *aux, const void *event UNUSED)
{
    reconcile_within(aux, 0, true);
}

static void
on_name(void *aux, const char *unit UNUSED)
{
    struct routes_leader *leader = aux;
    reconcile_within(leader, name_client_busy(leader->names) ? LOOKUP_DELAY : 0, true);
}

static void
start_entries(struct routes_leader *leader)
{
    const struct job_context *context = leader->context;
    leader->entry_watch = entry_watch_create(&(struct entry_watch_spec){
        .loop = context->loop,
        .settings = context->settings,
        .consul = context->consul,
        .owner = {ENTRY_MANAGER_ROUTES, routes_watches_cluster(leader->watches)},
        .changed = on_entries,
        .aux = leader,
    });
    leader->entry_cache = entry_watch_cache(leader->entry_watch);
    leader->entries = entry_writer_create(&(struct entry_writer_spec){
        .job = ROUTES_JOB,
        .queue = context->queue,
        .problem_set = context->problem_set,
        .watch = leader->entry_watch,
        .allowed = may_write,
        .batch = find_batch,
        .is_orphan = is_orphan,
        .learned = on_learned,
        .changed = on_written,
        .aux = leader,
    });
}

static void
on_objects(void *aux, bool replan)
{
    struct routes_leader *leader = aux;
    if (!leader->entry_watch && routes_watches_cluster(leader->watches)) {
        start_entries(leader);
    }
    reconcile_within(leader, replan ? 0 : TIDY_DELAY, replan);
}

struct routes_leader *
routes_leader_create(const struct job_context *context, const struct candidate *candidate,
                     void (*changed)(void *aux), void *aux)
{
    struct routes_leader *leader = xmalloc(sizeof *leader);
    *leader = (struct routes_leader){
        .context = context, .candidate = candidate, .changed = changed, .aux = aux};
    timer_init(&leader->reconcile, context->loop, reconcile, leader);
    timer_init(&leader->resync, context->loop, resync, leader);
    timer_set(&leader->resync, context->settings->consul.resync);
    hook_add(&leader->on_consul, consul_client_hooks(context->consul), on_consul, leader);

    leader->watches = routes_watches_create(context->kube, on_objects, leader);
    leader->names = name_client_create(
        context->names,
        &(struct name_client_spec){.follows_records = true, .changed = on_name, .aux = leader});
    leader->virtual_ips = virtual_ips_create(context, candidate, ROUTES_JOB);
    leader->statuses = status_writer_create(&(struct status_writer_spec){
        .context = context,
        .job = ROUTES_JOB,
        .watches = leader->watches,
        .survey = start_survey,
        .changed = on_statuses,
        .aux = leader,
    });
    return leader;
}

void
routes_leader_destroy(struct routes_leader *leader)
{
    if (!leader) {
        return;
    }
    virtual_ips_destroy(leader->virtual_ips);
    status_writer_destroy(leader->statuses);
    entry_writer_destroy(leader->entries);
    entry_watch_destroy(leader->entry_watch);
    name_client_destroy(leader->names);
    routes_watches_destroy(leader->watches);
    hook_remove(&leader->on_consul);
    timer_stop(&leader->reconcile);
    timer_stop(&leader->resync);
    route_plan_destroy(leader->plan);
    problem_set_clear(leader->context->problem_set, ROUTES_JOB);
    free(leader);
}

const struct route_plan *
routes_leader_plan(const struct routes_leader *leader)
{
    return leader->plan;
}

bool
routes_leader_is_synced(const struct routes_leader *leader)
{
    return leader->plan && freshness_of(leader) == FRESHNESS_CURRENT &&
           routes_watches_pods_state(leader->watches).freshness == FRESHNESS_CURRENT &&
           !timer_is_set(&leader->reconcile) && !name_client_busy(leader->names) &&
           !entry_writer_is_busy(leader->entries) && !status_writer_is_busy(leader->statuses);
}

const char *
routes_leader_trouble(const struct routes_leader *leader)
{
    const char *trouble = str_or(routes_watches_state(leader->watches).error,
                                 routes_watches_pods_state(leader->watches).error);
    if (!trouble && leader->entry_watch) {
        trouble =
            str_or(entry_watch_error(leader->entry_watch), entry_writer_lockout(leader->entries));
    }
    return str_or(trouble, status_writer_lockout(leader->statuses));
}

const char *
routes_leader_error(const struct routes_leader *leader)
{
    const char *error =
        str_or(routes_leader_trouble(leader), leader->plan ? leader->plan->name_trouble : NULL);
    if (!error && leader->entries) {
        error = entry_writer_error(leader->entries);
    }
    return str_or(error, status_writer_error(leader->statuses));
}

json_object *
routes_leader_list(const struct routes_leader *leader)
{
    if (!leader || !leader->plan) {
        return json_object_new_array();
    }
    struct route_inputs inputs = gather_inputs(leader);
    return routes_to_json(leader->plan, &inputs);
}

bool
routes_leader_explain(const struct routes_leader *leader, json_object *explanation, const char *key)
{
    if (freshness_of(leader) == FRESHNESS_UNKNOWN) {
        return false;
    }
    struct route_inputs inputs = gather_inputs(leader);
    const struct httproute *route = dict_get(inputs.routes, key);
    if (route) {
        route_explain(explanation, route, inputs, leader->plan);
    } else {
        route_explain_unknown(explanation, routes_watches_unreadable(leader->watches, key));
    }
    return true;
}
