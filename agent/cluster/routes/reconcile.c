/* A review compares everything: the plan with Consul, and verdicts with statuses.  It costs a few
 * hash lookups for each object.  What differs is offered to a writer together with a mark, a hash
 * of that difference, and is queued only if the mark is new.  So a write that keeps failing keeps
 * its backoff, however many reviews pass. */
#include <stdlib.h>

#include "agent/cluster/routes/leader.h"
#include "agent/runtime/clock.h"
#include "agent/runtime/problem-set.h"
#include "k8s/util/text.h"

struct offer {
    uint64_t diff_hash;
    unsigned round;
};

static bool
offer_is_new(const struct routes_leader *leader, struct dict *offered, const char *key,
             uint64_t diff_hash)
{
    struct offer *offer = dict_get(offered, key);
    if (!offer) {
        offer = xcalloc(1, sizeof *offer);
        dict_put(offered, key, offer);
    }
    bool is_new = offer->diff_hash != diff_hash;
    *offer = (struct offer){diff_hash, leader->round};
    return is_new;
}

/* Most routes of a busy parent will have the same to say once it has settled. */
static void
offer_keep(const struct routes_leader *leader, struct dict *offered, const char *key)
{
    struct offer *offer = dict_get(offered, key);
    if (offer) {
        offer->round = leader->round;
    }
}

static bool
has_lapsed(const struct routes_leader *leader, const struct dict_entry *entry)
{
    return ((const struct offer *) entry->value)->round != leader->round;
}

void
routes_reconcile_forget(struct dict *offered, const char *key)
{
    struct offer *offer = dict_get(offered, key);
    if (offer) {
        offer->diff_hash = 0;
    }
}

static void
compile(struct routes_leader *leader)
{
    struct route_inputs inputs = routes_leader_inputs(leader);
    struct route_plan *plan = route_plan_compile(&inputs, leader->plan);
    route_plan_destroy(leader->plan);
    leader->plan = plan;
    leader->stale = false;
    leader->compiled_at = entry_cache_changes(leader->entry_cache);
    for (int which = 0; which < N_WATCHED; which++) {
        dict_clear(&leader->watches[which].changed, NULL);
    }
    entry_cache_prune_refusals(leader->entry_cache, &plan->entries);
    catalog_refresh(leader, false);
}

static bool
consul_has_news(const struct routes_leader *leader)
{
    struct entry_cache_changes now = entry_cache_changes(leader->entry_cache);
    return now.foreign != leader->compiled_at.foreign ||
           now.refusals != leader->compiled_at.refusals;
}

void
routes_reconcile_catch_up(struct routes_leader *leader)
{
    if (consul_has_news(leader) && routes_leader_is_informed(leader)) {
        compile(leader);
        routes_reconcile_within(leader, 0, false);
    }
}

/* Neither of the next two cancels a turn whose offer has lapsed: its request may be on its way, and
 * the turn ends by itself once it finds nothing to do. */
static void
reconcile_parents(struct routes_leader *leader, struct survey *survey)
{
    DICT_FOR_EACH (item, &leader->plan->parents) {
        uint64_t diff_hash = survey_parent(survey, item->value)->diff_hash;
        if (diff_hash && offer_is_new(leader, &leader->offered_parents, item->key, diff_hash)) {
            worker_submit(leader->parents, item->key);
        }
    }
    DICT_FOR_EACH (offer, &leader->offered_parents) {
        if (has_lapsed(leader, offer)) {
            free(dict_remove(&leader->offered_parents, offer->key));
        }
    }
}

static void
reconcile_orphan(struct routes_leader *leader, const struct config_entry *entry)
{
    /* What keeps Consul from deleting an entry is someone else's entry. */
    uint64_t diff_hash = (entry->digest + 2 * entry_cache_changes(leader->entry_cache).foreign) | 1;
    if (offer_is_new(leader, &leader->offered_orphans, entry->key, diff_hash)) {
        worker_submit(leader->orphans, entry->key);
    }
    const char *refusal = entry_cache_refusal(leader->entry_cache, entry->key, 0);
    if (refusal) {
        AUTO_PROBLEMS struct problems problems = {0};
        struct object_ref ref = {.kind = entry_kind_name(entry->kind), .name = entry->name};
        problems_add(&problems, ref, "DeleteRefused", "no route needs it any more, but %s",
                     refusal);
        problem_set_set(leader->context->problem_set, ROUTES_JOB, entry->key, &problems);
    }
}

