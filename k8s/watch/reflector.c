#include "k8s/watch/reflector.h"

#include <stdlib.h>
#include <string.h>

#include "k8s/json/js.h"
#include "k8s/json/peek.h"
#include "k8s/json/stream.h"

static void
set_fault(struct reflector *reflector, int status, const char *what)
{
    if (!reflector->fault) {
        reflector->fault_status = status;
        reflector->fault = xstrdup(what);
    }
}

/* The key of an object that cannot be parsed.  'prefix' leads to it in 'text'. */
static char *
peek_key(const char *text, size_t length, const char *prefix)
{
    AUTO_FREE char *ns_path = xasprintf("%smetadata.namespace", prefix);
    AUTO_FREE char *name_path = xasprintf("%smetadata.name", prefix);
    AUTO_FREE char *ns = json_peek_string(text, length, ns_path);
    AUTO_FREE char *name = json_peek_string(text, length, name_path);
    return name ? object_key(ns, name) : xstrdup(STORE_UNNAMED);
}

/* Returns the value.  Otherwise either sets '*past_limits' or records a fault.  'unread' is the
 * path of its managedFields, which no view needs, and which cost as much to parse as all the rest.
 */
static json_object *
parse(struct reflector *reflector, const char *text, size_t length, const char *unread,
      char **past_limits)
{
    AUTO_TEXT struct text rest = {0};
    if (length <= JS_MAX_BYTES && json_peek_without_items(text, length, unread, &rest)) {
        text = rest.data;
        length = rest.length;
    }

    AUTO_FREE char *error = NULL;
    json_object *value = js_parse(text, length, &error);
    if (!value && js_is_past_limits(text, length)) {
        *past_limits = STEAL(error);
    } else if (!value) {
        set_fault(reflector, 0, error);
    }
    return value;
}

static bool
accept_object(struct reflector *reflector, json_object *object)
{
    if (str_empty(js_string(object, "metadata.name"))) {
        set_fault(reflector, 0, "an object has no name");
        return false;
    }
    if (!js_field(object, "kind")) {
        js_set_string(object, "apiVersion", reflector->api_version);
        js_set_string(object, "kind", reflector->kind);
    }
    return true;
}

static void
take_item(void *aux, const struct json_stream_item *item)
{
    struct reflector *reflector = aux;
    if (reflector->fault) {
        return; /* It came in the same piece as the fault. */
    }
    AUTO_FREE char *past_limits = NULL;
    AUTO_JSON json_object *object = NULL;
    if (item->truncated) {
        past_limits = xasprintf("it is larger than %zu MiB", JS_MAX_BYTES >> 20);
    } else {
        object = parse(reflector, item->text, item->length, "metadata.managedFields", &past_limits);
    }

    if (past_limits) {
        AUTO_FREE char *key = peek_key(item->text, item->length, "");
        store_stage_unreadable(&reflector->store, key, past_limits);
    } else if (object && accept_object(reflector, object)) {
        store_stage(&reflector->store, object);
    }
}

static void
take_unreadable_event(struct reflector *reflector, const char *why)
{
    const struct text *line = &reflector->line;
    AUTO_FREE char *type = json_peek_string(line->data, line->length, "type");
    AUTO_FREE char *key = peek_key(line->data, line->length, "object.");
    AUTO_FREE char *version =
        json_peek_string(line->data, line->length, "object.metadata.resourceVersion");

    if (str_eq(type, "DELETED") && !str_eq(key, STORE_UNNAMED)) {
        store_remove(&reflector->store, key);
    } else {
        store_put_unreadable(&reflector->store, key, why);
    }
    watch_advanced(&reflector->watch, version);
}

static void
take_event(struct reflector *reflector, json_object *event)
{
    const char *type = js_string(event, "type");
    json_object *object = js_object(event, "object");
    if (str_eq(type, "ERROR")) {
        int64_t code = js_int(object, "code", 0);
        set_fault(reflector, code >= 400 && code < 600 ? (int) code : 500,
                  str_or(js_string(object, "message"), "the watch ended in an error"));
    } else if (str_eq(type, "ADDED") || str_eq(type, "MODIFIED")) {
        if (accept_object(reflector, object)) {
            store_put(&reflector->store, object);
        }
    } else if (str_eq(type, "DELETED")) {
        struct object_ref ref = object_ref_from_json(object);
        AUTO_FREE char *key = object_key(ref.ns, ref.name);
        if (accept_object(reflector, object)) {
            store_remove(&reflector->store, key);
        }
    } else if (!str_eq(type, "BOOKMARK")) {
        set_fault(reflector, 0, "a line is not a watch event");
    }
    if (!reflector->fault) {
        watch_advanced(&reflector->watch, js_string(object, "metadata.resourceVersion"));
    }
}

