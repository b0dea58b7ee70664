#include "consul/doctor/trace.h"

#include <stdlib.h>
#include <string.h>

#include "consul/doctor/cause.h"
#include "consul/doctor/checkup.h"
#include "consul/doctor/examine-services.h"
#include "consul/doctor/examine.h"
#include "consul/doctor/trace-name.h"
#include "k8s/gateway/view.h"
#include "k8s/json/js.h"
#include "k8s/report/explanation.h"
#include "k8s/util/scalar.h"
#include "k8s/util/text.h"

#define MOST_PODS_SHOWN 5 /* Of those that are well, and of those that are not. */

struct tracer {
    const struct snapshot *snapshot;
    const char *ns, *name;
    char *key;
    const struct service *service;

    struct symptoms symptoms;
    struct dict by_object; /* A dict of that object's symptoms. */
    struct strlist nodes;
    struct dict names; /* By catalog_copy_key(), as written. */
    size_t n_pods, n_registered, n_passing;
    bool broken; /* Consul is not as it should be, as against a pod that is merely unready. */
    json_object *out;
};

static void
advise(const struct tracer *tracer, const char *advice)
{
    if (!str_empty(advice)) {
        explanation_advise(tracer->out, "%s", advice);
    }
}

static bool
is_about_another_service(const struct tracer *tracer, const struct symptom *symptom,
                         const struct instance *instance)
{
    const char *service = str_or(strchr(str_or(symptom->service, ""), '/'), "/") + 1;
    return *service && !str_eq(service, instance ? instance->service : tracer->name);
}

/* Appends the object's symptoms, and takes their advice.  Returns false if it has none. */
static bool
put_symptoms(struct tracer *tracer, struct text *out, const char *kind, const char *key,
             const struct instance *instance)
{
    AUTO_FREE char *object = xasprintf("%s/%s", kind, key);
    const struct dict *symptoms = dict_get(&tracer->by_object, object);
    size_t before = out->length;
    for (const struct dict_entry *each = symptoms ? dict_first(symptoms) : NULL; each;
         each = dict_next(each)) {
        const struct symptom *symptom = each->value;
        if (!is_about_another_service(tracer, symptom, instance)) {
            text_format(out, "%s%s: %s.", out->length > before ? " " : "", symptom->reason,
                        symptom->message);
            advise(tracer, symptom->advice);
            tracer->broken |= reason_severity(reason_find(symptom->reason)) == SEVERITY_ERROR;
        }
    }
    return out->length > before;
}

static void
index_symptoms(struct tracer *tracer)
{
    DICT_FOR_EACH (entry, &tracer->symptoms.items) {
        const struct symptom *symptom = entry->value;
        struct dict *of_object = dict_get(&tracer->by_object, symptom->object);
        if (!of_object) {
            of_object = xcalloc(1, sizeof *of_object);
            dict_put(&tracer->by_object, symptom->object, of_object);
        }
        dict_put(of_object, entry->key, entry->value);
    }
}

static void
index_destroy(void *of_object)
{
    dict_clear(of_object, NULL);
    free(of_object);
}

/* The Service. */

static void
trace_absent(struct tracer *tracer)
{
    if (!tracer->snapshot->complete[SNAPSHOT_SERVICES] ||
        snapshot_is_unknown(tracer->snapshot, tracer->ns, NULL, tracer->name)) {
        explanation_step(tracer->out, "service", false, "The Service cannot be read.");
        advise(tracer, "Mend what was skipped, and ask again.");
        return;
    }
    const char *nearest = NULL;
    size_t least = strlen(tracer->name) / 2 + 2;
    DICT_FOR_EACH (entry, node_cache_services_in(tracer->snapshot->cache, tracer->ns)) {
        if (str_distance(entry->key, tracer->name) < least) {
            least = str_distance(entry->key, tracer->name);
            nearest = entry->key;
        }
    }
    explanation_step(tracer->out, "service", false, "There is no such Service%s%s.",
                     nearest ? "; the nearest is " : "", str_or(nearest, ""));
    explanation_advise(tracer->out, "Check the name with: kubectl -n %s get services", tracer->ns);
}

static void
trace_source(struct tracer *tracer)
{
    AUTO_TEXT struct text trouble = {0};
    const char *import = strmap_get(&tracer->service->meta.annotations, IMPORT_ANNOTATION);
    if (put_symptoms(tracer, &trouble, "Service", tracer->key, NULL)) {
        explanation_step(tracer->out, "service", false, "%s", trouble.data);
    } else if (!tracer->snapshot->complete[SNAPSHOT_PODS]) {
        explanation_step(tracer->out, "service", false, "Its pods cannot be read.");
        advise(tracer, "Mend what was skipped, and ask again.");
    } else if (!import) {
        explanation_step(tracer->out, "service", true, "It exists, and %s.",
                         tracer->service->selector.count ? "its selector matches pods"
                                                         : "its EndpointSlices list pods");
    }
}

