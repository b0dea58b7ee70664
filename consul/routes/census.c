/* This follows the rules by which consul/registration/ names a mesh pod's instances.  Instances
 * carry no labels, so a subset is told by the pods' names.  A Rollout's hash would not do:
 * instances that consul-k8s has registered lack it. */
#include "consul/routes/census.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "consul/registration/registration.h"
#include "consul/routes/inputs.h"
#include "k8s/objects/workload.h"
#include "k8s/util/text.h"

/* Pods or Services that are looked at, and bytes of filters, for all the answers together. */
#define MAX_STEPS 500000
#define EXCESS "matching a namespace's backends with its pods may take at most 500,000 steps"

#define GENERATED_LENGTH 5

struct pod_list {
    const struct backend_pod **items;
    size_t count;
};

/* The answer for one port of one Service. */
struct census_entry {
    struct census_answer answer;
    struct census_entry *next;
    int port;
    uint64_t revision; /* That of the census when it was made. */
    bool asked;
    struct strmap proven; /* The last selector that selected a ready pod. */
};

struct census {
    char *ns;
    const struct dict *pods, *services;
    struct dict entries; /* A list for each Service, by name. */
    uint64_t revision;
    size_t steps;

    /* These borrow views, and are made when needed. */
    bool has_index, has_services;
    struct dict by_label, by_name; /* struct pod_list, by "key=value" and by lower-case name. */
    struct dict own_services;
};

struct census *
census_create(const char *ns, const struct dict *pods, const struct dict *services)
{
    struct census *census = xmalloc(sizeof *census);
    *census = (struct census){.ns = xstrdup(ns), .pods = pods, .services = services, .revision = 1};
    return census;
}

static void
list_destroy(void *list)
{
    free(((struct pod_list *) list)->items);
    free(list);
}

static void
drop_index(struct census *census)
{
    dict_clear(&census->by_label, list_destroy);
    dict_clear(&census->by_name, list_destroy);
    dict_clear(&census->own_services, NULL);
    census->has_index = census->has_services = false;
}

void
census_note_change(struct census *census, bool matters)
{
    drop_index(census);
    if (matters) {
        census->revision++;
        census->steps = 0;
    }
}

static void
answer_clear(struct census_answer *answer)
{
    for (size_t i = 0; i < answer->count; i++) {
        free(answer->targets[i].name);
        free(answer->targets[i].filter);
    }
    free(answer->targets);
}

/* Returns what is left of the list. */
static struct census_entry *
prune(struct census_entry *list, bool all)
{
    struct census_entry *kept = NULL;
    for (struct census_entry *entry = list, *next; entry; entry = next) {
        next = entry->next;
        if (entry->asked && !all) {
            entry->asked = false;
            entry->next = kept;
            kept = entry;
        } else {
            answer_clear(&entry->answer);
            strmap_clear(&entry->proven);
            free(entry);
        }
    }
    return kept;
}

void
census_end_round(struct census *census)
{
    size_t before = dict_count(&census->entries);
    DICT_FOR_EACH (item, &census->entries) {
        item->value = prune(item->value, false);
        if (!item->value) {
            dict_remove(&census->entries, item->key);
        }
    }
    census_note_change(census, census->steps > MAX_STEPS && dict_count(&census->entries) < before);
}

void
census_destroy(struct census *census)
{
    if (census) {
        DICT_FOR_EACH (item, &census->entries) {
            prune(item->value, true);
        }
        dict_clear(&census->entries, NULL);
        drop_index(census);
        free(census->ns);
        free(census);
    }
}

/* Finding pods. */

static void
list_add(struct pod_list *list, const struct backend_pod *pod)
{
    list->items = xgrow(list->items, list->count, sizeof(const struct backend_pod *));
    list->items[list->count++] = pod;
}

static void
file_under(struct dict *lists, const char *key, const struct backend_pod *pod)
{
    struct pod_list *list = dict_get(lists, key);
    if (!list) {
        list = xcalloc(1, sizeof *list);
        dict_put(lists, key, list);
    }
    if (!list->count || list->items[list->count - 1] != pod) {
        list_add(list, pod);
    }
}

