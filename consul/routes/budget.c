#include "consul/routes/budget.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "k8s/gateway/hostname.h"
#include "k8s/json/js.h"
#include "k8s/util/text.h"

#define MIB ((int64_t) 1 << 20)

/* An entry must stay small enough for us to read back.  A hostname takes two JSON containers in an
 * ingress-gateway. */
#define MAX_ROUTER_COST (JS_MAX_CONTAINERS - 1000)
#define MAX_ROUTERS 5000
#define HOST_BYTES 150

#define MAX_PARENTS_BYTES (12 * MIB) /* All the entries of one namespace's parents. */
#define MAX_GUEST_BYTES (4 * MIB)    /* One namespace's rules on others' Gateways. */
#define MAX_TOTAL_BYTES (24 * MIB)
#define SMALL_NAMESPACE_BYTES (MIB / 4) /* Up to here, no other namespace can keep it out. */

/* A router without its rules, its defaults, and its hosts in the gateway. */
#define ROUTER_BYTES 1000

/* Guests may grow only while the Gateway's namespace has some room left for itself, and none may
 * fill a router that others share. */
#define MAX_BYTES_FOR_GUESTS (9 * MIB)
#define MAX_GUEST_WILDCARD_COST (MAX_ROUTER_COST / 4)
#define MAX_GUEST_HOST_COST (MAX_ROUTER_COST / 2)

/* What one guest has on one hostname, or among one Gateway's wildcards. */
struct guest_share {
    const struct host_account *host;
    int64_t cost, bytes;
};

struct account {
    const char *ns;
    size_t spent[2][N_EFFORTS];
    int64_t parents_bytes, guest_bytes;
    struct dict shares, wildcard_shares; /* As a guest, by the address of what is shared. */
};

/* One hostname on one listener. */
struct host_account {
    int64_t routes, cost, bytes; /* Of its own rules. */
    int64_t heirs;               /* The routers of narrower hostnames, which have them too. */
    bool is_wildcard;
};

struct listener_account {
    struct listener_account *next;
    const struct listener *listener;
    struct dict hosts;
};

struct parent_account {
    struct listener_account *listeners;
    struct host_account only;
    int64_t routers;
    int64_t hosts_bytes; /* Of the ingress-gateway. */

    /* No router holds more than one exact hostname's rules and those of every wildcard. */
    int64_t wildcard_cost, max_exact_cost;
};

struct route_budget {
    struct dict namespaces, parents;
    int64_t total_bytes;
    struct account *last; /* Nearly every charge is to the same as the one before. */
};

struct route_budget *
budget_create(void)
{
    return xcalloc(1, sizeof(struct route_budget));
}

static void
account_destroy(void *pointer)
{
    struct account *account = pointer;
    dict_clear(&account->shares, free);
    dict_clear(&account->wildcard_shares, free);
    free(account);
}

static void
parent_account_destroy(void *pointer)
{
    struct parent_account *parent = pointer;
    for (struct listener_account *each = parent->listeners, *next; each; each = next) {
        next = each->next;
        dict_clear(&each->hosts, free);
        free(each);
    }
    free(parent);
}

void
budget_destroy(struct route_budget *budget)
{
    if (budget) {
        dict_clear(&budget->namespaces, account_destroy);
        dict_clear(&budget->parents, parent_account_destroy);
        free(budget);
    }
}

static void *
ensure(struct dict *accounts, const char *key, size_t size)
{
    void *account = dict_get(accounts, key);
    if (!account) {
        account = xcalloc(1, size);
        dict_put(accounts, key, account);
    }
    return account;
}

static struct account *
account_of(struct route_budget *budget, const char *ns)
{
    if (!budget->last || strcmp(budget->last->ns, ns) != 0) {
        budget->last = ensure(&budget->namespaces, ns, sizeof(struct account));
        budget->last->ns = ns;
    }
    return budget->last;
}

char *
budget_spend(struct route_budget *budget, const char *ns, bool earlier, enum effort effort,
             size_t amount)
{
    static const struct {
        size_t most;
        const char *of;
    } limits[N_EFFORTS] = {
        [EFFORT_PARENTS] = {5000, "parentRefs"},
        [EFFORT_PARTS] = {50000, "matches and backendRefs, counted once for each parent"},
        [EFFORT_PAIRS] = {500000, "pairs of a hostname and a listener of its Gateway"},
        [EFFORT_LANDINGS] = {20000, "hostnames, counted once for each listener that takes them"},
    };
    size_t *spent = &account_of(budget, ns)->spent[earlier][effort];
    *spent += amount;
    return *spent <= limits[effort].most
               ? NULL
               : xasprintf("the routes of namespace %s may have at most %zu %s", ns,
                           limits[effort].most, limits[effort].of);
}

