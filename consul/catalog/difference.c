#include "consul/catalog/difference.h"

#include "k8s/util/text.h"

static bool
is_ours(const struct comparison *comparison, const struct instance *instance)
{
    return world_tends(&comparison->agent, instance) &&
           (instance->plain || !comparison->agent.yielding);
}

static enum difference_kind
compare(const struct node_copy *catalog, const struct instance *local)
{
    const struct instance *listed = dict_get(node_copy_listed(catalog), local->id);
    if (!listed) {
        return DIFFERENCE_MISSING;
    }
    if (!str_eq(listed->pod_uid, local->pod_uid) ||
        !str_eq(listed->definition->name, local->definition->name) ||
        !str_eq(listed->definition->address, local->definition->address) ||
        listed->definition->port != local->definition->port) {
        return DIFFERENCE_ELSEWHERE;
    }
    struct check_summary checks = node_copy_checks(catalog, local->id);
    if (local->checks.ttl && (!checks.has_own || checks.own_passing != local->checks.passing)) {
        return DIFFERENCE_HEALTH;
    }

    /* How the two APIs spell a proxy varies with Consul's version. */
    bool comparable = !local->destination && !local->partial && !listed->partial;
    return comparable && listed->core != local->core ? DIFFERENCE_DEFINITION : DIFFERENCE_NONE;
}

static const struct instance *
on_agent(const struct comparison *comparison, const char *id)
{
    const struct instance *local = instance_table_get(comparison->agent.table, id);
    return local && instance_is_present(local) ? local : NULL;
}

bool
difference_should_be_found(const struct comparison *comparison, const struct instance *instance)
{
    const struct instance *service =
        on_agent(comparison, str_or(instance->destination, instance->id));
    return service && service->checks.passing && is_ours(comparison, instance) &&
           world_pod_of(&comparison->agent, instance);
}

struct difference
difference_of(const struct comparison *comparison, const char *id)
{
    const struct instance *local = on_agent(comparison, id);
    if (local) {
        bool ours = is_ours(comparison, local);
        return (struct difference){ours ? compare(comparison->catalog, local) : DIFFERENCE_NONE,
                                   local};
    }

    /* What the servers hide from us the agent hides too, and most likely has while its pod lives.
     */
    const struct instance *listed = dict_get(node_copy_listed(comparison->catalog), id);
    const struct instance *hidden = dict_get(node_copy_hidden(comparison->catalog), id);
    if (hidden && !world_pod_of(&comparison->agent, hidden)) {
        listed = hidden;
    }
    return listed && is_ours(comparison, listed) ? (struct difference){DIFFERENCE_LEFTOVER, listed}
                                                 : (struct difference){0};
}

size_t
difference_visit(const struct comparison *comparison, void (*visit)(void *aux, struct difference),
                 void *aux)
{
    const struct dict *sides[] = {instance_table_all(comparison->agent.table),
                                  node_copy_listed(comparison->catalog),
                                  node_copy_hidden(comparison->catalog)};
    size_t count = 0;
    for (size_t i = 0; i < ARRAY_SIZE(sides); i++) {
        DICT_FOR_EACH (entry, sides[i]) {
            if ((on_agent(comparison, entry->key) != NULL) != (i == 0)) {
                continue; /* Each ID is looked at from one side. */
            }
            struct difference difference = difference_of(comparison, entry->key);
            count += difference.kind != DIFFERENCE_NONE;
            if (difference.kind && visit) {
                visit(aux, difference);
            }
        }
    }
    return count;
}

char *
difference_describe(struct difference difference)
{
    const char *id = difference.instance->id;
    switch (difference.kind) {
    case DIFFERENCE_MISSING:
        return xasprintf("the catalog lacks %s", id);
    case DIFFERENCE_ELSEWHERE:
        return xasprintf("the catalog has %s with a former pod, name, address or port", id);
    case DIFFERENCE_DEFINITION:
        return xasprintf("the catalog has %s with former tags, Meta or weights", id);
    case DIFFERENCE_HEALTH:
        return xasprintf("the catalog does not show %s as %s", id,
                         difference.instance->checks.passing ? "passing" : "critical");
    case DIFFERENCE_LEFTOVER:
        return xasprintf("the catalog still has %s", id);
    case DIFFERENCE_NONE:
        break;
    }
    return xasprintf("the catalog has %s", id);
}
