#include "k8s/argo/routing.h"

#include <stdlib.h>

#include "k8s/argo/budget.h"
#include "k8s/argo/replay.h"
#include "k8s/objects/workload.h"
#include "k8s/util/text.h"

json_object *
routing_latest(const struct routing *routing, const struct routing_inputs *inputs,
               const struct target *target)
{
    for (size_t i = routing->n_writes; i--;) {
        if (routing->writes[i].target == target) {
            return routing->writes[i].object;
        }
    }
    return dict_get(inputs->objects, target->key);
}

void
routing_add_write(struct routing *routing, struct routing_write write)
{
    if (!write.changes.count) {
        json_object_put(write.object);
        return;
    }
    routing->writes = xgrow(routing->writes, routing->n_writes, sizeof *routing->writes);
    routing->writes[routing->n_writes++] = write;
}

static void
drop_writes(struct routing *routing)
{
    for (size_t i = 0; i < routing->n_writes; i++) {
        json_object_put(routing->writes[i].object);
        strlist_clear(&routing->writes[i].changes);
    }
    free(routing->writes);
    routing->writes = NULL;
    routing->n_writes = 0;
}

static struct split
read_split(const struct routing_backend *backend, const struct routing_inputs *inputs)
{
    struct split split = backend->read(inputs);
    if (split.by_service) {
        json_object *stable = dict_get(inputs->objects, inputs->rollout->services[0].key);
        json_object *canary = dict_get(inputs->objects, inputs->rollout->services[1].key);
        split.stable_hash = js_string(stable, "spec.selector." ROLLOUT_HASH_LABEL);
        split.canary_hash = js_string(canary, "spec.selector." ROLLOUT_HASH_LABEL);

        /* Without both, as in many a "meshlet plan", neither side is the better one. */
        split.stable_absent = canary && !stable;
        split.canary_absent = stable && !canary;
    }
    return split;
}

/* Of the back end's objects, as the writes so far leave them. */
static size_t
cost_of(const struct routing *routing, const struct routing_inputs *inputs)
{
    const struct router *router = &inputs->rollout->router;
    size_t cost = 0;
    for (size_t i = 0; i < router->n_targets; i++) {
        cost += budget_cost(routing_latest(routing, inputs, &router->targets[i]));
    }
    return cost;
}

static void
refuse_size(struct routing *routing, const struct rollout *rollout)
{
    problems_file(&routing->problems, rollout_ref(rollout), REASON_OVER_BUDGET, BUDGET_TOO_LARGE);
}

/* Whether a dynamic abort has got further than the intent, as it does if the plugin cannot write.
 * Where ours is held, the intent may still take some weight off. */
static bool
abort_is_ahead(const struct decision *own, const struct split *split, const struct intent *intent)
{
    return own->rule == RULE_ABORTED && own->weight < intent->weight &&
           (!own->hold || split->most <= intent->weight);
}

/* Argo does not call the plugin while stable is short of pods, but takes its steps all the same.
 * So where the intent has fallen behind the status, our own table stands in for it. */
static void
decide_for_plugin(const struct routing_inputs *inputs, const struct split *split,
                  const struct intent *intent, struct routing *routing)
{
    static const struct hold no_intent = {REASON_AWAITING_ARGO,
                                          "the plugin has not yet written a TrafficIntent"};
    const struct rollout *rollout = inputs->rollout;
    const struct hold *doubt = decision_doubt(rollout);
    struct decision own = decision_make(rollout, inputs->replica_sets, split, NULL);
    if (!intent) {
        routing->stands_in = !doubt && (own.unasked || own.rule == RULE_PROMOTED);
        own.left = own.left ? own.left : &no_intent;
        routing->decision = routing->stands_in ? own : (struct decision){.hold = &no_intent};
    } else if (own.rule && (intent_is_outdated(intent, rollout) ||
                            (!doubt && own.unasked && own.weight > intent->weight))) {
        routing->stands_in = true;
        routing->decision = doubt ? (struct decision){.hold = doubt} : own;
    } else if (abort_is_ahead(&own, split, intent)) {
        routing->stands_in = true;
        routing->decision = own;
        routing->decision.awaits_scaling = true; /* Argo must go on bringing stable back. */
    } else {
        routing->decision = decision_make(rollout, inputs->replica_sets, split, intent);
    }
}

