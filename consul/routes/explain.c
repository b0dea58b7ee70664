#include "consul/routes/explain.h"

#include <stdlib.h>

#include "consul/routes/bindings.h"
#include "consul/routes/status.h"
#include "k8s/json/js.h"
#include "k8s/report/explanation.h"
#include "k8s/util/text.h"

/* The condition that tells most about an attachment, or NULL if all is well. */
static const struct condition *
worst_of(const struct conditions *conditions)
{
    for (size_t i = 0; i < conditions->count; i++) {
        if (conditions->items[i].problem) {
            return &conditions->items[i];
        }
    }
    return NULL;
}

/* Accepted on a Gateway, where more specific listeners take all its hostnames. */
static bool
is_shadowed(const struct attachment *attachment)
{
    return attachment->parent && attachment->parent->n_listeners && !attachment->hosts.count;
}

static const char *
state_of(struct survey *survey, const struct attachment *attachment)
{
    if (!attachment->parent) {
        return attachment->is_kept ? "kept" : "rejected";
    }
    const struct entry_progress *progress = survey_parent(survey, attachment->parent);
    return progress->reason          ? "refused"
           : progress->pending       ? "pending"
           : is_shadowed(attachment) ? "shadowed"
           : attachment->resolved.reason || attachment->rules.reason || attachment->warnings.count
               ? "partial"
               : "ok";
}

static void
append_row(json_object *rows, struct survey *survey, const struct meta *route,
           const struct attachment *attachment)
{
    struct conditions conditions = conditions_of_attachment(survey, attachment);
    const struct condition *worst = worst_of(&conditions);
    json_object *row = js_append_object(rows);
    js_set_string(row, "namespace", route->ns);
    js_set_string(row, "name", route->name);
    js_set_string(row, "parent", attachment->label);
    js_set_string(row, "consul_name", attachment->parent ? attachment->parent->name : NULL);
    js_set(row, "hosts", js_from_strlist(&attachment->hosts));
    js_set_bool(row, "accepted", attachment->parent != NULL);
    js_set_string(row, "state", state_of(survey, attachment));
    js_set_string(row, "reason", worst ? worst->reason : "");
    js_set_string(row, "message", worst ? worst->message : "");
}

json_object *
routes_to_json(const struct route_plan *plan, const struct route_inputs *inputs)
{
    json_object *rows = json_object_new_array();
    struct survey survey = {
        .plan = plan, .entry_cache = inputs->entry_cache, .replica = inputs->replica};
    AUTO_STRLIST struct strlist keys = {0};
    dict_keys(&plan->routes, &keys);
    for (size_t i = 0; i < keys.count; i++) {
        const struct route_verdict *verdict = dict_get(&plan->routes, keys.items[i]);
        const struct meta *route = dict_get(inputs->routes, keys.items[i]);
        for (size_t j = 0; route && j < verdict->count; j++) {
            append_row(rows, &survey, route, &verdict->attachments[j]);
        }
    }
    survey_clear(&survey);
    return rows;
}

static void
explain_condition(json_object *explanation, const struct condition *condition, bool ok)
{
    explanation_step(explanation, condition->type, ok, "%s%s%s", ok ? "" : condition->reason,
                     ok ? "" : ": ", condition->message);
    if (!ok) {
        explanation_advise_for(explanation, reason_find(condition->reason));
    }
}

static void
explain_attachment(json_object *explanation, struct survey *survey,
                   const struct attachment *attachment)
{
    AUTO_FREE char *hosts = strlist_join(&attachment->hosts, ", ");
    AUTO_TEXT struct text where = {0};
    if (attachment->parent) {
        text_format(&where, ", which is %s in Consul%s%s", attachment->parent->name,
                    *hosts ? ", for " : "", hosts);
    }
    explanation_step(explanation, "parent", true, "%s%s", attachment->label, text_cstr(&where));

    struct conditions conditions = conditions_of_attachment(survey, attachment);
    for (size_t i = 0; i < conditions.count; i++) {
        const struct condition *condition = &conditions.items[i];
        explain_condition(explanation, condition, condition->status && !condition->problem);
    }
    for (size_t i = 1; conditions.warnings && i < conditions.warnings->count; i++) {
        const struct finding *warning = &conditions.warnings->items[i];
        struct condition more = {.type = DEGRADED_CONDITION,
                                 .reason = reason_name(warning->reason),
                                 .message = warning->message};
        explain_condition(explanation, &more, false);
    }
    if (is_shadowed(attachment)) {
        explanation_step(explanation, "hostnames", false,
                         "more specific listeners take them all, so no request reaches it");
        explanation_advise(explanation, "Attach it to the listener that has its hostname.");
    }
    for (size_t i = 0; i < attachment->trace.count; i++) {
        AUTO_FREE char *check = xasprintf("rule %zu", i + 1);
        explanation_step(explanation, check, true, "%s", attachment->trace.items[i]);
    }
}

