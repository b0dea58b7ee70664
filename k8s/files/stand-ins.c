#include "k8s/files/stand-ins.h"

#include <stdlib.h>

#include "k8s/json/js.h"
#include "k8s/objects/workload.h"
#include "k8s/util/scalar.h"
#include "k8s/util/text.h"

/* From the ranges that are kept for documentation. */
#define POD_IP "192.0.2.1"
#define HOST_IP "192.0.2.3"
#define CLUSTER_IP "198.51.100.1"

#define ANY_PORT 8080
#define STAND_IN "stand-in"

static json_object *
create(const char *api_version, const char *kind, json_object *beside, const char *name)
{
    json_object *object = json_object_new_object();
    js_set_string(object, "apiVersion", api_version);
    js_set_string(object, "kind", kind);
    json_object *metadata = js_ensure_object(object, "metadata");
    js_set_string(metadata, "namespace", js_string(beside, "metadata.namespace"));
    js_set_string(metadata, "name", name);
    js_set_string(metadata, "uid", STAND_IN);
    return object;
}

static const char *
annotation(json_object *object, const char *key)
{
    return js_string(js_field(js_object(object, "metadata.annotations"), key), "");
}

static void
run(json_object *pod)
{
    json_object *status = js_ensure_object(pod, "status");
    js_set_string(status, "phase", "Running");
    js_set_string(status, "podIP", POD_IP);
    js_set_string(status, "hostIP", js_bool(pod, "spec.hostNetwork", false) ? POD_IP : HOST_IP);
    static const char *const conditions[] = {"ContainersReady", "Ready"};
    for (size_t i = 0; i < ARRAY_SIZE(conditions); i++) {
        json_object *condition = js_append_object(js_ensure_array(status, "conditions"));
        js_set_string(condition, "type", conditions[i]);
        js_set_string(condition, "status", "True");
    }
}

static void
inject(json_object *pod)
{
    json_object *metadata = js_object(pod, "metadata");
    json_object *annotations = js_ensure_object(metadata, "annotations");
    AUTO_FREE char *original = xstrdup(js_dump(pod));
    js_set_string(annotations, CONSUL_KEY("original-pod"), original);
    js_set_string(annotations, CONSUL_KEY("connect-inject-status"), "injected");
    js_set_string(js_ensure_object(metadata, "labels"), CONSUL_KEY("connect-inject-managed-by"),
                  "consul-k8s-endpoints-controller");

    json_object *port = js_at(js_array(js_at(js_array(pod, "spec.containers"), 0), "ports"), 0);
    if (port && !annotation(pod, CONSUL_KEY("connect-service-port"))) {
        js_set_string(annotations, CONSUL_KEY("connect-service-port"),
                      str_or(js_string(port, "name"), js_dump(js_get(port, "containerPort"))));
    }
}

static json_object *
template_of(json_object *workload)
{
    json_object *owners = js_array(workload, "metadata.ownerReferences");
    JS_FOR_EACH (owner, owners) {
        if (js_bool(owner, "controller", false)) {
            return NULL;
        }
    }
    if (js_is(workload, "kind", "Pod")) {
        return js_string(workload, "status.phase") || js_string(workload, "status.podIP")
                   ? NULL
                   : workload;
    }
    return js_object(workload, js_is(workload, "kind", "CronJob") ? "spec.jobTemplate.spec.template"
                                                                  : "spec.template");
}

json_object *
stand_in_pod_of_workload(json_object *workload)
{
    json_object *template = template_of(workload);
    if (!template) {
        return NULL;
    }
    const char *suffix = template == workload                     ? ""
                         : js_is(workload, "kind", "StatefulSet") ? "-0"
                                                                  : "-xxxxx";
    AUTO_FREE char *name = xasprintf("%s%s", js_string(workload, "metadata.name"), suffix);
    json_object *pod = create("v1", "Pod", workload, name);
    js_set(js_object(pod, "metadata"), "labels", js_copy(js_get(template, "metadata.labels")));
    js_set(js_object(pod, "metadata"), "annotations",
           js_copy(js_get(template, "metadata.annotations")));
    js_set(pod, "spec", js_copy(js_get(template, "spec")));
    if (scalar_is_true(annotation(pod, CONSUL_KEY("connect-inject"))) &&
        !annotation(pod, CONSUL_KEY("connect-inject-status"))) {
        inject(pod);
    }
    run(pod);
    return pod;
}

