/* Each entry is made in two steps.  First its ingredients are hashed, which is cheap; only if the
 * previous plan has no entry made of the same is its JSON built. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "consul/routes/compile.h"
#include "k8s/gateway/hostname.h"
#include "k8s/json/js.h"
#include "k8s/util/text.h"

/* Keeps the names that we make within a DNS label's 63 bytes. */
#define MAX_STEM 32

static uint64_t
hash_number(uint64_t hash, uint64_t number)
{
    return hash_bytes(hash, &number, sizeof number);
}

static uint64_t
hash_list(uint64_t hash, const struct strlist *list)
{
    for (size_t i = 0; i < list->count; i++) {
        hash = hash_string(hash, list->items[i]);
    }
    return hash_number(hash, list->count);
}

static char *
make_name(const struct parent *parent, const char *middle, uint64_t hash)
{
    char *name =
        xasprintf(ENTRY_PREFIX "%.*s-%s-%016" PRIx64, MAX_STEM, parent->claim->lower, middle, hash);
    for (char *p = name; *p; p++) {
        *p = *p == '.' || *p == '_' ? '-' : *p;
    }
    return name;
}

/* An entry that is wanted, and a hash of its ingredients. */
struct recipe {
    struct compiler *c;
    struct parent *parent;
    enum entry_kind kind;
    const char *name;
    uint64_t source;
};

static const struct config_entry *
give_to_parent(const struct recipe *recipe, struct config_entry *entry)
{
    struct plan_parent *parent = recipe->parent->plan;
    parent->entries = xgrow(parent->entries, parent->n_entries, sizeof(struct config_entry *));
    parent->entries[parent->n_entries++] = entry;
    return entry;
}

static uint64_t
full_source(const struct recipe *recipe)
{
    return hash_string(hash_string(recipe->source, recipe->name), recipe->c->in->cluster);
}

/* Returns the entry if it need not be built. */
static const struct config_entry *
reuse(const struct recipe *recipe)
{
    const struct compiler *c = recipe->c;
    AUTO_FREE char *key = entry_key(recipe->kind, recipe->name);
    struct config_entry *entry = dict_get(&c->plan->entries, key);
    if (!entry) {
        entry = c->previous ? dict_get(&c->previous->entries, key) : NULL;
        if (!entry || entry->source != full_source(recipe)) {
            return NULL;
        }
        dict_put(&c->plan->entries, key, entry_ref(entry));
    }
    return give_to_parent(recipe, entry);
}

static json_object *
start(const struct recipe *recipe)
{
    const char *ns = recipe->kind == ENTRY_DEFAULTS ? NULL : recipe->parent->ns;
    return entry_start(recipe->kind, recipe->name, recipe->c->in->cluster, ns);
}

static const struct config_entry *
finish(const struct recipe *recipe, json_object *json)
{
    struct config_entry *entry = entry_from_json(recipe->kind, json, recipe->c->in->cluster);
    entry->source = full_source(recipe);
    entry->body = xstrdup(js_dump(json));
    json_object_put(json);
    dict_put(&recipe->c->plan->entries, entry->key, entry);
    return give_to_parent(recipe, entry);
}

const char *
emit_defaults(struct compiler *c, struct parent *parent, const char *name)
{
    if (parent->plan->clash.reason) {
        return NULL;
    }
    struct recipe recipe = {c, parent, ENTRY_DEFAULTS, name,
                            hash_string(HASH_BASIS, parent->protocol)};
    const struct config_entry *entry = reuse(&recipe);
    if (!entry) {
        json_object *json = start(&recipe);
        js_set_string(json, "Protocol", parent->protocol);
        entry = finish(&recipe, json);
    }
    return entry_cache_refusal(c->in->entry_cache, entry->key, entry->digest);
}

/* For the names that are ours.  Clusters that share a Consul share its sinks, so anyone's defaults
 * will do if they say the same. */
static void
emit_own_defaults(struct compiler *c, struct parent *parent, const char *name)
{
    const struct config_entry *there = entry_cache_find(c->in->entry_cache, ENTRY_DEFAULTS, name);
    if (!there || there->ours || !str_eq(there->protocol, parent->protocol)) {
        emit_defaults(c, parent, name);
    }
}

