#include "consul/routes/status.h"

#include <stdlib.h>
#include <string.h>

#include "k8s/json/js.h"
#include "k8s/util/scalar.h"
#include "k8s/util/text.h"

const struct entry_progress *
survey_parent(struct survey *survey, const struct plan_parent *parent)
{
    if (!survey->parents) {
        survey->parents = xcalloc(dict_count(&survey->plan->parents), sizeof *survey->parents);
        survey->known = xcalloc(dict_count(&survey->plan->parents), sizeof *survey->known);
    }

    /* Without a Consul to compare with, all counts as written. */
    if (survey->entry_cache && !survey->known[parent->index]) {
        survey->parents[parent->index] =
            parent->blocked.reason
                ? (struct entry_progress){.pending = parent->batch.waiting,
                                          .reason = parent->blocked.reason,
                                          .message = xstrdup(parent->blocked.message)}
                : entry_batch_progress(&parent->batch, survey->entry_cache);
        survey->parents[parent->index].pending |=
            survey->replica &&
            !entry_batch_is_copied(&parent->batch, survey->entry_cache, survey->replica);
        survey->known[parent->index] = true;
    }
    return &survey->parents[parent->index];
}

void
survey_clear(struct survey *survey)
{
    for (size_t i = 0; survey->parents && i < dict_count(&survey->plan->parents); i++) {
        free(survey->parents[i].message);
    }
    free(STEAL(survey->parents));
    free(STEAL(survey->known));
}

const char *
status_kind_name(enum status_kind kind)
{
    static const char *const names[N_STATUS_KINDS] = {"GatewayClass", "Gateway", "HTTPRoute"};
    return names[kind];
}

const struct dict *
status_objects(const struct route_inputs *inputs, enum status_kind kind)
{
    return kind == STATUS_CLASS     ? inputs->classes
           : kind == STATUS_GATEWAY ? inputs->gateways
                                    : inputs->routes;
}

static void
add(struct conditions *conditions, struct condition condition)
{
    conditions->items[conditions->count++] = condition;
}

/* A condition that holds, with its type as its reason, unless there is a finding. */
static struct condition
unless(const char *type, const struct finding *finding, const char *fine)
{
    return finding->reason ? (struct condition){type, false, reason_name(finding->reason),
                                                finding->message, finding->reason}
                           : (struct condition){type, true, type, fine, REASON_NONE};
}

static struct condition
programmed(struct survey *survey, const struct plan_parent *parent)
{
    if (!parent || parent->accepted.reason) {
        return (struct condition){"Programmed", false, "Invalid", "it is not accepted",
                                  REASON_NONE};
    }
    const struct entry_progress *progress = survey_parent(survey, parent);
    if (progress->pending && !progress->reason) {
        return (struct condition){"Programmed", false, "Pending", "waiting for Consul",
                                  REASON_NONE};
    }
    struct finding finding = {progress->reason, progress->message};
    return unless("Programmed", &finding, "Consul has the config entries");
}

static void
add_warnings(struct conditions *conditions, const struct warnings *warnings)
{
    if (warnings->count) {
        const struct finding *first = &warnings->items[0];
        add(conditions, (struct condition){DEGRADED_CONDITION, true, reason_name(first->reason),
                                           first->message, first->reason});
        conditions->warnings = warnings;
    }
}

struct conditions
conditions_of_attachment(struct survey *survey, const struct attachment *attachment)
{
    struct conditions all = {0};
    add(&all, unless("Accepted", &attachment->accepted, "the route is attached"));
    add(&all, unless("ResolvedRefs", &attachment->resolved, "all backends are valid"));
    add(&all, programmed(survey, attachment->parent));
    if (attachment->parent && attachment->rules.reason) {
        add(&all,
            (struct condition){"PartiallyInvalid", true, reason_name(attachment->rules.reason),
                               attachment->rules.message, attachment->rules.reason});
    }
    if (attachment->parent) {
        add_warnings(&all, &attachment->warnings);
    }
    return all;
}

