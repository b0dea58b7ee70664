#include "agent/kube/credentials.h"

#include <errno.h>
#include <libgen.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "agent/kube/credential-helper.h"
#include "agent/net/file.h"
#include "k8s/json/js.h"
#include "k8s/util/scalar.h"

static char *
merge_file(json_object *merged, const char *path, bool may_be_absent)
{
    AUTO_TEXT struct text text = {0};
    AUTO_FREE char *error = file_read(path, JS_MAX_BYTES, &text);
    if (error) {
        return may_be_absent && errno == ENOENT ? NULL : xasprintf("kubeconfig %s", error);
    }
    AUTO_FREE char *copy = xstrdup(path);
    error = kubeconfig_merge(merged, text_cstr(&text), text.length, dirname(copy));
    return error ? xasprintf("kubeconfig %s: %s", path, error) : NULL;
}

/* Like $KUBECONFIG, 'paths' may list several files, of which some may be absent. */
static char *
from_kubeconfig(const char *paths, const char *context, struct kube_access *access)
{
    AUTO_STRLIST struct strlist files = {0};
    strlist_split(&files, paths, ':');

    AUTO_JSON json_object *merged = json_object_new_object();
    for (size_t i = 0; i < files.count; i++) {
        char *error = merge_file(merged, files.items[i], files.count > 1);
        if (error) {
            return error;
        }
    }
    AUTO_FREE char *error = kubeconfig_resolve(merged, context, access);
    return error ? xasprintf("kubeconfig %s: %s", paths, error) : NULL;
}

static char *
from_pod(const char *folder, struct kube_access *access)
{
    const char *host = getenv("KUBERNETES_SERVICE_HOST");
    const char *port_text = str_or(getenv("KUBERNETES_SERVICE_PORT"), "443");
    if (str_empty(host)) {
        return xstrdup("no Kubernetes credentials: this is not a pod (KUBERNETES_SERVICE_HOST is "
                       "unset), so set kubernetes.kubeconfig or KUBECONFIG");
    }
    int port;
    if (!scalar_port(port_text, &port)) {
        AUTO_FREE char *quoted = str_quote(port_text);
        return xasprintf("KUBERNETES_SERVICE_PORT is %s; wanted a port number", quoted);
    }

    AUTO_FREE char *address = scalar_format_host_port(host, port);
    access->server = xasprintf("https://%s", address);
    access->ca_file = xasprintf("%s/ca.crt", folder);
    access->token_file = xasprintf("%s/token", folder);
    return NULL;
}

/* libcurl reads these itself, but only on connecting, and its message is less clear. */
static char *
check_readable(const char *what, const char *path)
{
    AUTO_TEXT struct text text = {0};
    AUTO_FREE char *error = path ? file_read(path, JS_MAX_BYTES, &text) : NULL;
    return error ? xasprintf("Kubernetes %s %s", what, error) : NULL;
}

static char *
load(const struct kubernetes_settings *settings, const char *context, struct kube_access *access)
{
    char *error = str_empty(settings->kubeconfig)
                      ? from_pod(settings->service_account_dir, access)
                      : from_kubeconfig(settings->kubeconfig, context, access);
    if (!error && access->token_file) {
        AUTO_FREE char *why = file_read_secret(access->token_file, &access->token);
        error = why ? xasprintf("Kubernetes token %s", why) : NULL;
    }
    error = error ? error : check_readable("CA", access->ca_file);
    error = error ? error : check_readable("client certificate", access->cert_file);
    return error ? error : check_readable("client key", access->key_file);
}

char *
credentials_load(const struct kubernetes_settings *settings, struct kube_access *access)
{
    char *error = load(settings, NULL, access);
    if (!error && access->helper.argv.count) {
        error = xasprintf("kubeconfig %s: \"exec\" is only for the commands that ask the cluster; "
                          "use a token, a tokenFile or a client certificate",
                          settings->kubeconfig);
    }
    return error;
}

char *
credentials_load_user(const struct kubernetes_settings *settings, const char *context,
                      int64_t timeout, struct kube_access *found)
{
    struct kubernetes_settings chosen = *settings;
    AUTO_FREE char *usual = xasprintf("%s/.kube/config", str_or(getenv("HOME"), ""));
    if (str_empty(chosen.kubeconfig) &&
        (context || str_empty(getenv("KUBERNETES_SERVICE_HOST")) || access(usual, F_OK) == 0)) {
        chosen.kubeconfig = usual;
    }
    char *error = load(&chosen, context, found);
    return error || !found->helper.argv.count ? error : credential_helper_run(found, timeout);
}

char *
credentials_account_token(const struct kubernetes_settings *settings, char **token)
{
    AUTO_FREE char *path = xasprintf("%s/token", settings->service_account_dir);
    if (str_empty(settings->kubeconfig) || access(path, F_OK) == 0) {
        return file_read_secret(path, token);
    }

    struct kube_access found = {0};
    char *error = credentials_load(settings, &found);
    if (!error && !kubeconfig_is_account_token(found.token)) {
        error = xasprintf("%s is absent, and kubeconfig %s has no service account's token", path,
                          settings->kubeconfig);
    } else if (!error) {
        xreplace(token, STEAL(found.token));
    }
    kube_access_clear(&found);
    return error;
}