/* A wildcard's 'name' is its suffix.  A Service has no listener, and a single router. */
static struct host_account *
host_of(struct parent_account *parent, const struct listener *listener, const char *name)
{
    if (!listener) {
        return &parent->only;
    }
    struct listener_account *account = parent->listeners;
    while (account && account->listener != listener) {
        account = account->next;
    }
    if (!account) {
        account = xmalloc(sizeof *account);
        *account = (struct listener_account){.next = parent->listeners, .listener = listener};
        parent->listeners = account;
    }
    return ensure(&account->hosts, name, sizeof(struct host_account));
}

/* Adds the route to one hostname, or with a 'sign' of -1 removes it.  Returns the change in bytes.
 */
static int64_t
apply_landing(struct parent_account *parent, const struct landing *landing,
              const struct charge *charge, int sign)
{
    const struct render_size *size = &charge->size;
    bool is_wildcard = landing->hostname[0] == '*';
    struct host_account *host = host_of(parent, landing->listener, landing->hostname + is_wildcard);
    host->is_wildcard = is_wildcard;
    host->routes += sign;
    host->cost += sign * (int64_t) size->cost;
    host->bytes += sign * (int64_t) size->bytes;
    if (!is_wildcard) {
        parent->max_exact_cost = MAX(parent->max_exact_cost, host->cost);
    }

    int64_t bytes = (int64_t) size->bytes * (1 + host->heirs);
    if (host->routes == (sign > 0)) {
        /* Its router comes or goes, with all that it inherits. */
        parent->routers += sign;
        int64_t spelling = (int64_t) (strlen(landing->hostname) + strlen(":65535'',"));
        parent->hosts_bytes += sign * (HOST_BYTES + spelling * (2 + (int64_t) charge->extra_ports));
        bytes += ROUTER_BYTES + spelling * (int64_t) charge->extra_ports;
        for (const char *suffix = landing->hostname; (suffix = hostname_wider_suffix(suffix));) {
            struct host_account *wider = host_of(parent, landing->listener, suffix);
            wider->heirs += sign;
            bytes += wider->bytes;
        }
    }
    return sign * bytes;
}

static struct guest_share *
share_of(struct dict *shares, const void *shared)
{
    char key[32];
    snprintf(key, sizeof key, "%p", shared);
    return ensure(shares, key, sizeof(struct guest_share));
}

/* Returns true if that leaves the guest with more than its share of some router. */
static bool
apply_guest(struct account *guest, struct parent_account *parent, const struct charge *charge,
            int sign)
{
    int64_t cost = sign * (int64_t) charge->size.cost, bytes = sign * (int64_t) charge->size.bytes;
    bool has_wildcard = false, crowds = false;
    guest->guest_bytes += sign * (int64_t) charge->size.shared_bytes;
    for (size_t i = 0; i < charge->landings->count; i++) {
        const struct landing *landing = &charge->landings->items[i];
        bool is_wildcard = landing->hostname[0] == '*';
        if (!landing->shadowed) {
            const struct host_account *host =
                host_of(parent, landing->listener, landing->hostname + is_wildcard);
            struct guest_share *share =
                share_of(is_wildcard ? &guest->wildcard_shares : &guest->shares, host);
            *share = (struct guest_share){host, share->cost + cost, share->bytes + bytes};
            guest->guest_bytes += bytes + (int64_t) sign * ROUTER_BYTES;
            crowds |= share->cost > MAX_GUEST_HOST_COST;
            has_wildcard |= is_wildcard;
        }
    }
    struct guest_share *wildcards = share_of(&guest->shares, parent);
    wildcards->cost += has_wildcard ? cost : 0;
    return crowds || (has_wildcard && wildcards->cost > MAX_GUEST_WILDCARD_COST);
}

/* The copies of a guest's wildcards grow with others' hostnames, so these limits only stop growth.
 */
static char *
find_guest_excess(struct route_budget *budget, const struct charge *charge, bool crowds)
{
    const struct account *guest = account_of(budget, charge->route_ns);
    int64_t bytes = guest->guest_bytes;
    DICT_FOR_EACH (item, &guest->wildcard_shares) {
        const struct guest_share *share = item->value;
        bytes += share->bytes * share->host->heirs;
    }
    if (bytes > MAX_GUEST_BYTES) {
        return xasprintf(
            "the rules of namespace %s on other namespaces' Gateways may take at most %d "
            "MiB, counted once for each hostname and port that they cover",
            charge->route_ns, (int) (MAX_GUEST_BYTES / MIB));
    } else if (crowds) {
        return xasprintf(
            "on another namespace's Gateway, namespace %s may fill half of a hostname's "
            "config entry, and a quarter with rules for wildcards or for no hostname",
            charge->route_ns);
    } else if (account_of(budget, charge->parent_ns)->parents_bytes > MAX_BYTES_FOR_GUESTS) {
        return xasprintf(
            "other namespaces may add to the Gateways of namespace %s only while its config "
            "entries take less than %d MiB",
            charge->parent_ns, (int) (MAX_BYTES_FOR_GUESTS / MIB));
    }
    return NULL;
}

