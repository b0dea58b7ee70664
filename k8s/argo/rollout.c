#include "k8s/argo/rollout.h"

#include <stdlib.h>

#include "k8s/argo/budget.h"
#include "k8s/util/scalar.h"
#include "k8s/util/text.h"

#define WORKLOAD_GENERATION "rollout.argoproj.io/workload-generation"

const char *
routing_mode_name(enum routing_mode mode)
{
    static const char *const names[] = {"none", "off", "observe", "guard", "drive"};
    return names[mode];
}

struct object_ref
rollout_ref(const struct rollout *rollout)
{
    return meta_ref(&rollout->meta, ROLLOUT_API_VERSION, "Rollout");
}

/* A new object with those of these fields that 'from' has, or NULL if it has none. */
static json_object *
pick(json_object *from, const char *const *names)
{
    json_object *picked = NULL;
    for (; *names; names++) {
        if (js_field(from, *names)) {
            picked = picked ? picked : json_object_new_object();
            js_set(picked, *names, json_object_get(js_field(from, *names)));
        }
    }
    return picked;
}

static void
parse_strategy(struct rollout *rollout, json_object *canary)
{
    static const char *const kept[] = {"stableService",
                                       "canaryService",
                                       "pingPong",
                                       "trafficRouting",
                                       "dynamicStableScale",
                                       "minPodsPerReplicaSet",
                                       "replicaProgressThreshold",
                                       "steps",
                                       NULL};
    static const char *const of_step[] = {"setWeight", "setCanaryScale", "setHeaderRoute",
                                          "setMirrorRoute", NULL};
    rollout->canary = pick(canary, kept);
    if (js_field(canary, "steps")) {
        json_object *steps = json_object_new_array();
        JS_FOR_EACH (step, js_array(canary, "steps")) {
            js_append(steps, pick(step, of_step));
        }
        js_set(rollout->canary, "steps", steps);
    }
}

static void
parse_status(struct rollout *rollout, json_object *object)
{
    static const char *const kept[] = {
        "currentPodHash", "stableRS", "currentStepIndex", "abort", "promoteFull", "canary", NULL};
    static const char *const of_canary[] = {"currentExperiment", "stablePingPong", "weights", NULL};
    json_object *status = js_object(object, "status");
    rollout->status = pick(status, kept);
    if (js_field(status, "canary")) {
        js_set(rollout->status, "canary", pick(js_field(status, "canary"), of_canary));
    }

    int64_t observed;
    rollout->observed =
        scalar_int(js_string(status, "observedGeneration"), 0, INT64_MAX, &observed) &&
        observed == js_int(object, "metadata.generation", -1);
    const char *workload = strmap_get(&rollout->meta.annotations, WORKLOAD_GENERATION);
    rollout->workload_observed = !rollout->workload_ref || !workload ||
                                 js_is(status, "workloadObservedGeneration", workload);
    JS_FOR_EACH (condition, js_array(status, "conditions")) {
        rollout->invalid_spec |=
            js_is(condition, "type", "InvalidSpec") && js_is(condition, "status", "True");
    }
}

static void
parse_services(struct rollout *rollout)
{
    rollout->stable_service = js_string(rollout->canary, "stableService");
    rollout->canary_service = js_string(rollout->canary, "canaryService");
    if (str_empty(rollout->stable_service) && str_empty(rollout->canary_service)) {
        const char *ping = js_string(rollout->canary, "pingPong.pingService");
        const char *pong = js_string(rollout->canary, "pingPong.pongService");
        bool ping_is_stable = js_is(rollout->status, "canary.stablePingPong", "ping");
        rollout->stable_service = ping_is_stable ? ping : pong;
        rollout->canary_service = ping_is_stable ? pong : ping;
    }
}

static void
parse_mode(struct rollout *rollout)
{
    const char *text = strmap_get(&rollout->meta.annotations, ROLLOUT_MODE_ANNOTATION);
    for (enum routing_mode mode = MODE_OFF; mode <= MODE_DRIVE; mode++) {
        if (str_eq(text, routing_mode_name(mode))) {
            rollout->own_mode = mode;
        }
    }
    if (text && rollout->own_mode == MODE_NONE) {
        AUTO_FREE char *quoted = str_quote(text);
        problems_file(&rollout->problems, rollout_ref(rollout), REASON_INVALID_ROUTING_MODE,
                      ROLLOUT_MODE_ANNOTATION " is %s; want guard, drive, observe or off", quoted);
    }
}

/* The name of a router that Argo would run for this trafficRouting, or NULL. */
static const char *
argo_router(json_object *routing)
{
    JS_FOR_EACH_FIELD (field, routing) {
        if (js_object(field.value, "")) {
            return field.name;
        }
    }
    return NULL;
}