static const char *
label_key(struct text *buffer, const struct strpair *label)
{
    text_clear(buffer);
    text_puts(buffer, label->key);
    text_putc(buffer, '=');
    text_puts(buffer, label->value);
    return text_cstr(buffer);
}

static void
make_index(struct census *census)
{
    AUTO_TEXT struct text key = {0};
    DICT_FOR_EACH (item, census->pods) {
        const struct backend_pod *pod = item->value;
        for (size_t i = 0; !pod->finished && i < pod->meta.labels.count; i++) {
            file_under(&census->by_label, label_key(&key, &pod->meta.labels.pairs[i]), pod);
        }
        for (size_t i = 0; !pod->finished && i < pod->names.count; i++) {
            AUTO_FREE char *lower = str_lower(xstrdup(pod->names.items[i]));
            file_under(&census->by_name, lower, pod);
        }
    }
    census->has_index = true;
}

static bool
selects(const struct strmap *selector, const struct backend_pod *pod)
{
    return selector->count && strmap_contains(&pod->meta.labels, selector);
}

/* The caller frees the array. */
static struct pod_list
select_pods(struct census *census, const struct strmap *selector)
{
    AUTO_TEXT struct text key = {0};
    struct pod_list selected = {0};
    const struct pod_list *fewest = NULL;
    for (size_t i = 0; i < selector->count; i++) {
        const struct pod_list *list =
            dict_get(&census->by_label, label_key(&key, &selector->pairs[i]));
        if (!list) {
            return selected;
        }
        fewest = fewest && fewest->count < list->count ? fewest : list;
    }
    for (size_t i = 0; fewest && i < fewest->count; i++, census->steps++) {
        if (selects(selector, fewest->items[i])) {
            list_add(&selected, fewest->items[i]);
        }
    }
    return selected;
}

/* Naming them. */

static bool
is_wanted(const struct service *service, const struct backend_pod *pod)
{
    return !service->external_name && !registration_ignores(service) &&
           (!pod->only || str_eq(pod->only, service->meta.name));
}

/* The first Service, by name, for which the pod is registered; or NULL. */
static const struct service *
find_registrar(struct census *census, const struct backend_pod *pod)
{
    for (const struct dict_entry *item = census->has_services ? NULL : dict_first(census->services);
         item; item = dict_next(item)) {
        const struct service *service = item->value;
        if (str_eq(service->meta.ns, census->ns)) {
            dict_put(&census->own_services, service->meta.name, item->value);
        }
    }
    census->has_services = true;

    const struct service *first = NULL;
    DICT_FOR_EACH (item, &census->own_services) {
        const struct service *service = item->value;
        if (++census->steps > MAX_STEPS) {
            break;
        } else if (selects(&service->selector, pod) && is_wanted(service, pod) &&
                   (!first || strcmp(service->meta.name, first->meta.name) < 0)) {
            first = service;
        }
    }
    return first;
}

/* Which of the pod's names a request to this port is meant for. */
static size_t
choose_name(const struct backend_pod *pod, const struct service *service, int target)
{
    size_t by_name = 0, by_port = SIZE_MAX;
    for (size_t i = pod->names.count; i--;) {
        by_name = str_eq(pod->names.items[i], service->meta.name) ? i : by_name;
        by_port = target && pod->ports[i] == target ? i : by_port;
    }
    return by_port == SIZE_MAX || pod->ports[by_name] == target ? by_name : by_port;
}

/* The Consul name under which this Service finds a mesh pod. */
static const char *
name_of(struct census *census, const struct backend_pod *pod, const struct service *service,
        size_t index)
{
    if (pod->names.count) {
        return pod->names.items[index];
    }
    const struct service *registrar = is_wanted(service, pod) ? NULL : find_registrar(census, pod);
    return (registrar ? registrar : service)->meta.name;
}

/* The pods that are registered under a name, but that the selector does not select.  The caller
 * frees the array. */
