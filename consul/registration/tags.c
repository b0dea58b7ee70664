#include "consul/registration/tags.h"

#include <string.h>

#include "k8s/objects/workload.h"
#include "k8s/util/text.h"

#define META_PREFIX CONSUL_KEY("service-meta-")

/* Consul's limits. */
#define MAX_KEY 128
#define MAX_VALUE 512
#define KEY_ALPHABET "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_-"

static const char *
expand(const struct pod *pod, const char *value)
{
    return str_eq(value, "$POD_NAME") ? pod->meta.name : value;
}

void
tags_add_annotated(struct strlist *tags, const struct pod *pod, const char *value)
{
    AUTO_TEXT struct text tag = {0};
    for (const char *p = value; p; p = *p ? p + 1 : NULL) {
        if (*p && *p != ',') {
            p += p[0] == '\\' && p[1] == ',';
            text_putc(&tag, *p);
        } else if (tag.length) {
            const char *trimmed = str_trim(tag.data);
            if (*trimmed) {
                strlist_add(tags, expand(pod, trimmed));
            }
            text_clear(&tag);
        }
    }
}

void
tags_add_extra(struct definition *definition, const struct registration_input *input)
{
    const struct strlist *extra = &input->options->extra_tags;
    for (size_t i = 0; i < extra->count; i++) {
        strlist_add(&definition->tags, expand(input->pod, extra->items[i]));
    }
}

static void
add_rollout(struct definition *definition, const struct registration_input *input)
{
    const struct meta *pod = &input->pod->meta;
    AUTO_FREE char *rollout = workload_rollout(input->pod);
    if (!rollout) {
        return;
    }
    definition_set_meta(definition, "rollout", rollout);
    definition_set_meta(definition, "rollout-hash", strmap_get(&pod->labels, ROLLOUT_HASH_LABEL));
    const char *identity =
        workload_identity(&pod->labels, &pod->annotations, input->options->identity_key);
    if (identity) {
        definition_set_meta(definition, "identity", identity);
        definition_set_meta(
            definition, "env",
            workload_env(&pod->labels, &pod->annotations, input->options->env_key, pod->ns));
    }
}

/* The Meta key that an annotation sets, or NULL. */
static const char *
read_key(struct reader *reader, const struct strpair *pair)
{
    const char *key = str_after(pair->key, META_PREFIX);
    if (!key || registration_owns_meta_key(key)) {
        return NULL;
    }
    if (!*key || strlen(key) > MAX_KEY || key[strspn(key, KEY_ALPHABET)]) {
        reader_reject(reader, REASON_INVALID_META, META_PREFIX "<key>", key,
                      "is not a Meta key; Consul takes 1 to %d letters, digits, _ and -", MAX_KEY);
    } else if (str_starts(key, "consul-")) {
        reader_reject(reader, REASON_INVALID_META, META_PREFIX "<key>", key,
                      "starts with consul-, which Consul keeps for itself; choose another key");
    } else if (strlen(pair->value) > MAX_VALUE) {
        reader_reject(reader, REASON_INVALID_META, pair->key, pair->value,
                      "is %zu bytes long; Consul takes at most %d", strlen(pair->value), MAX_VALUE);
    } else {
        return key;
    }
    return NULL;
}

/* Meshlet's own pairs number 'ours'.  Returns false if there are too many. */
static bool
add_annotated_meta(struct definition *definition, const struct registration_input *input,
                   struct reader *reader, int ours)
{
    int total = (int) definition->n_meta + 1;
    const struct strmap *annotations = reader_annotations(reader);
    for (size_t i = 0; i < annotations->count; i++) {
        const char *key = read_key(reader, &annotations->pairs[i]);
        total += key && !definition_meta(definition, key);
        if (key && total <= TAGS_MOST_PAIRS) {
            definition_set_meta(definition, key, expand(input->pod, annotations->pairs[i].value));
        }
    }
    if (total > TAGS_MOST_PAIRS) {
        reader_fail(reader, REASON_INVALID_META,
                    META_PREFIX "<key>: %d pairs and meshlet's %d are more than the %d that Consul "
                                "takes; remove %d",
                    total - ours, ours, TAGS_MOST_PAIRS, total - TAGS_MOST_PAIRS);
    }
    return total <= TAGS_MOST_PAIRS;
}

void
tags_complete_meta(struct definition *definition, const struct registration_input *input,
                   struct reader *reader, struct reader *second)
{
    definition_set_meta(definition, META_SYNCED_BY, MESHLET_OWNER);
    definition_set_meta(definition, META_POD_UID, input->pod->meta.uid);
    add_rollout(definition, input);

    /* Room for synced-with is always kept, so that turning ACLs on breaks no pod. */
    int ours = (int) definition->n_meta + 1;
    if (add_annotated_meta(definition, input, reader, ours) && second) {
        add_annotated_meta(definition, input, second, ours);
    }
}
