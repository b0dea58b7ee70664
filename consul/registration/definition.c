#include "consul/registration/definition.h"

#include <stdlib.h>

#include "k8s/json/js.h"
#include "k8s/util/backoff.h"
#include "k8s/util/text.h"

static char *
copy(const char *string)
{
    return str_empty(string) ? NULL : xstrdup(string);
}

struct definition *
definition_create(const char *name, const char *consul_ns, const char *address)
{
    struct definition *definition = xmalloc(sizeof *definition);
    *definition = (struct definition){1, copy(name), copy(consul_ns), .address = copy(address)};
    return definition;
}

struct definition *
definition_create_proxy(const struct definition *service, const char *name)
{
    struct definition *proxy = definition_create(name, service->consul_ns, service->address);
    strlist_extend(&proxy->tags, &service->tags);
    for (size_t i = 0; i < service->n_meta; i++) {
        definition_set_meta(proxy, service->meta[i].key, service->meta[i].value);
    }
    proxy->sidecar = xcalloc(1, sizeof *proxy->sidecar);
    proxy->sidecar->service_name = copy(service->name);
    return proxy;
}

struct definition *
definition_ref(struct definition *definition)
{
    definition->references++;
    return definition;
}

static void
sidecar_destroy(struct sidecar *sidecar)
{
    for (size_t i = 0; i < sidecar->n_upstreams; i++) {
        free(sidecar->upstreams[i].name);
        free(sidecar->upstreams[i].ns);
        free(sidecar->upstreams[i].partition);
        free(sidecar->upstreams[i].peer);
        free(sidecar->upstreams[i].datacenter);
    }
    for (size_t i = 0; i < sidecar->n_paths; i++) {
        free(sidecar->paths[i].path);
    }
    free(sidecar->service_name);
    free(sidecar->local_address);
    free(sidecar->upstreams);
    free(sidecar->metrics_address);
    free(sidecar->mode);
    free(sidecar->paths);
    free(sidecar);
}

void
definition_unref(struct definition *definition)
{
    if (!definition || --definition->references) {
        return;
    }
    for (size_t i = 0; i < definition->n_meta; i++) {
        free(definition->meta[i].key);
        free(definition->meta[i].value);
    }
    if (definition->sidecar) {
        sidecar_destroy(definition->sidecar);
    }
    strlist_clear(&definition->tags);
    free(definition->name);
    free(definition->consul_ns);
    free(definition->address);
    free(definition->meta);
    free(definition->virtual_address);
    free(definition);
}

void
definition_cleanup(struct definition **variable)
{
    definition_unref(*variable);
}

static struct meta_pair *
find_pair(const struct definition *definition, const char *key)
{
    for (size_t i = 0; i < definition->n_meta; i++) {
        if (str_eq(definition->meta[i].key, key)) {
            return &definition->meta[i];
        }
    }
    return NULL;
}

const char *
definition_meta(const struct definition *definition, const char *key)
{
    const struct meta_pair *pair = find_pair(definition, key);
    return pair ? pair->value : NULL;
}

static void
append_pair(struct definition *definition, const char *key, const char *value)
{
    definition->meta = xgrow(definition->meta, definition->n_meta, sizeof *definition->meta);
    definition->meta[definition->n_meta++] = (struct meta_pair){xstrdup(key), xstrdup(value)};
}

void
definition_set_meta(struct definition *definition, const char *key, const char *value)
{
    struct meta_pair *pair = find_pair(definition, key);
    if (pair) {
        xreplace(&pair->value, xstrdup(value));
    } else {
        append_pair(definition, key, value);
    }
}

void
definition_add_upstream(struct definition *definition, const struct upstream *upstream)
{
    struct sidecar *sidecar = definition->sidecar;
    sidecar->upstreams = xgrow(sidecar->upstreams, sidecar->n_upstreams, sizeof *upstream);
    sidecar->upstreams[sidecar->n_upstreams++] = (struct upstream){
        .name = copy(upstream->name),
        .ns = copy(upstream->ns),
        .partition = copy(upstream->partition),
        .peer = copy(upstream->peer),
        .datacenter = copy(upstream->datacenter),
        .port = upstream->port,
        .prepared_query = upstream->prepared_query,
    };
}

void
definition_add_path(struct definition *definition, int listener_port, int local_port,
                    const char *path)
{
    struct sidecar *sidecar = definition->sidecar;
    sidecar->paths = xgrow(sidecar->paths, sidecar->n_paths, sizeof *sidecar->paths);
    sidecar->paths[sidecar->n_paths++] =
        (struct exposed_path){listener_port, local_port, xstrdup(str_or(path, ""))};
}

/* Reading. */

/* Ports and weights both have 16 bits. */
static int
read_number(json_object *object, const char *path)
{
    return (int) (js_int(object, path, 0) & 0xffff);
}

