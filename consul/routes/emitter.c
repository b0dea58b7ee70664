/* Each entry is made in two steps.  First its ingredients are hashed, which is cheap; only if the
 * previous plan has no entry made of the same is its JSON built. */
#include "consul/routes/emitter.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "consul/routes/render.h"
#include "k8s/json/js.h"
#include "k8s/util/text.h"

/* Keeps the names that we make within a DNS label's 63 bytes. */
#define MAX_STEM 32

struct emitter {
    struct emitter_spec spec;
    char *sink;
    bool unfinished;
    struct dict resolvers; /* The services whose subsets it leads to. */
};

struct emitter *
emitter_create(const struct emitter_spec *spec)
{
    struct emitter *emitter = xmalloc(sizeof *emitter);
    *emitter = (struct emitter){.spec = *spec,
                                .sink = xasprintf(ENTRY_PREFIX "no-backend-%s", spec->protocol)};
    return emitter;
}

void
emitter_destroy(struct emitter *emitter)
{
    if (emitter) {
        dict_clear(&emitter->resolvers, NULL);
        free(emitter->sink);
        free(emitter);
    }
}

const char *
emitter_protocol(const struct emitter *emitter)
{
    return emitter->spec.protocol;
}

const char *
emitter_sink(const struct emitter *emitter)
{
    return emitter->sink;
}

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
make_name(const struct emitter *emitter, const char *middle, uint64_t hash)
{
    char *name = xasprintf(ENTRY_PREFIX "%.*s-%s-%016" PRIx64, MAX_STEM,
                           claim_lower_name(emitter->spec.claim), middle, hash);
    for (char *p = name; *p; p++) {
        *p = *p == '.' || *p == '_' ? '-' : *p;
    }
    return name;
}

/* An entry that is wanted, and a hash of its ingredients. */
struct recipe {
    const struct emitter_spec *spec;
    enum entry_kind kind;
    const char *name;
    uint64_t source;
};

static const struct config_entry *
give_to_parent(const struct recipe *recipe, struct config_entry *entry)
{
    entry_batch_add(recipe->spec->batch, entry);
    return entry;
}

static uint64_t
full_source(const struct recipe *recipe)
{
    return hash_string(hash_string(recipe->source, recipe->name),
                       recipe->spec->inputs->owner.cluster);
}

/* Returns the entry if it need not be built. */
static const struct config_entry *
reuse(const struct recipe *recipe)
{
    const struct emitter_spec *spec = recipe->spec;
    AUTO_FREE char *key = entry_key(recipe->kind, recipe->name);
    struct config_entry *entry = dict_get(spec->entries, key);
    if (!entry) {
        entry = spec->previous ? dict_get(spec->previous, key) : NULL;
        if (!entry || entry->source != full_source(recipe)) {
            return NULL;
        }
        dict_put(spec->entries, key, entry_ref(entry));
    }
    return give_to_parent(recipe, entry);
}

static json_object *
start(const struct recipe *recipe)
{
    const char *ns = recipe->kind == ENTRY_DEFAULTS ? NULL : claim_namespace(recipe->spec->claim);
    return entry_start(recipe->kind, recipe->name, &recipe->spec->inputs->owner, ns);
}

static const struct config_entry *
finish(const struct recipe *recipe, json_object *json)
{
    struct config_entry *entry = entry_from_json(recipe->kind, json, &recipe->spec->inputs->owner);
    entry->source = full_source(recipe);
    entry->body = xstrdup(js_dump(json));
    json_object_put(json);
    dict_put(recipe->spec->entries, entry->key, entry);
    return give_to_parent(recipe, entry);
}

const char *
emitter_add_defaults(struct emitter *emitter, const char *name)
{
    if (!emitter->spec.batch) {
        return NULL;
    }
    struct recipe recipe = {&emitter->spec, ENTRY_DEFAULTS, name,
                            hash_string(HASH_BASIS, emitter->spec.protocol)};
    const struct config_entry *entry = reuse(&recipe);
    if (!entry) {
        json_object *json = start(&recipe);
        js_set_string(json, "Protocol", emitter->spec.protocol);
        entry = finish(&recipe, json);
    }
    return entry_cache_refusal(emitter->spec.inputs->entry_cache, entry->key, entry->digest);
}

/* For the names that are ours.  Clusters that share a Consul share its sinks, so anyone's defaults
 * will do if they say the same. */
static void
emit_own_defaults(struct emitter *emitter, const char *name)
{
    const struct config_entry *there =
        entry_cache_find(emitter->spec.inputs->entry_cache, ENTRY_DEFAULTS, name);
    if (!there || there->ours || !str_eq(there->protocol, emitter->spec.protocol)) {
        emitter_add_defaults(emitter, name);
    }
}

