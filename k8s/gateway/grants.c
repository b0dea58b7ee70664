#include "k8s/gateway/grants.h"

#include <stdlib.h>

#include "k8s/util/text.h"

struct grant_list {
    const struct grant **items;
    size_t count;
};

/* What one namespace opens to another.  It is worked out once, or grants would multiply with
 * backends. */
struct opening {
    bool all;
    struct dict services;
};

struct grant_index {
    struct dict by_namespace; /* struct grant_list */
    struct dict openings;
};

struct grant_index *
grant_index_create(void)
{
    return xcalloc(1, sizeof(struct grant_index));
}

static void
list_destroy(void *list)
{
    free(((struct grant_list *) list)->items);
    free(list);
}

static void
opening_destroy(void *opening)
{
    dict_clear(&((struct opening *) opening)->services, NULL);
    free(opening);
}

void
grant_index_destroy(struct grant_index *index)
{
    if (index) {
        dict_clear(&index->by_namespace, list_destroy);
        dict_clear(&index->openings, opening_destroy);
        free(index);
    }
}

void
grant_index_add(struct grant_index *index, const struct dict *grants)
{
    DICT_FOR_EACH (item, grants) {
        const struct grant *grant = item->value;
        struct grant_list *list = dict_get(&index->by_namespace, grant->meta.ns);
        if (!list) {
            list = xcalloc(1, sizeof *list);
            dict_put(&index->by_namespace, grant->meta.ns, list);
        }
        list->items = xgrow(list->items, list->count, sizeof(const struct grant *));
        list->items[list->count++] = grant;
    }
}

static struct opening *
make_opening(const struct grant_list *list, const char *route_ns)
{
    struct opening *opening = xcalloc(1, sizeof *opening);
    for (size_t i = 0; i < list->count; i++) {
        const struct grant *grant = list->items[i];
        if (strlist_has(&grant->namespaces, route_ns)) {
            opening->all |= grant->all_services;
            for (size_t j = 0; j < grant->services.count; j++) {
                dict_put(&opening->services, grant->services.items[j], NULL);
            }
        }
    }
    return opening;
}

bool
grant_index_permits(struct grant_index *index, const char *route_ns,
                    const struct backend_ref *backend)
{
    if (str_eq(route_ns, backend->ns)) {
        return true;
    }
    const struct grant_list *list = dict_get(&index->by_namespace, backend->ns);
    if (!list) {
        return false;
    }
    AUTO_FREE char *pair = object_key(route_ns, backend->ns);
    if (!dict_has(&index->openings, pair)) {
        dict_put(&index->openings, pair, make_opening(list, route_ns));
    }
    const struct opening *opening = dict_get(&index->openings, pair);
    return opening->all || dict_has(&opening->services, backend->name);
}
