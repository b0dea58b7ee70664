/* Whether a registration may be made: scope, its ID, its name, and its need of a mesh gateway. */
#include "consul/sync/sync-parts.h"
#include "k8s/json/js.h"
#include "k8s/objects/scope.h"
#include "k8s/util/text.h"

bool
planner_in_scope(const struct pod_planner *planner, bool mesh)
{
    const struct sync_options *options = planner->options;
    return (!mesh || options->mesh) &&
           namespace_scope(planner->pod->meta.ns, &options->allow_namespaces,
                           &options->deny_namespaces) == SCOPE_IN;
}

bool
planner_is_unknown(const struct pod_planner *planner, const struct instance *instance,
                   const char *service)
{
    const struct sync_world *world = planner->world;
    return world->is_unknown &&
           world->is_unknown(world->aux, instance->pod_ns, instance->pod_name, service);
}

bool
instance_is_of(const struct instance *instance, const struct pod *pod)
{
    /* consul-k8s noted no UID, so what it left belongs to whichever pod has the name. */
    return pod && str_eq(instance->pod_key, pod->meta.key) &&
           (!instance->pod_uid || str_eq(instance->pod_uid, pod->meta.uid));
}

struct instance *
claim(struct pod_planner *planner, struct instance *wanted)
{
    struct instance_table *table = planner->world->table;
    struct instance *known = instance_table_get(table, wanted->id);
    if (known && known->memory.registered) {
        instance_destroy(wanted);
        return known;
    }
    instance_table_put(table, wanted);
    return wanted;
}

/* From the least hindrance to the greatest. */
enum holder {
    HOLDER_NONE, /* Or this pod. */
    HOLDER_LEAVING,
    HOLDER_RIVAL,
    HOLDER_SIBLING, /* Another instance of this pod, as with Services x and x-sidecar-proxy. */
    HOLDER_FOREIGN,
};

/* Another name under the same Service is only a change to make. */
static bool
is_sibling(const struct instance *instance, json_object *body)
{
    return js_is(body, "Kind", "connect-proxy") != (instance->destination != NULL) ||
           (!instance->plain && !js_is(body, "Name", instance->name) &&
            !js_is(body, "Meta.k8s-service-name", instance->service));
}

static enum holder
holder_of(const struct pod_planner *planner, json_object *body)
{
    const struct instance *instance =
        instance_table_get(planner->world->table, js_string(body, "ID"));
    if (!instance) {
        return HOLDER_NONE;
    }
    if (!sync_owns(planner->options, instance)) {
        return HOLDER_FOREIGN;
    }
    if (instance_is_of(instance, planner->pod)) {
        return is_sibling(instance, body) ? HOLDER_SIBLING : HOLDER_NONE;
    }
    const struct pod *rival = node_cache_pod(planner->world->cache, instance->pod_key);
    bool stays = (instance_is_of(instance, rival) && !rival->finished) ||
                 planner_is_unknown(planner, instance, NULL);
    return stays && !instance->memory.tentative ? HOLDER_RIVAL : HOLDER_LEAVING;
}

/* The worse of the holders of the service's ID and its proxy's. */
static enum holder
holder_of_both(const struct pod_planner *planner, const struct registration *registration,
               const char **id)
{
    enum holder of_service = holder_of(planner, registration->service);
    enum holder of_proxy = holder_of(planner, registration->proxy);
    *id = of_proxy > of_service ? js_string(registration->proxy, "ID") : registration->id;
    return MAX(of_service, of_proxy);
}

static void
report_holder(struct pod_planner *planner, enum holder holder, const char *id)
{
    const struct instance *instance = instance_table_get(planner->world->table, id);
    AUTO_FREE char *quoted = str_quote(id);
    AUTO_FREE char *who = holder == HOLDER_RIVAL     ? xasprintf("pod %s", instance->pod_key)
                          : holder == HOLDER_SIBLING ? xstrdup("another instance of this pod")
                                                     : xstrdup("an instance that is not meshlet's");
    problems_add(&planner->plan.problems, pod_ref(planner->pod), "IDInUse",
                 "the Consul service ID %s is held by %s; remove that, or rename the pod or the "
                 "service",
                 quoted, who);
}

static bool
choose_id(struct pod_planner *planner, struct registration *registration)
{
    const struct pod *pod = planner->pod;
    const char *id;

    /* A plain ID can only meet a mesh ID that was made to look like it, and none starts with _. */
    AUTO_FREE char *other = registration->proxy ? xasprintf("%s-%s", registration->id, pod->meta.ns)
                                                : xasprintf("_%s", registration->id);
    const struct instance *ours = instance_table_get(planner->world->table, other);
    bool has_other = ours && instance_is_of(ours, pod) &&
                     (ours->plain || str_eq(ours->name, registration->name));
    if (has_other || holder_of_both(planner, registration, &id) == HOLDER_RIVAL) {
        registration_rename(registration, pod, other);
    }

    enum holder holder = holder_of_both(planner, registration, &id);
    planner->plan.waiting |= holder == HOLDER_LEAVING || holder == HOLDER_RIVAL;
    if (holder >= HOLDER_RIVAL && planner_in_scope(planner, registration->proxy != NULL)) {
        report_holder(planner, holder, id);
    }
    return holder == HOLDER_NONE;
}

