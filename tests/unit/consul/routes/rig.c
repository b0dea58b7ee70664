#include "tests/unit/consul/routes/rig.h"

#include "consul/names/ruling.h"

#include <stdlib.h>
#include <string.h>

#include "k8s/util/scalar.h"

static json_object *
site_object(struct site *site, const char *kind, const char *key, const char *fields)
{
    AUTO_FREE char *text = xasprintf("{%s}", fields);
    AUTO_FREE char *created = scalar_format_time(SECONDS(++site->loaded));
    json_object *object = test_json(text), *metadata = js_ensure_object(object, "metadata");
    const char *slash = strchr(key, '/');
    bool core = str_eq(kind, "Service") || str_eq(kind, "Pod") || str_eq(kind, "Namespace");
    js_set_string(object, "apiVersion", core ? "v1" : GATEWAY_GROUP "/v1");
    js_set_string(object, "kind", kind);
    js_set_format(metadata, "namespace", "%.*s", slash ? (int) (slash - key) : 0, key);
    js_set_string(metadata, "name", slash ? slash + 1 : key);
    js_set_string(metadata, "creationTimestamp", created);
    return object;
}

void
site_load(struct site *site, const char *kind, const char *key, const char *fields, ...)
{
    va_list args;
    va_start(args, fields);
    AUTO_FREE char *text = xvasprintf(fields, args);
    va_end(args);
    AUTO_JSON json_object *object = site_object(site, kind, key, text);
    CHECK(route_manifests_load(&site->manifests, object));
    if (site->census) {
        census_note_change(site->census, true);
    }
    if (str_eq(kind, "Pod") && str_starts(key, "shop/")) {
        backend_pod_view.destroy(dict_put(&site->pods, key, backend_pod_view.parse(object)));
    }
}

static struct census *
find_census(void *site, const char *ns UNUSED)
{
    return ((struct site *) site)->census;
}

void
site_restart(struct site *site, const char *unreadable)
{
    route_plan_destroy(STEAL(site->plan));
    census_destroy(site->census);
    if (unreadable) {
        backend_pod_view.destroy(dict_remove(&site->pods, unreadable));
        dict_put(&site->unreadable, unreadable, NULL);
    }
    site->census = census_create("shop", &site->pods, &site->unreadable, &site->manifests.services);
    site->inputs.census = find_census;
    site->inputs.census_aux = site;
}

void
site_route(struct site *site, const char *key, const char *parents, const char *rules)
{
    site_load(site, "HTTPRoute", key, "'spec':{'parentRefs':[%s],'rules':[%s]}", parents, rules);
}

void
site_gateway(struct site *site, const char *key, const char *listeners)
{
    site_load(site, "Gateway", key, "'spec':{'gatewayClassName':'ours','listeners':[%s]}",
              listeners);
}

struct site *
site_create(void)
{
    struct site *site = xcalloc(1, sizeof *site);
    site_load(site, "GatewayClass", "ours", "'spec':{'controllerName':'%s'}", GATEWAY_CONTROLLER);
    site_load(site, "Namespace", "shop", "'metadata':{'labels':{'%s':'true'}}", ROUTES_LABEL);
    site_load(site, "Namespace", "mall", "'metadata':{'labels':{'%s':'true'}}", ROUTES_LABEL);
    site_load(site, "Service", "shop/web", " ");
    site_load(site, "Service", "shop/a", " ");
    site_load(site, "Service", "shop/b", " ");
    site->inputs = route_manifests_inputs(&site->manifests);
    site->inputs.entry_cache = site->entry_cache = entry_cache_create(&site->inputs.owner);
    return site;
}

static void
name_destroy(void *name)
{
    if (name) {
        name_use_clear(name);
        free(name);
    }
}

void
site_cleanup(struct site **variable)
{
    struct site *site = *variable;
    census_destroy(site->census);
    dict_clear(&site->pods, backend_pod_view.destroy);
    dict_clear(&site->unreadable, NULL);
    route_manifests_clear(&site->manifests);
    dict_clear(&site->catalog, name_destroy);
    entry_cache_destroy(site->entry_cache);
    route_plan_destroy(site->plan);
    text_destroy(&site->answer);
    free(site);
}

/* Rules as an agent does that has no ConsulNames. */
static struct name_verdict
ask(void *aux, const struct name_claim *claim)
{
    struct site *site = aux;
    struct node_cache *cache = node_cache_create();
    node_cache_set_namespace(cache, NULL, dict_get(site->inputs.namespaces, claim->owner.ns));
    struct name_evidence evidence = {.cache = cache, .use = dict_get(&site->catalog, claim->name)};
    struct name_ruling ruling = name_rule(claim, &evidence);
    AUTO_FREE char *refusal = ruling.refusal;
    node_cache_destroy(cache);
    return refusal
               ? name_verdict_make(NAME_REFUSED, REASON_NAME_CONFLICT, "%s", refusal)
               : (struct name_verdict){
                     .answer = ruling.finding == NAME_NEEDS_CATALOG ? NAME_WAITING : NAME_ALLOWED};
}

