#include "consul/sync/instance.h"

#include <stdlib.h>
#include <string.h>

#include "consul/registration/budget.h"
#include "k8s/json/js.h"
#include "k8s/json/peek.h"
#include "k8s/json/stream.h"
#include "k8s/util/text.h"

#define LARGEST_META ((size_t) 256 << 10)

#define STRINGS_OF(i)                                                                              \
    {                                                                                              \
        &(i)->id, &(i)->destination, &(i)->token_hash, &(i)->pod_ns, &(i)->pod_name,               \
            &(i)->pod_uid, &(i)->pod_key, &(i)->service, &(i)->checks.ttl, &(i)->checks.notes      \
    }

static char *
copy_meta(const struct instance *instance, const char *key)
{
    return xstrdup_or_null(str_or(definition_meta(instance->definition, key), NULL));
}

static void
read_origin(struct instance *instance)
{
    const struct definition *definition = instance->definition;
    instance->owner =
        str_eq(definition_meta(definition, META_SYNCED_BY), MESHLET_OWNER)    ? OWNER_MESHLET
        : str_eq(definition_meta(definition, "managed-by"), CONSUL_K8S_OWNER) ? OWNER_CONSUL_K8S
                                                                              : OWNER_OTHER;
    instance->plain = instance->owner == OWNER_MESHLET && !definition_meta(definition, "pod-name");
    instance->pod_ns = copy_meta(instance, instance->plain ? "external-k8s-ns" : "k8s-namespace");
    instance->pod_name =
        copy_meta(instance, instance->plain ? "external-k8s-ref-name" : "pod-name");
    instance->pod_uid = copy_meta(instance, META_POD_UID);

    const char *last = strrchr(instance->id, '_');
    instance->service =
        instance->plain && last ? xstrdup(last + 1) : copy_meta(instance, "k8s-service-name");

    /* Without a pod to ask about, it could never be shown to be stale. */
    if (!instance->pod_ns || !instance->pod_name) {
        instance->owner = OWNER_OTHER;
    }
    if (instance->owner != OWNER_OTHER) {
        instance->pod_key = object_key(instance->pod_ns, instance->pod_name);
    }
}

struct instance *
instance_create(const char *id, struct definition *definition, const char *destination,
                const char *token_hash)
{
    struct instance *instance = xmalloc(sizeof *instance);
    *instance = (struct instance){
        .id = xstrdup(id),
        .destination = xstrdup_or_null(destination),
        .token_hash = xstrdup_or_null(token_hash),
        .definition = definition_ref(definition),
        .whole = definition_hash(definition, false),
        .size = budget_size_of(definition),
        .state = INSTANCE_CLAIMED,
    };
    instance->core = destination ? definition_hash(definition, true) : instance->whole;
    read_origin(instance);
    return instance;
}

struct instance *
instance_create_proxy(const char *service_id, const struct registration *registration,
                      const char *token_hash)
{
    AUTO_FREE char *id = xasprintf("%s" PROXY_SUFFIX, service_id);
    struct instance *proxy = instance_create(id, registration->proxy, service_id, token_hash);
    proxy->checks.listener = registration->http_listener_check ? LISTENER_HTTP : LISTENER_TCP;
    proxy->checks.has_alias = true;
    return proxy;
}

struct instance *
instance_parse(json_object *service, bool consul_namespaces)
{
    if (str_empty(js_string(service, "ID"))) {
        return NULL;
    }
    AUTO_DEFINITION struct definition *whole = definition_parse(service, consul_namespaces);
    struct instance *instance = instance_create(
        js_string(service, "ID"), whole,
        whole->sidecar ? str_or(js_string(service, "Proxy.DestinationServiceID"), "") : NULL,
        str_or(js_string(service, "Meta." META_SYNCED_WITH), NULL));
    instance->state = INSTANCE_LIVE;
    if (instance->owner == OWNER_OTHER) {
        struct definition *bare = definition_create(whole->name, whole->consul_ns, whole->address);
        bare->port = whole->port;
        definition_unref(instance->definition);
        instance->definition = bare;
        instance->whole = instance->core = definition_hash(bare, false);
    }
    JS_FOR_EACH (check, js_array(service, "Checks")) {
        instance_add_check(instance, check);
    }
    return instance;
}