/* Refuses the annotation wherever Argo would take pods away from under our weights. */
static void
check_annotation_form(struct rollout *rollout, json_object *routing)
{
    struct object_ref ref = rollout_ref(rollout);
    if (!routing) {
        problems_file(&rollout->problems, ref, REASON_CONFLICTING_ROUTING,
                      ROLLOUT_ROUTER_ANNOTATION " needs a canary with \"trafficRouting: {}\", or "
                                                "Argo scales the stable pods down as it goes");
    } else if (argo_router(routing)) {
        AUTO_FREE char *quoted = str_quote(argo_router(routing));
        problems_file(&rollout->problems, ref, REASON_CONFLICTING_ROUTING,
                      "it has both " ROLLOUT_ROUTER_ANNOTATION " and the router %s in "
                      "trafficRouting; keep one",
                      quoted);
    } else if (js_bool(rollout->canary, "dynamicStableScale", false)) {
        problems_file(&rollout->problems, ref, REASON_CONFLICTING_ROUTING,
                      ROLLOUT_ROUTER_ANNOTATION " cannot go with dynamicStableScale: Argo would "
                                                "remove stable pods that still have traffic");
    }
}

static void
check_split(struct rollout *rollout, json_object *routing)
{
    int64_t total = js_int(routing, "maxTrafficWeight", 100);
    if (total != 100) {
        problems_file(&rollout->problems, rollout_ref(rollout), REASON_UNSUPPORTED_WEIGHT,
                      "maxTrafficWeight is %lld; want 100", (long long) total);
    }
    if (rollout->router.n_targets && !rollout->router.rule &&
        (str_empty(rollout->stable_service) || str_empty(rollout->canary_service) ||
         str_eq(rollout->stable_service, rollout->canary_service))) {
        problems_file(&rollout->problems, rollout_ref(rollout), REASON_INVALID_ROUTING,
                      "nothing tells stable from canary; want a destinationRule, a stableService "
                      "and a different canaryService, or pingPong");
    }
}

static bool
check_length(struct rollout *rollout, json_object *holder, const char *path)
{
    bool fits = js_length(js_array(holder, path)) <= ROUTING_MAX_ITEMS;
    if (!fits) {
        problems_file(&rollout->problems, rollout_ref(rollout), REASON_INVALID_ROUTING,
                      "%s has more than %d entries", path, ROUTING_MAX_ITEMS);
    }
    return fits;
}

static void
parse_arm_names(struct rollout *rollout, json_object *steps)
{
    JS_FOR_EACH (step, steps) {
        JS_FOR_EACH (arm, js_array(step, "experiment.templates")) {
            const char *own = js_string(arm, "service.name");
            AUTO_FREE char *suffix = xasprintf("-%.253s", str_or(js_string(arm, "name"), ""));
            if (js_field(arm, "weight") && rollout->arm_names.count < ROUTING_MAX_ITEMS) {
                strlist_add_new(&rollout->arm_names, target_name_is_valid(own) ? own : suffix);
            }
        }
    }
}

static void
add_input(struct rollout *rollout, const struct target *target)
{
    rollout->inputs = xgrow(rollout->inputs, rollout->n_inputs, sizeof(const struct target *));
    rollout->inputs[rollout->n_inputs++] = target;
}

static void
list_inputs(struct rollout *rollout)
{
    const struct router *router = &rollout->router;
    for (size_t i = 0; i < router->n_targets; i++) {
        add_input(rollout, &router->targets[i]);
    }
    const char *names[] = {rollout->stable_service, rollout->canary_service};
    bool by_service = router->n_targets && !router->rule && !str_eq(names[0], names[1]);
    for (size_t i = 0; by_service && i < ARRAY_SIZE(names); i++) {
        if (target_name_is_valid(names[i])) {
            rollout->services[i] = target_make(KIND_SERVICE, rollout->meta.ns, names[i]);
            add_input(rollout, &rollout->services[i]);
        }
    }
}

static void
parse_plugin(struct rollout *rollout, json_object *config, bool has_other_form)
{
    rollout->form = FORM_PLUGIN;
    rollout->intent = target_make(KIND_TRAFFIC_INTENT, rollout->meta.ns, rollout->meta.name);
    add_input(rollout, &rollout->intent);
    if (has_other_form) {
        problems_file(&rollout->problems, rollout_ref(rollout), REASON_CONFLICTING_ROUTING,
                      "it has the plugin " ROLLOUT_PLUGIN
                      " beside trafficRouting.istio or " ROLLOUT_ROUTER_ANNOTATION "; keep one");
    }
    AUTO_FREE char *error = router_from_plugin(&rollout->router, config, rollout->meta.ns);
    if (error) {
        problems_file(&rollout->problems, rollout_ref(rollout), REASON_INVALID_ROUTING,
                      "the plugin " ROLLOUT_PLUGIN ": %s", error);
    }
}

