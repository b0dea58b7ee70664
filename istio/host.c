#include "istio/host.h"

#include <string.h>

#include "k8s/util/text.h"

/* Returns "svc.ns" for a Service's host, and otherwise NULL.  The caller frees it. */
static char *
qualify(const char *host, const char *home)
{
    if (str_empty(host)) {
        return NULL;
    }
    const char *first = strchr(host, '.');
    if (!first) {
        return xasprintf("%s.%s", host, home);
    }
    const char *second = strchr(first + 1, '.');
    if (!second) {
        return xstrdup(host);
    }
    return str_eq(second, ".svc") || str_starts(second, ".svc.")
               ? xmemdup0(host, (size_t) (second - host))
               : NULL;
}

bool
host_alike(const char *a, const char *b)
{
    size_t length = a && b ? strcspn(a, ".") : 0;
    return length && !strncmp(a, b, length) && (!b[length] || b[length] == '.');
}

bool
host_same(const char *a, const char *a_home, const char *b, const char *b_home)
{
    if (!host_alike(a, b)) {
        return false;
    }
    AUTO_FREE char *full_a = qualify(a, a_home);
    AUTO_FREE char *full_b = qualify(b, b_home);
    return str_eq(str_or(full_a, a), str_or(full_b, b));
}

bool
host_lies_in(const char *host, const char *home, const char *ns)
{
    AUTO_FREE char *full = qualify(host, home);
    return full && str_eq(full + strcspn(full, ".") + 1, ns);
}
