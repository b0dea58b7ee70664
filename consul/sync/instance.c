#include "consul/sync/instance.h"

#include <stdlib.h>
#include <string.h>

#include "consul/registration/registration.h"
#include "consul/sync/definition.h"
#include "k8s/json/js.h"
#include "k8s/util/text.h"

static char *
copy_string(json_object *object, const char *name)
{
    return xstrdup_or_null(str_or(js_string(object, name), NULL));
}

static void
read_origin(struct instance *instance, json_object *meta)
{
    instance->owner = js_is(meta, META_SYNCED_BY, MESHLET_OWNER)    ? OWNER_MESHLET
                      : js_is(meta, "managed-by", CONSUL_K8S_OWNER) ? OWNER_CONSUL_K8S
                                                                    : OWNER_OTHER;
    instance->plain = instance->owner == OWNER_MESHLET && !js_field(meta, "pod-name");
    instance->pod_ns = copy_string(meta, instance->plain ? "external-k8s-ns" : "k8s-namespace");
    instance->pod_name = copy_string(meta, instance->plain ? "external-k8s-ref-name" : "pod-name");
    instance->pod_uid = copy_string(meta, META_POD_UID);
    instance->token_hash = copy_string(meta, META_SYNCED_WITH);

    const char *last = strrchr(instance->id, '_');
    instance->service =
        instance->plain && last ? xstrdup(last + 1) : copy_string(meta, "k8s-service-name");

    /* Without a pod to ask about, it could never be shown to be stale. */
    if (!instance->pod_ns || !instance->pod_name) {
        instance->owner = OWNER_OTHER;
    }
    if (instance->owner != OWNER_OTHER) {
        instance->pod_key = object_key(instance->pod_ns, instance->pod_name);
    }
}

static void
read_definition(struct instance *instance, json_object *service, bool consul_namespaces)
{
    AUTO_JSON json_object *whole = definition_canonical(service, consul_namespaces, false);
    instance->definition = xstrdup(js_dump(whole));
    if (instance->destination) {
        AUTO_JSON json_object *core = definition_canonical(service, consul_namespaces, true);
        instance->core = hash_string(HASH_BASIS, js_dump(core));
    } else {
        instance->core = hash_string(HASH_BASIS, instance->definition);
    }
}

struct instance *
instance_parse(json_object *service, bool consul_namespaces)
{
    if (str_empty(js_string(service, "ID"))) {
        return NULL;
    }
    struct instance *instance = xcalloc(1, sizeof *instance);
    instance->id = copy_string(service, "ID");
    instance->name = copy_string(service, js_field(service, "Service") ? "Service" : "Name");
    if (consul_namespaces) {
        instance->consul_ns = xstrdup(str_or(js_string(service, "Namespace"), "default"));
    }
    instance->address = copy_string(service, "Address");
    instance->port = (int) (js_int(service, "Port", 0) & 0xffff);
    if (js_is(service, "Kind", "connect-proxy")) {
        instance->destination =
            xstrdup(str_or(js_string(service, "Proxy.DestinationServiceID"), ""));
    }

    read_origin(instance, js_object(service, "Meta"));
    if (instance->owner != OWNER_OTHER) {
        read_definition(instance, service, consul_namespaces);
    }
    JS_FOR_EACH (check, js_array(service, "Checks")) {
        instance_add_check(instance, check);
    }
    return instance;
}

void
instance_destroy(void *value)
{
    struct instance *instance = value;
    if (!instance) {
        return;
    }
    char *strings[] = {instance->id,       instance->name,        instance->consul_ns,
                       instance->address,  instance->destination, instance->pod_ns,
                       instance->pod_name, instance->pod_uid,     instance->pod_key,
                       instance->service,  instance->token_hash,  instance->definition};
    for (size_t i = 0; i < ARRAY_SIZE(strings); i++) {
        free(strings[i]);
    }
    for (size_t i = 0; i < N_REFUSAL_SLOTS; i++) {
        free(instance->memory.refusals[i].message);
    }
    free(instance);
}

