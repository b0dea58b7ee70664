#include "consul/sync/sync.h"

#include "consul/sync/sync-parts.h"
#include "k8s/json/js.h"
#include "k8s/objects/scope.h"
#include "k8s/util/scalar.h"
#include "k8s/util/text.h"

bool
sync_owns(const struct sync_options *options, const struct instance *instance)
{
    return instance->owner == OWNER_MESHLET ||
           (instance->owner == OWNER_CONSUL_K8S && options->mesh &&
            namespace_scope(instance->pod_ns, &options->allow_namespaces,
                            &options->deny_namespaces) == SCOPE_IN);
}

/* Brings one instance in line with 'body'.  Returns it, or NULL if Consul refuses that. */
static struct instance *
converge(struct pod_planner *planner, json_object *body, bool may_register)
{
    stamp_body(planner, body);
    struct instance *wanted = instance_parse(body, planner->options->namespaces);
    const struct instance *actual = instance_table_get(planner->world->table, wanted->id);
    bool satisfied = actual && instance_satisfies(actual, wanted);

    struct instance *instance = claim(planner, wanted);
    instance->memory.tentative = instance->memory.held = false;
    strlist_add(&planner->settled, instance->id);
    if (!satisfied && may_register &&
        !offer_registration(planner, instance, json_object_get(body))) {
        return NULL;
    }
    return instance;
}

static void
hold(struct pod_planner *planner, const struct registration *registration)
{
    strlist_add(&planner->held_ids, registration->id);
    strlist_add(&planner->held_services, registration->endpoint->service->meta.name);
}

static void
want(struct pod_planner *planner, struct registration *registration)
{
    if (registration->proxy && planner->world->yielding) {
        return;
    }
    if (!admit(planner, registration)) {
        hold(planner, registration);
        return;
    }

    bool accepted = converge(planner, registration->service, true) != NULL;
    struct instance *service = instance_table_get(planner->world->table, registration->id);
    if (registration->proxy) {
        accepted &= converge(planner, registration->proxy, service->present) != NULL;
    }
    if (!accepted || !service->present) {
        hold(planner, registration); /* What it replaces stays until it is there. */
    }
    offer_health(planner, service, registration->endpoint);
}

/* Leaves an instance as it is but for its health, and puts it back if Consul has lost it. */
static void
keep(struct pod_planner *planner, struct instance *instance)
{
    const struct sync_world *world = planner->world;
    if (!instance->memory.registered) {
        instance_destroy(instance_table_take(world->table, instance->id));
        return;
    }
    instance->memory.held = !planner->pod->meta.deleting;

    const struct endpoint *endpoint = planner_endpoint(planner, instance);
    AUTO_JSON json_object *body = instance_to_body(instance, planner->options->check_ttl,
                                                   check_is_passing(planner->pod, endpoint));
    stamp_body(planner, body);
    struct instance *same = instance_parse(body, planner->options->namespaces);
    if (same && world->no_rewrites) {
        same->checks.notes = instance->checks.notes; /* The TTL in the settings may be wrong. */
    }

    const struct instance *service = instance_table_get(world->table, instance->destination);
    bool may_register =
        instance->present ||
        (!planner->pod->meta.deleting && (!instance->destination || (service && service->present)));
    if (same && may_register && !instance_satisfies(instance, same)) {
        offer_registration(planner, instance, STEAL(body));
    }
    instance_destroy(same);
    offer_health(planner, instance, endpoint);
}

static bool
is_held(const struct pod_planner *planner, const struct instance *instance)
{
    return planner->world->no_rewrites ||
           strlist_has(&planner->held_ids, str_or(instance->destination, instance->id)) ||
           strlist_has(&planner->held_services, instance->service) ||
           planner_is_unknown(planner, instance, NULL) ||
           planner_is_unknown(planner, instance, str_or(instance->service, ""));
}

