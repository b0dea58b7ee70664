#include "consul/routes/render.h"

#include <string.h>

#include "k8s/gateway/hostname.h"
#include "k8s/json/js.h"
#include "k8s/util/scalar.h"
#include "k8s/util/text.h"

#define BYTES_PER_CONTAINER (JS_MAX_BYTES / JS_MAX_CONTAINERS)

/* Consul's prefixes are plain strings, so a prefix of whole path elements takes two routes: part 0
 * for the path itself and part 1 for what lies below it.  All else has one part. */
static int
count_parts(const struct match *match)
{
    return match->type == PATH_PREFIX && *match->path ? 2 : 1;
}

static bool
part_is_prefix(const struct match *match, int part)
{
    return match->type == PATH_PREFIX && part == count_parts(match) - 1;
}

static void
put_tests(json_object *http, const char *field, const struct match_tests *tests)
{
    for (size_t i = 0; i < tests->count; i++) {
        json_object *item = js_append_object(js_ensure_array(http, field));
        js_set_string(item, "Name", tests->items[i].name);
        js_set_string(item, tests->items[i].regex ? "Regex" : "Exact", tests->items[i].value);
    }
}

static json_object *
render_match(const struct match *match, int part)
{
    json_object *result = json_object_new_object();
    json_object *http = js_ensure_object(result, "HTTP");
    if (part_is_prefix(match, part)) {
        js_set_format(http, "PathPrefix", "%s/", match->path);
    } else {
        js_set_string(http, match->type == PATH_REGEX ? "PathRegex" : "PathExact", match->path);
    }
    if (match->method) {
        js_append_string(js_ensure_array(http, "Methods"), match->method);
    }
    put_tests(http, "Header", &match->headers);
    put_tests(http, "QueryParam", &match->query);
    return result;
}

static void
put_edit(json_object *modifiers, const struct header_edit *edit)
{
    if (edit->verb == HEADER_REMOVE) {
        js_append_string(js_ensure_array(modifiers, "Remove"), edit->name);
        return;
    }

    /* To Envoy, a lone % opens a variable. */
    AUTO_TEXT struct text escaped = {0};
    for (const char *p = edit->value; *p; p++) {
        text_put(&escaped, *p == '%' ? "%%" : p, *p == '%' ? 2 : 1);
    }
    json_object *headers = js_ensure_object(modifiers, edit->verb == HEADER_ADD ? "Add" : "Set");
    if (!js_field(headers, edit->name)) {
        js_set_string(headers, edit->name, text_cstr(&escaped));
    }
}

static void
put_edits(json_object *destination, const char *field, const struct header_edits *edits)
{
    json_object *modifiers = edits->present ? js_ensure_object(destination, field) : NULL;
    for (size_t i = 0; i < edits->count; i++) {
        put_edit(modifiers, &edits->items[i]);
    }
}

static void
put_filters(json_object *destination, const struct filters *filters, bool is_prefix)
{
    /* The prefix part matches the slash after the prefix too, so it puts exactly one back. */
    if (filters->rewrite) {
        bool slash = is_prefix || !*filters->rewrite;
        js_set_format(destination, "PrefixRewrite", "%s%s", filters->rewrite, slash ? "/" : "");
    }
    if (filters->timeout) {
        AUTO_FREE char *timeout = scalar_format_duration(filters->timeout);
        js_set_string(destination, "RequestTimeout", timeout);
    }
    put_edits(destination, "RequestHeaders", &filters->request);
    put_edits(destination, "ResponseHeaders", &filters->response);
}

void
render_route(json_object *router, const struct match *match, const struct filters *filters,
             const char *service)
{
    for (int part = 0; part < count_parts(match); part++) {
        json_object *route = js_append_object(js_ensure_array(router, "Routes"));
        js_set(route, "Match", render_match(match, part));
        json_object *destination = js_ensure_object(route, "Destination");
        js_set_string(destination, "Service", service);
        if (filters) {
            put_filters(destination, filters, part_is_prefix(match, part));
        }
    }
}

static size_t
length_of(const char *string)
{
    return string ? strlen(string) : 0;
}

static size_t
length_of_edits(const struct header_edits *edits)
{
    size_t length = 0;
    for (size_t i = 0; i < edits->count; i++) {
        length +=
            strlen(edits->items[i].name) + length_of(edits->items[i].value) + strlen("'':'',");
    }
    return length;
}

/* Escaping can make text six times as long, as when Consul writes < as \u003c. */
static size_t
cost_of_text(size_t length)
{
    return 6 * length / BYTES_PER_CONTAINER;
}

static size_t
cost_of_tests(const struct match_tests *tests)
{
    size_t cost = tests->count > 0;
    for (size_t i = 0; i < tests->count; i++) {
        cost += 1 + cost_of_text(strlen(tests->items[i].name) + strlen(tests->items[i].value));
    }
    return cost;
}

static size_t
cost_of_rule(const struct rule *rule)
{
    const struct filters *filters = &rule->filters;
    size_t action = (filters_modify_headers(filters) ? 8 : 0) +
                    cost_of_text(length_of(filters->rewrite) + length_of_edits(&filters->request) +
                                 length_of_edits(&filters->response));
    size_t cost = 0;
    for (size_t i = 0; i < rule->n_matches; i++) {
        const struct match *match = &rule->matches[i];
        size_t part = 4 + (match->method != NULL) + cost_of_text(strlen(match->path)) +
                      cost_of_tests(&match->headers) + cost_of_tests(&match->query) + action;
        cost += part * (size_t) count_parts(match);
    }
    return cost;
}

size_t
render_cost(const struct httproute *route)
{
    size_t cost = 0;
    for (size_t i = 0; i < route->n_rules; i++) {
        cost += cost_of_rule(&route->rules[i]);
    }
    return cost;
}

void
render_hosts(const char *hostname, int port, struct strlist *hosts)
{
    strlist_add(hosts, hostname);

    /* Consul checks "host:port" as a DNS name, so the port counts as part of the last label. */
    AUTO_FREE char *with_port = xasprintf("%s:%d", hostname, port);
    const char *dot = strrchr(with_port, '.');
    if (!str_eq(hostname, HOSTNAME_ANY) && strlen(with_port) <= HOSTNAME_MAX &&
        strlen(dot ? dot + 1 : with_port) <= HOSTNAME_MAX_LABEL) {
        strlist_take(hosts, STEAL(with_port));
    }
}
