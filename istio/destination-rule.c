#include "istio/destination-rule.h"

#include "istio/arms.h"
#include "k8s/objects/workload.h"
#include "k8s/util/text.h"

enum rule_part {
    PART_PREPARE,
    PART_POINT,
    PART_FINISH
};

static json_object *
find_subset(const struct edit *edit, const char *name)
{
    return js_find(js_array(edit->object, "spec.subsets"), "name", name);
}

static const char *
hash_of(json_object *subset)
{
    return js_string(subset, "labels." ROLLOUT_HASH_LABEL);
}

void
destination_rule_read(const struct edit *edit, struct split *split)
{
    split->by_service = false;
    split->stable_hash = hash_of(find_subset(edit, edit->rollout->router.stable_subset));
    split->canary_hash = hash_of(find_subset(edit, edit->rollout->router.canary_subset));
}

/* A NULL 'hash' removes the label. */
static void
point(const struct edit *edit, json_object *subset, const char *hash)
{
    if (!subset || str_eq(hash_of(subset), hash)) {
        return;
    }
    AUTO_FREE char *name = str_quote(js_string(subset, "name"));
    edit_changed(edit, "subset %s: %s -> %s", name, str_or(hash_of(subset), "any"),
                 str_or(hash, "any"));
    json_object *labels = js_ensure_object(subset, "labels");
    if (hash) {
        js_set_string(labels, ROLLOUT_HASH_LABEL, hash);
    } else {
        js_unset(labels, ROLLOUT_HASH_LABEL);
    }
    if (!json_object_object_length(labels)) {
        js_unset(subset, "labels");
    }
}

static json_object *
require_subset(const struct edit *edit, const char *side, const char *name)
{
    json_object *subset = find_subset(edit, name);
    if (!subset) {
        AUTO_FREE char *quoted = str_quote(name);
        edit_refuse(edit, REASON_SUBSET_NOT_FOUND, "it has no subset %s, which is to be the %s one",
                    quoted, side);
    }
    return subset;
}

static bool
is_reserved(const struct edit *edit, const char *name)
{
    const struct router *router = &edit->rollout->router;
    return str_eq(name, router->stable_subset) || str_eq(name, router->canary_subset) ||
           strlist_has(&router->extra_subsets, name);
}

static void
add_arms(const struct edit *edit, struct arms *arms)
{
    strlist_sort(&arms->live);
    for (size_t i = 0; i < arms->live.count; i++) {
        const char *name = arms->live.items[i];
        const char *hash = arms_find(edit->decision->arms, edit->decision->n_arms, name)->hash;
        if (is_reserved(edit, name) || str_empty(hash)) {
            continue;
        }
        json_object *subset = find_subset(edit, name);
        if (!subset) {
            subset = js_append_object(js_array(edit->object, "spec.subsets"));
            js_set_string(subset, "name", name);
            strlist_add_new(&arms->added, name);
        }
        point(edit, subset, hash);
    }
}

static void
remove_arms(const struct edit *edit, const struct arms *arms)
{
    json_object *subsets = js_array(edit->object, "spec.subsets");
    for (size_t i = js_length(subsets); i--;) {
        const char *name = js_string(js_at(subsets, i), "name");
        if (name && strlist_has(&arms->dead, name) && !is_reserved(edit, name)) {
            AUTO_FREE char *quoted = str_quote(name);
            edit_changed(edit, "subset %s removed", quoted);
            json_object_array_del_idx(subsets, i, 1);
        }
    }
}

static void
edit_arms(const struct edit *edit, enum rule_part part)
{
    AUTO_ARMS struct arms arms = arms_of(edit);
    size_t recorded = arms.added.count;
    add_arms(edit, &arms);
    if (part == PART_FINISH) {
        remove_arms(edit, &arms);
    } else if (arms.added.count == recorded) {
        return;
    } else {
        strlist_extend(&arms.added, &arms.dead); /* Remembered until they have been removed. */
    }
    arms_record(edit, &arms);
}

static void
edit_subsets(const struct edit *edit, enum rule_part part)
{
    const struct rollout *rollout = edit->rollout;
    const struct decision *decision = edit->decision;
    json_object *stable = require_subset(edit, "stable", rollout->router.stable_subset);
    json_object *canary = require_subset(edit, "canary", rollout->router.canary_subset);
    if (!stable || !canary) {
        return;
    }
    if (decision->stable_pin) {
        point(edit, stable, decision->stable_pin);
    }
    if (decision->canary_pin && part >= PART_POINT) {
        point(edit, canary, decision->canary_pin);
    }
    edit_arms(edit, part);

    /* Argo strips the labels from a DestinationRule that bears its mark but is not in the Rollout's
     * spec.  Another Rollout's mark is no reason to write, or two that share it would never rest.
     */
    const char *key =
        rollout_has_one_writer(rollout) ? MESHLET_OWNER_ANNOTATION : ARGO_OWNER_ANNOTATION;
    if (edit->changes->count || (part == PART_FINISH && str_empty(edit_annotation(edit, key)))) {
        edit_annotate(edit, key, rollout->meta.name);
    }
}

void
destination_rule_prepare(const struct edit *edit)
{
    edit_subsets(edit, PART_PREPARE);
}

void
destination_rule_point(const struct edit *edit)
{
    edit_subsets(edit, PART_POINT);
}

void
destination_rule_finish(const struct edit *edit)
{
    edit_subsets(edit, PART_FINISH);
}

void
destination_rule_clean_up(const struct edit *edit)
{
    const struct rollout *rollout = edit->rollout;
    if (str_eq(edit_annotation(edit, MESHLET_OWNER_ANNOTATION), rollout->meta.name)) {
        point(edit, find_subset(edit, rollout->router.stable_subset), NULL);
        point(edit, find_subset(edit, rollout->router.canary_subset), NULL);
        edit_annotate(edit, MESHLET_OWNER_ANNOTATION, NULL);
    }
}