static struct pod_list
find_others(struct census *census, const char *name, const struct strmap *selector)
{
    struct pod_list others = {0};
    AUTO_FREE char *lower = str_lower(xstrdup(name));
    const struct pod_list *named = dict_get(&census->by_name, lower);
    for (size_t i = 0; named && i < named->count; i++, census->steps++) {
        if (!selects(selector, named->items[i])) {
            list_add(&others, named->items[i]);
        }
    }

    AUTO_FREE char *key = object_key(census->ns, lower);
    const struct service *namesake = dict_get(census->services, key);
    struct pod_list its =
        namesake ? select_pods(census, &namesake->selector) : (struct pod_list){0};
    for (size_t i = 0; i < its.count; i++) {
        const struct backend_pod *pod = its.items[i];
        if (pod->in_mesh && !pod->names.count && is_wanted(namesake, pod) &&
            !selects(selector, pod)) {
            list_add(&others, pod);
        }
    }
    free(its.items);
    return others;
}

/* A pod that no Service selects has no instance, whatever it calls itself. */
static bool
any_is_registered(struct census *census, const struct pod_list *pods)
{
    for (size_t i = 0; i < pods->count; i++) {
        if (pods->items[i]->self_registers || find_registrar(census, pods->items[i])) {
            return true;
        }
    }
    return false;
}

/* Telling them from the others. */

static size_t
count_with_hash(const struct pod_list *pods, const char *hash)
{
    size_t count = 0;
    for (size_t i = 0; i < pods->count; i++) {
        count += str_eq(pods->items[i]->rollout_hash, hash);
    }
    return count;
}

static char *
stem_of(const struct backend_pod *pod)
{
    size_t length = strlen(pod->meta.name);
    return xmemdup0(pod->meta.name, length - MIN(length, GENERATED_LENGTH));
}

/* A ReplicaSet that is selected whole goes by its pods' common stem, so that the filter is short
 * and holds for the pods to come. */
static void
put_names(struct text *filter, const struct pod_list *pods, const struct pod_list *others)
{
    struct dict mixed = {0};
    for (size_t i = 0; i < others->count; i++) {
        AUTO_FREE char *stem = stem_of(others->items[i]);
        dict_put(&mixed, stem, NULL);
    }
    AUTO_STRLIST struct strlist patterns = {0};
    for (size_t i = 0; i < pods->count; i++) {
        AUTO_FREE char *stem = stem_of(pods->items[i]);
        bool whole = pods->items[i]->generated && !dict_has(&mixed, stem);
        struct text pattern = {0};
        for (const char *p = whole ? stem : pods->items[i]->meta.name; *p; p++) {
            text_put(&pattern, *p == '.' ? "[.]" : p, *p == '.' ? 3 : 1);
        }
        if (whole) {
            text_format(&pattern, ".{%d}", GENERATED_LENGTH);
        }
        strlist_take(&patterns, text_steal(&pattern));
    }
    dict_clear(&mixed, NULL);
    strlist_sort_unique(&patterns);
    AUTO_FREE char *list = strlist_join(&patterns, "|");
    text_format(filter, "Service.Meta[\"pod-name\"] matches \"^(%s)$\"", list);
}

/* Returns NULL if the name alone leads to just these pods. */
static char *
make_filter(struct census *census, const struct service *service, const struct strmap *selector,
            const char *name, const struct pod_list *pods)
{
    struct pod_list others = find_others(census, name, selector);
    const char *hash = str_or(strmap_get(selector, ROLLOUT_HASH_LABEL), NULL);
    bool by_hash =
        hash && count_with_hash(pods, hash) == pods->count && !count_with_hash(&others, hash);

    /* A Rollout's next version is sure to come, and must not get requests before we notice it. */
    bool expects_others = by_hash && strcasecmp(name, service_consul_name(service)) != 0;
    struct text filter = {0};
    if (expects_others || any_is_registered(census, &others)) {
        text_format(&filter, "Service.Meta[\"k8s-namespace\"] == \"%s\" and ", census->ns);
        put_names(&filter, pods, &others);
    }
    free(others.items);
    census->steps += filter.length;
    return filter.data;
}

/* Answering. */