static void
reconcile_orphans(struct routes_leader *leader)
{
    for (enum entry_kind kind = N_ENTRY_KINDS - 1; kind >= ENTRY_FIRST_WRITTEN; kind--) {
        DICT_FOR_EACH (item, entry_cache_entries(leader->entry_cache, kind)) {
            if (entries_may_delete(leader, item->value)) {
                reconcile_orphan(leader, item->value);
            }
        }
    }
    DICT_FOR_EACH (offer, &leader->offered_orphans) {
        if (has_lapsed(leader, offer)) {
            problem_set_set(leader->context->problem_set, ROUTES_JOB, offer->key, NULL);
            free(dict_remove(&leader->offered_orphans, offer->key));
        }
    }
}

static void
reconcile_status(struct routes_leader *leader, const struct status_report *report)
{
    const struct meta *meta = &report->object->meta;
    struct dict *offered = &leader->offered_statuses[report->kind];
    uint64_t diff_hash = status_diff_hash(report);
    if (!diff_hash) {
        return;
    } else if (status_is_pending(report)) {
        offer_keep(leader, offered, meta->key);
    } else if (offer_is_new(leader, offered, meta->key,
                            hash_string(diff_hash, meta->version) | 1)) {
        AUTO_FREE char *key = statuses_key(report->kind, meta->key);
        AUTO_PROBLEMS struct problems problems = {0};
        status_problems(report, &problems);
        problem_set_set(leader->context->problem_set, ROUTES_JOB, key, &problems);
        worker_submit(leader->statuses, key);
    }
}

static void
reconcile_statuses(struct routes_leader *leader, struct survey *survey)
{
    for (enum status_kind kind = 0; kind < N_STATUS_KINDS; kind++) {
        DICT_FOR_EACH (item, informer_objects(leader->watches[kind].informer)) {
            reconcile_status(leader, &(struct status_report){survey, kind, item->value});
        }
        DICT_FOR_EACH (offer, &leader->offered_statuses[kind]) {
            if (has_lapsed(leader, offer)) {
                statuses_withdraw(leader, kind, offer->key);
                free(dict_remove(&leader->offered_statuses[kind], offer->key));
            }
        }
    }
}

static void
reconcile(void *aux)
{
    struct routes_leader *leader = aux;
    if (routes_leader_is_informed(leader)) {
        int64_t start = clock_now();
        if (leader->stale || !leader->plan || consul_has_news(leader)) {
            compile(leader);
        }
        struct survey survey = {.plan = leader->plan, .entry_cache = leader->entry_cache};
        leader->round++;
        reconcile_parents(leader, &survey);
        reconcile_orphans(leader);
        reconcile_statuses(leader, &survey);
        survey_clear(&survey);

        /* In a flood of changes, half the time is left for writing. */
        int64_t end = clock_now();
        leader->rested_at = end + (end - start);
    }
    leader->changed(leader->aux);
}

void
routes_reconcile_within(struct routes_leader *leader, int64_t delay, bool stale)
{
    int64_t rest = leader->rested_at - clock_now();
    leader->stale |= stale;
    timer_within(&leader->reconcile, MAX(delay, rest));
}

/* The catalog cannot be watched at a fair price, so refused names are looked at again here.  The
 * new plan comes first: it no longer consults the names that have since been put to use. */
static void
resync(void *aux)
{
    struct routes_leader *leader = aux;
    timer_set(&leader->resync, leader->context->settings->consul.resync);
    if (routes_leader_is_informed(leader)) {
        leader->stale = true;
        reconcile(leader);
        catalog_refresh(leader, !worker_pending(leader->lookups));
        entry_watches_confirm(leader);
    }
}

void
routes_reconcile_init(struct routes_leader *leader)
{
    timer_init(&leader->reconcile, leader->context->loop, reconcile, leader);
    timer_init(&leader->resync, leader->context->loop, resync, leader);
    timer_set(&leader->resync, leader->context->settings->consul.resync);
}

void
routes_reconcile_clear(struct routes_leader *leader)
{
    timer_stop(&leader->reconcile);
    timer_stop(&leader->resync);
    dict_clear(&leader->offered_parents, free);
    dict_clear(&leader->offered_orphans, free);
    for (int kind = 0; kind < N_STATUS_KINDS; kind++) {
        dict_clear(&leader->offered_statuses[kind], free);
    }
    route_plan_destroy(leader->plan);
}
