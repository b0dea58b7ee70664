#include "agent/node/catalog/follower.h"

#include <stdlib.h>

#include "agent/node/catalog/explain.h"
#include "agent/node/catalog/gates.h"
#include "agent/node/catalog/leftovers.h"
#include "agent/node/catalog/node-watch.h"
#include "agent/node/catalog/unfound.h"
#include "agent/runtime/clock.h"
#include "agent/runtime/health.h"
#include "agent/runtime/timer.h"
#include "consul/catalog/alarm.h"
#include "k8s/json/js.h"
#include "k8s/util/text.h"

#define NAME "catalog"
#define REVIEW_DELAY 100 /* A review goes through the whole node, so a burst shares one. */
#define REVIEW_INTERVAL SECONDS(1) /* While anything differs or waits. */
#define OVERDUE SECONDS(2)         /* A change takes milliseconds. */
#define LONGEST_DOUBT SECONDS(30)
#define LIST_INTERVAL SECONDS(3)

/* An instance that differs. */
struct lag {
    int64_t since;
    int64_t remove_at; /* If it is a leftover: a copy from before then is no cause. */
    bool seen;         /* By the review under way. */
};

struct catalog_follower {
    struct catalog_sides sides;
    struct gates *gates;
    struct leftovers *leftovers;
    struct unfound *unfound;
    struct component *component;
    struct timer review;

    struct dict lags; /* ID -> struct lag */
    struct catalog_alarm alarm;
    int64_t doubted_at, listed_at;
    bool reported; /* The component has left its first state. */
};

struct lag_survey {
    struct catalog_follower *follower;
    int64_t now;
    int64_t since; /* Of the oldest difference, or NEVER. */
    struct difference oldest;
};

static void
note_difference(void *aux, struct difference difference)
{
    struct lag_survey *survey = aux;
    struct catalog_follower *follower = survey->follower;
    const char *id = difference.instance->id;
    struct lag *lag = dict_get(&follower->lags, id);
    if (!lag) {
        lag = xmalloc(sizeof *lag);
        *lag = (struct lag){.since = survey->now};
        dict_put(&follower->lags, id, lag);
    }
    lag->seen = true;
    if (lag->since < survey->since) {
        survey->since = lag->since;
        survey->oldest = difference;
    }
    if (difference.kind != DIFFERENCE_LEFTOVER) {
        leftovers_forget(follower->leftovers, id);
    } else if (node_watch_listed_at(follower->sides.watch) >=
               MAX(lag->since + OVERDUE, lag->remove_at)) {
        lag->remove_at = survey->now + REVIEW_INTERVAL / 2;
        leftovers_remove(follower->leftovers, id);
    }
}

/* While a side is unknown, what differed keeps its problem, and its time starts afresh. */
static struct lag_survey
survey_lags(struct catalog_follower *follower, const struct comparison *comparison, int64_t now)
{
    struct lag_survey survey = {.follower = follower, .now = now, .since = NEVER};
    if (comparison) {
        difference_visit(comparison, note_difference, &survey);
    }
    DICT_FOR_EACH (entry, &follower->lags) {
        struct lag *lag = entry->value;
        if (lag->seen) {
            lag->seen = false;
        } else if (comparison) {
            leftovers_forget(follower->leftovers, entry->key);
            free(dict_remove(&follower->lags, entry->key));
        } else if (!follower->alarm.cause) {
            lag->since = now;
        }
    }
    return survey;
}

/* The longer something has been overdue, the less often a fresh look will help. */
static void
doubt(struct catalog_follower *follower, int64_t since, int64_t now)
{
    int64_t gap = MIN(MAX(follower->doubted_at - since, OVERDUE), LONGEST_DOUBT);
    if (now >= MAX(since, follower->doubted_at) + gap) {
        follower->doubted_at = now;
        node_watch_doubt(follower->sides.watch);
    }
}

/* The catalog may be the side that is right.  A write that we gave up can wait in the Consul agent
 * until its servers are back, and be applied after any one list. */
static void
doubt_agent(struct catalog_follower *follower, int64_t now)
{
    if (!catalog_follower_outage(follower) && now >= follower->listed_at + LIST_INTERVAL) {
        follower->listed_at = now;
        follower->sides.source.list_again(follower->sides.source.aux);
    }
}

static int64_t
update_alarm(struct catalog_follower *follower, const struct lag_survey *survey)
{
    struct obstacle obstacle = node_watch_obstacle(follower->sides.watch);
    bool overdue = survey->now - ALARM_DIFFERED >= survey->since;
    AUTO_FREE char *trouble = NULL;
    if (obstacle_is_outage(obstacle)) {
        trouble = xstrdup(obstacle.message);
    } else if (overdue) {
        AUTO_FREE char *example = difference_describe(survey->oldest);
        size_t count = dict_count(&follower->lags);
        trouble = xasprintf("Consul's servers have long differed from this node over %zu "
                            "instance%s: %s",
                            count, count > 1 ? "s" : "", example);
    } else if (unfound_node_check(follower->unfound)) {
        AUTO_FREE char *name = str_quote(unfound_node_check(follower->unfound));
        trouble = xasprintf(
            "Consul's check %s on this node is critical, so clients find none of its pods", name);
        overdue = true;
    }
    return catalog_alarm_update(&follower->alarm, trouble, overdue, survey->now);
}