/* Named by its content, so that a change of weights is one switch in the router; and never after a
 * real service, whose every other use would then be split too. */
const char *
emit_splitter(struct compiler *c, struct parent *parent, const struct shares *shares)
{
    if (parent->plan->clash.reason) {
        return parent->sink;
    }
    AUTO_TEXT struct text content = {0};
    text_format(&content, "%s %s", parent->plan->id, parent->protocol);
    for (size_t i = 0; i < shares->count; i++) {
        text_format(&content, " %s=%d", shares->items[i].service, shares->items[i].points);
    }
    uint64_t hash = hash_string(HASH_BASIS, text_cstr(&content));
    AUTO_FREE char *name = make_name(parent, "split", hash);
    struct recipe recipe = {c, parent, ENTRY_SPLITTER, name, hash};
    const struct config_entry *entry = reuse(&recipe);
    if (entry) {
        return entry->name;
    }

    json_object *json = start(&recipe);
    for (size_t i = 0; i < shares->count; i++) {
        const struct share *share = &shares->items[i];
        char weight[32];
        snprintf(weight, sizeof weight, "%d.%02d", share->points / 100, share->points % 100);
        json_object *split = js_append_object(js_ensure_array(json, "Splits"));
        js_set(split, "Weight", json_object_new_double_s(share->points / 100.0, weight));
        js_set_string(split, "Service", share->service);
    }
    return finish(&recipe, json)->name;
}

static json_object *
append_route(json_object *router, json_object *match, const char *service)
{
    json_object *route = js_append_object(js_ensure_array(router, "Routes"));
    js_set(route, "Match", match);
    json_object *destination = js_ensure_object(route, "Destination");
    js_set_string(destination, "Service", service);
    return destination;
}

static void
append_routes(json_object *router, const struct row *row, const char *sink)
{
    for (int part = 0; part < match_count_parts(row->match); part++) {
        json_object *destination =
            append_route(router, match_to_consul(row->match, part), row->destination);
        if (!str_eq(row->destination, sink)) {
            filters_to_consul(&row->rule->filters, row->match, part, destination);
        }
    }
}

static void
collect_uses(const struct parent *parent, const struct row *rows, size_t count,
             struct strlist *uses)
{
    if (!parent->gateway) {
        claim_add_use(parent->claim, uses);
    }
    for (size_t i = 0; i < count; i++) {
        if (!i || rows[i].binding != rows[i - 1].binding) {
            strlist_extend(uses, &rows[i].binding->uses);
        }
    }
    strlist_sort_unique(uses);
}

static void
emit_router(struct compiler *c, struct parent *parent, const struct table *table, const char *name)
{
    size_t count = 0;
    AUTO_FREE struct row *rows = tables_rows(parent, table, &count);
    AUTO_STRLIST struct strlist uses = {0};
    collect_uses(parent, rows, count, &uses);

    /* Consul itself ends every router with a route to the router's own name. */
    bool open_ended = parent->gateway || !c->in->unmatched_to_parent;
    uint64_t hash =
        hash_list(hash_string(hash_string(HASH_BASIS, parent->ns), parent->sink), &uses);
    for (size_t i = 0; i < count; i++) {
        const struct row *row = &rows[i];
        open_ended &= !match_takes_everything(row->match);
        hash = hash_number(hash, row->rule->hash);
        hash = hash_number(hash, (uint64_t) (row->match - row->rule->matches));
        hash = hash_string(hash, row->destination);
    }
    struct recipe recipe = {c, parent, ENTRY_ROUTER, name, hash_number(hash, open_ended)};
    if (reuse(&recipe)) {
        return;
    }

    json_object *json = start(&recipe);
    entry_record_uses(json, &uses);
    for (size_t i = 0; i < count; i++) {
        append_routes(json, &rows[i], parent->sink);
    }
    if (open_ended) {
        char root[] = "";
        struct match everything = {.type = PATH_PREFIX, .path = root};
        append_route(json, match_to_consul(&everything, 0), parent->sink);
    }
    finish(&recipe, json);
}

