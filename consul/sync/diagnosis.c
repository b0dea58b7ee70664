/* The steps follow a pod's way into Consul.  They go on past an obstacle where they can, so that
 * one run shows all that there is to change; the first obstacle becomes the summary. */
#include "consul/sync/diagnosis.h"

#include <stdlib.h>

#include "consul/registration/check.h"
#include "consul/registration/registration.h"
#include "k8s/json/js.h"
#include "k8s/objects/scope.h"
#include "k8s/report/explanation.h"
#include "k8s/util/scalar.h"
#include "k8s/util/text.h"

#define SYNC_KEY CONSUL_KEY("service-sync")
#define IGNORE_KEY CONSUL_KEY("service-ignore")
#define ONLY_KEY CONSUL_KEY("kubernetes-service")
#define NAMES_KEY CONSUL_KEY("connect-service")
#define CHECK_LAGS "See whether \"meshlet status\" shows a dry run or pending writes."
#define MOST_PASSED_OVER 10

struct diagnosis {
    const struct diagnosis_input *in;
    const struct pod *pod;
    enum pod_role role;
    bool has_instances;
    json_object *out;
};

#define PASS(d, check, ...) explanation_step((d)->out, check, true, __VA_ARGS__)
#define FAIL(d, check, ...) explanation_step((d)->out, check, false, __VA_ARGS__)
#define ADVISE(d, ...) explanation_advise((d)->out, __VA_ARGS__)

static void
check_missing(struct diagnosis *d)
{
    const struct diagnosis_input *in = d->in;
    const char *node = js_string(in->live_pod, "spec.nodeName");
    if (in->unreadable) {
        FAIL(d, "pod", "It is too large or too deeply nested for meshlet to read.");
        ADVISE(d, "Shrink the pod's annotations or spec; \"meshlet status\" names the limit.");
    } else if (in->live_error) {
        FAIL(d, "node", "It is not among the pods known on %s, and Kubernetes cannot be asked: %s",
             in->node, in->live_error);
        ADVISE(d, "Find its node with: kubectl -n %s get pod %s -o wide", in->ns, in->name);
    } else if (!in->live_pod) {
        FAIL(d, "pod", "There is no such pod.");
        ADVISE(d, "Check the name with: kubectl -n %s get pods", in->ns);
    } else if (str_empty(node)) {
        FAIL(d, "node", "It has not been scheduled to a node.");
        ADVISE(d, "See why with: kubectl -n %s describe pod %s", in->ns, in->name);
    } else if (!str_eq(node, in->node)) {
        FAIL(d, "node", "It runs on %s, and this is %s.", node, in->node);
        ADVISE(d, "Ask the meshlet on %s.", node);
    } else {
        FAIL(d, "node", "It runs on this node, but the watch has not delivered it yet.");
        ADVISE(d, "Ask again; if this lasts, look at kubernetes in \"meshlet status\".");
    }
}

static void
check_scope(struct diagnosis *d)
{
    const struct sync_options *options = d->in->options;
    const char *ns = d->in->ns;
    enum namespace_scope scope =
        namespace_scope(ns, &options->allow_namespaces, &options->deny_namespaces);
    const char *rule = scope == SCOPE_DENIED ? "is left out by sync.deny_namespaces"
                                             : "is not in sync.allow_namespaces";
    if (scope == SCOPE_IN) {
        PASS(d, "namespace", "%s is in scope.", ns);
    } else if (scope == SCOPE_SYSTEM) {
        FAIL(d, "namespace", "%s is a system namespace, which is always left out.", ns);
        ADVISE(d, "Run the workload in another namespace.");
    } else if (d->has_instances) {
        PASS(d, "namespace", "%s %s, but what was registered before follows the pod until it goes.",
             ns, rule);
    } else {
        FAIL(d, "namespace", "The namespace %s %s.", ns, rule);
        ADVISE(d, "%s; \"meshlet config\" shows where it is set.",
               scope == SCOPE_DENIED ? "Take the namespace out of sync.deny_namespaces"
                                     : "Add the namespace to sync.allow_namespaces");
    }
}

