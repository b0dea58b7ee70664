/* A Service is filed under one pair of its selector, the one that is rarest when it arrives.  A pod
 * can match it only if it has that label, so finding a pod's Services takes one lookup per label.
 */
#include "k8s/objects/node-cache.h"

#include <stdlib.h>

#include "k8s/json/js.h"
#include "k8s/util/text.h"

/* Filing and unfiling walk a chain, so a long one would cost its square at every list. */
#define LONGEST_CHAIN 64

/* A chain of the Services filed under one pair.  Nearly all have one link. */
struct selecting {
    const struct service *service;
    struct selecting *next;
};

/* What is known in one namespace. */
struct space {
    struct dict pods;      /* name -> struct pod */
    struct dict services;  /* name -> struct service */
    struct dict selecting; /* "key=value" -> struct selecting */
    struct dict crowded;   /* name -> struct service, for those whose every chain is full */
    struct dict naming;    /* pod name -> struct slice_list */
};

struct loaded {
    const struct view_class *view_class;
    void *view;
};

struct node_cache {
    struct dict pods;       /* key -> struct pod */
    struct dict namespaces; /* name -> struct namespace_info */
    struct dict spaces;     /* name -> struct space */
    struct dict loaded;     /* "Kind key" -> struct loaded */
};

static const struct space empty_space;

static const struct space *
find_space(const struct node_cache *cache, const char *ns)
{
    const struct space *space = dict_get(&cache->spaces, ns);
    return space ? space : &empty_space;
}

static struct space *
open_space(struct node_cache *cache, const char *ns)
{
    struct space *space = dict_get(&cache->spaces, ns);
    if (!space) {
        space = xcalloc(1, sizeof *space);
        dict_put(&cache->spaces, ns, space);
    }
    return space;
}

static void
close_space(struct node_cache *cache, const char *ns)
{
    const struct space *space = find_space(cache, ns);
    if (!dict_count(&space->pods) && !dict_count(&space->services) && !dict_count(&space->naming)) {
        free(dict_remove(&cache->spaces, ns));
    }
}

static void
destroy_chain(void *chain)
{
    for (struct selecting *link = chain, *next; link; link = next) {
        next = link->next;
        free(link);
    }
}

static void
destroy_slices(void *slices)
{
    free(((struct slice_list *) slices)->items);
    free(slices);
}

static void
destroy_space(void *value)
{
    struct space *space = value;
    dict_clear(&space->pods, NULL);
    dict_clear(&space->services, NULL);
    dict_clear(&space->selecting, destroy_chain);
    dict_clear(&space->crowded, NULL);
    dict_clear(&space->naming, destroy_slices);
    free(space);
}

static void
destroy_loaded(void *value)
{
    struct loaded *loaded = value;
    if (loaded) {
        loaded->view_class->destroy(loaded->view);
        free(loaded);
    }
}

struct node_cache *
node_cache_create(void)
{
    return xcalloc(1, sizeof(struct node_cache));
}

void
node_cache_destroy(struct node_cache *cache)
{
    if (cache) {
        dict_clear(&cache->pods, NULL);
        dict_clear(&cache->namespaces, NULL);
        dict_clear(&cache->spaces, destroy_space);
        dict_clear(&cache->loaded, destroy_loaded);
        free(cache);
    }
}

void
node_cache_set_pod(struct node_cache *cache, const struct pod *old, const struct pod *now)
{
    if (now) {
        dict_put(&cache->pods, now->meta.key, (void *) now);
        dict_put(&open_space(cache, now->meta.ns)->pods, now->meta.name, (void *) now);
    } else if (old) {
        dict_remove(&cache->pods, old->meta.key);
        dict_remove(&open_space(cache, old->meta.ns)->pods, old->meta.name);
        close_space(cache, old->meta.ns);
    }
}

void
node_cache_set_namespace(struct node_cache *cache, const struct namespace_info *old,
                         const struct namespace_info *now)
{
    if (now) {
        dict_put(&cache->namespaces, now->meta.name, (void *) now);
    } else if (old) {
        dict_remove(&cache->namespaces, old->meta.name);
    }
}

static char *
pair_key(const struct strpair *pair)
{
    return xasprintf("%s=%s", pair->key, pair->value);
}

static void
file_service(struct space *space, const struct service *service)
{
    AUTO_FREE char *rarest = NULL;
    size_t fewest = LONGEST_CHAIN;
    for (size_t i = 0; fewest && i < service->selector.count; i++) {
        AUTO_FREE char *key = pair_key(&service->selector.pairs[i]);
        size_t count = 0;
        for (const struct selecting *link = dict_get(&space->selecting, key);
             link && count < fewest; link = link->next) {
            count++;
        }
        if (count < fewest) {
            fewest = count;
            xreplace(&rarest, STEAL(key));
        }
    }
    if (rarest) {
        struct selecting *link = xmalloc(sizeof *link);
        link->service = service;
        link->next = dict_put(&space->selecting, rarest, link);
    } else if (service->selector.count) {
        dict_put(&space->crowded, service->meta.name, (void *) service);
    }
}

static void
unfile_service(struct space *space, const struct service *service)
{
    if (dict_remove(&space->crowded, service->meta.name)) {
        return;
    }
    for (size_t i = 0; i < service->selector.count; i++) {
        AUTO_FREE char *key = pair_key(&service->selector.pairs[i]);
        struct selecting *chain = dict_remove(&space->selecting, key);
        for (struct selecting **link = &chain; *link; link = &(*link)->next) {
            if ((*link)->service == service) {
                struct selecting *found = *link;
                *link = found->next;
                free(found);
                break;
            }
        }
        if (chain) {
            dict_put(&space->selecting, key, chain);
        }
    }
}

