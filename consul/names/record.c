#include "consul/names/record.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "k8s/json/js.h"
#include "k8s/util/text.h"

#define NAMESPACE_LABEL "meshlet.io/namespace"
#define SHARD_LABEL "meshlet.io/shard"

#define ALPHANUMERIC "abcdefghijklmnopqrstuvwxyz0123456789"
#define MAX_LABEL 63
#define MAX_STEM 40
#define MOST_ALSO 6

static const char *const purposes[] = {
    [NAME_FOR_INSTANCES] = "Instances", [NAME_FOR_ROUTE] = "Route", [NAME_FOR_BACKEND] = "Backend"};
static const char *const bases[] = {
    [NAME_BASIS_FREE] = "Free", [NAME_BASIS_ADOPTED] = "Adopted", [NAME_BASIS_GRANT] = "Grant"};

/* A word from a later release counts as the first. */
static size_t
find_word(const char *const *words, size_t count, const char *word)
{
    while (--count && !str_eq(words[count], word)) {
    }
    return count;
}

static void
take_holder(struct name_record *record, json_object *item, bool settled)
{
    bool gateway = js_is(item, "kind", "Gateway");
    const char *kind = gateway ? "Gateway" : "Service";
    const char *ns = str_or(js_string(item, "namespace"), "");
    const char *name = str_or(js_string(item, "name"), "");
    const char *uid = str_or(js_string(item, "uid"), "");
    AUTO_FREE char *id = xasprintf("%s/%s/%s/%s", kind, ns, name, uid);
    enum name_purpose purpose = find_word(purposes, ARRAY_SIZE(purposes), js_string(item, "for"));
    enum name_basis basis = find_word(bases, ARRAY_SIZE(bases), js_string(item, "basis"));

    for (size_t i = 0; !settled && i < record->n_settled; i++) {
        const struct name_holder *other = &record->holders[i];
        if (str_eq(other->id, id) && other->purpose == purpose && other->basis == basis) {
            record->repeats = true;
            return;
        }
    }
    record->holders = xgrow(record->holders, record->n_holders, sizeof *record->holders);
    record->holders[record->n_holders++] = (struct name_holder){
        .owner = {gateway ? NAME_GATEWAY_API : "v1", kind, xstrdup(ns), xstrdup(name),
                  xstrdup(uid)},
        .id = STEAL(id),
        .purpose = purpose,
        .basis = basis,
    };
    record->n_settled += settled;
}

static bool
keep_none(const char *key UNUSED, const char *value UNUSED)
{
    return false;
}

static void *
parse(json_object *object)
{
    struct name_record *record = xcalloc(1, sizeof *record);
    meta_parse(&record->meta, object, keep_none, keep_none);
    record->name = xstrdup(str_or(js_string(object, "spec.name"), record->meta.name));
    record->consul_ns = xstrdup_or_null(js_string(object, "spec.consulNamespace"));
    record->also = xstrdup_or_null(js_string(object, "status.also"));
    record->outsiders = xstrdup_or_null(js_string(object, "status.outsiders"));
    JS_FOR_EACH (item, js_array(object, "spec.holders")) {
        take_holder(record, item, true);
    }
    JS_FOR_EACH (item, js_array(object, "status.joined")) {
        take_holder(record, item, false);
    }
    return record;
}

static void
destroy(void *view)
{
    struct name_record *record = view;
    if (!record) {
        return;
    }
    for (size_t i = 0; i < record->n_holders; i++) {
        free((char *) record->holders[i].owner.ns);
        free((char *) record->holders[i].owner.name);
        free((char *) record->holders[i].owner.uid);
        free(record->holders[i].id);
    }
    meta_clear(&record->meta);
    free(record->holders);
    free(record->name);
    free(record->consul_ns);
    free(record->also);
    free(record->outsiders);
    free(record);
}

const struct view_class name_record_view = {parse, destroy};

static bool
is_label(const char *string)
{
    size_t length = strspn(string, ALPHANUMERIC "-");
    return length && length <= MAX_LABEL && !string[length] && string[0] != '-' &&
           string[length - 1] != '-';
}

/* Consul ignores case.  Returns NULL for its default namespace. */
static char *
fold_namespace(const char *consul_ns)
{
    AUTO_FREE char *lower = str_lower(xstrdup(str_or(consul_ns, "default")));
    return str_eq(lower, "default") ? NULL : STEAL(lower);
}

/* The three forms have one, two and three parts, so they cannot meet. */
char *
name_record_key(const char *consul_ns, const char *name)
{
    AUTO_FREE char *lower = str_lower(xstrdup(name));
    AUTO_FREE char *ns = fold_namespace(consul_ns);
    if (is_label(lower) && (!ns || is_label(ns))) {
        return ns ? xasprintf("%s.%s", lower, ns) : STEAL(lower);
    }

    AUTO_TEXT struct text stem = {0};
    for (const char *c = lower; *c && stem.length < MAX_STEM; c++) {
        if (strchr(ALPHANUMERIC, *c)) {
            text_putc(&stem, *c);
        }
    }
    return xasprintf("%s.hash.%016" PRIx64, str_or(stem.data, "x"),
                     hash_string(hash_string(HASH_BASIS, str_or(ns, "")), lower));
}