/* Decides on an instance that no registration has spoken for. */
static void
settle(struct pod_planner *planner, struct instance *instance)
{
    if (!instance->plain && planner->world->yielding) {
        return;
    }
    if (instance->owner == OWNER_OTHER) {
        legacy_settle(planner, instance);
    } else if (!sync_owns(planner->options, instance)) {
        return;
    } else if (!planner->pod || planner->pod->finished || !instance_is_of(instance, planner->pod)) {
        if (!planner_is_unknown(planner, instance, NULL)) {
            offer_removal(planner, instance, RANK_REMOVE_GONE);
        }
    } else if (is_held(planner, instance)) {
        keep(planner, instance);
    } else {
        if (!check_is_passing(planner->pod, NULL) && instance->checks.passing) {
            offer_health(planner, instance, NULL); /* The removal may have to wait. */
        }
        offer_removal(planner, instance, RANK_REMOVE_LIVE);
    }
}

static void
plan_registrations(struct pod_planner *planner)
{
    const struct sync_world *world = planner->world;
    const struct pod *pod = planner->pod;
    enum pod_role role = registration_role(pod);

    AUTO_STRLIST struct strlist current = {0};
    for (const struct instance *instance = instance_table_of_pod(world->table, planner->key);
         instance; instance = instance->next_of_pod) {
        if (!instance->destination && instance_is_of(instance, pod)) {
            strlist_add(&current, instance->service);
        }
    }
    if (!current.count && !planner_in_scope(planner, role != ROLE_PLAIN)) {
        return; /* Not even its mistakes are our business. */
    }

    struct registration_input input = {
        .options = planner->options,
        .pod = pod,
        .ns = node_cache_namespace(world->cache, pod->meta.ns),
        .endpoints = &planner->endpoints,
        .current_services = &current,
    };
    input.ns_unknown = !input.ns && world->namespace_unreadable;
    AUTO_REGISTRATIONS struct registrations registrations =
        registrations_build(&input, &planner->plan.problems);
    strlist_extend(&planner->held_services, &registrations.failed);
    for (size_t i = 0; i < registrations.count; i++) {
        if (role == ROLE_LEGACY) {
            legacy_want(planner, &registrations.items[i]);
        } else {
            want(planner, &registrations.items[i]);
        }
    }
}

/* Reports those whose write is still wanted, and forgets the others. */
static void
review_refusals(struct pod_planner *planner)
{
    for (struct instance *instance = instance_table_of_pod(planner->world->table, planner->key);
         instance; instance = instance->next_of_pod) {
        struct object_ref ref = {"v1", "Pod", instance->pod_ns, instance->pod_name,
                                 instance->pod_uid};
        for (size_t i = 0; i < N_REFUSAL_SLOTS; i++) {
            struct refusal *refusal = &instance->memory.refusals[i];
            if (!refusal->wanted) {
                free(refusal->message);
                *refusal = (struct refusal){0};
            } else if (refusal->message) {
                problems_add(&planner->plan.problems, ref, "ConsulRefused", "%s", refusal->message);
            }
            refusal->wanted = false;
        }
    }
}

/* Claims hold nothing in Consul, so those of a former pod of this name are simply dropped. */
static void
drop_former_claims(struct pod_planner *planner)
{
    struct instance_table *table = planner->world->table;
    for (struct instance *instance = instance_table_of_pod(table, planner->key), *next; instance;
         instance = next) {
        next = instance->next_of_pod;
        if (!instance->present && !instance_is_of(instance, planner->pod)) {
            instance_destroy(instance_table_take(table, instance->id));
        }
    }
}

struct sync_plan
sync_plan_pod(const struct sync_world *world, const char *key)
{
    struct pod_planner planner = {
        .world = world,
        .options = world->options,
        .key = key,
        .pod = node_cache_pod(world->cache, key),
        .plan.wake_at = NEVER,
        .rank = RANK_NONE,
    };
    drop_former_claims(&planner);
    if (planner.pod) {
        planner.endpoints = endpoints_of(world->cache, planner.pod);
        plan_registrations(&planner);
    }
    for (struct instance *instance = instance_table_of_pod(world->table, key), *next; instance;
         instance = next) {
        next = instance->next_of_pod;
        if (!strlist_has(&planner.settled, instance->id)) {
            settle(&planner, instance);
        }
    }
    review_refusals(&planner);

    endpoints_clear(&planner.endpoints);
    strlist_clear(&planner.settled);
    strlist_clear(&planner.held_ids);
    strlist_clear(&planner.held_services);
    return planner.plan;
}

void
sync_plan_clear(struct sync_plan *plan)
{
    agent_call_clear(&plan->call);
    problems_clear(&plan->problems);
}
