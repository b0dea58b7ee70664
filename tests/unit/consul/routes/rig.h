/* Manifests, a catalog and an entry cache to compile against.  JSON may use 'single quotes'. */
#pragma once

#include "consul/names/names.h"
#include "consul/routes/census.h"
#include "consul/routes/preview.h"
#include "consul/routes/status.h"
#include "k8s/json/js.h"
#include "k8s/util/text.h"
#include "tests/unit/harness.h"

#define WEB "{'group':'','kind':'Service','name':'web'}"
#define EDGE "{'name':'edge','namespace':'shop'}"
#define SINK "meshlet-no-backend-http"

struct site {
    struct route_manifests manifests;
    struct route_inputs inputs;
    struct dict catalog; /* Consulted only after site_catalog(). */
    struct entry_cache *entry_cache;
    struct route_plan *plan;
    int loaded;
    struct text answer;

    /* For site_restart(): the pods of shop, and the census that has taken the place of its own. */
    struct dict pods, unreadable;
    struct census *census;
};

#define AUTO_SITE __attribute__((cleanup(site_cleanup)))

/* It has the class "ours", the Namespaces shop and mall, and the Services shop/{web,a,b}. */
struct site *site_create(void);
void site_cleanup(struct site **);

/* Loads an object, as the youngest.  'key' is ns/name, and 'fields' are its other fields. */
void site_load(struct site *, const char *kind, const char *key, const char *fields, ...)
    PRINTF_LIKE(4, 5);
void site_route(struct site *, const char *key, const char *parents, const char *rules);
void site_gateway(struct site *, const char *key, const char *listeners);

/* From now on, a new name waits for site_catalog(). */
void site_guard_names(struct site *);

/* Answers a lookup with one instance, or with none if 'item' is NULL. */
void site_catalog(struct site *, const char *name, const char *item);
void site_put(struct site *, enum entry_kind, const char *text);

/* Forgets all that is not in the cache, as a new leader does; which cannot read the pod with this
 * key, if one is given.  From then on only shop has pods. */
void site_restart(struct site *, const char *unreadable);

/* Compiles, and checks that starting from the last plan changes nothing. */
void site_compile(struct site *);

/* Compiles without that check. */
void site_advance(struct site *);

/* Gives the cache a planned entry, as if it had been written and read back. */
void site_store(struct site *, const struct config_entry *);

/* Gives the cache every entry that can be written, and returns their kinds in order. */
const char *site_write_all(struct site *);

const struct attachment *site_attachment(const struct site *, const char *route);
const struct config_entry *site_splitter(const struct site *, const char *route);

/* A router's routes, as "=/v2 a, /v2/ a, ~/x.* b".  Valid until the next call. */
const char *site_routes(struct site *, const char *router);
json_object *site_entry(const struct site *, const char *key);