/* Keeps the pod's place in line for its ID while a server is asked. */
static void
ask(struct pod_planner *planner, const struct registration *registration, enum agent_call_type type,
    const char *subject, const char *consul_ns, bool reserve)
{
    offer_call(planner, RANK_READ, type, registration->id, subject, consul_ns, NULL);
    if (reserve) {
        struct instance *instance =
            claim(planner, instance_parse(registration->service, planner->options->namespaces));
        if (!instance->memory.registered) {
            instance->memory.tentative = true;
            if (!instance->memory.asked_at) {
                instance->memory.asked_at = planner->world->now;
            }
            strlist_add(&planner->settled, instance->id);
        }
    }
}

/* The answer to a pod's own question stays good while the pod waits for its turn.  Otherwise,
 * behind a long queue, it would be stale each time that turn came. */
static bool
may_register_on(const struct pod_planner *planner, const struct registration *registration,
                const struct name_fact *fact)
{
    const struct instance *own = instance_table_get(planner->world->table, registration->id);
    return name_fact_is_fresh(fact, planner->world->now) ||
           (fact && own && own->memory.tentative && fact->read_at >= own->memory.asked_at);
}

static bool
name_is_allowed(struct pod_planner *planner, const struct registration *registration)
{
    const struct sync_world *world = planner->world;
    const char *name = registration->name, *ns = planner->pod->meta.ns;
    const struct namespace_info *object = node_cache_namespace(world->cache, ns);
    bool needs_catalog =
        world->server_cache && !name_is_reserved(name) && !name_is_granted(name, object);
    struct name_fact *fact =
        needs_catalog ? server_cache_name(world->server_cache, registration->consul_namespace, name)
                      : NULL;

    /* A stale fact is good enough to go on refusing with, so that the problem does not flicker. */
    AUTO_FREE char *refusal = name_refusal(name, ns, object, fact ? &fact->use : NULL);
    if (refusal) {
        problems_add(&planner->plan.problems, pod_ref(planner->pod), "NameConflict", "%s", refusal);
    }
    if (!needs_catalog) {
        return !refusal;
    }

    if (fact && refusal && world->now < fact->read_at + world->resync) {
        planner_wake(planner, fact->read_at + world->resync);
    } else if (refusal || !may_register_on(planner, registration, fact)) {
        ask(planner, registration, CALL_READ_CATALOG, name, registration->consul_namespace,
            !refusal);
    } else if (fact) {
        strlist_add_new(&fact->use.namespaces, ns);
        return true;
    }
    return false;
}

static bool
gateway_is_there(struct pod_planner *planner, const struct registration *registration)
{
    const struct sync_world *world = planner->world;
    const struct server_cache *server_cache = world->server_cache;
    if (!server_cache || !registration->gateway_upstream) {
        return true;
    }

    if (server_cache->gateway_read_at &&
        world->now < server_cache->gateway_read_at + world->resync) {
        planner_wake(planner, server_cache->gateway_read_at + world->resync);
    } else {
        ask(planner, registration, CALL_READ_PROXY_DEFAULTS, "proxy-defaults", NULL,
            !server_cache->gateway_read_at);
    }
    if (server_cache->gateway_missing) {
        AUTO_FREE char *quoted = str_quote(registration->gateway_upstream);
        problems_add(&planner->plan.problems, pod_ref(planner->pod), "InvalidUpstream",
                     "the upstream %s names a datacenter, so the config entry "
                     "proxy-defaults/global needs MeshGateway.Mode \"local\" or \"remote\"",
                     quoted);
    }
    return server_cache->gateway_read_at && !server_cache->gateway_missing;
}

bool
admit(struct pod_planner *planner, struct registration *registration)
{
    const struct sync_world *world = planner->world;
    bool mesh = registration->proxy != NULL;
    if (!choose_id(planner, registration) || planner->pod->meta.deleting) {
        return false;
    }

    const struct instance *known = instance_table_get(world->table, registration->id);
    bool had = known && known->memory.registered;
    if (had ? world->no_rewrites : (world->no_adding || !planner_in_scope(planner, mesh))) {
        return false;
    }
    if (had && !str_eq(known->consul_ns, registration->consul_namespace)) {
        return false; /* Moving it would take a deregistration, which no setting may cause. */
    }

    bool new_use = !had || !str_eq(known->name, registration->name);
    bool guarded = !mesh || planner->options->name_guard || name_is_reserved(registration->name);
    return gateway_is_there(planner, registration) &&
           (!new_use || !guarded || name_is_allowed(planner, registration));
}
