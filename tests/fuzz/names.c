/* A ConsulName: the rulings on claims to it, and then its audit.  The input is
 *
 *     {"name": "web", "consulNamespace": "", "objects": [...], "catalog": BODY, "gone": [UID...],
 *      "claims": [{"kind", "namespace", "name", "uid", "purpose": 0, "inForce": false}...]} */
#include "consul/names/names.h"

#include "consul/names/audit.h"
#include "tests/fuzz/fuzz.h"

struct registry {
    json_object *object;        /* As the API server has it, or NULL. */
    struct name_record *record; /* The same. */
    struct strlist gone_uids;
    struct dict gone; /* The IDs of the holders with those. */
    struct node_cache *cache;
    struct name_use use;
};

/* Applies a merge patch whose fields are all one level down. */
static void
store(struct registry *registry, json_object *patch)
{
    registry->object = registry->object ? registry->object : json_object_new_object();
    JS_FOR_EACH_FIELD (part, patch) {
        JS_FOR_EACH_FIELD (field, part.value) {
            js_set(js_ensure_object(registry->object, part.name), field.name, js_copy(field.value));
        }
    }
    name_record_view.destroy(registry->record);
    registry->record = name_record_view.parse(registry->object);
    for (size_t i = 0; i < registry->record->n_holders; i++) {
        const struct name_holder *holder = &registry->record->holders[i];
        if (strlist_has(&registry->gone_uids, holder->owner.uid)) {
            dict_put(&registry->gone, holder->id, NULL);
        }
    }
}

/* Answers what the ruling needs.  It asks nothing twice. */
static struct name_ruling
hear(const struct registry *registry, const struct name_claim *claim)
{
    struct dict present = {0}, gone = {0};
    struct name_evidence evidence = {registry->cache, registry->record, &present, .gone = &gone};
    struct name_ruling ruling;
    while ((ruling = name_rule(claim, &evidence)).finding <= NAME_NEEDS_CATALOG) {
        if (ruling.finding == NAME_NEEDS_CATALOG) {
            HOLDS(!evidence.use);
            evidence.use = &registry->use;
        } else {
            const char *id = ruling.holder->id;
            HOLDS(!dict_has(&present, id) && !dict_has(&gone, id));
            dict_put(dict_has(&registry->gone, id) ? &gone : &present, id, NULL);
        }
    }
    dict_clear(&present, NULL);
    dict_clear(&gone, NULL);
    return ruling;
}

/* What is granted or running is never refused, and a lawful claim is recorded once. */
static void
check_claim(struct registry *registry, const struct name_claim *claim)
{
    struct name_ruling ruling = hear(registry, claim);
    AUTO_FREE char *refusal = ruling.refusal;
    if (ruling.finding == NAME_IS_TAKEN) {
        HOLDS(!str_empty(refusal) && !(claim->in_force && claim->purpose == NAME_FOR_INSTANCES));
        HOLDS(
            !name_is_granted(claim->name, node_cache_namespace(registry->cache, claim->owner.ns)));
    } else if (ruling.finding == NAME_IS_LAWFUL &&
               name_record_has_room(registry->record, claim->owner.ns)) {
        AUTO_JSON json_object *body =
            registry->record ? name_record_join_patch(registry->record, claim, ruling.basis)
                             : name_record_new(claim, ruling.basis);
        store(registry, body);
        HOLDS(hear(registry, claim).finding == NAME_IS_HELD);
    }
}

static char *
list_living(const struct registry *registry)
{
    AUTO_STRLIST struct strlist living = {0};
    for (size_t i = 0; i < registry->record->n_holders; i++) {
        const struct name_holder *holder = &registry->record->holders[i];
        if (!dict_has(&registry->gone, holder->id)) {
            strlist_take(&living,
                         xasprintf("%s %d %d", holder->id, holder->purpose, holder->basis));
        }
    }
    strlist_sort_unique(&living);
    return strlist_join(&living, "\n");
}

/* Tidying ends after a few writes, and none of them loses a holder that exists. */
static void
check_audit(struct registry *registry)
{
    AUTO_FREE char *before = list_living(registry);
    for (int writes = 0;; writes++) {
        struct name_audit audit = {registry->cache, registry->record, &registry->gone,
                                   &registry->use};
        AUTO_PROBLEMS struct problems problems = {0};
        AUTO_FREE char *outsiders = name_audit_outsiders(&audit, &problems);
        fuzz_check_problems(&problems);
        HOLDS(!problems.count == str_empty(outsiders));
        HOLDS(!problems.count || name_audit_insider(&audit));

        AUTO_JSON json_object *body = NULL;
        enum name_tidying tidying = name_audit_tidy(&audit, outsiders, &body);
        HOLDS(tidying != NAME_DELETE || str_empty(before));
        if (tidying == NAME_TIDY || tidying == NAME_DELETE) {
            return;
        }
        HOLDS(writes < 5);
        store(registry, body);
        AUTO_FREE char *after = list_living(registry);
        SAME_TEXT(before, after);
    }
}

/* Any name makes one that Kubernetes takes, whatever its case. */
static void
check_key(const char *consul_ns, const char *name)
{
    AUTO_FREE char *lower = str_lower(xstrdup(name));
    AUTO_FREE char *key = name_record_key(consul_ns, name);
    AUTO_FREE char *lower_key = name_record_key(consul_ns, lower);
    SAME_TEXT(key, lower_key);
    HOLDS(fuzz_is_made_of(key, FUZZ_LABEL ".", 253) && !strchr("-.", *key));
    HOLDS(!strchr("-.", key[strlen(key) - 1]) && !strstr(key, ".."));
}

int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO_JSON json_object *input = fuzz_object(data, size);
    AUTO_JSON json_object *served = fuzz_served(js_array(input, "objects"), false);
    const char *name = str_or(js_string(input, "name"), "web");
    const char *consul_ns = js_string(input, "consulNamespace");
    check_key(consul_ns, name);

    struct registry registry = {.cache = fuzz_cache(served)};
    js_strings(input, "gone", &registry.gone_uids);
    const char *catalog = fuzz_reply(js_field(input, "catalog"));
    if (!name_use_read(&registry.use, catalog, strlen(catalog))) {
        name_use_clear(&registry.use);
    }
    if (js_find(served, "kind", NAME_RECORD_KIND)) {
        store(&registry, js_find(served, "kind", NAME_RECORD_KIND));
    }

    JS_FOR_EACH (given, js_array(input, "claims")) {
        struct name_claim claim = {
            .name = name,
            .consul_ns = consul_ns,
            .purpose = (uint64_t) js_int(given, "purpose", 0) % (NAME_FOR_BACKEND + 1),
            .owner = {"v1", js_is(given, "kind", "Gateway") ? "Gateway" : "Service",
                      str_or(js_string(given, "namespace"), "n"),
                      str_or(js_string(given, "name"), "web"),
                      str_or(js_string(given, "uid"), "u")},
            .in_force = js_bool(given, "inForce", false),
        };
        if (!name_is_reserved(name) && !strlist_has(&registry.gone_uids, claim.owner.uid)) {
            check_claim(&registry, &claim);
        }
    }
    if (registry.record) {
        check_audit(&registry);
    }

    json_object_put(registry.object);
    name_record_view.destroy(registry.record);
    strlist_clear(&registry.gone_uids);
    dict_clear(&registry.gone, NULL);
    node_cache_destroy(registry.cache);
    name_use_clear(&registry.use);
    return 0;
}
