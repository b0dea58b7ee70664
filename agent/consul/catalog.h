/* Reads of the servers' catalog. */
#pragma once

#include "agent/consul/client.h"
#include "consul/names/name-use.h"
#include "k8s/util/outcome.h"

/* Valid during the callback, which may take 'use' over by zeroing it. */
struct catalog_reply {
    enum outcome outcome;
    const char *error; /* NULL on success. */
    bool unreachable;  /* The agent itself is not there, which is the client's news. */
    int64_t retry_after;
    struct name_use use;
};

typedef void catalog_done_fn(void *aux, struct catalog_reply *);

/* Asks who has instances of 'name'.  'consul_ns' may be NULL. */
void catalog_read_name(struct consul_client *, struct calls *, const char *consul_ns,
                       const char *name, catalog_done_fn *, void *aux);

/* The same, from any server, and less the instances of the Kubernetes namespace 'except_ns'. */
void catalog_read_strangers(struct consul_client *, struct calls *, const char *consul_ns,
                            const char *name, const char *except_ns, catalog_done_fn *, void *aux);
