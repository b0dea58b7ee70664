#include "consul/entries/entry.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "k8s/json/js.h"
#include "k8s/util/scalar.h"
#include "k8s/util/text.h"

#define META_NAMESPACE "meshlet-namespace"
#define META_USES "meshlet-uses-"

/* Consul allows 64 pairs, and 512 bytes in a value. */
#define MAX_USES_PAIRS 60
#define MAX_META_VALUE 512

static char *
join_lower(const char *a, const char *b)
{
    size_t a_length = strlen(a), b_size = strlen(b) + 1;
    char *joined = xmalloc(a_length + 1 + b_size);
    memcpy(joined, a, a_length + 1);
    joined[a_length] = '/';
    for (size_t i = 0; i < b_size; i++) {
        joined[a_length + 1 + i] = (char) tolower((unsigned char) b[i]);
    }
    return joined;
}

char *
entry_key(enum entry_kind kind, const char *name)
{
    return join_lower(entry_kind_name(kind), name);
}

char *
entry_subset_key(const char *service, const char *subset)
{
    AUTO_FREE char *resolver = entry_key(ENTRY_RESOLVER, service);
    return xasprintf("%s#%s", resolver, subset);
}

char *
entry_path(const struct config_entry *entry)
{
    struct text path = {0};
    text_format(&path, "/v1/config/%s/", entry_kind_name(entry->kind));
    text_put_url(&path, entry->name);
    return text_steal(&path);
}

char *
entry_delete_path(const struct config_entry *entry)
{
    AUTO_FREE char *path = entry_path(entry);
    return xasprintf("%s?cas=%" PRId64, path, entry->index);
}

char *
entry_use(const char *ns, const char *name)
{
    return join_lower(ns, name);
}

/* Comparison by meaning.  Consul adds indexes and tenancy, spells out or drops empty fields,
 * respells durations and rounds weights to floats.  Here all that hashes to the same, and whatever
 * is empty hashes to 0. */

static uint64_t
digest_number(int64_t number)
{
    return number ? hash_bytes(HASH_BASIS, &number, sizeof number) : 0;
}

static uint64_t
digest_scalar(const char *field, json_object *value)
{
    const char *string = js_string(value, "");
    int64_t ms = 0;
    if ((str_eq(field, "RequestTimeout") || str_eq(field, "ConnectTimeout")) &&
        (!string || scalar_duration(string, &ms))) {
        return digest_number(string ? ms : js_int(value, "", 0) / 1000000);
    } else if (string) {
        return *string ? hash_string(HASH_BASIS, string) : 0;
    }
    double hundredths = js_double(value, "", js_bool(value, "", false)) * 100;
    return digest_number(hundredths > -1e18 && hundredths < 1e18 ? (int64_t) (hundredths + 0.5)
                                                                 : INT64_MAX);
}

static bool
is_bookkeeping(const char *field)
{
    static const char *const fields[] = {"CreateIndex", "ModifyIndex", "Hash", "Namespace",
                                         "Partition"};
    for (size_t i = 0; i < ARRAY_SIZE(fields); i++) {
        if (str_eq(field, fields[i])) {
            return true;
        }
    }
    return false;
}

static uint64_t
digest_value(const char *name, json_object *value)
{
    uint64_t digest = 0;
    if (js_array(value, "")) {
        JS_FOR_EACH (item, value) {
            uint64_t pair[] = {digest, digest_value(name, item)};
            digest = hash_bytes(HASH_BASIS, pair, sizeof pair);
        }
    } else if (js_object(value, "")) {
        /* The names in these are headers', not Consul's. */
        bool verbatim = str_eq(name, "Add") || str_eq(name, "Set");
        JS_FOR_EACH_FIELD (field, value) {
            uint64_t part = verbatim                     ? digest_value("", field.value)
                            : is_bookkeeping(field.name) ? 0
                                                         : digest_value(field.name, field.value);
            if (part) {
                digest += hash_bytes(hash_string(HASH_BASIS, field.name), &part, sizeof part);
            }
        }
    } else {
        digest = digest_scalar(name, value);
    }
    return digest;
}

/* The name is in the key, where its case does not count. */
static uint64_t
digest_entry(json_object *json)
{
    AUTO_JSON json_object *rest = json_object_new_object();
    JS_FOR_EACH_FIELD (field, json) {
        if (!str_eq(field.name, "Name")) {
            js_set(rest, field.name, json_object_get(field.value));
        }
    }
    return digest_value("", rest) | 1;
}

/* A service that an entry names needs its defaults, and may stand for an entry of 'kind'.
 *
 * An entry that was taken over still leads to our splitters and routers.  Consul guards defaults
 * itself, but lets those be deleted, and their traffic then goes nowhere. */
static void
add_needs(struct config_entry *entry, json_object *array, const char *path, enum entry_kind kind)
{
    JS_FOR_EACH (item, array) {
        const char *service = js_string(item, path);
        if (service && entry->ours) {
            strlist_take(&entry->needs, entry_key(ENTRY_DEFAULTS, service));
        }
        if (service && kind != ENTRY_DEFAULTS && str_starts(service, ENTRY_PREFIX)) {
            strlist_take(&entry->needs, entry_key(kind, service));
        }
    }
}

/* Consul refuses to take a subset away while an entry names it. */
static void
add_subset_needs(struct config_entry *entry, json_object *array, const char *path)
{
    JS_FOR_EACH (item, array) {
        const char *subset = js_string(js_get(item, path), "ServiceSubset");
        if (!str_empty(subset)) {
            const char *service = str_or(js_string(js_get(item, path), "Service"), entry->name);
            strlist_take(&entry->needs, entry_key(ENTRY_RESOLVER, service));
            strlist_take(&entry->needs, entry_subset_key(service, subset));
        }
    }
}

