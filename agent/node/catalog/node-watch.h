/* Keeps a copy of this node's entry in the catalog, and knows whether clients can rely on it.
 *
 * An idle node holds two blocking queries.  Those stay silent when the servers lose their leader or
 * the network fails, so it also asks for the leader every few seconds, which any server answers
 * from memory. */
#pragma once

#include "agent/job/job.h"
#include "consul/catalog/gate.h"

/* 'changed' runs whenever an answer below may have changed, and may not destroy the watch. */
struct node_watch *node_watch_create(const struct job_context *, void (*changed)(void *aux),
                                     void *aux);
void node_watch_destroy(struct node_watch *);

/* Consul's name for this node, or NULL. */
const char *node_watch_name(const struct node_watch *);

/* NULL unless the copy is current and the token can read the node. */
const struct node_copy *node_watch_copy(const struct node_watch *);

/* While there is a copy: the latest time at which its instances are known to have been right. */
int64_t node_watch_listed_at(const struct node_watch *);

/* Valid until the loop runs again.  With neither a copy nor an obstacle, it is still reading. */
struct obstacle node_watch_obstacle(const struct node_watch *);

/* The servers have said that they do not have this instance any more. */
void node_watch_forget(struct node_watch *, const char *id);

/* A gate is waiting for a change that we have just made. */
void node_watch_hurry(struct node_watch *);

/* A change is overdue: asks for the leader and reads the node afresh, since the server that holds
 * our queries may have fallen behind. */
void node_watch_doubt(struct node_watch *);