void
site_guard_names(struct site *site)
{
    site->inputs.names = (struct name_guard){ask, site};
}

void
site_catalog(struct site *site, const char *name, const char *item)
{
    struct name_use *users = xcalloc(1, sizeof *users);
    if (item) {
        AUTO_JSON json_object *json = test_json(item);
        AUTO_FREE char *reply = xasprintf("[%s]", js_dump(json));
        CHECK(name_use_read(users, reply, strlen(reply)));
    }
    name_destroy(dict_put(&site->catalog, name, users));
    site_guard_names(site);
}

void
site_put(struct site *site, enum entry_kind kind, const char *text)
{
    AUTO_JSON json_object *json = test_json(text);
    js_set_string(json, "Kind", entry_kind_name(kind));
    struct config_entry *entry = entry_from_json(kind, json, &site->inputs.owner);
    REQUIRE(entry);
    entry_cache_set(site->entry_cache, kind, entry->key, entry);
    entry_unref(entry);
}

void
site_advance(struct site *site)
{
    struct route_plan *plan = route_plan_compile(&site->inputs, site->plan);
    route_plan_destroy(site->plan);
    site->plan = plan;
}

void
site_compile(struct site *site)
{
    struct route_plan *plan = route_plan_compile(&site->inputs, site->plan);
    struct route_plan *fresh = route_plan_compile(&site->inputs, NULL);
    CHECK_INT(dict_count(&plan->entries), dict_count(&fresh->entries));
    DICT_FOR_EACH (item, &fresh->entries) {
        const struct config_entry *entry = dict_get(&plan->entries, item->key);
        REQUIRE(entry);
        CHECK_STR(entry->body, ((const struct config_entry *) item->value)->body);
    }
    route_plan_destroy(fresh);
    route_plan_destroy(site->plan);
    site->plan = plan;
}

void
site_store(struct site *site, const struct config_entry *entry)
{
    AUTO_JSON json_object *json = js_parse(entry->body, strlen(entry->body), NULL);
    js_set_int(json, "ModifyIndex", 1);
    struct config_entry *read = entry_from_json(entry->kind, json, &site->inputs.owner);
    entry_cache_set(site->entry_cache, read->kind, read->key, read);
    entry_unref(read);
}

const char *
site_write_all(struct site *site)
{
    text_clear(&site->answer);
    DICT_FOR_EACH (parent, &site->plan->parents) {
        for (const struct config_entry *entry;
             (entry = entry_batch_next(&((struct plan_parent *) parent->value)->batch,
                                       site->entry_cache, NULL));) {
            site_store(site, entry);
            text_putc(&site->answer, "PTDVSRG"[entry->kind]);
        }
    }
    return text_cstr(&site->answer);
}

const struct attachment *
site_attachment(const struct site *site, const char *route)
{
    const struct route_verdict *verdict = dict_get(&site->plan->routes, route);
    REQUIRE(verdict);
    return &verdict->attachments[0];
}

const struct config_entry *
site_splitter(const struct site *site, const char *route)
{
    const struct plan_parent *parent = site_attachment(site, route)->parent;
    REQUIRE(parent && parent->batch.count > 1);
    const struct config_entry *entry = parent->batch.entries[parent->batch.count - 2];
    REQUIRE(entry->kind == ENTRY_SPLITTER);
    return entry;
}

json_object *
site_entry(const struct site *site, const char *key)
{
    const struct config_entry *entry = dict_get(&site->plan->entries, key);
    return entry ? js_parse(entry->body, strlen(entry->body), NULL) : NULL;
}

const char *
site_routes(struct site *site, const char *router)
{
    AUTO_FREE char *key = entry_key(ENTRY_ROUTER, router);
    AUTO_JSON json_object *entry = site_entry(site, key);
    text_clear(&site->answer);
    JS_FOR_EACH (route, js_array(entry, "Routes")) {
        json_object *http = js_object(route, "Match.HTTP");
        const char *exact = js_string(http, "PathExact"), *regex = js_string(http, "PathRegex");
        text_format(&site->answer, "%s%s%s %s", route_index ? ", " : "",
                    exact   ? "="
                    : regex ? "~"
                            : "",
                    str_or(str_or(exact, regex), js_string(http, "PathPrefix")),
                    js_string(route, "Destination.Service"));
    }
    return text_cstr(&site->answer);
}