static void
read_needs(struct config_entry *entry, json_object *json)
{
    json_object *listeners = js_array(json, "Listeners");
    if (entry->ours && entry->kind == ENTRY_ROUTER) {
        strlist_take(&entry->needs, entry_key(ENTRY_DEFAULTS, entry->name));
    }
    add_needs(entry, js_array(json, "Splits"), "Service", ENTRY_DEFAULTS);
    add_needs(entry, js_array(json, "Routes"), "Destination.Service", ENTRY_SPLITTER);
    add_subset_needs(entry, js_array(json, "Splits"), "");
    add_subset_needs(entry, js_array(json, "Routes"), "Destination");
    JS_FOR_EACH (listener, listeners) {
        add_needs(entry, js_array(listener, "Services"), "Name", ENTRY_ROUTER);
    }
    strlist_sort_unique(&entry->needs);
}

static void
read_ours(struct config_entry *entry, json_object *json)
{
    json_object *meta = js_object(json, "Meta");
    entry->digest = digest_entry(json);
    entry->ns = xstrdup_or_null(js_string(meta, META_NAMESPACE));
    JS_FOR_EACH_FIELD (field, meta) {
        if (str_starts(field.name, META_USES)) {
            strlist_split(&entry->uses, js_string(field.value, ""), ',');
        }
    }
    JS_FOR_EACH (listener, js_array(json, "Listeners")) {
        JS_FOR_EACH (service, js_array(listener, "Services")) {
            entry->hosts = xgrow(entry->hosts, entry->n_hosts, sizeof *entry->hosts);
            entry->hosts[entry->n_hosts++] = (struct entry_host){
                (int) js_int(listener, "Port", 0),
                xstrdup(str_or(js_string(js_at(js_array(service, "Hosts"), 0), ""), "")),
                xstrdup(str_or(js_string(service, "Name"), ""))};
        }
    }
    JS_FOR_EACH_FIELD (subset, js_object(json, "Subsets")) {
        strmap_set(&entry->subsets, subset.name, str_or(js_string(subset.value, "Filter"), ""));
    }
}

struct config_entry *
entry_create_opaque(enum entry_kind kind, const char *name)
{
    struct config_entry *entry = xcalloc(1, sizeof *entry);
    entry->references = 1;
    entry->kind = kind;
    entry->name = xstrdup(name);
    entry->key = entry_key(kind, name);
    return entry;
}

struct config_entry *
entry_from_json(enum entry_kind kind, json_object *json, const struct entry_owner *owner)
{
    if (!js_is(json, "Kind", entry_kind_name(kind)) || str_empty(js_string(json, "Name"))) {
        return NULL;
    }
    struct config_entry *entry = entry_create_opaque(kind, js_string(json, "Name"));
    entry->index = js_int(json, "ModifyIndex", 0);
    if (kind == ENTRY_PROXY_DEFAULTS) {
        const char *protocol = js_string(json, "Config.protocol");
        entry->protocol = xstrdup_or_null(str_or(protocol, js_string(json, "Config.Protocol")));
        str_lower(entry->protocol); /* Consul stores it as written, and lowers it on use. */
    } else if (kind == ENTRY_DEFAULTS) {
        entry->protocol = xstrdup(str_or(js_string(json, "Protocol"), "tcp"));
    } else if (kind == ENTRY_TERMINATING) {
        JS_FOR_EACH (service, js_array(json, "Services")) {
            strlist_take(&entry->terminates,
                         str_lower(xstrdup(str_or(js_string(service, "Name"), ""))));
        }
    }
    entry->ours = kind >= ENTRY_FIRST_WRITTEN && entry_is_ours(json, owner);
    read_needs(entry, json);
    if (entry->ours) {
        read_ours(entry, json);
    } else {
        entry->digest = (uint64_t) entry->index << 1;
    }
    return entry;
}

struct config_entry *
entry_ref(struct config_entry *entry)
{
    entry->references++;
    return entry;
}

void
entry_unref(void *pointer)
{
    struct config_entry *entry = pointer;
    if (entry && --entry->references == 0) {
        free(entry->name);
        free(entry->key);
        free(entry->protocol);
        free(entry->ns);
        strlist_clear(&entry->needs);
        strlist_clear(&entry->uses);
        strlist_clear(&entry->terminates);
        for (size_t i = 0; i < entry->n_hosts; i++) {
            free(entry->hosts[i].hostname);
            free(entry->hosts[i].service);
        }
        free(entry->hosts);
        strmap_clear(&entry->subsets);
        free(entry->body);
        free(entry);
    }
}

json_object *
entry_start(enum entry_kind kind, const char *name, const struct entry_owner *owner, const char *ns)
{
    json_object *json = json_object_new_object();
    js_set_string(json, "Kind", entry_kind_name(kind));
    js_set_string(json, "Name", name);
    entry_set_owner(json, owner);
    js_set_nonempty(js_object(json, "Meta"), META_NAMESPACE, ns);
    return json;
}

/* A use that does not fit is merely checked against the catalog again. */
void
entry_record_uses(json_object *json, const struct strlist *uses)
{
    size_t next = 0;
    for (int pair = 0; pair < MAX_USES_PAIRS && next < uses->count; pair++) {
        AUTO_TEXT struct text value = {0};
        while (next < uses->count && value.length + strlen(uses->items[next]) < MAX_META_VALUE) {
            text_format(&value, "%s%s", value.length ? "," : "", uses->items[next++]);
        }
        AUTO_FREE char *name = xasprintf(META_USES "%d", pair);
        js_set_nonempty(js_object(json, "Meta"), name, text_cstr(&value));
    }
}