bool
emitter_add_subset(struct emitter *emitter, struct destination to, const char *ns,
                   const char *filter)
{
    const struct emitter_spec *spec = &emitter->spec;
    const struct config_entry *there =
        spec->gateway ? entry_cache_find(spec->inputs->entry_cache, ENTRY_RESOLVER, to.service)
                      : NULL;
    if (there && !there->ours) {
        return false;
    } else if (spec->batch) {
        subsets_add(spec->subsets, to.service, ns, to.subset, filter);
        dict_put(&emitter->resolvers, to.service, NULL);
    }
    return true;
}

void
emitter_offer_subset(struct emitter *emitter, struct destination to, const char *ns,
                     const char *filter)
{
    if (emitter->spec.batch) {
        subsets_add(emitter->spec.subsets, to.service, ns, to.subset, filter);
    }
}

static void
emit_resolver(struct emitter *emitter, const struct subset_list *list)
{
    struct recipe recipe = {&emitter->spec, ENTRY_RESOLVER, list->service, list->hash};
    if (reuse(&recipe)) {
        return;
    }
    json_object *json =
        entry_start(ENTRY_RESOLVER, list->service, &emitter->spec.inputs->owner, list->ns);
    json_object *subsets = js_ensure_object(json, "Subsets");
    for (size_t i = 0; i < list->filters.count; i++) {
        const struct strpair *subset = &list->filters.pairs[i];
        js_set_string(js_ensure_object(subsets, subset->key), "Filter", subset->value);
    }
    finish(&recipe, json);
}

/* Named by its content, so that a change of weights is one switch in the router; and never after a
 * real service, whose every other use would then be split too. */
const char *
emitter_add_splitter(struct emitter *emitter, const struct shares *shares)
{
    if (!emitter->spec.batch) {
        return emitter->sink;
    }
    AUTO_TEXT struct text content = {0};
    text_format(&content, "%s %s", emitter->spec.id, emitter->spec.protocol);
    for (size_t i = 0; i < shares->count; i++) {
        const struct destination *to = &shares->items[i].to;
        text_format(&content, " %s%s%s=%d", to->service, to->subset ? "#" : "",
                    str_or(to->subset, ""), shares->items[i].points);
    }
    uint64_t hash = hash_string(HASH_BASIS, text_cstr(&content));
    AUTO_FREE char *name = make_name(emitter, "split", hash);
    struct recipe recipe = {&emitter->spec, ENTRY_SPLITTER, name, hash};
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
        js_set_string(split, "Service", share->to.service);
        js_set_nonempty(split, "ServiceSubset", share->to.subset);
    }
    return finish(&recipe, json)->name;
}

static void
collect_uses(const struct emitter *emitter, const struct table_row *rows, size_t count,
             struct strlist *uses)
{
    if (!emitter->spec.gateway) {
        claim_add_use(emitter->spec.claim, uses);
    }
    for (size_t i = 0; i < count; i++) {
        if (!i || rows[i].route != rows[i - 1].route) {
            strlist_extend(uses, &rows[i].route->uses);
        }
    }
    strlist_sort_unique(uses);
}

static void
emit_router(struct emitter *emitter, const struct tables *tables, const struct landing *place,
            const char *name)
{
    size_t count = 0;
    AUTO_FREE struct table_row *rows = tables_rows(tables, place, &count);
    AUTO_STRLIST struct strlist uses = {0};
    collect_uses(emitter, rows, count, &uses);

    /* Consul itself ends every router with a route to the router's own name. */
    bool open_ended = emitter->spec.gateway || !emitter->spec.inputs->unmatched_to_parent;
    uint64_t hash = hash_list(
        hash_string(hash_string(HASH_BASIS, claim_namespace(emitter->spec.claim)), emitter->sink),
        &uses);
    for (size_t i = 0; i < count; i++) {
        const struct table_row *row = &rows[i];
        open_ended &= !match_takes_everything(row->match);
        hash = hash_number(hash, row->rule->hash);
        hash = hash_number(hash, (uint64_t) (row->match - row->rule->matches));
        hash = hash_string(hash, row->fate->destination.service);
        hash = hash_string(hash, str_or(row->fate->destination.subset, ""));
    }
    struct recipe recipe = {&emitter->spec, ENTRY_ROUTER, name, hash_number(hash, open_ended)};
    size_t limit = emitter->spec.inputs->build_limit;
    if (reuse(&recipe)) {
        return;
    } else if (limit && *emitter->spec.built >= limit) {
        AUTO_FREE char *key = entry_key(ENTRY_ROUTER, name);
        dict_put(emitter->spec.kept, key, NULL);
        emitter->unfinished = true;
        return;
    }

    json_object *json = start(&recipe);
    entry_record_uses(json, &uses);
    for (size_t i = 0; i < count; i++) {
        bool sunk = str_eq(rows[i].fate->destination.service, emitter->sink);
        render_route(json, rows[i].match, sunk ? NULL : &rows[i].rule->filters,
                     rows[i].fate->destination);
    }
    if (open_ended) {
        char root[] = "";
        struct match everything = {.type = PATH_PREFIX, .path = root};
        render_route(json, &everything, NULL, (struct destination){emitter->sink, NULL});
    }
    *emitter->spec.built += strlen(finish(&recipe, json)->body);
}

