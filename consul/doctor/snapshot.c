#include "consul/doctor/snapshot.h"

#include <stdlib.h>

#include "consul/doctor/route-summary.h"
#include "k8s/json/js.h"
#include "k8s/objects/endpoints.h"
#include "k8s/util/scalar.h"
#include "k8s/util/text.h"

#define NODE_META "external-k8s-node-name"

struct snapshot *
snapshot_create(const struct snapshot_spec *spec, int64_t wall)
{
    struct snapshot *snapshot = xmalloc(sizeof *snapshot);
    *snapshot = (struct snapshot){
        .spec = *spec, .wall = wall, .fleet = fleet_create(), .cache = node_cache_create()};
    return snapshot;
}

void
snapshot_destroy(struct snapshot *snapshot)
{
    if (!snapshot) {
        return;
    }
    fleet_destroy(snapshot->fleet);
    node_cache_destroy(snapshot->cache);
    catalog_copy_destroy(snapshot->catalog);
    strlist_clear(&snapshot->skipped);
    for (size_t i = 0; i < N_SNAPSHOT_KINDS; i++) {
        dict_clear(&snapshot->objects[i], js_destroy);
    }
    dict_clear(&snapshot->services, NULL);
    dict_clear(&snapshot->unreadable, NULL);
    dict_clear(&snapshot->containers_ready, free);
    dict_clear(&snapshot->slice_counts, free);
    free(snapshot);
}

static void
note_gate(struct snapshot *snapshot, json_object *object, const char *key)
{
    const struct pod *pod = node_cache_pod(snapshot->cache, key);
    if (pod && pod->gate.listed && !pod->gate.open) {
        int64_t *since = xmalloc(sizeof *since);
        *since = pod->meta.created;
        json_object *ready =
            js_find(js_array(object, "status.conditions"), "type", "ContainersReady");
        scalar_time(js_string(ready, "lastTransitionTime"), since);
        free(dict_put(&snapshot->containers_ready, key, since));
    }
}

static void
count_outsiders(struct snapshot *snapshot, json_object *slice)
{
    json_object *label = js_field(js_object(slice, "metadata.labels"), SLICE_SERVICE_LABEL);
    AUTO_FREE char *key =
        object_key(js_string(slice, "metadata.namespace"), str_or(js_string(label, ""), ""));
    struct slice_count *count = dict_get(&snapshot->slice_counts, key);
    if (!count) {
        count = xcalloc(1, sizeof *count);
        dict_put(&snapshot->slice_counts, key, count);
    }
    JS_FOR_EACH (endpoint, js_array(slice, "endpoints")) {
        if (!js_is(endpoint, "targetRef.kind", "Pod")) {
            count->all++;
            count->ready += js_bool(endpoint, "conditions.ready", true);
        }
    }
}

static json_object *
trimmed(json_object *object)
{
    js_unset(js_object(object, "metadata"), "managedFields");
    js_unset(js_object(object, "metadata"), "annotations");
    js_unset(js_object(object, "spec"), "template");
    return json_object_get(object);
}

void
snapshot_add(struct snapshot *snapshot, enum snapshot_kind kind, json_object *object, bool whole)
{
    struct object_ref ref = object_ref_from_json(object);
    AUTO_FREE char *key = object_key(ref.ns, str_or(ref.name, ""));
    if (!whole) {
        /* A slice's Service is not known, so it casts doubt on the whole namespace. */
        AUTO_FREE char *mark = xasprintf("%s %s", ref.kind, kind == SNAPSHOT_SLICES ? ref.ns : key);
        dict_put(&snapshot->unreadable, mark, NULL);
        strlist_take(&snapshot->skipped,
                     xasprintf("%s %s: it is too large to read", ref.kind, key));
    } else if (!node_cache_load(snapshot->cache, object)) {
        json_object *kept = kind == SNAPSHOT_ROUTES ? route_summarize(object) : trimmed(object);
        json_object_put(dict_put(&snapshot->objects[kind], key, kept));
    } else if (kind == SNAPSHOT_PODS) {
        note_gate(snapshot, object, key);
    } else if (kind == SNAPSHOT_SERVICES) {
        dict_put(&snapshot->services, key,
                 (void *) node_cache_service(snapshot->cache, ref.ns, ref.name));
    } else if (kind == SNAPSHOT_SLICES) {
        count_outsiders(snapshot, object);
    }
}

/* The first word on a Consul node stands. */
static void
identify(struct snapshot *snapshot, const char *consul_node, const char *kube_node)
{
    if (consul_node && kube_node && !dict_has(snapshot->kube_nodes, consul_node)) {
        dict_put(snapshot->kube_nodes, consul_node, xstrdup(kube_node));
    }
}

/* A node's name and address prove less than a pod's UID, since two clusters may use the same. */
static void
identify_by_address(struct snapshot *snapshot)
{
    struct dict by_address = {0};
    DICT_FOR_EACH (entry, fleet_members(snapshot->fleet)) {
        const struct fleet_member *member = entry->value;
        if (member->has_node && !js_string(member->report, "consul.node")) {
            dict_put(&by_address, member->name, member->name);
            for (size_t i = 0; i < member->addresses.count; i++) {
                dict_put(&by_address, member->addresses.items[i], member->name);
            }
        }
    }
    DICT_FOR_EACH (entry, catalog_copy_nodes(snapshot->catalog)) {
        const struct catalog_node *node = entry->value;
        identify(snapshot, node->name, dict_get(&by_address, node->name));
        identify(snapshot, node->name, dict_get(&by_address, node->address));
    }
    dict_clear(&by_address, NULL);
}

