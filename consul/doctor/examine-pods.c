#include "consul/doctor/examine-pods.h"

#include <stdlib.h>

#include "consul/doctor/cause.h"
#include "consul/doctor/checkup.h"
#include "consul/registration/registration.h"
#include "k8s/json/js.h"
#include "k8s/util/scalar.h"
#include "k8s/util/text.h"

#define INJECT_KEY CONSUL_KEY("connect-inject")

/* A sidecar's first check alone may take 10 s. */
#define GATE_PATIENCE SECONDS(30)

struct pod_examiner {
    const struct snapshot *snapshot;
    struct symptoms *symptoms;
    struct pod_tally *tally;
    struct dict hidden_nodes;
};

void
pod_tally_clear(struct pod_tally *tally)
{
    dict_clear(&tally->busy_nodes, NULL);
    dict_clear(&tally->selecting, NULL);
    dict_clear(&tally->registered, NULL);
}

/* Every change of a pod makes the catalog differ for a moment. */
static void
differs(const struct pod_examiner *examiner, struct symptom *symptom, const char *node,
        const struct instance *instance, bool absent)
{
    symptom->passing = true;
    xreplace(&symptom->service, object_key(instance->pod_ns, str_or(instance->service, "")));
    cause_blame(examiner->snapshot, symptom, node, absent ? instance : NULL);
}

/* Settings decide a plain instance's name, and whether it has its node's address. */
static bool
may_be_by_settings(const struct instance *actual, const struct instance *wanted,
                   const struct pod *pod)
{
    const struct definition *has = actual->definition;
    return actual->plain && (str_eq(has->address, wanted->definition->address)
                                 ? has->port == wanted->definition->port
                                 : str_eq(has->address, pod->host_ip));
}

/* Returns NULL if they agree.  Tags, Meta and the like are compared only if 'in_full', which takes
 * that very node's settings. */
static char *
describe_difference(const struct instance *actual, const struct instance *wanted, bool in_full)
{
    const struct definition *has = actual->definition, *wants = wanted->definition;
    if (!str_eq(has->name, wants->name)) {
        return xasprintf("the name %s instead of %s", has->name, wants->name);
    }
    if (!str_eq(has->address, wants->address) || has->port != wants->port) {
        AUTO_FREE char *is = scalar_format_host_port(str_or(has->address, ""), has->port);
        AUTO_FREE char *should = scalar_format_host_port(str_or(wants->address, ""), wants->port);
        return xasprintf("the address %s instead of %s", is, should);
    }
    if (!in_full || actual->owner != OWNER_MESHLET || actual->core == wanted->core) {
        return NULL;
    }
    if (!strlist_equal(&has->tags, &wants->tags)) {
        AUTO_FREE char *is = strlist_join(&has->tags, ",");
        AUTO_FREE char *should = strlist_join(&wants->tags, ",");
        return xasprintf("the tags [%s] instead of [%s]", is, should);
    }
    return xstrdup("other Meta, weights or upstreams than the pod asks for");
}

static void
compare_instance(const struct pod_examiner *examiner, const struct pod *pod,
                 const struct catalog_entry *entry, const struct instance *wanted)
{
    const struct snapshot *snapshot = examiner->snapshot;
    const struct instance *actual = entry->instance;
    const struct fleet_member *member = fleet_node(snapshot->fleet, pod->node);
    bool in_full = member && member->report && snapshot->complete[SNAPSHOT_NAMESPACES];
    AUTO_FREE char *difference =
        snapshot->settings_guessed && may_be_by_settings(actual, wanted, pod)
            ? NULL
            : describe_difference(actual, wanted, in_full);
    if (difference) {
        differs(examiner,
                symptoms_add(examiner->symptoms, pod_ref(pod), REASON_INSTANCE_DIFFERS,
                             "the catalog has %s with %s", actual->id, difference),
                pod->node, wanted, false);
    }
    if (wanted->checks.ttl &&
        (!actual->checks.ttl || actual->checks.passing != wanted->checks.passing)) {
        const char *is = !actual->checks.ttl      ? "missing"
                         : actual->checks.passing ? "passing"
                                                  : "critical";
        const char *state = pod->meta.deleting ? "terminating" : pod->ready ? "ready" : "not ready";
        differs(examiner,
                symptoms_add(examiner->symptoms, pod_ref(pod), REASON_HEALTH_DIFFERS,
                             "the pod is %s, but the check of %s is %s in the catalog", state,
                             actual->id, is),
                pod->node, wanted, false);
    }
    if (entry->maintenance) {
        struct symptom *symptom =
            symptoms_add(examiner->symptoms, pod_ref(pod), REASON_IN_MAINTENANCE,
                         "%s is in maintenance mode", actual->id);
        xreplace(&symptom->service, object_key(pod->meta.ns, str_or(wanted->service, "")));
    }
}

