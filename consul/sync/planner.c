#include "consul/sync/planner.h"

#include "consul/registration/builder.h"
#include "consul/registration/plain.h"
#include "consul/sync/admission.h"
#include "consul/sync/pod-health.h"
#include "k8s/objects/scope.h"
#include "k8s/util/scalar.h"
#include "k8s/util/text.h"

struct pod_planner {
    const struct sync_world *world;
    const struct pod *pod; /* NULL if gone. */
    const struct instance *first;
    struct endpoints endpoints;
    struct sync_plan *plan;

    struct dict wanted;        /* The IDs that a registration has spoken for. */
    struct dict held_ids;      /* Service IDs, and */
    struct dict held_services; /* Kubernetes Services, whose instances stay as they are. */
};

#define FOR_EACH_INSTANCE(each, planner)                                                           \
    for (const struct instance *each = (planner)->first; each; each = each->next_of_pod)

/* Writing. */

static void
set_ttl_check(const struct pod_planner *planner, struct instance *instance, bool passing)
{
    const struct sync_world *world = planner->world;
    const char *ttl = str_or(world->options->check_ttl, DEFAULT_CHECK_TTL);
    AUTO_FREE char *notes = check_notes(world->server_cache ? ttl : DEFAULT_CHECK_TTL,
                                        instance->owner == OWNER_OTHER ? world->token_hash : NULL);
    instance_set_ttl_check(instance, planner->pod ? planner->pod->meta.ns : instance->pod_ns, ttl,
                           notes, passing);
}

/* The instance as it is, or was, but whole and under our token. */
static struct instance *
renewed(const struct pod_planner *planner, const struct instance *instance, bool passing)
{
    struct instance *copy = instance_copy(instance);
    xreplace(&copy->token_hash, xstrdup_or_null(planner->world->token_hash));
    copy->checks.listener =
        copy->destination ? MAX(copy->checks.listener, LISTENER_TCP) : LISTENER_NONE;
    copy->checks.has_alias = copy->destination != NULL;
    if (copy->destination) {
        return copy;
    }
    if (copy->checks.ttl && planner->world->no_rewrites) {
        copy->checks.passing = passing; /* The TTL in the settings may be wrong. */
    } else {
        set_ttl_check(planner, copy, passing);
    }
    return copy;
}

/* Takes 'wanted' over. */
static struct agent_call
call_with(enum agent_call_type type, const char *subject, struct instance *wanted)
{
    struct agent_call call =
        agent_call_make(type, wanted->id, subject, wanted->definition->consul_ns);
    call.instance = wanted;
    return call;
}

/* Takes 'wanted' over.  Returns false if Consul has lately refused it. */
static bool
offer_registration(struct pod_planner *planner, struct instance *wanted)
{
    const struct sync_world *world = planner->world;
    const struct instance *known = sync_plan_instance(planner->plan, world, wanted->id);
    const char *ns = wanted->definition->consul_ns;
    enum namespace_state state =
        ns && world->server_cache && !instance_is_present(known) && !wanted->destination
            ? server_cache_namespace(world->server_cache, ns)
            : NAMESPACE_EXISTS;
    if (state == NAMESPACE_EXISTS) {
        enum call_rank rank = wanted->destination ? RANK_PROXY : RANK_SERVICE;
        return sync_plan_offer(planner->plan, world, rank,
                               call_with(CALL_REGISTER, wanted->id, wanted));
    }

    bool unread = state == NAMESPACE_UNREAD;
    struct agent_call call =
        agent_call_make(unread ? CALL_READ_NAMESPACE : CALL_CREATE_NAMESPACE, wanted->id, ns, NULL);
    call.text = xstrdup_or_null(world->options->cross_namespace_policy);
    instance_destroy(wanted);
    return sync_plan_offer(planner->plan, world, unread ? RANK_READ : RANK_SERVICE, call);
}

/* What the pod asks for. */

/* Brings one instance in line with 'wanted', which it takes over.  Returns false if Consul refuses
 * that. */
static bool
converge(struct pod_planner *planner, struct instance *wanted, const char *service,
         bool may_register)
{
    const struct instance *actual = sync_plan_instance(planner->plan, planner->world, wanted->id);
    bool satisfied = actual && instance_satisfies(actual, wanted);

    struct instance_fate *fate =
        sync_plan_claim(planner->plan, planner->world, instance_copy(wanted));
    fate->state = actual && instance_is_present(actual) ? INSTANCE_LIVE : fate->state;
    fate->service = service;
    dict_put(&planner->wanted, wanted->id, NULL);
    if (satisfied || !may_register) {
        instance_destroy(wanted);
        return true;
    }
    return offer_registration(planner, wanted);
}