static size_t
count_ready(const struct pod_list *pods, const struct service *service)
{
    size_t count = 0;
    for (size_t i = 0; i < pods->count; i++) {
        count += pods->items[i]->in_mesh && (pods->items[i]->ready || service->publish_not_ready);
    }
    return count;
}

/* Requests are spread evenly over the ready pods, so names without one count only if all are so. */
static void
add_targets(struct census *census, struct census_answer *answer, const struct service *service,
            const struct strmap *selector, const struct dict *groups, bool any_ready)
{
    AUTO_STRLIST struct strlist names = {0};
    dict_keys(groups, &names);
    for (size_t i = 0; i < names.count && answer->count < CENSUS_MAX_TARGETS; i++) {
        const struct pod_list *pods = dict_get(groups, names.items[i]);
        size_t weight = any_ready ? count_ready(pods, service) : 1;
        if (weight) {
            answer->targets = xgrow(answer->targets, answer->count, sizeof *answer->targets);
            answer->targets[answer->count++] = (struct census_target){
                xstrdup(names.items[i]),
                make_filter(census, service, selector, names.items[i], pods), weight};
        }
    }
}

static struct census_answer
make_answer(struct census *census, const struct service *service, const struct service_port *port,
            const struct strmap *selector, const struct pod_list *pods)
{
    struct dict groups = {0};
    bool port_known = false, port_served = false;
    for (size_t i = 0; i < pods->count; i++) {
        const struct backend_pod *pod = pods->items[i];
        if (pod->in_mesh) {
            int target = port ? backend_pod_target(pod, port) : 0;
            size_t index = choose_name(pod, service, target);
            file_under(&groups, name_of(census, pod, service, index), pod);
            port_known |= port && pod->ports[index];
            port_served |= !pod->ports[index] || pod->ports[index] == target;
        }
    }
    struct census_answer answer = {.outside_mesh = pods->count && !dict_count(&groups),
                                   .port_not_served = port_known && !port_served};
    add_targets(census, &answer, service, selector, &groups, count_ready(pods, service) > 0);
    dict_clear(&groups, list_destroy);
    return answer;
}

static void
renew(struct census *census, struct census_entry *entry, const struct service *service,
      const struct service_port *port)
{
    static const struct strmap none;
    const struct strmap *selector = service->external_name ? &none : &service->selector;
    if (!census->has_index) {
        make_index(census);
    }
    struct pod_list pods = select_pods(census, selector);
    bool pending = false;
    if (count_ready(&pods, service)) {
        strmap_clear(&entry->proven);
        for (size_t i = 0; i < selector->count; i++) {
            strmap_set(&entry->proven, selector->pairs[i].key, selector->pairs[i].value);
        }
    } else if (selector->count) {
        struct pod_list before = select_pods(census, &entry->proven);
        pending = count_ready(&before, service) > 0;
        free(pending ? pods.items : before.items);
        pods = pending ? before : pods;
    }
    struct census_answer answer =
        make_answer(census, service, port, pending ? &entry->proven : selector, &pods);
    answer.selector_pending = pending;
    free(pods.items);

    answer_clear(census->steps > MAX_STEPS ? &answer : &entry->answer);
    if (census->steps <= MAX_STEPS) {
        entry->answer = answer;
    }
}

const struct census_answer *
census_ask(struct census *census, const struct service *service, const struct service_port *port)
{
    int number = port ? port->port.number : 0;
    struct census_entry *list = dict_get(&census->entries, service->meta.name), *entry = list;
    while (entry && entry->port != number) {
        entry = entry->next;
    }
    if (!entry) {
        entry = xmalloc(sizeof *entry);
        *entry = (struct census_entry){.next = list, .port = number};
        dict_put(&census->entries, service->meta.name, entry);
    }
    if (entry->revision != census->revision) {
        if (census->steps <= MAX_STEPS) {
            renew(census, entry, service, port);
        }
        entry->revision = census->revision;
        entry->answer.excess = census->steps > MAX_STEPS ? EXCESS : NULL;
    }
    entry->asked = true;
    return &entry->answer;
}
