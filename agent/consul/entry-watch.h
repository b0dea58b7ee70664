/* Keeps a cache of Consul's config entries current, with a blocking query on each kind.
 *
 * Entries are written in the primary datacenter, and so are read there: the copies in the others
 * have other indexes, with which no conditional write would win. */
#pragma once

#include "agent/consul/client.h"
#include "consul/entries/cache.h"
#include "k8s/watch/freshness.h"

struct entry_watch_spec {
    struct ev_loop *loop;
    const struct settings *settings;
    struct consul_client *consul;
    struct entry_owner owner; /* Copied. */

    /* The entries, the freshness or the error have changed.  It may not destroy the watch. */
    void (*changed)(void *aux);
    void *aux;
};

struct entry_watch *entry_watch_create(const struct entry_watch_spec *);
void entry_watch_destroy(struct entry_watch *);

struct entry_cache *entry_watch_cache(const struct entry_watch *);

/* In a secondary datacenter, a cache of its own copy, which is what its proxies use; else NULL. */
const struct entry_cache *entry_watch_replica(const struct entry_watch *);

/* A Consul that is too old for our entries is never asked, and counts as current. */
enum freshness entry_watch_freshness(const struct entry_watch *);

/* Why a list is failing, or NULL. */
const char *entry_watch_error(const struct entry_watch *);

/* consul_send(), to where the entries are kept. */
void entry_watch_send(const struct entry_watch *, struct calls *, struct consul_request,
                      consul_done_fn *, void *aux);
