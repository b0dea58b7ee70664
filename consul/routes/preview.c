#include "consul/routes/preview.h"

#include <stddef.h>
#include <stdlib.h>
#include <string.h>

#include "consul/routes/census.h"
#include "consul/routes/status.h"
#include "k8s/json/js.h"
#include "k8s/util/text.h"

static const struct loader {
    const char *group; /* What its apiVersion starts with. */
    const char *kind;
    const struct view_class *view;
    size_t offset;
} loaders[] = {
#define AT(member) offsetof(struct route_manifests, member)
    {GATEWAY_GROUP "/", "GatewayClass", &gateway_class_view, AT(classes)},
    {GATEWAY_GROUP "/", "Gateway", &gateway_view, AT(gateways)},
    {GATEWAY_GROUP "/", "HTTPRoute", &httproute_view, AT(routes)},
    {GATEWAY_GROUP "/", "ReferenceGrant", &grant_view, AT(grants)},
    {GATEWAY_GROUP "/", "ReferencePolicy", &grant_view, AT(policies)},
    {"v1", "Service", &service_view, AT(services)},
    {"v1", "Namespace", &namespace_view, AT(namespaces)},
#undef AT
};

static struct dict *
shelf_of(struct route_manifests *manifests, const struct loader *loader)
{
    return (struct dict *) (void *) ((char *) manifests + loader->offset);
}

struct manifest_pods {
    struct dict views;
    struct census *census;
};

static struct manifest_pods *
pods_of(struct route_manifests *manifests, const char *ns)
{
    struct manifest_pods *pods = dict_get(&manifests->pods, ns);
    if (!pods) {
        static const struct dict none;
        pods = xcalloc(1, sizeof *pods);
        pods->census = census_create(ns, &pods->views, &none, &manifests->services);
        dict_put(&manifests->pods, ns, pods);
    }
    return pods;
}

static void
pods_destroy(void *pointer)
{
    struct manifest_pods *pods = pointer;
    census_destroy(pods->census);
    dict_clear(&pods->views, backend_pod_view.destroy);
    free(pods);
}

static struct census *
find_census(void *manifests, const char *ns)
{
    return pods_of(manifests, ns)->census;
}

bool
route_manifests_load(struct route_manifests *manifests, json_object *object)
{
    struct manifest_pods *pods =
        pods_of(manifests, str_or(js_string(object, "metadata.namespace"), ""));
    census_note_change(pods->census, true);
    if (js_is(object, "kind", "Pod") && js_is(object, "apiVersion", "v1")) {
        struct meta *view = backend_pod_view.parse(object);
        backend_pod_view.destroy(dict_put(&pods->views, view->key, view));
        return true;
    }
    for (const struct loader *loader = loaders; loader < loaders + ARRAY_SIZE(loaders); loader++) {
        if (js_is(object, "kind", loader->kind) &&
            str_starts(js_string(object, "apiVersion"), loader->group)) {
            struct meta *view = loader->view->parse(object);

            /* What has not been applied yet will be younger than all that has. */
            if (!js_string(object, "metadata.creationTimestamp")) {
                view->created = INT64_MAX;
            }
            loader->view->destroy(dict_put(shelf_of(manifests, loader), view->key, view));
            return true;
        }
    }
    return false;
}

void
route_manifests_clear(struct route_manifests *manifests)
{
    dict_clear(&manifests->pods, pods_destroy);
    for (size_t i = 0; i < ARRAY_SIZE(loaders); i++) {
        dict_clear(shelf_of(manifests, &loaders[i]), loaders[i].view->destroy);
    }
}

struct route_inputs
route_manifests_inputs(struct route_manifests *manifests)
{
    const struct meta *system = dict_get(&manifests->namespaces, ENTRY_CLUSTER_NAMESPACE);
    return (struct route_inputs){
        .classes = &manifests->classes,
        .gateways = &manifests->gateways,
        .routes = &manifests->routes,
        .services = &manifests->services,
        .namespaces = &manifests->namespaces,
        .grants = &manifests->grants,
        .policies = &manifests->policies,
        .census = find_census,
        .census_aux = manifests,
        .owner = {ENTRY_MANAGER_ROUTES, str_or(system ? system->uid : NULL, "unknown")},
    };
}

