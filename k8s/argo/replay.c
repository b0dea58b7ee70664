#include "k8s/argo/replay.h"

#include <stdlib.h>
#include <string.h>

#include "k8s/util/re2.h"
#include "k8s/util/scalar.h"
#include "k8s/util/text.h"

#define MAX_REGEX 1024 /* Istio refuses a longer one. */

struct replay {
    const struct rollout *rollout;
    struct problems *problems;
    size_t index;
    json_object *routes; /* By name. */
};

static void
refuse(struct replay *replay, const char *name, const char *what)
{
    if (replay->problems->count >= ROLLOUT_MAX_PROBLEMS) {
        return;
    }
    AUTO_FREE char *quoted = str_quote(name);
    problems_file(replay->problems, rollout_ref(replay->rollout), REASON_INVALID_STEP,
                  "step %zu, route %s: %s", replay->index, quoted, what);
}

static bool
is_header_name(const char *name)
{
    static const char token[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"
                                "!#$%&'*+-.^_`|~";
    static const char *const pseudo[] = {":authority", ":method", ":path", ":scheme", ":status"};
    for (size_t i = 0; i < ARRAY_SIZE(pseudo); i++) {
        if (str_eq(name, pseudo[i])) {
            return true;
        }
    }
    const char *claim = str_or(str_after(name, "@request.auth.claims"), "");
    return (*claim == '.' && claim[1]) ||
           (*claim == '[' && strlen(claim) > 2 && str_ends(claim, "]")) ||
           (!str_empty(name) && !name[strspn(name, token)]);
}

/* Copies an {exact|prefix|regex}.  These return NULL, or what is wrong, which the caller frees. */
static char *
set_match(json_object *object, const char *name, json_object *value)
{
    static const char *const kinds[] = {"exact", "prefix", "regex"};
    json_object *match = json_object_new_object();
    js_set(object, name, match);
    for (size_t i = 0; i < ARRAY_SIZE(kinds); i++) {
        js_set_nonempty(match, kinds[i], js_string(value, kinds[i]));
    }
    if (json_object_object_length(match) != 1) {
        return xstrdup(
            "each headerValue, method and path wants one string: exact, prefix or regex");
    }
    const char *regex = js_string(match, "regex");
    const char *fault = !regex                      ? NULL
                        : strlen(regex) > MAX_REGEX ? "it is longer than 1024 bytes"
                                                    : re2_check(regex);
    AUTO_FREE char *quoted = fault ? str_quote(regex) : NULL;
    return fault ? xasprintf("Envoy would refuse the regex %s: %s", quoted, fault) : NULL;
}

static char *
set_header(json_object *match, const char *name, json_object *value)
{
    if (!is_header_name(name)) {
        AUTO_FREE char *quoted = str_quote(name);
        return xasprintf("%s is not the name of a header", quoted);
    }
    return set_match(js_ensure_object(match, "headers"), name, value);
}

static char *
fill_header_route(json_object *route, json_object *step)
{
    char *error = NULL;
    JS_FOR_EACH (matcher, js_array(step, "match")) {
        if (!error) {
            error = set_header(js_append_object(js_ensure_array(route, "match")),
                               js_string(matcher, "headerName"), js_field(matcher, "headerValue"));
        }
    }
    return error;
}

static char *
fill_mirror_match(json_object *match, json_object *matcher)
{
    json_object *method = js_field(matcher, "method"), *path = js_field(matcher, "path");
    char *error = method ? set_match(match, "method", method) : NULL;
    if (path && !error) {
        error = set_match(match, "path", path);
    }
    JS_FOR_EACH_FIELD (header, js_field(matcher, "headers")) {
        error = error ? error : set_header(match, header.name, header.value);
    }
    if (!error && !json_object_object_length(match)) {
        error = xstrdup("each match wants a method, a path or headers");
    }
    return error;
}

static char *
fill_mirror_route(json_object *route, json_object *step)
{
    JS_FOR_EACH (matcher, js_array(step, "match")) {
        char *error = fill_mirror_match(js_append_object(js_ensure_array(route, "match")), matcher);
        if (error) {
            return error;
        }
    }
    int64_t percentage = js_field(step, "percentage") ? js_int(step, "percentage", -1) : 100;
    js_set_int(route, "percentage", percentage);
    return percentage < 0 || percentage > 100
               ? xstrdup("percentage wants a whole number from 0 to 100")
               : NULL;
}

static void
play_route(struct replay *replay, json_object *step,
           char *(*fill)(json_object *route, json_object *step))
{
    const char *name = str_or(js_string(step, "name"), "");
    json_object *match = js_field(step, "match");
    if (!strlist_has(&replay->rollout->managed_routes, name)) {
        refuse(replay, name, "the name must be listed in trafficRouting.managedRoutes");
    } else if (match && !js_array(match, "")) {
        refuse(replay, name, "match wants a list");
    } else if (!js_length(match)) {
        js_unset(replay->routes, name);
    } else {
        json_object *route = json_object_new_object();
        js_set_string(route, "name", name);
        AUTO_FREE char *error = fill(route, step);
        js_set(replay->routes, name, route);
        if (error) {
            refuse(replay, name, error);
        }
    }
}

static void
play_step(struct replay *replay, json_object *step)
{
    if (js_object(step, "setHeaderRoute")) {
        play_route(replay, js_object(step, "setHeaderRoute"), fill_header_route);
    }
    if (js_object(step, "setMirrorRoute")) {
        play_route(replay, js_object(step, "setMirrorRoute"), fill_mirror_route);
    }
}

struct numbered_step {
    size_t index;
    json_object *step;
};

static int
compare_steps(const void *a_, const void *b_)
{
    const struct numbered_step *a = a_, *b = b_;
    return (a->index > b->index) - (a->index < b->index);
}

/* The annotation's steps by rising index.  The caller frees the array. */
static struct numbered_step *
annotated_steps(const struct rollout *rollout, size_t *count)
{
    struct numbered_step *steps = NULL;
    *count = 0;
    JS_FOR_EACH_FIELD (field, rollout->router.steps) {
        int64_t index = 0;
        scalar_int(field.name, 0, INT32_MAX, &index);
        steps = xgrow(steps, *count, sizeof *steps);
        steps[(*count)++] = (struct numbered_step){(size_t) index, field.value};
    }
    if (steps) {
        qsort(steps, *count, sizeof *steps, compare_steps);
    }
    return steps;
}

static void
play_intent(struct replay *replay, const struct intent *intent, size_t first)
{
    JS_FOR_EACH (route, js_array(intent->object, "spec.managedRoutes")) {
        replay->index = (size_t) MAX(js_int(route, "step", 0), 0);
        if (replay->index >= first) {
            play_step(replay, js_at(rollout_steps(replay->rollout), replay->index));
        }
    }
}

static void
play_steps(struct replay *replay, size_t last)
{
    const struct rollout *rollout = replay->rollout;
    json_object *steps = rollout_steps(rollout);
    size_t n_added, next = 0;
    AUTO_FREE struct numbered_step *added = annotated_steps(rollout, &n_added);

    for (; replay->index <= last; replay->index++) {
        play_step(replay, js_at(steps, replay->index));

        /* An index past the end counts as the end. */
        while (next < n_added && MIN(added[next].index, js_length(steps)) == replay->index) {
            play_step(replay, added[next++].step);
        }
    }
}

json_object *
replay_routes(const struct rollout *rollout, bool steps, const struct intent *intent,
              struct problems *problems)
{
    AUTO_JSON json_object *by_name = json_object_new_object();
    struct replay replay = {rollout, problems, 0, by_name};
    if (steps) {
        play_steps(&replay, rollout_step_index(rollout));
    }
    if (intent) {
        play_intent(&replay, intent, replay.index);
    }

    json_object *routes = json_object_new_array();
    for (size_t i = 0; i < rollout->managed_routes.count; i++) {
        json_object *route = js_field(by_name, rollout->managed_routes.items[i]);
        if (route) {
            js_append(routes, json_object_get(route));
        }
    }
    return routes;
}

void
replay_check(const struct rollout *rollout, struct problems *problems)
{
    AUTO_JSON json_object *by_name = json_object_new_object();
    play_steps(&(struct replay){rollout, problems, 0, by_name}, js_length(rollout_steps(rollout)));
}

bool
replay_has_mirror(const struct rollout *rollout, const char *name)
{
    JS_FOR_EACH_FIELD (field, rollout->router.steps) {
        if (js_is(field.value, "setMirrorRoute.name", name)) {
            return true;
        }
    }
    return js_find(rollout_steps(rollout), "setMirrorRoute.name", name) != NULL;
}