static bool
is_hidden(struct pod_examiner *examiner, const struct pod *pod, const struct instance *wanted)
{
    if (snapshot_hides_node(examiner->snapshot, pod->node)) {
        dict_put(&examiner->hidden_nodes, pod->node, NULL);
        return true;
    }
    AUTO_FREE char *key = catalog_copy_key(wanted->definition->consul_ns, wanted->definition->name);
    return catalog_copy_hides(examiner->snapshot->catalog, key);
}

/* A proxy goes with its service, so it is named only if that is as it should be.  Returns true if
 * the pod has an instance in the catalog, or may have. */
static bool
compare(struct pod_examiner *examiner, const struct checkup *checkup)
{
    const struct pod *pod = checkup->pod;
    bool registered = dict_count(&checkup->actual) > 0;
    for (const struct instance *wanted = checkup->wanted; wanted; wanted = wanted->next_of_pod) {
        const struct catalog_entry *entry = dict_get(&checkup->actual, wanted->id);
        if (entry) {
            compare_instance(examiner, pod, entry, wanted);
        } else if (is_hidden(examiner, pod, wanted)) {
            registered = true;
        } else if (!wanted->destination || dict_has(&checkup->actual, wanted->destination)) {
            differs(examiner,
                    symptoms_add(examiner->symptoms, pod_ref(pod), REASON_INSTANCE_MISSING,
                                 "the catalog lacks its instance of %s", wanted->definition->name),
                    pod->node, wanted, true);
        }
    }
    DICT_FOR_EACH (each, &checkup->actual) {
        const struct instance *actual = ((const struct catalog_entry *) each->value)->instance;
        if (!instance_table_get(checkup->table, each->key) &&
            !dict_has(&checkup->actual, actual->destination)) {
            differs(examiner,
                    symptoms_add(examiner->symptoms, pod_ref(pod), REASON_INSTANCE_ORPHANED,
                                 "the catalog still has %s, which the pod no longer asks for",
                                 actual->id),
                    pod->node, actual, false);
        }
    }
    return registered;
}

static void
examine_gate(const struct pod_examiner *examiner, const struct pod *pod)
{
    const int64_t *since = dict_get(&examiner->snapshot->containers_ready, pod->meta.key);
    if (!since || !pod->ready_but_for_gate || pod->meta.deleting || pod->finished) {
        return;
    }
    enum reason reason = reason_find(pod->gate.reason);
    bool usual_wait =
        reason && reason != REASON_GATE_DRY_RUN && reason_severity(reason) != SEVERITY_ERROR;
    if (usual_wait && examiner->snapshot->wall - *since < GATE_PATIENCE) {
        return;
    }
    struct symptom *symptom =
        symptoms_add(examiner->symptoms, pod_ref(pod), REASON_GATE_SHUT,
                     "its containers are ready, but its readiness gate is shut");
    symptom->passing = true;
    if (pod->gate.reason) {
        AUTO_FREE char *cause =
            xasprintf("%s: %s", pod->gate.reason, str_or(pod->gate.message, ""));
        symptom_blame(symptom, cause, reason_advice(reason));
    } else {
        cause_blame(examiner->snapshot, symptom, pod->node, NULL);
    }
}

