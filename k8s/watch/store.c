#include "k8s/watch/store.h"

#include <stdlib.h>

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

static void
replace(struct store *store, const char *key, void *now)
{
    AUTO_FREE char *stable_key = xstrdup(key); /* 'key' may belong to the entry that goes. */
    void *old = now ? dict_put(&store->objects, key, now) : dict_remove(&store->objects, key);
    if (old || now) {
        store->changed(store->aux, stable_key, old, now);
    }
    drop(store, old);
}

static void
mark_readable(struct store *store, const char *key)
{
    char *why = dict_remove(&store->unreadable, key);
    store->unreadable_changed |= why != NULL;
    free(why);
}

static bool
is_kept(const struct store *store, json_object *object)
{
    return !store->keep || store->keep(store->aux, object);
}

bool
store_is_unknown(const struct dict *unreadable, const char *key)
{
    return dict_has(unreadable, key) || dict_has(unreadable, STORE_UNNAMED);
}

void
store_put(struct store *store, json_object *object)
{
    AUTO_FREE char *key = key_of(object);
    mark_readable(store, key);
    replace(store, key, is_kept(store, object) ? store->view->parse(object) : NULL);
}

void
store_remove(struct store *store, const char *key)
{
    mark_readable(store, key);
    replace(store, key, NULL);
}

void
store_put_unreadable(struct store *store, const char *key, const char *why)
{
    free(dict_put(&store->unreadable, key, xstrdup(why)));
    store->unreadable_changed = true;
}

void
store_stage(struct store *store, json_object *object)
{
    AUTO_FREE char *key = key_of(object);
    if (is_kept(store, object)) {
        drop(store, dict_put(&store->staged, key, store->view->parse(object)));
    }
}

void
store_stage_unreadable(struct store *store, const char *key, const char *why)
{
    free(dict_put(&store->staged_unreadable, key, xstrdup(why)));
}

void
store_commit(struct store *store)
{
    store->unreadable_changed |=
        dict_count(&store->unreadable) || dict_count(&store->staged_unreadable);
    dict_clear(&store->unreadable, free);
    store->unreadable = store->staged_unreadable;
    store->staged_unreadable = (struct dict){0};

    if (!dict_has(&store->unreadable, STORE_UNNAMED)) {
        DICT_FOR_EACH (entry, &store->objects) {
            if (!dict_has(&store->staged, entry->key) &&
                !dict_has(&store->unreadable, entry->key)) {
                replace(store, entry->key, NULL);
            }
        }
    }
    DICT_FOR_EACH (entry, &store->staged) {
        replace(store, entry->key, entry->value);
        dict_remove(&store->staged, entry->key);
    }
}

void
store_abandon(struct store *store)
{
    dict_clear(&store->staged, store->view->destroy);
    dict_clear(&store->staged_unreadable, free);
}

void
store_clear(struct store *store)
{
    store_abandon(store);
    dict_clear(&store->objects, store->view->destroy);
    dict_clear(&store->unreadable, free);
}