static int
shard_of(const struct name_claim *claim)
{
    AUTO_FREE char *key = name_record_key(claim->consul_ns, claim->name);
    return (int) (hash_string(HASH_BASIS, key) % NAME_SHARDS);
}

char *
name_record_shard_selector(const struct name_claim *claim)
{
    return xasprintf(NAMESPACE_LABEL "=%s," SHARD_LABEL "=%d", claim->owner.ns, shard_of(claim));
}

bool
name_record_has_room(const struct name_record *record, const char *ns)
{
    size_t own = 0;
    for (size_t i = 0; record && i < record->n_holders; i++) {
        own += str_eq(record->holders[i].owner.ns, ns);
    }
    return !record || (record->n_holders < NAME_HOLDERS_MOST && own < NAME_HOLDERS_PER_NAMESPACE);
}

static void
put_holder(json_object *array, const struct name_holder *holder)
{
    json_object *item = js_append_object(array);
    js_set_string(item, "namespace", holder->owner.ns);
    js_set_string(item, "kind", holder->owner.kind);
    js_set_string(item, "name", holder->owner.name);
    js_set_string(item, "uid", holder->owner.uid);
    js_set_string(item, "for", purposes[holder->purpose]);
    js_set_string(item, "basis", bases[holder->basis]);
}

json_object *
name_record_new(const struct name_claim *claim, enum name_basis basis)
{
    AUTO_FREE char *key = name_record_key(claim->consul_ns, claim->name);
    AUTO_FREE char *lower = str_lower(xstrdup(claim->name));
    AUTO_FREE char *consul_ns = fold_namespace(claim->consul_ns);

    json_object *body = json_object_new_object();
    js_set_string(body, "apiVersion", NAME_RECORD_API);
    js_set_string(body, "kind", NAME_RECORD_KIND);
    json_object *metadata = js_ensure_object(body, "metadata");
    js_set_string(metadata, "name", key);
    js_set_string(js_ensure_object(metadata, "labels"), NAMESPACE_LABEL, claim->owner.ns);
    js_set_format(js_ensure_object(metadata, "labels"), SHARD_LABEL, "%d", shard_of(claim));

    json_object *spec = js_ensure_object(body, "spec");
    js_set_string(spec, "name", lower);
    js_set_nonempty(spec, "consulNamespace", consul_ns);
    put_holder(js_ensure_array(spec, "holders"),
               &(struct name_holder){claim->owner, NULL, claim->purpose, basis});
    return body;
}

static json_object *
pinned(const struct name_record *record, const char *field)
{
    json_object *body = json_object_new_object();
    js_set_string(js_ensure_object(body, field), "resourceVersion", record->meta.version);
    return body;
}

/* 'extra' may be NULL. */
static char *
format_also(const struct name_record *record, const char *extra)
{
    AUTO_STRLIST struct strlist others = {0};
    for (size_t i = 1; i <= record->n_holders; i++) {
        const char *ns = i < record->n_holders ? record->holders[i].owner.ns : extra;
        if (ns && !str_eq(ns, record->holders[0].owner.ns)) {
            strlist_add_new(&others, ns);
        }
    }
    struct text also = {0};
    for (size_t i = 0; i < MIN(others.count, MOST_ALSO + 1); i++) {
        text_format(&also, "%s%s", i ? "," : "", i < MOST_ALSO ? others.items[i] : "...");
    }
    return text_steal(&also);
}

char *
name_record_also(const struct name_record *record)
{
    return format_also(record, NULL);
}

/* 'newcomer' may be NULL. */
static json_object *
status_patch(const struct name_record *record, const struct name_holder *newcomer,
             const char *outsiders)
{
    json_object *joined = json_object_new_array();
    for (size_t i = record->n_settled; i < record->n_holders; i++) {
        put_holder(joined, &record->holders[i]);
    }
    if (newcomer) {
        put_holder(joined, newcomer);
    }
    AUTO_FREE char *also = format_also(record, newcomer ? newcomer->owner.ns : NULL);

    json_object *patch = pinned(record, "metadata");
    json_object *status = js_ensure_object(patch, "status");
    js_set(status, "joined", joined);
    js_set_string(status, "also", str_empty(also) ? NULL : also);
    js_set_string(status, "outsiders", str_empty(outsiders) ? NULL : outsiders);
    return patch;
}

json_object *
name_record_join_patch(const struct name_record *record, const struct name_claim *claim,
                       enum name_basis basis)
{
    return status_patch(record, &(struct name_holder){claim->owner, NULL, claim->purpose, basis},
                        record->outsiders);
}

json_object *
name_record_status_patch(const struct name_record *record, const char *outsiders)
{
    return status_patch(record, NULL, outsiders);
}

json_object *
name_record_spec_patch(const struct name_record *record, const struct dict *gone)
{
    json_object *patch = pinned(record, "metadata");
    json_object *holders = js_ensure_array(js_ensure_object(patch, "spec"), "holders");
    for (size_t i = 0; i < record->n_holders; i++) {
        if (i >= record->n_settled || !dict_has(gone, record->holders[i].id)) {
            put_holder(holders, &record->holders[i]);
        }
    }
    return patch;
}

json_object *
name_record_delete_options(const struct name_record *record)
{
    return pinned(record, "preconditions");
}