static void
examine_injection(const struct pod_examiner *examiner, const struct checkup *checkup)
{
    const struct pod *pod = checkup->pod;
    if (pod->meta.deleting || !world_in_scope(&checkup->world, pod->meta.ns, true)) {
        return;
    }
    if (registration_role(pod) == ROLE_PLAIN) {
        if (scalar_is_true(strmap_get(&pod->meta.annotations, INJECT_KEY))) {
            symptoms_add(examiner->symptoms, pod_ref(pod), REASON_NOT_INJECTED,
                         "it has " INJECT_KEY ", but the injector has given it no sidecar");
        }
    } else if (registration_role(pod) == ROLE_MESH && checkup->plan.reason == FOUND_NO_SERVICE &&
               examiner->snapshot->complete[SNAPSHOT_SLICES]) {
        symptoms_add(examiner->symptoms, pod_ref(pod), REASON_NO_SERVICE,
                     "it is injected, but no Service selects it")
            ->passing = true;
    }
}

static void
tally_services(const struct pod_examiner *examiner, const struct pod *pod, bool registered)
{
    struct dict services = {0};
    node_cache_services_selecting(examiner->snapshot->cache, pod, &services);
    AUTO_ENDPOINTS struct endpoints endpoints = endpoints_of(examiner->snapshot->cache, pod);
    for (size_t i = 0; i < endpoints.count; i++) {
        const struct service *service = endpoints.items[i].service;
        dict_put(&services, service->meta.name, (void *) service);
    }
    DICT_FOR_EACH (entry, &services) {
        const struct service *service = entry->value;
        dict_put(&examiner->tally->selecting, service->meta.key, NULL);
        if (registered) {
            dict_put(&examiner->tally->registered, service->meta.key, NULL);
        }
    }
    dict_clear(&services, NULL);
}

static void
examine_pod(struct pod_examiner *examiner, const struct pod *pod)
{
    bool registered = false;
    if (!str_empty(pod->node)) {
        AUTO_CHECKUP struct checkup checkup = checkup_run(examiner->snapshot, pod);
        for (size_t i = 0; i < checkup.plan.problems.count; i++) {
            const struct problem *problem = &checkup.plan.problems.items[i];
            symptoms_add(examiner->symptoms, problem->ref, problem->code, "%s", problem->message);
        }
        if (checkup.wanted || pod->gate.listed) {
            dict_put(&examiner->tally->busy_nodes, pod->node, NULL);
        }
        registered = !examiner->snapshot->catalog || compare(examiner, &checkup);
        examine_gate(examiner, pod);
        examine_injection(examiner, &checkup);
    }
    tally_services(examiner, pod, registered);
}

/* The catalog's side. */

static void
examine_node(const struct pod_examiner *examiner, const struct catalog_entry *entry)
{
    const char *node = snapshot_node_of(examiner->snapshot, entry);
    struct object_ref ref = {.kind = node ? "Node" : "ConsulNode",
                             .name = str_or(node, entry->node->name)};
    if (entry->node->failed) {
        symptoms_add(examiner->symptoms, ref, REASON_CONSUL_NODE_FAILED,
                     "Consul's servers hold its Consul agent %s to be failed, so clients find none "
                     "of its pods",
                     entry->node->name);
    }
    if (entry->node->maintenance) {
        symptoms_add(examiner->symptoms, ref, REASON_IN_MAINTENANCE,
                     "its Consul agent %s is in maintenance mode", entry->node->name);
    }
}

static bool
has_its_service(const struct catalog_entry *first, const struct catalog_entry *proxy)
{
    for (const struct catalog_entry *each = first; each; each = each->next_of_pod) {
        if (each->node == proxy->node && str_eq(each->instance->id, proxy->instance->destination)) {
            return true;
        }
    }
    return false;
}

