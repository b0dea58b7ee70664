/* A ConsulName: the record of who holds one name.
 *
 * The first holder creates it, and later ones add themselves to its status, each on condition that
 * nothing has changed since they looked.  Nodes need no other right, so none can remove a holder:
 * that is left to the leader (audit.h).  A holder is an object, by UID, so whether it still holds
 * is for Kubernetes to say, swept or not. */
#pragma once

#include "consul/names/claim.h"

#define NAME_RECORD_API "meshlet.io/v1alpha1"
#define NAME_RECORD_KIND "ConsulName"
#define NAME_GATEWAY_API "gateway.networking.k8s.io/v1"

/* The records that a namespace has made fall into shards, so that counting them to make one more
 * takes only a short list. */
#define NAME_SHARDS 64
#define NAME_RECORDS_PER_SHARD 32

#define NAME_HOLDERS_MOST 64
#define NAME_HOLDERS_PER_NAMESPACE 12

enum name_basis {
    NAME_BASIS_FREE,    /* Nobody else had the name. */
    NAME_BASIS_ADOPTED, /* The namespace was using it already. */
    NAME_BASIS_GRANT,   /* Counts only while the Namespace grants the name. */
};

struct name_holder {
    struct object_ref owner; /* Its strings belong to the record. */
    char *id;                /* All of those in one: a forged holder may borrow another's UID. */
    enum name_purpose purpose;
    enum name_basis basis;
};

struct name_record {
    struct meta meta;
    char *name;
    char *consul_ns; /* NULL for the default one. */

    struct name_holder *holders; /* Those in the spec, then those that are only in the status. */
    size_t n_holders, n_settled;
    bool repeats; /* The status still lists one that the spec has. */

    char *also, *outsiders; /* For the printer columns; NULL if empty. */
};

extern const struct view_class name_record_view;

/* Each returns a string that the caller frees. */
char *name_record_key(const char *consul_ns, const char *name); /* The object's name. */
char *name_record_shard_selector(const struct name_claim *);

/* False if the record, which may be NULL, can take no further holder from 'ns'. */
bool name_record_has_room(const struct name_record *, const char *ns);

/* The caller owns these bodies.  Each patch is a merge patch that holds only for this version. */
json_object *name_record_new(const struct name_claim *, enum name_basis);
json_object *name_record_join_patch(const struct name_record *, const struct name_claim *,
                                    enum name_basis);
json_object *name_record_status_patch(const struct name_record *, const char *outsiders);

/* Moves every holder to the spec, and drops from there those whose ID is in 'gone'. */
json_object *name_record_spec_patch(const struct name_record *, const struct dict *gone);

/* The DeleteOptions that hold only for this version. */
json_object *name_record_delete_options(const struct name_record *);

/* What the column "Also" should say, which the caller frees. */
char *name_record_also(const struct name_record *);
