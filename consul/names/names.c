#include "consul/names/names.h"

#include <strings.h>

#include "k8s/json/js.h"
#include "k8s/util/text.h"

void
name_use_add(struct name_use *use, json_object *catalog_item)
{
    json_object *meta = js_object(catalog_item, "ServiceMeta");
    strlist_add_new(&use->namespaces,
                    str_or(js_string(meta, "k8s-namespace"), js_string(meta, "external-k8s-ns")));
}

/* Consul's catalog and DNS ignore case, so these rules do too. */
bool
name_is_reserved(const char *name)
{
    AUTO_FREE char *lower = str_lower(xstrdup(name));
    return str_eq(lower, "consul") || str_ends(lower, "-sidecar-proxy") ||
           str_starts(lower, "meshlet-");
}

bool
name_is_granted(const char *name, const struct namespace_info *object)
{
    AUTO_STRLIST struct strlist granted = {0};
    if (object) {
        strlist_split(&granted, strmap_get(&object->meta.annotations, NAMES_ANNOTATION), ',');
    }
    for (size_t i = 0; i < granted.count; i++) {
        if (str_eq(granted.items[i], "*") || strcasecmp(granted.items[i], name) == 0) {
            return true;
        }
    }
    return false;
}

char *
name_refusal(const char *name, const char *ns, const struct namespace_info *object,
             const struct name_use *use)
{
    AUTO_FREE char *quoted = str_quote(name);
    if (name_is_reserved(name)) {
        return xasprintf("the Consul name %s is reserved (consul, *-sidecar-proxy and meshlet-* "
                         "are, whatever " NAMES_ANNOTATION " says); choose another",
                         quoted);
    }
    if (!use || !use->namespaces.count || strlist_has(&use->namespaces, ns) ||
        name_is_granted(name, object)) {
        return NULL;
    }
    return xasprintf("the Consul name %s has instances, but none from namespace %s; choose "
                     "another, or list it in that Namespace's annotation " NAMES_ANNOTATION,
                     quoted, ns);
}
