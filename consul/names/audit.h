/* What the leader makes of one record: who shares the name unlawfully, and how to tidy it. */
#pragma once

#include "consul/names/ruling.h"

struct name_audit {
    const struct node_cache *cache; /* For the Namespaces' grants. */
    const struct name_record *record;
    const struct dict *gone;    /* The IDs of holders that are known to exist no more. */
    const struct name_use *use; /* NULL if the catalog has not been read. */
};

/* The namespace of a holder that would mind an outsider; or NULL, and then the catalog is not worth
 * reading.  A holder with a grant shares the name on purpose. */
const char *name_audit_insider(const struct name_audit *);

/* Files NameShared on each holder that has company, and returns what the record's column
 * "Outsiders" should say, which the caller frees. */
char *name_audit_outsiders(const struct name_audit *, struct problems *);

enum name_tidying {
    NAME_TIDY,
    NAME_DELETE,
    NAME_PATCH_SPEC,
    NAME_PATCH_STATUS,
};

/* The next write that the record needs.  Unless it is tidy, the caller owns '*body'. */
enum name_tidying name_audit_tidy(const struct name_audit *, const char *outsiders,
                                  json_object **body);