/* Its pods. */

/* Returns the pod's instance for this Service: its own, or one that several Services share. */
static const struct instance *
instance_for(const struct tracer *tracer, const struct checkup *checkup)
{
    bool shares = false;
    for (size_t i = 0; i < checkup->plan.n_findings; i++) {
        const struct pod_finding *finding = &checkup->plan.findings[i];
        shares |= finding->code == FOUND_SERVICE_SHARED && str_eq(finding->service, tracer->name);
    }
    const struct instance *found = NULL;
    for (const struct instance *each = checkup->wanted; each; each = each->next_of_pod) {
        if (!each->destination && (str_eq(each->service, tracer->name) || (shares && !found) ||
                                   each->owner == OWNER_OTHER)) {
            found = each;
        }
    }
    return found;
}

/* The planner's own words for why it wants no instance. */
static void
put_obstacle(struct tracer *tracer, struct text *out, const struct checkup *checkup)
{
    AUTO_JSON json_object *explanation = checkup_explain(checkup);
    AUTO_FREE char *mine = xasprintf("The Service %s ", tracer->name);
    const char *words = checkup->plan.reason ? js_string(explanation, "summary") : NULL;
    JS_FOR_EACH (step, js_array(explanation, "steps")) {
        if (!words && str_starts(js_string(step, "detail"), mine)) {
            words = js_string(step, "detail");
            advise(tracer, "Make the change that this step names, if the pod should be registered "
                           "through this Service too.");
        }
    }
    text_puts(out, str_or(words, "It has no instance through this Service."));
    JS_FOR_EACH (advice, checkup->plan.reason ? js_array(explanation, "advice") : NULL) {
        advise(tracer, js_string(advice, ""));
    }
    tracer->broken |= checkup->pod->ip && !checkup->pod->meta.deleting;
}

/* Returns true if clients get it. */
static bool
put_instance(struct tracer *tracer, struct text *out, const struct checkup *checkup,
             const struct instance *wanted)
{
    AUTO_FREE char *address =
        scalar_format_host_port(str_or(wanted->definition->address, ""), wanted->definition->port);
    const struct catalog_entry *entry = dict_get(&checkup->actual, wanted->id);
    if (!entry) {
        text_format(out, "It should be %s, at %s, but the catalog cannot be read.",
                    wanted->definition->name, address);
        return false;
    }
    AUTO_FREE char *proxy_id = xasprintf("%s" PROXY_SUFFIX, wanted->id);
    const struct catalog_entry *proxy = dict_get(&checkup->actual, proxy_id);
    const char *critical = str_or(entry->critical, proxy ? proxy->critical : NULL);

    text_format(out, "It is %s, at %s, ", wanted->definition->name, address);
    if (!entry->instance->checks.passing) {
        text_format(out, "and critical, since it is %s.",
                    checkup->pod->meta.deleting ? "terminating" : "not ready");
        if (!checkup->pod->meta.deleting) {
            explanation_advise(tracer->out,
                               "See which probe fails with: kubectl -n %s describe pod %s",
                               tracer->ns, checkup->pod->meta.name);
        }
    } else if (!catalog_copy_is_passing(entry) && !critical) {
        text_puts(out, "but its node in Consul is failed or in maintenance.");
    } else if (critical) {
        text_format(out, "but Consul's check \"%s\" is critical.", critical);
        advise(tracer, "See that the pod and its sidecar listen, and that Consul can reach them.");
    } else {
        text_puts(out, "and passing.");
        return true;
    }
    return false;
}

static void
note_name(struct tracer *tracer, const struct definition *definition)
{
    AUTO_FREE char *key = catalog_copy_key(definition->consul_ns, definition->name);
    free(dict_put(&tracer->names, key, xstrdup(definition->name)));
}

static void
add_row(struct tracer *tracer, const char *pod, const char *node, const char *name, bool ok,
        const struct text *detail)
{
    json_object *row = js_append_object(js_array(tracer->out, "pods"));
    js_set_string(row, "pod", pod);
    js_set_string(row, "node", str_or(node, NULL));
    js_set_string(row, "name", name);
    js_set_bool(row, "ok", ok);
    js_set_string(row, "detail", text_cstr(detail));
    if (!str_empty(node)) {
        strlist_add(&tracer->nodes, node);
    }
}

