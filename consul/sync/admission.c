#include "consul/sync/admission.h"

#include "consul/names/names.h"
#include "k8s/util/text.h"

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
    bool stays = world_pod_of(world, instance) || world_pod_is_unknown(world, instance);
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
    AUTO_FREE char *who = holder == HOLDER_OTHER_POD ? xasprintf("pod %s", instance->pod_key)
                          : holder == HOLDER_SIBLING ? xstrdup("another instance of this pod")
                                                     : xstrdup("an instance that is not meshlet's");
    problems_file(&applicant->plan->problems, pod_ref(applicant->pod), REASON_ID_IN_USE,
                  "the Consul service ID %s is held by %s; remove that, or rename the pod or the "
                  "service",
                  quoted, who);
}

static bool
choose_id(struct pod_applicant *applicant)
{
    const struct registration *registration = applicant->registration;
    const struct pod *pod = applicant->pod;
    const struct instance *instance;

    /* A plain ID can only meet a mesh ID that was made to look like it, and none starts with _. */
    AUTO_FREE char *other = registration->proxy ? xasprintf("%s-%s", registration->id, pod->meta.ns)
                                                : xasprintf("_%s", registration->id);
    const struct instance *ours = instance_at(applicant, other);
    bool has_other = ours && instance_is_of(ours, pod) &&
                     (ours->plain || str_eq(ours->definition->name, registration->service->name));
    if (has_other || holder_of_both(applicant, &instance) == HOLDER_OTHER_POD) {
        xreplace(&applicant->id, STEAL(other));
    }

    enum holder holder = holder_of_both(applicant, &instance);
    applicant->plan->waiting |= holder == HOLDER_LEAVING || holder == HOLDER_OTHER_POD;
    if (holder >= HOLDER_OTHER_POD &&
        world_in_scope(applicant->world, pod->meta.ns, registration->proxy != NULL)) {
        report_holder(applicant, holder, instance);
    }
    return holder == HOLDER_NONE;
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
    return gateway_is_there(applicant) && (!new_use || name_is_allowed(applicant, guarded));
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
