/* Checks what has no running pod or no status yet, by planning it with stand-ins.  Each workload
 * and each Service is planned by itself, so that no stand-in can trouble another. */
#include <stdlib.h>

#include "agent/cli/plan.h"
#include "agent/node/rollouts/job.h"
#include "consul/canary/canary.h"
#include "consul/sync/preview.h"
#include "istio/backend.h"
#include "k8s/argo/preview.h"
#include "k8s/files/stand-ins.h"
#include "k8s/json/js.h"
#include "k8s/util/scalar.h"

static json_object *
find(const struct plan *plan, const char *kind, const char *ns, const char *name)
{
    AUTO_JSON json_object *like = json_object_new_object();
    js_set_string(like, "kind", kind);
    js_set_string(js_ensure_object(like, "metadata"), "namespace", ns);
    js_set_string(js_ensure_object(like, "metadata"), "name", name);
    return manifests_find(plan->manifests, like);
}

/* What is wrong with the pod is filed on 'source', which it stands in for.  'bodies' may be NULL.
 */
static void
plan_alone(struct plan *plan, json_object *source, json_object *pod, json_object *services,
           json_object *bodies)
{
    struct node_cache *cache = node_cache_create();
    node_cache_load(cache, find(plan, "Namespace", NULL, js_string(pod, "metadata.namespace")));
    node_cache_load(cache, pod);
    JS_FOR_EACH (service, services) {
        node_cache_load(cache, service);
    }

    AUTO_JSON json_object *unwanted = json_object_new_array();
    AUTO_PROBLEMS struct problems problems = {0};
    preview_services(cache, &plan->settings->sync, bodies ? bodies : unwanted, &problems);
    for (size_t i = 0; i < problems.count; i++) {
        const struct problem *problem = &problems.items[i];
        json_object *own = find(plan, problem->ref.kind, problem->ref.ns, problem->ref.name);
        bool real = own && !str_eq(problem->ref.kind, "Pod");
        problems_file(&plan->problems, object_ref_from_json(real ? own : source), problem->code,
                      "%s", problem->message);
    }
    node_cache_destroy(cache);
}

/* Adds the Services that select the pod to 'selected', by key, and appends their stand-ins to
 * 'services' unless that is NULL. */
static void
note_services(const struct plan *plan, json_object *object, struct dict *selected,
              json_object *services)
{
    struct pod *pod = pod_view.parse(object);
    struct dict found = {0};
    node_cache_services_selecting(plan->cache, pod, &found);
    DICT_FOR_EACH (entry, &found) {
        dict_put(selected, ((const struct service *) entry->value)->meta.key, NULL);
        if (services) {
            js_append(services, stand_in_service(find(plan, "Service", pod->meta.ns, entry->key)));
        }
    }
    dict_clear(&found, NULL);
    pod_view.destroy(pod);
}

static void
check_workload(struct plan *plan, json_object *workload, struct dict *selected)
{
    AUTO_JSON json_object *pod = stand_in_pod_of_workload(workload);
    if (!pod) {
        return;
    }
    plan->n_templates++;
    AUTO_JSON json_object *services = json_object_new_array();
    note_services(plan, pod, selected, services);
    json_object *annotations = js_object(pod, "metadata.annotations");
    if (js_length(services)) {
        plan_alone(plan, workload, pod, services, plan->shows_templates ? plan->services : NULL);
    } else if (js_field(annotations, CONSUL_KEY("connect-inject-status"))) {
        struct object_ref ref = object_ref_from_json(workload);
        AUTO_JSON json_object *expected = stand_in_services_of_pod(pod, ref.name);
        plan_alone(plan, workload, pod, expected, NULL);
        strlist_take(&plan->notes, xasprintf("%s/%s/%s asks for a sidecar, but no Service here "
                                             "selects its pods; without one they never start.",
                                             ref.kind, ref.ns, ref.name));
    }
}

static void
check_service(struct plan *plan, json_object *original)
{
    if (js_is(original, "spec.type", "ExternalName")) {
        json_object *annotations = js_object(original, "metadata.annotations");
        if (scalar_is_true(js_string(js_field(annotations, CONSUL_KEY("service-sync")), ""))) {
            problems_file(&plan->problems, object_ref_from_json(original), REASON_EXTERNAL_NAME,
                          "it is of type ExternalName, and meshlet registers only pods");
        }
        return;
    }
    AUTO_JSON json_object *services = json_object_new_array();
    js_append(services, stand_in_service(original));
    AUTO_JSON json_object *pod = stand_in_pod_of_service(js_at(services, 0));
    plan_alone(plan, original, pod, services, NULL);
}

static void
check_rollouts(struct plan *plan)
{
    AUTO_JSON json_object *objects = json_object_new_array();
    bool any = false;
    JS_FOR_EACH (object, plan->inputs) {
        if (!js_is(object, "kind", "Rollout")) {
            js_append(objects, json_object_get(object));
        } else if (!js_string(object, "status.observedGeneration") &&
                   !js_string(object, "status.currentPodHash")) {
            stand_in_rollout(object, objects);
            any = true;
        }
    }
    if (any) {
        AUTO_JSON json_object *changed = json_object_new_array();
        AUTO_STRLIST struct strlist notes = {0};
        struct rollout_options options = rollouts_options(plan->settings);
        struct preview_hook consul = {canary_preview, changed};
        preview_rollouts(&istio_backend, &consul, objects, plan->cache, &options, "", changed,
                         &notes, &plan->problems);
    }
}

void
plan_check_templates(struct plan *plan)
{
    struct dict selected = {0};
    JS_FOR_EACH (object, plan->inputs) {
        if (js_is(object, "kind", "Pod") && js_string(object, "status.podIP")) {
            note_services(plan, object, &selected, NULL);
        }
        check_workload(plan, object, &selected);
    }
    JS_FOR_EACH (object, plan->inputs) {
        struct object_ref ref = object_ref_from_json(object);
        AUTO_FREE char *key = object_key(ref.ns, ref.name);
        if (str_eq(ref.kind, "Service") && !dict_has(&selected, key)) {
            check_service(plan, object);
        }
    }
    dict_clear(&selected, NULL);
    check_rollouts(plan);
}