static void
trace_pod(struct tracer *tracer, const struct pod *pod)
{
    AUTO_TEXT struct text detail = {0};
    tracer->n_pods++;
    if (str_empty(pod->node)) {
        text_puts(&detail, "It has not been scheduled to a node.");
        explanation_advise(tracer->out, "See why with: kubectl -n %s describe pod %s", tracer->ns,
                           pod->meta.name);
        add_row(tracer, pod->meta.name, NULL, NULL, false, &detail);
        return;
    }
    AUTO_CHECKUP struct checkup checkup = checkup_run(tracer->snapshot, pod);
    const struct instance *wanted = instance_for(tracer, &checkup);
    bool ok = false;
    if (put_symptoms(tracer, &detail, "Pod", pod->meta.key, wanted)) {
        /* They say it all. */
    } else if (wanted) {
        ok = put_instance(tracer, &detail, &checkup, wanted);
    } else {
        put_obstacle(tracer, &detail, &checkup);
    }
    if (wanted) {
        note_name(tracer, wanted->definition);
        tracer->n_registered += dict_has(&checkup.actual, wanted->id);
    }
    tracer->n_passing += ok;
    add_row(tracer, pod->meta.name, pod->node, wanted ? wanted->definition->name : NULL, ok,
            &detail);
}

/* Those that the Service no longer has, and whose instances are still there. */
static void
trace_former_pods(struct tracer *tracer)
{
    const struct snapshot *snapshot = tracer->snapshot;
    DICT_FOR_EACH (first, catalog_copy_pods(snapshot->catalog)) {
        const struct pod *pod = node_cache_pod(snapshot->cache, first->key);
        const struct catalog_entry *entry = first->value;
        while (entry && !(str_eq(entry->instance->pod_ns, tracer->ns) &&
                          str_eq(entry->instance->service, tracer->name))) {
            entry = entry->next_of_pod;
        }
        AUTO_TEXT struct text detail = {0};
        if (entry && !(pod && snapshot_covers_pod(snapshot, pod)) &&
            put_symptoms(tracer, &detail, "Pod", first->key, NULL)) {
            add_row(tracer, entry->instance->pod_name, snapshot_node_of(snapshot, entry),
                    entry->instance->definition->name, false, &detail);
            note_name(tracer, entry->instance->definition);
        }
    }
}

static void
show_rows(const struct tracer *tracer, bool ok)
{
    size_t count = 0;
    JS_FOR_EACH (row, js_array(tracer->out, "pods")) {
        const char *node = js_string(row, "node");
        if (js_bool(row, "ok", false) == ok && count++ < MOST_PODS_SHOWN) {
            explanation_step(tracer->out, "pod", ok, "%s%s%s: %s", js_string(row, "pod"),
                             node ? " on " : "", str_or(node, ""), js_string(row, "detail"));
        }
    }
    if (count > MOST_PODS_SHOWN) {
        explanation_step(tracer->out, "pod", ok, "And %zu more that %s; -o json has them all.",
                         count - MOST_PODS_SHOWN,
                         ok ? "are passing" : "get no traffic, or should not");
    }
}

static void
trace_pods(struct tracer *tracer)
{
    const struct dict *pods = node_cache_pods_in(tracer->snapshot->cache, tracer->ns);
    AUTO_STRLIST struct strlist names = {0};
    dict_keys(pods, &names);
    for (size_t i = 0; tracer->service && i < names.count; i++) {
        if (snapshot_covers_pod(tracer->snapshot, dict_get(pods, names.items[i]))) {
            trace_pod(tracer, dict_get(pods, names.items[i]));
        }
    }
    if (tracer->snapshot->catalog) {
        trace_former_pods(tracer);
    }
    show_rows(tracer, false);
    show_rows(tracer, true);
}

static void
trace_nodes(struct tracer *tracer)
{
    strlist_sort_unique(&tracer->nodes);
    size_t troubled = 0, well = 0;
    for (size_t i = 0; i < tracer->nodes.count; i++) {
        const char *node = tracer->nodes.items[i];
        const struct fleet_member *member = fleet_node(tracer->snapshot->fleet, node);
        AUTO_TEXT struct text trouble = {0};
        if (!put_symptoms(tracer, &trouble, "Node", node, NULL)) {
            well += member && member->report && !cause_of_state(tracer->snapshot->fleet, member);
        } else if (troubled++ < MOST_PODS_SHOWN) {
            explanation_step(tracer->out, "node", false, "%s: %s", node, trouble.data);
        }
    }
    if (troubled > MOST_PODS_SHOWN) {
        explanation_step(tracer->out, "node", false,
                         "And %zu more; see \"meshlet status --cluster\".",
                         troubled - MOST_PODS_SHOWN);
    }
    if (well) {
        explanation_step(tracer->out, "node", true,
                         "%zu of its %zu node%s last reported no trouble.", well,
                         tracer->nodes.count, tracer->nodes.count > 1 ? "s" : "");
    }
}