static bool
check_address(struct diagnosis *d)
{
    if (d->pod->finished) {
        FAIL(d, "address", "It has finished (Succeeded or Failed), so it serves nothing.");
        ADVISE(d, "A finished pod never runs again; ask about the one that replaces it.");
    } else if (!d->pod->ip) {
        FAIL(d, "address", "It has no IP address yet.");
        ADVISE(d, "If it does not start, see why with: kubectl -n %s describe pod %s", d->in->ns,
               d->in->name);
    } else {
        PASS(d, "address", "Its IP address is %s.", d->pod->ip);
    }
    return pod_is_addressable(d->pod);
}

static void
check_role(struct diagnosis *d)
{
    const struct sync_options *options = d->in->options;
    if (d->role == ROLE_PLAIN && options->plain == PLAIN_OFF) {
        FAIL(d, "kind", "It has no injected sidecar, and sync.plain is off.");
        ADVISE(d, "Have it injected, or set sync.plain to annotated and restart meshlet.");
    } else if (d->role == ROLE_PLAIN) {
        PASS(d, "kind", "It is a plain pod: it has no injected sidecar.");
    } else if (!options->mesh && !d->has_instances) {
        FAIL(d, "kind", "It is a mesh pod, and sync.mesh is off.");
        ADVISE(d, "Set sync.mesh to true; \"meshlet config\" shows where it is set.");
    } else if (d->in->yield_reason) {
        FAIL(d, "kind", "It is a mesh pod, and mesh sync is paused: %s", d->in->yield_reason);
        ADVISE(d, "Stop consul-k8s's endpoints controller, or if there is none, empty "
                  "sync.yield_to_lease and restart meshlet.");
    } else if (d->role == ROLE_LEGACY) {
        PASS(d, "kind",
             "It is a legacy mesh pod: it registers itself, and meshlet keeps its check.");
    } else {
        PASS(d, "kind", "It is a mesh pod: it has an injected sidecar.");
    }
}

/* How far a selector is from the labels: wrong pairs first, then wrong characters. */
static size_t
distance_of(const struct strmap *selector, const struct strmap *labels)
{
    size_t pairs = 0, characters = 0;
    for (size_t i = 0; i < selector->count; i++) {
        const char *value = strmap_get(labels, selector->pairs[i].key);
        pairs += !value || !str_eq(value, selector->pairs[i].value);
        characters += value ? str_distance(value, selector->pairs[i].value) : 64;
    }

    /* One that has something in common with the pod is nearer than any that has not. */
    return (pairs == selector->count ? (size_t) 1 << 24 : 0) + (pairs << 14) + characters;
}

static const struct service *
nearest_service(const struct diagnosis *d)
{
    const struct service *nearest = NULL;
    size_t least = SIZE_MAX;
    DICT_FOR_EACH (entry, node_cache_services_in(d->in->cache, d->in->ns)) {
        const struct service *service = entry->value;
        size_t distance = distance_of(&service->selector, &d->pod->meta.labels);
        if (service->selector.count && !service->external_name &&
            (!nearest || distance < least ||
             (distance == least && str_cmp(service->meta.name, nearest->meta.name) < 0))) {
            nearest = service;
            least = distance;
        }
    }
    return nearest;
}

