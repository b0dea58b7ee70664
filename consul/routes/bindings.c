#include "consul/routes/bindings.h"

#include <stdlib.h>
#include <string.h>

#include "consul/routes/budget.h"
#include "k8s/gateway/grants.h"
#include "k8s/gateway/hostname.h"
#include "k8s/util/text.h"

#define MAX_FAULTS_TOLD 16

/* One version of a route, tried on one parent. */
struct trial {
    const struct httproute *route;
    struct finding accepted, rules;
    struct landings landings;
    struct render_size size;
    char *excess;
    bool is_charged;
};

struct applicant {
    struct binding binding;
    const struct parent_ref *ref;
    enum route_standing standing;
    const char *unknown; /* The key of a backend that it had, and that cannot be read; or NULL. */
    struct trial present, earlier; /* The second has a route only if we still know it. */
};

struct binder {
    const struct route_inputs *in;
    const struct finding *unsupported;
    struct route_budget *budget;
    struct grant_index *grants; /* Only if some cannot be read. */
    struct applicant *applicants;
    size_t count;
};

bool
bindings_parent_is_ours(const struct route_inputs *inputs, const struct parent_ref *ref)
{
    if (ref->is_service) {
        const struct namespace_info *ns = dict_get(inputs->namespaces, ref->ns);
        return ns && str_eq(strmap_get(&ns->meta.labels, ROUTES_LABEL), "true");
    }
    const struct gateway *gateway = dict_get(inputs->gateways, ref->key);
    const struct gateway_class *of =
        gateway ? dict_get(inputs->classes, gateway->class_name) : NULL;
    return of && of->ours;
}

static void
check_rules(const struct binder *binder, struct trial *trial)
{
    const struct httproute *route = trial->route;
    AUTO_TEXT struct text faults = {0};
    size_t n_faults = 0;
    for (size_t i = 0; i < route->n_rules; i++) {
        AUTO_FREE char *fault = render_rule_fault(binder->in->version, &route->rules[i]);
        if (fault && n_faults++ < MAX_FAULTS_TOLD) {
            /* The Gateway API prescribes the first two words. */
            text_format(&faults, "%sDropped Rule %zu: %s", faults.length ? "; " : "", i + 1, fault);
        }
    }
    if (n_faults) {
        finding_set(n_faults == route->n_rules ? &trial->accepted : &trial->rules,
                    REASON_UNSUPPORTED_VALUE, "%s", text_cstr(&faults));
    }
}

static void
attach_to_service(const struct applicant *applicant, struct trial *trial)
{
    const struct parent_ref *ref = applicant->ref;
    if (!str_eq(ref->ns, trial->route->object.meta.ns)) {
        finding_set(&trial->accepted, REASON_UNSUPPORTED_VALUE,
                    "a router applies to all callers, so the route must be in its Service's "
                    "namespace, %s",
                    ref->ns);
    } else if (!applicant->binding.service) {
        finding_set(&trial->accepted, REASON_NO_MATCHING_PARENT, "Service %s does not exist",
                    ref->key);
    } else {
        trial->landings = (struct landings){xmalloc(sizeof(struct landing)), 1};
        trial->landings.items[0] = (struct landing){.hostname = HOSTNAME_ANY};
    }
}

/* Returns false if the budget has run out. */
static bool
spend(struct binder *binder, const struct applicant *applicant, struct trial *trial,
      enum effort effort, size_t amount)
{
    trial->excess = budget_spend(binder->budget, trial->route->object.meta.ns,
                                 trial == &applicant->earlier, effort, amount);
    return !trial->excess;
}

static size_t
count_parts(const struct httproute *route)
{
    size_t count = 0;
    for (size_t i = 0; i < route->n_rules; i++) {
        count += MAX(route->rules[i].n_matches, 1) + route->rules[i].n_backends;
    }
    return count;
}

