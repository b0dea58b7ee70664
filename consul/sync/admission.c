#include "consul/sync/admission.h"

#include "consul/names/names.h"
#include "consul/registration/budget.h"
#include "k8s/util/text.h"

/* For the pods of one namespace on this node, proxies included. */
#define MOST_INSTANCES 2500
#define MOST_BYTES ((size_t) 8 << 20)

struct pod_applicant {
    struct sync_plan *plan;
    const struct sync_world *world;
    const struct pod *pod;
    const struct registration *registration;
    char *id;
    bool reserved;
};

static const struct instance *
instance_at(const struct pod_applicant *applicant, const char *id)
{
    return sync_plan_instance(applicant->plan, applicant->world, id);
}

/* From the least hindrance to the greatest. */
enum holder {
    HOLDER_NONE, /* Or this pod. */
    HOLDER_LEAVING,
    HOLDER_OTHER_POD,
    HOLDER_SIBLING, /* Another instance of this pod, as with Services x and x-sidecar-proxy. */
    HOLDER_FOREIGN,
};

/* Another name under the same Service is only a change to make. */
static bool
is_sibling(const struct pod_applicant *applicant, const struct instance *instance,
           const struct definition *wanted)
{
    return !wanted->sidecar != !instance->destination ||
           (!instance->plain && !str_eq(wanted->name, instance->definition->name) &&
            !str_eq(applicant->registration->endpoint->service->meta.name, instance->service));
}

static enum holder
holder_of(const struct pod_applicant *applicant, const char *id, const struct definition *wanted)
{
    const struct sync_world *world = applicant->world;
    const struct instance *instance = wanted ? instance_at(applicant, id) : NULL;
    if (!instance) {
        return HOLDER_NONE;
    }
    if (!world_owns(world, instance)) {
        return HOLDER_FOREIGN;
    }
    if (instance_is_of(instance, applicant->pod)) {
        return is_sibling(applicant, instance, wanted) ? HOLDER_SIBLING : HOLDER_NONE;
    }
    /* Whatever refuses the removal of a pod's own predecessor would refuse a spare ID too, and the
     * pod would keep that for life. */
    bool is_predecessor = str_eq(instance->pod_key, applicant->pod->meta.key) &&
                          str_eq(instance->definition->name, wanted->name) &&
                          str_eq(instance->definition->consul_ns, wanted->consul_ns);
    bool is_stuck = !is_predecessor &&
                    refusals_message(instance->history.refusals, WRITE_DEFINITION | WRITE_REMOVAL);
    bool stays = world_pod_of(world, instance) || world_pod_is_unknown(world, instance) || is_stuck;
    return stays && instance->state != INSTANCE_RESERVED ? HOLDER_OTHER_POD : HOLDER_LEAVING;
}

/* The worse of the holders of the service's ID and its proxy's; and the instance that it is. */
static enum holder
holder_of_both(const struct pod_applicant *applicant, const struct instance **instance)
{
    AUTO_FREE char *proxy_id = xasprintf("%s" PROXY_SUFFIX, applicant->id);
    enum holder of_service = holder_of(applicant, applicant->id, applicant->registration->service);
    enum holder of_proxy = holder_of(applicant, proxy_id, applicant->registration->proxy);
    *instance = instance_at(applicant, of_proxy > of_service ? proxy_id : applicant->id);
    return MAX(of_service, of_proxy);
}

static void
report_holder(struct pod_applicant *applicant, enum holder holder, const struct instance *instance)
{
    AUTO_FREE char *quoted = str_quote(instance->id);
    const char *who = holder == HOLDER_SIBLING ? "another instance of this pod"
                                               : "an instance that is not meshlet's";
    problems_file(&applicant->plan->problems, pod_ref(applicant->pod), REASON_ID_IN_USE,
                  "the Consul service ID %s is held by %s; remove that, or rename the pod or the "
                  "service",
                  quoted, who);
}

/* The IDs to fall back on, from 1.  A plain ID can only meet a mesh ID that was made to look like
 * it, and none starts with _. */