static void
report_no_service(struct diagnosis *d)
{
    const struct service *nearest = nearest_service(d);
    if (!nearest) {
        FAIL(d, "services", "No Service selects it: %s has no Service with a selector.", d->in->ns);
        ADVISE(d, "Create a Service whose selector matches the pod's labels.");
        return;
    }

    AUTO_STRLIST struct strlist misses = {0};
    for (size_t i = 0; i < nearest->selector.count; i++) {
        const struct strpair *wanted = &nearest->selector.pairs[i];
        const char *value = strmap_get(&d->pod->meta.labels, wanted->key);
        if (!value) {
            strlist_take(&misses, xasprintf("%s=%s (the pod has no such label)", wanted->key,
                                            wanted->value));
        } else if (!str_eq(value, wanted->value)) {
            strlist_take(&misses, xasprintf("%s=%s (the pod has %s=%s)", wanted->key, wanted->value,
                                            wanted->key, value));
        }
    }
    AUTO_FREE char *list = strlist_join(&misses, " and ");
    FAIL(d, "services", "No Service selects it. The nearest is %s, which wants %s.",
         nearest->meta.name, list);
    ADVISE(d, "Make the pod's labels and the selector of the Service %s agree, or create another.",
           nearest->meta.name);
}

/* Says why a Service that selects the pod gives no instance.  That is an obstacle only if no other
 * gives one. */
static void
report_passed_over(struct diagnosis *d, const struct service *service, bool obstacle)
{
    const char *name = service->meta.name;
    const char *only = strmap_get(&d->pod->meta.annotations, ONLY_KEY);
    AUTO_FREE char *why = NULL, *advice = NULL;
    if (service_is_ignored(service)) {
        why = xstrdup("is labelled " IGNORE_KEY "=true");
        advice = xasprintf("kubectl -n %s label service %s " IGNORE_KEY "-", d->in->ns, name);
    } else if (d->role == ROLE_PLAIN) {
        why = xstrdup(strmap_get(&service->meta.annotations, SYNC_KEY)
                          ? "has opted out with " SYNC_KEY
                          : "has not opted in with " SYNC_KEY);
        advice = xasprintf("kubectl -n %s annotate --overwrite service %s " SYNC_KEY "=true",
                           d->in->ns, name);
    } else if (!obstacle) {
        why = xstrdup("the pod's annotations give it no instance of its own");
    } else {
        const char *key = str_empty(only) || str_eq(only, name) ? NAMES_KEY : ONLY_KEY;
        AUTO_FREE char *value = str_quote(strmap_get(&d->pod->meta.annotations, key));
        why = xasprintf("the pod's annotation %s is %s", key, value);
        advice = xasprintf("Name a Service that selects the pod in its annotation %s.", key);
    }

    explanation_step(d->out, "services", !obstacle, "The Service %s selects it, but %s.", name,
                     why);
    if (obstacle) {
        ADVISE(d, "%s", advice);
    }
}

static bool
gives_instance(const struct registrations *registrations, const struct endpoint *endpoint)
{
    for (size_t i = 0; i < registrations->count; i++) {
        if (registrations->items[i].endpoint == endpoint) {
            return true;
        }
    }
    return strlist_has(&registrations->failed, endpoint->service->meta.name);
}

static void
check_services(struct diagnosis *d)
{
    if (!d->in->services_listed) {
        FAIL(d, "services", "The Services of %s have not been listed yet.", d->in->ns);
        ADVISE(d, "Look at kubernetes in \"meshlet status\".");
        return;
    }
    AUTO_ENDPOINTS struct endpoints endpoints = endpoints_of(d->in->cache, d->pod);
    if (!endpoints.count) {
        if (d->in->service_unreadable) {
            FAIL(d, "services",
                 "A Service or EndpointSlice of %s is too large to read, and may be the pod's.",
                 d->in->ns);
            ADVISE(d, "Shrink the object that \"meshlet status\" names under ObjectTooLarge.");
        }
        report_no_service(d);
        return;
    }

    /* check_role() has spoken of sync.plain=off; this shows what would come next. */
    struct sync_options options = *d->in->options;
    options.plain = options.plain == PLAIN_OFF ? PLAIN_ANNOTATED : options.plain;
    AUTO_STRLIST struct strlist current = {0};
    JS_FOR_EACH (instance, d->in->instances) {
        strlist_add_new(&current, str_or(js_string(instance, "service"), ""));
    }
    struct registration_input input = {&options, d->pod,
                                       node_cache_namespace(d->in->cache, d->in->ns), &endpoints,
                                       .current_services = &current};
    AUTO_PROBLEMS struct problems unused = {0};
    AUTO_REGISTRATIONS struct registrations registrations = registrations_build(&input, &unused);

    size_t passed_over = 0;
    for (const struct endpoint *each = endpoints.items; each < endpoints.items + endpoints.count;
         each++) {
        if (gives_instance(&registrations, each)) {
            PASS(d, "services", "The Service %s selects it.", each->service->meta.name);
        } else if (passed_over++ < MOST_PASSED_OVER) {
            report_passed_over(d, each->service,
                               !registrations.count && !registrations.failed.count);
        }
    }
}