/* Enterprise fills an upstream's namespace and partition in with the proxy's own. */
static const char *
unless_implied(const char *value, const char *own)
{
    return str_eq(value, str_or(own, "default")) ? NULL : value;
}

static void
read_sidecar(struct definition *definition, json_object *service)
{
    json_object *proxy = js_object(service, "Proxy");
    definition->sidecar = xmalloc(sizeof *definition->sidecar);
    *definition->sidecar = (struct sidecar){
        .service_name = copy(js_string(proxy, "DestinationServiceName")),
        .local_address = copy(js_string(proxy, "LocalServiceAddress")),
        .local_port = read_number(proxy, "LocalServicePort"),
        .metrics_address = copy(js_string(proxy, "Config.envoy_prometheus_bind_addr")),
        .mode = copy(js_string(proxy, "Mode")),
    };
    JS_FOR_EACH (item, js_array(proxy, "Upstreams")) {
        struct upstream upstream = {
            .name = (char *) js_string(item, "DestinationName"),
            .ns = (char *) unless_implied(js_string(item, "DestinationNamespace"),
                                          js_string(service, "Namespace")),
            .partition = (char *) unless_implied(js_string(item, "DestinationPartition"),
                                                 js_string(service, "Partition")),
            .peer = (char *) js_string(item, "DestinationPeer"),
            .datacenter = (char *) js_string(item, "Datacenter"),
            .port = read_number(item, "LocalBindPort"),
            .prepared_query = js_is(item, "DestinationType", "prepared_query"),
        };
        if (!js_bool(item, "CentrallyConfigured", false)) {
            definition_add_upstream(definition, &upstream);
        }
    }
    JS_FOR_EACH (item, js_array(proxy, "Expose.Paths")) {
        if (!js_bool(item, "ParsedFromCheck", false)) {
            definition_add_path(definition, read_number(item, "ListenerPort"),
                                read_number(item, "LocalPathPort"), js_string(item, "Path"));
        }
    }
}

struct definition *
definition_parse(json_object *service, bool consul_namespaces)
{
    struct definition *definition = definition_create(
        str_or(js_string(service, "Service"), js_string(service, "Name")),
        consul_namespaces ? str_or(js_string(service, "Namespace"), "default") : NULL,
        js_string(service, "Address"));
    definition->port = read_number(service, "Port");
    js_strings(service, "Tags", &definition->tags);
    JS_FOR_EACH_FIELD (field, js_object(service, "Meta")) {
        if (!str_eq(field.name, META_SYNCED_WITH)) {
            append_pair(definition, field.name, str_or(js_string(field.value, ""), ""));
        }
    }
    if (js_int(service, "Weights.Passing", 1) != 1 || js_int(service, "Weights.Warning", 1) != 1) {
        definition->passing_weight = read_number(service, "Weights.Passing");
        definition->warning_weight = read_number(service, "Weights.Warning");
    }
    definition->virtual_address = copy(js_string(service, "TaggedAddresses.virtual.Address"));
    definition->virtual_port = read_number(service, "TaggedAddresses.virtual.Port");
    if (js_is(service, "Kind", "connect-proxy")) {
        read_sidecar(definition, service);
    }
    return definition;
}

/* Comparing. */

static uint64_t
hash_field(uint64_t hash, const char *string, int number)
{
    return hash_bytes(hash_string(hash, str_or(string, "")), &number, sizeof number);
}

static uint64_t
hash_sidecar(uint64_t hash, const struct definition *definition, bool core_only)
{
    const struct sidecar *sidecar = definition->sidecar;
    hash = hash_field(hash, sidecar->service_name, (int) sidecar->n_upstreams);
    hash = hash_field(hash, sidecar->local_address, sidecar->local_port);
    for (size_t i = 0; i < sidecar->n_upstreams; i++) {
        const struct upstream *upstream = &sidecar->upstreams[i];
        hash = hash_field(hash, upstream->name, upstream->port);
        hash = hash_field(hash, upstream->datacenter, upstream->prepared_query);
        hash = hash_field(hash, upstream->peer, 0);
        if (!core_only) {
            hash = hash_field(hash, unless_implied(upstream->ns, definition->consul_ns), 0);
            hash = hash_field(hash, unless_implied(upstream->partition, NULL), 0);
        }
    }
    if (core_only) {
        return hash;
    }
    for (size_t i = 0; i < sidecar->n_paths; i++) {
        hash = hash_field(hash, sidecar->paths[i].path, sidecar->paths[i].listener_port);
        hash = hash_field(hash, NULL, sidecar->paths[i].local_port);
    }
    return hash_field(hash_field(hash, sidecar->mode, 0), sidecar->metrics_address, 0);
}