static void
explain_disowned(json_object *explanation, const struct route_inputs *inputs,
                 const struct parent_ref *ref)
{
    const struct gateway *gateway = dict_get(inputs->gateways, ref->key);
    if (bindings_parent_is_ours(inputs, ref)) {
        return;
    } else if (ref->is_service) {
        explanation_step(explanation, "parent", false,
                         "Service/%s: its Namespace lacks the label " ROUTES_LABEL "=true",
                         ref->key);
        explanation_advise(explanation, "kubectl label namespace %s " ROUTES_LABEL "=true",
                           ref->ns);
    } else if (!gateway) {
        explanation_step(explanation, "parent", false, "Gateway/%s does not exist", ref->key);
        explanation_advise_for(explanation, REASON_NO_MATCHING_PARENT);
    } else {
        explanation_step(explanation, "parent", false, "Gateway/%s: its class %s is not meshlet's",
                         ref->key, gateway->class_name);
        explanation_advise(explanation, "Use a GatewayClass whose controllerName is %s.",
                           GATEWAY_CONTROLLER);
    }
}

static void
conclude(json_object *explanation, size_t n_ours, size_t n_fine)
{
    if (!n_ours) {
        explanation_conclude(explanation, false, "None of its parents is meshlet's.");
    } else if (n_fine == n_ours) {
        explanation_conclude(explanation, true, "Consul has all its rules.");
    } else if (!n_fine) {
        explanation_conclude(explanation, false, "It is not served as written.");
    } else {
        explanation_conclude(explanation, false,
                             "It is served as written on only %zu of its %zu parents.", n_fine,
                             n_ours);
    }
}

void
route_explain_unknown(json_object *explanation, const char *why)
{
    explanation_step(explanation, "route", false, "%s", str_or(why, "it does not exist"));
    explanation_conclude(explanation, false, "There is no such HTTPRoute that can be read.");
}

void
route_explain(json_object *explanation, const struct httproute *route, struct route_inputs inputs,
              const struct route_plan *previous)
{
    inputs.traced = route->object.meta.key;
    struct route_plan *plan = route_plan_compile(&inputs, previous);
    struct survey survey = {
        .plan = plan, .entry_cache = inputs.entry_cache, .replica = inputs.replica};
    const struct route_verdict *verdict = dict_get(&plan->routes, inputs.traced);
    size_t n_ours = verdict ? verdict->count : 0, n_fine = 0;
    for (size_t i = 0; i < n_ours; i++) {
        explain_attachment(explanation, &survey, &verdict->attachments[i]);
        n_fine += str_eq(state_of(&survey, &verdict->attachments[i]), "ok");
    }
    for (size_t i = 0; i < route->n_parents; i++) {
        explain_disowned(explanation, &inputs, &route->parents[i]);
    }
    if (!route->n_parents) {
        explanation_step(explanation, "parent", false, "no parentRef is a Gateway or a Service");
        explanation_advise(explanation,
                           "A Service parent needs both group: \"\" and kind: Service.");
    }
    conclude(explanation, n_ours, n_fine);
    survey_clear(&survey);
    route_plan_destroy(plan);
}

static bool
explain_parent_status(json_object *explanation, json_object *route, json_object *parent)
{
    json_object *conditions = js_array(parent, "conditions");
    explanation_step(
        explanation, "parent", true, "%s/%s/%s",
        str_or(js_string(parent, "parentRef.kind"), "Gateway"),
        str_or(js_string(parent, "parentRef.namespace"), js_string(route, "metadata.namespace")),
        str_or(js_string(parent, "parentRef.name"), ""));
    bool fine = js_int(js_at(conditions, 0), "observedGeneration", -1) ==
                js_int(route, "metadata.generation", 0);
    if (!fine) {
        explanation_step(explanation, "status", false,
                         "it is about an earlier version of the route");
    }
    JS_FOR_EACH (item, conditions) {
        struct condition condition = {.type = str_or(js_string(item, "type"), ""),
                                      .reason = str_or(js_string(item, "reason"), ""),
                                      .message = str_or(js_string(item, "message"), "")};
        bool ok = js_is(item, "status", "True") != (js_is(item, "type", "PartiallyInvalid") ||
                                                    js_is(item, "type", DEGRADED_CONDITION));
        explain_condition(explanation, &condition, ok);
        fine &= ok;
    }
    return fine;
}

void
route_explain_status(json_object *explanation, json_object *route)
{
    size_t n_ours = 0, n_fine = 0;
    json_object *parents = js_array(route, "status.parents");
    JS_FOR_EACH (parent, parents) {
        if (js_is(parent, "controllerName", GATEWAY_CONTROLLER)) {
            n_ours++;
            n_fine += explain_parent_status(explanation, route, parent);
        }
    }
    conclude(explanation, n_ours, n_fine);
    if (!n_ours) {
        explanation_conclude(explanation, false, "meshlet has given it no status.");
    }
}
