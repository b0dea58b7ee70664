#include "consul/api/reap.h"

#include <string.h>

#include "k8s/json/js.h"
#include "k8s/util/text.h"

#define ALPHANUMERIC "abcdefghijklmnopqrstuvwxyz0123456789"

/* Returns what follows a Kubernetes name, or NULL if there is none. */
static const char *
skip_name(const char *p)
{
    return p && strspn(p, ALPHANUMERIC) ? p + strspn(p, ALPHANUMERIC "-.") : NULL;
}

/* Whoever logs in chooses this text, and what cannot name a pod must not be found absent. */
static bool
is_pod_key(const char *key)
{
    const char *slash = skip_name(key);
    const char *end = slash && *slash == '/' ? skip_name(slash + 1) : NULL;
    return end && !*end;
}

char *
reap_pod_of(json_object *token, const char *auth_method, int64_t wall)
{
    int64_t created;
    if (str_empty(auth_method) || !js_is(token, "AuthMethod", auth_method) ||
        str_empty(js_string(token, "AccessorID")) ||
        !scalar_time(js_string(token, "CreateTime"), &created) || wall - created <= REAP_MIN_AGE) {
        return NULL;
    }

    const char *json = strchr(str_or(js_string(token, "Description"), ""), '{');
    AUTO_JSON json_object *meta = json ? js_parse(json, strlen(json), NULL) : NULL;
    const char *pod = js_string(meta, "pod");
    return is_pod_key(pod) ? xstrdup(pod) : NULL;
}
