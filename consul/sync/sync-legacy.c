/* Legacy pods register themselves.  The instance stays theirs; only its TTL check is ours. */
#include "consul/sync/sync-parts.h"
#include "k8s/json/js.h"
#include "k8s/objects/scope.h"
#include "k8s/util/text.h"

/* The ID alone proves nothing: any pod can be named to match someone else's instance. */
static bool
belongs_to(const struct instance *instance, const struct pod *pod)
{
    return pod && pod_is_addressable(pod) && registration_role(pod) == ROLE_LEGACY &&
           instance->owner == OWNER_OTHER && !instance->destination &&
           str_eq(instance->address, pod->ip) &&
           str_eq(str_or(instance->pod_name, pod->meta.name), pod->meta.name) &&
           str_eq(str_or(instance->pod_ns, pod->meta.ns), pod->meta.ns);
}

static void
keep_check(struct pod_planner *planner, struct instance *instance, const struct endpoint *endpoint)
{
    const struct pod *pod = planner->pod;
    AUTO_JSON json_object *check = check_ttl_body(
        pod->meta.ns, instance->id, planner->options->check_ttl, check_is_passing(pod, endpoint));
    js_set(check, "ID", json_object_get(js_field(check, "CheckID")));
    js_unset(check, "CheckID");
    js_set_string(check, "ServiceID", instance->id);
    stamp_check(planner, check, true);

    bool outdated = instance->checks.notes != hash_string(HASH_BASIS, js_string(check, "Notes"));
    if (!instance->checks.has_ttl || (outdated && !planner->world->no_rewrites)) {
        offer_call(planner, RANK_SERVICE, CALL_ADD_CHECK, instance->id, js_string(check, "ID"),
                   instance->consul_ns, json_object_get(check));
    }
    offer_health(planner, instance, endpoint);

    const struct refusal *refusal = &instance->memory.refusals[REFUSED_REGISTER];
    if (refusal->wanted && refusal->message) {
        problems_add(&planner->plan.problems, pod_ref(pod), "ConsulRefused", "%s",
                     refusal->message);
    }
}

void
legacy_want(struct pod_planner *planner, const struct registration *registration)
{
    struct instance *instance = instance_table_get(planner->world->table, registration->id);
    if (!instance || planner->world->yielding || !belongs_to(instance, planner->pod) ||
        !str_eq(instance->name, registration->name)) {
        return;
    }
    if (!instance->checks.has_ttl && planner_in_scope(planner, true)) {
        keep_check(planner, instance, registration->endpoint);
    } else if (instance->checks.has_ttl) {
        xreplace(&instance->service, xstrdup(registration->endpoint->service->meta.name));
    }
}

void
legacy_settle(struct pod_planner *planner, struct instance *instance)
{
    const struct sync_options *options = planner->options;
    if (namespace_scope(instance->pod_ns, &options->allow_namespaces, &options->deny_namespaces) ==
        SCOPE_SYSTEM) {
        return;
    }
    if (belongs_to(instance, planner->pod)) {
        keep_check(planner, instance, planner_endpoint(planner, instance));
    } else if (instance->checks.passing && !planner_is_unknown(planner, instance, NULL)) {
        offer_critical(planner, instance);
    }
}
