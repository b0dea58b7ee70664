#include "k8s/fleet/node-report.h"

#include <ctype.h>
#include <string.h>

#include "k8s/json/js.h"
#include "k8s/util/dict.h"
#include "k8s/util/scalar.h"
#include "k8s/util/text.h"

#define MOST_PROBLEMS 20
#define MOST_LEASES 100
#define LONGEST_TEXT 600

#define NEWS_INTERVAL SECONDS(5)
#define COUNTS_INTERVAL SECONDS(60)

/* News must last this long, so that a pod which comes and goes makes none. */
#define NEWS_LASTS SECONDS(1)

/* Each start, and each first pod of a namespace, makes an agent unsynced for a moment. */
#define UNSYNCED_LASTS SECONDS(10)

static void
set_shortened(json_object *object, const char *name, const char *string)
{
    string = str_or(string, "");
    size_t length = strnlen(string, LONGEST_TEXT);
    while (length && (string[length] & 0xc0) == 0x80) {
        length--; /* Not inside a character. */
    }
    js_set_format(object, name, "%.*s%s", (int) length, string, string[length] ? "..." : "");
}

static json_object *
components_in(json_object *agent_status, const char *state)
{
    json_object *found = json_object_new_array();
    JS_FOR_EACH (component, js_array(agent_status, "components")) {
        if (js_is(component, "state", state)) {
            json_object *item = js_append_object(found);
            js_set_string(item, "name", js_string(component, "name"));
            set_shortened(item, "detail", js_string(component, "detail"));
        }
    }
    return found;
}

/* One of each reason comes first, or a hundred pods with one mistake would hide all the rest. */
static json_object *
first_problems(json_object *problems)
{
    json_object *chosen = json_object_new_array();
    struct dict first_of_reason = {0};
    JS_FOR_EACH (problem, problems) {
        const char *reason = str_or(js_string(problem, "reason"), "");
        if (!dict_has(&first_of_reason, reason)) {
            dict_put(&first_of_reason, reason, problem);
        }
    }
    for (int pass = 0; pass < 2; pass++) {
        JS_FOR_EACH (problem, problems) {
            const char *reason = str_or(js_string(problem, "reason"), "");
            bool is_first = dict_get(&first_of_reason, reason) == problem;
            if (is_first == (pass == 0) && js_length(chosen) < MOST_PROBLEMS) {
                json_object *item = js_append_object(chosen);
                set_shortened(item, "object", js_string(problem, "object"));
                js_set_string(item, "reason", reason);
                set_shortened(item, "message", js_string(problem, "message"));
            }
        }
    }
    dict_clear(&first_of_reason, NULL);
    return chosen;
}

json_object *
node_report_compose(json_object *agent_status, json_object *leases)
{
    json_object *status = json_object_new_object();
    js_set_string(status, "role", js_string(agent_status, "role"));
    js_set_string(status, "version", js_string(agent_status, "version"));
    js_set_bool(status, "healthy", js_bool(agent_status, "healthy", false));
    js_set_bool(status, "synced", js_bool(agent_status, "synced", false));
    js_set_bool(status, "dryRun", js_bool(agent_status, "dry_run", false));
    js_set(status, "failing", components_in(agent_status, "failing"));
    js_set(status, "yielding", components_in(agent_status, "yielding"));
    js_set(status, "counts", js_copy(js_object(agent_status, "counts")));

    json_object *held = js_ensure_array(status, "leases");
    JS_FOR_EACH (lease, leases) {
        if (js_bool(lease, "held", false) && js_length(held) < MOST_LEASES) {
            js_append_string(held, js_string(lease, "name"));
        }
    }

    json_object *problems = js_array(agent_status, "problems");
    js_set_int(status, "problemCount", (int64_t) js_length(problems));
    js_set(status, "problems", first_problems(problems));
    return status;
}

