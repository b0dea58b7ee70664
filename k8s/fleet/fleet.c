#include "k8s/fleet/fleet.h"

#include <stdlib.h>
#include <string.h>

#include "k8s/json/js.h"
#include "k8s/objects/view.h"
#include "k8s/util/text.h"

/* A pod with meshlet's label.  Anyone can make one, so it counts only once the reports are in. */
struct labelled_pod {
    char *ns, *name, *node; /* 'node' is NULL for a cluster agent. */
    char *trouble;
    bool leaving;
};

struct fleet {
    struct labelled_pod *pods;
    size_t n_pods;
    struct dict namespaces; /* Those that the reports name as their agents'. */
    struct dict members;    /* A node by its name; a cluster agent by "/" and its name. */
    bool complete[N_FLEET_SOURCES];
    bool has_node_pods; /* Node agents run as pods here, so each node should have one. */
    char *version;      /* The commonest. */
    json_object *any_report;
};

struct fleet *
fleet_create(void)
{
    return xcalloc(1, sizeof(struct fleet));
}

static void
member_destroy(void *value)
{
    struct fleet_member *member = value;
    free(member->name);
    strlist_clear(&member->addresses);
    free(member->pod);
    free(member->pod_trouble);
    json_object_put(member->report);
    json_object_put(member->configuration);
    free(member);
}

void
fleet_destroy(struct fleet *fleet)
{
    if (fleet) {
        dict_clear(&fleet->members, member_destroy);
        for (size_t i = 0; i < fleet->n_pods; i++) {
            struct labelled_pod *pod = &fleet->pods[i];
            free(pod->ns);
            free(pod->name);
            free(pod->node);
            free(pod->trouble);
        }
        free(fleet->pods);
        dict_clear(&fleet->namespaces, NULL);
        free(fleet->version);
        free(fleet);
    }
}

/* Reading. */

static struct fleet_member *
open_member(struct fleet *fleet, const char *name, bool is_cluster)
{
    AUTO_FREE char *key = xasprintf("%s%s", is_cluster ? "/" : "", name);
    struct fleet_member *member = dict_get(&fleet->members, key);
    if (!member) {
        member = xmalloc(sizeof *member);
        *member = (struct fleet_member){.name = xstrdup(name), .is_cluster = is_cluster};
        dict_put(&fleet->members, key, member);
    }
    return member;
}

static json_object *
ready_condition(json_object *object)
{
    return js_find(js_array(object, "status.conditions"), "type", "Ready");
}

static void
add_node(struct fleet_member *member, json_object *node)
{
    member->has_node = true;
    member->node_down = ready_condition(node) && !js_is(ready_condition(node), "status", "True");
    member->node_set_apart = js_is(node, "status.nodeInfo.operatingSystem", "windows");
    JS_FOR_EACH (taint, js_array(node, "spec.taints")) {
        member->node_set_apart |= !js_is(taint, "effect", "PreferNoSchedule") &&
                                  !str_starts(js_string(taint, "key"), "node.kubernetes.io/");
    }
    JS_FOR_EACH (address, js_array(node, "status.addresses")) {
        strlist_add_new(&member->addresses, str_or(js_string(address, "address"), ""));
    }
}

static const char *
trouble_of(json_object *pod)
{
    if (js_is(ready_condition(pod), "status", "True")) {
        return NULL;
    }
    JS_FOR_EACH (container, js_array(pod, "status.containerStatuses")) {
        const char *reason = str_or(js_string(container, "state.waiting.reason"),
                                    js_string(container, "state.terminated.reason"));
        if (reason) {
            return reason;
        }
    }
    const char *phase = str_or(js_string(pod, "status.phase"), "Pending");
    return str_eq(phase, "Running") ? "" : phase;
}

static void
add_pod(struct fleet *fleet, json_object *pod, const char *name)
{
    json_object *labels = js_object(pod, "metadata.labels");
    const char *component = js_string(js_field(labels, "app.kubernetes.io/component"), "");
    const char *node = js_string(pod, "spec.nodeName");
    bool is_cluster = str_eq(component, "cluster");
    bool leaving = js_get(pod, "metadata.deletionTimestamp") != NULL;
    if (is_cluster ? leaving || js_is(pod, "status.phase", "Failed")
                   : !str_eq(str_or(component, "agent"), "agent") || str_empty(node)) {
        return;
    }
    fleet->pods = xgrow(fleet->pods, fleet->n_pods, sizeof *fleet->pods);
    fleet->pods[fleet->n_pods++] = (struct labelled_pod){
        .ns = xstrdup(str_or(js_string(pod, "metadata.namespace"), "")),
        .name = xstrdup(name),
        .node = is_cluster ? NULL : xstrdup(node),
        .trouble = xstrdup_or_null(trouble_of(pod)),
        .leaving = leaving,
    };
}

