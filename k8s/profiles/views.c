#include "k8s/profiles/views.h"

#include <stdlib.h>
#include <string.h>

#include "k8s/util/scalar.h"
#include "k8s/util/text.h"

/* The status of a profile quotes this much of a node's failure. */
#define MAX_FAILURE 400

static bool
keep_none(const char *key UNUSED, const char *value UNUSED)
{
    return false;
}

/* Profiles. */

static void
set_fault(struct profile *profile, enum reason reason, const char *field, const char *value,
          const char *why)
{
    if (!profile->fault) {
        AUTO_FREE char *quoted = str_quote(value);
        profile->fault_reason = reason;
        profile->fault = xasprintf("%s %s: %s", field, quoted, why);
    }
}

static void
parse_selector(struct profile *profile)
{
    const char *given = str_or(js_string(profile->spec, "nodeSelector"), "");
    AUTO_FREE char *copy = xstrdup(given);
    bool everything = str_eq(str_trim(copy), "*");

    AUTO_FREE char *error = NULL;
    profile->selector = selector_parse(everything ? "" : given, &error);
    if (!everything && selector_is_empty(profile->selector)) {
        selector_destroy(STEAL(profile->selector));
        error = xstrdup("it is empty; write \"*\" for every node");
    }
    if (error) {
        set_fault(profile, REASON_INVALID_SELECTOR, "nodeSelector", given, error);
    }
}

static void
parse_mode(struct profile *profile)
{
    static const char *const names[] = {
        [SYNC_CONTINUOUS] = "Continuous", [SYNC_ONE_TIME] = "OneTime", [SYNC_DRY_RUN] = "DryRun"};

    const char *given = str_or(js_string(profile->spec, "syncMode"), names[SYNC_CONTINUOUS]);
    for (enum sync_mode mode = 0; mode < ARRAY_SIZE(names); mode++) {
        if (str_eq(given, names[mode])) {
            profile->mode = mode;
            return;
        }
    }
    set_fault(profile, REASON_INVALID_SYNC_MODE, "syncMode", given,
              "want Continuous, OneTime or DryRun");
}

static void
parse_max_update(struct profile *profile)
{
    json_object *value = js_get(profile->spec, "maxUpdate");
    if (!value) {
        return;
    }
    const char *given = js_string(value, "") ? js_string(value, "") : js_dump(value);
    profile->max_is_percent = str_ends(given, "%");
    AUTO_FREE char *digits = xmemdup0(given, strlen(given) - profile->max_is_percent);
    if (!scalar_int(digits, 1, profile->max_is_percent ? 100 : INT32_MAX, &profile->max_update)) {
        set_fault(profile, REASON_INVALID_MAX_UPDATE, "maxUpdate", given,
                  "want a count of at least 1, or a percentage from 1% to 100%");
    }
}

static void *
parse_profile(json_object *object)
{
    struct profile *profile = xcalloc(1, sizeof *profile);
    meta_parse(&profile->meta, object, keep_none, keep_none);
    profile->spec = json_object_get(js_object(object, "spec"));
    profile->status = json_object_get(js_object(object, "status"));
    profile->finalizers = json_object_get(js_array(object, "metadata.finalizers"));
    profile->generation = js_int(object, "metadata.generation", 0);
    profile->finalized = js_find(profile->finalizers, "", PROFILE_FINALIZER) != NULL;

    AUTO_FREE char *created = scalar_format_time(profile->meta.created);
    profile->spec_hash = profile_hash_spec(profile->spec, created);
    profile->applied_hash = profile_hash_applied(profile->spec);

    parse_selector(profile);
    parse_mode(profile);
    parse_max_update(profile);
    return profile;
}

static void
destroy_profile(void *view)
{
    struct profile *profile = view;
    if (profile) {
        meta_clear(&profile->meta);
        json_object_put(profile->spec);
        json_object_put(profile->status);
        json_object_put(profile->finalizers);
        selector_destroy(profile->selector);
        free(profile->fault);
        free(profile);
    }
}

const struct view_class profile_view = {parse_profile, destroy_profile};

struct object_ref
profile_ref(const struct profile *profile)
{
    return meta_ref(&profile->meta, PROFILE_API, "NodeProfile");
}

bool
profile_matches(const struct profile *profile, const struct node *node)
{
    return node && !node->deleting && selector_matches(profile->selector, &node->labels);
}

/* Nodes and summaries. */

/* Copies a string into the space that follows a view. */
static char *
pack(char **space, const char *string)
{
    char *copy = *space;
    *space = stpcpy(copy, string) + 1;
    return copy;
}