static struct conditions
conditions_of_gateway(struct survey *survey, const struct plan_parent *gateway)
{
    struct condition accepted =
        unless("Accepted", &gateway->accepted, GATEWAY_CONTROLLER " serves it");
    for (size_t i = 0; accepted.status && i < gateway->n_listeners; i++) {
        if (gateway->listeners[i].accepted.reason) {
            accepted.reason = reason_name(REASON_LISTENERS_NOT_VALID);
            accepted.message = GATEWAY_CONTROLLER " serves only some of its listeners";
        }
    }
    struct conditions all = {.items = {accepted, programmed(survey, gateway)}, .count = 2};
    add_warnings(&all, &gateway->warnings);
    return all;
}

static struct conditions
conditions_of_listener(struct survey *survey, const struct plan_parent *gateway,
                       const struct plan_listener *listener)
{
    struct conditions all = {0};
    add(&all, unless("Accepted", &listener->accepted, "the listener is valid"));
    add(&all, unless("ResolvedRefs", &listener->resolved, "its route kinds are supported"));
    add(&all, programmed(survey, listener->accepted.reason ? NULL : gateway));
    all.items[all.count - 1].problem = REASON_NONE; /* The Gateway's own condition tells of it. */
    add(&all, (struct condition){
                  "Conflicted", listener->conflicted,
                  listener->conflicted ? reason_name(listener->accepted.reason) : "NoConflicts",
                  listener->conflicted ? listener->accepted.message : "", REASON_NONE});
    return all;
}

/* A report is a sequence of parts, each with a list of conditions: the object itself, a listener,
 * or a parent.  Hashes, statuses and problems are all read off that one sequence. */
struct status_part {
    const struct plan_listener *listener;
    const struct attachment *attachment;
    struct conditions conditions;
};

static bool
get_part(const struct status_report *report, size_t index, struct status_part *part)
{
    struct survey *survey = report->survey;
    const char *key = report->object->meta.key;
    *part = (struct status_part){0};
    if (report->kind == STATUS_CLASS) {
        add(&part->conditions,
            unless("Accepted", &survey->plan->unsupported, GATEWAY_CONTROLLER " serves it"));
        return index == 0 && ((const struct gateway_class *) report->object)->ours;
    } else if (report->kind == STATUS_GATEWAY) {
        const struct plan_parent *gateway = dict_get(&survey->plan->gateways, key);
        if (!gateway || index > gateway->n_listeners) {
            return false;
        }
        part->listener = index ? &gateway->listeners[index - 1] : NULL;
        part->conditions = index ? conditions_of_listener(survey, gateway, part->listener)
                                 : conditions_of_gateway(survey, gateway);
        return true;
    }
    const struct route_verdict *verdict = dict_get(&survey->plan->routes, key);
    if (!verdict || index >= verdict->count) {
        return false;
    }
    part->attachment = &verdict->attachments[index];
    part->conditions = conditions_of_attachment(survey, part->attachment);
    return true;
}

bool
status_is_pending(const struct status_report *report)
{
    struct survey *survey = report->survey;
    const char *key = report->object->meta.key;
    if (report->kind == STATUS_GATEWAY) {
        const struct plan_parent *gateway = dict_get(&survey->plan->gateways, key);
        return gateway && survey_parent(survey, gateway)->pending;
    }
    const struct route_verdict *verdict =
        report->kind == STATUS_ROUTE ? dict_get(&survey->plan->routes, key) : NULL;
    for (size_t i = 0; verdict && i < verdict->count; i++) {
        const struct attachment *attachment = &verdict->attachments[i];
        if (attachment->waiting ||
            (attachment->parent && survey_parent(survey, attachment->parent)->pending)) {
            return true;
        }
    }
    return false;
}