static void
place_pod(struct fleet *fleet, const struct labelled_pod *pod)
{
    if (dict_count(&fleet->namespaces) && !dict_has(&fleet->namespaces, pod->ns)) {
        return;
    }
    fleet->has_node_pods |= pod->node != NULL;

    /* During an update a node may have two, and the better one counts. */
    struct fleet_member *member = open_member(fleet, str_or(pod->node, pod->name), !pod->node);
    if (!member->pod || member->pod_leaving || (member->pod_trouble && !pod->leaving)) {
        xreplace(&member->pod, object_key(pod->ns, pod->name));
        xreplace(&member->pod_trouble, xstrdup_or_null(pod->trouble));
        member->pod_leaving = pod->leaving;
    }
}

static void
keep(json_object **slot, json_object *value)
{
    json_object_put(*slot);
    *slot = json_object_get(value);
}

void
fleet_add(struct fleet *fleet, enum fleet_source source, json_object *object)
{
    const char *name = str_or(js_string(object, "metadata.name"), "");
    if (source == FLEET_NODES) {
        add_node(open_member(fleet, name, false), object);
    } else if (source == FLEET_PODS) {
        add_pod(fleet, object, name);
    } else if (source == FLEET_REPORTS) {
        const char *ns = js_string(object, "status.namespace");
        if (ns) {
            dict_put(&fleet->namespaces, ns, NULL);
        }
        fleet->has_node_pods |=
            js_bool(object, "status.inPod", false) && !js_is(object, "status.role", "cluster");
        keep(&open_member(fleet, name, js_is(object, "status.role", "cluster"))->report,
             js_object(object, "status"));
    } else {
        keep(&open_member(fleet, name, false)->configuration, js_object(object, "spec.settings"));
    }
}

void
fleet_set_complete(struct fleet *fleet, enum fleet_source source)
{
    fleet->complete[source] = true;
}

bool
fleet_is_complete(const struct fleet *fleet, enum fleet_source source)
{
    return fleet->complete[source];
}

static bool
is_gone(const struct fleet *fleet, const struct fleet_member *member)
{
    return member->is_cluster
               ? fleet->complete[FLEET_PODS] && !member->pod && js_string(member->report, "pod")
               : fleet->complete[FLEET_NODES] && !member->has_node;
}

/* Only where agents are pods: elsewhere a dead one's report stays, and none says nothing. */
static bool
lacks_cluster_agent(const struct fleet *fleet)
{
    bool needed = false;
    DICT_FOR_EACH (entry, &fleet->members) {
        const struct fleet_member *member = entry->value;
        if (member->is_cluster || (member->pod && js_is(member->report, "role", "all"))) {
            return false;
        }
        needed |= js_is(member->report, "role", "node");
    }
    return needed && fleet->has_node_pods && fleet->complete[FLEET_PODS];
}

void
fleet_settle(struct fleet *fleet)
{
    for (size_t i = 0; i < fleet->n_pods; i++) {
        place_pod(fleet, &fleet->pods[i]);
    }

    struct dict versions = {0};
    size_t most = 0;
    DICT_FOR_EACH (entry, &fleet->members) {
        const struct fleet_member *member = entry->value;
        const char *version = js_string(member->report, "version");
        if (is_gone(fleet, member)) {
            member_destroy(dict_remove(&fleet->members, entry->key));
        } else if (version) {
            fleet->any_report =
                fleet->any_report || member->is_cluster ? fleet->any_report : member->report;
            if (!dict_has(&versions, version)) {
                dict_put(&versions, version, NULL);
            }
            size_t count = ++dict_find(&versions, version)->size;
            if (count > most || (count == most && strverscmp(version, fleet->version) > 0)) {
                most = count;
                xreplace(&fleet->version, xstrdup(version));
            }
        }
    }
    dict_clear(&versions, NULL);
    if (lacks_cluster_agent(fleet)) {
        open_member(fleet, "cluster", true);
    }
}

/* Judging. */

const struct dict *
fleet_members(const struct fleet *fleet)
{
    return &fleet->members;
}

const struct fleet_member *
fleet_node(const struct fleet *fleet, const char *name)
{
    return dict_get(&fleet->members, name);
}

json_object *
fleet_any_report(const struct fleet *fleet)
{
    return fleet->any_report;
}

