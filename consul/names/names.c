#include "consul/names/names.h"

#include <strings.h>

#include "k8s/util/strlist.h"
#include "k8s/util/text.h"

/* Consul's catalog and DNS ignore case, so these rules do too. */
bool
name_is_reserved(const char *name)
{
    AUTO_FREE char *lower = str_lower(xstrdup(name));
    return str_eq(lower, "consul") || str_ends(lower, "-sidecar-proxy") ||
           str_starts(lower, "meshlet-");
}

bool
name_is_listed(const char *name, const struct namespace_info *object, const char *annotation)
{
    AUTO_STRLIST struct strlist granted = {0};
    if (object) {
        strlist_split(&granted, strmap_get(&object->meta.annotations, annotation), ',');
    }
    for (size_t i = 0; i < granted.count; i++) {
        if (str_eq(granted.items[i], "*") || strcasecmp(granted.items[i], name) == 0) {
            return true;
        }
    }
    return false;
}

bool
name_is_granted(const char *name, const struct namespace_info *object)
{
    return name_is_listed(name, object, NAMES_ANNOTATION);
}
