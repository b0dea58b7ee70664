/* This follows the rules by which consul/registration/ names a mesh pod's instances. */
#include "consul/routes/census.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "consul/registration/registration.h"
#include "consul/routes/inputs.h"
#include "consul/routes/pod-filter.h"
#include "k8s/objects/workload.h"
#include "k8s/util/text.h"

/* Pods or Services that are looked at, and bytes of filters, for all the answers together. */
#define MAX_STEPS 500000
#define EXCESS "matching a namespace's backends with its pods may take at most 500,000 steps"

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

    struct census_answer held; /* For census_follow(). */
    uint64_t held_for;         /* The hash of the stored backend; 0 if it is out of date. */
};

struct census {
    char *ns;
    const struct dict *pods, *unreadable, *services;
    struct dict entries; /* A list for each Service, by name. */
    uint64_t revision;
    size_t steps;

    /* These borrow views, and are made when needed. */
    bool has_index, has_services;
    struct dict by_label, by_name; /* struct pod_list, by "key=value" and by lower-case name. */
    struct dict own_services;
    struct strlist unknown; /* The names of the pods that have no view; "" for any number more. */
};

struct census *
census_create(const char *ns, const struct dict *pods, const struct dict *unreadable,
              const struct dict *services)
{
    struct census *census = xmalloc(sizeof *census);
    *census = (struct census){.ns = xstrdup(ns),
                              .pods = pods,
                              .unreadable = unreadable,
                              .services = services,
                              .revision = 1};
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
    strlist_clear(&census->unknown);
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
    *answer = (struct census_answer){0};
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
            answer_clear(&entry->held);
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
ensure_index(struct census *census)
{
    if (census->has_index) {
        return;
    }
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
    DICT_FOR_EACH (item, census->unreadable) {
        const char *slash = strchr(item->key, '/');
        if (!dict_has(census->pods, item->key)) {
            strlist_add(&census->unknown, slash ? slash + 1 : "");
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
is_registered(struct census *census, const struct backend_pod *pod)
{
    return pod->self_registers || find_registrar(census, pod);
}

static bool
any_is_registered(struct census *census, const struct pod_list *pods)
{
    for (size_t i = 0; i < pods->count; i++) {
        if (is_registered(census, pods->items[i])) {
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

/* A ReplicaSet that is selected whole goes by its pods' common stem, so that the filter is short
 * and holds for the pods to come. */
static void
add_patterns(struct dict *patterns, const struct pod_list *pods, const struct pod_list *others)
{
    struct dict mixed = {0};
    for (size_t i = 0; i < others->count; i++) {
        AUTO_FREE char *siblings = pod_filter_siblings(others->items[i]->meta.name);
        dict_put(&mixed, siblings, NULL);
    }
    for (size_t i = 0; i < pods->count; i++) {
        AUTO_FREE char *pattern = pod_filter_siblings(pods->items[i]->meta.name);
        if (!pods->items[i]->generated || dict_has(&mixed, pattern)) {
            xreplace(&pattern, pod_filter_exact(pods->items[i]->meta.name));
        }
        dict_put(patterns, pattern, NULL);
    }
    dict_clear(&mixed, NULL);
}

static void
drop_patterns_of(struct dict *patterns, const struct pod_list *pods)
{
    for (size_t i = 0; i < pods->count; i++) {
        for (const char *found; (found = pod_filter_find(patterns, pods->items[i]->meta.name));) {
            dict_remove(patterns, found);
        }
    }
}

/* Adds those of a stored filter's patterns that may stand for an unknown pod, and for none of the
 * known ones, of which we know better. */
static void
add_unknown_patterns(struct census *census, struct dict *patterns, const char *stored,
                     const struct pod_list *pods, const struct pod_list *others)
{
    struct dict old = {0};
    pod_filter_parse(stored, census->ns, &old);
    drop_patterns_of(&old, pods);
    drop_patterns_of(&old, others);
    for (size_t i = 0; i < census->unknown.count; i++, census->steps++) {
        const char *found = pod_filter_find(&old, census->unknown.items[i]);
        if (found) {
            dict_put(patterns, found, NULL);
        }
    }
    if (strlist_has(&census->unknown, "")) {
        DICT_FOR_EACH (pattern, &old) {
            dict_put(patterns, pattern->key, NULL);
        }
    }
    dict_clear(&old, NULL);
}

/* Clears the patterns. */
static char *
finish_filter(struct census *census, struct dict *patterns)
{
    char *filter = pod_filter_format(census->ns, patterns);
    census->steps += strlen(filter);
    dict_clear(patterns, NULL);
    return filter;
}

/* Returns NULL if the name alone leads to just these pods.  'stored' is NULL, or the filter in
 * force while some pods are unknown. */
static char *
make_filter(struct census *census, const struct service *service, const char *name,
            const struct pod_list *pods, const char *stored)
{
    struct pod_list others = find_others(census, name, &service->selector);
    const char *hash = str_or(strmap_get(&service->selector, ROLLOUT_HASH_LABEL), NULL);
    bool by_hash =
        hash && count_with_hash(pods, hash) == pods->count && !count_with_hash(&others, hash);

    /* A Rollout's next version is sure to come, and must not get requests before we notice it. */
    bool expects_others = by_hash && strcasecmp(name, service_consul_name(service)) != 0;
    char *filter = NULL;
    if (stored || expects_others || any_is_registered(census, &others)) {
        struct dict patterns = {0};
        add_patterns(&patterns, pods, &others);
        if (stored) {
            add_unknown_patterns(census, &patterns, stored, pods, &others);
        }
        filter = finish_filter(census, &patterns);
    }
    free(others.items);
    return filter;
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

static void
add_target(struct census_answer *answer, const char *name, char *filter, size_t weight)
{
    answer->targets = xgrow(answer->targets, answer->count, sizeof *answer->targets);
    answer->targets[answer->count++] = (struct census_target){xstrdup(name), filter, weight};
}

static const char *
stored_filter(const struct stored_backend *stored, const char *name)
{
    for (size_t i = 0; stored && i < stored->count; i++) {
        if (strcasecmp(stored->targets[i].name, name) == 0) {
            return stored->targets[i].filter;
        }
    }
    return NULL;
}

/* Requests are spread evenly over the ready pods, so names without one count only if all are so. */
static void
add_targets(struct census *census, struct census_answer *answer, const struct service *service,
            const struct dict *groups, const struct stored_backend *stored)
{
    AUTO_STRLIST struct strlist names = {0};
    dict_keys(groups, &names);
    for (size_t i = 0; i < names.count && answer->count < CENSUS_MAX_TARGETS; i++) {
        const char *name = names.items[i];
        const struct pod_list *pods = dict_get(groups, name);
        size_t weight = answer->any_ready ? count_ready(pods, service) : 1;
        if (weight) {
            add_target(answer, name,
                       make_filter(census, service, name, pods, stored_filter(stored, name)),
                       weight);
        }
    }
}

static bool
has_selector(const struct service *service)
{
    return !service->external_name && service->selector.count;
}

/* 'stored' is NULL unless some pods are unknown. */
static struct census_answer
make_answer(struct census *census, const struct service *service, const struct service_port *port,
            const struct stored_backend *stored)
{
    struct pod_list pods =
        has_selector(service) ? select_pods(census, &service->selector) : (struct pod_list){0};
    struct dict groups = {0};
    bool port_known = false, port_served = false, some_ready = false;
    for (size_t i = 0; i < pods.count; i++) {
        const struct backend_pod *pod = pods.items[i];
        some_ready |= pod->ready || service->publish_not_ready;
        if (pod->in_mesh) {
            int target = port ? backend_pod_target(pod, port) : 0;
            size_t index = choose_name(pod, service, target);
            file_under(&groups, name_of(census, pod, service, index), pod);
            port_known |= port && pod->ports[index];
            port_served |= !pod->ports[index] || pod->ports[index] == target;
        }
    }
    struct census_answer answer = {.outside_mesh = pods.count && !dict_count(&groups),
                                   .ready_outside = some_ready && !dict_count(&groups),
                                   .port_not_served = port_known && !port_served,
                                   .any_ready = count_ready(&pods, service) > 0};
    add_targets(census, &answer, service, &groups, stored);
    if (!pods.count && has_selector(service)) {
        struct pod_list others =
            find_others(census, service_consul_name(service), &service->selector);
        answer.falls_to_others = others.count > 0;
        free(others.items);
    }
    dict_clear(&groups, list_destroy);
    free(pods.items);
    return answer;
}

static struct census_entry *
find_entry(struct census *census, const struct service *service, const struct service_port *port)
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
    entry->asked = true;
    return entry;
}

/* Takes 'made' over.  Past the limit it may be wrong, and the old one stays. */
static bool
replace_answer(const struct census *census, struct census_answer *answer, struct census_answer made)
{
    bool fits = census->steps <= MAX_STEPS;
    answer_clear(fits ? answer : &made);
    if (fits) {
        *answer = made;
    }
    return fits;
}

static struct census_entry *
renew(struct census *census, const struct service *service, const struct service_port *port)
{
    struct census_entry *entry = find_entry(census, service, port);
    if (entry->revision != census->revision) {
        ensure_index(census);
        if (census->steps <= MAX_STEPS) {
            replace_answer(census, &entry->answer, make_answer(census, service, port, NULL));
        }
        entry->revision = census->revision;
        entry->held_for = 0;
        entry->answer.excess = census->steps > MAX_STEPS ? EXCESS : NULL;
    }
    return entry;
}

const struct census_answer *
census_ask(struct census *census, const struct service *service, const struct service_port *port)
{
    return &renew(census, service, port)->answer;
}

/* Holding. */

static bool
may_have_unknown(const struct census *census, const struct stored_target *target,
                 const struct dict *patterns)
{
    for (size_t i = 0; i < census->unknown.count; i++) {
        const char *name = census->unknown.items[i];
        if (!target->filter || !*name || pod_filter_find(patterns, name)) {
            return true;
        }
    }
    return false;
}

/* A pod with several names has a different application behind each. */
static bool
serves_port_as(const struct backend_pod *pod, const struct service *service,
               const struct service_port *port, const char *name)
{
    return pod->names.count < 2 ||
           strcasecmp(pod->names.items[choose_name(pod, service,
                                                   port ? backend_pod_target(pod, port) : 0)],
                      name) == 0;
}

/* Adds the target to the answer if it has, or may have, a ready pod.  A whole name is narrowed to
 * the pods that it has now, so that a version that comes during the hold gets none of the share.
 * Returns true if the target is that of another of the Service's ports. */
static bool
hold_target(struct census *census, struct census_answer *answer, const struct service *service,
            const struct service_port *port, const struct stored_target *target)
{
    struct dict patterns = {0};
    if (target->filter) {
        pod_filter_parse(target->filter, census->ns, &patterns);
    }
    struct pod_list others = find_others(census, target->name, &service->selector);
    size_t ready = 0, for_other_ports = 0;
    for (size_t i = 0; i < others.count; i++) {
        const struct backend_pod *pod = others.items[i];
        bool serves = serves_port_as(pod, service, port, target->name);
        for_other_ports += !serves;
        ready += serves && (pod->ready || service->publish_not_ready) &&
                 (!target->filter || pod_filter_find(&patterns, pod->meta.name)) &&
                 is_registered(census, pod);
    }
    bool is_anothers = for_other_ports && !ready;
    bool in_doubt = !is_anothers && may_have_unknown(census, target, &patterns);
    census->steps += dict_count(&patterns) + census->unknown.count;

    char *filter = ready || in_doubt ? xstrdup_or_null(target->filter) : NULL;
    if (ready && !filter && !in_doubt && target->may_narrow) {
        struct pod_list selected = select_pods(census, &service->selector);
        add_patterns(&patterns, &others, &selected);
        filter = finish_filter(census, &patterns);
        free(selected.items);
    }
    if (ready || in_doubt) {
        add_target(answer, target->name, filter, MAX(ready, 1));
    }
    answer->any_ready |= ready > 0;
    dict_clear(&patterns, NULL);
    free(others.items);
    return is_anothers;
}

static bool
is_served(const struct census_answer *answer)
{
    return answer->any_ready || answer->ready_outside;
}

static struct census_answer
make_held(struct census *census, const struct service *service, const struct service_port *port,
          const struct census_answer *plain, const struct stored_backend *stored)
{
    struct census_answer held = {.port_not_served = plain->port_not_served};
    bool any_anothers = false;
    for (size_t i = 0; !is_served(plain) && i < stored->count && held.count < CENSUS_MAX_TARGETS;
         i++) {
        any_anothers |= hold_target(census, &held, service, port, &stored->targets[i]);
    }
    if (any_anothers && !held.count) {
        /* A port that leads to the Service's own name has left no mark. */
        AUTO_FREE char *own = xstrdup(service_consul_name(service));
        hold_target(census, &held, service, port, &(struct stored_target){.name = own});
    }
    held.selector_pending = held.any_ready;
    if (census->unknown.count && !held.count) {
        held = make_answer(census, service, port, stored);
    }
    held.pods_unreadable = census->unknown.count > 0;
    return held;
}

const struct census_answer *
census_follow(struct census *census, const struct service *service, const struct service_port *port,
              struct stored *all)
{
    struct census_entry *entry = renew(census, service, port);
    const struct census_answer *plain = &entry->answer;
    bool has_pods = dict_count(census->pods) > 0, has_unknown = dict_count(census->unreadable) > 0;
    if (!has_selector(service) || (!has_unknown && (is_served(plain) || !has_pods))) {
        return plain;
    }

    /* With no target it leads to its own name anyway. */
    const struct stored_backend *stored = stored_find(all, service, plain->count > 0);
    if (entry->held_for != stored->hash) {
        ensure_index(census);
        bool fits =
            census->steps <= MAX_STEPS &&
            replace_answer(census, &entry->held, make_held(census, service, port, plain, stored));
        if (!fits) {
            answer_clear(&entry->held);
            for (size_t i = 0; i < MIN(stored->count, CENSUS_MAX_TARGETS); i++) {
                const struct stored_target *target = &stored->targets[i];
                add_target(&entry->held, target->name, xstrdup_or_null(target->filter), 1);
            }
            entry->held.excess = EXCESS;
        }
        entry->held_for = stored->hash;
    }
    return entry->held.count || entry->held.pods_unreadable ? &entry->held : plain;
}