/* Bounded, so that the counts of all reports can be added up. */
int64_t
fleet_unlisted(const struct fleet_member *member)
{
    int64_t count = MIN(js_int(member->report, "problemCount", 0), INT32_MAX);
    int64_t listed = (int64_t) js_length(js_array(member->report, "problems"));
    return MAX(count, listed) - listed;
}

static bool
lacks_agent(const struct fleet *fleet, const struct fleet_member *member)
{
    if (member->is_cluster || member->pod) {
        return !member->pod && !member->report;
    }
    bool on_host = !js_bool(member->report, "inPod", true);
    return fleet->has_node_pods ? fleet->complete[FLEET_PODS] && !on_host
                                : !member->report && fleet->complete[FLEET_REPORTS];
}

enum agent_state
fleet_state(const struct fleet *fleet, const struct fleet_member *member)
{
    json_object *report = member->report;
    if (member->node_down) {
        return AGENT_NODE_DOWN;
    }
    if (lacks_agent(fleet, member)) {
        return member->node_set_apart && !report ? AGENT_NOT_WANTED : AGENT_MISSING;
    }
    if (!member->pod && js_bool(report, "stopped", false)) {
        return AGENT_STOPPED;
    }

    /* One that runs but is unready has said why; one that does not run may have said anything. */
    if (!str_empty(member->pod_trouble)) {
        return AGENT_UNREADY;
    }
    if (report && !js_bool(report, "healthy", false)) {
        return AGENT_FAILING;
    }
    if (member->pod_trouble) {
        return AGENT_UNREADY;
    }
    if (!report) {
        return member->pod && fleet->complete[FLEET_REPORTS] ? AGENT_UNREPORTED : AGENT_UNKNOWN;
    }
    return js_bool(report, "dryRun", false)            ? AGENT_DRY_RUN
           : !js_bool(report, "synced", false)         ? AGENT_UNSYNCED
           : !js_is(report, "version", fleet->version) ? AGENT_OTHER_VERSION
           : !member->pod                              ? AGENT_UNVERIFIED
                                                       : AGENT_WELL;
}

static char *
describe_components(json_object *components, const char *state)
{
    struct text text = {0};
    JS_FOR_EACH (component, components) {
        text_format(&text, "%s%s is %s: %s", text.length ? "; " : "",
                    str_or(js_string(component, "name"), "?"), state,
                    str_or(js_string(component, "detail"), "?"));
    }
    return text_steal(&text);
}

char *
fleet_detail(const struct fleet *fleet, const struct fleet_member *member)
{
    switch (fleet_state(fleet, member)) {
    case AGENT_NODE_DOWN:
        return xstrdup("the Node is not ready");
    case AGENT_MISSING:
        return xstrdup(member->is_cluster     ? "no agent runs the cluster-wide jobs"
                       : fleet->has_node_pods ? "no meshlet pod runs here"
                                              : "no agent has reported from here");
    case AGENT_STOPPED:
        return xasprintf("the agent was stopped at %s; start it, or delete its NodeReport",
                         str_or(js_string(member->report, "changed"), "?"));
    case AGENT_FAILING:
        return describe_components(js_array(member->report, "failing"), "failing");
    case AGENT_UNREADY:
        return xasprintf("the agent's pod %s is not ready%s%s", member->pod,
                         *member->pod_trouble ? ": " : "", member->pod_trouble);
    case AGENT_UNREPORTED:
        return xasprintf("the agent's pod %s keeps no NodeReport", member->pod);
    case AGENT_UNSYNCED:
        return xstrdup("the agent has not finished syncing");
    case AGENT_DRY_RUN:
        return xstrdup("sync.dry_run is on");
    case AGENT_OTHER_VERSION:
        return xasprintf("it runs %s, and most run %s",
                         str_or(js_string(member->report, "version"), "?"),
                         str_or(fleet->version, "?"));
    case AGENT_UNKNOWN:
        return xstrdup(member->pod ? "the agent's pod is ready" : "");
    case AGENT_NOT_WANTED:
        return xstrdup("the Node is tainted, or runs Windows");
    default:
        return describe_components(js_array(member->report, "yielding"), "yielding");
    }
}

/* Showing. */