static void
check_problems(struct diagnosis *d)
{
    for (size_t i = 0; d->in->problems && i < d->in->problems->count; i++) {
        const struct problem *problem = &d->in->problems->items[i];
        FAIL(d, "problem", "%s on %s: %s", problem->reason, problem->object, problem->message);
        ADVISE(d, "Remove the cause of the problem %s; meshlet then tries again by itself.",
               problem->reason);
    }
}

static const char *
first_obstacle(const struct diagnosis *d)
{
    JS_FOR_EACH (call, js_array(d->out, "steps")) {
        if (!js_bool(call, "ok", false)) {
            return js_string(call, "detail");
        }
    }
    return NULL;
}

static void
check_instance(struct diagnosis *d, json_object *instance)
{
    static const struct {
        const char *state, *meaning, *advice;
    } states[] = {
        {"pending", "is waiting to be written", "Run \"meshlet wait\", and ask again."},
        {"held", "is kept as it was, until the pod's inputs are valid and known", NULL},
        {"dry-run", "would be written, but sync.dry_run is on", "Set sync.dry_run to false."},
        {"refused", "was refused by Consul", NULL},
        {"yielding", "is left to consul-k8s", NULL},
    };

    const char *id = str_or(js_string(instance, "id"), "?");
    for (size_t i = 0; i < ARRAY_SIZE(states); i++) {
        if (js_is(instance, "state", states[i].state)) {
            FAIL(d, "consul", "%s %s.", id, states[i].meaning);
            if (states[i].advice && !d->in->consul_error) {
                ADVISE(d, "%s", states[i].advice);
            }
            return;
        }
    }
    AUTO_FREE char *address = scalar_format_host_port(str_or(js_string(instance, "address"), "?"),
                                                      (int) js_int(instance, "port", 0));
    PASS(d, "consul", "%s is registered as %s, at %s.", id,
         str_or(js_string(instance, "name"), "?"), address);
}

static void
check_consul(struct diagnosis *d)
{
    if (d->in->consul_error && (d->has_instances || !first_obstacle(d))) {
        FAIL(d, "consul", "Consul cannot be asked: %s", d->in->consul_error);
        ADVISE(d, "Repair this node's Consul agent, or the way to it; meshlet keeps trying.");
    }
    JS_FOR_EACH (instance, d->in->instances) {
        check_instance(d, instance);
    }
    if (d->has_instances || first_obstacle(d)) {
        return;
    }

    if (d->pod->meta.deleting) {
        FAIL(d, "consul", "It is terminating, and such a pod is never newly registered.");
    } else if (d->role == ROLE_LEGACY) {
        FAIL(d, "consul", "It has not registered itself under its own name and IP address.");
        ADVISE(d, "Read the log of its init container, which does that.");
    } else {
        FAIL(d, "consul", "It has no instance yet; meshlet is still reading what it must know.");
        ADVISE(d, "Run \"meshlet wait\"; if that times out, see \"meshlet status\".");
    }
}

static bool
is_published_unready(const struct diagnosis *d)
{
    AUTO_ENDPOINTS struct endpoints endpoints = endpoints_of(d->in->cache, d->pod);
    for (size_t i = 0; i < endpoints.count; i++) {
        if (check_is_passing(d->pod, &endpoints.items[i])) {
            return true;
        }
    }
    return false;
}

