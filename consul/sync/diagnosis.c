/* The words for what the planner has found; there are no rules here.  The first obstacle becomes
 * the summary. */
#include "consul/sync/diagnosis.h"

#include <string.h>

#include "consul/registration/mesh.h"
#include "consul/registration/plain.h"
#include "consul/sync/planner.h"
#include "k8s/json/js.h"
#include "k8s/report/explanation.h"
#include "k8s/util/scalar.h"
#include "k8s/util/text.h"

#define IGNORE_KEY CONSUL_KEY("service-ignore")
#define CHECK_LAGS "See whether \"meshlet status\" shows a dry run or pending writes."
#define WHERE_SET "; \"meshlet config\" shows where it is set."
#define SEE_KUBERNETES "Look at kubernetes in \"meshlet status\"."
#define DESCRIBE "kubectl -n {ns} describe pod {pod}"
#define SELECTS_BUT "The Service {service} selects it, but "
#define OPT_IN "kubectl -n {ns} annotate --overwrite service {service} " PLAIN_SYNC_KEY "=true"
#define NAME_ONE "Name a Service that selects the pod in its annotation "
#define FOLLOWS ", but what was registered before follows the pod until it goes."
#define NAMES_OTHERS "its annotations name other Services"
#define NONE_ASKS "it is not injected, and none of its Services asks for it with " PLAIN_SYNC_KEY
#define MOST_PASSED_OVER 10

#define WORDS(code, topic, ...) [FOUND_##code] = {.check = topic, .detail = __VA_ARGS__}

static const struct wording {
    const char *check;
    const char *detail;
    const char *advice;   /* If it is an obstacle. */
    const char *note;     /* For "meshlet plan". */
    const char *harmless; /* If set, the detail when it is none. */
} wordings[] = {
    WORDS(IN_SCOPE, "namespace", "{ns} is in scope."),
    WORDS(SYSTEM_NAMESPACE, "namespace", "{ns} is a system namespace, which is always left out.",
          "Run the workload in another namespace.", "its namespace is never synced"),
    WORDS(DENIED_NAMESPACE, "namespace", "The namespace {ns} is left out by sync.deny_namespaces.",
          "Take the namespace out of sync.deny_namespaces" WHERE_SET,
          "its namespace is in sync.deny_namespaces",
          "{ns} is left out by sync.deny_namespaces" FOLLOWS),
    WORDS(UNLISTED_NAMESPACE, "namespace", "The namespace {ns} is not in sync.allow_namespaces.",
          "Add the namespace to sync.allow_namespaces" WHERE_SET,
          "its namespace is not in sync.allow_namespaces",
          "{ns} is not in sync.allow_namespaces" FOLLOWS),

    WORDS(PLAIN, "kind", "It is a plain pod: it has no injected sidecar."),
    WORDS(MESH, "kind", "It is a mesh pod: it has an injected sidecar."),
    WORDS(LEGACY, "kind",
          "It is a legacy mesh pod: it registers itself, and meshlet keeps its check."),
    WORDS(NOT_INJECTED, "kind", "It asks for injection, but the injector has given it no sidecar.",
          "See that consul-k8s's injector is running and selects {ns}, then recreate the pod."),
    WORDS(PLAIN_OFF, "kind", "It has no injected sidecar, and sync.plain is off.",
          "Have it injected, or set sync.plain to annotated and restart meshlet.",
          "it is not injected, and sync.plain is off"),
    WORDS(MESH_OFF, "kind", "It is a mesh pod, and sync.mesh is off.",
          "Set sync.mesh to true" WHERE_SET, "sync.mesh is off"),
    WORDS(YIELDING, "kind", "It is a mesh pod, and mesh sync is paused: {yield}",
          "Stop consul-k8s's endpoints controller, or if there is none, empty sync.yield_to_lease "
          "and "
          "restart meshlet.",
          "mesh sync yields to consul-k8s"),

    WORDS(ADDRESS, "address", "Its IP address is {ip}."),
    WORDS(FINISHED, "address", "It has finished (Succeeded or Failed), so it serves nothing.",
          "A finished pod never runs again; ask about the one that replaces it.",
          "it has finished"),
    WORDS(NO_ADDRESS, "address", "It has no IP address yet.",
          "If it does not start, see why with: " DESCRIBE, "it has no status.podIP"),

    WORDS(SERVICES_UNLISTED, "services", "The Services of {ns} have not been listed yet.",
          SEE_KUBERNETES),
    WORDS(SERVICE_UNREADABLE, "services",
          "A Service or EndpointSlice of {ns} is too large to read, and may be the pod's.",
          "Shrink the object that \"meshlet status\" names under ObjectTooLarge."),
    WORDS(NO_SERVICE, "services", NULL, NULL, "no Service selects it"),
    WORDS(SERVICE, "services", "The Service {service} selects it."),
    WORDS(SERVICE_SHARED, "services",
          SELECTS_BUT "the pod's annotations give it no instance of its own."),
    WORDS(SERVICE_IGNORED, "services", SELECTS_BUT "is labelled " IGNORE_KEY "=true.",
          "kubectl -n {ns} label service {service} " IGNORE_KEY "-",
          "its Service is labelled " IGNORE_KEY),
    WORDS(NOT_OPTED_IN, "services", SELECTS_BUT "has not opted in with " PLAIN_SYNC_KEY ".", OPT_IN,
          NONE_ASKS),
    WORDS(OPTED_OUT, "services", SELECTS_BUT "has opted out with " PLAIN_SYNC_KEY ".", OPT_IN,
          NONE_ASKS),
    WORDS(NOT_THE_ONE, "services", SELECTS_BUT "the pod's annotation " MESH_ONLY_KEY " is {only}.",
          NAME_ONE MESH_ONLY_KEY ".", NAMES_OTHERS),
    WORDS(NOT_LISTED, "services", SELECTS_BUT "the pod's annotation " MESH_NAME_KEY " is {names}.",
          NAME_ONE MESH_NAME_KEY ".", NAMES_OTHERS),

    WORDS(PROBLEM, "problem", "It has a problem that has yet to be filed.", "Ask again."),
    WORDS(TERMINATING, "consul", "It is terminating, and such a pod is never newly registered.",
          NULL, "it is terminating"),
    WORDS(NOT_SELF_REGISTERED, "consul",
          "It has not registered itself under its own name and IP address.",
          "Read the log of its init container, which does that.",
          "it registers itself, and meshlet would only keep its health check"),
    WORDS(STILL_READING, "consul",
          "It has no instance yet; meshlet is still reading what it must know.",
          "Run \"meshlet wait\"; if that times out, see \"meshlet status\"."),

    WORDS(READY, "health", "It is ready."),
    WORDS(PUBLISHED, "health", "It is not ready, but its Service publishes it all the same."),
    WORDS(CHECK_STILL_PASSING, "health", "It is not ready, but its check is still passing.",
          CHECK_LAGS),
    WORDS(UNREADY, "health", "It is not ready, so its check is critical.",
          "See which probe fails with: " DESCRIBE),
    WORDS(PUBLISHED_STILL_CRITICAL, "health",
          "It is not ready, and although its Service publishes it, its check is still critical.",
          CHECK_LAGS),
    WORDS(CHECK_STILL_CRITICAL, "health", "It is ready, but its check is still critical.",
          CHECK_LAGS),
    WORDS(DRAINING, "health", "It is terminating, so its check is critical."),
};