static void
attach(struct binder *binder, const struct applicant *applicant, struct trial *trial)
{
    const struct httproute *route = trial->route;
    const struct gateway *gateway = applicant->binding.gateway;
    finding_copy(&trial->accepted, binder->unsupported);
    if (!spend(binder, applicant, trial, EFFORT_PARENTS, 1) ||
        !spend(binder, applicant, trial, EFFORT_PARTS, count_parts(route))) {
        return;
    }
    if (!gateway) {
        check_rules(binder, trial);
        attach_to_service(applicant, trial);
    } else if (spend(binder, applicant, trial, EFFORT_PAIRS,
                     gateway->n_listeners * MAX(route->hostnames.count, 1)) &&
               spend(binder, applicant, trial, EFFORT_LANDINGS, 0)) {
        trial->landings =
            attach_route(route, applicant->ref, gateway, binder->in->namespaces, &trial->accepted);
        check_rules(binder, trial);
        if (spend(binder, applicant, trial, EFFORT_LANDINGS, trial->landings.count)) {
            attach_find_shadows(gateway, &trial->landings);
        }
    }
}

/* Services of one namespace may share a name, and so a router.  The caller frees the key. */
static char *
parent_key(const struct applicant *applicant)
{
    const struct service *service = applicant->binding.service;
    char *key = service ? entry_use(service->meta.ns, service_consul_name(service))
                        : xstrdup(applicant->ref->key);
    key[strlen(applicant->ref->ns)] = service ? ' ' : '/'; /* A Gateway may have the same name. */
    return key;
}

static struct charge
charge_of(const struct applicant *applicant, const struct trial *trial, const char *key)
{
    return (struct charge){key,
                           applicant->ref->ns,
                           trial->route->object.meta.ns,
                           &trial->landings,
                           trial->size,
                           applicant->binding.gateway ? applicant->binding.gateway->n_extra_ports
                                                      : 0};
}

static void
charge(struct binder *binder, const struct applicant *applicant, struct trial *trial, bool in_force)
{
    AUTO_FREE char *key = parent_key(applicant);
    struct charge wanted = charge_of(applicant, trial, key);
    trial->excess = budget_add(binder->budget, &wanted, in_force);
    trial->is_charged = !trial->excess;
}

static void
try(struct binder *binder, const struct applicant *applicant, struct trial *trial, bool in_force)
{
    attach(binder, applicant, trial);
    if (!trial->excess && !trial->accepted.reason && applicant->unknown) {
        trial->excess =
            xasprintf("Service %s or its ReferenceGrant may be among the objects that are "
                      "too many or too large to read",
                      applicant->unknown);
    } else if (!trial->excess && !trial->accepted.reason) {
        trial->size = render_size(trial->route);
        charge(binder, applicant, trial, in_force);
    }
}

static void
try_edit(struct binder *binder, struct applicant *applicant)
{
    struct trial *earlier = &applicant->earlier;
    if (!earlier->route || !earlier->is_charged) {
        try(binder, applicant, &applicant->present, false);
        return;
    }
    AUTO_FREE char *key = parent_key(applicant);
    struct charge refund = charge_of(applicant, earlier, key);
    budget_remove(binder->budget, &refund);

    /* An edit that makes nothing larger needs no room that other namespaces may have taken. */
    const struct httproute *route = applicant->present.route;
    struct render_size size = render_size(route);
    bool grew = size.bytes > earlier->size.bytes || size.cost > earlier->size.cost ||
                count_parts(route) > count_parts(earlier->route) ||
                !strlist_equal(&route->hostnames, &earlier->route->hostnames);
    try(binder, applicant, &applicant->present, !grew);
    if (applicant->present.excess) {
        charge(binder, applicant, earlier, true);
    }
}

static bool
is_guest(const struct applicant *applicant)
{
    return !str_eq(applicant->ref->ns, applicant->present.route->object.meta.ns);
}

static void
try_all(struct binder *binder)
{
    if (!binder->count) {
        return;
    }
    struct applicant *first = binder->applicants, *end = first + binder->count;

    /* Guests go first, so that a namespace cannot block another's Gateway by growing its own. */
    for (int guests = 1; guests >= 0; guests--) {
        for (struct applicant *each = first; each < end; each++) {
            struct trial *in_force =
                each->standing == STANDING_CURRENT ? &each->present : &each->earlier;
            if (in_force->route && is_guest(each) == guests) {
                try(binder, each, in_force, true);
            }
        }
    }
    for (int standing = STANDING_EARLIER; standing >= STANDING_NONE; standing--) {
        for (struct applicant *each = first; each < end; each++) {
            if ((int) each->standing == standing) {
                try_edit(binder, each);
            }
        }
    }
}

