#include "k8s/profiles/node-plan.h"

#include <stdlib.h>

#include "k8s/util/scalar.h"
#include "k8s/util/text.h"

/* One summary's part in the layer. */
struct setting_share {
    json_object *summary;
    const char *name;
    const char *profile;
    int64_t created;
    json_object *in_force; /* A tier with its settings, or NULL. */
    char *fault;
};

struct setting_shares {
    struct setting_share *items;
    size_t count;
};

static char *
canonical(const char *key)
{
    return str_lower(xstrdup(key));
}

static bool
is_dry_run(json_object *summary)
{
    return js_is(summary, "spec.profileSpec.syncMode", "DryRun");
}

/* A summary that we refuse leaves in force what we last accepted.  The status records that, so a
 * restart changes nothing.  It is checked again: a status is no more to be trusted than a spec. */
static struct setting_share
judge(json_object *summary, profile_check_fn *check)
{
    struct setting_share share = {
        .summary = summary,
        .name = str_or(js_string(summary, "metadata.name"), ""),
        .profile = str_or(js_string(summary, "spec.profile"), ""),
        .in_force = js_object(summary, "spec.applied"),
    };
    scalar_time(js_string(summary, "spec.profileCreated"), &share.created);

    share.fault = profile_check_settings(share.in_force, check);
    if (share.fault) {
        json_object *last = js_object(summary, "status.inForce");
        AUTO_FREE char *also_bad = profile_check_settings(last, check);
        share.in_force = also_bad ? NULL : last;
    } else if (is_dry_run(summary)) {
        share.fault = profile_check_settings(js_object(summary, "spec.profileSpec"), check);
    }
    return share;
}

static int
compare_strength(const void *left, const void *right)
{
    const struct setting_share *a = left, *b = right;
    int64_t a_tier = js_int(a->in_force, "tier", PROFILE_DEFAULT_TIER);
    int64_t b_tier = js_int(b->in_force, "tier", PROFILE_DEFAULT_TIER);
    if (a_tier != b_tier) {
        return a_tier < b_tier ? -1 : 1;
    }
    if (a->created != b->created) {
        return a->created < b->created ? -1 : 1;
    }
    int order = str_cmp(a->profile, b->profile);
    return order ? order : str_cmp(a->name, b->name);
}

/* Sorts the shares, and returns their values. */
static struct profile_value *
stack(struct setting_shares *shares, size_t *count)
{
    if (shares->count) {
        qsort(shares->items, shares->count, sizeof *shares->items, compare_strength);
    }
    struct profile_value *values = NULL;
    *count = 0;
    for (size_t i = 0; i < shares->count; i++) {
        JS_FOR_EACH_FIELD (field, js_object(shares->items[i].in_force, "settings")) {
            values = xgrow(values, *count, sizeof *values);
            values[(*count)++] = (struct profile_value){field.name, js_string(field.value, ""),
                                                        shares->items[i].profile};
        }
    }
    return values;
}

static void
add_keys(struct strlist *keys, json_object *holder)
{
    JS_FOR_EACH_FIELD (field, js_object(holder, "settings")) {
        AUTO_FREE char *key = canonical(field.name);
        strlist_add_new(keys, key);
    }
}

/* What would change if this one profile left its dry run, while all else stayed as it is. */
static json_object *
report(const struct node_plan_spec *spec, const struct setting_shares *shares, size_t which,
       json_object *before)
{
    const struct setting_share *share = &shares->items[which];
    json_object *proposed = js_bool(share->summary, "spec.matches", false)
                                ? js_object(share->summary, "spec.profileSpec")
                                : NULL;

    AUTO_FREE struct setting_share *items = xcalloc(shares->count, sizeof *items);
    for (size_t i = 0; i < shares->count; i++) {
        items[i] = shares->items[i];
    }
    items[which].in_force = proposed;
    size_t count;
    AUTO_FREE struct profile_value *values =
        stack(&(struct setting_shares){items, shares->count}, &count);
    AUTO_JSON json_object *after = spec->preview(spec->aux, values, count);

    AUTO_STRLIST struct strlist keys = {0};
    add_keys(&keys, share->in_force);
    add_keys(&keys, proposed);
    strlist_sort(&keys);

    json_object *rows = json_object_new_array();
    for (size_t i = 0; i < keys.count; i++) {
        const char *key = keys.items[i];
        json_object *row = js_append_object(rows);
        js_set_string(row, "key", key);
        js_set_string(row, "old", js_string(js_field(before, key), "value"));
        js_set_string(row, "new", js_string(js_field(after, key), "value"));
        js_set_string(row, "winner", js_string(js_field(after, key), "source"));
    }
    return rows;
}

static json_object *
status_of(const struct setting_share *share)
{
    const char *reason = "Applied", *message = "The settings are in this node's profile layer";
    if (share->fault) {
        reason = reason_name(REASON_INVALID_SETTINGS);
        message = share->fault;
    } else if (is_dry_run(share->summary)) {
        reason = PROFILE_REASON_DRY_RUN;
        message = share->in_force ? "A dry run: the earlier settings stay in force"
                                  : "A dry run: nothing is applied";
    } else if (!share->in_force) {
        reason = "NothingToApply";
        message = "The summary has no spec.applied";
    }

    json_object *status = json_object_new_object();
    js_set_int(status, "observedGeneration", js_int(share->summary, "metadata.generation", 0));
    js_set_bool(status, "applied", share->in_force && !share->fault);
    js_set_string(status, "reason", reason);
    js_set_string(status, "message", message);
    if (share->in_force) {
        js_set(status, "inForce", json_object_get(share->in_force));
    }
    return status;
}

