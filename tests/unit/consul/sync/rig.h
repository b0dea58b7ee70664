/* One node, for the planner's tests: a cluster to edit, and a model of a Consul agent. */
#pragma once

#include "consul/sync/planner.h"
#include "k8s/json/js.h"
#include "k8s/util/text.h"
#include "tests/unit/harness.h"

struct node {
    struct node_cache *cache;
    struct sync_options options;
    struct instance_table *table;
    struct server_cache *server_cache;
    struct sync_world world;
    struct dict pods; /* The views, by key. */

    json_object *services, *checks; /* As the agent lists them. */
    struct name_verdict verdict;    /* On every new use of a name. */
    struct text claim;              /* The last that was made. */
    const char *proxy_defaults;
    const char *refuse; /* Calls whose description starts so get 'refuse_status'. */
    int refuse_status;
    bool refresh_only;   /* As in a dry run. */
    const char *unknown; /* The pod or Service of this name is. */

    struct problems problems; /* Of the last sync. */
    int64_t wake_at;
};

struct node *node_create(void);
void node_destroy(struct node **);
#define AUTO_NODE __attribute__((cleanup(node_destroy)))

struct test_pod {
    const char *ns, *name, *uid; /* shop, web-0 and the key by default. */
    const char *ip;
    const char *annotations; /* JSON members; ~/ is Consul's prefix. */
    int born;                /* A second of one minute. */
    bool plain, legacy, unready, deleting;
};

void node_put_pod(struct node *, struct test_pod);
void node_delete_pod(struct node *, const char *key);

/* A Service, opted in to plain sync, that selects every pod of its namespace or none. */
void node_put_service(struct node *, const char *ns, const char *name, bool selecting);
void node_load(struct node *, const char *json);

/* Registers behind the planner's back, as another program would. */
void node_register(struct node *, const char *json);

void node_list(struct node *);
void node_restart(struct node *); /* A new meshlet: it forgets all, and lists. */
void node_empty_consul(struct node *);

/* Plans every pod until nothing is left, and returns the writes, which the caller frees.  One that
 * needs confirmation ends in "?". */
char *node_sync(struct node *);

#define CHECK_SYNC(node, want)                                                                     \
    do {                                                                                           \
        AUTO_FREE char *writes_ = node_sync(node);                                                 \
        CHECK_STR(writes_, want);                                                                  \
    } while (0)

#define CHECK_PROBLEM(node, part)                                                                  \
    CHECK_HAS((node)->problems.count ? (node)->problems.items[0].message : "none", part)

/* A node on which the mesh pod shop/web-0 is registered. */
struct node *node_with_web(void);
