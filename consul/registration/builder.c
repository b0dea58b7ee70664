#include "consul/registration/builder.h"

#include <stdlib.h>
#include <string.h>

#include "k8s/json/js.h"
#include "k8s/util/scalar.h"
#include "k8s/util/text.h"

#define MAX_NAME 256

const char *
builder_get(const struct registration_builder *builder, const char *key)
{
    return str_or(strmap_get(builder->annotations, key), NULL);
}

void
builder_fail(struct registration_builder *builder, const char *reason, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    AUTO_FREE char *message = xvasprintf(format, args);
    va_end(args);
    problems_add(builder->problems, builder->source, reason, "%s", message);
    builder->failed = true;
}

void
builder_reject(struct registration_builder *builder, const char *reason, const char *key,
               const char *value, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    AUTO_FREE char *why = xvasprintf(format, args);
    va_end(args);
    AUTO_FREE char *quoted = str_quote(value);
    builder_fail(builder, reason, "%s: %s %s", key, quoted, why);
}

bool
builder_parse_bool(struct registration_builder *builder, const char *key, const char *value,
                   bool fallback)
{
    bool result = fallback;
    if (value && !scalar_bool(value, &result)) {
        builder_reject(builder, "InvalidBoolean", key, value,
                       "is not a boolean; write true or false");
    }
    return result;
}

bool
builder_bool(struct registration_builder *builder, const char *key, bool fallback)
{
    return builder_parse_bool(builder, key, builder_get(builder, key), fallback);
}

int
builder_port(const struct registration_builder *builder, const char *text, int lowest)
{
    AUTO_FREE char *copy = xstrdup(text);
    const char *trimmed = str_trim(copy);
    int port = containers_port(&builder->pod->containers, trimmed, 0);
    return port || (scalar_port(trimmed, &port) && port >= lowest) ? port : 0;
}

/* Names and IDs end up in the paths of Consul's API, which redirects these however they are
 * escaped: such an instance could be registered but never removed. */
static bool
survives_in_path(const char *name)
{
    AUTO_FREE char *path = xasprintf("/%s/", name);
    return !strstr(path, "//") && !strstr(path, "/./") && !strstr(path, "/../");
}

void
builder_check_name(struct registration_builder *builder, const char *key, const char *name)
{
    AUTO_TEXT struct text printable = {0};
    text_put_printable(&printable, name);
    if (strlen(name) > MAX_NAME) {
        builder_reject(builder, "InvalidName", key, name, "is longer than %d bytes", MAX_NAME);
    } else if (!str_eq(printable.data, name) || !survives_in_path(name)) {
        builder_reject(builder, "InvalidName", key, name,
                       "cannot be a Consul name; use letters, digits and dashes");
    }
}

void
builder_require(struct registration_builder *builder, enum consul_feature feature, const char *what)
{
    if (!consul_supports(builder->options->version, feature)) {
        AUTO_FREE char *found = consul_version_format(builder->options->version);
        builder_fail(builder, "ConsulTooOld", "%s needs Consul %s or later, and this Consul is %s",
                     what, consul_feature_since(feature), found);
    }
}

static char *
consul_namespace(const struct sync_options *options, const struct pod *pod)
{
    if (!options->namespaces) {
        return NULL;
    }
    return options->namespace_mirroring
               ? xasprintf("%s%s", str_or(options->mirroring_prefix, ""), pod->meta.ns)
               : xstrdup(str_or(options->destination_namespace, "default"));
}

struct registration
builder_registration(const struct registration_builder *builder, char *id, const char *name)
{
    return (struct registration){
        .id = id,
        .name = xstrdup(name),
        .consul_namespace = consul_namespace(builder->options, builder->pod),
        .endpoint = builder->endpoint,
    };
}

/* There is no Partition: a client agent belongs to one, and registers everything there. */
json_object *
builder_body(const struct registration_builder *builder, const struct registration *registration,
             int port, json_object *tags, json_object *meta)
{
    json_object *body = json_object_new_object();
    js_set_string(body, "ID", registration->id);
    js_set_string(body, "Name", registration->name);
    js_set_nonempty(body, "Namespace", registration->consul_namespace);
    js_set_string(body, "Address", builder->pod->ip);
    js_set_int(body, "Port", port);
    if (js_length(tags)) {
        js_set(body, "Tags", json_object_get(tags));
    }
    js_set(body, "Meta", json_object_get(meta));
    return body;
}

void
builder_add_ttl_check(const struct registration_builder *builder, struct registration *registration)
{
    js_append(js_ensure_array(registration->service, "Checks"),
              check_ttl_body(builder->pod->meta.ns, registration->id, builder->options->check_ttl,
                             check_is_passing(builder->pod, builder->endpoint)));
}

void
builder_commit(const struct registration_builder *builder, struct registration *registration,
               struct registrations *results)
{
    if (builder->failed) {
        registration_clear(registration);
        strlist_add_new(&results->failed, builder->endpoint->service->meta.name);
    } else {
        results->items = xgrow(results->items, results->count, sizeof *results->items);
        results->items[results->count++] = *registration;
    }
}