/* Consul wants each port once, so the listeners of one port become one. */
static void
append_host(json_object *entry, const struct gateway *gateway, const struct landing *table,
            const char *router)
{
    json_object *listeners = js_ensure_array(entry, "Listeners");
    json_object *listener =
        js_length(listeners) ? js_at(listeners, js_length(listeners) - 1) : NULL;
    if (js_int(listener, "Port", 0) != table->listener->port) {
        listener = js_append_object(listeners);
        js_set_int(listener, "Port", table->listener->port);
        js_set_string(listener, "Protocol", "http");
    }
    AUTO_STRLIST struct strlist hosts = {0};
    render_hosts(table->hostname, table->listener->port, gateway, &hosts);
    json_object *service = js_append_object(js_ensure_array(listener, "Services"));
    js_set_string(service, "Name", router);
    js_set(service, "Hosts", js_from_strlist(&hosts));
}

/* A namespace may keep a router that Consul has, unless it shows only others' backends. */
static bool
may_keep(const struct emitter *emitter, const char *name, const char *ns)
{
    const struct config_entry *router =
        entry_cache_find(emitter->spec.inputs->entry_cache, ENTRY_ROUTER, name);
    bool is_its = router && router->ours && !router->uses.count;
    for (size_t i = 0; router && i < router->uses.count; i++) {
        is_its |= str_starts(str_after(router->uses.items[i], ns), "/");
    }
    return is_its;
}

static void
emit_gateway(struct emitter *emitter, const struct tables *tables, struct landings *places)
{
    AUTO_STRLIST struct strlist routers = {0};
    for (size_t i = 0; i < places->count; i++) {
        const struct landing *table = &places->items[i];
        AUTO_FREE char *port = xasprintf("%d", table->listener->port);
        uint64_t hash =
            hash_string(hash_string(HASH_BASIS, claim_name(emitter->spec.claim)), table->hostname);
        AUTO_FREE char *name = make_name(emitter, port, hash);
        const char *keeper = tables_keeper(tables, table);
        if (!keeper) {
            emit_own_defaults(emitter, name);
            emit_router(emitter, tables, table, name);
        } else if (!may_keep(emitter, name, keeper)) {
            continue;
        }
        places->items[routers.count] = *table;
        strlist_take(&routers, STEAL(name));
    }
    places->count = routers.count;

    AUTO_STRLIST struct strlist uses = {0};
    claim_add_use(emitter->spec.claim, &uses);
    uint64_t hash = hash_list(
        hash_list(hash_string(HASH_BASIS, claim_namespace(emitter->spec.claim)), &uses), &routers);
    const struct gateway *gateway = emitter->spec.gateway;
    hash = hash_bytes(hash, gateway->extra_ports, sizeof gateway->extra_ports);
    struct recipe recipe = {&emitter->spec, ENTRY_GATEWAY, claim_name(emitter->spec.claim), hash};
    if (!reuse(&recipe)) {
        json_object *json = start(&recipe);
        entry_record_uses(json, &uses);
        for (size_t i = 0; i < places->count; i++) {
            append_host(json, gateway, &places->items[i], routers.items[i]);
        }
        finish(&recipe, json);
    }
}

bool
emitter_finish(struct emitter *emitter, struct tables *tables)
{
    const struct emitter_spec *spec = &emitter->spec;
    if (!spec->batch) {
        return true;
    }
    DICT_FOR_EACH (service, &emitter->resolvers) {
        emit_resolver(emitter, subsets_of(spec->subsets, service->key));
    }
    struct landings places = tables_finish(tables);
    if (places.count || spec->batch->count) {
        emit_own_defaults(emitter, emitter->sink);
    }
    if (spec->gateway) {
        emit_gateway(emitter, tables, &places);
    } else if (places.count) {
        const char *name = claim_name(spec->claim);
        if (!entry_cache_protocol(spec->inputs->entry_cache, name)) {
            emitter_add_defaults(emitter, name);
        }
        emit_router(emitter, tables, &places.items[0], name);
    }
    entry_batch_sort(spec->batch);
    free(places.items);
    return !emitter->unfinished;
}