/* Registering again removes no check, and changes the status of none.  So the TCP check goes by a
 * call of its own: when it is no longer wanted, and when the pod turns ready, so that it comes back
 * passing rather than hold traffic off until its next run. */
static void
clear_tcp_check(struct pod_planner *planner, const struct instance *wanted)
{
    const struct instance *actual = sync_plan_instance(planner->plan, planner->world, wanted->id);
    if (!actual || !instance_is_present(actual) || !actual->checks.tcp_interval) {
        return;
    }
    bool turns_ready = wanted->checks.passing && !actual->checks.passing &&
                       !actual->history.tcp_started_passing &&
                       !refusals_message(actual->history.refusals, WRITE_DEFINITION);
    if (turns_ready || !wanted->checks.tcp_interval) {
        AUTO_FREE char *id = check_tcp_id(actual->pod_ns, actual->id);
        sync_plan_offer(
            planner->plan, planner->world, RANK_SERVICE,
            agent_call_make(CALL_REMOVE_TCP_CHECK, actual->id, id, actual->definition->consul_ns));
    }
}

/* Returns true once the service is in Consul, with nothing of the registration refused. */
static bool
converge_both(struct pod_planner *planner, const struct registration *registration, const char *id)
{
    const struct sync_world *world = planner->world;
    const char *name = registration->endpoint->service->meta.name;
    struct instance *service = instance_create(id, registration->service, NULL, world->token_hash);
    set_ttl_check(planner, service, check_is_passing(planner->pod, registration->endpoint));
    service->checks.tcp_interval = registration->tcp_check_interval;
    clear_tcp_check(planner, service);
    bool accepted = converge(planner, service, name, true);

    bool present = instance_is_present(sync_plan_instance(planner->plan, world, id));
    if (registration->proxy) {
        struct instance *proxy = instance_create_proxy(id, registration, world->token_hash);
        accepted &= converge(planner, proxy, name, present);
    }
    return accepted && present;
}

static void
want(struct pod_planner *planner, const struct registration *registration)
{
    if (registration->proxy && planner->world->yielding) {
        return;
    }
    AUTO_FREE char *id = NULL;
    enum admission admission =
        admission_decide(planner->plan, planner->world, planner->pod, registration, &id);
    if (admission == ADMISSION_RESERVED) {
        dict_put(&planner->wanted, id, NULL);
    }
    if (admission != ADMISSION_GRANTED || !converge_both(planner, registration, id)) {
        /* What it replaces stays until it is there. */
        dict_put(&planner->held_ids, id, NULL);
        dict_put(&planner->held_services, registration->endpoint->service->meta.name, NULL);
    }
}

/* Legacy pods register themselves.  The instance stays theirs; only its TTL check is ours. */
static void
tend_legacy_check(struct pod_planner *planner, const struct instance *instance)
{
    struct instance *wanted = instance_copy(instance);
    set_ttl_check(planner, wanted,
                  pod_health_is_passing(planner->plan, planner->world, planner->pod,
                                        &planner->endpoints, instance));
    if (instance->checks.ttl &&
        (planner->world->no_rewrites || str_eq(instance->checks.notes, wanted->checks.notes))) {
        instance_destroy(wanted);
        return;
    }
    AUTO_FREE char *id = check_id(planner->pod->meta.ns, instance->id);
    sync_plan_offer(planner->plan, planner->world, RANK_SERVICE,
                    call_with(CALL_ADD_CHECK, id, wanted));
}

static void
want_legacy(struct pod_planner *planner, const struct registration *registration)
{
    const struct sync_world *world = planner->world;
    const struct instance *instance = instance_table_get(world->table, registration->id);
    if (!instance || world->yielding || !world_is_self_registered(instance, planner->pod) ||
        !str_eq(instance->definition->name, registration->service->name)) {
        return;
    }
    sync_plan_fate(planner->plan, instance)->service = registration->endpoint->service->meta.name;
    if (!instance->checks.ttl && world_in_scope(world, planner->pod->meta.ns, true)) {
        tend_legacy_check(planner, instance);
    }
}

/* What it has, and no longer asks for. */

