#include "consul/routes/tables.h"

#include <stdlib.h>
#include <string.h>

#include "consul/routes/render.h"
#include "k8s/gateway/hostname.h"
#include "k8s/json/js.h"
#include "k8s/util/text.h"

/* An entry must stay small enough for us to read back.  A hostname takes two JSON containers in an
 * ingress-gateway, and up to 600 bytes. */
#define MAX_ROUTER_COST (JS_MAX_CONTAINERS - 1000)
#define MAX_TABLES 5000

struct table {
    const struct listener *listener; /* NULL for a Service. */
    const char *hostname;
    const struct table_route **routes; /* Oldest first. */
    size_t count;
    size_t cost;
};

struct tables {
    const struct gateway *gateway;
    struct dict by_key;    /* "hostname:port" */
    size_t wildcard_cost;  /* Of the tables that others may inherit from... */
    size_t max_exact_cost; /* ...and of the largest of the rest. */
};

static char *
table_key(const struct listener *listener, const char *hostname)
{
    return xasprintf("%s:%d", hostname, listener ? listener->port : 0);
}

static struct table *
find_table(const struct tables *tables, const struct listener *listener, const char *hostname)
{
    AUTO_FREE char *key = table_key(listener, hostname);
    return dict_get(&tables->by_key, key);
}

static struct table *
ensure_table(struct tables *tables, const struct listener *listener, const char *hostname)
{
    AUTO_FREE char *key = table_key(listener, hostname);
    struct table *table = dict_get(&tables->by_key, key);
    if (!table) {
        table = xcalloc(1, sizeof *table);
        table->listener = listener;
        table->hostname = hostname;
        dict_put(&tables->by_key, key, table);
    }
    return table;
}

struct tables *
tables_create(const struct gateway *gateway)
{
    struct tables *tables = xcalloc(1, sizeof *tables);
    tables->gateway = gateway;
    return tables;
}

static void
table_destroy(void *pointer)
{
    struct table *table = pointer;
    free(table->routes);
    free(table);
}

void
tables_destroy(struct tables *tables)
{
    if (tables) {
        dict_clear(&tables->by_key, table_destroy);
        free(tables);
    }
}

/* No router holds more than one exact hostname's rules and those of every wildcard.  A route counts
 * once among the wildcards, since no router has it twice. */
static bool
take_room(struct tables *tables, size_t cost, const struct landings *landings)
{
    size_t wildcard = tables->wildcard_cost;
    size_t exact = tables->max_exact_cost, n_tables = dict_count(&tables->by_key);
    for (size_t i = 0; i < landings->count; i++) {
        const struct landing *landing = &landings->items[i];
        const struct table *table = find_table(tables, landing->listener, landing->hostname);
        n_tables += !table;
        if (landing->hostname[0] == '*') {
            wildcard = tables->wildcard_cost + cost;
        } else {
            exact = MAX(exact, (table ? table->cost : 0) + cost);
        }
    }
    if (wildcard + exact > MAX_ROUTER_COST || n_tables > MAX_TABLES) {
        return false;
    }
    tables->wildcard_cost = wildcard;
    tables->max_exact_cost = exact;
    return true;
}

bool
tables_add(struct tables *tables, const struct table_route *route, const struct landings *landings,
           struct strlist *hosts)
{
    size_t cost = render_cost(route->route);
    if (!take_room(tables, cost, landings)) {
        return false;
    }
    for (size_t i = 0; i < landings->count; i++) {
        const struct landing *landing = &landings->items[i];
        if (landing->listener && attach_is_shadowed(tables->gateway, landing)) {
            continue;
        } else if (landing->listener) {
            strlist_take(hosts, table_key(landing->listener, landing->hostname));
        }
        struct table *table = ensure_table(tables, landing->listener, landing->hostname);
        if (!table->count || table->routes[table->count - 1]->route != route->route) {
            table->routes = xgrow(table->routes, table->count, sizeof(const struct table_route *));
            table->routes[table->count++] = route;
            table->cost += cost;
        }
    }
    return true;
}

/* Gives a listener without routes a table, where its requests would reach another's. */
static void
isolate_listeners(struct tables *tables)
{
    for (size_t i = 0; i < tables->gateway->n_listeners; i++) {
        const struct listener *listener = &tables->gateway->listeners[i];
        AUTO_FREE char *wider = listener->refusal ? NULL : hostname_widen(listener->hostname);
        while (wider && !find_table(tables, listener, wider)) {
            xreplace(&wider, hostname_widen(wider));
        }
        if (wider) {
            ensure_table(tables, listener, listener->hostname);
        }
    }
}

static int
compare_landings(const void *left, const void *right)
{
    const struct landing *a = left, *b = right;
    int order = a->listener->port - b->listener->port;
    return order ? order : strcmp(a->hostname, b->hostname);
}

struct landings
tables_finish(struct tables *tables)
{
    if (tables->gateway) {
        isolate_listeners(tables);
    }
    struct landings all = {xcalloc(dict_count(&tables->by_key) + 1, sizeof *all.items), 0};
    DICT_FOR_EACH (item, &tables->by_key) {
        const struct table *table = item->value;
        all.items[all.count++] = (struct landing){table->listener, table->hostname};
    }
    qsort(all.items, all.count, sizeof *all.items, compare_landings);
    return all;
}

static int
compare_places(const void *a, const void *b)
{
    return a < b ? -1 : a > b;
}

static int
compare_rows(const void *left, const void *right)
{
    const struct table_row *a = left, *b = right;
    int order = match_compare(a->match, b->match);
    if (order) {
        return order;
    } else if (a->route->rank != b->route->rank) {
        return a->route->rank < b->route->rank ? -1 : 1;
    }
    return a->rule != b->rule ? compare_places(a->rule, b->rule)
                              : compare_places(a->match, b->match);
}

/* Appends the rows of the table's own routes, but for those in 'seen'. */
static struct table_row *
append_rows(struct table_row *rows, size_t *count, const struct table *table, struct dict *seen)
{
    size_t start = *count;
    for (size_t i = 0; i < table->count; i++) {
        const struct table_route *member = table->routes[i];
        const struct httproute *route = member->route;
        if (seen && dict_put(seen, route->object.meta.key, seen)) {
            continue;
        }
        for (size_t j = 0; j < route->n_rules; j++) {
            const struct rule *rule = &route->rules[j];
            for (size_t k = 0; k < rule->n_matches; k++) {
                rows = xgrow(rows, *count, sizeof *rows);
                rows[(*count)++] =
                    (struct table_row){member, rule, &rule->matches[k], member->destinations[j]};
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
struct table_row *
tables_rows(const struct tables *tables, const struct landing *place, size_t *count)
{
    const struct table *table = find_table(tables, place->listener, place->hostname);
    struct dict seen = {0};
    AUTO_FREE char *wider = tables->wildcard_cost ? hostname_widen(table->hostname) : NULL;
    *count = 0;
    struct table_row *rows = append_rows(NULL, count, table, wider ? &seen : NULL);
    for (; wider; xreplace(&wider, hostname_widen(wider))) {
        const struct table *other = find_table(tables, table->listener, wider);
        if (other && other->listener == table->listener) {
            rows = append_rows(rows, count, other, &seen);
        }
    }
    dict_clear(&seen, NULL);
    return rows;
}
