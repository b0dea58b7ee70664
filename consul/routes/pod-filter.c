#include "consul/routes/pod-filter.h"

#include <string.h>

#include "k8s/util/text.h"

/* A ReplicaSet makes up the end of its pods' names. */
#define GENERATED_LENGTH 5
#define GENERATED ".{5}"

#define IN_NAMESPACE "Service.Meta[\"k8s-namespace\"] == \""
#define OPENING IN_NAMESPACE "%s\" and Service.Meta[\"pod-name\"] matches \"^("
#define CLOSING ")$\""

static char *
make_pattern(const char *name, size_t length, const char *ending)
{
    struct text pattern = {0};
    for (const char *p = name; p < name + length; p++) {
        text_put(&pattern, *p == '.' ? "[.]" : p, *p == '.' ? 3 : 1);
    }
    text_puts(&pattern, ending);
    return text_steal(&pattern);
}

char *
pod_filter_exact(const char *pod)
{
    return make_pattern(pod, strlen(pod), "");
}

char *
pod_filter_siblings(const char *pod)
{
    size_t length = strlen(pod);
    return make_pattern(pod, length - MIN(length, GENERATED_LENGTH), GENERATED);
}

char *
pod_filter_format(const char *ns, const struct dict *patterns)
{
    AUTO_STRLIST struct strlist sorted = {0};
    dict_keys(patterns, &sorted);
    AUTO_FREE char *list = strlist_join(&sorted, "|");
    return xasprintf(OPENING "%s" CLOSING, ns, list);
}

char *
pod_filter_namespace(const char *filter)
{
    const char *ns = str_after(filter, IN_NAMESPACE);
    return ns ? xmemdup0(ns, strcspn(ns, "\"")) : NULL;
}

void
pod_filter_parse(const char *filter, const char *ns, struct dict *patterns)
{
    AUTO_FREE char *opening = xasprintf(OPENING, ns);
    const char *rest = str_after(filter, opening);
    size_t length = rest ? strcspn(rest, ")") : 0;
    if (!rest || !str_eq(rest + length, CLOSING)) {
        return;
    }
    AUTO_FREE char *list = xmemdup0(rest, length);
    AUTO_STRLIST struct strlist items = {0};
    strlist_split(&items, list, '|');
    for (size_t i = 0; i < items.count; i++) {
        dict_put(patterns, items.items[i], NULL);
    }
}

const char *
pod_filter_find(const struct dict *patterns, const char *pod)
{
    AUTO_FREE char *exact = pod_filter_exact(pod);
    AUTO_FREE char *siblings = pod_filter_siblings(pod);
    const struct dict_entry *found = dict_find(patterns, exact);
    found = found ? found : dict_find(patterns, siblings);
    return found ? found->key : NULL;
}
