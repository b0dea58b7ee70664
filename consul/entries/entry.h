/* A config entry, reduced to what decisions need.  The same form describes what we want and what
 * Consul has.  Entries are immutable and counted, so that successive plans share them. */
#pragma once

#include <stdint.h>

#include "consul/entries/owner.h"
#include "k8s/objects/strmap.h"
#include "k8s/util/strlist.h"

/* How every name that we make up starts. */
#define ENTRY_PREFIX "meshlet-"

struct entry_host {
    int port;
    char *hostname, *service;
};

struct config_entry {
    unsigned references;
    enum entry_kind kind;
    char *name;
    char *key; /* As entry_key(). */
    bool ours;
    int64_t index;  /* Its ModifyIndex; 0 unless it was read. */
    char *protocol; /* The one it gives; NULL if none. */

    /* For ours, odd, and equal if they mean the same.  For others', even, and new with each write.
     */
    uint64_t digest;

    /* The keys of entries that it relies on, where they exist.  For someone else's, only the
     * resolvers whose subsets it names, and the splitters and routers whose names we made up.  Each
     * subset is here too, as entry_subset_key(). */
    struct strlist needs;

    struct strlist terminates; /* A terminating gateway's services, in lower case. */

    /* The rest only if it is ours. */
    char *ns;                 /* Of the parent that it serves; NULL if it is shared. */
    struct strlist uses;      /* As entry_use(): the names that it shows to be in use. */
    struct entry_host *hosts; /* An ingress gateway's. */
    size_t n_hosts;
    struct strmap subsets; /* A resolver's filters, by subset. */

    /* What it was made from, as a hash, to notice that it need not be made again. */
    uint64_t source;
    char *body; /* JSON text to write; NULL for an entry that was read. */
};

/* "service-router/web", in lower case since Consul ignores case.  The caller frees it. */
char *entry_key(enum entry_kind, const char *name);

/* "service-resolver/web#v2".  The caller frees it. */
char *entry_subset_key(const char *service, const char *subset);

/* Its path in Consul's API.  The caller frees it. */
char *entry_path(const struct config_entry *);

/* The same, for deleting it only if it is still as it was read.  From 1.11, Consul answers "false"
 * if it is not; older versions delete it anyway. */
char *entry_delete_path(const struct config_entry *);

/* Returns NULL unless the JSON is an entry of this kind. */
struct config_entry *entry_from_json(enum entry_kind, json_object *, const struct entry_owner *);

/* An entry of which only the name is known.  It counts as someone else's. */
struct config_entry *entry_create_opaque(enum entry_kind, const char *name);

struct config_entry *entry_ref(struct config_entry *);
void entry_unref(void *); /* Takes NULL. */

/* Starts the JSON of an entry of ours.  'ns' may be NULL. */
json_object *entry_start(enum entry_kind, const char *name, const struct entry_owner *,
                         const char *ns);

/* Only a new use of a Consul name can be refused, and meshlet keeps no state of its own.  So
 * routers and gateways list, in their Meta, which namespace has been let use which name. */
char *entry_use(const char *ns, const char *name);
void entry_record_uses(json_object *, const struct strlist *uses);
