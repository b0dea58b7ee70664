#include "agent/node/rollouts/kinds.h"

#include "k8s/argo/intent.h"
#include "k8s/objects/workload.h"
#include "k8s/util/scalar.h"
#include "k8s/util/text.h"

#define ISTIO_API_VERSION "networking.istio.io/v1beta1"

const struct kube_kind kube_rollouts = {ROLLOUT_API_VERSION, "Rollout", "rollouts"};
const struct kube_kind kube_intents = {INTENT_API_VERSION, KIND_TRAFFIC_INTENT, "trafficintents"};
const struct kube_kind kube_replica_sets = {"apps/v1", "ReplicaSet", "replicasets"};

const struct kube_kind *
target_kind(const struct target *target)
{
    static const struct kube_kind services = {ISTIO_API_VERSION, KIND_VIRTUAL_SERVICE,
                                              "virtualservices"};
    static const struct kube_kind rules = {ISTIO_API_VERSION, KIND_DESTINATION_RULE,
                                           "destinationrules"};
    return str_eq(target->kind, KIND_SERVICE)           ? &kube_services
           : str_eq(target->kind, KIND_TRAFFIC_INTENT)  ? &kube_intents
           : str_eq(target->kind, KIND_VIRTUAL_SERVICE) ? &services
                                                        : &rules;
}

json_object *
target_trim(const struct kube_kind *kind, json_object *object)
{
    if (kind != &kube_services) {
        return json_view.parse(object);
    }
    json_object *service = json_object_new_object();
    js_set_nonempty(js_ensure_object(js_ensure_object(service, "spec"), "selector"),
                    ROLLOUT_HASH_LABEL, js_string(object, "spec.selector." ROLLOUT_HASH_LABEL));
    return service;
}

bool
version_is_later(const char *a, const char *b)
{
    int64_t number_a, number_b;
    return scalar_int(a, 0, INT64_MAX, &number_a) && scalar_int(b, 0, INT64_MAX, &number_b) &&
           number_a > number_b;
}
