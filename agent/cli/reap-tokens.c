/* meshlet reap-tokens: the one duty of consul-k8s's controller that takes acl:write, which no node
 * should hold. */
#include <string.h>

#include "agent/cli/oneshot.h"
#include "agent/runtime/clock.h"
#include "consul/api/outcome.h"
#include "consul/api/reap.h"
#include "k8s/json/js.h"
#include "k8s/util/text.h"

struct criteria {
    const char *method;
    int64_t wall;
};

static bool
is_candidate(const void *aux, json_object *token)
{
    const struct criteria *criteria = aux;
    AUTO_FREE char *pod = reap_pod_of(token, criteria->method, criteria->wall);
    return pod != NULL;
}

/* A misspelled method would otherwise look like one with nothing to reap. */
static bool
method_exists(struct oneshot *oneshot, const char *method)
{
    const struct sync_options *sync = &oneshot->settings->sync;
    const char *ns =
        sync->namespaces && !sync->namespace_mirroring ? sync->destination_namespace : NULL;
    AUTO_ONESHOT_REPLY struct oneshot_reply reply =
        oneshot_call(oneshot, "GET", "/v1/acl/auth-method/", method, ns, NULL);
    AUTO_FREE char *quoted = str_quote(method);
    if (consul_outcome(reply.status, reply.error) == OUTCOME_ABSENT) {
        oneshot_fail(oneshot, "Consul has no auth method %s", quoted);
    } else if (reply.error) {
        oneshot_fail(oneshot, "cannot read the auth method %s (this command needs acl:write): %s",
                     quoted, reply.error);
    }
    return !reply.error;
}

/* Returns false if a server has stopped answering. */
static bool
reap_token(struct oneshot *oneshot, json_object *token, const char *pod)
{
    const char *accessor = js_string(token, "AccessorID");
    AUTO_FREE char *ns = xmemdup0(pod, strcspn(pod, "/"));
    AUTO_ONESHOT_REPLY struct oneshot_reply found =
        oneshot_kube_get(oneshot, &kube_pods, ns, pod + strlen(ns) + 1);
    if (!found.absent && !reap_is_of_former_pod(token, found.object)) {
        if (found.error) {
            AUTO_FREE char *detail = xasprintf("cannot look for pod %s: %s", pod, found.error);
            oneshot_record(oneshot, "token", accessor, ONESHOT_FAILED, detail);
        }
        return found.status != 0;
    }

    AUTO_ONESHOT_REPLY struct oneshot_reply deleted = oneshot_call(
        oneshot, "DELETE", "/v1/acl/token/", accessor, oneshot_namespace_of(oneshot, token), NULL);
    bool failed = deleted.error && consul_outcome(deleted.status, deleted.error) != OUTCOME_ABSENT;
    AUTO_FREE char *detail =
        xasprintf("pod %s %s", pod, found.absent ? "is gone" : "has been replaced");
    oneshot_record(oneshot, "token", accessor, failed ? ONESHOT_FAILED : ONESHOT_REMOVED,
                   failed ? deleted.error : detail);
    return deleted.status != 0;
}

static void
reap_tokens(struct oneshot *oneshot, const char *method)
{
    /* Across Consul namespaces the filter would need the method's own; is_candidate() suffices. */
    AUTO_TEXT struct text path = {0};
    text_puts(&path, "/v1/acl/tokens");
    if (!oneshot->settings->sync.namespaces) {
        text_puts(&path, "?authmethod=");
        text_put_url(&path, method);
    }

    struct criteria criteria = {method, clock_wall()};
    AUTO_JSON json_object *tokens = oneshot_list(oneshot, path.data, is_candidate, &criteria);
    JS_FOR_EACH (token, tokens) {
        AUTO_FREE char *pod = reap_pod_of(token, method, criteria.wall);
        if (!reap_token(oneshot, token, pod)) {
            break;
        }
    }
}

/* Our token has registered nothing, and is too strong to leave behind at each run. */
static void
log_out(struct oneshot *oneshot)
{
    bool dry_run = oneshot->dry_run;
    oneshot->dry_run = false;
    AUTO_ONESHOT_REPLY struct oneshot_reply reply =
        oneshot_call(oneshot, "POST", "/v1/acl/logout", NULL, NULL, NULL);
    oneshot->dry_run = dry_run;
    if (reply.error) {
        oneshot_fail(oneshot, "cannot log out of Consul: %s", reply.error);
    }
}

static enum exit_status
run(const struct arguments *arguments)
{
    const char *method = arguments->auth_method;
    if (str_empty(method)) {
        command_error(
            "reap-tokens needs --auth-method NAME: the method that mesh pods log in with");
        return EXIT_USAGE;
    }

    struct oneshot oneshot;
    if (oneshot_begin(&oneshot, arguments) && oneshot_connect(&oneshot, true)) {
        if (method_exists(&oneshot, method)) {
            reap_tokens(&oneshot, method);
        }
        if (!str_empty(oneshot.settings->consul.auth_method)) {
            log_out(&oneshot);
        }
    }
    return oneshot_end(&oneshot, "No token is left over.");
}

const struct command reap_tokens_command = {
    .name = "reap-tokens",
    .summary = "Delete the ACL tokens of mesh pods that are gone",
    .description = "Deletes each token of the auth method that is over 10 minutes old and whose "
                   "pod the API server says does not exist, or has been replaced. The method must "
                   "serve this cluster "
                   "alone. Needs acl:write in Consul, and the right to get pods.",
    .options = OPTIONS_SETTINGS | OPTION_OUTPUT | OPTION_AUTH_METHOD | OPTION_DRY_RUN,
    .run = run,
};
