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

static void
add_edit(struct header_edits *edits, enum header_verb verb, const char *name, const char *value)
{
    edits->items = xgrow(edits->items, edits->count, sizeof *edits->items);
    edits->items[edits->count++] =
        (struct header_edit){verb, xstrdup(name), xstrdup_or_null(value)};
}

static char *
parse_modifier(struct header_edits *edits, json_object *modifier)
{
    static const char *const fields[] = {"add", "set", "remove"};
    edits->present = true;
    for (enum header_verb verb = HEADER_ADD; verb <= HEADER_REMOVE; verb++) {
        json_object *headers = js_array(modifier, fields[verb]);
        JS_FOR_EACH (header, headers) {
            const char *name = js_string(header, verb == HEADER_REMOVE ? "" : "name");
            const char *value = js_string(header, "value");
            char *error = check_header(name);
            if (error) {
                return error;
            } else if (verb != HEADER_REMOVE && !http_is_text(value)) {
                return xasprintf("the header %s needs a value without control characters", name);
            }
            add_edit(edits, verb, name, value);
        }
    }
    return NULL;
}

static char *
parse_filter(struct filters *filters, json_object *filter, const struct match *matches, size_t n)
{
    const char *type = str_or(js_string(filter, "type"), "");
    bool rewrite = str_eq(type, "URLRewrite"), request = str_eq(type, "RequestHeaderModifier");
    bool response = str_eq(type, "ResponseHeaderModifier");
    if (rewrite && !filters->rewrite) {
        return parse_rewrite(filters, js_object(filter, "urlRewrite"), matches, n);
    } else if (request && !filters->request.present) {
        return parse_modifier(&filters->request, js_object(filter, "requestHeaderModifier"));
    } else if (response && !filters->response.present) {
        return parse_modifier(&filters->response, js_object(filter, "responseHeaderModifier"));
    }
    AUTO_FREE char *quoted = str_quote(type);
    return xasprintf("the filter %s %s", quoted,
                     rewrite || request || response ? "is repeated" : "is not supported");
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
    filters->has_timeout = timeout != NULL;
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

static void
clear_edits(struct header_edits *edits)
{
    for (size_t i = 0; i < edits->count; i++) {
        free(edits->items[i].name);
        free(edits->items[i].value);
    }
    free(edits->items);
}

void
filters_clear(struct filters *filters)
{
    free(filters->rewrite);
    clear_edits(&filters->request);
    clear_edits(&filters->response);
}

bool
filters_modify_headers(const struct filters *filters)
{
    return filters->request.present || filters->response.present;
}