/* Leaves an instance as it is, and puts it back if Consul has lost it. */
static void
hold(struct pod_planner *planner, const struct instance *instance)
{
    const struct sync_world *world = planner->world;
    struct instance_fate *fate = sync_plan_fate(planner->plan, instance);
    bool terminating = planner->pod->meta.deleting, present = instance_is_present(instance);
    fate->dropped = !instance_was_registered(instance);
    if (present) {
        fate->state = terminating ? INSTANCE_LIVE : INSTANCE_HELD;
    }

    const struct instance *service = instance_table_get(world->table, instance->destination);
    bool has_service = !instance->destination || (service && instance_is_present(service));
    if (fate->dropped || instance->partial || (!present && (terminating || !has_service))) {
        return;
    }
    struct instance *same = renewed(
        planner, instance,
        pod_health_is_passing(planner->plan, world, planner->pod, &planner->endpoints, instance));
    if (instance_satisfies(instance, same)) {
        instance_destroy(same);
    } else {
        offer_registration(planner, same);
    }
}

static bool
has_proxy(const struct pod_planner *planner, const struct instance *service)
{
    FOR_EACH_INSTANCE(other, planner)
    {
        if (instance_is_present(other) && str_eq(other->destination, service->id) &&
            world_owns(planner->world, other)) {
            return true;
        }
    }
    return false;
}

static void
remove_instance(struct pod_planner *planner, const struct instance *instance, enum call_rank rank)
{
    const struct sync_world *world = planner->world;
    struct instance_fate *fate = sync_plan_fate(planner->plan, instance);
    fate->state = INSTANCE_LEAVING;
    fate->dropped = !instance_is_present(instance);
    if (fate->dropped || has_proxy(planner, instance)) {
        return; /* The proxy goes first: without its service, its alias check would pass. */
    }

    /* The agent removes an instance from the catalog with the token that registered it, which may
     * have been deleted.  So it is first registered with ours, unless Consul will never take it. */
    if (world->token_hash && !str_eq(instance->token_hash, world->token_hash)) {
        struct agent_call call =
            call_with(CALL_REGISTER, instance->id, renewed(planner, instance, false));
        call.needs_confirmation = true;
        if (sync_plan_offer(planner->plan, world, rank, call) ||
            !refusals_are_hopeless(instance->history.refusals, WRITE_DEFINITION)) {
            return;
        }
    }
    struct agent_call call = agent_call_make(CALL_DEREGISTER, instance->id, instance->id,
                                             instance->definition->consul_ns);
    call.needs_confirmation = true;
    sync_plan_offer(planner->plan, world, rank, call);
}

/* An instance is held for its clients' sake, and on a port that has been freed it would harm them.
 */
static bool
is_worth_holding(const struct pod_planner *planner, const struct instance *instance)
{
    const struct endpoint *endpoint = endpoints_find(&planner->endpoints, instance->service);
    return !instance->plain || !endpoint ||
           !plain_lost_its_port(instance->definition, planner->pod, endpoint->service);
}

static bool
is_held(const struct pod_planner *planner, const struct instance *instance)
{
    bool awaits = dict_has(&planner->held_ids, str_or(instance->destination, instance->id)) ||
                  dict_has(&planner->held_services, instance->service);
    return planner->world->no_rewrites || planner->plan->endpoints_unknown ||
           (awaits && is_worth_holding(planner, instance)) ||
           world_pod_is_unknown(planner->world, instance) ||
           world_service_is_unknown(planner->world, instance);
}

/* Decides on an instance that no registration has spoken for. */
static void
settle(struct pod_planner *planner, const struct instance *instance)
{
    const struct sync_world *world = planner->world;
    bool runs = planner->pod && world_pod_of(world, instance);

    /* While we yield, ours still go with their pods: consul-k8s may not be there to see to that. */
    bool yielded =
        world->yielding && !instance->plain && (runs || instance->owner != OWNER_MESHLET);
    if (!world_tends(world, instance) || yielded) {
        return;
    }
    if (instance->owner == OWNER_OTHER) {
        if (runs) {
            tend_legacy_check(planner, instance);
        }
    } else if (!runs) {
        if (!world_pod_is_unknown(world, instance)) {
            remove_instance(planner, instance, RANK_REMOVE_GONE);
        }
    } else if (is_held(planner, instance)) {
        hold(planner, instance);
    } else {
        remove_instance(planner, instance, RANK_REMOVE_LIVE);
    }
}

/* The pod's way into Consul.  The findings go on past an obstacle, so that "meshlet explain" can
 * show all that there is to change. */

