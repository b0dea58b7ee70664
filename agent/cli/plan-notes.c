/* An empty plan is a riddle, so the text form says why each pod was left out. */
#include "agent/cli/plan.h"
#include "consul/registration/registration.h"
#include "k8s/json/js.h"
#include "k8s/objects/scope.h"

#define MAX_POD_NOTES 20

static const char *
why_not_wanted(const struct plan *plan, const struct pod *pod)
{
    const struct sync_options *options = &plan->settings->sync;
    AUTO_ENDPOINTS struct endpoints endpoints = endpoints_of(plan->cache, pod);
    AUTO_PROBLEMS struct problems problems = {0};
    struct registration_input input = {
        options, pod, node_cache_namespace(plan->cache, pod->meta.ns), .endpoints = &endpoints};
    AUTO_REGISTRATIONS struct registrations wanted = registrations_build(&input, &problems);
    enum pod_role role = registration_role(pod);
    if (!endpoints.count) {
        return "no Service selects it";
    }
    if (role == ROLE_LEGACY) {
        return "it registers itself, and meshlet would only keep its health check";
    }
    if (role == ROLE_MESH && !options->mesh) {
        return "sync.mesh is off";
    }
    if (wanted.count || wanted.failed.count) {
        return "see the problems";
    }
    if (role == ROLE_MESH) {
        return "its Services are labelled service-ignore, or its annotations name others";
    }
    return options->plain == PLAIN_OFF
               ? "it is not injected, and sync.plain is off"
               : "it is not injected, and none of its Services asks for it with " CONSUL_KEY(
                     "service-sync");
}

static const char *
why_left_out(const struct plan *plan, const struct pod *pod)
{
    static const char *const scopes[] = {
        [SCOPE_SYSTEM] = "its namespace is never synced",
        [SCOPE_DENIED] = "its namespace is in sync.deny_namespaces",
        [SCOPE_NOT_ALLOWED] = "its namespace is not in sync.allow_namespaces",
    };
    const struct sync_options *options = &plan->settings->sync;
    enum namespace_scope scope =
        namespace_scope(pod->meta.ns, &options->allow_namespaces, &options->deny_namespaces);
    return scope != SCOPE_IN    ? scopes[scope]
           : pod->finished      ? "it has finished"
           : !pod->ip           ? "it has no status.podIP"
           : pod->meta.deleting ? "it is terminating"
                                : why_not_wanted(plan, pod);
}

static void
note_pods(struct plan *plan)
{
    struct dict registered = {0};
    JS_FOR_EACH (body, plan->services) {
        dict_put(&registered, str_or(js_string(body, "Meta." META_POD_UID), ""), body);
    }
    size_t left_out = 0;
    DICT_FOR_EACH (entry, node_cache_pods(plan->cache)) {
        const struct pod *pod = entry->value;
        if (!dict_has(&registered, pod->meta.uid) && ++left_out <= MAX_POD_NOTES) {
            strlist_take(&plan->notes, xasprintf("Pod/%s is not registered: %s.", pod->meta.key,
                                                 why_left_out(plan, pod)));
        }
    }
    if (left_out > MAX_POD_NOTES) {
        strlist_take(&plan->notes, xasprintf("Nor are %zu more.", left_out - MAX_POD_NOTES));
    }
    dict_clear(&registered, NULL);
}

void
plan_add_notes(struct plan *plan)
{
    note_pods(plan);

    size_t pods = 0, deployments = 0;
    JS_FOR_EACH (object, plan->inputs) {
        pods += js_is(object, "kind", "Pod");
        deployments += js_is(object, "kind", "Deployment");
    }
    size_t elsewhere = pods - dict_count(node_cache_pods(plan->cache));
    if (elsewhere) {
        strlist_take(&plan->notes, xasprintf("Pods not on node %s (node.name): %zu.",
                                             plan->settings->node_name, elsewhere));
    }
    if (!pods && (deployments || strlist_has(&plan->manifests->skipped_kinds, "StatefulSet"))) {
        strlist_add(&plan->notes, "Only running Pods are registered, not their templates. Try: "
                                  "kubectl get pods,services -o yaml | meshlet plan -f -");
    }
    if (plan->manifests->n_skipped) {
        AUTO_FREE char *kinds = strlist_join(&plan->manifests->skipped_kinds, ", ");
        strlist_take(&plan->notes,
                     xasprintf("Skipped, of kinds that meshlet does not read: %zu (%s).",
                               plan->manifests->n_skipped, kinds));
    }
}