static const struct httproute *
find_served(const struct route_verdict *verdict, const struct httproute *route, const char *ref)
{
    for (size_t i = 0; verdict && i < verdict->count; i++) {
        const struct httproute *served = verdict->attachments[i].served;
        if (served && str_eq(verdict->attachments[i].ref, ref) &&
            str_eq(served->object.meta.uid, route->object.meta.uid)) {
            return served;
        }
    }
    return NULL;
}

static const char *
find_unknown_backend(const struct binder *binder, const struct httproute *route)
{
    const struct route_inputs *in = binder->in;
    for (size_t i = 0; i < route->n_rules; i++) {
        for (size_t j = 0; j < route->rules[i].n_backends; j++) {
            const struct backend_ref *backend = &route->rules[i].backends[j];
            if ((namespace_is_among(in->unknown_services, backend->ns) &&
                 !dict_has(in->services, backend->key)) ||
                (namespace_is_among(in->unknown_grants, backend->ns) &&
                 !grant_index_permits(binder->grants, route->object.meta.ns, backend))) {
                return backend->key;
            }
        }
    }
    return NULL;
}

static struct applicant
make_applicant(const struct binder *binder, const struct httproute *route,
               const struct parent_ref *ref, const struct route_verdict *before)
{
    struct applicant applicant = {.ref = ref, .standing = ref->standing, .present.route = route};
    const struct httproute *served = find_served(before, route, ref->text);
    if (served) {
        applicant.standing = served->hash == route->hash ? STANDING_CURRENT : STANDING_EARLIER;
        applicant.earlier.route = served->hash == route->hash ? NULL : served;
    } else if (ref->standing && (applicant.unknown = find_unknown_backend(binder, route))) {
        applicant.standing = STANDING_EARLIER;
    }
    if (!ref->is_service) {
        applicant.binding.gateway = dict_get(binder->in->gateways, ref->key);
    } else if (str_eq(ref->ns, route->object.meta.ns)) {
        applicant.binding.service = dict_get(binder->in->services, ref->key);
    }
    return applicant;
}

static int
compare_age(const void *a, const void *b)
{
    return meta_compare_age(*(const struct meta *const *) a, *(const struct meta *const *) b);
}

static void
gather(struct binder *binder, const struct dict *previous)
{
    size_t count = 0;
    AUTO_FREE const void **routes = xcalloc(dict_count(binder->in->routes) + 1, sizeof *routes);
    DICT_FOR_EACH (item, binder->in->routes) {
        routes[count++] = item->value;
    }
    qsort(routes, count, sizeof *routes, compare_age);

    for (size_t rank = 0; rank < count; rank++) {
        const struct httproute *route = routes[rank];
        const struct route_verdict *before =
            previous ? dict_get(previous, route->object.meta.key) : NULL;
        for (size_t n = 0; n < route->n_parents; n++) {
            const struct parent_ref *ref = &route->parents[n];
            if (bindings_parent_is_ours(binder->in, ref)) {
                binder->applicants =
                    xgrow(binder->applicants, binder->count, sizeof *binder->applicants);
                binder->applicants[binder->count] = make_applicant(binder, route, ref, before);
                binder->applicants[binder->count++].binding.rank = rank;
            }
        }
    }
}

static struct attachment *
add_attachment(struct dict *verdicts, const struct httproute *route, const struct parent_ref *ref)
{
    struct route_verdict *verdict = dict_get(verdicts, route->object.meta.key);
    if (!verdict) {
        verdict = xcalloc(1, sizeof *verdict);
        verdict->attachments = xcalloc(route->n_parents, sizeof *verdict->attachments);
        dict_put(verdicts, route->object.meta.key, verdict);
    }
    struct attachment *attachment = &verdict->attachments[verdict->count++];
    const char *section = ref->is_service ? NULL : ref->section;
    attachment->ref = xstrdup(ref->text);
    attachment->label = xasprintf("%s/%s%s%s", ref->is_service ? "Service" : "Gateway", ref->key,
                                  section ? "/" : "", str_or(section, ""));
    return attachment;
}