struct diagnosis {
    const struct diagnosis_input *in;
    const struct pod *pod;
    struct dict instances; /* The pod's, by ID. */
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
    DICT_FOR_EACH (entry, node_cache_services_in(d->in->world->cache, d->in->ns)) {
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

/* Fills in a wording's {fields}.  The caller frees the result. */
static char *
fill_in(const struct diagnosis *d, const char *wording, const char *service)
{
    const struct strmap *annotations = &d->pod->meta.annotations;
    AUTO_FREE char *only = str_quote(str_or(strmap_get(annotations, MESH_ONLY_KEY), ""));
    AUTO_FREE char *names = str_quote(str_or(strmap_get(annotations, MESH_NAME_KEY), ""));
    const char *const fields[][2] = {
        {"{ns}", d->in->ns},
        {"{pod}", d->in->name},
        {"{ip}", d->pod->ip},
        {"{service}", service},
        {"{only}", only},
        {"{names}", names},
        {"{yield}", d->in->yield_reason},
    };
    struct text text = {0};
    while (*wording) {
        size_t i = 0;
        while (i < ARRAY_SIZE(fields) && !str_starts(wording, fields[i][0])) {
            i++;
        }
        if (i < ARRAY_SIZE(fields)) {
            text_puts(&text, str_or(fields[i][1], ""));
            wording += strlen(fields[i][0]);
        } else {
            text_putc(&text, *wording++);
        }
    }
    return text_steal(&text);
}

static void
tell(struct diagnosis *d, struct pod_finding finding)
{
    if (finding.code == FOUND_NO_SERVICE) {
        report_no_service(d);
        return;
    }
    const struct wording *wording = &wordings[finding.code];
    AUTO_FREE char *detail =
        fill_in(d, finding.obstacle ? wording->detail : str_or(wording->harmless, wording->detail),
                finding.service);
    explanation_step(d->out, wording->check, !finding.obstacle, "%s", detail);
    if (finding.obstacle && wording->advice) {
        AUTO_FREE char *advice = fill_in(d, wording->advice, finding.service);
        ADVISE(d, "%s", advice);
    }
}

static void
tell_findings(struct diagnosis *d, const struct sync_plan *plan)
{
    size_t passed_over = 0;
    for (size_t i = 0; i < plan->n_findings; i++) {
        const struct pod_finding *finding = &plan->findings[i];

        /* It could still be registered as a plain pod, but that is not what it has asked for. */
        if (finding->code == FOUND_NOT_INJECTED) {
            tell(d, (struct pod_finding){finding->code, true, NULL});
            return;
        }
        if (!finding->service || finding->code == FOUND_SERVICE ||
            passed_over++ < MOST_PASSED_OVER) {
            tell(d, *finding);
        }
    }
}

static void
check_problems(struct diagnosis *d)
{
    for (size_t i = 0; d->in->problems && i < d->in->problems->count; i++) {
        const struct problem *problem = &d->in->problems->items[i];
        FAIL(d, "problem", "%s on %s: %s", problem->reason, problem->object, problem->message);
        explanation_advise_for(d->out, problem->code);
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
check_instance(struct diagnosis *d, const struct instance *instance)
{
    static const struct {
        const char *meaning, *advice;
    } standings[] = {
        [STANDING_PENDING] = {"is waiting to be written", "Run \"meshlet wait\", and ask again."},
        [STANDING_HELD] = {"is kept as it was, until the pod's inputs are valid and known", NULL},
        [STANDING_DRY_RUN] = {"would be written, but sync.dry_run is on",
                              "Set sync.dry_run to false."},
        [STANDING_REFUSED] = {"was refused by Consul", NULL},
        [STANDING_YIELDING] = {"is left to consul-k8s", NULL},
    };

    const struct definition *definition = instance->definition;
    enum instance_standing standing = world_standing(d->in->world, instance);
    if (standing == STANDING_REGISTERED) {
        AUTO_FREE char *address =
            scalar_format_host_port(str_or(definition->address, "?"), definition->port);
        PASS(d, "consul", "%s is registered as %s, at %s.", instance->id,
             str_or(definition->name, "?"), address);
        return;
    }
    FAIL(d, "consul", "%s %s.", instance->id, standings[standing].meaning);
    if (standings[standing].advice && !d->in->consul_error) {
        ADVISE(d, "%s", standings[standing].advice);
    }
}

static void
check_consul(struct diagnosis *d)
{
    if (d->in->consul_error && (dict_count(&d->instances) || !first_obstacle(d))) {
        FAIL(d, "consul", "Consul cannot be asked: %s", d->in->consul_error);
        ADVISE(d, "Repair this node's Consul agent, or the way to it; meshlet keeps trying.");
    }
    AUTO_STRLIST struct strlist ids = {0};
    dict_keys(&d->instances, &ids);
    for (size_t i = 0; i < ids.count; i++) {
        check_instance(d, dict_get(&d->instances, ids.items[i]));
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
            (!str_empty(service) && !dict_has(&d->instances, service))) {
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
        } else if (js_is(field.value, "Name", TCP_CHECK_NAME)) {
            ADVISE(d, "See that the pod listens on that port, and that this node's Consul agent "
                      "can reach it.");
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
diagnosis_of_pod(const struct diagnosis_input *input)
{
    const struct sync_world *world = input->world;
    AUTO_FREE char *key = object_key(input->ns, input->name);
    struct diagnosis d = {.in = input,
                          .pod = input->unreadable ? NULL : node_cache_pod(world->cache, key),
                          .out = explanation_create("Pod", input->ns, input->name)};
    if (!d.pod) {
        check_missing(&d);
        conclude(&d, false);
        return d.out;
    }
    for (const struct instance *each = instance_table_of_pod(world->table, key); each;
         each = each->next_of_pod) {
        if (world_tends(world, each)) {
            dict_put(&d.instances, each->id, (void *) each);
        }
    }

    if (input->out_of_touch) {
        FAIL(&d, "kubernetes", "Kubernetes cannot be reached, so this is the last known state.");
        ADVISE(&d, SEE_KUBERNETES);
    }
    PASS(&d, "node", "It runs on this node, %s.", input->node);
    AUTO_PLAN struct sync_plan plan = planner_run(world, key);
    tell_findings(&d, &plan);
    check_problems(&d);
    check_consul(&d);
    if (plan.reason && !first_obstacle(&d)) {
        tell(&d, (struct pod_finding){plan.reason, true, NULL});
    }

    bool synced = !first_obstacle(&d);
    if (plan.health) {
        tell(&d, (struct pod_finding){plan.health, plan.health > FOUND_PUBLISHED, NULL});
        check_other_checks(&d);
    }
    conclude(&d, synced);
    dict_clear(&d.instances, NULL);
    return d.out;
}

const char *
diagnosis_note(enum finding_code code)
{
    return str_or(wordings[code].note, "see the problems");
}
