#include "tests/unit/consul/sync/rig.h"

#include <stdlib.h>
#include <string.h>

#include "consul/api/outcome.h"
#include "consul/sync/pod-health.h"
#include "k8s/util/scalar.h"

static bool
is_unknown(void *aux, const char *ns UNUSED, const char *pod, const char *service)
{
    const struct node *node = aux;
    return node->unknown && str_eq(node->unknown, service ? service : pod);
}

static struct name_verdict
ask_for_name(void *aux, const struct name_claim *claim)
{
    struct node *node = aux;
    text_clear(&node->claim);
    text_format(&node->claim, "%s through %s/%s%s", claim->name, claim->owner.ns, claim->owner.name,
                claim->in_force ? ", in force" : "");
    return claim->in_force ? (struct name_verdict){.answer = NAME_ALLOWED} : node->verdict;
}

struct node *
node_create(void)
{
    struct node *node = xcalloc(1, sizeof *node);
    node->cache = node_cache_create();
    node->table = instance_table_create();
    node->server_cache = server_cache_create();
    node->options = (struct sync_options){
        .check_ttl = DEFAULT_CHECK_TTL, .mesh = true, .plain_tag = "k8s", .metrics_port = 20200};
    strlist_add(&node->options.allow_namespaces, "*");
    node->world = (struct sync_world){
        .cache = node->cache,
        .options = &node->options,
        .table = node->table,
        .server_cache = node->server_cache,
        .names = {ask_for_name, node},
        .now = SECONDS(1000),
        .resync = SECONDS(10),
        .is_unknown = is_unknown,
        .aux = node,
    };
    node->services = json_object_new_object();
    node->checks = json_object_new_object();
    node->proxy_defaults = "[]";
    node->verdict.answer = NAME_ALLOWED;
    return node;
}

void
node_destroy(struct node **variable)
{
    struct node *node = *variable;
    node_cache_destroy(node->cache);
    dict_clear(&node->pods, pod_view.destroy);
    strlist_clear(&node->options.allow_namespaces);
    strlist_clear(&node->options.deny_namespaces);
    strlist_clear(&node->options.extra_tags);
    instance_table_destroy(node->table);
    server_cache_destroy(node->server_cache);
    json_object_put(node->services);
    json_object_put(node->checks);
    problems_clear(&node->problems);
    text_destroy(&node->claim);
    free(node);
}

static json_object *
expand(const char *json)
{
    AUTO_TEXT struct text text = {0};
    for (const char *p = json; *p; p++) {
        if (str_starts(p, "~/")) {
            text_puts(&text, "consul.hashicorp.com");
        } else {
            text_putc(&text, *p);
        }
    }
    return test_json(text.data);
}

void
node_load(struct node *node, const char *json)
{
    AUTO_JSON json_object *object = expand(json);
    CHECK(node_cache_load(node->cache, object));
}

void
node_put_service(struct node *node, const char *ns, const char *name, bool selecting)
{
    AUTO_FREE char *json =
        xasprintf("{'kind': 'Service', 'metadata': {'namespace': '%s', 'name': '%s',"
                  " 'annotations': {'~/service-sync': 'true'}},"
                  " 'spec': {'selector': {'app': '%s'}, 'ports': [{'port': 80}]}}",
                  ns, name, selecting ? "x" : "none");
    node_load(node, json);
}

void
node_delete_pod(struct node *node, const char *key)
{
    struct pod *old = dict_remove(&node->pods, key);
    node_cache_set_pod(node->cache, old, NULL);
    pod_view.destroy(old);
}

void
node_put_pod(struct node *node, struct test_pod spec)
{
    const char *ns = str_or(spec.ns, "shop"), *name = str_or(spec.name, "web-0");
    AUTO_FREE char *key = object_key(ns, name);
    AUTO_FREE char *json = xasprintf(
        "{'metadata': {'namespace': '%s', 'name': '%s', 'uid': '%s', %s"
        " 'creationTimestamp': '2026-01-01T00:00:%02dZ',"
        " 'labels': {'app': 'x', '~/connect-inject-managed-by': '%s'},"
        " 'annotations': {'~/connect-inject-status': '%s'%s%s}},"
        " 'status': {'podIP': '%s', 'conditions': [{'type': 'Ready', 'status': '%s'}]}}",
        ns, name, str_or(spec.uid, key),
        spec.deleting ? "'deletionTimestamp': '2026-01-02T00:00:00Z'," : "", spec.born,
        spec.legacy ? "" : "consul-k8s-endpoints-controller", spec.plain ? "" : "injected",
        spec.annotations ? ", " : "", str_or(spec.annotations, ""), str_or(spec.ip, "10.0.0.1"),
        spec.unready ? "False" : "True");
    AUTO_JSON json_object *object = expand(json);

    node_delete_pod(node, key);
    struct pod *pod = pod_view.parse(object);
    dict_put(&node->pods, key, pod);
    node_cache_set_pod(node->cache, NULL, pod);
}

/* As Consul does, this keeps the status of a check that was there. */
static void
consul_add_check(struct node *node, const char *service, const char *id, json_object *definition)
{
    json_object *check = js_ensure_object(node->checks, id);
    js_set_string(check, "CheckID", id);
    js_set_string(check, "ServiceID", service);
    js_set_string(check, "Name", js_string(definition, "Name"));
    js_set_string(check, "Notes", str_or(js_string(definition, "Notes"), ""));
    js_set_string(check, "Type", js_field(definition, "HTTP") ? "http" : "other");
    if (!js_field(check, "Status")) {
        js_set_string(check, "Status", str_or(js_string(definition, "Status"), "critical"));
    }
}

