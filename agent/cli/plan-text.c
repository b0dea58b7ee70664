/* A plan, for people: registrations, config entries, changes to objects, notes, problems. */
#include <string.h>

#include "agent/cli/plan.h"
#include "consul/registration/registration.h"
#include "k8s/json/js.h"
#include "k8s/util/scalar.h"

#define VALUE_COLUMN 14

struct page {
    struct text *text;
    const struct terminal *terminal;
};

static void
put(const struct page *page, enum tone tone, const char *string)
{
    terminal_put(page->text, page->terminal, tone, str_or(string, ""));
}

static void
put_heading(const struct page *page, const char *verb, const char *name)
{
    put(page, TONE_GOOD, verb);
    text_putc(page->text, ' ');
    put(page, TONE_STRONG, name);
    text_putc(page->text, '\n');
}

static void put_row(const struct page *, const char *label, const char *format, ...)
    PRINTF_LIKE(3, 4);

static void
put_row(const struct page *page, const char *label, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    AUTO_FREE char *value = xvasprintf(format, args);
    va_end(args);
    if (*value) {
        text_format(page->text, "  %-*s", VALUE_COLUMN - 2, label);
        terminal_put_folded(page->text, page->terminal, VALUE_COLUMN, value);
    }
}

static void
put_address(const struct page *page, const char *label, json_object *holder)
{
    if (js_string(holder, "Address")) {
        AUTO_FREE char *address =
            scalar_format_host_port(js_string(holder, "Address"), (int) js_int(holder, "Port", 0));
        put_row(page, label, "%s", address);
    }
}

/* The pairs that every instance has would bury the ones that someone chose. */
static void
put_meta(const struct page *page, json_object *meta)
{
    AUTO_TEXT struct text pairs = {0};
    JS_FOR_EACH_FIELD (field, meta) {
        if (!registration_owns_meta_key(field.name)) {
            text_format(&pairs, "%s%s=%s", pairs.length ? ", " : "", field.name,
                        str_or(js_string(field.value, ""), ""));
        }
    }
    put_row(page, "meta", "%s", text_cstr(&pairs));
}

static void
put_service(const struct page *page, json_object *body)
{
    json_object *meta = js_object(body, "Meta");
    put_row(page, "pod", "%s/%s",
            str_or(js_string(meta, "k8s-namespace"), js_string(meta, "external-k8s-ns")),
            str_or(js_string(meta, "pod-name"), js_string(meta, "external-k8s-ref-name")));
    put_row(page, "health", "%s", js_string(js_at(js_array(body, "Checks"), 0), "Status"));
    put_address(page, "virtual", js_get(body, "TaggedAddresses.virtual"));
    if (js_get(body, "Weights")) {
        put_row(page, "weight", "%d", (int) js_int(body, "Weights.Passing", 0));
    }
    AUTO_STRLIST struct strlist tags = {0};
    js_strings(body, "Tags", &tags);
    for (size_t i = 0; i < tags.count; i++) {
        if (strchr(tags.items[i], ',')) {
            xreplace(&tags.items[i], xasprintf("\"%s\"", tags.items[i]));
        }
    }
    AUTO_FREE char *joined = strlist_join(&tags, ", ");
    put_row(page, "tags", "%s", joined);
    put_meta(page, meta);
}

static void
put_upstream(const struct page *page, json_object *upstream)
{
    static const char *const parts[][2] = {{"DestinationNamespace", "namespace"},
                                           {"DestinationPartition", "partition"},
                                           {"DestinationPeer", "peer"},
                                           {"Datacenter", "datacenter"}};
    AUTO_TEXT struct text where = {0};
    for (size_t i = 0; i < ARRAY_SIZE(parts); i++) {
        if (js_string(upstream, parts[i][0])) {
            text_format(&where, ", %s %s", parts[i][1], js_string(upstream, parts[i][0]));
        }
    }
    put_row(page, "upstream", "localhost:%d -> %s%s%s", (int) js_int(upstream, "LocalBindPort", 0),
            js_is(upstream, "DestinationType", "service") ? "" : "prepared query ",
            js_string(upstream, "DestinationName"), text_cstr(&where));
}

static void
put_proxy(const struct page *page, json_object *proxy)
{
    put_row(page, "mode", "%s", str_or(js_string(proxy, "Mode"), ""));
    JS_FOR_EACH (upstream, js_array(proxy, "Upstreams")) {
        put_upstream(page, upstream);
    }
    JS_FOR_EACH (path, js_array(proxy, "Expose.Paths")) {
        put_row(page, "probe", "%s on port %d -> %d", js_string(path, "Path"),
                (int) js_int(path, "ListenerPort", 0), (int) js_int(path, "LocalPathPort", 0));
    }
    put_row(page, "metrics", "%s",
            str_or(js_string(proxy, "Config.envoy_prometheus_bind_addr"), ""));
}

static void
put_registration(const struct page *page, json_object *body)
{
    put_heading(page, "register", js_string(body, "ID"));
    put_row(page, "service", "%s", js_string(body, "Name"));
    put_row(page, "namespace", "%s", str_or(js_string(body, "Namespace"), ""));
    put_address(page, "address", body);
    if (js_object(body, "Proxy")) {
        put_proxy(page, js_object(body, "Proxy"));
    } else {
        put_service(page, body);
    }
    text_putc(page->text, '\n');
}