/* Its routes. */

static bool
lists(json_object *route, const char *field, const char *key)
{
    return js_find(js_array(route, field), "", key) != NULL;
}

static void
trace_routes(struct tracer *tracer)
{
    DICT_FOR_EACH (entry, &tracer->snapshot->objects[SNAPSHOT_ROUTES]) {
        json_object *route = entry->value;
        bool parent = lists(route, "parents", tracer->key);
        if (!parent && !lists(route, "backends", tracer->key)) {
            continue;
        }
        AUTO_TEXT struct text trouble = {0};
        bool ok = !put_symptoms(tracer, &trouble, "HTTPRoute", entry->key, NULL);
        if (!ok || js_bool(route, "ours", false)) {
            explanation_step(tracer->out, "route", ok, "The HTTPRoute %s %s%s%s", entry->key,
                             parent ? "routes its requests" : "leads to it",
                             ok ? ", and is in force." : ". ", text_cstr(&trouble));
        } else if (parent) {
            explanation_step(tracer->out, "route", true,
                             "The HTTPRoute %s is on it, but Consul gets it only if its Namespace "
                             "has the label " ROUTES_LABEL "=true.",
                             entry->key);
            explanation_advise(
                tracer->out,
                "If meshlet should serve that route: kubectl label namespace %s " ROUTES_LABEL
                "=true",
                tracer->ns);
        }
    }
}

static void
conclude(const struct tracer *tracer)
{
    const char *obstacle = NULL;
    JS_FOR_EACH (step, js_array(tracer->out, "steps")) {
        obstacle = obstacle || js_bool(step, "ok", false) ? obstacle : js_string(step, "detail");
    }
    bool imports =
        tracer->service && strmap_get(&tracer->service->meta.annotations, IMPORT_ANNOTATION);
    if (imports && !tracer->n_pods) {
        explanation_conclude(tracer->out, !obstacle, "%s", str_or(obstacle, "It follows Consul."));
    } else if (!tracer->n_pods) {
        explanation_conclude(tracer->out, false, "%s", str_or(obstacle, "It has no pods."));
    } else if (!tracer->snapshot->catalog) {
        explanation_conclude(tracer->out, false,
                             "What the catalog has of its %zu pod%s is not known.", tracer->n_pods,
                             tracer->n_pods > 1 ? "s" : "");
    } else {
        explanation_conclude(tracer->out, tracer->n_registered && !tracer->broken,
                             "Pods: %zu. In the catalog: %zu. Passing and as they should be: %zu.",
                             tracer->n_pods, tracer->n_registered, tracer->n_passing);
    }
}

json_object *
trace_service(const struct snapshot *snapshot)
{
    struct tracer tracer = {.snapshot = snapshot,
                            .ns = snapshot->spec.namespaces->items[0],
                            .name = snapshot->spec.service};
    tracer.key = object_key(tracer.ns, tracer.name);
    tracer.service = node_cache_service(snapshot->cache, tracer.ns, tracer.name);
    tracer.out = explanation_create("Service", tracer.ns, tracer.name);
    js_ensure_array(tracer.out, "pods");

    AUTO_STRLIST struct strlist skipped = {0};
    strlist_extend(&skipped, &snapshot->skipped);
    examine_snapshot(snapshot, &tracer.symptoms, &skipped);
    index_symptoms(&tracer);

    (tracer.service ? trace_source : trace_absent)(&tracer);
    if (snapshot_can_plan(snapshot)) {
        trace_pods(&tracer);
        trace_nodes(&tracer);
    }
    if (!dict_count(&tracer.names)) {
        AUTO_FREE char *key = NULL;
        char *name = examine_usual_name(snapshot, tracer.ns, tracer.name, &key);
        dict_put(&tracer.names, key, name);
    }
    DICT_FOR_EACH (entry, &tracer.names) {
        trace_name(snapshot, entry->key, entry->value, tracer.out);
    }
    trace_routes(&tracer);
    conclude(&tracer);
    js_set(tracer.out, "skipped", js_from_strlist(&skipped));

    dict_clear(&tracer.by_object, index_destroy);
    dict_clear(&tracer.names, free);
    symptoms_clear(&tracer.symptoms);
    strlist_clear(&tracer.nodes);
    free(tracer.key);
    return tracer.out;
}
