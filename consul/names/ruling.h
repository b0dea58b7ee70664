/* Whether a claim to a name is lawful, from its record and, only if that leaves it open, from the
 * catalog.  The caller finds out what the ruling needs and asks again, until it needs nothing. */
#pragma once

#include "consul/names/name-use.h"
#include "consul/names/record.h"
#include "k8s/objects/node-cache.h"

struct name_evidence {
    const struct node_cache *cache;    /* For the Namespaces' grants. */
    const struct name_record *record;  /* NULL if there is none, or none can be had. */
    const struct dict *present, *gone; /* The IDs of the holders that have been looked for. */
    const struct name_use *use;        /* NULL until the catalog has been read. */

    /* The namespaces that this node has let in with no record, which the catalog may not show yet.
     * May be NULL. */
    const struct strlist *unrecorded;
};

enum name_finding {
    NAME_NEEDS_HOLDER, /* Does 'holder' still exist? */
    NAME_NEEDS_CATALOG,
    NAME_IS_HELD,      /* Lawful, and on record. */
    NAME_IS_LAWFUL,    /* Lawful, once it is recorded on 'basis'. */
    NAME_IS_TOLERATED, /* Its grant is gone.  It may go on while it has instances, but holds
                          nothing. */
    NAME_IS_TAKEN,
};

struct name_ruling {
    enum name_finding finding;
    const struct name_holder *holder;
    enum name_basis basis;
    char *refusal; /* If taken; the caller frees it. */
};

/* The name must not be reserved. */
struct name_ruling name_rule(const struct name_claim *, const struct name_evidence *);

/* False if the holder rests on a grant that has been withdrawn. */
bool name_holder_stands(const struct name_holder *, const char *name, const struct node_cache *);

/* "namespace a, namespace b and outside Kubernetes", for a list as in struct name_use.  The caller
 * frees it. */
char *name_users_format(const struct strlist *namespaces);