/* Returns false if nothing of the pod is our business, not even its mistakes.  'known' says that it
 * has instances, which follow it whatever the settings have come to say. */
static bool
find_scope(struct pod_planner *planner, bool known)
{
    static const enum finding_code scopes[] = {
        [SCOPE_IN] = FOUND_IN_SCOPE,
        [SCOPE_SYSTEM] = FOUND_SYSTEM_NAMESPACE,
        [SCOPE_DENIED] = FOUND_DENIED_NAMESPACE,
        [SCOPE_NOT_ALLOWED] = FOUND_UNLISTED_NAMESPACE,
    };
    const struct sync_options *options = planner->world->options;
    enum namespace_scope scope = namespace_scope(planner->pod->meta.ns, &options->allow_namespaces,
                                                 &options->deny_namespaces);
    sync_plan_find(planner->plan, scopes[scope],
                   scope == SCOPE_SYSTEM || (scope != SCOPE_IN && !known), NULL);

    enum pod_role role = registration_role(planner->pod);
    if (role == ROLE_PLAIN && !known &&
        scalar_is_true(strmap_get(&planner->pod->meta.annotations, CONSUL_KEY("connect-inject")))) {
        sync_plan_find(planner->plan, FOUND_NOT_INJECTED, false, NULL);
    }
    enum finding_code kind = role == ROLE_PLAIN
                                 ? (options->plain == PLAIN_OFF ? FOUND_PLAIN_OFF : FOUND_PLAIN)
                             : !options->mesh && !known ? FOUND_MESH_OFF
                             : planner->world->yielding ? FOUND_YIELDING
                             : role == ROLE_LEGACY      ? FOUND_LEGACY
                                                        : FOUND_MESH;
    sync_plan_find(planner->plan, kind,
                   kind == FOUND_PLAIN_OFF || kind == FOUND_MESH_OFF || kind == FOUND_YIELDING,
                   NULL);
    return known || (scope == SCOPE_IN && kind != FOUND_MESH_OFF);
}

static bool
stands_for(const struct registrations *registrations, const struct endpoint *endpoint)
{
    for (size_t i = 0; i < registrations->count; i++) {
        if (registrations->items[i].endpoint == endpoint) {
            return true;
        }
    }
    return !registrations->count ||
           strlist_has(&registrations->failed, endpoint->service->meta.name);
}

/* A Service that gives no instance is an obstacle only if no other gives one. */
static void
find_choices(struct pod_planner *planner, const struct registration_input *input,
             const struct registrations *registrations)
{
    static const enum finding_code codes[] = {
        [SERVICE_CHOSEN] = FOUND_SERVICE,
        [SERVICE_IGNORED] = FOUND_SERVICE_IGNORED,
        [SERVICE_NOT_OPTED_IN] = FOUND_NOT_OPTED_IN,
        [SERVICE_OPTED_OUT] = FOUND_OPTED_OUT,
        [SERVICE_NOT_THE_ONE] = FOUND_NOT_THE_ONE,
        [SERVICE_NOT_LISTED] = FOUND_NOT_LISTED,
    };
    const struct endpoints *endpoints = &planner->endpoints;
    AUTO_FREE enum service_choice *choices = builder_choices(input);
    bool any = registrations->failed.count;
    for (size_t i = 0; i < endpoints->count; i++) {
        any |= choices[i] == SERVICE_CHOSEN;
    }
    for (size_t i = 0; i < endpoints->count; i++) {
        const struct endpoint *endpoint = &endpoints->items[i];
        bool shared = choices[i] == SERVICE_CHOSEN && !stands_for(registrations, endpoint);
        sync_plan_find(planner->plan, shared ? FOUND_SERVICE_SHARED : codes[choices[i]], !any,
                       endpoint->service->meta.name);
    }
}

static void
find_services(struct pod_planner *planner, const struct registration_input *input,
              const struct registrations *registrations)
{
    struct sync_plan *plan = planner->plan;
    if (!pod_is_addressable(planner->pod)) {
        sync_plan_find(plan, planner->pod->finished ? FOUND_FINISHED : FOUND_NO_ADDRESS, true,
                       NULL);
        return;
    }
    sync_plan_find(plan, FOUND_ADDRESS, false, NULL);
    if (planner->world->services_unlisted) {
        sync_plan_find(plan, FOUND_SERVICES_UNLISTED, true, NULL);
    } else if (planner->endpoints.count) {
        find_choices(planner, input, registrations);
    } else if (!plan->endpoints_unknown) {
        if (planner->world->service_unreadable) {
            sync_plan_find(plan, FOUND_SERVICE_UNREADABLE, true, NULL);
        }
        sync_plan_find(plan, FOUND_NO_SERVICE, true, NULL);
    }
}