static void
take_line(struct reflector *reflector)
{
    const struct text *line = &reflector->line;
    if (text_cstr(line)[strspn(text_cstr(line), " \r\t")]) {
        AUTO_FREE char *past_limits = NULL;
        AUTO_JSON json_object *event = parse(reflector, line->data, line->length,
                                             "object.metadata.managedFields", &past_limits);
        if (event) {
            take_event(reflector, event);
        } else if (past_limits) {
            take_unreadable_event(reflector, past_limits);
        }
    }
    text_destroy(&reflector->line);
}

static void
feed_lines(struct reflector *reflector, const char *bytes, size_t length)
{
    while (length && !reflector->fault) {
        const char *newline = memchr(bytes, '\n', length);
        size_t n = newline ? (size_t) (newline - bytes) : length;

        /* One byte over the limit is enough to know that the line is. */
        size_t room = JS_MAX_BYTES + 1 - reflector->line.length;
        text_put(&reflector->line, bytes, MIN(n, room));
        if (!newline) {
            break;
        }
        take_line(reflector);
        bytes += n + 1;
        length -= n + 1;
    }
}

static void
drop_partial_input(struct reflector *reflector)
{
    json_stream_destroy(reflector->stream);
    reflector->stream = NULL;
    text_destroy(&reflector->line);
}

int64_t
reflector_request(struct reflector *reflector, int64_t now, struct text *query)
{
    drop_partial_input(reflector);
    xreplace(&reflector->fault, NULL);
    if (reflector->watch.listing && !reflector->watch.page) {
        store_begin_list(&reflector->store);
    }
    if (reflector->watch.listing) {
        reflector->stream = json_stream_create("items", take_item, reflector);
    }
    return watch_request(&reflector->watch, now, query);
}

bool
reflector_feed(struct reflector *reflector, const char *bytes, size_t length)
{
    watch_connected(&reflector->watch);
    if (reflector->stream) {
        json_stream_feed(reflector->stream, bytes, length);
    } else {
        reflector->freshness = FRESHNESS_CURRENT;
        feed_lines(reflector, bytes, length);
    }
    return !reflector->fault;
}

/* A reply counts as a list only if it says so.  Anything else would pass for an empty one. */
static void
finish_page(struct reflector *reflector)
{
    const char *text = json_stream_finish(reflector->stream);
    AUTO_JSON json_object *rest = text ? js_parse(text, strlen(text), NULL) : NULL;
    const char *version = js_string(rest, "metadata.resourceVersion");
    bool has_items = js_array(rest, "items") ||
                     (!js_field(rest, "items") && str_ends(js_string(rest, "kind"), "List"));
    if (str_empty(version) || !has_items) {
        set_fault(reflector, 0, "the reply is not a whole list");
        return;
    }

    watch_listed(&reflector->watch, version, js_string(rest, "metadata.continue"));
    if (!reflector->watch.listing) {
        store_commit(&reflector->store);
        reflector->freshness = FRESHNESS_CURRENT;
        reflector->unserved = false;
    }
}

struct reflector_end
reflector_finish(struct reflector *reflector, int64_t now, int status, int64_t retry_after)
{
    bool was_list = reflector->stream != NULL;
    if (was_list && status == 200 && !reflector->fault) {
        finish_page(reflector);
    }
    drop_partial_input(reflector);

    struct reflector_end end = {
        .status = reflector->fault ? reflector->fault_status : status,
        .fault = reflector->fault,
    };
    if (end.status != 200) {
        reflector->freshness = MIN(reflector->freshness, FRESHNESS_STALE);
        store_abandon(&reflector->store);
        end.delay = watch_failed(&reflector->watch, now, end.status, retry_after);
    } else if (!was_list) {
        end.delay = watch_ended(&reflector->watch, now);
    }
    return end;
}

void
reflector_empty(struct reflector *reflector)
{
    store_abandon(&reflector->store);
    store_commit(&reflector->store);
    reflector->freshness = FRESHNESS_CURRENT;
    reflector->unserved = true;
}

void
reflector_forget(struct reflector *reflector)
{
    reflector->freshness = FRESHNESS_UNKNOWN;
    reflector->unserved = false;
}

void
reflector_clear(struct reflector *reflector)
{
    drop_partial_input(reflector);
    xreplace(&reflector->fault, NULL);
    watch_clear(&reflector->watch);
    store_clear(&reflector->store);
}
