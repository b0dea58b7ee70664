#include "consul/routes/tables.h"

#include <stdlib.h>
#include <string.h>

#include "k8s/gateway/hostname.h"
#include "k8s/util/text.h"

/* Of pairs of a regular expression and another match, in one table. */
#define MAX_COMPARISONS 50000

struct table {
    const struct listener *listener; /* NULL for a Service. */
    const char *hostname;
    const struct table_route **routes; /* Oldest first. */
    size_t count;
    const char *keeper;
};

struct tables {
    const struct gateway *gateway;
    struct dict by_key; /* "hostname:port" */
    bool has_wildcard, has_keeper;
};

static char *
table_key(const struct listener *listener, const char *hostname)
{
    return listener ? xasprintf("%s:%d", hostname, listener->port) : xstrdup(hostname);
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

void
tables_add(struct tables *tables, const struct table_route *route, const struct landings *landings,
           struct strlist *hosts)
{
    for (size_t i = 0; i < landings->count; i++) {
        const struct landing *landing = &landings->items[i];
        if (landing->shadowed) {
            continue;
        } else if (landing->listener) {
            strlist_take(hosts, table_key(landing->listener, landing->hostname));
        }
        tables->has_wildcard |= landing->hostname[0] == '*';
        struct table *table = ensure_table(tables, landing->listener, landing->hostname);
        table->listener = landing->listener;
        if (!table->count || table->routes[table->count - 1]->route != route->route) {
            table->routes = xgrow(table->routes, table->count, sizeof(const struct table_route *));
            table->routes[table->count++] = route;
        }
    }
}

void
tables_keep(struct tables *tables, const struct landings *landings, const char *ns)
{
    for (size_t i = 0; i < landings->count; i++) {
        const struct landing *landing = &landings->items[i];
        if (!landing->shadowed) {
            ensure_table(tables, landing->listener, landing->hostname)->keeper = ns;
            tables->has_keeper = true;
        }
    }
}

const char *
tables_keeper(const struct tables *tables, const struct landing *place)
{
    const struct table *table =
        tables->has_keeper ? find_table(tables, place->listener, place->hostname) : NULL;
    return table && !table->count ? table->keeper : NULL;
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
        all.items[all.count++] = (struct landing){table->listener, table->hostname, false};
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
                    (struct table_row){member, rule, &rule->matches[k], &member->fates[j]};
            }
        }
    }
    if (*count > start) {
        qsort(rows + start, *count - start, sizeof *rows, compare_rows);
    }
    return rows;
}

struct row_key {
    uint64_t hash;
    size_t index;
};

static int
compare_keys(const void *left, const void *right)
{
    const struct row_key *a = left, *b = right;
    return a->hash != b->hash ? (a->hash < b->hash ? -1 : 1)
                              : (a->index > b->index) - (a->index < b->index);
}

/* Precedence puts the narrower match first, unless two are the same or one is a regular expression.
 */
static void
find_unreachable(const struct table_row *rows, size_t count)
{
    if (count < 2) {
        if (count) {
            rows[0].fate->reachable = true;
        }
        return;
    }
    AUTO_FREE struct row_key *keys = xcalloc(count, sizeof *keys);
    AUTO_FREE size_t *takers = xcalloc(count, sizeof *takers); /* The first row to cover each. */
    for (size_t i = 0; i < count; i++) {
        keys[i] = (struct row_key){rows[i].match->hash, i};
    }
    qsort(keys, count, sizeof *keys, compare_keys);
    for (size_t i = 0; i < count; i++) {
        bool repeats = i && keys[i].hash == keys[i - 1].hash;
        takers[keys[i].index] = repeats ? takers[keys[i - 1].index] : keys[i].index;
    }

    size_t comparisons = 0;
    bool past_regex = false;
    for (size_t i = 0; i < count; i++) {
        past_regex |= rows[i].match->type == PATH_REGEX;
        for (size_t j = 0; past_regex && j < takers[i] && comparisons++ < MAX_COMPARISONS; j++) {
            takers[i] = match_covers(rows[j].match, rows[i].match) ? j : takers[i];
        }
        const struct table_row *taker = &rows[takers[i]];
        if (taker->fate == rows[i].fate) {
            rows[i].fate->reachable |= takers[i] == i;
        } else {
            rows[i].fate->rival = taker->route->route;
            rows[i].fate->rival_rule = taker->rule;
        }
    }
}

/* Envoy picks one virtual host and never falls through to another, so each must hold all the rules
 * that could take its requests. */
struct table_row *
tables_rows(const struct tables *tables, const struct landing *place, size_t *count)
{
    const struct table *table = find_table(tables, place->listener, place->hostname);
    struct dict seen = {0};
    AUTO_FREE char *wider = tables->has_wildcard ? hostname_widen(table->hostname) : NULL;
    *count = 0;
    struct table_row *rows = append_rows(NULL, count, table, wider ? &seen : NULL);
    find_unreachable(rows, *count);
    for (; wider; xreplace(&wider, hostname_widen(wider))) {
        const struct table *other = find_table(tables, table->listener, wider);
        if (other && other->listener == table->listener) {
            rows = append_rows(rows, count, other, &seen);
        }
    }
    dict_clear(&seen, NULL);
    return rows;
}
