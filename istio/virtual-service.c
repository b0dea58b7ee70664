#include "istio/virtual-service.h"

#include "istio/host.h"
#include "istio/managed.h"
#include "istio/select.h"
#include "istio/weights.h"
#include "k8s/argo/budget.h"
#include "k8s/util/text.h"

/* Our credentials reach every namespace, but a Rollout's author must not. */
static bool
check_reach(const struct edit *edit)
{
    const char *ns = edit->rollout->meta.ns;
    if (!edit_is_elsewhere(edit)) {
        return true;
    }
    AUTO_STRLIST struct strlist allowed = {0};
    strlist_split(&allowed, edit_annotation(edit, ALLOW_ROLLOUTS_ANNOTATION), ',');
    if (rollout_has_one_writer(edit->rollout) && !strlist_has(&allowed, ns)) {
        edit_refuse(edit, REASON_NOT_ALLOWED,
                    "it is in another namespace, and its annotation " ALLOW_ROLLOUTS_ANNOTATION
                    " does not list %s",
                    ns);
        return false;
    }
    if (edit->rule_host && !host_lies_in(edit->rule_host, ns, ns)) {
        AUTO_FREE char *quoted = str_quote(edit->rule_host);
        edit_refuse(edit, REASON_NOT_ALLOWED,
                    "it is in another namespace, and the DestinationRule's host %s is not a "
                    "Service of namespace %s",
                    quoted, ns);
        return false;
    }
    return true;
}

/* A Service's name could be spelled so as to lie in another namespace. */
static bool
check_services(const struct edit *edit)
{
    const struct rollout *rollout = edit->rollout;
    const char *ns = rollout->meta.ns;
    if (edit_is_elsewhere(edit) && !rollout->router.rule &&
        !(host_lies_in(rollout->stable_service, ns, ns) &&
          host_lies_in(rollout->canary_service, ns, ns))) {
        edit_refuse(edit, REASON_NOT_ALLOWED,
                    "it is in another namespace, and the stable and canary Services are not both "
                    "in namespace %s",
                    ns);
        return false;
    }
    return true;
}

static void
weigh(const struct edit *edit, json_object *route, const char *label, bool drain, struct arms *arms)
{
    int weight = edit->decision->weight;
    if (drain) {
        int live = MAX(0, weights_live(edit, route));
        weight = MIN(weight, MIN(live, edit->decision->spare));
    }
    weights_set(edit, route, label, weight, arms);
}

/* A mirror route carries real traffic too, so it is weighed even while it is left in place. */
static void
weigh_mirrors(const struct edit *edit, const struct selection *steered, bool drain,
              struct arms *arms)
{
    AUTO_JSON json_object *ours = json_object_new_array(), *others = json_object_new_array();
    managed_find(edit, steered, ours, others);
    JS_FOR_EACH (route, ours) {
        if (js_field(route, "mirror") && js_length(js_array(route, "route")) > 1) {
            AUTO_FREE char *label = route_label("http", route, route_index);
            weigh(edit, route, label, drain, arms);
        }
    }
}

/* Routes, managed routes, their matches and arms multiply, so they are counted before any is made.
 */
static bool
take_load(const struct edit *edit, const struct selection *selection, const struct arms *arms)
{
    struct edit_load *load = edit->load;
    size_t arms_cost = arms->live.count * 3 * BUDGET_OBJECT_COST;
    size_t models =
        rollout_has_one_writer(edit->rollout) ? selection->n_http : MIN(selection->n_http, 1);
    load->routes += selection->count;
    load->growth += selection->count * arms_cost;
    JS_FOR_EACH (route, edit->decision->managed == MANAGED_UNTOUCHED
                            ? js_array(edit->object, "spec.http")
                            : NULL) {
        load->growth += route_is_managed(edit->rollout, route) ? arms_cost : 0;
    }
    for (size_t i = 0; i < models && load->growth <= BUDGET_GROWTH; i++) {
        load->growth += managed_cost(edit, selection->items[i].route, arms_cost);
    }
    if (load->routes > BUDGET_ROUTES) {
        edit_refuse(edit, REASON_OVER_BUDGET, "with it, the Rollout steers more than %zu routes",
                    BUDGET_ROUTES);
    } else if (load->growth > BUDGET_GROWTH) {
        edit_refuse(
            edit, REASON_OVER_BUDGET,
            "with it, the Rollout's managed routes and arms take more than %zu MiB of memory",
            BUDGET_GROWTH >> 20);
    }
    return load->routes <= BUDGET_ROUTES && load->growth <= BUDGET_GROWTH;
}

