#include "agent/settings/layer.h"

#include <stdlib.h>
#include <string.h>

#include "k8s/util/scalar.h"
#include "k8s/util/text.h"

struct layer {
    struct value *values; /* In the order of 'keys'. */
};

struct layer *
layer_create(void)
{
    struct layer *layer = xmalloc(sizeof *layer);
    layer->values = xcalloc(n_keys, sizeof *layer->values);
    return layer;
}

void
layer_destroy(struct layer *layer)
{
    if (!layer) {
        return;
    }
    for (size_t i = 0; i < n_keys; i++) {
        free(layer->values[i].text);
        free(layer->values[i].source);
    }
    free(layer->values);
    free(layer);
}

struct value *
layer_value(struct layer *layer, const struct key *key)
{
    return &layer->values[key - keys];
}

void
layer_set(struct layer *layer, const char *name, const char *value, const char *source,
          struct strlist *errors)
{
    const struct key *key = key_find(name);
    char *normal = NULL;
    AUTO_FREE char *error = key ? key_parse(key, value, &normal) : key_unknown(name);
    if (error) {
        strlist_take(errors, xasprintf("%s: %s", source, error));
        return;
    }
    xreplace(&layer_value(layer, key)->text, normal);
    xreplace(&layer_value(layer, key)->source, xstrdup(source));
}

static const char *
variable_value(char *const *environment, const char *name)
{
    for (; name && environment && *environment; environment++) {
        const char *rest = str_after(*environment, name);
        if (rest && *rest == '=') {
            return rest + 1;
        }
    }
    return NULL;
}

/* As Consul's own tools do: the variable gives the scheme of an address that has none. */
static void
use_https(struct value *address)
{
    if (str_eq(address->source, "default")) {
        xreplace(&address->text, xasprintf("https%s", str_after(address->text, "http")));
        xreplace(&address->source, xstrdup("CONSUL_HTTP_SSL"));
    } else if (address->text && !strstr(address->text, "://")) {
        xreplace(&address->text, xasprintf("https://%s", address->text));
    }
}

void
layer_read_defaults(struct layer *layer, char *const *environment, struct strlist *errors)
{
    for (const struct key *key = keys; key < keys + n_keys; key++) {
        const char *value = variable_value(environment, key->variable);
        layer_set(layer, key->name, str_or(value, key->initial),
                  str_empty(value) ? "default" : key->variable, errors);
    }
    if (scalar_is_true(variable_value(environment, "CONSUL_HTTP_SSL"))) {
        use_https(layer_value(layer, key_find("consul.address")));
    }
}

void
layer_read_environment(struct layer *layer, char *const *environment, struct strlist *errors)
{
    for (const struct key *key = keys; key < keys + n_keys; key++) {
        AUTO_FREE char *variable = key_variable(key);
        const char *value = variable_value(environment, variable);
        if (value) {
            layer_set(layer, key->name, value, variable, errors);
        }
    }
}

void
layer_read_sets(struct layer *layer, const struct strlist *sets, struct strlist *errors)
{
    for (size_t i = 0; sets && i < sets->count; i++) {
        const char *set = sets->items[i];

        /* A secret may follow a mistyped separator, so only the key is ever quoted. */
        size_t length = strcspn(set, "=: ");
        AUTO_FREE char *name = xmemdup0(set, length);
        const char *rest = set + length + strspn(set + length, " ");
        if (*rest == '=') {
            layer_set(layer, name, rest + 1, "--set", errors);
        } else {
            AUTO_FREE char *quoted = str_quote(name);
            strlist_take(errors, xasprintf("--set: wants key=value, but %s has no \"=\"", quoted));
        }
    }
}
