#include "consul/routes/render.h"

#include <string.h>

#include "k8s/gateway/hostname.h"
#include "k8s/json/js.h"
#include "k8s/util/scalar.h"
#include "k8s/util/text.h"

#define BYTES_PER_CONTAINER (JS_MAX_BYTES / JS_MAX_CONTAINERS)

/* Consul drops a timeout of 0, which would leave Envoy's 15 s. */
#define NO_TIMEOUT ((int64_t) 8760 * 3600 * 1000)

/* Estimates: a container's share of the field names and the destination; and a backend's defaults
 * with its share of a splitter. */
#define CONTAINER_BYTES 32
#define BACKEND_BYTES 400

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
    if (filters->has_timeout) {
        AUTO_FREE char *timeout =
            scalar_format_duration(filters->timeout ? filters->timeout : NO_TIMEOUT);
        js_set_string(destination, "RequestTimeout", timeout);
    }
    put_edits(destination, "RequestHeaders", &filters->request);
    put_edits(destination, "ResponseHeaders", &filters->response);
}

void
render_route(json_object *router, const struct match *match, const struct filters *filters,
             struct destination to)
{
    for (int part = 0; part < count_parts(match); part++) {
        json_object *route = js_append_object(js_ensure_array(router, "Routes"));
        js_set(route, "Match", render_match(match, part));
        json_object *destination = js_ensure_object(route, "Destination");
        js_set_string(destination, "Service", to.service);
        js_set_nonempty(destination, "ServiceSubset", to.subset);
        if (filters) {
            put_filters(destination, filters, part_is_prefix(match, part));
        }
    }
}

struct text_size {
    size_t length, escaped;
};

/* Consul writes < as \u003c, and control characters likewise. */
static void
add_text(struct text_size *size, const char *string)
{
    for (const char *p = str_or(string, ""); *p; p++) {
        bool escaped = (unsigned char) *p < ' ' || *p == '"' || *p == '\\' || *p == '<' ||
                       *p == '>' || *p == '&' || *p == '%' || *p == '\xe2';
        size->length++;
        size->escaped += escaped ? 6 : 1;
    }
}

static void
add_containers(struct render_size *size, size_t count, const struct text_size *text)
{
    size->cost += count + 6 * text->length / BYTES_PER_CONTAINER;
    size->bytes += count * CONTAINER_BYTES + text->escaped;
}

static void
add_tests(struct render_size *size, const struct match_tests *tests)
{
    add_containers(size, tests->count > 0, &(struct text_size){0});
    for (size_t i = 0; i < tests->count; i++) {
        struct text_size text = {0};
        add_text(&text, tests->items[i].name);
        add_text(&text, tests->items[i].value);
        add_containers(size, 1, &text);
    }
}

static void
add_edits(struct text_size *text, const struct header_edits *edits)
{
    for (size_t i = 0; i < edits->count; i++) {
        add_text(text, edits->items[i].name);
        add_text(text, edits->items[i].value);
        add_text(text, "'':'',");
    }
}

static void
add_rule(struct render_size *size, const struct rule *rule)
{
    struct text_size filters = {0};
    add_text(&filters, rule->filters.rewrite);
    add_edits(&filters, &rule->filters.request);
    add_edits(&filters, &rule->filters.response);
    for (size_t i = 0; i < rule->n_matches; i++) {
        const struct match *match = &rule->matches[i];
        struct text_size path = {0};
        add_text(&path, match->path);

        struct render_size part = {0};
        add_containers(&part, 4 + (match->method != NULL), &path);
        add_containers(&part, filters_modify_headers(&rule->filters) ? 8 : 0, &filters);
        add_tests(&part, &match->headers);
        add_tests(&part, &match->query);
        size->cost += part.cost * (size_t) count_parts(match);
        size->bytes += part.bytes * (size_t) count_parts(match);
    }
    size->shared_bytes += rule->n_backends * BACKEND_BYTES;
}

struct render_size
render_size(const struct httproute *route)
{
    struct render_size size = {0};
    for (size_t i = 0; i < route->n_rules; i++) {
        add_rule(&size, &route->rules[i]);
    }
    return size;
}

void
render_hosts(const char *hostname, int port, const struct gateway *gateway, struct strlist *hosts)
{
    strlist_add(hosts, hostname);
    for (size_t i = 0; !str_eq(hostname, HOSTNAME_ANY) && i <= gateway->n_extra_ports; i++) {
        /* Consul checks "host:port" as a DNS name, so the port counts as part of the last label. */
        AUTO_FREE char *host = xasprintf("%s:%d", hostname, i ? gateway->extra_ports[i - 1] : port);
        const char *dot = strrchr(host, '.');
        if (strlen(host) <= HOSTNAME_MAX && strlen(dot ? dot + 1 : host) <= HOSTNAME_MAX_LABEL) {
            strlist_add_new(hosts, host);
        }
    }
}

char *
render_rule_fault(struct consul_version version, const struct rule *rule)
{
    if (!rule->fault && filters_modify_headers(&rule->filters) &&
        !consul_supports(version, CONSUL_HEADER_MODIFIERS)) {
        AUTO_FREE char *found = consul_version_format(version);
        return xasprintf("header modifiers need Consul %s or later, and this is %s",
                         consul_feature_since(CONSUL_HEADER_MODIFIERS), found);
    }
    return xstrdup_or_null(rule->fault);
}