void
node_cache_set_service(struct node_cache *cache, const struct service *old,
                       const struct service *now)
{
    if (old) {
        struct space *space = open_space(cache, old->meta.ns);
        unfile_service(space, old);
        dict_remove(&space->services, old->meta.name);
        close_space(cache, old->meta.ns);
    }
    if (now) {
        struct space *space = open_space(cache, now->meta.ns);
        file_service(space, now);
        dict_put(&space->services, now->meta.name, (void *) now);
    }
}

static void
unfile_slice(struct node_cache *cache, const struct slice *slice)
{
    struct space *space = open_space(cache, slice->meta.ns);
    for (size_t i = 0; i < slice->n_entries; i++) {
        struct slice_list *slices = dict_get(&space->naming, slice->entries[i].pod);
        for (size_t j = 0; slices && j < slices->count; j++) {
            if (slices->items[j] == slice) {
                slices->items[j] = slices->items[--slices->count];
                break;
            }
        }
        if (slices && !slices->count) {
            destroy_slices(dict_remove(&space->naming, slice->entries[i].pod));
        }
    }
    close_space(cache, slice->meta.ns);
}

void
node_cache_set_slice(struct node_cache *cache, const struct slice *old, const struct slice *now)
{
    if (old) {
        unfile_slice(cache, old);
    }
    for (size_t i = 0; now && !now->derived && now->service && i < now->n_entries; i++) {
        struct space *space = open_space(cache, now->meta.ns);
        struct slice_list *slices = dict_get(&space->naming, now->entries[i].pod);
        if (!slices) {
            slices = xcalloc(1, sizeof *slices);
            dict_put(&space->naming, now->entries[i].pod, slices);
        }
        if (!slices->count || slices->items[slices->count - 1] != now) {
            slices->items = xgrow(slices->items, slices->count, sizeof(void *));
            slices->items[slices->count++] = now;
        }
    }
}

bool
node_cache_load(struct node_cache *cache, json_object *object)
{
    const char *kind = js_string(object, "kind");
    const struct view_class *view_class = str_eq(kind, "Pod")             ? &pod_view
                                          : str_eq(kind, "Service")       ? &service_view
                                          : str_eq(kind, "EndpointSlice") ? &slice_view
                                          : str_eq(kind, "Namespace")     ? &namespace_view
                                                                          : NULL;
    if (!view_class) {
        return false;
    }

    struct loaded *loaded = xmalloc(sizeof *loaded);
    *loaded = (struct loaded){view_class, view_class->parse(object)};
    AUTO_FREE char *key = xasprintf("%s %s", kind, ((const struct meta *) loaded->view)->key);
    struct loaded *replaced = dict_put(&cache->loaded, key, loaded);
    const void *old = replaced ? replaced->view : NULL;
    if (view_class == &pod_view) {
        node_cache_set_pod(cache, old, loaded->view);
    } else if (view_class == &service_view) {
        node_cache_set_service(cache, old, loaded->view);
    } else if (view_class == &slice_view) {
        node_cache_set_slice(cache, old, loaded->view);
    } else {
        node_cache_set_namespace(cache, old, loaded->view);
    }
    destroy_loaded(replaced);
    return true;
}

const struct pod *
node_cache_pod(const struct node_cache *cache, const char *key)
{
    return dict_get(&cache->pods, key);
}

const struct service *
node_cache_service(const struct node_cache *cache, const char *ns, const char *name)
{
    return dict_get(node_cache_services_in(cache, ns), name);
}

const struct namespace_info *
node_cache_namespace(const struct node_cache *cache, const char *name)
{
    return dict_get(&cache->namespaces, name);
}

const struct dict *
node_cache_pods(const struct node_cache *cache)
{
    return &cache->pods;
}

static int
compare_age(const void *a, const void *b)
{
    return meta_compare_age(*(const struct meta *const *) a, *(const struct meta *const *) b);
}

const struct pod **
node_cache_pods_by_age(const struct node_cache *cache)
{
    const struct pod **pods = xcalloc(dict_count(&cache->pods) + 1, sizeof(void *));
    size_t count = 0;
    DICT_FOR_EACH (entry, &cache->pods) {
        pods[count++] = entry->value;
    }
    qsort(pods, count, sizeof(void *), compare_age);
    return pods;
}

const struct dict *
node_cache_pods_in(const struct node_cache *cache, const char *ns)
{
    return &find_space(cache, ns)->pods;
}

const struct dict *
node_cache_services_in(const struct node_cache *cache, const char *ns)
{
    return &find_space(cache, ns)->services;
}

struct slice_list
node_cache_slices_naming(const struct node_cache *cache, const struct pod *pod)
{
    const struct slice_list *slices =
        dict_get(&find_space(cache, pod->meta.ns)->naming, pod->meta.name);
    return slices ? *slices : (struct slice_list){0};
}

void
node_cache_services_selecting(const struct node_cache *cache, const struct pod *pod,
                              struct dict *found)
{
    const struct space *space = find_space(cache, pod->meta.ns);
    DICT_FOR_EACH (entry, &space->crowded) {
        const struct service *service = entry->value;
        if (strmap_contains(&pod->meta.labels, &service->selector)) {
            dict_put(found, entry->key, entry->value);
        }
    }
    for (size_t i = 0; i < pod->meta.labels.count; i++) {
        AUTO_FREE char *key = pair_key(&pod->meta.labels.pairs[i]);
        for (const struct selecting *link = dict_get(&space->selecting, key); link;
             link = link->next) {
            if (strmap_contains(&pod->meta.labels, &link->service->selector)) {
                dict_put(found, link->service->meta.name, (void *) link->service);
            }
        }
    }
}