/* A legacy pod's instance may have no Meta.  Our check's ID then tells its namespace, and its own
 * ID, <pod>-<name>, the pod.  Returns false if these do not add up. */
static bool
trace_legacy_pod(struct instance *instance, const char *ns)
{
    AUTO_FREE char *suffix = xasprintf("-%s", str_or(instance->name, ""));
    size_t length = strlen(instance->id);
    if (!str_ends(instance->id, suffix) || length == strlen(suffix)) {
        return false;
    }
    AUTO_FREE char *pod = xmemdup0(instance->id, length - strlen(suffix));
    if (!str_eq(str_or(instance->pod_name, pod), pod) ||
        !str_eq(str_or(instance->pod_ns, ns), ns)) {
        return false;
    }
    xreplace(&instance->pod_key, object_key(ns, pod));
    xreplace(&instance->pod_ns, xstrdup(ns));
    xreplace(&instance->pod_name, STEAL(pod));
    return true;
}

static bool
is_ttl_check(struct instance *instance, const char *id)
{
    AUTO_FREE char *ns = xmemdup0(id, strcspn(id, "/"));
    AUTO_FREE char *ours = check_id(ns, instance->id);
    if (!*ns || !str_eq(id, ours)) {
        return false;
    }
    return instance->owner == OWNER_OTHER ? trace_legacy_pod(instance, ns)
                                          : str_eq(ns, instance->pod_ns);
}

void
instance_add_check(struct instance *instance, json_object *check)
{
    struct instance_checks *checks = &instance->checks;
    const char *id = str_or(js_string(check, "CheckID"), str_or(js_string(check, "ID"), ""));
    if (is_ttl_check(instance, id)) {
        checks->has_ttl = true;
        checks->passing = js_is(check, "Status", "passing");
        checks->output = hash_string(HASH_BASIS, js_string(check, "Output"));
        checks->notes = hash_string(HASH_BASIS, js_string(check, "Notes"));
    } else if (js_is(check, "Name", LISTENER_CHECK_NAME)) {
        bool http = js_is(check, "Type", "http") || js_string(check, "HTTP");
        checks->listener = http ? LISTENER_HTTP : LISTENER_TCP;
    } else if (js_is(check, "Name", ALIAS_CHECK_NAME)) {
        checks->has_alias = true;
    }
}

static bool
same_check_definitions(const struct instance_checks *a, const struct instance_checks *b)
{
    return a->has_ttl == b->has_ttl && a->notes == b->notes && a->listener == b->listener &&
           a->has_alias == b->has_alias;
}

bool
instance_satisfies(const struct instance *actual, const struct instance *wanted)
{
    /* If it differs although we sent just this, a config entry has been merged into it. */
    bool merged = actual->core == wanted->core &&
                  actual->memory.sent == hash_string(HASH_BASIS, wanted->definition);
    return actual->present && (merged || str_eq(actual->definition, wanted->definition)) &&
           str_eq(actual->token_hash, wanted->token_hash) &&
           same_check_definitions(&actual->checks, &wanted->checks);
}

bool
instance_equal(const struct instance *a, const struct instance *b)
{
    return a->present == b->present && a->owner == b->owner &&
           str_eq(a->definition, b->definition) && str_eq(a->token_hash, b->token_hash) &&
           str_eq(a->address, b->address) && str_eq(a->pod_ns, b->pod_ns) &&
           str_eq(a->pod_name, b->pod_name) && same_check_definitions(&a->checks, &b->checks) &&
           a->checks.passing == b->checks.passing && a->checks.output == b->checks.output;
}

json_object *
instance_to_body(const struct instance *instance, const char *check_ttl, bool passing)
{
    json_object *body = js_parse(instance->definition, strlen(instance->definition), NULL);
    json_object *checks = js_ensure_array(body, "Checks");
    if (instance->destination) {
        check_add_proxy(checks, instance->destination, str_or(instance->address, ""),
                        instance->port, instance->checks.listener == LISTENER_HTTP);
    } else {
        js_append(checks, check_ttl_body(instance->pod_ns, instance->id, check_ttl, passing));
    }
    return body;
}
