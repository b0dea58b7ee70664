#include "k8s/watch/store.h"

#include <stdlib.h>
#include <string.h>

#include "k8s/json/js.h"
#include "k8s/util/text.h"

static char *
key_of(json_object *object)
{
    return object_key(js_string(object, "metadata.namespace"), js_string(object, "metadata.name"));
}

static void
drop(const struct store *store, void *view)
{
    if (view) {
        store->view->destroy(view);
    }
}

/* Of a namespace's unreadable objects that were never held, no more are remembered by name. */
#define MOST_NAMED 100

/* What one namespace takes of the budget. */
struct namespace_usage {
    size_t held;
    size_t staged;      /* What a list under way would add. */
    size_t turned_away; /* The least that was refused since the last list began, or 0. */
    size_t n_unreadable, n_staged_unreadable; /* Those with a key of their own. */
};

/* The key "NAMESPACE/", which stands for the rest of its unreadable objects. */
static char *
key_of_rest(const char *key)
{
    return xmemdup0(key, MIN(strcspn(key, "/") + 1, strlen(key)));
}

/* NULL if no budget applies. */
static struct namespace_usage *
usage_of(struct store *store, const char *key)
{
    const char *slash = strchr(key, '/');
    if (!store->budget || !slash) {
        return NULL;
    }
    AUTO_FREE char *ns = xmemdup0(key, (size_t) (slash - key));
    struct namespace_usage *usage = dict_get(&store->usage, ns);
    if (!usage) {
        usage = xcalloc(1, sizeof *usage);
        dict_put(&store->usage, ns, usage);
    }
    return usage;
}

/* Returns NULL if the view would go past the budget. */
static void *
make_view(struct store *store, const char *key, json_object *object, bool staging, size_t *size)
{
    size_t before = mem_allocated();
    void *view = store->view->parse(object);
    *size = mem_allocated() - before;

    struct namespace_usage *usage = usage_of(store, key);
    const struct dict_entry *old = dict_find(&store->objects, key);
    size_t growth = *size - MIN(*size, old ? old->size : 0);
    if (!usage || !growth) {
        return view;
    }
    if (usage->held + usage->staged + growth > store->budget + (old ? store->budget / 4 : 0)) {
        usage->turned_away = usage->turned_away ? MIN(usage->turned_away, growth) : growth;
        drop(store, view);
        return NULL;
    }
    usage->staged += staging ? growth : 0;
    return view;
}

static char *
describe_budget(const struct store *store)
{
    return xasprintf(STORE_OVER_BUDGET
                     " the %zu KiB that an agent keeps of this kind for one namespace",
                     store->budget >> 10);
}

static void
replace(struct store *store, const char *key, void *now, size_t size)
{
    AUTO_FREE char *stable_key = xstrdup(key); /* 'key' may belong to the entry that goes. */
    const struct dict_entry *entry = dict_find(&store->objects, key);
    struct namespace_usage *usage = usage_of(store, key);
    if (usage) {
        usage->held = usage->held + size - (entry ? entry->size : 0);
        store->has_room |= usage->turned_away && usage->held + usage->turned_away <= store->budget;
    }

    void *old = now ? dict_put(&store->objects, key, now) : dict_remove(&store->objects, key);
    if (now) {
        dict_find(&store->objects, key)->size = size;
    }
    if (old || now) {
        store->changed(store->aux, stable_key, old, now);
    }
    drop(store, old);
}

/* Ends a list's claims, and forgets the namespaces that have nothing. */
static void
settle_usage(struct store *store)
{
    DICT_FOR_EACH (entry, &store->usage) {
        struct namespace_usage *usage = entry->value;
        usage->staged = usage->n_staged_unreadable = 0;
        if (!usage->held && !usage->turned_away && !usage->n_unreadable) {
            free(dict_remove(&store->usage, entry->key));
        }
    }
}

static void
mark_readable(struct store *store, const char *key)
{
    char *why = dict_remove(&store->unreadable, key);
    struct namespace_usage *usage = why ? usage_of(store, key) : NULL;
    if (usage && !--usage->n_unreadable) {
        /* Only a list can tell whether the rest have gone too. */
        AUTO_FREE char *rest = key_of_rest(key);
        store->has_room |= dict_has(&store->unreadable, rest);
    }
    store->unreadable_changed |= why != NULL;
    free(why);
}

