#include <stdlib.h>
#include <string.h>

#include "consul/routes/compile.h"
#include "k8s/gateway/hostname.h"
#include "k8s/json/js.h"
#include "k8s/util/text.h"

/* An entry must stay small enough for us to read back.  A hostname takes two JSON containers in an
 * ingress-gateway, and up to 600 bytes. */
#define MAX_ROUTER_COST (JS_MAX_CONTAINERS - 1000)
#define MAX_TABLES 5000

static char *
table_key(const struct listener *listener, const char *hostname)
{
    return xasprintf("%s:%d", hostname, listener ? listener->port : 0);
}

static struct table *
find_table(const struct parent *parent, const struct listener *listener, const char *hostname)
{
    AUTO_FREE char *key = table_key(listener, hostname);
    return dict_get(&parent->tables, key);
}

static struct table *
ensure_table(struct parent *parent, const struct listener *listener, const char *hostname)
{
    AUTO_FREE char *key = table_key(listener, hostname);
    struct table *table = dict_get(&parent->tables, key);
    if (!table) {
        table = xcalloc(1, sizeof *table);
        table->listener = listener;
        table->hostname = xstrdup(hostname);
        dict_put(&parent->tables, key, table);
    }
    return table;
}

void
tables_destroy_one(void *pointer)
{
    struct table *table = pointer;
    free(table->hostname);
    free(table->bindings);
    free(table);
}

/* A request belongs to the most specific listener that takes it, and to that one alone. */
static bool
is_shadowed(const struct parent *parent, const struct landing *landing)
{
    const struct listener *own = landing->listener;
    for (size_t i = 0; own && i < parent->gateway->n_listeners; i++) {
        const struct listener *other = &parent->gateway->listeners[i];
        if (other != own && !other->refusal && other->port == own->port &&
            hostname_covers(own->hostname, other->hostname) &&
            hostname_covers(other->hostname, landing->hostname)) {
            return true;
        }
    }
    return false;
}

/* No router holds more than one exact hostname's rules and those of every wildcard.  A route counts
 * once among the wildcards, since no router has it twice. */
static bool
take_room(struct binding *binding)
{
    struct parent *parent = binding->parent;
    size_t cost = binding->route->cost, wildcard = parent->wildcard_cost;
    size_t exact = parent->max_exact_cost, n_tables = dict_count(&parent->tables);
    for (size_t i = 0; i < binding->n_landings; i++) {
        const struct landing *landing = &binding->landings[i];
        const struct table *table = find_table(parent, landing->listener, landing->hostname);
        n_tables += !table;
        if (landing->hostname[0] == '*') {
            wildcard = parent->wildcard_cost + cost;
        } else {
            exact = MAX(exact, (table ? table->cost : 0) + cost);
        }
    }
    if (wildcard + exact > MAX_ROUTER_COST || n_tables > MAX_TABLES) {
        return false;
    }
    parent->wildcard_cost = wildcard;
    parent->max_exact_cost = exact;
    return true;
}

bool
tables_add(struct binding *binding)
{
    if (!take_room(binding)) {
        return false;
    }
    for (size_t i = 0; i < binding->n_landings; i++) {
        const struct landing *landing = &binding->landings[i];
        if (is_shadowed(binding->parent, landing)) {
            continue;
        } else if (landing->listener) {
            strlist_take(&binding->attachment->hosts,
                         table_key(landing->listener, landing->hostname));
        }
        struct table *table = ensure_table(binding->parent, landing->listener, landing->hostname);
        if (!table->count || table->bindings[table->count - 1]->route != binding->route) {
            table->bindings = xgrow(table->bindings, table->count, sizeof(struct binding *));
            table->bindings[table->count++] = binding;
            table->cost += binding->route->cost;
        }
    }
    return true;
}

void
tables_isolate_listeners(struct parent *parent)
{
    for (size_t i = 0; i < parent->gateway->n_listeners; i++) {
        const struct listener *listener = &parent->gateway->listeners[i];
        AUTO_FREE char *wider = listener->refusal ? NULL : hostname_widen(listener->hostname);
        while (wider && !find_table(parent, listener, wider)) {
            xreplace(&wider, hostname_widen(wider));
        }
        if (wider) {
            ensure_table(parent, listener, listener->hostname);
        }
    }
}

static int
compare_places(const void *a, const void *b)
{
    return a < b ? -1 : a > b;
}

static int
compare_rows(const void *left, const void *right)
{
    const struct row *a = left, *b = right;
    int order = match_compare(a->match, b->match);
    if (order) {
        return order;
    } else if (a->binding->rank != b->binding->rank) {
        return a->binding->rank < b->binding->rank ? -1 : 1;
    }
    return a->rule != b->rule ? compare_places(a->rule, b->rule)
                              : compare_places(a->match, b->match);
}

/* Appends the rows of the table's own routes, but for those in 'seen'. */
static struct row *
append_rows(struct row *rows, size_t *count, const struct table *table, struct dict *seen)
{
    size_t start = *count;
    for (size_t i = 0; i < table->count; i++) {
        const struct binding *binding = table->bindings[i];
        const struct httproute *route = binding->route;
        if (seen && dict_put(seen, route->object.meta.key, seen)) {
            continue;
        }
        for (size_t j = 0; j < route->n_rules; j++) {
            const struct rule *rule = &route->rules[j];
            for (size_t k = 0; k < rule->n_matches; k++) {
                rows = xgrow(rows, *count, sizeof *rows);
                rows[(*count)++] =
                    (struct row){binding, rule, &rule->matches[k], binding->destinations[j]};
            }
        }
    }
    if (*count > start) {
        qsort(rows + start, *count - start, sizeof *rows, compare_rows);
    }
    return rows;
}

/* Envoy picks one virtual host and never falls through to another, so each must hold all the rules
 * that could take its requests. */
struct row *
tables_rows(const struct parent *parent, const struct table *table, size_t *count)
{
    struct dict seen = {0};
    AUTO_FREE char *wider = parent->wildcard_cost ? hostname_widen(table->hostname) : NULL;
    *count = 0;
    struct row *rows = append_rows(NULL, count, table, wider ? &seen : NULL);
    for (; wider; xreplace(&wider, hostname_widen(wider))) {
        const struct table *other = find_table(parent, table->listener, wider);
        if (other && other->listener == table->listener) {
            rows = append_rows(rows, count, other, &seen);
        }
    }
    dict_clear(&seen, NULL);
    return rows;
}