static void
keep_small_member(void *service, const struct json_stream_item *item)
{
    if (str_eq(item->name, "Proxy")) {
        static const char *const names[] = {"DestinationServiceID", "DestinationServiceName"};
        for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
            AUTO_FREE char *escaped = json_peek_string(item->text, item->length, names[i]);
            AUTO_FREE char *quoted = xasprintf("\"%s\"", str_or(escaped, ""));
            js_set(js_ensure_object(service, "Proxy"), names[i],
                   js_parse(quoted, strlen(quoted), NULL));
        }
    } else if (item->name && !str_eq(item->name, "Tags") && item->length <= LARGEST_META) {
        js_set(service, item->name, json_stream_item_parse(item));
    }
}

struct instance *
instance_parse_partly(const struct json_stream_item *item, bool consul_namespaces)
{
    AUTO_JSON json_object *service = json_object_new_object();
    json_stream_all(item->text, item->length, keep_small_member, service);
    js_set_nonempty(service, "ID", item->name); /* The agent's key, which is never cut off. */
    struct instance *instance = instance_parse(service, consul_namespaces);
    if (instance) {
        instance->partial = true;
    }
    return instance;
}

struct instance *
instance_copy(const struct instance *instance)
{
    struct instance *copy = xmalloc(sizeof *copy);
    *copy = *instance;
    char **strings[] = STRINGS_OF(copy);
    for (size_t i = 0; i < ARRAY_SIZE(strings); i++) {
        *strings[i] = xstrdup_or_null(*strings[i]);
    }
    definition_ref(copy->definition);
    copy->state = INSTANCE_CLAIMED;
    copy->digest = copy->checks.output = 0;
    copy->history = (struct instance_history){0};
    copy->next_of_pod = NULL;
    return copy;
}

void
instance_destroy(void *value)
{
    struct instance *instance = value;
    if (!instance) {
        return;
    }
    char **strings[] = STRINGS_OF(instance);
    for (size_t i = 0; i < ARRAY_SIZE(strings); i++) {
        free(*strings[i]);
    }
    definition_unref(instance->definition);
    refusals_keep(&instance->history.refusals, 0);
    free(instance);
}

/* A legacy pod's instance may have no Meta.  Our check's ID then tells its namespace, and its own
 * ID, <pod>-<name>, the pod.  Returns false if these do not add up. */