static void
parse_router(struct rollout *rollout)
{
    json_object *routing = js_object(rollout->canary, "trafficRouting");
    json_object *istio = js_object(routing, "istio");
    const char *annotation = strmap_get(&rollout->meta.annotations, ROLLOUT_ROUTER_ANNOTATION);
    json_object *plugins = js_object(routing, "plugins");
    rollout->hashicorp_plugin = js_field(plugins, "hashicorp/consul") != NULL;
    if (js_field(plugins, ROLLOUT_PLUGIN)) {
        parse_plugin(rollout, js_field(plugins, ROLLOUT_PLUGIN), istio || annotation);
        return;
    }
    if (!istio && !annotation) {
        return;
    }
    rollout->form = istio ? FORM_ISTIO : FORM_ANNOTATION;
    if (annotation) {
        check_annotation_form(rollout, routing);
    } else {
        parse_mode(rollout);
    }

    const char *ns = rollout->meta.ns;
    AUTO_FREE char *error = istio ? router_from_spec(&rollout->router, istio, ns)
                                  : router_from_annotation(&rollout->router, annotation, ns);
    if (!error && !rollout_is_plainly_aborted(rollout)) {
        error = router_check_steps(&rollout->router);
    }
    if (error) {
        problems_file(&rollout->problems, rollout_ref(rollout),
                      istio ? REASON_INVALID_ROUTING : REASON_INVALID_ANNOTATION, "%s: %s",
                      istio ? "trafficRouting.istio" : ROLLOUT_ROUTER_ANNOTATION, error);
    }
}

static bool
fits_budget(const struct rollout *rollout)
{
    const struct router *router = &rollout->router;
    size_t cost =
        budget_cost(rollout->canary) + budget_cost(rollout->status) + budget_cost(router->steps);
    for (size_t i = 0; rollout->form == FORM_ANNOTATION && i < router->n_targets; i++) {
        cost += budget_cost(router->targets[i].tls) + budget_cost(router->targets[i].tcp);
    }
    return cost <= BUDGET_ROLLOUT;
}

/* Lets go of what is too much to keep.  Returns false if it cannot be routed without that. */
static bool
keep_to_budget(struct rollout *rollout)
{
    if (fits_budget(rollout)) {
        return true;
    }
    json_object_put(STEAL(rollout->router.steps));
    if (rollout->canary) {
        js_unset(rollout->canary, "steps");
    }
    if (rollout_is_plainly_aborted(rollout) && fits_budget(rollout)) {
        return true;
    }
    router_clear(&rollout->router);
    json_object_put(STEAL(rollout->canary));
    if (!fits_budget(rollout)) {
        json_object_put(STEAL(rollout->status));
    }
    problems_file(&rollout->problems, rollout_ref(rollout), REASON_OVER_BUDGET,
                  "its steps, routing and status take more than the %zu KiB that an agent keeps of "
                  "one Rollout",
                  BUDGET_ROLLOUT >> 10);
    return false;
}

static void
parse_routing(struct rollout *rollout)
{
    json_object *routing = js_object(rollout->canary, "trafficRouting");
    if (check_length(rollout, routing, "managedRoutes")) {
        JS_FOR_EACH (route, js_array(routing, "managedRoutes")) {
            if (!str_empty(js_string(route, "name"))) {
                strlist_add_new(&rollout->managed_routes, js_string(route, "name"));
            }
        }
    }
    if (check_length(rollout, rollout->status, "canary.weights.additional")) {
        rollout->arms =
            arms_parse(js_array(rollout->status, "canary.weights.additional"), &rollout->n_arms);
    }
    parse_services(rollout);
    check_split(rollout, routing);
    list_inputs(rollout);
}

