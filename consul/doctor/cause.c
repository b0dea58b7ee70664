#include "consul/doctor/cause.h"

#include <string.h>

#include "consul/names/names.h"
#include "k8s/json/js.h"
#include "k8s/util/text.h"

enum reason
cause_of_failure(json_object *component)
{
    const char *detail = str_or(js_string(component, "detail"), "");
    return strstr(detail, "403 Forbidden") ? REASON_FORBIDDEN
           : strstr(detail, "HTTP 403")    ? REASON_CONSUL_FORBIDDEN
                                           : REASON_AGENT_FAILING;
}

enum reason
cause_of_state(const struct fleet *fleet, const struct fleet_member *member)
{
    switch (fleet_state(fleet, member)) {
    case AGENT_NODE_DOWN:
        return REASON_NODE_NOT_READY;
    case AGENT_MISSING:
    case AGENT_NOT_WANTED:
        return member->is_cluster ? REASON_NO_CLUSTER_AGENT : REASON_AGENT_MISSING;
    case AGENT_STOPPED:
        return member->is_cluster ? REASON_AGENT_FAILING : REASON_AGENT_MISSING;
    case AGENT_FAILING:
        return cause_of_failure(js_at(js_array(member->report, "failing"), 0));
    case AGENT_UNREADY:
        return REASON_AGENT_UNREADY;
    case AGENT_UNREPORTED:
        return REASON_REPORT_MISSING;
    case AGENT_UNSYNCED:
        return REASON_AGENT_NOT_SYNCED;
    case AGENT_DRY_RUN:
        return REASON_AGENT_DRY_RUN;
    default:
        return REASON_NONE;
    }
}

void
cause_ungranted_users(const struct snapshot *snapshot, const struct catalog_entry *first,
                      struct strlist *users)
{
    for (const struct catalog_entry *each = first; each; each = each->next_of_name) {
        const char *ns = str_or(each->instance->pod_ns, "");
        if (!each->gateway && !strlist_has(users, ns) &&
            !name_is_granted(each->instance->definition->name,
                             node_cache_namespace(snapshot->cache, ns))) {
            strlist_add(users, ns);
        }
    }
    strlist_sort(users);
}

char *
cause_describe_users(const struct strlist *users, const char *except)
{
    struct text text = {0};
    for (size_t i = 0; i < users->count; i++) {
        const char *ns = users->items[i];
        if (!except || !str_eq(ns, except)) {
            text_format(&text, "%s%s%s", text.length ? " and " : "",
                        *ns ? "the namespace " : "instances outside Kubernetes", ns);
        }
    }
    return text_steal(&text);
}

static bool
blame_problem(struct symptom *symptom, const struct fleet_member *member)
{
    JS_FOR_EACH (problem, js_array(member->report, "problems")) {
        const char *name = js_string(problem, "reason");
        enum reason reason = reason_find(name);
        if (js_is(problem, "object", symptom->object) &&
            (!reason || reason_severity(reason) == SEVERITY_ERROR)) {
            AUTO_FREE char *cause =
                xasprintf("%s: %s", str_or(name, "?"), str_or(js_string(problem, "message"), "?"));
            symptom_blame(symptom, cause, reason_advice(reason));
            return true;
        }
    }
    return false;
}

/* The agent's report has room for only the first few of a refused name's pods. */
static bool
blame_name(const struct snapshot *snapshot, struct symptom *symptom, const char *node,
           const struct instance *absent)
{
    const struct definition *definition = absent->definition;
    if ((!absent->plain && !snapshot_options(snapshot, node)->name_guard) ||
        name_is_granted(definition->name, node_cache_namespace(snapshot->cache, absent->pod_ns))) {
        return false;
    }
    AUTO_FREE char *key = catalog_copy_key(definition->consul_ns, definition->name);
    AUTO_STRLIST struct strlist users = {0};
    cause_ungranted_users(snapshot, dict_get(catalog_copy_names(snapshot->catalog), key), &users);
    if (!users.count || strlist_has(&users, absent->pod_ns)) {
        return false;
    }
    AUTO_FREE char *others = cause_describe_users(&users, NULL);
    AUTO_FREE char *cause = xasprintf("%s: the name %s is in use by %s",
                                      reason_name(REASON_NAME_CONFLICT), definition->name, others);
    symptom_blame(symptom, cause, reason_advice(REASON_NAME_CONFLICT));
    return true;
}

static bool
blame_agent(const struct snapshot *snapshot, struct symptom *symptom,
            const struct fleet_member *member, bool mesh)
{
    enum reason reason = cause_of_state(snapshot->fleet, member);
    if (!reason && mesh && js_length(js_array(member->report, "yielding"))) {
        reason = REASON_AGENT_YIELDING;
    }
    if (reason) {
        AUTO_FREE char *detail = fleet_detail(snapshot->fleet, member);
        AUTO_FREE char *cause = xasprintf("on %s, %s", member->name, detail);
        symptom_blame(symptom, cause, reason_advice(reason));
    }
    return reason != REASON_NONE;
}

void
cause_blame(const struct snapshot *snapshot, struct symptom *symptom, const char *node,
            const struct instance *absent)
{
    const struct fleet_member *member = fleet_node(snapshot->fleet, node);
    if ((member && blame_problem(symptom, member)) ||
        (member && blame_agent(snapshot, symptom, member, !absent || !absent->plain)) ||
        (absent && blame_name(snapshot, symptom, node, absent))) {
        return;
    }
    if (snapshot->no_leader) {
        symptom_blame(symptom, "Consul's servers have no leader",
                      reason_advice(REASON_NO_CONSUL_LEADER));
    } else if (node && member && member->report) {
        bool more = fleet_unlisted(member) > 0;
        AUTO_FREE char *cause =
            more ? xasprintf("perhaps one of the problems on %s that its report has no room for",
                             node)
                 : xasprintf("none is reported, so the agent on %s may be dead or cut off from "
                             "Kubernetes",
                             node);
        symptom_blame(symptom, cause, NULL);
    } else if (node) {
        AUTO_FREE char *cause =
            xasprintf("unknown without a NodeReport; the agent on %s may be dead", node);
        symptom_blame(symptom, cause, NULL);
    }
}
