#include "tests/unit/consul/registration/rig.h"

#include <stdlib.h>
#include <string.h>

#include "consul/sync/instance.h"

struct rig
rig_create(enum pod_role role)
{
    json_object *objects = test_json(
        "[{'kind': 'Pod',"
        "  'metadata': {'namespace': 'shop', 'name': 'cart-0', 'uid': 'u1', 'labels': {'app': "
        "'a'}},"
        "  'spec': {'nodeName': 'n1', 'containers': [{'name': 'app', 'ports': ["
        "    {'name': 'api', 'containerPort': 7001}, {'name': 'ops', 'containerPort': 7002}]}]},"
        "  'status': {'podIP': '10.0.0.1', 'conditions': [{'type': 'Ready', 'status': 'True'}]}},"
        " {'kind': 'Service', 'metadata': {'namespace': 'shop', 'name': 'cart'},"
        "  'spec': {'selector': {'app': 'a'}, 'clusterIP': '10.96.0.7', 'ports': ["
        "    {'name': 'http', 'port': 80, 'targetPort': 'api'},"
        "    {'name': 'admin', 'port': 81, 'targetPort': 7002}]}},"
        " {'kind': 'Namespace', 'metadata': {'name': 'shop'}}]");
    struct rig rig = {
        .options = {.check_ttl = "1h",
                    .plain_tag = "k8s",
                    .plain_check_interval = 5000,
                    .overwrite_probes = true,
                    .metrics_port = 20200,
                    .identity_key = "identity",
                    .env_key = "admiral.io/env"},
        .objects = objects,
        .pod = js_at(objects, 0),
        .service = js_at(objects, 1),
        .ns = js_at(objects, 2),
    };
    if (role == ROLE_PLAIN) {
        rig_annotate(rig.service, "service-sync", "true");
    } else {
        rig_annotate(rig.pod, "connect-inject-status", "injected");
        rig_label(rig.pod, "connect-inject-managed-by",
                  role == ROLE_MESH ? CONSUL_K8S_OWNER : NULL);
    }
    return rig;
}

static void
clear_results(struct rig *rig)
{
    registrations_clear(&rig->built);
    problems_clear(&rig->problems);
    endpoints_clear(&rig->endpoints);
    node_cache_destroy(rig->cache);
    json_object_put(STEAL(rig->body));
    json_object_put(STEAL(rig->proxy));
    free(rig->summary);
    free(rig->said);
}

void
rig_destroy(struct rig *rig)
{
    clear_results(rig);
    json_object_put(rig->objects);
    strlist_clear(&rig->current);
    strlist_clear(&rig->options.extra_tags);
}

void
rig_set(json_object *object, const char *path, const char *json)
{
    AUTO_STRLIST struct strlist names = {0};
    strlist_split(&names, path, '.');
    for (size_t i = 0; i + 1 < names.count; i++) {
        object = js_ensure_object(object, names.items[i]);
    }
    js_set(object, names.items[names.count - 1], test_json(json));
}

static void
set_key(json_object *object, const char *map, const char *key, const char *value)
{
    AUTO_FREE char *full = xasprintf(CONSUL_KEY("%s"), key);
    js_set_string(js_ensure_object(js_object(object, "metadata"), map), full, value);
}

void
rig_annotate(json_object *object, const char *key, const char *value)
{
    set_key(object, "annotations", key, value);
}

void
rig_label(json_object *object, const char *key, const char *value)
{
    set_key(object, "labels", key, value);
}

json_object *
rig_add_service(struct rig *rig, const char *name)
{
    json_object *service = js_copy(rig->service);
    js_set_string(js_object(service, "metadata"), "name", name);
    js_append(rig->objects, service);
    return service;
}

static void
describe(struct rig *rig)
{
    struct text text = {0};
    for (size_t i = 0; i < rig->built.count; i++) {
        text_format(&text, "%s%s", i ? "," : "", rig->built.items[i].id);
    }
    for (size_t i = 0; i < rig->built.failed.count; i++) {
        text_format(&text, " !%s", rig->built.failed.items[i]);
    }
    rig->summary = text_steal(&text);

    for (size_t i = 0; i < rig->problems.count; i++) {
        const struct problem *problem = &rig->problems.items[i];
        text_format(&text, "%s %s %s\n", problem->object, problem->reason, problem->message);
    }
    rig->said = text_steal(&text);
}

void
rig_render(struct rig *rig, const char *id)
{
    const struct registration *registration = &rig->built.items[0];
    struct instance *service = instance_create(id, registration->service, NULL, NULL);
    instance_set_ttl_check(service, "shop", rig->options.check_ttl, NULL,
                           check_is_passing(rig->view, registration->endpoint));
    service->checks.tcp_interval = registration->tcp_check_interval;
    json_object_put(rig->body);
    rig->body = instance_to_body(service);
    instance_destroy(service);
    if (registration->proxy) {
        struct instance *proxy = instance_create_proxy(id, registration, NULL);
        json_object_put(rig->proxy);
        rig->proxy = instance_to_body(proxy);
        instance_destroy(proxy);
    }
}

const char *
rig_build(struct rig *rig)
{
    clear_results(rig);
    rig->cache = node_cache_create();
    JS_FOR_EACH (object, rig->objects) {
        node_cache_load(rig->cache, object);
    }
    rig->view = node_cache_pod(rig->cache, "shop/cart-0");
    rig->endpoints = builder_endpoints(rig->cache, rig->view);
    struct registration_input input = {&rig->options, rig->view,
                                       node_cache_namespace(rig->cache, "shop"), &rig->endpoints,
                                       .current_services = &rig->current};
    rig->built = builder_run(&input, &rig->problems);
    if (rig->built.count && registration_role(rig->view) != ROLE_LEGACY) {
        rig_render(rig, rig->built.items[0].id);
    }
    describe(rig);
    return rig->summary;
}
