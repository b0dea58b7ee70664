/* Pods and Services to registrations.  The input is {"options": {...}, "objects": [...]}. */
#include "consul/registration/budget.h"
#include "consul/sync/planner.h"
#include "consul/sync/preview.h"
#include "k8s/util/scalar.h"
#include "tests/fuzz/fuzz.h"

#define META_KEY FUZZ_LABEL "_ABCDEFGHIJKLMNOPQRSTUVWXYZ"

static struct sync_options
read_options(json_object *given)
{
    struct sync_options options = {
        .namespaces = js_bool(given, "namespaces", false),
        .namespace_mirroring = js_bool(given, "mirroring", false),
        .check_ttl = DEFAULT_CHECK_TTL,
        .mesh = true,
        .name_guard = js_bool(given, "guard", true),
        .plain = js_bool(given, "all", false) ? PLAIN_ALL : PLAIN_ANNOTATED,
        .plain_tag = "k8s",
        .plain_check_interval = SECONDS(10),
        .namespace_suffix = js_bool(given, "suffix", false),
        .transparent_proxy = js_bool(given, "tproxy", false) ? TPROXY_ON : TPROXY_AUTO,
        .overwrite_probes = true,
        .metrics = js_bool(given, "metrics", false),
        .metrics_port = 20200,
        .identity_key = "identity",
        .env_key = "env",
    };
    consul_version_parse(str_or(js_string(given, "version"), ""), &options.version);
    strlist_add(&options.allow_namespaces, "*");
    return options;
}

/* Consul would take it. */
static void
check_body(json_object *body)
{
    HOLDS(!str_empty(js_string(body, "Name")) && fuzz_is_printable(js_string(body, "Name")));
    HOLDS(fuzz_is_printable(js_string(body, "ID")) && !strstr(js_string(body, "ID"), "//"));
    HOLDS(js_int(body, "Port", -1) >= 0 && js_int(body, "Port", -1) <= 65535);
    HOLDS(json_object_object_length(js_object(body, "Meta")) < 64);
    JS_FOR_EACH_FIELD (pair, js_object(body, "Meta")) {
        HOLDS(fuzz_is_made_of(pair.name, META_KEY, 128) && !str_starts(pair.name, "consul-"));
        HOLDS(strlen(js_string(pair.value, "")) <= 512);
    }
    json_object *upstreams = js_array(body, "Proxy.Upstreams");
    JS_FOR_EACH (upstream, upstreams) {
        int64_t port = js_int(upstream, "LocalBindPort", 0);
        HOLDS(!str_empty(js_string(upstream, "DestinationName")) && port >= 1 && port <= 65535);
    }
}

/* No annotation makes an instance pass for another pod's, or for nobody's. */
static void
check_owner(const struct instance *instance, const struct node_cache *cache)
{
    const struct pod *pod = node_cache_pod(cache, instance->pod_key);
    HOLDS(instance->owner == OWNER_MESHLET && pod);
    SAME_TEXT(instance->pod_uid, pod->meta.uid);
    const char *address = instance->definition->address;
    HOLDS(!str_empty(address) &&
          (str_eq(address, pod->ip) || (instance->plain && str_eq(address, pod->host_ip))));
}

/* An agent that starts with these in Consul neither adds nor removes anything. */
static void
check_restart(const struct node_cache *cache, const struct sync_options *options,
              json_object *bodies)
{
    struct instance_table *table = instance_table_create();
    JS_FOR_EACH (body, bodies) {
        struct instance *instance = instance_parse(body, options->namespaces);
        HOLDS(instance && !instance_table_get(table, instance->id));
        HOLDS(!instance->destination || instance_table_get(table, instance->destination));
        check_owner(instance, cache);
        instance_table_put(table, instance);
    }
    struct sync_world world = {.cache = cache, .options = options, .table = table, .now = 1};
    DICT_FOR_EACH (entry, node_cache_pods(cache)) {
        AUTO_PLAN struct sync_plan plan = planner_run(&world, entry->key);
        HOLDS(plan.call.type == CALL_NONE || plan.call.type == CALL_UPDATE_CHECK);
    }
    instance_table_destroy(table);
}

/* However pods, Services and annotations multiply, a pod's bodies stay within its budget, with
 * every byte escaped, and all of them within a multiple of the input for each pod. */
static void
check_amplification(json_object *objects, const struct node_cache *cache, json_object *bodies,
                    const struct problems *problems)
{
    size_t input = strlen(js_dump(objects)), pods = dict_count(node_cache_pods(cache));
    size_t output = strlen(js_dump(bodies));
    HOLDS(output <= 2 + pods * MIN(1000 * input, (size_t) 3 << 20));
    HOLDS(js_length(bodies) <= pods * 2 * BUDGET_POD_INSTANCES);
    HOLDS(problems->count <= pods * 4 * BUDGET_POD_INSTANCES);
    JS_FOR_EACH (body, bodies) {
        const char *text = js_dump(body);
        HOLDS(!js_is_past_limits(text, strlen(text)));
    }
}

static json_object *
preview(json_object *objects, const struct sync_options *options, bool backwards)
{
    AUTO_JSON json_object *served = fuzz_served(objects, backwards);
    struct node_cache *cache = fuzz_cache(served);
    AUTO_PROBLEMS struct problems problems = {0};
    json_object *bodies = json_object_new_array();
    preview_services(cache, options, bodies, &problems);
    if (!backwards) {
        fuzz_check_problems(&problems);
        check_amplification(objects, cache, bodies, &problems);
        JS_FOR_EACH (body, bodies) {
            check_body(body);
        }
        check_restart(cache, options, bodies);
    }
    node_cache_destroy(cache);
    return bodies;
}

int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO_JSON json_object *input = fuzz_object(data, size);
    struct sync_options options = read_options(js_object(input, "options"));

    /* The order in which objects arrive changes nothing. */
    AUTO_JSON json_object *forwards = preview(js_array(input, "objects"), &options, false);
    AUTO_JSON json_object *backwards = preview(js_array(input, "objects"), &options, true);
    SAME_JSON(forwards, backwards);
    strlist_clear(&options.allow_namespaces);
    return 0;
}