json_object *
stand_in_pod_of_service(json_object *service)
{
    AUTO_FREE char *name = xasprintf("%s-xxxxx", js_string(service, "metadata.name"));
    json_object *pod = create("v1", "Pod", service, name);
    js_set(js_object(pod, "metadata"), "labels", js_copy(js_get(service, "spec.selector")));
    json_object *container =
        js_append_object(js_ensure_array(js_ensure_object(pod, "spec"), "containers"));
    JS_FOR_EACH (wanted, js_array(service, "spec.ports")) {
        json_object *port = js_append_object(js_ensure_array(container, "ports"));
        js_set_nonempty(port, "name", js_string(wanted, "targetPort"));
        js_set_nonempty(port, "protocol", js_string(wanted, "protocol"));
        js_set_int(port, "containerPort",
                   js_int(wanted, "targetPort", js_int(wanted, "port", ANY_PORT)));
        js_set_int(port, "hostPort", ANY_PORT);
    }
    run(pod);
    return pod;
}

json_object *
stand_in_service(json_object *service)
{
    json_object *copy = js_copy(service);
    json_object *spec = js_ensure_object(copy, "spec");
    if (str_empty(js_string(spec, "clusterIP"))) {
        js_set_string(spec, "clusterIP", CLUSTER_IP);
    }
    if (js_is(spec, "type", "NodePort") || js_is(spec, "type", "LoadBalancer")) {
        JS_FOR_EACH (port, js_array(spec, "ports")) {
            if (js_object(port, "")) {
                js_set_int(port, "nodePort", js_int(port, "nodePort", ANY_PORT));
            }
        }
    }
    if (!json_object_object_length(js_ensure_object(spec, "selector"))) {
        js_set_string(js_object(spec, "selector"), STAND_IN, STAND_IN);
    }
    return copy;
}

json_object *
stand_in_services_of_pod(json_object *pod, const char *name)
{
    AUTO_STRLIST struct strlist names = {0};
    strlist_split(&names,
                  str_or(annotation(pod, CONSUL_KEY("kubernetes-service")),
                         annotation(pod, CONSUL_KEY("connect-service"))),
                  ',');
    if (!names.count) {
        strlist_add(&names, name);
    }

    json_object *services = json_object_new_array();
    for (size_t i = 0; i < names.count; i++) {
        AUTO_JSON json_object *service = create("v1", "Service", pod, names.items[i]);
        js_set(js_ensure_object(service, "spec"), "selector",
               js_copy(js_get(pod, "metadata.labels")));
        js_append(services, stand_in_service(service));
    }
    return services;
}

static json_object *
replica_set_of(json_object *rollout, const char *hash)
{
    AUTO_FREE char *name = xasprintf("%s-%s", js_string(rollout, "metadata.name"), hash);
    json_object *set = create("apps/v1", "ReplicaSet", rollout, name);
    json_object *metadata = js_object(set, "metadata");
    js_set_string(js_ensure_object(metadata, "labels"), ROLLOUT_HASH_LABEL, hash);
    json_object *owner = js_append_object(js_ensure_array(metadata, "ownerReferences"));
    js_set_string(owner, "apiVersion", js_string(rollout, "apiVersion"));
    js_set_string(owner, "kind", "Rollout");
    js_set_string(owner, "name", js_string(rollout, "metadata.name"));
    js_set_string(owner, "uid", STAND_IN);
    js_set_bool(owner, "controller", true);

    int64_t replicas = js_int(rollout, "spec.replicas", 1);
    js_set_int(js_ensure_object(set, "spec"), "replicas", replicas);
    js_set_int(js_ensure_object(set, "status"), "replicas", replicas);
    js_set_int(js_object(set, "status"), "availableReplicas", replicas);
    return set;
}

void
stand_in_rollout(json_object *rollout, json_object *objects)
{
    json_object *copy = js_copy(rollout);
    js_set_string(js_object(copy, "metadata"), "uid", STAND_IN);
    js_set_int(js_object(copy, "metadata"), "generation", 1);
    js_set_int(js_ensure_object(copy, "spec"), "replicas",
               MAX(js_int(copy, "spec.replicas", 1), 1));
    js_unset(js_object(copy, "spec"), "workloadRef");

    size_t n_steps = js_length(js_array(copy, "spec.strategy.canary.steps"));
    json_object *status = js_ensure_object(copy, "status");
    js_set_string(status, "observedGeneration", "1");
    js_set_string(status, "stableRS", "stable");
    js_set_string(status, "currentPodHash", "canary");
    js_set_int(status, "currentStepIndex", (int64_t) n_steps - (n_steps > 0));
    js_append(objects, copy);
    js_append(objects, replica_set_of(copy, "stable"));
    js_append(objects, replica_set_of(copy, "canary"));
}
