/* Git holds templates and no statuses.  These make up what the controllers, the kubelet and
 * Consul's injector would add, so that the planners can check such manifests.  The caller owns each
 * result. */
#pragma once

#include <json-c/json.h>

/* The running pod that a workload, or a Pod without a status, would become: injected if it asks to
 * be.  NULL for any other object, and for a workload that another one controls. */
json_object *stand_in_pod_of_workload(json_object *workload);

/* A running pod that the Service selects, with the ports that it targets. */
json_object *stand_in_pod_of_service(json_object *service);

/* A copy of the Service, with a cluster IP if it would be given one, and with some selector. */
json_object *stand_in_service(json_object *service);

/* An array of the Services that an injected pod's annotations expect, or else of one called 'name'.
 */
json_object *stand_in_services_of_pod(json_object *pod, const char *name);

/* Appends to 'objects' a copy of a Rollout in the last of its steps, and its two ReplicaSets. */
void stand_in_rollout(json_object *rollout, json_object *objects);