static void *
parse_node(json_object *object)
{
    const char *name = str_or(js_string(object, "metadata.name"), "");
    AUTO_STRMAP struct strmap labels = {0};
    strmap_from_json(&labels, js_object(object, "metadata.labels"), NULL);

    size_t size = sizeof(struct node) + labels.count * sizeof *labels.pairs + strlen(name) + 1;
    for (size_t i = 0; i < labels.count; i++) {
        size += strlen(labels.pairs[i].key) + strlen(labels.pairs[i].value) + 2;
    }
    struct node *node = xcalloc(1, size);
    node->labels = (struct strmap){(struct strpair *) (node + 1), labels.count};

    char *space = (char *) (node->labels.pairs + labels.count);
    node->name = pack(&space, name);
    for (size_t i = 0; i < labels.count; i++) {
        node->labels.pairs[i].key = pack(&space, labels.pairs[i].key);
        node->labels.pairs[i].value = pack(&space, labels.pairs[i].value);
    }
    json_object *ready = js_find(js_array(object, "status.conditions"), "type", "Ready");
    node->ready = js_is(ready, "status", "True");
    node->deleting = js_string(object, "metadata.deletionTimestamp") != NULL;
    return node;
}

const struct view_class node_view = {parse_node, free};

static char *
failure_of(json_object *status)
{
    if (js_bool(status, "applied", false) || js_is(status, "reason", PROFILE_REASON_DRY_RUN)) {
        return NULL;
    }
    const char *message = str_or(js_string(status, "message"), "the agent gave no reason");
    size_t length = strnlen(message, MAX_FAILURE);

    /* The server would repair half a character, and the status would never be as we wrote it. */
    while (length && (message[length] & 0xc0) == 0x80) {
        length--;
    }
    return xmemdup0(message, length);
}

static struct summary *
allocate_summary(json_object *object, const char *failure)
{
    json_object *owner = profile_owner(object);
    const char *strings[] = {
        js_string(object, "metadata.name"),
        js_string(object, "metadata.uid"),
        js_string(object, "metadata.resourceVersion"),
        js_string(object, "spec.nodeName"),
        owner ? js_string(owner, "name") : js_string(object, "spec.profile"),
        js_string(owner, "uid"),
        failure,
    };
    size_t size = sizeof(struct summary);
    for (size_t i = 0; i < ARRAY_SIZE(strings); i++) {
        size += strlen(str_or(strings[i], "")) + 1;
    }

    struct summary *summary = xcalloc(1, size);
    const char **slots[] = {&summary->name,    &summary->uid,   &summary->version, &summary->node,
                            &summary->profile, &summary->owner, &summary->failure};
    char *space = (char *) (summary + 1);
    for (size_t i = 0; i < ARRAY_SIZE(strings); i++) {
        *slots[i] = pack(&space, str_or(strings[i], ""));
    }
    summary->failure = failure ? summary->failure : NULL;
    return summary;
}

static void *
parse_summary(json_object *object)
{
    json_object *spec = js_object(object, "spec"), *status = js_object(object, "status");
    bool answered =
        js_int(status, "observedGeneration", -1) == js_int(object, "metadata.generation", 0);
    AUTO_FREE char *failure = answered ? failure_of(status) : NULL;

    struct summary *summary = allocate_summary(object, failure);
    summary->answered = answered;
    summary->applied = answered && js_bool(status, "applied", false);
    summary->deleting = js_string(object, "metadata.deletionTimestamp") != NULL;
    summary->matches = js_bool(spec, "matches", false);
    summary->dry_run = js_is(spec, "profileSpec.syncMode", "DryRun");
    summary->spec_hash =
        profile_hash_spec(js_object(spec, "profileSpec"), js_string(spec, "profileCreated"));
    summary->applied_hash = profile_hash_applied(js_object(spec, "applied"));
    scalar_time(js_string(spec, "written"), &summary->written);

    AUTO_FREE char *name = profile_summary_name(summary->profile, summary->node);
    summary->stray = !str_eq(name, summary->name) || !js_is(spec, "profile", summary->profile);
    return summary;
}

const struct view_class summary_view = {parse_summary, free};

/* NodeConfigurations. */

static void *
parse_configuration(json_object *object)
{
    struct meta *meta = xmalloc(sizeof *meta);
    meta_parse(meta, object, keep_none, keep_none);
    return meta;
}

static void
destroy_configuration(void *meta)
{
    if (meta) {
        meta_clear(meta);
        free(meta);
    }
}

const struct view_class configuration_view = {parse_configuration, destroy_configuration};