/* One field on one line if it is short or has no parts; else each part on its own. */
static void
put_outline(const struct page *page, int indent, const char *label, json_object *value)
{
    bool nested = js_object(value, "") || js_array(value, "");
    bool fits = indent + strlen(label) + strlen(js_dump(value)) < 78;
    text_format(page->text, "%*s", indent, "");
    put(page, TONE_PLAIN, label);
    if (!nested || fits) {
        text_putc(page->text, ' ');
        put(page, TONE_PLAIN, str_or(js_string(value, ""), js_dump(value)));
        text_putc(page->text, '\n');
        return;
    }
    text_putc(page->text, '\n');
    JS_FOR_EACH_FIELD (field, value) {
        AUTO_FREE char *name = xasprintf("%s:", field.name);
        put_outline(page, indent + 2, name, field.value);
    }
    JS_FOR_EACH (item, value) {
        AUTO_FREE char *number = xasprintf("%zu.", item_index + 1);
        put_outline(page, indent + 2, number, item);
    }
}

static void
put_entry(const struct page *page, json_object *entry)
{
    AUTO_FREE char *name = xasprintf("%s/%s", js_string(entry, "Kind"), js_string(entry, "Name"));
    put_heading(page, "write", name);
    JS_FOR_EACH_FIELD (field, entry) {
        if (!str_eq(field.name, "Kind") && !str_eq(field.name, "Name") &&
            !str_eq(field.name, "Meta")) {
            AUTO_FREE char *label = xasprintf("%s:", field.name);
            put_outline(page, 2, label, field.value);
        }
    }
    text_putc(page->text, '\n');
}

static void put_changes(const struct page *, const char *path, json_object *old, json_object *now);

static void
put_field_changes(const struct page *page, const char *path, const char *name, json_object *old,
                  json_object *now)
{
    AUTO_FREE char *inner = xasprintf("%s%s%s", path, *path ? "." : "", name);
    put_changes(page, inner, js_field(old, name), js_field(now, name));
}

static void
put_item_change(const struct page *page, const char *path, size_t index, json_object *old,
                json_object *now)
{
    const char *name = js_string(now ? now : old, "name");
    AUTO_FREE char *inner =
        name ? xasprintf("%s[%s]", path, name) : xasprintf("%s[%zu]", path, index);
    put_changes(page, inner, old, now);
}

/* Walks two lists side by side, pairing items by name, so that an added or removed one does not
 * shift the rest. */
static void
put_item_changes(const struct page *page, const char *path, json_object *old, json_object *now)
{
    for (size_t i = 0, j = 0; i < js_length(old) || j < js_length(now);) {
        const char *old_name = js_string(js_at(old, i), "name");
        const char *name = js_string(js_at(now, j), "name");
        if (j < js_length(now) && (i == js_length(old) || (name && !js_find(old, "name", name)))) {
            put_item_change(page, path, j, NULL, js_at(now, j));
            j++;
        } else if (j == js_length(now) || !str_eq(old_name, name)) {
            put_item_change(page, path, i, js_at(old, i), NULL);
            i++;
        } else {
            put_item_change(page, path, j, js_at(old, i), js_at(now, j));
            i++;
            j++;
        }
    }
}

static void
put_changes(const struct page *page, const char *path, json_object *old, json_object *now)
{
    if (js_equal(old, now)) {
        return;
    }
    if (js_array(old, "") && js_array(now, "")) {
        put_item_changes(page, path, old, now);
    } else if (js_object(old, "") && js_object(now, "")) {
        JS_FOR_EACH_FIELD (field, now) {
            put_field_changes(page, path, field.name, old, now);
        }
        JS_FOR_EACH_FIELD (field, old) {
            if (!json_object_object_get_ex(now, field.name, NULL)) {
                put_field_changes(page, path, field.name, old, now);
            }
        }
    } else if (!old) {
        AUTO_FREE char *label = xasprintf("+ %s:", path);
        put_outline(page, 2, label, now);
    } else {
        AUTO_FREE char *line = now ? xasprintf("  ~ %s: %s -> %s", path, js_dump(old), js_dump(now))
                                   : xasprintf("  - %s", path);
        put(page, TONE_PLAIN, line);
        text_putc(page->text, '\n');
    }
}

static void
put_object(const struct page *page, const struct plan *plan, json_object *object)
{
    struct object_ref ref = object_ref_from_json(object);
    AUTO_FREE char *name = xasprintf("%s/%s/%s", ref.kind, ref.ns, ref.name);
    put_heading(page, "change", name);
    put_changes(page, "", manifests_find(plan->manifests, object), object);
    text_putc(page->text, '\n');
}

static void
put_count(const struct page *page, size_t count, const char *one, const char *many)
{
    text_format(page->text, "%zu %s", count, count == 1 ? one : many);
}

void
plan_render(struct text *text, const struct terminal *terminal, const struct plan *plan)
{
    const struct page page = {text, terminal};
    JS_FOR_EACH (body, plan->services) {
        put_registration(&page, body);
    }
    JS_FOR_EACH (entry, plan->config_entries) {
        put_entry(&page, entry);
    }
    JS_FOR_EACH (object, plan->objects) {
        put_object(&page, plan, object);
    }
    for (size_t i = 0; i < plan->notes.count; i++) {
        terminal_put_folded(text, terminal, 0, plan->notes.items[i]);
    }
    text_puts(text, plan->notes.count ? "\n" : "");
    if (plan->problems.count) {
        AUTO_JSON json_object *problems = problems_to_json(&plan->problems);
        put(&page, TONE_BAD, "Problems");
        text_putc(text, '\n');
        terminal_put_problems(text, terminal, problems);
        text_putc(text, '\n');
    }
    put_count(&page, js_length(plan->services), "registration, ", "registrations, ");
    put_count(&page, js_length(plan->config_entries), "config entry, ", "config entries, ");
    put_count(&page, js_length(plan->objects), "changed object, ", "changed objects, ");
    put_count(&page, plan->problems.count, "problem\n", "problems\n");
}