static char *
spare_id(const struct pod_applicant *applicant, unsigned number)
{
    const char *id = applicant->registration->id, *ns = applicant->pod->meta.ns;
    if (!applicant->registration->proxy) {
        return number == 1 ? xasprintf("_%s", id) : xasprintf("_%u_%s", number, id);
    }
    return number == 1 ? xasprintf("%s-%s", id, ns) : xasprintf("%s-%s-%u", id, ns, number);
}

/* The spare ID under which the pod has this registration already, or NULL. */
static const char *
own_spare_id(const struct pod_applicant *applicant)
{
    const struct registration *registration = applicant->registration;
    AUTO_FREE char *first = spare_id(applicant, 1);
    for (const struct instance *each =
             instance_table_of_pod(applicant->world->table, applicant->pod->meta.key);
         each; each = each->next_of_pod) {
        bool spare = registration->proxy
                         ? str_starts(each->id, first) &&
                               str_eq(each->definition->name, registration->service->name)
                         : each->id[0] == '_' && str_ends(each->id, first);
        if (spare && !each->destination && instance_is_of(each, applicant->pod) &&
            world_owns(applicant->world, each)) {
            return each->id;
        }
    }
    return NULL;
}

static bool
choose_id(struct pod_applicant *applicant)
{
    const char *own = own_spare_id(applicant);
    if (own) {
        xreplace(&applicant->id, xstrdup(own));
    }
    const struct instance *instance;
    enum holder holder = holder_of_both(applicant, &instance);

    /* No pod can keep another out.  What a pod's first choice meets otherwise is a mistake to mend:
     * an instance of someone else's, or its own proxy. */
    bool is_mistake = holder == HOLDER_FOREIGN ||
                      (holder == HOLDER_SIBLING &&
                       (instance->destination || !str_eq(instance->id, applicant->id)));
    for (unsigned number = 1; !is_mistake && holder >= HOLDER_OTHER_POD; number++) {
        xreplace(&applicant->id, spare_id(applicant, number));
        holder = holder_of_both(applicant, &instance);
    }

    applicant->plan->waiting |= holder == HOLDER_LEAVING;
    if (is_mistake && world_in_scope(applicant->world, applicant->pod->meta.ns,
                                     applicant->registration->proxy != NULL)) {
        report_holder(applicant, holder, instance);
    }
    return holder == HOLDER_NONE;
}

static void
add_growth(const struct pod_applicant *applicant, const char *id, const struct definition *wanted,
           struct instance_usage *growth)
{
    const struct instance *known = instance_at(applicant, id);
    size_t size = budget_size_of(wanted), had = known ? known->size : 0;
    growth->count += !known;
    growth->bytes += size - MIN(size, had);
}

/* What does not grow always fits, so a namespace that is full keeps all that it has. */
static bool
namespace_has_room(struct pod_applicant *applicant)
{
    const struct registration *registration = applicant->registration;
    const struct sync_world *world = applicant->world;
    struct instance_usage growth = {0}, *earlier = &applicant->plan->growth;
    add_growth(applicant, applicant->id, registration->service, &growth);
    if (registration->proxy) {
        AUTO_FREE char *id = xasprintf("%s" PROXY_SUFFIX, applicant->id);
        add_growth(applicant, id, registration->proxy, &growth);
    }

    /* "meshlet plan" puts every node's pods in one table. */
    struct instance_usage usage = instance_table_usage(world->table, applicant->pod->meta.ns);
    if (world->server_cache &&
        ((growth.count && usage.count + earlier->count + growth.count > MOST_INSTANCES) ||
         (growth.bytes && usage.bytes + earlier->bytes + growth.bytes > MOST_BYTES))) {
        problems_file(&applicant->plan->problems, pod_ref(applicant->pod), REASON_OVER_BUDGET,
                      "the pods of its namespace on this node would pass the limit of %d instances "
                      "or %zu MiB of registrations",
                      MOST_INSTANCES, MOST_BYTES >> 20);
        sync_plan_wake(applicant->plan, world->now + world->resync);
        return false;
    }
    earlier->count += growth.count;
    earlier->bytes += growth.bytes;
    return true;
}

/* Keeps the pod's place in line for its ID while a server is asked. */
static void
reserve(struct pod_applicant *applicant)
{
    struct instance *wanted =
        instance_create(applicant->id, applicant->registration->service, NULL, NULL);
    wanted->state = INSTANCE_RESERVED;
    applicant->reserved = sync_plan_claim(applicant->plan, applicant->world, wanted)->claim != NULL;
}

