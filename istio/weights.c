#include "istio/weights.h"

#include <string.h>

#include "istio/host.h"
#include "k8s/util/text.h"

#define MAX_DESTINATIONS 256 /* Which leaves room for every arm. */

static const struct hold unrecorded_arm = {
    REASON_AWAITING_ARGO, "a route has an experiment's arm that Argo's status does not yet have"};

/* One route being weighed. */
struct weighing {
    const struct edit *edit;
    const char *label;
    struct arms *arms;
    json_object *entries;
    json_object *stable, *canary;
    int64_t taken; /* By all but stable. */
};

static bool
has_host(const struct edit *edit, const char *its_host, const char *host)
{
    return host_same(its_host, edit->target->ns, host, edit->rollout->meta.ns);
}

enum fit {
    FIT_NONE,
    FIT_LOOSE, /* As Argo matches: a subset on any host, or a Service by the host's first label. */
    FIT_EXACT,
};

static enum fit
fit_of(const struct edit *edit, json_object *destination, const char *subset, const char *service)
{
    const char *host = js_string(destination, "host");
    bool by_subset = edit->rollout->router.rule != NULL;
    if (by_subset ? str_empty(host) || !js_is(destination, "subset", subset)
                  : !host_alike(host, service)) {
        return FIT_NONE;
    }
    if (has_host(edit, host, by_subset ? edit->rule_host : service)) {
        return FIT_EXACT;
    }
    return !edit_is_elsewhere(edit) || host_lies_in(host, edit->target->ns, edit->rollout->meta.ns)
               ? FIT_LOOSE
               : FIT_NONE;
}

/* The first of the entries that fit a side best, or NULL; '*count' says how many do. */
static json_object *
best_entry(const struct edit *edit, json_object *entries, const char *subset, const char *service,
           size_t *count)
{
    json_object *found = NULL;
    enum fit best = FIT_NONE;
    *count = 0;
    JS_FOR_EACH (entry, entries) {
        enum fit fit = fit_of(edit, js_object(entry, "destination"), subset, service);
        if (fit > best) {
            found = entry;
            best = fit;
            *count = 0;
        }
        *count += fit && fit == best;
    }
    return found;
}

bool
weights_is_canary(const struct edit *edit, json_object *destination)
{
    const struct rollout *rollout = edit->rollout;
    return fit_of(edit, destination, rollout->router.canary_subset, rollout->canary_service);
}

json_object *
weights_canary_entry(const struct edit *edit, json_object *route)
{
    size_t count;
    return best_entry(edit, js_array(route, "route"), edit->rollout->router.canary_subset,
                      edit->rollout->canary_service, &count);
}

/* -1 if it is not a whole number. */
static int64_t
weight_of(json_object *entry)
{
    return js_field(entry, "weight") ? js_int(entry, "weight", -1) : 0;
}

int
weights_live(const struct edit *edit, json_object *route)
{
    json_object *entry = weights_canary_entry(edit, route);
    return entry ? (int) MAX(0, MIN(weight_of(entry), 100)) : -1;
}

/* Quotes a host, and its subset if it has one.  The caller frees the result. */
static char *
describe(const char *host, const char *subset)
{
    AUTO_FREE char *quoted_host = str_quote(host);
    AUTO_FREE char *quoted_subset = str_quote(subset);
    return subset ? xasprintf("%s subset %s", quoted_host, quoted_subset) : STEAL(quoted_host);
}

static char *
describe_entry(json_object *entry)
{
    return describe(js_string(entry, "destination.host"), js_string(entry, "destination.subset"));
}

/* The one entry for a side; otherwise NULL and a problem. */
static json_object *
find_side(const struct weighing *weighing, const char *side, const char *subset,
          const char *service)
{
    const struct edit *edit = weighing->edit;
    size_t count;
    json_object *found = best_entry(edit, weighing->entries, subset, service, &count);
    if (count == 1) {
        return found;
    }
    AUTO_FREE char *wanted = describe(subset ? edit->rule_host : service, subset);
    edit_refuse(edit, count ? REASON_DUPLICATE_DESTINATION : REASON_DESTINATION_NOT_FOUND,
                "%s has %s %s destination; want one for %s in namespace %s", weighing->label,
                count ? "more than one" : "no", side, wanted, edit->rollout->meta.ns);
    return NULL;
}

static void
set_weight(const struct weighing *weighing, json_object *entry, const char *who, int64_t weight)
{
    if (weight_of(entry) != weight) {
        edit_changed(weighing->edit, "%s: %s %lld -> %lld", weighing->label, who,
                     (long long) weight_of(entry), (long long) weight);
        js_set_int(entry, "weight", weight);
    }
}

/* Which of 'names' the entry stands for, by Service or by the subset named after it; or NULL. */
static const char *
arm_among(const struct edit *edit, json_object *entry, const struct strlist *names)
{
    const char *host = js_string(entry, "destination.host");
    const char *subset = js_string(entry, "destination.subset");
    bool by_subset = subset && has_host(edit, host, edit->rule_host);
    for (size_t i = 0; i < names->count; i++) {
        const char *name = names->items[i];
        if (has_host(edit, host, name) || (by_subset && str_eq(subset, name))) {
            return name;
        }
    }
    return NULL;
}

static void
take(struct weighing *weighing, json_object *entry, int64_t weight)
{
    if (weight < 0 || weight > 100) {
        AUTO_FREE char *name = describe_entry(entry);
        edit_refuse(weighing->edit, REASON_INVALID_WEIGHTS,
                    "%s: the weight of %s is not a whole number from 0 to 100", weighing->label,
                    name);
    } else {
        weighing->taken += weight;
    }
}