uint64_t
status_diff_hash(const struct status_report *report)
{
    uint64_t hash = HASH_BASIS;
    struct status_part part;
    size_t index = 0;
    for (; get_part(report, index, &part); index++) {
        if (part.attachment) {
            hash = hash_string(hash, part.attachment->ref);
        } else if (part.listener) {
            hash = hash_bytes(hash, &part.listener->n_routes, sizeof part.listener->n_routes);
        }
        for (size_t i = 0; i < part.conditions.count; i++) {
            const struct condition *condition = &part.conditions.items[i];
            hash = hash_string(hash, condition->reason);
            hash = condition->problem ? hash_string(hash, condition->message) : hash;
        }
        for (size_t i = 1; part.conditions.warnings && i < part.conditions.warnings->count; i++) {
            hash = hash_string(hash, part.conditions.warnings->items[i].message);
        }
    }
    const char *status = report->kind != STATUS_CLASS ? report->object->status : NULL;
    return index || (status && strstr(status, GATEWAY_CONTROLLER)) ? hash | 1 : 0;
}

static json_object *
condition_to_json(const struct condition *condition, json_object *old, int64_t generation,
                  int64_t now)
{
    const char *status = condition->status ? "True" : "False";
    const char *since = js_is(old, "status", status) ? js_string(old, "lastTransitionTime") : NULL;
    AUTO_FREE char *time = since ? xstrdup(since) : scalar_format_time(now);

    /* Consul's words may be anything, and must read back as they were written. */
    AUTO_TEXT struct text message = {0};
    text_put_printable(&message, condition->message);

    json_object *json = json_object_new_object();
    js_set_string(json, "type", condition->type);
    js_set_string(json, "status", status);
    js_set_string(json, "reason", condition->reason);
    js_set_string(json, "message", text_cstr(&message));
    js_set_int(json, "observedGeneration", generation);
    js_set_string(json, "lastTransitionTime", time);
    return json;
}

/* Replaces the conditions of 'holder'.  Those of types that are not ours stay, after ours. */
static void
put_conditions(json_object *holder, const struct conditions *conditions, int64_t generation,
               int64_t now)
{
    json_object *old = js_array(holder, "conditions"), *list = json_object_new_array();
    for (size_t i = 0; i < conditions->count; i++) {
        const struct condition *condition = &conditions->items[i];
        json_object *before = js_find(old, "type", condition->type);
        js_append(list, condition_to_json(condition, before, generation, now));
    }
    JS_FOR_EACH (condition, old) {
        const char *type = js_string(condition, "type");
        if (type && !str_eq(type, "PartiallyInvalid") && !str_eq(type, DEGRADED_CONDITION) &&
            !js_find(list, "type", type)) {
            js_append(list, json_object_get(condition));
        }
    }
    js_set(holder, "conditions", list);
}

static json_object *
start_listener(json_object *old_status, const struct plan_listener *listener)
{
    json_object *old = js_find(js_array(old_status, "listeners"), "name", listener->name);
    json_object *json = old ? js_copy(old) : json_object_new_object();
    json_object *kinds = json_object_new_array();
    if (listener->takes_routes) {
        json_object *kind = js_append_object(kinds);
        js_set_string(kind, "group", GATEWAY_GROUP);
        js_set_string(kind, "kind", "HTTPRoute");
    }
    js_set_string(json, "name", listener->name);
    js_set(json, "supportedKinds", kinds);
    js_set_int(json, "attachedRoutes", (int64_t) listener->n_routes);
    return json;
}

static bool
is_our_parent(json_object *item)
{
    return js_is(item, "controllerName", GATEWAY_CONTROLLER);
}

static json_object *
start_parent(json_object *old_status, const struct attachment *attachment)
{
    AUTO_JSON json_object *ref = js_parse(attachment->ref, strlen(attachment->ref), NULL);
    json_object *parents = js_array(old_status, "parents");
    JS_FOR_EACH (old, parents) {
        if (is_our_parent(old) && js_equal(js_get(old, "parentRef"), ref)) {
            return js_copy(old);
        }
    }
    json_object *json = json_object_new_object();
    js_set(json, "parentRef", STEAL(ref));
    js_set_string(json, "controllerName", GATEWAY_CONTROLLER);
    return json;
}

