#include "k8s/gateway/filters.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "k8s/json/js.h"
#include "k8s/util/scalar.h"
#include "k8s/util/text.h"

static char *
parse_rewrite(struct filters *filters, json_object *rewrite, const struct match *matches, size_t n)
{
    const char *value = js_string(rewrite, "path.replacePrefixMatch");
    if (js_get(rewrite, "hostname")) {
        return xstrdup("Consul cannot rewrite the hostname");
    } else if (!js_is(rewrite, "path.type", "ReplacePrefixMatch") || !value) {
        return xstrdup("of URLRewrite, only ReplacePrefixMatch is supported");
    } else if (*value && (*value != '/' || !http_is_text(value))) {
        AUTO_FREE char *quoted = str_quote(value);
        return xasprintf("the replacement %s must start with / and hold no control character",
                         quoted);
    }
    for (size_t i = 0; i < n; i++) {
        if (matches[i].type != PATH_PREFIX) {
            return xstrdup("ReplacePrefixMatch needs every match to be a PathPrefix");
        }
    }

    size_t length = strlen(value);
    while (length && value[length - 1] == '/') {
        length--;
    }
    filters->rewrite = xmemdup0(value, length);
    return NULL;
}

/* Envoy rejects a whole route table that would modify Host. */
static char *
check_header(const char *name)
{
    if (http_is_token(name) && strcasecmp(name, "host") != 0) {
        return NULL;
    }
    AUTO_FREE char *quoted = str_quote(str_or(name, ""));
    return xasprintf("the header %s cannot be modified", quoted);
}

static char *
convert_headers(json_object *modifiers, const char *field, json_object *headers)
{
    JS_FOR_EACH (header, headers) {
        const char *name = js_string(header, "name"), *value = js_string(header, "value");
        char *error = check_header(name);
        if (error) {
            return error;
        } else if (!http_is_text(value)) {
            return xasprintf("the header %s needs a value without control characters", name);
        }

        /* To Envoy, a lone % opens a variable. */
        AUTO_TEXT struct text escaped = {0};
        for (const char *p = value; *p; p++) {
            text_put(&escaped, *p == '%' ? "%%" : p, *p == '%' ? 2 : 1);
        }
        if (!js_field(js_field(modifiers, field), name)) {
            js_set_string(js_ensure_object(modifiers, field), name, text_cstr(&escaped));
        }
    }
    return NULL;
}

static char *
parse_modifier(char **slot, json_object *modifier)
{
    AUTO_JSON json_object *modifiers = json_object_new_object();
    char *error = convert_headers(modifiers, "Add", js_array(modifier, "add"));
    if (!error) {
        error = convert_headers(modifiers, "Set", js_array(modifier, "set"));
    }
    json_object *names = js_array(modifier, "remove");
    for (size_t i = 0; !error && i < js_length(names); i++) {
        const char *name = js_string(js_at(names, i), "");
        error = check_header(name);
        js_append_string(js_ensure_array(modifiers, "Remove"), name);
    }
    *slot = xstrdup(js_dump(modifiers));
    return error;
}

static char *
parse_filter(struct filters *filters, json_object *filter, const struct match *matches, size_t n)
{
    const char *type = str_or(js_string(filter, "type"), "");
    char **slot = str_eq(type, "URLRewrite")               ? &filters->rewrite
                  : str_eq(type, "RequestHeaderModifier")  ? &filters->request_headers
                  : str_eq(type, "ResponseHeaderModifier") ? &filters->response_headers
                                                           : NULL;
    if (!slot || *slot) {
        AUTO_FREE char *quoted = str_quote(type);
        return xasprintf("the filter %s %s", quoted, slot ? "is repeated" : "is not supported");
    } else if (slot == &filters->rewrite) {
        return parse_rewrite(filters, js_object(filter, "urlRewrite"), matches, n);
    }
    bool request = slot == &filters->request_headers;
    return parse_modifier(
        slot, js_object(filter, request ? "requestHeaderModifier" : "responseHeaderModifier"));
}

char *
filters_parse(struct filters *filters, json_object *rule, const struct match *matches, size_t n)
{
    static const char *const unsupported[] = {"timeouts.backendRequest", "retry",
                                              "sessionPersistence"};
    *filters = (struct filters){0};
    for (size_t i = 0; i < ARRAY_SIZE(unsupported); i++) {
        if (js_get(rule, unsupported[i])) {
            return xasprintf("%s is not supported", unsupported[i]);
        }
    }

    json_object *timeout = js_get(rule, "timeouts.request");
    if (timeout && !scalar_duration(js_string(timeout, ""), &filters->timeout)) {
        AUTO_FREE char *quoted = str_quote(str_or(js_string(timeout, ""), js_dump(timeout)));
        return xasprintf("timeouts.request %s is not a duration such as 10s", quoted);
    }

    json_object *list = js_array(rule, "filters");
    JS_FOR_EACH (filter, list) {
        char *error = parse_filter(filters, filter, matches, n);
        if (error) {
            return error;
        }
    }
    return NULL;
}

void
filters_clear(struct filters *filters)
{
    free(filters->rewrite);
    free(filters->request_headers);
    free(filters->response_headers);
}

bool
filters_modify_headers(const struct filters *filters)
{
    return filters->request_headers || filters->response_headers;
}

static void
put_modifiers(json_object *destination, const char *field, const char *text)
{
    if (text) {
        js_set(destination, field, js_parse(text, strlen(text), NULL));
    }
}

void
filters_to_consul(const struct filters *filters, const struct match *match, int part,
                  json_object *destination)
{
    /* The prefix part matches the slash after the prefix too, so it puts exactly one back. */
    if (filters->rewrite) {
        bool slash = match_part_is_prefix(match, part) || !*filters->rewrite;
        js_set_format(destination, "PrefixRewrite", "%s%s", filters->rewrite, slash ? "/" : "");
    }
    if (filters->timeout) {
        AUTO_FREE char *timeout = scalar_format_duration(filters->timeout);
        js_set_string(destination, "RequestTimeout", timeout);
    }
    put_modifiers(destination, "RequestHeaders", filters->request_headers);
    put_modifiers(destination, "ResponseHeaders", filters->response_headers);
}