void
node_report_mark_stopped(json_object *status)
{
    js_set_bool(status, "stopped", true);
    js_set_bool(status, "healthy", false);
    js_set_bool(status, "synced", false);
    js_set(status, "leases", json_object_new_array());
}

json_object *
node_report_object(json_object *stored, const char *name, const char *node_uid, json_object *status,
                   int64_t wall)
{
    json_object *object = stored ? js_copy(stored) : json_object_new_object();
    js_set_string(object, "apiVersion", NODE_REPORT_API);
    js_set_string(object, "kind", "NodeReport");

    json_object *metadata = js_ensure_object(object, "metadata");
    js_set_string(metadata, "name", name);
    js_set_string(js_ensure_object(metadata, "labels"), NODE_REPORT_ROLE_LABEL,
                  js_string(status, "role"));
    if (node_uid) {
        json_object *owner = js_append_object(js_ensure_array(metadata, "ownerReferences"));
        js_set_string(owner, "apiVersion", "v1");
        js_set_string(owner, "kind", "Node");
        js_set_string(owner, "name", name);
        js_set_string(owner, "uid", node_uid);
    }

    AUTO_FREE char *changed = scalar_format_time(wall);
    js_set(object, "status", js_copy(status));
    js_set_string(js_object(object, "status"), "changed", changed);
    return object;
}

/* Retries of one failure differ in their numbers, as in "for 12s". */
static void
drop_numbers(json_object *items, const char *name)
{
    JS_FOR_EACH (item, items) {
        AUTO_TEXT struct text words = {0};
        for (const char *p = str_or(js_string(item, name), ""); *p; p++) {
            if (!isdigit((unsigned char) *p)) {
                text_putc(&words, *p);
            }
        }
        js_set_string(item, name, text_cstr(&words));
    }
}

static json_object *
comparable(json_object *status, bool with_counts)
{
    json_object *copy = js_copy(status);
    js_unset(copy, "changed");
    drop_numbers(js_array(copy, "failing"), "detail");
    drop_numbers(js_array(copy, "yielding"), "detail");
    if (!with_counts) {
        js_unset(copy, "counts");
        drop_numbers(js_array(copy, "problems"), "message");
    }
    return copy;
}

static bool
differs(json_object *status, json_object *stored, bool with_counts)
{
    if (!stored) {
        return true;
    }
    AUTO_JSON json_object *a = comparable(status, with_counts);
    AUTO_JSON json_object *b = comparable(stored, with_counts);
    return !js_equal(a, b);
}

void
report_pacer_init(struct report_pacer *pacer, int64_t now, int64_t age)
{
    *pacer = (struct report_pacer){
        .started = now,
        .unsynced_since = NEVER,
        .news_since = NEVER,
        .written = now - MIN(MAX(age, 0), COUNTS_INTERVAL),
    };
}

bool
report_pacer_due(struct report_pacer *pacer, json_object *status, json_object *stored, int64_t now)
{
    bool synced = js_bool(status, "synced", false), healthy = js_bool(status, "healthy", false);
    pacer->unsynced_since = synced ? NEVER : MIN(pacer->unsynced_since, now);
    pacer->settled |= synced || !healthy || now - pacer->started >= UNSYNCED_LASTS;
    if (!pacer->settled) {
        return false;
    }
    if (!synced && healthy && now - pacer->unsynced_since < UNSYNCED_LASTS) {
        js_set_bool(status, "synced", js_bool(stored, "synced", false));
    }

    pacer->news_since = differs(status, stored, false) ? MIN(pacer->news_since, now) : NEVER;
    if (pacer->news_since != NEVER) {
        return now - pacer->written >= NEWS_INTERVAL &&
               (!stored || now - pacer->news_since >= NEWS_LASTS);
    }
    return now - pacer->written >= COUNTS_INTERVAL && differs(status, stored, true);
}

void
report_pacer_wrote(struct report_pacer *pacer, int64_t now)
{
    pacer->written = now;
    pacer->news_since = NEVER;
}
