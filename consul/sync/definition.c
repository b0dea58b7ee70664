#include "consul/sync/definition.h"

#include "consul/registration/registration.h"
#include "k8s/json/js.h"
#include "k8s/util/text.h"

/* Copies a string or a number, unless it is empty or zero. */
static void
copy(json_object *to, json_object *from, const char *name)
{
    json_object *value = js_field(from, name);
    if (!str_empty(js_string(value, "")) || js_int(value, "", 0)) {
        js_set(to, name, json_object_get(value));
    }
}

static void
copy_unless(json_object *to, json_object *from, const char *name, const char *implied)
{
    if (!js_is(from, name, implied)) {
        copy(to, from, name);
    }
}

static void
copy_meta(json_object *to, json_object *from)
{
    AUTO_STRLIST struct strlist keys = {0};
    JS_FOR_EACH_FIELD (field, from) {
        if (!str_eq(field.name, META_SYNCED_WITH)) {
            strlist_add(&keys, field.name);
        }
    }
    strlist_sort(&keys);
    for (size_t i = 0; i < keys.count; i++) {
        js_set(to, keys.items[i], json_object_get(js_field(from, keys.items[i])));
    }
}

static void
copy_upstreams(json_object *proxy, json_object *service, bool core_only)
{
    JS_FOR_EACH (from, js_array(service, "Proxy.Upstreams")) {
        if (js_bool(from, "CentrallyConfigured", false)) {
            continue;
        }
        json_object *to = js_append_object(js_ensure_array(proxy, "Upstreams"));
        copy_unless(to, from, "DestinationType", "service");
        copy(to, from, "DestinationName");
        copy(to, from, "LocalBindPort");
        copy(to, from, "Datacenter");
        copy(to, from, "DestinationPeer");
        if (!core_only) {
            /* Enterprise fills these in with the proxy's own. */
            copy_unless(to, from, "DestinationNamespace",
                        str_or(js_string(service, "Namespace"), "default"));
            copy_unless(to, from, "DestinationPartition",
                        str_or(js_string(service, "Partition"), "default"));
        }
    }
}

static void
copy_configurable(json_object *proxy, json_object *from)
{
    copy(proxy, from, "Mode");
    if (js_string(from, "Config.envoy_prometheus_bind_addr")) {
        copy(js_ensure_object(proxy, "Config"), js_field(from, "Config"),
             "envoy_prometheus_bind_addr");
    }
    JS_FOR_EACH (path, js_array(from, "Expose.Paths")) {
        if (!js_bool(path, "ParsedFromCheck", false)) {
            json_object *to =
                js_append_object(js_ensure_array(js_ensure_object(proxy, "Expose"), "Paths"));
            copy(to, path, "ListenerPort");
            copy(to, path, "LocalPathPort");
            copy(to, path, "Path");
        }
    }
}

static void
copy_proxy(json_object *proxy, json_object *service, bool core_only)
{
    json_object *from = js_object(service, "Proxy");
    copy(proxy, from, "DestinationServiceName");
    copy(proxy, from, "DestinationServiceID");
    copy(proxy, from, "LocalServiceAddress");
    copy(proxy, from, "LocalServicePort");
    copy_upstreams(proxy, service, core_only);
    if (!core_only) {
        copy_configurable(proxy, from);
    }
}

json_object *
definition_canonical(json_object *service, bool consul_namespaces, bool core_only)
{
    json_object *result = json_object_new_object();
    copy(result, service, "Kind");
    copy(result, service, "ID");
    js_set_nonempty(result, "Name",
                    str_or(js_string(service, "Service"), js_string(service, "Name")));
    if (consul_namespaces) {
        js_set_string(result, "Namespace", str_or(js_string(service, "Namespace"), "default"));
    }
    copy(result, service, "Address");
    copy(result, service, "Port");
    if (js_length(js_array(service, "Tags"))) {
        js_set(result, "Tags", json_object_get(js_array(service, "Tags")));
    }
    copy_meta(js_ensure_object(result, "Meta"), js_object(service, "Meta"));

    if (js_int(service, "Weights.Passing", 1) != 1 || js_int(service, "Weights.Warning", 1) != 1) {
        json_object *weights = js_ensure_object(result, "Weights");
        copy(weights, js_object(service, "Weights"), "Passing");
        copy(weights, js_object(service, "Weights"), "Warning");
    }
    json_object *address = js_object(service, "TaggedAddresses.virtual");
    if (address) {
        json_object *to = js_ensure_object(js_ensure_object(result, "TaggedAddresses"), "virtual");
        copy(to, address, "Address");
        copy(to, address, "Port");
    }
    if (js_is(service, "Kind", "connect-proxy")) {
        copy_proxy(js_ensure_object(result, "Proxy"), service, core_only);
    }
    return result;
}