static void
ask(struct pod_applicant *applicant, enum agent_call_type type, const char *subject,
    const char *consul_ns)
{
    sync_plan_offer(applicant->plan, applicant->world, RANK_READ,
                    agent_call_make(type, applicant->id, subject, consul_ns));
}

static struct name_verdict
ask_for_name(const struct pod_applicant *applicant, bool in_force)
{
    const struct registration *registration = applicant->registration;
    const struct service *through = registration->endpoint->service;
    return name_guard_ask(&applicant->world->names,
                          &(struct name_claim){
                              .name = registration->service->name,
                              .consul_ns = registration->service->consul_ns,
                              .purpose = NAME_FOR_INSTANCES,
                              .owner = service_ref(through),
                              .created = through->meta.created,
                              .in_force = in_force,
                          });
}

/* A name that needs no leave is still put on record. */
static bool
name_is_allowed(struct pod_applicant *applicant, bool guarded)
{
    struct name_verdict verdict = ask_for_name(applicant, !guarded);
    if (verdict.reason) {
        problems_file(&applicant->plan->problems, pod_ref(applicant->pod), verdict.reason, "%s",
                      verdict.message);
    }
    if (verdict.answer == NAME_WAITING) {
        reserve(applicant);
    }
    return verdict.answer == NAME_ALLOWED;
}

static bool
gateway_is_there(struct pod_applicant *applicant)
{
    const struct sync_world *world = applicant->world;
    const char *upstream = applicant->registration->gateway_upstream;
    if (!world->server_cache || !upstream) {
        return true;
    }

    struct cached_gateway gateway = server_cache_gateway(world->server_cache);
    if (gateway.read_at && world->now < gateway.read_at + world->resync) {
        sync_plan_wake(applicant->plan, gateway.read_at + world->resync);
    } else {
        ask(applicant, CALL_READ_PROXY_DEFAULTS, "proxy-defaults", NULL);
    }
    if (!gateway.read_at) {
        reserve(applicant);
    } else if (gateway.missing) {
        AUTO_FREE char *quoted = str_quote(upstream);
        problems_file(&applicant->plan->problems, pod_ref(applicant->pod), REASON_INVALID_UPSTREAM,
                      "the upstream %s names a datacenter, so the config entry "
                      "proxy-defaults/global needs MeshGateway.Mode \"local\" or \"remote\"",
                      quoted);
    }
    return gateway.read_at && !gateway.missing;
}

static bool
admit(struct pod_applicant *applicant)
{
    const struct sync_world *world = applicant->world;
    const struct definition *service = applicant->registration->service;
    bool mesh = applicant->registration->proxy != NULL;
    if (!choose_id(applicant) || applicant->pod->meta.deleting) {
        return false;
    }

    const struct instance *known = instance_at(applicant, applicant->id);
    bool had = known && instance_was_registered(known);
    bool new_use = !had || !str_eq(known->definition->name, service->name);
    if (!new_use && str_eq(known->definition->consul_ns, service->consul_ns)) {
        ask_for_name(applicant, true); /* Only to have it on record: no answer takes it away. */
    }
    if (had ? world->no_rewrites
            : (world->no_adding || !world_in_scope(world, applicant->pod->meta.ns, mesh))) {
        return false;
    }
    if (had && !str_eq(known->definition->consul_ns, service->consul_ns)) {
        return false; /* Moving it would take a deregistration, which no setting may cause. */
    }

    bool guarded = !mesh || world->options->name_guard || name_is_reserved(service->name);
    return namespace_has_room(applicant) && gateway_is_there(applicant) &&
           (!new_use || name_is_allowed(applicant, guarded));
}

enum admission
admission_decide(struct sync_plan *plan, const struct sync_world *world, const struct pod *pod,
                 const struct registration *registration, char **id)
{
    struct pod_applicant applicant = {plan, world, pod, registration, xstrdup(registration->id),
                                      false};
    bool granted = admit(&applicant);
    *id = applicant.id;
    return granted              ? ADMISSION_GRANTED
           : applicant.reserved ? ADMISSION_RESERVED
                                : ADMISSION_WITHHELD;
}
