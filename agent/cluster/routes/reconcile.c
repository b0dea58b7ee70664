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
    uint64_t mark;
    unsigned round;
};

static bool
offer_is_new(const struct term *term, struct dict *offered, const char *key, uint64_t mark)
{
    struct offer *offer = dict_get(offered, key);
    if (!offer) {
        offer = xcalloc(1, sizeof *offer);
        dict_put(offered, key, offer);
    }
    bool is_new = offer->mark != mark;
    *offer = (struct offer){mark, term->round};
    return is_new;
}

/* Most routes of a busy parent will have the same to say once it has settled. */
static void
offer_keep(const struct term *term, struct dict *offered, const char *key)
{
    struct offer *offer = dict_get(offered, key);
    if (offer) {
        offer->round = term->round;
    }
}

static bool
has_lapsed(const struct term *term, const struct dict_entry *entry)
{
    return ((const struct offer *) entry->value)->round != term->round;
}

void
review_forget(struct dict *offered, const char *key)
{
    struct offer *offer = dict_get(offered, key);
    if (offer) {
        offer->mark = 0;
    }
}

static void
compile(struct term *term)
{
    struct route_inputs inputs = term_inputs(term);
    struct route_plan *plan = route_plan_compile(&inputs, term->plan);
    route_plan_destroy(term->plan);
    term->plan = plan;
    term->stale = false;
    term->compiled_at = mirror_changes(term->mirror);
    for (int which = 0; which < N_WATCHED; which++) {
        dict_clear(&term->watches[which].changed, NULL);
    }
    mirror_prune_refusals(term->mirror, &plan->entries);
    catalog_refresh(term, false);
}

static bool
consul_has_news(const struct term *term)
{
    struct mirror_changes now = mirror_changes(term->mirror);
    return now.foreign != term->compiled_at.foreign || now.refusals != term->compiled_at.refusals;
}

void
review_catch_up(struct term *term)
{
    if (consul_has_news(term) && term_is_informed(term)) {
        compile(term);
        review_within(term, 0, false);
    }
}

/* Neither of the next two cancels a turn whose offer has lapsed: its request may be on its way, and
 * the turn ends by itself once it finds nothing to do. */
static void
review_parents(struct term *term, struct survey *survey)
{
    DICT_FOR_EACH (item, &term->plan->parents) {
        uint64_t mark = survey_parent(survey, item->value)->mark;
        if (mark && offer_is_new(term, &term->offered_parents, item->key, mark)) {
            writer_submit(term->parents, item->key);
        }
    }
    DICT_FOR_EACH (offer, &term->offered_parents) {
        if (has_lapsed(term, offer)) {
            free(dict_remove(&term->offered_parents, offer->key));
        }
    }
}

static void
review_orphan(struct term *term, const struct config_entry *entry)
{
    /* What keeps Consul from deleting an entry is someone else's entry. */
    uint64_t mark = (entry->digest + 2 * mirror_changes(term->mirror).foreign) | 1;
    if (offer_is_new(term, &term->offered_orphans, entry->key, mark)) {
        writer_submit(term->orphans, entry->key);
    }
    const char *refusal = mirror_refusal(term->mirror, entry->key, 0);
    if (refusal) {
        AUTO_PROBLEMS struct problems problems = {0};
        struct object_ref ref = {.kind = entry_kind_name(entry->kind), .name = entry->name};
        problems_add(&problems, ref, "DeleteRefused", "no route needs it any more, but %s",
                     refusal);
        board_set(term->agent->board, ROUTES_JOB, entry->key, &problems);
    }
}

static void
review_orphans(struct term *term)
{
    for (enum entry_kind kind = N_ENTRY_KINDS - 1; kind >= ENTRY_FIRST_WRITTEN; kind--) {
        DICT_FOR_EACH (item, mirror_entries(term->mirror, kind)) {
            if (entries_may_delete(term, item->value)) {
                review_orphan(term, item->value);
            }
        }
    }
    DICT_FOR_EACH (offer, &term->offered_orphans) {
        if (has_lapsed(term, offer)) {
            board_set(term->agent->board, ROUTES_JOB, offer->key, NULL);
            free(dict_remove(&term->offered_orphans, offer->key));
        }
    }
}

static void
review_status(struct term *term, const struct status_report *report)
{
    const struct meta *meta = &report->object->meta;
    struct dict *offered = &term->offered_statuses[report->kind];
    uint64_t mark = status_mark(report);
    if (!mark) {
        return;
    } else if (status_is_pending(report)) {
        offer_keep(term, offered, meta->key);
    } else if (offer_is_new(term, offered, meta->key, hash_string(mark, meta->version) | 1)) {
        AUTO_FREE char *key = statuses_key(report->kind, meta->key);
        AUTO_PROBLEMS struct problems problems = {0};
        status_problems(report, &problems);
        board_set(term->agent->board, ROUTES_JOB, key, &problems);
        writer_submit(term->statuses, key);
    }
}

static void
review_statuses(struct term *term, struct survey *survey)
{
    for (enum status_kind kind = 0; kind < N_STATUS_KINDS; kind++) {
        DICT_FOR_EACH (item, informer_objects(term->watches[kind].informer)) {
            review_status(term, &(struct status_report){survey, kind, item->value});
        }
        DICT_FOR_EACH (offer, &term->offered_statuses[kind]) {
            if (has_lapsed(term, offer)) {
                statuses_withdraw(term, kind, offer->key);
                free(dict_remove(&term->offered_statuses[kind], offer->key));
            }
        }
    }
}

static void
review(void *aux)
{
    struct term *term = aux;
    if (term_is_informed(term)) {
        int64_t start = clock_now();
        if (term->stale || !term->plan || consul_has_news(term)) {
            compile(term);
        }
        struct survey survey = {.plan = term->plan, .mirror = term->mirror};
        term->round++;
        review_parents(term, &survey);
        review_orphans(term);
        review_statuses(term, &survey);
        survey_clear(&survey);

        /* In a flood of changes, half the time is left for writing. */
        int64_t end = clock_now();
        term->rested_at = end + (end - start);
    }
    term->changed(term->aux);
}

void
review_within(struct term *term, int64_t delay, bool stale)
{
    int64_t rest = term->rested_at - clock_now();
    term->stale |= stale;
    timer_within(&term->review, MAX(delay, rest));
}

/* The catalog cannot be watched at a fair price, so refused names are looked at again here.  The
 * new plan comes first: it no longer consults the names that have since been put to use. */
static void
resync(void *aux)
{
    struct term *term = aux;
    timer_set(&term->resync, term->agent->settings->consul.resync);
    if (term_is_informed(term)) {
        term->stale = true;
        review(term);
        catalog_refresh(term, !writer_pending(term->lookups));
        feeds_confirm(term);
    }
}

void
review_init(struct term *term)
{
    timer_init(&term->review, term->agent->loop, review, term);
    timer_init(&term->resync, term->agent->loop, resync, term);
    timer_set(&term->resync, term->agent->settings->consul.resync);
}

void
review_clear(struct term *term)
{
    timer_stop(&term->review);
    timer_stop(&term->resync);
    dict_clear(&term->offered_parents, free);
    dict_clear(&term->offered_orphans, free);
    for (int kind = 0; kind < N_STATUS_KINDS; kind++) {
        dict_clear(&term->offered_statuses[kind], free);
    }
    route_plan_destroy(term->plan);
}