static const char *
fed_canary(const struct split *split)
{
    if (split->most <= 0 && !split->routed) {
        return split->weight < 0 ? NULL : "";
    }
    return split->canary_hash && str_eq(split->canary_hash, split->stable_hash)
               ? ""
               : split->canary_hash;
}

struct routing
routing_decide(const struct routing_inputs *inputs, const struct split *split)
{
    const struct rollout *rollout = inputs->rollout;
    struct routing routing = {.live_weight = split->weight,
                              .live_stable = xstrdup_or_null(split->stable_hash),
                              .live_canary = xstrdup_or_null(fed_canary(split))};
    AUTO_PROBLEMS struct problems ignored = {0};
    bool aborted = rollout_is_plainly_aborted(rollout);
    problems_extend(&routing.problems, &rollout->problems);
    routing.intent = intent_read(rollout, dict_get(inputs->objects, rollout->intent.key),
                                 aborted ? &ignored : &routing.problems);
    if (routing.problems.count || rollout->form == FORM_NONE) {
        return routing;
    }
    const struct intent *intent = routing.intent.object ? &routing.intent : NULL;
    if (rollout->form == FORM_PLUGIN && !aborted && (intent || !inputs->foresee)) {
        decide_for_plugin(inputs, split, intent, &routing);
    } else {
        routing.decision = decision_make(rollout, inputs->replica_sets, split, intent);
    }
    if (!routing.decision.hold && routing.decision.managed == MANAGED_REPLAYED) {
        intent = routing.stands_in ? NULL : intent;
        routing.replayed = replay_routes(rollout, !intent || routing.decision.passed_routes, intent,
                                         &routing.problems);
    }
    return routing;
}

struct routing
routing_plan(const struct routing_backend *backend, const struct routing_inputs *inputs)
{
    const struct rollout *rollout = inputs->rollout;
    struct routing routing = {.live_weight = -1};
    if (cost_of(&routing, inputs) > BUDGET_OBJECTS) {
        refuse_size(&routing, rollout);
        return routing;
    }
    struct split split = read_split(backend, inputs);
    routing = routing_decide(inputs, &split);
    if (routing.problems.count || routing.decision.hold || rollout->form == FORM_NONE) {
        return routing;
    }
    backend->apply(inputs, &routing);
    if (routing.n_writes && cost_of(&routing, inputs) > BUDGET_OBJECTS) {
        refuse_size(&routing, rollout); /* We could not read it back. */
    }
    if (routing.problems.count || routing.decision.hold) {
        drop_writes(&routing);
    } else if (!routing.n_writes) {
        routing.decision.hold = routing.decision.left;
    }
    return routing;
}

void
routing_stop(struct routing *routing, const struct problems *problems, bool undecided)
{
    static const struct hold loading = {REASON_LOADING, "the other back end is being read"};
    problems_extend(&routing->problems, problems);
    if (undecided && routing->n_writes) {
        routing->decision.hold = &loading;
    }
    if (undecided || problems->count) {
        drop_writes(routing);
    }
}

struct routing
routing_clean_up(const struct routing_backend *backend, const struct routing_inputs *inputs)
{
    struct routing routing = {.live_weight = -1};
    backend->clean_up(inputs, &routing);
    problems_clear(&routing.problems); /* What we may not touch, we cannot have written. */
    return routing;
}

void
routing_changes(const struct routing *routing, struct strlist *changes)
{
    for (size_t i = 0; i < routing->n_writes; i++) {
        const struct routing_write *write = &routing->writes[i];
        for (size_t j = 0; j < write->changes.count; j++) {
            strlist_take(changes, xasprintf("%s: %s", write->target->key, write->changes.items[j]));
        }
    }
}

uint64_t
routing_hash(const struct routing *routing)
{
    uint64_t hash = HASH_BASIS;
    for (size_t i = 0; i < routing->n_writes; i++) {
        const struct routing_write *write = &routing->writes[i];
        hash = hash_string(hash, str_or(js_string(write->object, "metadata.resourceVersion"), ""));
        for (size_t j = 0; j < write->changes.count; j++) {
            hash = hash_string(hash, write->changes.items[j]);
        }
    }
    return hash;
}

void
routing_clear(struct routing *routing)
{
    drop_writes(routing);
    json_object_put(STEAL(routing->replayed));
    intent_clear(&routing->intent);
    free(STEAL(routing->live_stable));
    free(STEAL(routing->live_canary));
    problems_clear(&routing->problems);
}