static void
check_readiness(struct diagnosis *d)
{
    bool critical = js_find(d->in->instances, "status", "critical") != NULL;
    if (d->pod->meta.deleting) {
        FAIL(d, "health", "It is terminating, so its check is critical.");
    } else if (d->pod->ready && critical) {
        FAIL(d, "health", "It is ready, but its check is still critical.");
        ADVISE(d, CHECK_LAGS);
    } else if (d->pod->ready) {
        PASS(d, "health", "It is ready.");
    } else if (critical) {
        FAIL(d, "health", "It is not ready, so its check is critical.");
        ADVISE(d, "See which probe fails with: kubectl -n %s describe pod %s", d->in->ns,
               d->in->name);
    } else if (is_published_unready(d)) {
        PASS(d, "health", "It is not ready, but its Service publishes it all the same.");
    } else {
        FAIL(d, "health", "It is not ready, but its check is still passing.");
        ADVISE(d, CHECK_LAGS);
    }
}

/* Consul's own checks keep traffic away too: the proxy's listener, and maintenance mode. */
static void
check_other_checks(struct diagnosis *d)
{
    JS_FOR_EACH_FIELD (field, d->in->checks) {
        const char *service = js_string(field.value, "ServiceID");
        if (!js_is(field.value, "Status", "critical") || js_is(field.value, "Name", CHECK_NAME) ||
            js_is(field.value, "Type", "alias") ||
            (!str_empty(service) && !js_find(d->in->instances, "id", service))) {
            continue;
        }

        const char *said =
            str_or(js_string(field.value, "Output"), js_string(field.value, "Notes"));
        AUTO_FREE char *output = str_empty(said) ? xstrdup("it has not run yet.") : str_quote(said);
        FAIL(d, "health", "Consul's check \"%s\" on %s is critical: %s",
             str_or(js_string(field.value, "Name"), field.name), str_or(service, "the node"),
             output);
        if (str_starts(field.name, "_node_maintenance") ||
            str_starts(field.name, "_service_maintenance")) {
            ADVISE(d, "When the maintenance is over: consul maint -disable%s%s",
                   str_empty(service) ? "" : " -service=", str_or(service, ""));
        } else if (str_ends(service, PROXY_SUFFIX)) {
            ADVISE(d, "See that the pod's sidecar is running, and that Consul can reach its port.");
        }
    }
}

static void
conclude(struct diagnosis *d, bool synced)
{
    const char *obstacle = first_obstacle(d);
    if (!obstacle) {
        explanation_conclude(d->out, true, "It is registered in Consul, and passing.");
    } else if (synced) {
        explanation_conclude(d->out, true, "It is registered, but not healthy. %s", obstacle);
    } else {
        explanation_conclude(d->out, false, "%s", obstacle);
    }
}

json_object *
diagnose_pod(const struct diagnosis_input *input)
{
    AUTO_FREE char *key = object_key(input->ns, input->name);
    struct diagnosis d = {.in = input,
                          .pod = input->unreadable ? NULL : node_cache_pod(input->cache, key),
                          .has_instances = js_length(input->instances) > 0,
                          .out = explanation_create("Pod", input->ns, input->name)};
    if (!d.pod) {
        check_missing(&d);
        conclude(&d, false);
        return d.out;
    }

    if (input->out_of_touch) {
        FAIL(&d, "kubernetes", "Kubernetes cannot be reached, so this is the last known state.");
        ADVISE(&d, "Look at kubernetes in \"meshlet status\".");
    }
    d.role = registration_role(d.pod);
    PASS(&d, "node", "It runs on this node, %s.", input->node);
    check_scope(&d);
    check_role(&d);
    if (check_address(&d)) {
        check_services(&d);
    }
    check_problems(&d);
    check_consul(&d);

    bool synced = !first_obstacle(&d);
    if (d.has_instances) {
        check_readiness(&d);
        check_other_checks(&d);
    }
    conclude(&d, synced);
    return d.out;
}
