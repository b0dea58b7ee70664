#include "agent/cli/plan.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "agent/cli/command.h"
#include "agent/cli/plan-input.h"
#include "agent/node/rollouts/job.h"
#include "consul/canary/canary.h"
#include "consul/import/preview.h"
#include "consul/routes/preview.h"
#include "consul/sync/preview.h"
#include "istio/backend.h"
#include "k8s/argo/preview.h"
#include "k8s/files/stand-ins.h"
#include "k8s/gateway/fields.h"
#include "k8s/json/js.h"

bool
plan_pod_is_local(const struct plan *plan, json_object *pod)
{
    const char *node = plan->settings->node_name;
    return str_empty(node) || js_is(pod, "spec.nodeName", node);
}

static struct plan
load_inputs(const struct settings *settings, const struct manifests *manifests)
{
    struct plan plan = {
        .settings = settings,
        .manifests = manifests,
        .inputs = manifests_to_array(manifests),
        .cache = node_cache_create(),
        .services = json_object_new_array(),
        .config_entries = json_object_new_array(),
        .objects = json_object_new_array(),
        .imports = json_object_new_array(),
    };
    JS_FOR_EACH (object, plan.inputs) {
        if (!js_is(object, "kind", "Pod") || plan_pod_is_local(&plan, object)) {
            node_cache_load(plan.cache, object);
        }
    }
    return plan;
}

void
plan_clear(struct plan *plan)
{
    json_object_put(plan->inputs);
    node_cache_destroy(plan->cache);
    json_object_put(plan->services);
    json_object_put(plan->config_entries);
    json_object_put(plan->objects);
    json_object_put(plan->imports);
    problems_clear(&plan->problems);
    strlist_clear(&plan->notes);
}

/* Stand-ins serve only where the files have no pods.  A template that does not ask for a sidecar
 * may get one by default, so it says nothing about the mesh. */
static void
load_mesh_templates(const struct plan *plan, struct route_manifests *manifests)
{
    JS_FOR_EACH (object, plan->inputs) {
        AUTO_JSON json_object *pod = stand_in_pod_of_workload(object);
        const char *ns = str_or(js_string(pod, "metadata.namespace"), "");
        if (js_field(js_object(pod, "metadata.annotations"), CONSUL_KEY("connect-inject-status")) &&
            !dict_count(node_cache_pods_in(plan->cache, ns))) {
            route_manifests_load(manifests, pod);
        }
    }
}

static void
plan_routes(struct plan *plan)
{
    const struct settings *settings = plan->settings;
    struct route_manifests manifests = {0};
    JS_FOR_EACH (object, plan->inputs) {
        /* A route that has been through a server may have fields that are newer than we are. */
        bool unchecked =
            js_is(object, "kind", "HTTPRoute") && !js_string(object, "metadata.resourceVersion");
        if (!unchecked || httproute_check_fields(object, &plan->problems)) {
            route_manifests_load(&manifests, object);
        }
    }
    load_mesh_templates(plan, &manifests);
    struct route_inputs inputs = route_manifests_inputs(&manifests);
    inputs.version = settings->sync.version;
    inputs.mirrors_namespaces = settings->sync.namespaces && settings->sync.namespace_mirroring;
    inputs.namespace_suffix = settings->sync.namespace_suffix;
    inputs.transparent_proxy = settings->sync.transparent_proxy != TPROXY_OFF;
    inputs.unmatched_to_parent = settings->routes.unmatched == UNMATCHED_PARENT;
    if (settings->routes.enabled) {
        preview_routes(&inputs, plan->config_entries, &plan->problems, &plan->notes);
    }
    route_manifests_clear(&manifests);
}

/* One call for each job. */
static void
run_previews(struct plan *plan)
{
    preview_services(plan->cache, &plan->settings->sync, plan->services, &plan->problems);

    struct rollout_options options = rollouts_options(plan->settings);
    struct preview_hook consul = {canary_preview, plan->config_entries};
    preview_rollouts(&istio_backend, &consul, plan->inputs, plan->cache, &options,
                     plan->settings->node_name, plan->objects, &plan->notes, &plan->problems);
    plan_routes(plan);
    preview_imports(plan->inputs, plan->cache, plan->settings->import.enabled, plan->imports,
                    &plan->problems, &plan->notes);
}

struct plan
plan_make(const struct settings *settings, const struct manifests *manifests, bool shows_templates)
{
    struct plan plan = load_inputs(settings, manifests);
    plan.shows_templates = shows_templates;
    run_previews(&plan);
    plan_check_templates(&plan);
    return plan;
}

static void
print_json(const struct plan *plan)
{
    AUTO_JSON json_object *result = json_object_new_object();
    js_set(result, "services", json_object_get(plan->services));
    js_set(result, "config_entries", json_object_get(plan->config_entries));
    js_set(result, "objects", json_object_get(plan->objects));
    if (plan->settings->import.enabled) {
        js_set(result, "imports", json_object_get(plan->imports));
    }
    js_set(result, "problems", problems_to_json(&plan->problems));
    js_set(result, "notes", js_from_strlist(&plan->notes));
    command_print_json(result);
}

static void
print_text(const struct plan *plan)
{
    struct terminal terminal = terminal_detect();
    AUTO_TEXT struct text text = {0};
    plan_render(&text, &terminal, plan);
    fputs(text_cstr(&text), stdout);
}

static enum exit_status
run_plan(const struct arguments *arguments)
{
    if (!arguments->files.count) {
        command_error("plan needs manifests: give -f FILE, or -f - for standard input");
        return EXIT_USAGE;
    }
    struct config *config = command_load_config(arguments);
    AUTO_MANIFESTS struct manifests manifests = {0};
    if (!config || !plan_input_read(&manifests, &arguments->files, arguments->recursive)) {
        config_destroy(config);
        return EXIT_USAGE;
    }

    struct plan plan = plan_make(config_settings(config), &manifests, arguments->templates);
    plan_add_notes(&plan);
    if (arguments->json) {
        print_json(&plan);
    } else {
        print_text(&plan);
    }
    enum exit_status status = plan.problems.count ? EXIT_TROUBLE : EXIT_FINE;
    plan_clear(&plan);
    config_destroy(config);
    return status;
}

const struct command plan_command = {
    .name = "plan",
    .summary = "Show what would be written for some manifests",
    .description = "Reads Kubernetes objects as YAML or JSON, from files, folders or standard "
                   "input (-), and prints what an agent would write to an empty Consul and to "
                   "Istio. It contacts no server. Every pod counts as local unless node.name is "
                   "set. Pod templates, Services without pods and Rollouts without a status are "
                   "checked too. Exits with 1 if it finds problems.",
    .options = OPTIONS_SETTINGS | OPTION_OUTPUT | OPTION_FILE | OPTION_RECURSIVE | OPTION_TEMPLATES,
    .run = run_plan,
};
