#include "k8s/objects/scope.h"

#include "k8s/util/text.h"

enum namespace_scope
namespace_scope(const char *ns, const struct strlist *allow, const struct strlist *deny)
{
    if (str_eq(ns, "kube-system") || str_eq(ns, "kube-public") ||
        str_eq(ns, "local-path-storage")) {
        return SCOPE_SYSTEM;
    }
    if (strlist_has(deny, ns) || strlist_has(deny, "*")) {
        return SCOPE_DENIED;
    }
    return strlist_has(allow, ns) || strlist_has(allow, "*") ? SCOPE_IN : SCOPE_NOT_ALLOWED;
}
