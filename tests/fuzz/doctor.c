/* A look at the whole cluster, as "doctor", "status --cluster" and "explain service" take it.  The
 * input is
 *
 *     {"namespace": "n", "service": "web", "acls": false, "objects": [...], "agents": [POD...],
 *      "unread": [KIND...], "nodes": BODY, "health": [BODY...], "hidden": ["/name"...]} */
#include "agent/cli/cluster-settings.h"
#include "consul/doctor/examine.h"
#include "consul/doctor/trace.h"
#include "k8s/fleet/node-report.h"
#include "k8s/util/scalar.h"
#include "tests/fuzz/fuzz.h"

static const char *const kinds[N_SNAPSHOT_KINDS] = {
    [SNAPSHOT_NAMESPACES] = "Namespace",  [SNAPSHOT_PODS] = "Pod",
    [SNAPSHOT_SERVICES] = "Service",      [SNAPSHOT_SLICES] = "EndpointSlice",
    [SNAPSHOT_ROUTES] = "HTTPRoute",      [SNAPSHOT_ROLLOUTS] = "Rollout",
    [SNAPSHOT_INTENTS] = "TrafficIntent", [SNAPSHOT_NAMES] = "ConsulName"};
static const char *const fleet_kinds[N_FLEET_SOURCES] = {[FLEET_NODES] = "Node",
                                                         [FLEET_REPORTS] = "NodeReport",
                                                         [FLEET_PODS] = "Pod",
                                                         [FLEET_CONFIGURATIONS] =
                                                             "NodeConfiguration"};

struct look {
    struct snapshot *snapshot;
    struct cluster_settings *settings;
    struct strlist namespaces;
    struct dict kube_nodes;
};

static const struct sync_options *
options_of(void *aux, const struct fleet_member *member)
{
    const struct look *look = aux;
    return &cluster_settings_of(look->settings, look->snapshot->fleet, member,
                                (struct consul_version){0})
                ->sync;
}

static void
read_kubernetes(struct snapshot *snapshot, json_object *input)
{
    AUTO_JSON json_object *served = fuzz_served(js_array(input, "objects"), false);
    AUTO_JSON json_object *agents = fuzz_served(js_array(input, "agents"), false);
    AUTO_STRLIST struct strlist unread = {0};
    js_strings(input, "unread", &unread);
    for (enum snapshot_kind kind = 0; kind < N_SNAPSHOT_KINDS; kind++) {
        snapshot->complete[kind] = !strlist_has(&unread, kinds[kind]);
        JS_FOR_EACH (object, served) {
            if (js_is(object, "kind", kinds[kind])) {
                snapshot_add(snapshot, kind, object, !js_bool(object, "tooLarge", false));
            }
        }
    }
    for (enum fleet_source source = 0; source < N_FLEET_SOURCES; source++) {
        JS_FOR_EACH (object, source == FLEET_PODS ? agents : served) {
            if (js_is(object, "kind", fleet_kinds[source])) {
                fleet_add(snapshot->fleet, source, object);
            }
        }
        if (!strlist_has(&unread, fleet_kinds[source])) {
            fleet_set_complete(snapshot->fleet, source);
        }
    }
    fleet_settle(snapshot->fleet);
}

/* Returns NULL if a reply is malformed. */
static struct catalog_copy *
read_catalog(json_object *input)
{
    struct catalog_copy *catalog = catalog_copy_create(false);
    const char *nodes = fuzz_reply(js_field(input, "nodes"));
    bool whole = catalog_copy_take_nodes(catalog, nodes, strlen(nodes)) > 0;
    JS_FOR_EACH (reply, js_array(input, "health")) {
        const char *body = fuzz_reply(reply);
        whole &= catalog_copy_take_name(catalog, body, strlen(body));
    }
    JS_FOR_EACH (key, js_array(input, "hidden")) {
        catalog_copy_hide(catalog, fuzz_reply(key));
    }
    if (!whole) {
        catalog_copy_destroy(STEAL(catalog));
    }
    return catalog;
}

/* Each agent has one row, and none that says it is unwell leaves the whole healthy.  A report that
 * is stored is not written again. */
static void
check_fleet(const struct fleet *fleet, const char *ns)
{
    AUTO_JSON json_object *status = fleet_to_json(fleet, ns);
    HOLDS(js_length(js_array(status, "nodes")) == dict_count(fleet_members(fleet)));
    HOLDS(js_int(status, "problems_unlisted", -1) >= 0);
    DICT_FOR_EACH (entry, fleet_members(fleet)) {
        const struct fleet_member *member = entry->value;
        bool unwell = member->node_down || member->pod_trouble ||
                      (member->report && !js_bool(member->report, "healthy", false));
        HOLDS(!unwell || !js_bool(status, "healthy", true));
        if (js_bool(member->report, "synced", false)) {
            AUTO_JSON json_object *same = js_copy(member->report);
            struct report_pacer pacer;
            report_pacer_init(&pacer, 0, NEVER);
            HOLDS(!report_pacer_due(&pacer, same, member->report, SECONDS(100)));
            HOLDS(!report_pacer_due(&pacer, same, member->report, SECONDS(200)));
        }
    }
}

/* What is not known is no symptom, and a second look that sees the same confirms all. */
static void
check_symptoms(const struct snapshot *snapshot)
{
    AUTO_SYMPTOMS struct symptoms first = {0}, second = {0};
    AUTO_STRLIST struct strlist skipped = {0};
    examine_snapshot(snapshot, &first, &skipped);
    DICT_FOR_EACH (entry, &first.items) {
        const struct symptom *symptom = entry->value;
        HOLDS(*symptom->object && *symptom->reason && !str_empty(symptom->advice));
        if (symptom->passing && str_starts(symptom->reason, "Instance")) {
            HOLDS(snapshot->catalog && snapshot->complete[SNAPSHOT_PODS]);
        }
    }
    AUTO_JSON json_object *found = symptoms_to_json(&first);

    examine_snapshot(snapshot, &second, &skipped);
    symptoms_confirm(&first, &second);
    AUTO_JSON json_object *confirmed = symptoms_to_json(&first);
    SAME_JSON(found, confirmed);
}

int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const struct arguments no_file = {.config = "/dev/null"};
    AUTO_JSON json_object *input = fuzz_object(data, size);
    const char *ns = str_or(js_string(input, "namespace"), NULL);
    const char *service = ns ? str_or(js_string(input, "service"), NULL) : NULL;
    struct look look = {.settings = cluster_settings_create(&no_file)};
    if (ns) {
        strlist_add(&look.namespaces, ns);
    }

    struct snapshot_spec spec = {&look.namespaces, service, options_of, &look};
    look.snapshot = snapshot_create(&spec, SECONDS(1000));
    read_kubernetes(look.snapshot, input);
    look.snapshot->catalog = read_catalog(input);
    look.snapshot->acls = js_bool(input, "acls", false);
    snapshot_settle(look.snapshot, &look.kube_nodes);

    check_fleet(look.snapshot->fleet, ns);
    if (service) {
        AUTO_JSON json_object *explanation = trace_service(look.snapshot);
        fuzz_check_explanation(explanation);
    } else {
        check_symptoms(look.snapshot);
    }

    snapshot_destroy(look.snapshot);
    cluster_settings_destroy(look.settings);
    strlist_clear(&look.namespaces);
    dict_clear(&look.kube_nodes, free);
    return 0;
}