void
snapshot_settle(struct snapshot *snapshot, struct dict *kube_nodes)
{
    snapshot->kube_nodes = kube_nodes;
    if (!snapshot->catalog) {
        return;
    }
    DICT_FOR_EACH (entry, fleet_members(snapshot->fleet)) {
        const struct fleet_member *member = entry->value;
        const char *name = member->is_cluster ? NULL : js_string(member->report, "consul.node");
        snapshot->nodes_told |= name != NULL;
        identify(snapshot, name, member->name);
    }
    DICT_FOR_EACH (first, catalog_copy_pods(snapshot->catalog)) {
        const struct pod *pod = node_cache_pod(snapshot->cache, first->key);
        for (const struct catalog_entry *each = first->value; each; each = each->next_of_pod) {
            const struct instance *instance = each->instance;
            if (pod &&
                (instance->pod_uid ? instance_is_of(instance, pod)
                                   : pod->ip && str_eq(instance->definition->address, pod->ip))) {
                identify(snapshot, each->node->name, pod->node);
            }
        }
    }
    identify_by_address(snapshot);
}

bool
snapshot_covers(const struct snapshot *snapshot, const char *ns)
{
    return !snapshot->spec.namespaces->count || strlist_has(snapshot->spec.namespaces, ns);
}

bool
snapshot_covers_pod(const struct snapshot *snapshot, const struct pod *pod)
{
    if (!snapshot->spec.service) {
        return snapshot_covers(snapshot, pod->meta.ns);
    }
    const struct service *service =
        node_cache_service(snapshot->cache, pod->meta.ns, snapshot->spec.service);
    if (service && service->selector.count) {
        return !pod->finished && strmap_contains(&pod->meta.labels, &service->selector);
    }
    AUTO_ENDPOINTS struct endpoints endpoints = endpoints_of(snapshot->cache, pod);
    return endpoints_find(&endpoints, snapshot->spec.service) != NULL;
}

bool
snapshot_can_plan(const struct snapshot *snapshot)
{
    return snapshot->complete[SNAPSHOT_PODS] && snapshot->complete[SNAPSHOT_SERVICES];
}

static bool
is_unreadable(const struct snapshot *snapshot, const char *kind, const char *ns, const char *name)
{
    AUTO_FREE char *mark = xasprintf("%s %s%s%s", kind, ns, name ? "/" : "", str_or(name, ""));
    return dict_has(&snapshot->unreadable, mark);
}

bool
snapshot_is_unknown(const struct snapshot *snapshot, const char *ns, const char *pod,
                    const char *service)
{
    if (!service) {
        return is_unreadable(snapshot, "Pod", ns, pod);
    }
    const struct service *known = node_cache_service(snapshot->cache, ns, service);
    if (!known) {
        return is_unreadable(snapshot, "Service", ns, service);
    }
    return !known->selector.count && (!snapshot->complete[SNAPSHOT_SLICES] ||
                                      is_unreadable(snapshot, "EndpointSlice", ns, NULL));
}

const struct sync_options *
snapshot_options(const struct snapshot *snapshot, const char *node)
{
    return snapshot->spec.options_of(snapshot->spec.aux, fleet_node(snapshot->fleet, node));
}

const char *
snapshot_node_of(const struct snapshot *snapshot, const struct catalog_entry *entry)
{
    const char *named = definition_meta(entry->instance->definition, NODE_META);
    const char *known = dict_get(snapshot->kube_nodes, entry->node->name);
    const struct fleet_member *member = fleet_node(snapshot->fleet, named);
    return member && (known || !js_string(member->report, "consul.node")) ? named : known;
}

bool
snapshot_is_local(const struct snapshot *snapshot, const struct catalog_entry *entry)
{
    if (snapshot_node_of(snapshot, entry)) {
        return true;
    }
    if (snapshot->complete[SNAPSHOT_NAMESPACES] &&
        !node_cache_namespace(snapshot->cache, entry->instance->pod_ns)) {
        return false;
    }
    /* A node that lives, and is none of ours, is another cluster's. */
    bool would_know = snapshot->nodes_told ||
                      definition_meta(entry->instance->definition, NODE_META) ||
                      !fleet_is_complete(snapshot->fleet, FLEET_NODES);
    return !entry->node->alive || !would_know;
}

bool
snapshot_hides_node(const struct snapshot *snapshot, const char *node)
{
    const struct fleet_member *member = fleet_node(snapshot->fleet, node);
    const char *name = member ? js_string(member->report, "consul.node") : NULL;
    return snapshot->acls && name && fleet_state(snapshot->fleet, member) >= AGENT_OTHER_VERSION &&
           !dict_has(catalog_copy_nodes(snapshot->catalog), name);
}