struct rollout *
rollout_parse(json_object *object)
{
    struct rollout *rollout = xcalloc(1, sizeof *rollout);
    rollout->refs = 1;
    meta_parse(&rollout->meta, object, NULL, view_keeps_annotation);

    json_object *spec = js_object(object, "spec");
    strmap_from_json(&rollout->match_labels, js_object(spec, "selector.matchLabels"), NULL);
    strmap_from_json(&rollout->template_labels, js_object(spec, "template.metadata.labels"), NULL);
    strmap_from_json(&rollout->template_annotations,
                     js_object(spec, "template.metadata.annotations"), view_keeps_annotation);
    rollout->workload_ref = js_object(spec, "workloadRef") != NULL;
    rollout->blue_green = js_object(spec, "strategy.blueGreen") != NULL;
    rollout->rollback_window = js_int(spec, "rollbackWindow.revisions", 0) > 0;
    rollout->replicas = MAX(0, MIN(js_int(spec, "replicas", 1), INT32_MAX));

    parse_strategy(rollout, js_object(spec, "strategy.canary"));
    parse_arm_names(rollout, js_array(spec, "strategy.canary.steps"));
    parse_status(rollout, object);
    parse_router(rollout);
    if (keep_to_budget(rollout) && rollout->form != FORM_NONE) {
        parse_routing(rollout);
    }
    return rollout;
}

struct rollout *
rollout_retain(const struct rollout *view)
{
    struct rollout *rollout = (struct rollout *) view;
    if (rollout) {
        rollout->refs++;
    }
    return rollout;
}

void
rollout_release(struct rollout *rollout)
{
    if (!rollout || --rollout->refs) {
        return;
    }
    meta_clear(&rollout->meta);
    strmap_clear(&rollout->match_labels);
    strmap_clear(&rollout->template_labels);
    strmap_clear(&rollout->template_annotations);
    json_object_put(rollout->canary);
    json_object_put(rollout->status);
    router_clear(&rollout->router);
    strlist_clear(&rollout->managed_routes);
    free(rollout->inputs);
    target_clear(&rollout->intent);
    target_clear(&rollout->services[0]);
    target_clear(&rollout->services[1]);
    free(rollout->arms);
    strlist_clear(&rollout->arm_names);
    problems_clear(&rollout->problems);
    free(rollout);
}

static void *
parse_view(json_object *object)
{
    return rollout_parse(object);
}

static void
destroy_view(void *view)
{
    rollout_release(view);
}

const struct view_class rollout_view = {parse_view, destroy_view};

enum routing_mode
rollout_mode(const struct rollout *rollout, enum routing_mode node_mode)
{
    if (rollout->form == FORM_NONE) {
        return MODE_NONE;
    }
    enum routing_mode mode = rollout_has_one_writer(rollout)  ? MODE_DRIVE
                             : rollout->own_mode != MODE_NONE ? rollout->own_mode
                                                              : node_mode;
    return node_mode <= MODE_OBSERVE ? MIN(mode, node_mode) : mode;
}

const struct arm *
arms_find(const struct arm *arms, size_t count, const char *service)
{
    for (size_t i = 0; i < count; i++) {
        if (str_eq(arms[i].service, service)) {
            return &arms[i];
        }
    }
    return NULL;
}

struct arm *
arms_parse(json_object *list, size_t *count)
{
    struct arm *arms = NULL;
    *count = 0;
    JS_FOR_EACH (entry, list) {
        struct arm arm = {js_string(entry, "serviceName"), js_string(entry, "podTemplateHash"),
                          js_int(entry, "weight", 0)};
        if (!str_empty(arm.service) && !arms_find(arms, *count, arm.service)) {
            arms = xgrow(arms, *count, sizeof *arms);
            arms[(*count)++] = arm;
        }
    }
    return arms;
}

bool
rollout_has_one_writer(const struct rollout *rollout)
{
    return rollout->form != FORM_ISTIO;
}

bool
rollout_names_arm(const struct rollout *rollout, const char *service)
{
    const char *rest = str_after(service, rollout->meta.name);
    for (size_t i = 0; i < rollout->arm_names.count; i++) {
        const char *name = rollout->arm_names.items[i];
        if (*name == '-' ? str_starts(rest, "-") && str_ends(rest, name) : str_eq(service, name)) {
            return true;
        }
    }
    return false;
}

bool
rollout_is_plainly_aborted(const struct rollout *rollout)
{
    return js_bool(rollout->status, "abort", false) &&
           !js_is(rollout->status, "currentPodHash", js_string(rollout->status, "stableRS")) &&
           !js_bool(rollout->canary, "dynamicStableScale", false);
}

json_object *
rollout_steps(const struct rollout *rollout)
{
    return js_array(rollout->canary, "steps");
}

size_t
rollout_step_index(const struct rollout *rollout)
{
    int64_t index = js_int(rollout->status, "currentStepIndex", 0);
    return (size_t) MAX(0, MIN(index, (int64_t) js_length(rollout_steps(rollout))));
}

int
rollout_recorded_weight(const struct rollout *rollout)
{
    json_object *canary = js_object(rollout->status, "canary.weights.canary");
    return canary ? (int) MAX(0, MIN(js_int(canary, "weight", 0), 100)) : -1;
}
