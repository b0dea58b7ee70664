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

static json_object *
login_meta(json_object *token)
{
    const char *json = strchr(str_or(js_string(token, "Description"), ""), '{');
    return json ? js_parse(json, strlen(json), NULL) : NULL;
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

    AUTO_JSON json_object *meta = login_meta(token);
    const char *pod = js_string(meta, "pod");
    return is_pod_key(pod) ? xstrdup(pod) : NULL;
}

/* Older injectors note no UID.  The two times are from different clocks, hence the margin. */
bool
reap_is_of_former_pod(json_object *token, json_object *pod)
{
    AUTO_JSON json_object *meta = login_meta(token);
    const char *uid = js_string(meta, "pod-uid"), *own = js_string(pod, "metadata.uid");
    if (!str_empty(uid) && !str_empty(own)) {
        return !str_eq(uid, own);
    }
    int64_t created, born;
    return scalar_time(js_string(token, "CreateTime"), &created) &&
           scalar_time(js_string(pod, "metadata.creationTimestamp"), &born) &&
           born - created > REAP_MIN_AGE;
}