static void
report(struct catalog_follower *follower, bool compared, bool lagging)
{
    struct component *component = follower->component;
    struct obstacle obstacle = node_watch_obstacle(follower->sides.watch);
    const char *refusal = gates_refusal(follower->gates, NULL);
    if (follower->alarm.cause) {
        component_set(component, COMPONENT_FAILING, "%s", follower->alarm.cause);
    } else if (obstacle.reason == REASON_CATALOG_FORBIDDEN) {
        component_set(component, COMPONENT_IDLE, "the catalog is unknown: %s", obstacle.message);
    } else if (obstacle_is_outage(obstacle)) {
        component_set(component, COMPONENT_STARTING, "%s", obstacle.message);
    } else if (!compared) {
        component_set(component, COMPONENT_STARTING, "waiting for %s",
                      node_watch_copy(follower->sides.watch) ? "the services job" : "Consul");
    } else if (lagging) {
        component_set(component, COMPONENT_STARTING, "waiting for the servers to show a change");
    } else {
        component_set(component, COMPONENT_OK, "following node %s%s%s",
                      node_watch_name(follower->sides.watch),
                      refusal ? "; a readiness gate stays closed: " : "", str_or(refusal, ""));
    }
    follower->reported = compared || obstacle.reason;
}

static void
review(void *aux)
{
    struct catalog_follower *follower = aux;
    int64_t now = clock_now();
    struct comparison comparison;
    bool compared = catalog_sides_compare(&follower->sides, &comparison);
    struct lag_survey survey = survey_lags(follower, compared ? &comparison : NULL, now);

    int64_t wake = compared ? unfound_review(follower->unfound, &comparison, now) : NEVER;
    int64_t alarm_wake = update_alarm(follower, &survey);
    wake = MIN(wake, alarm_wake);
    int64_t since = MIN(survey.since, gates_waiting_since(follower->gates));
    if (since != NEVER) {
        doubt(follower, since, now);
        wake = MIN(wake, now + REVIEW_INTERVAL);
    }
    if (wake != NEVER) {
        timer_within(&follower->review, wake - now);
    }
    bool lagging = now - OVERDUE >= survey.since;
    if (lagging) {
        doubt_agent(follower, now);
    }
    report(follower, compared, lagging);
}

static void
review_soon(void *aux)
{
    struct catalog_follower *follower = aux;
    timer_within(&follower->review, follower->reported ? REVIEW_DELAY : 0);
}

void
catalog_follower_touch(struct catalog_follower *follower, const char *pod_key)
{
    gates_touch(follower->gates, pod_key);
    review_soon(follower);
}

static void
on_catalog(void *follower)
{
    catalog_follower_touch(follower, NULL);
}

struct catalog_follower *
catalog_follower_create(const struct job_context *context, const struct catalog_source *source)
{
    struct catalog_follower *follower = xcalloc(1, sizeof *follower);
    follower->sides = (struct catalog_sides){
        .context = context,
        .source = *source,
        .watch = node_watch_create(context, on_catalog, follower),
    };
    follower->gates = gates_create(&follower->sides, review_soon, follower);
    follower->leftovers = leftovers_create(&follower->sides);
    follower->unfound = unfound_create(context);
    follower->component = health_add(context->health, NAME);
    timer_init(&follower->review, context->loop, review, follower);
    review_soon(follower);
    return follower;
}

void
catalog_follower_destroy(struct catalog_follower *follower)
{
    timer_stop(&follower->review);
    unfound_destroy(follower->unfound);
    leftovers_destroy(follower->leftovers);
    gates_destroy(follower->gates);
    node_watch_destroy(follower->sides.watch);
    dict_clear(&follower->lags, free);
    catalog_alarm_clear(&follower->alarm);
    free(follower);
}

bool
catalog_follower_synced(const struct catalog_follower *follower)
{
    enum reason obstacle = node_watch_obstacle(follower->sides.watch).reason;
    if (follower->alarm.cause || obstacle) {
        return !follower->alarm.cause && obstacle == REASON_CATALOG_FORBIDDEN;
    }
    struct comparison comparison;
    return catalog_sides_compare(&follower->sides, &comparison) &&
           !dict_count(node_copy_vanished(comparison.catalog)) &&
           !difference_visit(&comparison, NULL, NULL);
}

bool
catalog_follower_outage(const struct catalog_follower *follower)
{
    return obstacle_is_outage(node_watch_obstacle(follower->sides.watch));
}

void
catalog_follower_count(const struct catalog_follower *follower, json_object *counts)
{
    struct comparison comparison;
    size_t differences = catalog_sides_compare(&follower->sides, &comparison)
                             ? difference_visit(&comparison, NULL, NULL)
                             : dict_count(&follower->lags);
    js_set_int(counts, "catalog_differences", (int64_t) differences);
    js_set_int(counts, "instances_unfound", (int64_t) unfound_count(follower->unfound));
    js_set_int(counts, "gates_closed", (int64_t) gates_holding(follower->gates));
}

void
catalog_follower_explain(const struct catalog_follower *follower, const char *pod_key,
                         json_object *explanation, struct calls *calls, explain_done_fn *done,
                         void *aux)
{
    catalog_explain(&follower->sides, follower->gates, pod_key, explanation, calls, done, aux);
}
