#include "consul/sync/world.h"

#include "consul/registration/registration.h"
#include "k8s/objects/scope.h"
#include "k8s/util/text.h"

static enum namespace_scope
scope_of(const struct sync_world *world, const char *ns)
{
    return namespace_scope(ns, &world->options->allow_namespaces, &world->options->deny_namespaces);
}

bool
world_in_scope(const struct sync_world *world, const char *ns, bool mesh)
{
    return (!mesh || world->options->mesh) && scope_of(world, ns) == SCOPE_IN;
}

bool
world_pod_is_unknown(const struct sync_world *world, const struct instance *instance)
{
    return world->is_unknown &&
           world->is_unknown(world->aux, instance->pod_ns, instance->pod_name, NULL);
}

bool
world_service_is_unknown(const struct sync_world *world, const struct instance *instance)
{
    return world->is_unknown && world->is_unknown(world->aux, instance->pod_ns, instance->pod_name,
                                                  str_or(instance->service, ""));
}

bool
world_owns(const struct sync_world *world, const struct instance *instance)
{
    return instance->owner == OWNER_MESHLET ||
           (instance->owner == OWNER_CONSUL_K8S && world_in_scope(world, instance->pod_ns, true));
}

bool
world_tends(const struct sync_world *world, const struct instance *instance)
{
    return instance->owner == OWNER_OTHER
               ? instance->checks.ttl && scope_of(world, instance->pod_ns) != SCOPE_SYSTEM
               : world_owns(world, instance);
}

/* The ID alone proves nothing: any pod can be named to match someone else's instance. */
bool
world_is_self_registered(const struct instance *instance, const struct pod *pod)
{
    return pod && pod_is_addressable(pod) && registration_role(pod) == ROLE_LEGACY &&
           instance->owner == OWNER_OTHER && !instance->destination &&
           str_eq(instance->definition->address, pod->ip) &&
           str_eq(str_or(instance->pod_name, pod->meta.name), pod->meta.name) &&
           str_eq(str_or(instance->pod_ns, pod->meta.ns), pod->meta.ns);
}

const struct pod *
world_pod_of(const struct sync_world *world, const struct instance *instance)
{
    const struct pod *pod = node_cache_pod(world->cache, instance->pod_key);
    bool runs = instance->owner == OWNER_OTHER ? world_is_self_registered(instance, pod)
                                               : instance_is_of(instance, pod) && !pod->finished;
    return runs ? pod : NULL;
}

enum instance_standing
world_standing(const struct sync_world *world, const struct instance *instance)
{
    if (!instance->plain && world->yielding) {
        return STANDING_YIELDING;
    }
    if (refusals_message(instance->history.refusals, WRITE_DEFINITION)) {
        return STANDING_REFUSED;
    }
    if (!instance_is_present(instance)) {
        return world->dry_run ? STANDING_DRY_RUN : STANDING_PENDING;
    }
    return instance->state == INSTANCE_HELD ? STANDING_HELD : STANDING_REGISTERED;
}