uint64_t
definition_hash(const struct definition *definition, bool core_only)
{
    /* Meta has no order, so its pairs are summed; mixed first, or two changes could cancel. */
    uint64_t hash = HASH_BASIS;
    for (size_t i = 0; i < definition->n_meta; i++) {
        const struct meta_pair *pair = &definition->meta[i];
        hash +=
            rng_next(&(struct rng){hash_string(hash_string(HASH_BASIS, pair->key), pair->value)});
    }
    bool weighted = definition->passing_weight != 1 || definition->warning_weight != 1;
    hash = hash_field(hash, definition->name, weighted ? definition->passing_weight : 0);
    hash = hash_field(hash, definition->consul_ns, weighted ? definition->warning_weight : 0);
    hash = hash_field(hash, definition->address, definition->port);
    hash = hash_field(hash, definition->virtual_address, definition->virtual_port);
    for (size_t i = 0; i < definition->tags.count; i++) {
        hash = hash_field(hash, definition->tags.items[i], -1);
    }
    return definition->sidecar ? hash_sidecar(hash, definition, core_only) : hash;
}

/* Writing. */

static void
write_upstream(json_object *item, const struct upstream *upstream)
{
    js_set_string(item, "DestinationType", upstream->prepared_query ? "prepared_query" : "service");
    js_set_nonempty(item, "DestinationName", upstream->name);
    js_set_nonempty(item, "DestinationNamespace", upstream->ns);
    js_set_nonempty(item, "DestinationPartition", upstream->partition);
    js_set_nonempty(item, "DestinationPeer", upstream->peer);
    js_set_nonempty(item, "Datacenter", upstream->datacenter);
    js_set_int(item, "LocalBindPort", upstream->port);
}

static void
write_sidecar(json_object *proxy, const struct sidecar *sidecar, const char *destination)
{
    js_set_nonempty(proxy, "DestinationServiceName", sidecar->service_name);
    js_set_nonempty(proxy, "DestinationServiceID", destination);
    js_set_nonempty(proxy, "LocalServiceAddress", sidecar->local_address);
    if (sidecar->local_port) {
        js_set_int(proxy, "LocalServicePort", sidecar->local_port);
    }
    for (size_t i = 0; i < sidecar->n_upstreams; i++) {
        write_upstream(js_append_object(js_ensure_array(proxy, "Upstreams")),
                       &sidecar->upstreams[i]);
    }
    if (sidecar->metrics_address) {
        js_set_string(js_ensure_object(proxy, "Config"), "envoy_prometheus_bind_addr",
                      sidecar->metrics_address);
    }
    js_set_nonempty(proxy, "Mode", sidecar->mode);
    for (size_t i = 0; i < sidecar->n_paths; i++) {
        json_object *item =
            js_append_object(js_ensure_array(js_ensure_object(proxy, "Expose"), "Paths"));
        js_set_int(item, "ListenerPort", sidecar->paths[i].listener_port);
        js_set_int(item, "LocalPathPort", sidecar->paths[i].local_port);
        js_set_string(item, "Path", sidecar->paths[i].path);
    }
}

/* There is no Partition: a client agent belongs to one, and registers everything there. */
json_object *
definition_to_body(const struct definition *definition, const char *id, const char *destination,
                   const char *token_hash, json_object *checks)
{
    json_object *body = json_object_new_object();
    js_set_string(body, "ID", id);
    js_set_nonempty(body, "Name", definition->name);
    js_set_nonempty(body, "Namespace", definition->consul_ns);
    js_set_nonempty(body, "Address", definition->address);
    js_set_int(body, "Port", definition->port);
    if (definition->tags.count) {
        js_set(body, "Tags", js_from_strlist(&definition->tags));
    }
    json_object *meta = js_ensure_object(body, "Meta");
    for (size_t i = 0; i < definition->n_meta; i++) {
        js_set_string(meta, definition->meta[i].key, definition->meta[i].value);
    }
    js_set_nonempty(meta, META_SYNCED_WITH, token_hash);
    if (definition->passing_weight) {
        json_object *weights = js_ensure_object(body, "Weights");
        js_set_int(weights, "Passing", definition->passing_weight);
        js_set_int(weights, "Warning", definition->warning_weight);
    }

    /* "meshlet plan" prints the fields in this order, and people keep its output under diff. */
    if (definition->sidecar) {
        js_set_string(body, "Kind", "connect-proxy");
        write_sidecar(js_ensure_object(body, "Proxy"), definition->sidecar, destination);
    } else if (checks) {
        js_set(body, "Checks", STEAL(checks));
    }
    if (definition->virtual_address) {
        json_object *to = js_ensure_object(js_ensure_object(body, "TaggedAddresses"), "virtual");
        js_set_string(to, "Address", definition->virtual_address);
        js_set_int(to, "Port", definition->virtual_port);
    }
    if (checks) {
        js_set(body, "Checks", checks);
    }
    return body;
}