static void
describe_node(struct node_plan *plan, const struct setting_shares *shares, json_object *settings)
{
    AUTO_JSON json_object *spec = json_object_new_object();
    json_object *profiles = js_ensure_array(spec, "profiles");
    plan->owners = json_object_new_array();
    for (size_t i = 0; i < shares->count; i++) {
        const struct setting_share *share = &shares->items[i];
        json_object *owner = profile_owner(share->summary);
        const char *uid = js_string(owner, "uid");
        if (share->in_force) {
            js_append_string(profiles, share->profile);
        }
        if (share->in_force && uid && !js_find(plan->owners, "uid", uid)) {
            js_append(plan->owners, profile_owner_create(js_string(owner, "name"), uid));
        }
    }

    json_object *keys = js_ensure_object(spec, "settings");
    for (size_t i = 0; i < plan->n_values; i++) {
        AUTO_FREE char *key = canonical(plan->values[i].key);
        json_object *entry = js_ensure_object(keys, key);
        js_set_string(entry, "value", js_string(js_field(settings, key), "value"));
        js_set_string(entry, "source", js_string(js_field(settings, key), "source"));
    }
    plan->configuration = js_length(profiles) ? STEAL(spec) : NULL;
}

void
node_plan_make(struct node_plan *plan, const struct node_plan_spec *spec)
{
    struct setting_shares shares = {0};
    DICT_FOR_EACH (entry, spec->summaries) {
        if (js_is(entry->value, "spec.nodeName", spec->node) &&
            !js_string(entry->value, "metadata.deletionTimestamp")) {
            shares.items = xgrow(shares.items, shares.count, sizeof *shares.items);
            shares.items[shares.count++] = judge(entry->value, spec->check);
        }
    }

    *plan = (struct node_plan){0};
    plan->values = stack(&shares, &plan->n_values);
    AUTO_JSON json_object *settings = spec->preview(spec->aux, plan->values, plan->n_values);
    describe_node(plan, &shares, settings);

    for (size_t i = 0; i < shares.count; i++) {
        struct setting_share *share = &shares.items[i];
        json_object *status = status_of(share);
        dict_put(&plan->statuses, share->name, status);
        if (share->fault) {
            problems_file(&plan->problems, object_ref_from_json(share->summary),
                          REASON_INVALID_SETTINGS, "%s", share->fault);
            xreplace(&share->fault, NULL);
        } else if (is_dry_run(share->summary)) {
            js_set(status, "report", report(spec, &shares, i, settings));
        }
    }
    free(shares.items);
}

void
node_plan_clear(struct node_plan *plan)
{
    free(plan->values);
    dict_clear(&plan->statuses, js_destroy);
    json_object_put(plan->configuration);
    json_object_put(plan->owners);
    problems_clear(&plan->problems);
    *plan = (struct node_plan){0};
}

static const char *
version_of(json_object *object)
{
    return str_or(js_string(object, "metadata.resourceVersion"), "");
}

bool
node_plan_status_request(const struct node_plan *plan, json_object *summary,
                         struct profile_request *request)
{
    const char *name = js_string(summary, "metadata.name");
    json_object *status = dict_get(&plan->statuses, name);
    if (!status || js_equal(status, js_object(summary, "status"))) {
        return false;
    }
    *request =
        profile_request_status(KIND_SUMMARY, name, version_of(summary), json_object_get(status));
    return true;
}

bool
node_plan_configuration_request(const struct node_plan *plan, const char *node,
                                json_object *configuration, struct profile_request *request)
{
    if (js_string(configuration, "metadata.deletionTimestamp") ||
        (!configuration && !plan->configuration)) {
        return false;
    }
    if (!plan->configuration) {
        *request = profile_request_delete(KIND_CONFIGURATION, node,
                                          js_string(configuration, "metadata.uid"),
                                          version_of(configuration));
        return true;
    }
    if (!configuration) {
        *request = profile_request_create(KIND_CONFIGURATION, node, json_object_get(plan->owners),
                                          json_object_get(plan->configuration));
        return true;
    }

    json_object *had = js_array(configuration, "metadata.ownerReferences");
    AUTO_JSON json_object *owners = js_copy(plan->owners);
    JS_FOR_EACH (owner, had) {
        if (!js_is(owner, "kind", "NodeProfile")) {
            js_append(owners, json_object_get(owner));
        }
    }
    if (js_equal(plan->configuration, js_object(configuration, "spec")) &&
        (had ? js_equal(owners, had) : !js_length(owners))) {
        return false;
    }
    *request = profile_request_patch(KIND_CONFIGURATION, node, version_of(configuration));
    profile_request_set(request, "/metadata/ownerReferences", STEAL(owners));
    profile_request_set(request, "/spec", json_object_get(plan->configuration));
    return true;
}

json_object *
node_plan_row(json_object *summary, json_object *status)
{
    json_object *spec = js_object(summary, "spec.profileSpec");
    json_object *in_force = js_object(status, "inForce");
    json_object *settings = js_object(in_force, "settings"), *rows = js_array(status, "report");

    json_object *row = json_object_new_object();
    js_set_string(row, "profile", js_string(summary, "spec.profile"));
    js_set_string(row, "summary", js_string(summary, "metadata.name"));
    js_set_string(row, "mode", str_or(js_string(spec, "syncMode"), "Continuous"));
    js_set_int(row, "tier", js_int(in_force ? in_force : spec, "tier", PROFILE_DEFAULT_TIER));
    js_set_bool(row, "applied", js_bool(status, "applied", false));
    js_set_string(row, "reason", js_string(status, "reason"));
    js_set_string(row, "message", js_string(status, "message"));
    js_set(row, "settings", settings ? json_object_get(settings) : json_object_new_object());
    js_set(row, "report", rows ? json_object_get(rows) : json_object_new_array());
    return row;
}
