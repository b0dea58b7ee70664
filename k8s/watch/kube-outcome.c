#include "k8s/watch/kube-outcome.h"

#include <string.h>

#include "k8s/json/js.h"
#include "k8s/util/text.h"

enum outcome
kube_outcome(int status, json_object *body, const char *name)
{
    switch (status) {
    case 403:
        return OUTCOME_FORBIDDEN;
    case 404:
        /* A bare 404 may be a proxy's, or mean that the kind is not served. */
        return name && js_is(body, "reason", "NotFound") && js_is(body, "details.name", name)
                   ? OUTCOME_ABSENT
                   : OUTCOME_RETRY;
    case 409:
        return OUTCOME_CONFLICT;
    case 400:
    case 405:
    case 413:
    case 415:
    case 422:
        return OUTCOME_REFUSED;
    case 500:
        /* An admission webhook that fails does so for the objects that it covers alone. */
        return strstr(str_or(js_string(body, "message"), ""), "webhook") ? OUTCOME_REFUSED
                                                                         : OUTCOME_RETRY;
    default:
        return status / 100 == 2 ? OUTCOME_OK : OUTCOME_RETRY;
    }
}
