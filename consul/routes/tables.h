/* One parent's routes, sorted into a table for each hostname and port.  Each table becomes a
 * router; a Service has a single one. */
#pragma once

#include "consul/routes/weights.h"
#include "k8s/gateway/attach.h"

/* What has become of one rule. */
struct rule_fate {
    struct destination destination;

    /* tables_rows() fills these in.  A rule that is not reachable, and has no rival, is in no
     * table. */
    bool reachable;
    const struct httproute *rival; /* One whose rule takes all that one of its matches would. */
    const struct rule *rival_rule;
};

/* A route on one parent.  The tables borrow it, and read its last two members only for rows. */
struct table_route {
    const struct httproute *route;
    size_t rank;             /* Lower is older. */
    struct rule_fate *fates; /* For each rule. */
    struct strlist uses;     /* As entry_use(), for its backends. */
};

/* 'gateway' is NULL for a Service. */
struct tables *tables_create(const struct gateway *);
void tables_destroy(struct tables *);

/* Adds a route, which must be no older than those before, and appends to 'hosts' each hostname:port
 * that it gets. */
void tables_add(struct tables *, const struct table_route *, const struct landings *,
                struct strlist *hosts);

/* Asks that the routers of these landings stay as Consul has them, for the namespace 'ns', unless
 * other routes land there.  tables_keeper() then gives that namespace, or NULL. */
void tables_keep(struct tables *, const struct landings *, const char *ns);
const char *tables_keeper(const struct tables *, const struct landing *);

/* Returns where each table stands, by port and hostname.  Call it once all routes are added. */
struct landings tables_finish(struct tables *);

/* One match, and where it leads. */
struct table_row {
    const struct table_route *route;
    const struct rule *rule;
    const struct match *match;
    struct rule_fate *fate;
};

/* Returns a table's rows in order, inherited ones included.  The caller frees the array. */
struct table_row *tables_rows(const struct tables *, const struct landing *, size_t *count);