static void
weigh_arm(struct weighing *weighing, json_object *entry, const char *name)
{
    const struct decision *decision = weighing->edit->decision;
    int64_t weight = arms_find(decision->arms, decision->n_arms, name)->weight;
    take(weighing, entry, weight);
    set_weight(weighing, entry, name, weight);
}

/* Deals with an entry that is neither stable nor canary.  Returns false if it has to go. */
static bool
weigh_other(struct weighing *weighing, json_object *entry, struct strlist *arms_seen)
{
    const struct edit *edit = weighing->edit;
    const char *subset = js_string(entry, "destination.subset");
    const char *live = arm_among(edit, entry, &weighing->arms->live);
    const char *dead = arm_among(edit, entry, &weighing->arms->dead);

    /* Argo writes an arm into the route before its status, and may leave one behind for a while. */
    const char *host = js_string(entry, "destination.host");
    bool may_be_argos = weight_of(entry) && !rollout_has_one_writer(edit->rollout);
    if (!dead && may_be_argos && !edit->decision->arms_live && !edit_is_elsewhere(edit) &&
        rollout_names_arm(edit->rollout, host)) {
        dead = host;
    }

    if (subset && strlist_has(&edit->rollout->router.extra_subsets, subset)) {
        take(weighing, entry, weight_of(entry));
    } else if (live && strlist_add_new(arms_seen, live)) {
        weigh_arm(weighing, entry, live);
    } else if (dead) {
        edit_changed(edit, "%s: %s removed", weighing->label, dead);
        return false;
    } else if (may_be_argos && edit->decision->arms_live) {
        *edit->hold = &unrecorded_arm;
    } else if (weight_of(entry)) {
        AUTO_FREE char *name = describe_entry(entry);
        edit_refuse(edit, REASON_UNKNOWN_DESTINATION,
                    "%s sends weight %.20s to %s, which is not the Rollout's; give it weight 0, or "
                    "list its subset in additionalSubsetNames",
                    weighing->label, js_dump(js_field(entry, "weight")), name);
    }
    return true;
}

static void
append_arm(struct weighing *weighing, const char *name)
{
    /* Elsewhere a short host would name another Service, so it is qualified as stable's is. */
    const char *model = str_or(js_string(weighing->stable, "destination.host"), "");
    const char *suffix = edit_is_elsewhere(weighing->edit) ? model + strcspn(model, ".") : "";
    json_object *entry = js_append_object(weighing->entries);
    js_set_format(js_ensure_object(entry, "destination"), "host", "%s%s", name, suffix);
    js_set_int(entry, "weight", 0);
    edit_changed(weighing->edit, "%s: %s added", weighing->label, name);
    strlist_add_new(&weighing->arms->added, name);
    weigh_arm(weighing, entry, name);
}

/* An arm's name comes from the Rollout's status, and must not lead out of its namespace. */
static bool
check_arm(const struct weighing *weighing, const char *name)
{
    const struct rollout *rollout = weighing->edit->rollout;
    if (name[strcspn(name, ".,/ ")] || str_eq(name, rollout->stable_service) ||
        str_eq(name, rollout->canary_service)) {
        AUTO_FREE char *quoted = str_quote(name);
        edit_refuse(weighing->edit, REASON_INVALID_ROUTING,
                    "the experiment arm %s is not the name of a Service of its own", quoted);
        return false;
    }
    return true;
}

static void
weigh_others(struct weighing *weighing)
{
    AUTO_STRLIST struct strlist seen = {0};
    for (size_t i = 0; i < js_length(weighing->entries);) {
        json_object *entry = js_at(weighing->entries, i);
        if (entry == weighing->stable || entry == weighing->canary ||
            weigh_other(weighing, entry, &seen)) {
            i++;
        } else {
            json_object_array_del_idx(weighing->entries, i, 1);
        }
    }

    struct strlist *live = &weighing->arms->live;
    strlist_sort(live);
    for (size_t i = 0; i < live->count; i++) {
        if (check_arm(weighing, live->items[i]) && !strlist_has(&seen, live->items[i])) {
            append_arm(weighing, live->items[i]);
        }
    }
}

void
weights_set(const struct edit *edit, json_object *route, const char *label, int weight,
            struct arms *arms)
{
    const struct rollout *rollout = edit->rollout;
    struct weighing weighing = {.edit = edit,
                                .label = label,
                                .arms = arms,
                                .entries = js_array(route, "route"),
                                .taken = weight};
    if (js_length(weighing.entries) > MAX_DESTINATIONS) {
        edit_refuse(edit, REASON_INVALID_ROUTING, "%s has more than %d destinations", label,
                    MAX_DESTINATIONS);
        return;
    }
    weighing.stable =
        find_side(&weighing, "stable", rollout->router.stable_subset, rollout->stable_service);
    weighing.canary =
        find_side(&weighing, "canary", rollout->router.canary_subset, rollout->canary_service);
    if (!weighing.stable || !weighing.canary) {
        return;
    }
    set_weight(&weighing, weighing.canary, "canary", weight);
    weigh_others(&weighing);
    if (weighing.taken > 100) {
        edit_refuse(edit, REASON_INVALID_WEIGHTS,
                    "%s: the canary's %d and the other destinations' %lld leave stable less than "
                    "nothing; they may add up to 100",
                    label, weight, (long long) weighing.taken - weight);
    } else {
        set_weight(&weighing, weighing.stable, "stable", 100 - weighing.taken);
    }
}
