#include "k8s/objects/endpoints.h"

#include <stdlib.h>
#include <string.h>

#include "k8s/util/text.h"

static struct endpoint *
add_endpoint(struct endpoints *endpoints, const struct service *service)
{
    endpoints->items = xgrow(endpoints->items, endpoints->count, sizeof *endpoints->items);
    struct endpoint *endpoint = &endpoints->items[endpoints->count++];
    endpoint->service = service;
    endpoint->ports = xcalloc(service->n_ports + 1, sizeof *endpoint->ports);
    return endpoint;
}

static void
add_selected(struct endpoints *endpoints, const struct service *service, const struct pod *pod)
{
    struct endpoint *endpoint = add_endpoint(endpoints, service);
    endpoint->ready =
        service->publish_not_ready || (pod->ready_but_for_gate && !pod->meta.deleting);
    for (size_t i = 0; i < service->n_ports; i++) {
        const struct service_port *port = &service->ports[i];
        endpoint->ports[i] =
            port->target.name
                ? containers_port(&pod->containers, port->target.name, port->port.protocol)
                : port->target.number;
    }
}

/* A pod may stand in several slices of one Service, each with some of its ports. */
static void
merge_entry(struct endpoints *endpoints, const struct service *service, const struct slice *slice,
            const struct slice_entry *entry)
{
    struct endpoint *endpoint = (struct endpoint *) endpoints_find(endpoints, service->meta.name);
    if (!endpoint) {
        endpoint = add_endpoint(endpoints, service);
    }
    endpoint->ready |= entry->ready;
    for (size_t i = 0; i < service->n_ports; i++) {
        for (size_t j = 0; !endpoint->ports[i] && j < slice->n_ports; j++) {
            if (str_eq(slice->ports[j].name, service->ports[i].port.name)) {
                endpoint->ports[i] = slice->ports[j].number;
            }
        }
    }
}

static int
compare_slices(const void *a, const void *b)
{
    return strcmp((*(const struct slice *const *) a)->meta.name,
                  (*(const struct slice *const *) b)->meta.name);
}

static void
add_listed(struct endpoints *endpoints, const struct node_cache *cache, const struct pod *pod)
{
    /* In name order, so that slices which disagree give the same answer after a restart. */
    struct slice_list slices = node_cache_slices_naming(cache, pod);
    if (!slices.count) {
        return;
    }
    AUTO_FREE const struct slice **sorted = xcalloc(slices.count, sizeof(void *));
    memcpy(sorted, slices.items, slices.count * sizeof(void *));
    qsort(sorted, slices.count, sizeof(void *), compare_slices);

    for (size_t i = 0; i < slices.count; i++) {
        const struct slice *slice = sorted[i];
        const struct service *service = node_cache_service(cache, pod->meta.ns, slice->service);
        if (!service || service->selector.count || service->external_name) {
            continue;
        }
        for (size_t j = 0; j < slice->n_entries; j++) {
            const struct slice_entry *entry = &slice->entries[j];
            if (str_eq(entry->pod, pod->meta.name) &&
                (!entry->uid || str_eq(entry->uid, pod->meta.uid))) {
                merge_entry(endpoints, service, slice, entry);
            }
        }
    }
}

static int
compare_endpoints(const void *left, const void *right)
{
    const struct endpoint *a = left, *b = right;
    return str_cmp(a->service->meta.name, b->service->meta.name);
}

struct endpoints
endpoints_of(const struct node_cache *cache, const struct pod *pod)
{
    struct endpoints endpoints = {0};
    if (!pod_is_addressable(pod)) {
        return endpoints;
    }

    struct dict selecting = {0};
    node_cache_services_selecting(cache, pod, &selecting);
    DICT_FOR_EACH (entry, &selecting) {
        const struct service *service = entry->value;
        if (!service->external_name) {
            add_selected(&endpoints, service, pod);
        }
    }
    dict_clear(&selecting, NULL);

    add_listed(&endpoints, cache, pod);
    if (endpoints.count) {
        qsort(endpoints.items, endpoints.count, sizeof *endpoints.items, compare_endpoints);
    }
    return endpoints;
}

const struct endpoint *
endpoints_find(const struct endpoints *endpoints, const char *service)
{
    for (size_t i = 0; i < endpoints->count; i++) {
        if (str_eq(endpoints->items[i].service->meta.name, service)) {
            return &endpoints->items[i];
        }
    }
    return NULL;
}

void
endpoints_clear(struct endpoints *endpoints)
{
    for (size_t i = 0; i < endpoints->count; i++) {
        free(endpoints->items[i].ports);
    }
    free(endpoints->items);
    *endpoints = (struct endpoints){0};
}