static void
append_entries(const struct route_plan *plan, json_object *entries)
{
    AUTO_STRLIST struct strlist keys = {0};
    dict_keys(&plan->entries, &keys);
    for (enum entry_kind kind = ENTRY_FIRST_WRITTEN; kind < N_ENTRY_KINDS; kind++) {
        for (size_t i = 0; i < keys.count; i++) {
            const struct config_entry *entry = dict_get(&plan->entries, keys.items[i]);
            if (entry->kind == kind) {
                js_append(entries, js_parse(entry->body, strlen(entry->body), NULL));
            }
        }
    }
}

/* False if what would say whose parent this is, is not among the manifests. */
static bool
is_owner_known(const struct route_inputs *inputs, const struct parent_ref *ref)
{
    if (ref->is_service) {
        return dict_has(inputs->namespaces, ref->ns);
    }
    const struct gateway *gateway = dict_get(inputs->gateways, ref->key);
    return gateway && dict_get(inputs->classes, gateway->class_name);
}

/* Checks a route that may be ours or another controller's for what is wrong with either: a Service
 * that is missing.  That shows only in the namespaces 'with_services'; those of any other must be
 * kept elsewhere. */
static void
check_services_exist(const struct route_inputs *inputs, const struct dict *with_services,
                     const struct httproute *route, struct problems *problems)
{
    struct object_ref object = meta_ref(&route->object.meta, GATEWAY_GROUP "/v1", "HTTPRoute");
    for (size_t i = 0; i < route->n_parents; i++) {
        const struct parent_ref *ref = &route->parents[i];
        if (ref->is_service && dict_has(with_services, ref->ns) &&
            !dict_has(inputs->services, ref->key)) {
            problems_file(problems, object, REASON_NO_MATCHING_PARENT, "Service %s does not exist",
                          ref->key);
        }
    }
    for (size_t i = 0; i < route->n_rules; i++) {
        for (size_t j = 0; j < route->rules[i].n_backends; j++) {
            const struct backend_ref *ref = &route->rules[i].backends[j];
            if (!ref->foreign_kind && dict_has(with_services, ref->ns) &&
                !dict_has(inputs->services, ref->key)) {
                problems_file(problems, object, REASON_BACKEND_NOT_FOUND,
                              "Service %s does not exist", ref->key);
            }
        }
    }
}

static void
preview_unplanned(const struct route_inputs *inputs, const struct route_plan *plan,
                  struct problems *problems, struct strlist *notes)
{
    struct dict with_services = {0};
    DICT_FOR_EACH (service, inputs->services) {
        dict_put(&with_services, str_or(((const struct meta *) service->value)->ns, ""), NULL);
    }
    DICT_FOR_EACH (entry, inputs->routes) {
        const struct httproute *route = entry->value;
        if (dict_has(&plan->routes, entry->key)) {
            continue;
        }
        bool may_be_ours = false;
        for (size_t i = 0; i < route->n_parents; i++) {
            may_be_ours |= !is_owner_known(inputs, &route->parents[i]);
        }
        if (may_be_ours) {
            check_services_exist(inputs, &with_services, route, problems);
        }
        strlist_take(notes, xasprintf("HTTPRoute/%s %s. The input must have its Gateway and that "
                                      "one's GatewayClass, or its Service's Namespace with the "
                                      "label " ROUTES_LABEL "=true.",
                                      entry->key,
                                      may_be_ours ? "is neither planned nor fully checked, since "
                                                    "it is unknown whether its parent is meshlet's"
                                                  : "has no parent of meshlet's"));
    }
    dict_clear(&with_services, NULL);
}

void
preview_routes(const struct route_inputs *inputs, json_object *entries, struct problems *problems,
               struct strlist *notes)
{
    struct route_plan *plan = route_plan_compile(inputs, NULL);
    append_entries(plan, entries);

    struct survey survey = {.plan = plan};
    for (enum status_kind kind = 0; kind < N_STATUS_KINDS; kind++) {
        DICT_FOR_EACH (object, status_objects(inputs, kind)) {
            status_problems(&(struct status_report){&survey, kind, object->value}, problems);
        }
    }
    preview_unplanned(inputs, plan, problems, notes);
    survey_clear(&survey);
    route_plan_destroy(plan);
}