/* 'shared' has the keys of the Gateways with routes of several namespaces. */
static enum binding_keep
choose_keep(const struct applicant *applicant, const struct dict *shared)
{
    if (!applicant->standing || (!applicant->binding.gateway && !applicant->binding.service)) {
        return KEEP_NOTHING;
    }

    /* What did fit and has not changed was pushed out by its parent, or by the limits themselves.
     */
    bool has_grown = applicant->standing == STANDING_EARLIER && !applicant->earlier.excess;
    return has_grown && applicant->binding.gateway && dict_has(shared, applicant->ref->key)
               ? KEEP_HOSTS
               : KEEP_PARENT;
}

static void
decide(struct applicant *applicant, const struct dict *shared, struct dict *verdicts)
{
    struct binding *binding = &applicant->binding;
    struct trial *present = &applicant->present;
    struct trial *chosen =
        present->excess && applicant->earlier.is_charged ? &applicant->earlier : present;
    struct attachment *attachment = add_attachment(verdicts, present->route, applicant->ref);
    binding->attachment = attachment;
    binding->ref = applicant->ref;
    binding->ns = present->route->object.meta.ns;
    binding->landings = (struct landings){STEAL(chosen->landings.items), chosen->landings.count};
    binding->route = chosen->excess ? NULL : chosen->route;
    binding->keep = chosen->excess ? choose_keep(applicant, shared) : KEEP_NOTHING;
    binding->published =
        applicant->standing == STANDING_CURRENT ? present->route : applicant->earlier.route;
    binding->excess = STEAL(present->excess);
    attachment->is_kept = binding->excess && (binding->route || binding->keep) &&
                          applicant->standing == STANDING_EARLIER;
    if (binding->route) {
        finding_copy(&attachment->accepted, &chosen->accepted);
        finding_copy(&attachment->rules, &chosen->rules);
    }
}

static void
trial_clear(struct trial *trial)
{
    free(trial->accepted.message);
    free(trial->rules.message);
    free(trial->landings.items);
    free(trial->excess);
}

/* A route hears once that its namespace has used up a limit, not once for each parent. */
static bool
is_surplus(const struct applicant *applicant, const struct binding *last)
{
    const struct trial *trial = &applicant->present;
    return trial->excess && !trial->landings.count && !applicant->standing && last &&
           last->rank == applicant->binding.rank && str_eq(last->excess, trial->excess);
}

struct bindings
bindings_make(const struct route_inputs *inputs, const struct finding *unsupported,
              const struct dict *previous, struct dict *verdicts)
{
    struct binder binder = {.in = inputs, .unsupported = unsupported, .budget = budget_create()};
    if (inputs->unknown_grants && dict_count(inputs->unknown_grants)) {
        binder.grants = grant_index_create();
        grant_index_add(binder.grants, inputs->grants);
        grant_index_add(binder.grants, inputs->policies);
    }
    gather(&binder, previous);
    grant_index_destroy(binder.grants);
    try_all(&binder);

    struct dict shared = {0};
    for (size_t i = 0; i < binder.count; i++) {
        const struct applicant *applicant = &binder.applicants[i];
        if (applicant->binding.gateway && is_guest(applicant) &&
            (applicant->standing || applicant->present.is_charged)) {
            dict_put(&shared, applicant->ref->key, NULL);
        }
    }
    struct bindings bindings = {xcalloc(binder.count + 1, sizeof *bindings.items), 0,
                                budget_total(binder.budget)};
    for (size_t i = 0; i < binder.count; i++) {
        struct applicant *applicant = &binder.applicants[i];
        const struct binding *last = bindings.count ? &bindings.items[bindings.count - 1] : NULL;
        if (!is_surplus(applicant, last)) {
            decide(applicant, &shared, verdicts);
            bindings.items[bindings.count++] = applicant->binding;
        }
        trial_clear(&applicant->present);
        trial_clear(&applicant->earlier);
    }
    dict_clear(&shared, NULL);
    free(binder.applicants);
    budget_destroy(binder.budget);
    return bindings;
}

void
bindings_clear(struct bindings *bindings)
{
    for (size_t i = 0; i < bindings->count; i++) {
        free(bindings->items[i].landings.items);
        free(bindings->items[i].excess);
    }
    free(bindings->items);
}