static int
compare_tables(const void *left, const void *right)
{
    const struct table *a = *(void *const *) left, *b = *(void *const *) right;
    int order = a->listener->port - b->listener->port;
    return order ? order : strcmp(a->hostname, b->hostname);
}

/* Consul wants each port once, so the listeners of one port become one. */
static void
append_host(json_object *gateway, const struct table *table, const char *router)
{
    json_object *listeners = js_ensure_array(gateway, "Listeners");
    json_object *listener =
        js_length(listeners) ? js_at(listeners, js_length(listeners) - 1) : NULL;
    if (js_int(listener, "Port", 0) != table->listener->port) {
        listener = js_append_object(listeners);
        js_set_int(listener, "Port", table->listener->port);
        js_set_string(listener, "Protocol", "http");
    }
    AUTO_STRLIST struct strlist hosts = {0};
    hostname_spellings(table->hostname, table->listener->port, &hosts);
    json_object *service = js_append_object(js_ensure_array(listener, "Services"));
    js_set_string(service, "Name", router);
    js_set(service, "Hosts", js_from_strlist(&hosts));
}

static void
emit_gateway(struct compiler *c, struct parent *parent)
{
    tables_isolate_listeners(parent);
    size_t count = 0;
    AUTO_FREE void **tables = xcalloc(dict_count(&parent->tables) + 1, sizeof *tables);
    DICT_FOR_EACH (table, &parent->tables) {
        tables[count++] = table->value;
    }
    qsort(tables, count, sizeof *tables, compare_tables);

    AUTO_STRLIST struct strlist routers = {0};
    for (size_t i = 0; i < count; i++) {
        const struct table *table = tables[i];
        AUTO_FREE char *port = xasprintf("%d", table->listener->port);
        uint64_t hash = hash_string(hash_string(HASH_BASIS, parent->plan->name), table->hostname);
        strlist_take(&routers, make_name(parent, port, hash));
        emit_own_defaults(c, parent, routers.items[i]);
        emit_router(c, parent, table, routers.items[i]);
    }

    AUTO_STRLIST struct strlist uses = {0};
    claim_add_use(parent->claim, &uses);
    uint64_t hash = hash_list(hash_list(hash_string(HASH_BASIS, parent->ns), &uses), &routers);
    struct recipe recipe = {c, parent, ENTRY_GATEWAY, parent->plan->name, hash};
    if (!reuse(&recipe)) {
        json_object *json = start(&recipe);
        entry_record_uses(json, &uses);
        for (size_t i = 0; i < count; i++) {
            append_host(json, tables[i], routers.items[i]);
        }
        finish(&recipe, json);
    }
}

static int
compare_entries(const void *left, const void *right)
{
    const struct config_entry *a = *(void *const *) left, *b = *(void *const *) right;
    return a->kind != b->kind ? (int) a->kind - (int) b->kind : strcmp(a->key, b->key);
}

static void
put_in_order(struct plan_parent *parent)
{
    size_t kept = 0;
    if (parent->n_entries) {
        qsort(parent->entries, parent->n_entries, sizeof(struct config_entry *), compare_entries);
    }
    for (size_t i = 0; i < parent->n_entries; i++) {
        if (!kept || parent->entries[i] != parent->entries[kept - 1]) {
            parent->entries[kept++] = parent->entries[i];
        }
    }
    parent->n_entries = kept;
}

void
emit_parent(struct compiler *c, struct parent *parent)
{
    const struct dict_entry *first = dict_first(&parent->tables);
    if (parent->plan->accepted.reason || parent->plan->clash.reason) {
        return;
    }
    if (first || parent->plan->n_entries) {
        emit_own_defaults(c, parent, parent->sink);
    }
    if (parent->gateway) {
        emit_gateway(c, parent);
    } else if (first) {
        bool ours = false;
        backends_protocol(c, parent->plan->name, &ours);
        if (ours) {
            emit_defaults(c, parent, parent->plan->name);
        }
        emit_router(c, parent, first->value, parent->plan->name);
    }
    put_in_order(parent->plan);
}