static void
consul_register(struct node *node, json_object *body)
{
    const char *id = js_string(body, "ID");
    json_object *service = js_copy(body);
    js_set_string(service, "Service", js_string(body, "Name"));
    js_unset(service, "Name");
    js_unset(service, "Checks");
    js_ensure_array(service, "Tags");
    js_set_int(js_ensure_object(js_ensure_object(service, "TaggedAddresses"), "lan_ipv4"), "Port",
               1);
    js_set(node->services, id, service);

    JS_FOR_EACH (check, js_array(body, "Checks")) {
        AUTO_FREE char *numbered = xasprintf("service:%s:%zu", id, check_index + 1);
        consul_add_check(node, id, str_or(js_string(check, "CheckID"), numbered), check);
    }
}

static void
consul_deregister(struct node *node, const char *id)
{
    js_unset(node->services, id);
    json_object *kept = json_object_new_object();
    JS_FOR_EACH_FIELD (check, node->checks) {
        if (!js_is(check.value, "ServiceID", id)) {
            js_set(kept, check.name, json_object_get(check.value));
        }
    }
    json_object_put(node->checks);
    node->checks = kept;
}

static struct agent_call_reply
consul_answer(struct node *node, const struct agent_call *call)
{
    json_object *check = js_field(node->checks, call->subject);
    AUTO_JSON json_object *body = agent_call_body(call);
    if (call->type == CALL_REGISTER) {
        consul_register(node, body);
    } else if (call->type == CALL_DEREGISTER) {
        consul_deregister(node, call->id);
    } else if (call->type == CALL_ADD_CHECK) {
        consul_add_check(node, call->id, call->subject, body);
    } else if (call->type == CALL_REMOVE_TCP_CHECK) {
        REQUIRE(check);
        js_unset(node->checks, call->subject);
    } else if (call->type == CALL_UPDATE_CHECK) {
        REQUIRE(check);
        js_set_string(check, "Status", js_string(body, "Status"));
        js_set_string(check, "Output", js_string(body, "Output"));
    } else if (call->type == CALL_READ_NAMESPACE) {
        return (struct agent_call_reply){OUTCOME_ABSENT, "not found", ""};
    }
    return (struct agent_call_reply){OUTCOME_OK, NULL, node->proxy_defaults};
}

void
node_register(struct node *node, const char *json)
{
    AUTO_JSON json_object *body = test_json(json);
    consul_register(node, body);
    node_list(node);
}

void
node_list(struct node *node)
{
    instance_table_expect_list(node->table);
    CHECK(instance_table_take_list(node->table, js_dump(node->services), js_dump(node->checks),
                                   node->options.namespaces) != INSTANCE_TABLE_MALFORMED);
}

void
node_restart(struct node *node)
{
    instance_table_destroy(node->table);
    server_cache_destroy(node->server_cache);
    node->world.table = node->table = instance_table_create();
    node->world.server_cache = node->server_cache = server_cache_create();
    node_list(node);
}

void
node_empty_consul(struct node *node)
{
    json_object_put(node->services);
    json_object_put(node->checks);
    node->services = json_object_new_object();
    node->checks = json_object_new_object();
    node_list(node);
}

/* Returns true if it made a call. */
static bool
sync_pod(struct node *node, const char *key, struct strlist *writes)
{
    for (int calls = 0;; calls++) {
        REQUIRE(calls < 100);
        AUTO_PLAN struct sync_plan plan = node->refresh_only ? pod_health_refresh(&node->world, key)
                                                             : planner_run(&node->world, key);
        if (!node->refresh_only) {
            sync_plan_apply(&plan, node->table);
        }
        const struct agent_call *call = &plan.call;
        if (call->type == CALL_NONE) {
            problems_extend(&node->problems, &plan.problems);
            node->wake_at = MIN(node->wake_at, plan.wake_at);
            return calls > 0;
        }

        AUTO_FREE char *what = agent_call_describe(call);
        bool refused = node->refuse && str_starts(what, node->refuse);
        struct agent_call_reply reply =
            refused ? (struct agent_call_reply){consul_outcome(node->refuse_status, "no"), "no", ""}
                    : consul_answer(node, call);
        if (agent_call_writes(call)) {
            strlist_take(writes, xasprintf("%s%s%s", what, call->needs_confirmation ? "?" : "",
                                           refused ? " (refused)" : ""));
        }
        agent_call_take_reply(call, &reply, node->table, node->server_cache, node->world.now);
    }
}

char *
node_sync(struct node *node)
{
    AUTO_STRLIST struct strlist writes = {0};
    for (bool moved = true; moved;) {
        AUTO_STRLIST struct strlist keys = {0};
        AUTO_FREE const struct pod **pods = node_cache_pods_by_age(node->cache);
        for (size_t i = 0; pods[i]; i++) {
            strlist_add(&keys, pods[i]->meta.key);
        }
        DICT_FOR_EACH (entry, instance_table_pods(node->table)) {
            strlist_add_new(&keys, entry->key);
        }

        problems_clear(&node->problems);
        node->wake_at = NEVER;
        size_t before = dict_count(instance_table_all(node->table));
        moved = false;
        for (size_t i = 0; i < keys.count; i++) {
            moved |= sync_pod(node, keys.items[i], &writes);
        }
        moved |= before != dict_count(instance_table_all(node->table));
    }
    return strlist_join(&writes, "; ");
}

struct node *
node_with_web(void)
{
    struct node *node = node_create();
    node_put_service(node, "shop", "web", true);
    node_put_pod(node, (struct test_pod){0});
    CHECK_SYNC(node,
               "register web-0-web; register web-0-web-sidecar-proxy; mark web-0-web passing");
    return node;
}
