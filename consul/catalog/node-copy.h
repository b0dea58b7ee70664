/* Our copy of this node's entry in the servers' catalog: what clients are told.
 *
 * Consul leaves out, without a word, what a token may not read.  So an instance of ours that drops
 * out of the list may still be there, and is remembered until that is settled:
 *
 *     listed ──drops out──> vanished ──its name is readable──> (gone)
 *                              └──────its name is not───────> hidden ──removed──> (gone)
 */
#pragma once

#include "consul/sync/instance.h"
#include "k8s/util/dict.h"

struct node_copy *node_copy_create(bool consul_namespaces);
void node_copy_destroy(struct node_copy *); /* Takes NULL. */

/* These take the replies of /v1/health/node and /v1/catalog/node-services.  If one is malformed
 * they change nothing, and return false.  Nothing vanishes unless 'acls' is set. */
bool node_copy_take_checks(struct node_copy *, const char *body, size_t length);
bool node_copy_take_services(struct node_copy *, const char *body, size_t length, bool acls);

/* Each maps IDs to struct instance, whose own 'checks' are not filled in. */
const struct dict *node_copy_listed(const struct node_copy *);
const struct dict *node_copy_vanished(const struct node_copy *);
const struct dict *node_copy_hidden(const struct node_copy *);

/* Settles the vanished instances of a name. */
void node_copy_settle(struct node_copy *, const char *consul_ns, const char *name, bool readable);

/* The servers have said that a hidden instance is not there any more. */
void node_copy_forget(struct node_copy *, const char *id);

/* The checks of an instance, or of the node. */
struct check_summary {
    size_t count;
    bool has_own, own_passing; /* Our TTL check; for the node, serfHealth. */
    bool maintenance;

    /* Each is the name of such a check, or NULL.  Maintenance counts for none. */
    const char *failing; /* Not passing, and no alias. */
    const char *failing_alias;
    const char *critical; /* Neither an alias nor our own: it keeps clients away by itself. */
};

/* 'id' is "" for the node.  All zeroes if there are none.  Valid until checks are taken again. */
struct check_summary node_copy_checks(const struct node_copy *, const char *id);
