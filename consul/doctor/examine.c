#include "consul/doctor/examine.h"

#include <stdlib.h>

#include "consul/doctor/cause.h"
#include "consul/doctor/examine-pods.h"
#include "consul/doctor/examine-services.h"
#include "k8s/json/js.h"
#include "k8s/util/scalar.h"
#include "k8s/util/text.h"

#define TOKEN_NOTICE SECONDS(7 * 24 * 3600)

static struct object_ref
member_ref(const struct fleet_member *member)
{
    return (struct object_ref){.kind = member->is_cluster ? "NodeReport" : "Node",
                               .name = member->name};
}

static void
examine_token(const struct snapshot *snapshot, struct symptoms *symptoms, struct object_ref ref,
              const char *whose, int64_t expires)
{
    if (expires && expires - snapshot->wall < TOKEN_NOTICE) {
        AUTO_FREE char *when = scalar_format_time(expires);
        symptoms_add(symptoms, ref, REASON_TOKEN_EXPIRING, "%s %s at %s", whose,
                     expires > snapshot->wall ? "expires" : "expired", when);
    }
}

/* A node without an agent is nobody's concern until it has a pod to register. */
static void
examine_agent(const struct snapshot *snapshot, struct symptoms *symptoms,
              const struct fleet_member *member, bool needed)
{
    enum reason reason = cause_of_state(snapshot->fleet, member);
    bool absent = reason == REASON_NODE_NOT_READY || reason == REASON_AGENT_MISSING;
    if (fleet_state(snapshot->fleet, member) == AGENT_FAILING) {
        JS_FOR_EACH (component, js_array(member->report, "failing")) {
            symptoms_add(symptoms, member_ref(member), cause_of_failure(component),
                         "%s is failing: %s", str_or(js_string(component, "name"), "?"),
                         str_or(js_string(component, "detail"), "?"));
        }
    } else if (reason && (needed || !absent)) {
        AUTO_FREE char *detail = fleet_detail(snapshot->fleet, member);
        symptoms_add(symptoms, member_ref(member), reason, "%s", detail);
    }

    int64_t expires = 0;
    if (!absent && scalar_time(js_string(member->report, "consul.tokenExpires"), &expires)) {
        examine_token(snapshot, symptoms, member_ref(member), "the agent's Consul token", expires);
    }
}

/* A report may be some seconds behind, or its agent dead. */
static bool
is_current(const struct snapshot *snapshot, const char *object)
{
    AUTO_STRLIST struct strlist parts = {0};
    strlist_split(&parts, object, '/');
    if (parts.count != 3) {
        return !snapshot->spec.namespaces->count;
    }
    const char *pod = str_after(object, "Pod/");
    return snapshot_covers(snapshot, parts.items[1]) &&
           (!pod || !snapshot->complete[SNAPSHOT_PODS] || node_cache_pod(snapshot->cache, pod) ||
            snapshot_is_unknown(snapshot, parts.items[1], parts.items[2], NULL));
}

static void
take_problems(const struct snapshot *snapshot, struct symptoms *symptoms,
              const struct fleet_member *member)
{
    JS_FOR_EACH (problem, js_array(member->report, "problems")) {
        const char *object = str_or(js_string(problem, "object"), "?");
        if (is_current(snapshot, object)) {
            symptoms_add_reported(symptoms, object, str_or(js_string(problem, "reason"), "Unknown"),
                                  str_or(js_string(problem, "message"), ""));
        }
    }
}

static void
examine_agents(const struct snapshot *snapshot, struct symptoms *symptoms,
               const struct dict *busy_nodes, struct strlist *skipped)
{
    int64_t unlisted = 0;
    DICT_FOR_EACH (entry, fleet_members(snapshot->fleet)) {
        const struct fleet_member *member = entry->value;
        bool needed = member->is_cluster || dict_has(busy_nodes, member->name);
        if (needed || !snapshot->spec.namespaces->count) {
            examine_agent(snapshot, symptoms, member, needed || !snapshot_can_plan(snapshot));
        }
        take_problems(snapshot, symptoms, member);
        unlisted += needed || !snapshot->spec.namespaces->count ? fleet_unlisted(member) : 0;
    }
    if (unlisted) {
        strlist_take(skipped, xasprintf("%lld problems that the agents' reports have no room for: "
                                        "\"meshlet status\" on a node lists all of its own",
                                        (long long) unlisted));
    }
}

/* One user without a grant is the name's holder. */
static void
examine_name(const struct snapshot *snapshot, struct symptoms *symptoms,
             const struct catalog_entry *first)
{
    AUTO_STRLIST struct strlist users = {0};
    cause_ungranted_users(snapshot, first, &users);
    for (const struct catalog_entry *each = first; users.count > 1 && each;
         each = each->next_of_name) {
        const struct instance *instance = each->instance;
        if (instance->owner == OWNER_MESHLET && !instance->destination && instance->service &&
            strlist_has(&users, instance->pod_ns) && snapshot_covers(snapshot, instance->pod_ns) &&
            snapshot_is_local(snapshot, each)) {
            AUTO_FREE char *others = cause_describe_users(&users, instance->pod_ns);
            struct object_ref ref = {"v1", "Service", instance->pod_ns, instance->service, NULL};
            symptoms_add(symptoms, ref, REASON_NAME_SHARED, "its Consul name %s is also used by %s",
                         instance->definition->name, others);
        }
    }
}

void
examine_snapshot(const struct snapshot *snapshot, struct symptoms *symptoms,
                 struct strlist *skipped)
{
    struct object_ref servers = {.kind = "Consul", .name = "servers"};
    if (snapshot->no_leader) {
        symptoms_add(symptoms, servers, REASON_NO_CONSUL_LEADER, "Consul's servers have no leader");
    }
    examine_token(snapshot, symptoms, (struct object_ref){.kind = "Consul", .name = "token"},
                  "the Consul token in these settings", snapshot->token_expires);

    struct pod_tally tally = {0};
    examine_pods(snapshot, symptoms, &tally, skipped);
    examine_services(snapshot, symptoms, &tally);
    if (snapshot->catalog && snapshot->complete[SNAPSHOT_NAMESPACES]) {
        DICT_FOR_EACH (entry, catalog_copy_names(snapshot->catalog)) {
            examine_name(snapshot, symptoms, entry->value);
        }
    }
    examine_agents(snapshot, symptoms, &tally.busy_nodes, skipped);
    pod_tally_clear(&tally);
}
