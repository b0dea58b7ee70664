#include "consul/registration/budget.h"

#include <string.h>

#include "k8s/util/text.h"

#define MOST_SERVICES 1000
#define MOST_COMPARISONS 1000000
#define MOST_TAGS 1000
#define MOST_UPSTREAMS 1000

/* Even with every byte escaped, Consul's list of one instance stays within what js_parse() takes.
 */
#define MOST_POD_BYTES ((size_t) 512 << 10)

/* What an instance and each of its parts count for, beyond their text: about their size in JSON. */
#define BUDGET_PER_INSTANCE 1024
#define BUDGET_PER_ITEM 16
#define BUDGET_PER_UPSTREAM 128

#define UPSTREAMS_KEY CONSUL_KEY("connect-service-upstreams")

static size_t
length_of(const char *string)
{
    return string ? strlen(string) : 0;
}

static size_t
ports_of(const struct containers *containers)
{
    size_t count = containers->count;
    for (size_t i = 0; i < containers->count; i++) {
        count += containers->items[i].n_ports;
    }
    return count;
}

static bool
few_comparisons(const struct pod *pod, uint64_t count, struct problems *problems)
{
    if (count > MOST_COMPARISONS && problems) {
        problems_file(problems, pod_ref(pod), REASON_OVER_BUDGET,
                      "matching its containers and ports with its Services, upstreams and probes "
                      "takes more than the limit of %d comparisons",
                      MOST_COMPARISONS);
    }
    return count <= MOST_COMPARISONS;
}

bool
budget_allows_endpoints(const struct node_cache *cache, const struct pod *pod,
                        struct problems *problems)
{
    uint64_t comparisons = 0, own_ports = ports_of(&pod->containers);
    struct dict services = {0};
    node_cache_services_selecting(cache, pod, &services);
    DICT_FOR_EACH (entry, &services) {
        const struct service *service = entry->value;
        for (size_t i = 0; i < service->n_ports; i++) {
            comparisons +=
                service->ports[i].target.name || service->ports[i].port.name[0] ? own_ports : 1;
        }
    }
    struct slice_list slices = node_cache_slices_naming(cache, pod);
    for (size_t n = 0; n < slices.count; n++) {
        const struct slice *slice = slices.items[n];
        const struct service *service = node_cache_service(cache, pod->meta.ns, slice->service);
        for (size_t i = 0; service && i < slice->n_entries; i++) {
            bool names_it = str_eq(slice->entries[i].pod, pod->meta.name);
            comparisons += names_it ? service->n_ports * slice->n_ports + dict_count(&services) : 1;
        }
        if (service) {
            dict_put(&services, service->meta.name, NULL);
        }
    }
    size_t count = dict_count(&services);
    dict_clear(&services, NULL);

    if (count > MOST_SERVICES && problems) {
        problems_file(problems, pod_ref(pod), REASON_OVER_BUDGET,
                      "%zu Services select it, and the limit is %d", count, MOST_SERVICES);
    }
    return count <= MOST_SERVICES && few_comparisons(pod, comparisons, problems);
}

size_t
budget_count(const char *list, size_t most)
{
    size_t count = 0;
    for (const char *p = list; p && *p && count <= most; p = p ? p + 1 : NULL) {
        p = strchr(p, ',');
        count++;
    }
    return count;
}

/* What one object's annotations add to each instance. */
struct demand {
    size_t bytes; /* Of both a service and its proxy. */
    size_t upstreams, upstream_bytes;
    bool over;
};

/* Each entry may become the pod's name. */
static size_t
bytes_of(const char *value, size_t entries, const struct pod *pod)
{
    return strlen(value) +
           entries * (BUDGET_PER_ITEM + (strchr(value, '$') ? strlen(pod->meta.name) : 0));
}

static struct demand
demand_of(const struct meta *object, const char *kind, const struct pod *pod,
          struct problems *problems)
{
    enum pod_role role = registration_role(pod);
    struct demand demand = {0};
    for (size_t i = 0; i < object->annotations.count; i++) {
        const struct strpair *pair = &object->annotations.pairs[i];
        const char *key = str_after(pair->key, CONSUL_KEY(""));
        size_t most = 0;
        if (str_eq(key, "connect-service") || str_eq(key, "connect-service-port")) {
            most = role == ROLE_PLAIN ? 0 : BUDGET_POD_INSTANCES;
        } else if (role == ROLE_LEGACY) {
            continue;
        } else if (str_starts(key, "service-meta-")) {
            demand.bytes += strlen(key) + bytes_of(pair->value, 1, pod);
        } else if (str_eq(key, "service-tags") ||
                   (role == ROLE_MESH && str_eq(key, "connect-service-tags"))) {
            most = MOST_TAGS;
            demand.bytes += bytes_of(pair->value, budget_count(pair->value, most), pod);
        } else if (role == ROLE_MESH && str_eq(pair->key, UPSTREAMS_KEY)) {
            most = MOST_UPSTREAMS;
            demand.upstreams = budget_count(pair->value, most);
            demand.upstream_bytes = strlen(pair->value) + demand.upstreams * BUDGET_PER_UPSTREAM;
        }
        if (most && budget_count(pair->value, most) > most) {
            problems_file(problems, meta_ref(object, "v1", kind), REASON_OVER_BUDGET,
                          "%s lists more than the limit of %zu", pair->key, most);
            demand.over = true;
        }
    }
    return demand;
}