static void
edit_routes(const struct edit *edit, bool drain)
{
    if (!check_reach(edit) || !check_services(edit)) {
        return;
    }
    size_t problems_before = edit->problems->count;
    AUTO_SELECTION struct selection selection = selection_make(edit);
    if (!selection.count && edit->problems->count == problems_before &&
        js_length(js_array(edit->object, "spec.http"))) {
        edit_refuse(edit, REASON_ROUTE_NOT_FOUND, "there is no route to steer but managed ones");
    }

    AUTO_ARMS struct arms arms = arms_of(edit);
    if (!take_load(edit, &selection, &arms)) {
        return;
    }
    for (size_t i = 0; i < selection.count; i++) {
        weigh(edit, selection.items[i].route, selection.items[i].label, drain, &arms);
    }
    if (edit->decision->managed == MANAGED_UNTOUCHED) {
        weigh_mirrors(edit, &selection, drain, &arms);
    } else {
        managed_set(edit, drain ? NULL : edit->replayed, &selection);
    }
    arms_record(edit, &arms);
}

void
virtual_service_apply(const struct edit *edit)
{
    edit_routes(edit, false);
}

void
virtual_service_drain(const struct edit *edit)
{
    edit_routes(edit, true);
}

/* Selects, with the problems kept apart from the plan's. */
static struct selection
select_aside(const struct edit *edit, struct problems *problems)
{
    struct edit aside = *edit;
    aside.problems = problems;
    return selection_make(&aside);
}

static json_object *
copy_routes(const struct edit *edit, json_object *routes)
{
    AUTO_PROBLEMS struct problems ignored = {0};
    AUTO_SELECTION struct selection selection = select_aside(edit, &ignored);
    json_object *copy = json_object_new_array();
    JS_FOR_EACH (route, routes) {
        bool may_change = route_is_managed(edit->rollout, route);
        for (size_t i = 0; i < selection.n_http; i++) {
            may_change |= selection.items[i].route == route;
        }
        js_append(copy, may_change ? js_copy(route) : json_object_get(route));
    }
    return copy;
}

/* Of an object, but for one member, which keeps its place and becomes 'value'. */
static json_object *
copy_with(json_object *object, const char *name, json_object *value)
{
    json_object *copy = json_object_new_object();
    JS_FOR_EACH_FIELD (field, object) {
        js_set(copy, field.name, str_eq(field.name, name) ? value : js_copy(field.value));
    }
    return copy;
}

json_object *
virtual_service_copy(const struct edit *edit)
{
    json_object *spec = js_object(edit->object, "spec"), *http = js_array(spec, "http");
    return http ? copy_with(edit->object, "spec", copy_with(spec, "http", copy_routes(edit, http)))
                : js_copy(edit->object);
}

void
virtual_service_clean_up(const struct edit *edit)
{
    if (check_reach(edit)) {
        AUTO_PROBLEMS struct problems misfits = {0};
        AUTO_SELECTION struct selection selection = select_aside(edit, &misfits);

        /* Where the Rollout does not fit, a managed name may be that of the user's own route. */
        if (selection.count && !misfits.count) {
            managed_set(edit, NULL, &selection);
        }
    }
}

void
virtual_service_read(const struct edit *edit, struct split *split)
{
    AUTO_PROBLEMS struct problems ignored = {0};
    AUTO_SELECTION struct selection selection = select_aside(edit, &ignored);
    for (size_t i = 0; i < selection.count; i++) {
        int weight = weights_live(edit, selection.items[i].route);
        if (split->weight < 0) {
            split->weight = split->least = split->most = weight;
        } else if (weight >= 0) {
            split->least = MIN(split->least, weight);
            split->most = MAX(split->most, weight);
        }
    }
    JS_FOR_EACH (route, js_array(edit->object, "spec.http")) {
        split->routed |=
            strlist_has(&edit->rollout->managed_routes, str_or(js_string(route, "name"), ""));
    }
}