/* Returns as apply_guest(). */
static bool
apply(struct route_budget *budget, struct parent_account *parent, const struct charge *charge,
      int sign)
{
    int64_t all = sign * (int64_t) charge->size.shared_bytes;
    bool has_wildcard = false;
    for (size_t i = 0; i < charge->landings->count; i++) {
        const struct landing *landing = &charge->landings->items[i];
        if (!landing->shadowed) {
            all += apply_landing(parent, landing, charge, sign);
            has_wildcard |= landing->hostname[0] == '*';
        }
    }

    /* A route counts once among the wildcards, since no router has it twice. */
    parent->wildcard_cost += has_wildcard ? sign * (int64_t) charge->size.cost : 0;
    budget->total_bytes += all;
    account_of(budget, charge->parent_ns)->parents_bytes += all;
    return !str_eq(charge->route_ns, charge->parent_ns) &&
           apply_guest(account_of(budget, charge->route_ns), parent, charge, sign);
}

static char *
find_excess(struct route_budget *budget, const struct parent_account *parent,
            const struct charge *charge, bool in_force)
{
    int64_t parents_bytes = account_of(budget, charge->parent_ns)->parents_bytes;
    if (charge->size.cost > MAX_ROUTER_COST) {
        return xstrdup("by itself, the route has more than one config entry can hold");
    } else if (parent->wildcard_cost + parent->max_exact_cost > MAX_ROUTER_COST) {
        return xstrdup(
            "with the other routes of this parent, it has more than one config entry can hold");
    } else if (parent->routers > MAX_ROUTERS) {
        return xasprintf("a Gateway may have at most %d pairs of a hostname and a port",
                         MAX_ROUTERS);
    } else if (parent->hosts_bytes > (int64_t) JS_MAX_BYTES - MIB / 4) {
        return xstrdup(
            "with its extra ports, the Gateway has more hosts than one config entry can hold");
    } else if (parents_bytes > MAX_PARENTS_BYTES) {
        return xasprintf(
            "the config entries for the parents in namespace %s may take at most %d MiB, "
            "and rules without a hostname, or with a wildcard, are repeated for every "
            "hostname that they cover",
            charge->parent_ns, (int) (MAX_PARENTS_BYTES / MIB));
    } else if (!in_force && budget->total_bytes > MAX_TOTAL_BYTES &&
               parents_bytes > SMALL_NAMESPACE_BYTES) {
        return xasprintf("the config entries of all routes may take at most %d MiB",
                         (int) (MAX_TOTAL_BYTES / MIB));
    }
    return NULL;
}

char *
budget_add(struct route_budget *budget, const struct charge *charge, bool in_force)
{
    struct parent_account *parent = ensure(&budget->parents, charge->parent, sizeof *parent);
    int64_t max_exact_cost = parent->max_exact_cost;
    bool crowds = apply(budget, parent, charge, 1);
    bool is_growing_guest = !in_force && !str_eq(charge->route_ns, charge->parent_ns);
    char *excess = is_growing_guest && charge->size.cost <= MAX_ROUTER_COST
                       ? find_guest_excess(budget, charge, crowds)
                       : NULL;
    excess = excess ? excess : find_excess(budget, parent, charge, in_force);
    if (excess) {
        apply(budget, parent, charge, -1);
        parent->max_exact_cost = max_exact_cost;
    }
    return excess;
}

void
budget_remove(struct route_budget *budget, const struct charge *charge)
{
    struct parent_account *parent = ensure(&budget->parents, charge->parent, sizeof *parent);
    apply(budget, parent, charge, -1);
    parent->max_exact_cost = 0;
    for (const struct listener_account *each = parent->listeners; each; each = each->next) {
        DICT_FOR_EACH (item, &each->hosts) {
            const struct host_account *host = item->value;
            parent->max_exact_cost =
                MAX(parent->max_exact_cost, host->is_wildcard ? 0 : host->cost);
        }
    }
}

size_t
budget_total(const struct route_budget *budget)
{
    return (size_t) budget->total_bytes;
}