static size_t
probe_bytes(const struct containers *containers)
{
    size_t bytes = 0;
    for (size_t i = 0; i < containers->count; i++) {
        for (size_t kind = 0; kind < N_PROBES; kind++) {
            const char *path = containers->items[i].probes[kind].path;
            bytes += path ? strlen(path) + BUDGET_PER_UPSTREAM : 0;
        }
    }
    return bytes;
}

/* 'count' Services ask for instances, and add 'bytes' of their own. */
static bool
pod_fits(const struct pod *pod, size_t count, size_t bytes, struct problems *problems)
{
    struct demand own = demand_of(&pod->meta, "Pod", pod, problems);
    if (own.over) {
        return false;
    }
    size_t with_upstreams = count;
    uint64_t comparisons = 0;
    if (registration_role(pod) != ROLE_PLAIN) {
        size_t names =
            budget_count(strmap_get(&pod->meta.annotations, CONSUL_KEY("connect-service")), 1);
        count = names == 1 ? 1 : count;
        with_upstreams = names ? 1 : count;
        bytes += count * (BUDGET_PER_INSTANCE + own.bytes + probe_bytes(&pod->containers));
        comparisons = (with_upstreams * own.upstreams + count * ports_of(&pod->original)) *
                      (uint64_t) ports_of(&pod->containers);
    }
    bytes += count * (BUDGET_PER_INSTANCE + own.bytes) + with_upstreams * own.upstream_bytes;

    if (count > BUDGET_POD_INSTANCES) {
        problems_file(problems, pod_ref(pod), REASON_OVER_BUDGET,
                      "its Services ask for %zu instances, and the limit for one pod is %d", count,
                      BUDGET_POD_INSTANCES);
    } else if (bytes > MOST_POD_BYTES) {
        problems_file(
            problems, pod_ref(pod), REASON_OVER_BUDGET,
            "its instances would take %zu KiB, and the limit for one pod is %zu KiB; give "
            "it fewer Services, upstreams, tags or Meta",
            bytes >> 10, MOST_POD_BYTES >> 10);
    } else {
        return few_comparisons(pod, comparisons, problems);
    }
    return false;
}

/* A Service that is over a limit by itself fails alone; a pod that is fails with all of them. */
void
budget_check_registrations(const struct registration_input *input,
                           const enum service_choice *choices, struct problems *problems,
                           struct strlist *failed)
{
    const struct pod *pod = input->pod;
    AUTO_STRLIST struct strlist fitting = {0};
    size_t bytes = 0;
    for (size_t i = 0; i < input->endpoints->count; i++) {
        const struct service *service = input->endpoints->items[i].service;
        if (choices[i] != SERVICE_CHOSEN) {
            continue;
        }
        struct demand demand = {0};
        if (registration_role(pod) == ROLE_PLAIN &&
            fitting.count + failed->count <= BUDGET_POD_INSTANCES) {
            demand = demand_of(&service->meta, "Service", pod, problems);
            demand.bytes += service->n_ports * BUDGET_PER_ITEM;
        }
        strlist_add(demand.over ? failed : &fitting, service->meta.name);
        bytes += demand.over ? 0 : demand.bytes;
    }
    if (fitting.count && !pod_fits(pod, fitting.count + failed->count, bytes, problems)) {
        strlist_extend(failed, &fitting);
    }
}

size_t
budget_size_of(const struct definition *definition)
{
    size_t bytes = BUDGET_PER_INSTANCE;
    for (size_t i = 0; i < definition->tags.count; i++) {
        bytes += strlen(definition->tags.items[i]) + BUDGET_PER_ITEM;
    }
    for (size_t i = 0; i < definition->n_meta; i++) {
        bytes += strlen(definition->meta[i].key) + strlen(definition->meta[i].value);
    }
    const struct sidecar *sidecar = definition->sidecar;
    for (size_t i = 0; sidecar && i < sidecar->n_upstreams; i++) {
        const struct upstream *upstream = &sidecar->upstreams[i];
        bytes += BUDGET_PER_UPSTREAM + length_of(upstream->name) + length_of(upstream->ns) +
                 length_of(upstream->partition) + length_of(upstream->peer) +
                 length_of(upstream->datacenter);
    }
    for (size_t i = 0; sidecar && i < sidecar->n_paths; i++) {
        bytes += BUDGET_PER_UPSTREAM + strlen(sidecar->paths[i].path);
    }
    return bytes;
}