static void
plan_registrations(struct pod_planner *planner)
{
    const struct sync_world *world = planner->world;
    const struct pod *pod = planner->pod;
    AUTO_STRLIST struct strlist current = {0};
    FOR_EACH_INSTANCE(instance, planner)
    {
        if (!instance->destination && instance_is_of(instance, pod) &&
            world_tends(world, instance)) {
            strlist_add(&current, instance->service);
        }
    }

    struct registration_input input = {
        .options = world->options,
        .pod = pod,
        .ns = node_cache_namespace(world->cache, pod->meta.ns),
        .endpoints = &planner->endpoints,
        .current_services = &current,
    };
    input.ns_unknown = !input.ns && world->namespace_unreadable;
    AUTO_REGISTRATIONS struct registrations registrations = {0};
    if (find_scope(planner, current.count > 0)) {
        registrations = builder_run(&input, &planner->plan->problems);
    }
    find_services(planner, &input, &registrations);

    for (size_t i = 0; i < registrations.failed.count; i++) {
        dict_put(&planner->held_services, registrations.failed.items[i], NULL);
    }
    bool legacy = registration_role(pod) == ROLE_LEGACY;
    for (size_t i = 0; i < registrations.count; i++) {
        (legacy ? want_legacy : want)(planner, &registrations.items[i]);
    }
}

/* Reports the refusals whose write is still wanted. */
static void
report_refusals(struct pod_planner *planner)
{
    DICT_FOR_EACH (entry, &planner->plan->fates) {
        const struct instance_fate *fate = entry->value;
        const struct instance *instance = instance_table_get(planner->world->table, entry->key);
        for (unsigned kind = 1; instance && !fate->dropped && kind < WRITE_ANY; kind <<= 1) {
            const char *message = refusals_message(instance->history.refusals, kind & fate->writes);
            if (message) {
                struct object_ref ref = {"v1", "Pod", instance->pod_ns, instance->pod_name,
                                         instance->pod_uid};
                problems_file(&planner->plan->problems,
                              instance->pod_key ? ref : pod_ref(planner->pod),
                              REASON_CONSUL_REFUSED, "Consul refused to %s", message);
            }
        }
    }
}

/* Why a pod that has met no obstacle is still not as it should be. */
static enum finding_code
last_reason(const struct pod_planner *planner)
{
    if (planner->plan->problems.count) {
        return FOUND_PROBLEM;
    }
    FOR_EACH_INSTANCE(instance, planner)
    {
        if (world_tends(planner->world, instance)) {
            return FOUND_NOTHING;
        }
    }
    return planner->pod->meta.deleting                      ? FOUND_TERMINATING
           : registration_role(planner->pod) == ROLE_LEGACY ? FOUND_NOT_SELF_REGISTERED
                                                            : FOUND_STILL_READING;
}

struct sync_plan
planner_run(const struct sync_world *world, const char *key)
{
    struct sync_plan plan = SYNC_PLAN_EMPTY;
    struct pod_planner planner = {
        .world = world,
        .pod = node_cache_pod(world->cache, key),
        .first = instance_table_of_pod(world->table, key),
        .plan = &plan,
    };

    /* Claims hold nothing in Consul, so those of a former pod of this name are simply dropped. */
    FOR_EACH_INSTANCE(instance, &planner)
    {
        sync_plan_fate(&plan, instance)->dropped =
            !instance_is_present(instance) && !instance_is_of(instance, planner.pod);
    }
    if (planner.pod) {
        planner.endpoints = sync_plan_endpoints(&plan, world, planner.pod);
        plan_registrations(&planner);
    }
    FOR_EACH_INSTANCE(instance, &planner)
    {
        if (!dict_has(&planner.wanted, instance->id) && !sync_plan_fate(&plan, instance)->dropped) {
            settle(&planner, instance);
        }
    }
    pod_health_plan(&plan, world, key, &planner.endpoints);
    report_refusals(&planner);
    if (planner.pod && !plan.reason) {
        plan.reason = last_reason(&planner);
    }

    endpoints_clear(&planner.endpoints);
    dict_clear(&planner.wanted, NULL);
    dict_clear(&planner.held_ids, NULL);
    dict_clear(&planner.held_services, NULL);
    return plan;
}
