/* An instance's tags and Meta. */
#include <string.h>

#include "consul/registration/builder.h"
#include "k8s/json/js.h"
#include "k8s/objects/workload.h"
#include "k8s/util/text.h"

#define META_PREFIX CONSUL_KEY("service-meta-")

/* Consul's limits. */
#define MAX_PAIRS 64
#define MAX_KEY 128
#define MAX_VALUE 512
#define KEY_ALPHABET "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_-"

static const char *
expand(const struct registration_builder *builder, const char *value)
{
    return str_eq(value, "$POD_NAME") ? builder->pod->meta.name : value;
}

void
tags_add_annotated(const struct registration_builder *builder, const char *key, json_object *tags)
{
    AUTO_TEXT struct text tag = {0};
    for (const char *p = builder_get(builder, key); p; p = *p ? p + 1 : NULL) {
        if (*p && *p != ',') {
            p += p[0] == '\\' && p[1] == ',';
            text_putc(&tag, *p);
        } else if (tag.length) {
            const char *trimmed = str_trim(tag.data);
            if (*trimmed) {
                js_append_string(tags, expand(builder, trimmed));
            }
            text_clear(&tag);
        }
    }
}

void
tags_add_extra(const struct registration_builder *builder, json_object *tags)
{
    const struct strlist *extra = &builder->options->extra_tags;
    for (size_t i = 0; i < extra->count; i++) {
        js_append_string(tags, expand(builder, extra->items[i]));
    }
}

bool
registration_owns_meta_key(const char *key)
{
    return str_eq(key, "pod-name") || str_eq(key, META_POD_UID) || str_eq(key, "managed-by") ||
           str_starts(key, "k8s-") || str_starts(key, "external-") || str_starts(key, "synced-");
}

static void
add_rollout(const struct registration_builder *builder, json_object *meta)
{
    const struct meta *pod = &builder->pod->meta;
    AUTO_FREE char *rollout = workload_rollout(builder->pod);
    if (!rollout) {
        return;
    }
    js_set_string(meta, "rollout", rollout);
    js_set_string(meta, "rollout-hash", strmap_get(&pod->labels, ROLLOUT_HASH_LABEL));
    const char *identity =
        workload_identity(&pod->labels, &pod->annotations, builder->options->identity_key);
    if (identity) {
        js_set_string(meta, "identity", identity);
        js_set_string(
            meta, "env",
            workload_env(&pod->labels, &pod->annotations, builder->options->env_key, pod->ns));
    }
}

static void
add_annotated(struct registration_builder *builder, const struct strpair *pair, json_object *meta)
{
    const char *key = str_after(pair->key, META_PREFIX);
    if (!key || registration_owns_meta_key(key)) {
        return;
    }
    if (!*key || strlen(key) > MAX_KEY || key[strspn(key, KEY_ALPHABET)]) {
        builder_reject(builder, "InvalidMeta", META_PREFIX "<key>", key,
                       "is not a Meta key; Consul takes 1 to %d letters, digits, _ and -", MAX_KEY);
    } else if (str_starts(key, "consul-")) {
        builder_reject(builder, "InvalidMeta", META_PREFIX "<key>", key,
                       "starts with consul-, which Consul keeps for itself; choose another key");
    } else if (strlen(pair->value) > MAX_VALUE) {
        builder_reject(builder, "InvalidMeta", pair->key, pair->value,
                       "is %zu bytes long; Consul takes at most %d", strlen(pair->value),
                       MAX_VALUE);
    } else {
        js_set_string(meta, key, expand(builder, pair->value));
    }
}

void
tags_complete_meta(struct registration_builder *builder, json_object *meta)
{
    js_set_string(meta, META_SYNCED_BY, MESHLET_OWNER);
    js_set_string(meta, META_POD_UID, builder->pod->meta.uid);
    add_rollout(builder, meta);

    /* Room for synced-with is always kept, so that turning ACLs on breaks no pod. */
    int ours = json_object_object_length(meta) + 1;
    for (size_t i = 0; i < builder->annotations->count; i++) {
        add_annotated(builder, &builder->annotations->pairs[i], meta);
    }
    int total = json_object_object_length(meta) + 1;
    if (total > MAX_PAIRS) {
        builder_fail(builder, "InvalidMeta",
                     META_PREFIX
                     "<key>: %d pairs and meshlet's %d are more than the %d that Consul "
                     "takes; remove %d",
                     total - ours, ours, MAX_PAIRS, total - MAX_PAIRS);
    }
}
