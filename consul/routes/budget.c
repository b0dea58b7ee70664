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

struct account {
    size_t spent[2][N_EFFORTS];
    int64_t parents_bytes, guest_bytes;
};

/* One hostname on one listener. */
struct host_account {
    int64_t routes, cost, bytes; /* Of its own rules. */
    int64_t heirs;               /* The routers of narrower hostnames, which have them too. */
    bool is_wildcard;
};

struct parent_account {
    struct dict hosts;
    int64_t routers;
    int64_t hosts_bytes; /* Of the ingress-gateway. */

    /* No router holds more than one exact hostname's rules and those of every wildcard. */
    int64_t wildcard_cost, max_exact_cost;
};

struct route_budget {
    struct dict namespaces, parents;
    int64_t total_bytes;
};

struct route_budget *
budget_create(void)
{
    return xcalloc(1, sizeof(struct route_budget));
}

static void
parent_account_destroy(void *pointer)
{
    struct parent_account *parent = pointer;
    dict_clear(&parent->hosts, free);
    free(parent);
}

void
budget_destroy(struct route_budget *budget)
{
    if (budget) {
        dict_clear(&budget->namespaces, free);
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
    return ensure(&budget->namespaces, ns, sizeof(struct account));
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

/* A wildcard's 'name' is its suffix. */
static struct host_account *
host_of(struct parent_account *parent, const struct listener *listener, const char *name)
{
    char key[sizeof "65535  " + (size_t) 2 * HOSTNAME_MAX] = "";
    if (listener) {
        snprintf(key, sizeof key, "%d %s %s", listener->port, listener->hostname, name);
    }
    return ensure(&parent->hosts, key, sizeof(struct host_account));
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

static void
apply(struct route_budget *budget, struct parent_account *parent, const struct charge *charge,
      int sign)
{
    int64_t own = sign * (int64_t) charge->size.shared_bytes, all = own;
    bool has_wildcard = false;
    for (size_t i = 0; i < charge->landings->count; i++) {
        const struct landing *landing = &charge->landings->items[i];
        if (!landing->shadowed) {
            all += apply_landing(parent, landing, charge, sign);
            own += sign * (int64_t) (charge->size.bytes + ROUTER_BYTES);
            has_wildcard |= landing->hostname[0] == '*';
        }
    }

    /* A route counts once among the wildcards, since no router has it twice. */
    parent->wildcard_cost += has_wildcard ? sign * (int64_t) charge->size.cost : 0;
    budget->total_bytes += all;
    account_of(budget, charge->parent_ns)->parents_bytes += all;
    if (!str_eq(charge->route_ns, charge->parent_ns)) {
        account_of(budget, charge->route_ns)->guest_bytes += own;
    }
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
    } else if (account_of(budget, charge->route_ns)->guest_bytes > MAX_GUEST_BYTES) {
        return xasprintf(
            "the rules of namespace %s on other namespaces' Gateways may take at most %d "
            "MiB, counted once for each hostname and port",
            charge->route_ns, (int) (MAX_GUEST_BYTES / MIB));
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
    apply(budget, parent, charge, 1);
    char *excess = find_excess(budget, parent, charge, in_force);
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
    DICT_FOR_EACH (item, &parent->hosts) {
        const struct host_account *host = item->value;
        parent->max_exact_cost = MAX(parent->max_exact_cost, host->is_wildcard ? 0 : host->cost);
    }
}

size_t
budget_total(const struct route_budget *budget)
{
    return (size_t) budget->total_bytes;
}