static void
examine_orphan(const struct pod_examiner *examiner, const struct catalog_entry *entry,
               const struct pod *namesake)
{
    const struct snapshot *snapshot = examiner->snapshot;
    const struct instance *instance = entry->instance;
    const char *node = snapshot_node_of(snapshot, entry);
    struct sync_world world = {.options = snapshot_options(snapshot, node)};
    if (instance->owner == OWNER_OTHER ? !instance->checks.passing
                                       : !world_owns(&world, instance)) {
        return;
    }
    const char *fate = !namesake                            ? "is gone"
                       : instance_is_of(instance, namesake) ? "has finished"
                                                            : "has been replaced";
    struct object_ref ref = {"v1", "Pod", instance->pod_ns, instance->pod_name, instance->pod_uid};
    struct symptom *symptom = symptoms_add(
        examiner->symptoms, ref, REASON_INSTANCE_ORPHANED,
        "the pod %s, but the catalog still has %s on the Consul node %s%s", fate, instance->id,
        entry->node->name, catalog_copy_is_passing(entry) ? ", passing" : "");
    differs(examiner, symptom, node, instance, false);
    if (entry->node->failed || !node) {
        xreplace(&symptom->advice, xstrdup(reason_advice(REASON_INSTANCE_ORPHANED)));
    }
    if (node) {
        dict_put(&examiner->tally->busy_nodes, node, NULL);
    }
}

/* Returns how many of the pod's instances may be another cluster's. */
static size_t
examine_entries(const struct pod_examiner *examiner, const struct catalog_entry *first)
{
    const struct snapshot *snapshot = examiner->snapshot;
    const struct pod *pod = node_cache_pod(snapshot->cache, first->instance->pod_key);
    size_t foreign = 0;
    for (const struct catalog_entry *each = first; each; each = each->next_of_pod) {
        const struct instance *instance = each->instance;
        if (checkup_is_of(snapshot, each, pod) || !snapshot->complete[SNAPSHOT_PODS]) {
            examine_node(examiner, each);
        } else if (!snapshot_is_local(snapshot, each)) {
            foreign++;
        } else if (!snapshot_is_unknown(snapshot, instance->pod_ns, instance->pod_name, NULL) &&
                   !has_its_service(first, each)) {
            examine_orphan(examiner, each, pod);
        }
    }
    return foreign;
}

static void
examine_catalog(const struct pod_examiner *examiner, struct strlist *skipped)
{
    size_t foreign = 0;
    DICT_FOR_EACH (entry, catalog_copy_pods(examiner->snapshot->catalog)) {
        const struct catalog_entry *first = entry->value;
        if (snapshot_covers(examiner->snapshot, first->instance->pod_ns)) {
            foreign += examine_entries(examiner, first);
        }
    }
    if (foreign) {
        strlist_take(skipped, xasprintf("%zu instance%s of pods that are not here: by node and "
                                        "namespace, they seem another cluster's",
                                        foreign, foreign > 1 ? "s" : ""));
    }
    if (dict_count(&examiner->hidden_nodes)) {
        strlist_take(skipped, xasprintf("the instances on %zu nodes, such as %s: the catalog does "
                                        "not show them, so this Consul token may lack node:read",
                                        dict_count(&examiner->hidden_nodes),
                                        dict_first(&examiner->hidden_nodes)->key));
    }
}

void
examine_pods(const struct snapshot *snapshot, struct symptoms *symptoms, struct pod_tally *tally,
             struct strlist *skipped)
{
    struct pod_examiner examiner = {.snapshot = snapshot, .symptoms = symptoms, .tally = tally};
    DICT_FOR_EACH (entry, node_cache_pods(snapshot->cache)) {
        const struct pod *pod = entry->value;
        if (snapshot_can_plan(snapshot) && !pod->finished && snapshot_covers_pod(snapshot, pod)) {
            examine_pod(&examiner, pod);
        }
    }
    if (snapshot->catalog) {
        examine_catalog(&examiner, skipped);
    }
    dict_clear(&examiner.hidden_nodes, NULL);
}