/* Returns true if that is news. */
static bool
mark_unreadable(struct store *store, const char *key, const char *why, bool staging)
{
    struct dict *marks = staging ? &store->staged_unreadable : &store->unreadable;
    struct namespace_usage *usage = dict_has(marks, key) ? NULL : usage_of(store, key);
    AUTO_FREE char *rest = NULL;
    if (usage) {
        size_t *count = staging ? &usage->n_staged_unreadable : &usage->n_unreadable;
        if (*count < MOST_NAMED || dict_has(&store->objects, key)) {
            ++*count;
        } else {
            rest = key_of_rest(key);
            key = rest;
        }
    }
    AUTO_FREE char *old = dict_put(marks, key, xstrdup(why));
    return !str_eq(old, why);
}

static bool
is_kept(const struct store *store, json_object *object)
{
    return !store->keep || store->keep(store->aux, object);
}

bool
store_is_unknown(const struct dict *unreadable, const char *key)
{
    if (!dict_count(unreadable)) {
        return false;
    }
    AUTO_FREE char *rest = key_of_rest(key);
    return dict_has(unreadable, key) || dict_has(unreadable, rest) ||
           dict_has(unreadable, STORE_UNNAMED);
}

bool
store_doubts(const struct store *store, const char *ns, const char *name)
{
    const struct dict *marks = &store->unreadable;
    if (!dict_count(marks)) {
        return false;
    }
    AUTO_FREE char *key = object_key(ns, str_or(name, ""));
    if (name && dict_has(&store->objects, key)) {
        return dict_has(marks, key) || dict_has(marks, STORE_UNNAMED);
    }
    const struct namespace_usage *usage = name ? NULL : dict_get(&store->usage, ns);
    return (usage && usage->n_unreadable) || store_is_unknown(marks, key);
}

void
store_put(struct store *store, json_object *object)
{
    AUTO_FREE char *key = key_of(object);
    size_t size = 0;
    bool kept = is_kept(store, object);
    void *view = kept ? make_view(store, key, object, false, &size) : NULL;
    if (kept && !view) {
        AUTO_FREE char *why = describe_budget(store);
        store_put_unreadable(store, key, why);
        return;
    }
    mark_readable(store, key);
    replace(store, key, view, size);
}

void
store_remove(struct store *store, const char *key)
{
    mark_readable(store, key);
    replace(store, key, NULL, 0);
    const struct namespace_usage *usage = usage_of(store, key);
    if (usage && !usage->held) {
        settle_usage(store);
    }
}

void
store_put_unreadable(struct store *store, const char *key, const char *why)
{
    store->unreadable_changed |= mark_unreadable(store, key, why, false);
}

void
store_begin_list(struct store *store)
{
    store->has_room = false;
    DICT_FOR_EACH (entry, &store->usage) {
        ((struct namespace_usage *) entry->value)->turned_away = 0;
    }
}

void
store_stage(struct store *store, json_object *object)
{
    AUTO_FREE char *key = key_of(object);
    if (!is_kept(store, object)) {
        return;
    }
    size_t size;
    void *view = make_view(store, key, object, true, &size);
    if (view) {
        drop(store, dict_put(&store->staged, key, view));
        dict_find(&store->staged, key)->size = size;
    } else {
        AUTO_FREE char *why = describe_budget(store);
        store_stage_unreadable(store, key, why);
    }
}

void
store_stage_unreadable(struct store *store, const char *key, const char *why)
{
    mark_unreadable(store, key, why, true);
}

void
store_commit(struct store *store)
{
    store->unreadable_changed |=
        dict_count(&store->unreadable) || dict_count(&store->staged_unreadable);
    dict_clear(&store->unreadable, free);
    store->unreadable = store->staged_unreadable;
    store->staged_unreadable = (struct dict){0};
    DICT_FOR_EACH (entry, &store->usage) {
        struct namespace_usage *usage = entry->value;
        usage->n_unreadable = usage->n_staged_unreadable;
    }

    if (!dict_has(&store->unreadable, STORE_UNNAMED)) {
        DICT_FOR_EACH (entry, &store->objects) {
            if (!dict_has(&store->staged, entry->key) &&
                !dict_has(&store->unreadable, entry->key)) {
                replace(store, entry->key, NULL, 0);
            }
        }
    }
    DICT_FOR_EACH (entry, &store->staged) {
        replace(store, entry->key, entry->value, entry->size);
        dict_remove(&store->staged, entry->key);
    }
    settle_usage(store);
}

void
store_abandon(struct store *store)
{
    dict_clear(&store->staged, store->view->destroy);
    dict_clear(&store->staged_unreadable, free);
    settle_usage(store);
}

void
store_clear(struct store *store)
{
    store_abandon(store);
    dict_clear(&store->objects, store->view->destroy);
    dict_clear(&store->unreadable, free);
    dict_clear(&store->usage, free);
}