static bool
trace_legacy_pod(struct instance *instance, const char *ns)
{
    AUTO_FREE char *suffix = xasprintf("-%s", str_or(instance->definition->name, ""));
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

void
instance_set_ttl_check(struct instance *instance, const char *ns, const char *ttl,
                       const char *notes, bool passing)
{
    if (instance->owner == OWNER_OTHER ? trace_legacy_pod(instance, ns)
                                       : str_eq(ns, instance->pod_ns)) {
        xreplace(&instance->checks.ttl, xstrdup(ttl));
        xreplace(&instance->checks.notes, xstrdup_or_null(str_or(notes, NULL)));
        instance->checks.passing = passing;
    }
}

void
instance_add_check(struct instance *instance, json_object *check)
{
    struct instance_checks *checks = &instance->checks;
    const char *id = str_or(js_string(check, "CheckID"), str_or(js_string(check, "ID"), ""));
    AUTO_FREE char *ns = xmemdup0(id, strcspn(id, "/"));
    AUTO_FREE char *ours = check_id(ns, instance->id);
    if (*ns && str_eq(id, ours)) {
        AUTO_FREE char *ttl = check_ttl_in_notes(js_string(check, "Notes"));
        instance_set_ttl_check(instance, ns, ttl, js_string(check, "Notes"),
                               js_is(check, "Status", "passing"));
        checks->output = hash_string(HASH_BASIS, js_string(check, "Output"));
        const char *output = str_or(js_string(check, "Output"), "");
        checks->output_cut = !*output || strstr(output, " ... (captured ");
    } else if (instance->plain && instance->pod_key && js_is(check, "Name", TCP_CHECK_NAME)) {
        AUTO_FREE char *tcp = check_tcp_id(instance->pod_ns, instance->id);
        if (str_eq(id, tcp)) {
            checks->tcp_interval = check_interval_in_notes(js_string(check, "Notes"));
        }
    } else if (js_is(check, "Name", LISTENER_CHECK_NAME)) {
        bool http = js_is(check, "Type", "http") || js_string(check, "HTTP");
        checks->listener = http ? LISTENER_HTTP : LISTENER_TCP;
    } else if (js_is(check, "Name", ALIAS_CHECK_NAME)) {
        checks->has_alias = true;
    }
}

bool
instance_is_present(const struct instance *instance)
{
    return instance->state >= INSTANCE_LIVE;
}

bool
instance_was_registered(const struct instance *instance)
{
    return instance->state >= INSTANCE_LOST;
}

bool
instance_is_of(const struct instance *instance, const struct pod *pod)
{
    /* consul-k8s noted no UID, so what it left belongs to whichever pod has the name. */
    return pod && str_eq(instance->pod_key, pod->meta.key) &&
           (!instance->pod_uid || str_eq(instance->pod_uid, pod->meta.uid));
}

/* All that a registration sets, but the definition. */
static bool
same_surroundings(const struct instance *a, const struct instance *b)
{
    return str_eq(a->destination, b->destination) && str_eq(a->token_hash, b->token_hash) &&
           !a->checks.ttl == !b->checks.ttl && str_eq(a->checks.notes, b->checks.notes) &&
           a->checks.listener == b->checks.listener && a->checks.has_alias == b->checks.has_alias;
}

bool
instance_satisfies(const struct instance *actual, const struct instance *wanted)
{
    /* If it differs although we sent just this, a config entry has been merged into it. */
    bool merged = actual->core == wanted->core && actual->history.sent == wanted->whole;
    return instance_is_present(actual) && actual->partial == wanted->partial &&
           (merged || actual->whole == wanted->whole) && same_surroundings(actual, wanted) &&
           (wanted->checks.tcp_interval <= 0 ||
            actual->checks.tcp_interval == wanted->checks.tcp_interval);
}

bool
instance_equal(const struct instance *a, const struct instance *b)
{
    return instance_is_present(a) == instance_is_present(b) && a->owner == b->owner &&
           a->partial == b->partial && a->whole == b->whole && str_eq(a->pod_ns, b->pod_ns) &&
           str_eq(a->pod_name, b->pod_name) && same_surroundings(a, b) &&
           a->checks.tcp_interval == b->checks.tcp_interval &&
           a->checks.passing == b->checks.passing && a->checks.output == b->checks.output;
}

json_object *
instance_to_body(const struct instance *instance)
{
    const struct instance_checks *has = &instance->checks;
    const struct definition *definition = instance->definition;
    json_object *checks = has->ttl || has->listener ? json_object_new_array() : NULL;
    if (has->ttl) {
        js_append(checks, check_ttl_body(instance->pod_ns, instance->id, has->ttl, has->notes,
                                         has->passing, false));
    }
    if (has->ttl && has->tcp_interval > 0) {
        js_append(checks,
                  check_tcp_body(instance->pod_ns, instance->id, str_or(definition->address, ""),
                                 definition->port, has->tcp_interval, has->passing));
    }
    if (has->listener) {
        check_add_proxy(checks, str_or(instance->destination, ""), str_or(definition->address, ""),
                        definition->port, has->listener == LISTENER_HTTP);
    }
    return definition_to_body(definition, instance->id, instance->destination, instance->token_hash,
                              checks);
}