/* Ours take the places that ours had.  Two controllers that each moved their own to the end would
 * never stop. */
static json_object *
merge_parents(json_object *old, json_object *ours)
{
    json_object *merged = json_object_new_array();
    size_t next = 0;
    JS_FOR_EACH (item, old) {
        if (!is_our_parent(item)) {
            js_append(merged, json_object_get(item));
        } else if (next < js_length(ours)) {
            js_append(merged, json_object_get(js_at(ours, next++)));
        }
    }
    while (next < js_length(ours)) {
        js_append(merged, json_object_get(js_at(ours, next++)));
    }
    return merged;
}

/* A Gateway's status names no controller, but our message does.  While that is still there, take
 * back the claim that the Gateway is served. */
static void
disown_gateway(json_object *status, int64_t now)
{
    static const char *const types[] = {"Accepted", "Programmed"};
    json_object *conditions = js_array(status, "conditions");
    if (!str_starts(js_string(js_find(conditions, "type", types[0]), "message"),
                    GATEWAY_CONTROLLER " ")) {
        return;
    }
    AUTO_FREE char *time = scalar_format_time(now);
    for (size_t i = 0; i < ARRAY_SIZE(types); i++) {
        json_object *condition = js_find(conditions, "type", types[i]);
        if (condition) {
            js_set_string(condition, "status", "Unknown");
            js_set_string(condition, "reason", "Pending");
            js_set_string(condition, "message", "Waiting for controller");
            js_set_string(condition, "lastTransitionTime", time);
        }
    }
    js_set(status, "listeners", json_object_new_array());
}

json_object *
status_to_json(const struct status_report *report, int64_t now)
{
    if (!status_diff_hash(report)) {
        return NULL;
    }
    const char *text = str_or(report->object->status, "{}");
    AUTO_JSON json_object *old = js_parse(text, strlen(text), NULL);
    AUTO_JSON json_object *status = old ? js_copy(old) : json_object_new_object();
    AUTO_JSON json_object *items = json_object_new_array();

    struct status_part part;
    for (size_t i = 0; get_part(report, i, &part); i++) {
        json_object *item = part.listener     ? start_listener(old, part.listener)
                            : part.attachment ? start_parent(old, part.attachment)
                                              : NULL;
        put_conditions(item ? item : status, &part.conditions, report->object->generation, now);
        if (item) {
            js_append(items, item);
        }
    }
    if (report->kind == STATUS_GATEWAY && !get_part(report, 0, &part)) {
        disown_gateway(status, now);
    } else if (report->kind == STATUS_GATEWAY) {
        js_set(status, "listeners", STEAL(items));
    } else if (report->kind == STATUS_ROUTE) {
        js_set(status, "parents", merge_parents(js_array(old, "parents"), items));
    }
    return js_equal(old, status) ? NULL : STEAL(status);
}

void
status_problems(const struct status_report *report, struct problems *problems)
{
    struct object_ref ref =
        meta_ref(&report->object->meta, GATEWAY_GROUP "/v1", status_kind_name(report->kind));
    struct status_part part;
    for (size_t index = 0; get_part(report, index, &part); index++) {
        const char *where = part.listener     ? part.listener->name
                            : part.attachment ? part.attachment->label
                                              : NULL;
        for (size_t i = 0; i < part.conditions.count; i++) {
            const struct condition *condition = &part.conditions.items[i];
            if (condition->problem) {
                problems_file(problems, ref, condition->problem, "%s%s%s%s",
                              part.listener ? "listener " : "", str_or(where, ""),
                              where ? ": " : "", condition->message);
            }
        }
        for (size_t i = 1; part.conditions.warnings && i < part.conditions.warnings->count; i++) {
            const struct finding *warning = &part.conditions.warnings->items[i];
            problems_file(problems, ref, warning->reason, "%s%s%s", str_or(where, ""),
                          where ? ": " : "", warning->message);
        }
    }
}
