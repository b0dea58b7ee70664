#include "consul/doctor/trace-name.h"

#include <inttypes.h>
#include <strings.h>

#include "consul/doctor/cause.h"
#include "consul/doctor/examine-services.h"
#include "k8s/json/js.h"
#include "k8s/report/explanation.h"
#include "k8s/util/text.h"

static bool
same_name(const char *a, const char *b)
{
    return a && strcasecmp(a, b) == 0;
}

/* Returns how many are passing. */
static size_t
trace_catalog(const struct snapshot *snapshot, const char *key, const char *name, json_object *out)
{
    size_t all = 0, passing = 0;
    AUTO_STRLIST struct strlist users = {0};
    const struct catalog_entry *each = dict_get(catalog_copy_names(snapshot->catalog), key);
    for (; each; each = each->next_of_name) {
        all++;
        passing += catalog_copy_is_passing(each);
        strlist_add_new(&users, str_or(each->instance->pod_ns, ""));
    }
    strlist_sort(&users);
    AUTO_FREE char *from = cause_describe_users(&users, NULL);
    if (all) {
        explanation_step(out, "catalog", passing, "%s has %zu passing of %zu, from %s.", name,
                         passing, all, from);
    } else {
        explanation_step(out, "catalog", false, "%s has no instances.", name);
    }
    return passing;
}

static void
trace_holder(const struct snapshot *snapshot, const char *name, json_object *out)
{
    DICT_FOR_EACH (entry, &snapshot->objects[SNAPSHOT_NAMES]) {
        json_object *record = entry->value;
        if (same_name(js_string(record, "spec.name"), name)) {
            json_object *first = js_at(js_array(record, "spec.holders"), 0);
            const char *also = js_string(record, "status.also");
            explanation_step(out, "name", true, "The ConsulName %s is held by the %s %s/%s%s%s.",
                             entry->key, str_or(js_string(first, "kind"), "?"),
                             str_or(js_string(first, "namespace"), "?"),
                             str_or(js_string(first, "name"), "?"),
                             str_empty(also) ? "" : ", and by ", str_or(also, ""));
        }
    }
}

static bool
routes_name(json_object *rollout, const char *name, const char *service)
{
    json_object *canary = js_object(rollout, "spec.strategy.canary");
    json_object *plugin = js_field(js_object(canary, "trafficRouting.plugins"), "meshlet/router");
    return same_name(js_string(plugin, "consul.service"), name) ||
           js_is(canary, "stableService", service) || js_is(canary, "canaryService", service);
}

static void
trace_intent(const char *key, json_object *intent, json_object *out)
{
    json_object *applied = js_find(js_array(intent, "status.conditions"), "type", "Applied");
    int64_t weight = js_int(intent, "spec.weight", 0);
    if (js_int(intent, "status.observedGeneration", 0) !=
        js_int(intent, "metadata.generation", 0)) {
        explanation_step(out, "canary", false,
                         "The Rollout %s wants the weight %" PRId64 ", and no agent has answered.",
                         key, weight);
        explanation_advise_for(out, REASON_STATUS_STALE);
    } else if (js_is(applied, "status", "True")) {
        explanation_step(out, "canary", true, "The Rollout %s has the weight %" PRId64 " in force.",
                         key, weight);
    } else {
        explanation_step(out, "canary", false,
                         "The Rollout %s wants the weight %" PRId64 ". %s: %s", key, weight,
                         str_or(js_string(applied, "reason"), "Unknown"),
                         str_or(js_string(applied, "message"), ""));
        explanation_advise_for(out, reason_find(js_string(applied, "reason")));
    }
}

static void
trace_canaries(const struct snapshot *snapshot, const char *name, json_object *out)
{
    DICT_FOR_EACH (entry, &snapshot->objects[SNAPSHOT_ROLLOUTS]) {
        json_object *intent = dict_get(&snapshot->objects[SNAPSHOT_INTENTS], entry->key);
        if (!routes_name(entry->value, name, snapshot->spec.service)) {
            continue;
        }
        if (intent) {
            trace_intent(entry->key, intent, out);
        } else {
            explanation_step(out, "canary", true,
                             "The Rollout %s steers it; \"meshlet explain rollout\" tells how.",
                             entry->key);
        }
    }
}

/* 'passing' is SIZE_MAX if it is not known.  An import of one tag or of another datacenter need not
 * have what this catalog has. */
static void
trace_imports(const struct snapshot *snapshot, const char *name, size_t passing, json_object *out)
{
    DICT_FOR_EACH (entry, &snapshot->services) {
        const struct strmap *annotations =
            &((const struct service *) entry->value)->meta.annotations;
        if (!same_name(strmap_get(annotations, IMPORT_ANNOTATION), name)) {
            continue;
        }
        const struct slice_count *count = dict_get(&snapshot->slice_counts, entry->key);
        size_t ready = count ? count->ready : 0;
        bool whole = passing != SIZE_MAX && !strmap_get(annotations, IMPORT_ANNOTATION "-tag") &&
                     !strmap_get(annotations, IMPORT_ANNOTATION "-datacenter");
        if (!snapshot->complete[SNAPSHOT_SLICES]) {
            explanation_step(out, "import", true, "The Service %s imports it.", entry->key);
            continue;
        }
        explanation_step(out, "import", ready,
                         "The Service %s imports it, and has %zu ready of %zu endpoints.",
                         entry->key, ready, count ? count->all : 0);
        if (!ready && (!whole || passing)) {
            explanation_advise(
                out, "See that import.enabled is true, and that the Namespace lists the name in "
                     "meshlet.io/consul-imports.");
        }
    }
}

void
trace_name(const struct snapshot *snapshot, const char *key, const char *name, json_object *out)
{
    bool known = snapshot->catalog && !catalog_copy_hides(snapshot->catalog, key);
    size_t passing = known ? trace_catalog(snapshot, key, name, out) : SIZE_MAX;
    trace_holder(snapshot, name, out);
    trace_canaries(snapshot, name, out);
    trace_imports(snapshot, name, passing, out);
}
