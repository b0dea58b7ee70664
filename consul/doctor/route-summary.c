#include "consul/doctor/route-summary.h"

#include "k8s/gateway/view.h"
#include "k8s/json/js.h"
#include "k8s/util/text.h"

static void
add_service(struct strlist *keys, json_object *ref, const char *usual_kind, const char *ns)
{
    if (str_eq(str_or(js_string(ref, "kind"), usual_kind), "Service")) {
        strlist_take(keys, object_key(str_or(js_string(ref, "namespace"), ns),
                                      str_or(js_string(ref, "name"), "")));
    }
}

static void
add_verdict(json_object *summary, json_object *parent_status, int64_t generation)
{
    js_set_bool(summary, "ours", true);
    JS_FOR_EACH (condition, js_array(parent_status, "conditions")) {
        const char *bad = js_is(condition, "type", "PartiallyInvalid") ? "True" : "False";
        if (js_int(condition, "observedGeneration", generation) != generation) {
            js_set_bool(summary, "stale", true);
        } else if (js_is(condition, "status", bad) &&
                   !js_find(js_array(summary, "faults"), "reason",
                            js_string(condition, "reason"))) {
            json_object *fault = js_append_object(js_array(summary, "faults"));
            js_set_string(fault, "type", js_string(condition, "type"));
            js_set_string(fault, "reason", str_or(js_string(condition, "reason"), "Unknown"));
            js_set_string(fault, "message", str_or(js_string(condition, "message"), ""));
        }
    }
}

json_object *
route_summarize(json_object *route)
{
    struct object_ref ref = object_ref_from_json(route);
    json_object *summary = json_object_new_object();
    js_set_string(summary, "kind", "HTTPRoute");
    js_set_string(js_ensure_object(summary, "metadata"), "namespace", ref.ns);
    js_set_string(js_ensure_object(summary, "metadata"), "name", ref.name);
    js_ensure_array(summary, "faults");

    AUTO_STRLIST struct strlist parents = {0};
    AUTO_STRLIST struct strlist backends = {0};
    JS_FOR_EACH (parent, js_array(route, "spec.parentRefs")) {
        add_service(&parents, parent, "Gateway", ref.ns);
    }
    JS_FOR_EACH (rule, js_array(route, "spec.rules")) {
        JS_FOR_EACH (backend, js_array(rule, "backendRefs")) {
            if (js_int(backend, "weight", 1)) {
                add_service(&backends, backend, "Service", ref.ns);
            }
        }
    }
    strlist_sort_unique(&backends);
    js_set(summary, "parents", js_from_strlist(&parents));
    js_set(summary, "backends", js_from_strlist(&backends));

    json_object *statuses = js_array(route, "status.parents");
    JS_FOR_EACH (status, statuses) {
        if (js_is(status, "controllerName", GATEWAY_CONTROLLER)) {
            add_verdict(summary, status, js_int(route, "metadata.generation", 0));
        }
    }
    return summary;
}