static void
add_row(json_object *rows, const struct fleet *fleet, const struct fleet_member *member)
{
    static const char *const words[] = {
        [AGENT_NODE_DOWN] = "down",
        [AGENT_MISSING] = "missing",
        [AGENT_STOPPED] = "stopped",
        [AGENT_FAILING] = "failing",
        [AGENT_UNREADY] = "unready",
        [AGENT_UNREPORTED] = "unreported",
        [AGENT_UNSYNCED] = "unsynced",
        [AGENT_DRY_RUN] = "dry-run",
        [AGENT_OTHER_VERSION] = "skewed",
        [AGENT_UNKNOWN] = "unknown",
        [AGENT_NOT_WANTED] = "none",
        [AGENT_UNVERIFIED] = "unverified",
        [AGENT_WELL] = "ok",
    };
    json_object *row = js_append_object(rows);
    AUTO_FREE char *detail = fleet_detail(fleet, member);
    js_set_string(row, "name", member->name);
    js_set_string(row, "role", member->is_cluster ? "cluster" : js_string(member->report, "role"));
    js_set_string(row, "state", words[fleet_state(fleet, member)]);
    js_set_string(row, "detail", detail);
    js_set_string(row, "version", js_string(member->report, "version"));
    js_set(row, "instances", json_object_get(js_get(member->report, "counts.instances")));
    js_set(row, "problems", json_object_get(js_get(member->report, "problemCount")));
}

static bool
is_in_namespace(const char *object, const char *ns)
{
    const char *rest = str_after(str_or(strchr(object, '/'), "/") + 1, ns);
    return rest && *rest == '/';
}

/* Several nodes may report one problem, as of a Service.  'seen' has those that are there. */
static void
add_problems(json_object *groups, struct dict *seen, const struct fleet_member *member,
             const char *ns)
{
    JS_FOR_EACH (problem, js_array(member->report, "problems")) {
        const char *object = str_or(js_string(problem, "object"), "");
        const char *reason = str_or(js_string(problem, "reason"), "");
        if (dict_has(seen, js_dump(problem)) || (ns && !is_in_namespace(object, ns))) {
            continue;
        }
        dict_put(seen, js_dump(problem), NULL);

        json_object *group = js_find(groups, "reason", reason);
        group = group ? group : js_append_object(groups);
        js_set_string(group, "reason", reason);
        js_set_int(group, "count", js_int(group, "count", 0) + 1);
        json_object *item = js_append_object(js_ensure_array(group, "items"));
        js_set_string(item, "object", object);
        js_set_string(item, "message", js_string(problem, "message"));
        js_set_string(item, "node", member->name);
    }
}

/* A lease outlives its holder by seconds, and that holder's report for good.  Of two claims, the
 * later one counts. */
static void
add_leases(struct dict *holders, const struct fleet_member *member, enum agent_state state)
{
    if (state <= AGENT_STOPPED || !str_empty(member->pod_trouble)) {
        return;
    }
    JS_FOR_EACH (lease, js_array(member->report, "leases")) {
        const char *name = str_or(js_string(lease, ""), "");
        const struct fleet_member *other = dict_get(holders, name);
        if (!other || str_cmp(js_string(other->report, "changed"),
                              js_string(member->report, "changed")) < 0) {
            dict_put(holders, name, (void *) member);
        }
    }
}

static void
put_leases(json_object *leases, const struct dict *holders)
{
    AUTO_STRLIST struct strlist names = {0};
    dict_keys(holders, &names);
    for (size_t i = 0; i < names.count; i++) {
        const struct fleet_member *holder = dict_get(holders, names.items[i]);
        json_object *item = js_append_object(leases);
        js_set_string(item, "name", names.items[i]);
        js_set_string(item, "holder", holder->name);
    }
}

json_object *
fleet_to_json(const struct fleet *fleet, const char *ns)
{
    json_object *out = json_object_new_object();
    /* A ready pod has synced once, and says nothing of the present. */
    bool known = fleet->version != NULL;
    js_set_bool(out, "healthy", known);
    js_set_bool(out, "known", known);
    js_set_string(out, "version", fleet->version);
    json_object *rows = js_ensure_array(out, "nodes"), *groups = js_ensure_array(out, "problems");

    AUTO_STRLIST struct strlist keys = {0};
    dict_keys(&fleet->members, &keys);
    struct dict seen = {0}, holders = {0};
    int64_t unlisted = 0;
    for (enum agent_state state = 0; state <= AGENT_WELL; state++) {
        for (size_t i = 0; i < keys.count; i++) {
            const struct fleet_member *member = dict_get(&fleet->members, keys.items[i]);
            if (fleet_state(fleet, member) != state) {
                continue;
            }
            add_row(rows, fleet, member);
            add_problems(groups, &seen, member, ns);
            add_leases(&holders, member, state);
            unlisted += fleet_unlisted(member);
            if (state <= AGENT_UNREADY) {
                js_set_bool(out, "healthy", false);
                js_set_bool(out, "known", true);
            }
        }
    }
    js_set_int(out, "problems_unlisted", unlisted);
    put_leases(js_ensure_array(out, "leases"), &holders);
    dict_clear(&seen, NULL);
    dict_clear(&holders, NULL);
    return out;
}
