#include "k8s/files/exec-credential.h"

#include <ctype.h>
#include <string.h>

#include "k8s/json/js.h"
#include "k8s/util/scalar.h"
#include "k8s/util/text.h"
#include "k8s/yaml/yaml.h"

static char *
encode_base64(const char *plain)
{
    struct text encoded = {0};
    for (size_t left = strlen(plain); left;) {
        size_t taken = MIN(left, 3);
        unsigned bits = 0;
        for (size_t i = 0; i < 3; i++) {
            bits = bits << 8 | (i < taken ? (unsigned char) plain[i] : 0);
        }
        for (size_t i = 0; i < 4; i++) {
            text_put(&encoded, i <= taken ? &BASE64_DIGITS[bits >> (18 - 6 * i) & 63] : "=", 1);
        }
        plain += taken;
        left -= taken;
    }
    return text_steal(&encoded);
}

char *
exec_credential_request(const struct kube_access *access, const char *ca, bool interactive)
{
    AUTO_JSON json_object *request = json_object_new_object();
    js_set_string(request, "apiVersion", access->helper.api_version);
    js_set_string(request, "kind", "ExecCredential");
    json_object *spec = js_ensure_object(request, "spec");
    js_set_bool(spec, "interactive", interactive);
    if (access->helper.wants_cluster) {
        json_object *cluster = js_ensure_object(spec, "cluster");
        AUTO_FREE char *encoded = encode_base64(str_or(ca, ""));
        js_set_string(cluster, "server", access->server);
        js_set_nonempty(cluster, "tls-server-name", access->tls_server_name);
        js_set_nonempty(cluster, "certificate-authority-data", encoded);
        js_set_bool(cluster, "insecure-skip-tls-verify", access->insecure);
        js_set(cluster, "config", json_object_get(access->helper.cluster_config));
    }
    return xstrdup(js_dump(request));
}

static bool
is_pem(const char *text)
{
    return strstr(text, "-----BEGIN ") && strstr(text, "-----END ");
}

static const char *
find_fault(json_object *status, int64_t *expires)
{
    const char *token = str_or(js_string(status, "token"), "");
    const char *cert = str_or(js_string(status, "clientCertificateData"), "");
    const char *key = str_or(js_string(status, "clientKeyData"), "");
    json_object *expiry = js_field(status, "expirationTimestamp");
    for (const char *p = token; *p; p++) {
        if (!isgraph((unsigned char) *p)) {
            return "its token has spaces or control characters in it";
        }
    }
    if (!*token && !*cert && !*key) {
        return "it gave neither a token nor a client certificate";
    }
    if ((*cert || *key) && !(is_pem(cert) && is_pem(key))) {
        return "clientCertificateData and clientKeyData must both be given, in PEM";
    }
    if (expiry && !scalar_time(js_string(expiry, ""), expires)) {
        return "its expirationTimestamp is not an RFC 3339 time";
    }
    return NULL;
}

char *
exec_credential_take(struct kube_access *access, const char *output, size_t length)
{
    AUTO_JSON json_object *reply = yaml_to_json(output, length, NULL);
    if (!js_is(reply, "kind", "ExecCredential")) {
        return xstrdup(length ? "what it printed is not an ExecCredential" : "it printed nothing");
    }
    if (!js_is(reply, "apiVersion", access->helper.api_version)) {
        return xasprintf("it answered in another apiVersion than %s, which the kubeconfig asks for",
                         access->helper.api_version);
    }
    json_object *status = js_object(reply, "status");
    access->expires = 0;
    const char *fault = find_fault(status, &access->expires);
    if (fault) {
        return xstrdup(fault);
    }
    xreplace(&access->token, xstrdup_or_null(str_or(js_string(status, "token"), NULL)));
    xreplace(&access->cert_data,
             xstrdup_or_null(str_or(js_string(status, "clientCertificateData"), NULL)));
    xreplace(&access->key_data, xstrdup_or_null(str_or(js_string(status, "clientKeyData"), NULL)));
    return NULL;
}
