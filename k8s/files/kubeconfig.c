#include "k8s/files/kubeconfig.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "k8s/json/js.h"
#include "k8s/util/text.h"
#include "k8s/yaml/yaml.h"

#define INSECURE "insecure-skip-tls-verify"
#define WANTS_CLUSTER "provideClusterInfo"
#define HELPER_GROUP "client.authentication.k8s.io"
#define LETTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"

void
kube_access_clear(struct kube_access *access)
{
    char *strings[] = {access->server,
                       access->tls_server_name,
                       access->ca_file,
                       access->ca_data,
                       access->cert_file,
                       access->cert_data,
                       access->key_file,
                       access->key_data,
                       access->token,
                       access->token_file,
                       access->helper.install_hint,
                       access->ns};
    for (size_t i = 0; i < ARRAY_SIZE(strings); i++) {
        free(strings[i]);
    }
    strlist_clear(&access->helper.argv);
    strlist_clear(&access->helper.env);
    json_object_put(access->helper.cluster_config);
    *access = (struct kube_access){0};
}

/* Or else YAML would make a number of the token 007, and a boolean of the name "no". */
static bool
is_text(const char *parent, const char *key)
{
    return !str_eq(key, INSECURE) && !str_eq(key, WANTS_CLUSTER) && !str_eq(parent, "extension");
}

static const char *
text_field(json_object *object, const char *name)
{
    return str_or(js_string(js_field(object, name), ""), NULL);
}

static void
anchor_paths(json_object *entry, const char *folder)
{
    static const char *const fields[] = {"certificate-authority", "client-certificate",
                                         "client-key", "tokenFile"};
    for (size_t i = 0; i < ARRAY_SIZE(fields); i++) {
        const char *path = text_field(entry, fields[i]);
        if (path && *path != '/') {
            js_set_format(entry, fields[i], "%s/%s", folder, path);
        }
    }
    /* A bare name is looked for in $PATH. */
    const char *command = text_field(js_field(entry, "exec"), "command");
    if (command && *command != '/' && strchr(command, '/')) {
        js_set_format(js_field(entry, "exec"), "command", "%s/%s", folder, command);
    }
}

char *
kubeconfig_merge(json_object *merged, const char *text, size_t length, const char *folder)
{
    char *error = NULL;
    AUTO_JSON json_object *file = yaml_to_json_with(text, length, is_text, &error);
    if (!file) {
        return error; /* As for kubectl, an empty file adds nothing. */
    }
    if (!js_object(file, "")) {
        return xstrdup("not a kubeconfig: wanted a mapping with clusters, users and contexts");
    }

    if (!text_field(merged, "current-context")) {
        js_set_nonempty(merged, "current-context", text_field(file, "current-context"));
    }
    static const char *const kinds[] = {"cluster", "user", "context"};
    for (size_t i = 0; i < ARRAY_SIZE(kinds); i++) {
        AUTO_FREE char *plural = xasprintf("%ss", kinds[i]);
        json_object *known = js_ensure_object(merged, kinds[i]);
        if (js_field(file, plural) != js_array(file, plural)) {
            return xasprintf("%s should be a list, with a dash before each %s", plural, kinds[i]);
        }
        JS_FOR_EACH (item, js_array(file, plural)) {
            const char *name = text_field(item, "name");
            if (name && !js_field(known, name)) {
                json_object *entry = js_field(item, kinds[i]);
                entry = entry ? entry : js_ensure_object(item, kinds[i]);
                anchor_paths(entry, folder);
                js_set(known, name, json_object_get(entry));
            }
        }
    }
    return NULL;
}

static char *
decode_base64(const char *encoded)
{
    static const char digits[] = BASE64_DIGITS;
    AUTO_TEXT struct text decoded = {0};
    unsigned bits = 0, n_bits = 0;
    for (const char *p = encoded; *p; p++) {
        const char *digit = strchr(digits, *p);
        if (digit) {
            bits = (bits << 6 | (unsigned) (digit - digits)) & 0xffff;
            n_bits += 6;
        } else if (*p != '=' && !isspace((unsigned char) *p)) {
            return NULL;
        }
        if (n_bits >= 8) {
            n_bits -= 8;
            text_putc(&decoded, (char) (bits >> n_bits));
        }
    }
    return text_steal(&decoded);
}

/* Reads 'field' as a path, unless "<field>-data" gives the content. */
static char *
read_pem(json_object *entry, const char *field, char **file, char **data)
{
    AUTO_FREE char *data_field = xasprintf("%s-data", field);
    const char *encoded = text_field(entry, data_field);
    if (!encoded) {
        *file = xstrdup_or_null(text_field(entry, field));
        return NULL;
    }
    *data = decode_base64(encoded);
    bool whole = *data && strstr(*data, "-----BEGIN ") && strstr(*data, "-----END ");
    return whole ? NULL : xasprintf("%s is not PEM in base64", data_field);
}

static bool
is_one_word(const char *string)
{
    while (isgraph((unsigned char) *string)) {
        string++;
    }
    return !*string;
}

static char *
read_cluster(json_object *cluster, struct kube_access *access)
{
    const char *server = text_field(cluster, "server");
    if (!server) {
        return xstrdup("it has no server");
    }
    access->server = strstr(server, "://") ? xstrdup(server) : xasprintf("https://%s", server);
    const char *host =
        str_or(str_after(access->server, "https://"), str_after(access->server, "http://"));
    if (str_empty(host) || !is_one_word(host) || strpbrk(host, "@?#")) {
        return xstrdup("its server is not of the form https://host[:port][/path]");
    }
    if (text_field(cluster, "proxy-url")) {
        return xstrdup("proxy-url is not supported; set https_proxy instead");
    }

    json_object *insecure = js_field(cluster, INSECURE);
    if (insecure && !json_object_is_type(insecure, json_type_boolean)) {
        return xstrdup(INSECURE " must be true or false, without quotes");
    }
    access->insecure = js_bool(insecure, "", false);
    access->tls_server_name = xstrdup_or_null(text_field(cluster, "tls-server-name"));
    json_object *extension = js_find(js_array(cluster, "extensions"), "name", HELPER_GROUP "/exec");
    access->helper.cluster_config = json_object_get(js_field(extension, "extension"));
    return read_pem(cluster, "certificate-authority", &access->ca_file, &access->ca_data);
}

/* True if the two differ at most in case and in what is not a letter. */
static bool
is_alike(const char *a, const char *b)
{
    for (;; a++, b++) {
        a += strcspn(a, LETTERS);
        b += strcspn(b, LETTERS);
        if (!*a || tolower((unsigned char) *a) != tolower((unsigned char) *b)) {
            return *a == *b;
        }
    }
}

/* Without one of its arguments or variables, a helper might log in as someone else. */
static char *
check_helper_fields(json_object *exec)
{
    static const char *const known[] = {
        "command", "args", "env", "apiVersion", "installHint", WANTS_CLUSTER, "interactiveMode"};
    JS_FOR_EACH_FIELD (field, exec) {
        for (size_t i = 0; i < ARRAY_SIZE(known); i++) {
            if (is_alike(field.name, known[i]) && !str_eq(field.name, known[i])) {
                AUTO_FREE char *quoted = str_quote(field.name);
                return xasprintf("exec's %s should be spelled %s", quoted, known[i]);
            }
        }
    }
    if (js_field(exec, "args") != js_array(exec, "args") ||
        js_field(exec, "env") != js_array(exec, "env")) {
        return xstrdup("exec's args and env should be lists, with a dash before each item");
    }
    json_object *wants_cluster = js_field(exec, WANTS_CLUSTER);
    if (wants_cluster && !json_object_is_type(wants_cluster, json_type_boolean)) {
        return xstrdup(WANTS_CLUSTER " must be true or false, without quotes");
    }
    return text_field(exec, "command") ? NULL : xstrdup("its exec has no command");
}

static char *
read_helper(json_object *exec, struct kube_helper *helper)
{
    char *error = check_helper_fields(exec);
    if (error) {
        return error;
    }
    strlist_add(&helper->argv, text_field(exec, "command"));
    JS_FOR_EACH (argument, js_array(exec, "args")) {
        if (!js_string(argument, "")) {
            return xasprintf("item %zu of exec's args should be text", argument_index + 1);
        }
        strlist_add(&helper->argv, js_string(argument, ""));
    }
    JS_FOR_EACH (variable, js_array(exec, "env")) {
        const char *name = text_field(variable, "name"), *value = js_string(variable, "value");
        if (!name || strchr(name, '=') || !value) {
            return xasprintf("item %zu of exec's env needs a name and a value", variable_index + 1);
        }
        strlist_take(&helper->env, xasprintf("%s=%s", name, value));
    }

    if (js_is(exec, "apiVersion", HELPER_GROUP "/v1")) {
        helper->api_version = HELPER_GROUP "/v1";
    } else if (js_is(exec, "apiVersion", HELPER_GROUP "/v1beta1")) {
        helper->api_version = HELPER_GROUP "/v1beta1";
    } else {
        return xstrdup("exec's apiVersion must be " HELPER_GROUP "/v1, or v1beta1");
    }
    if (js_is(exec, "interactiveMode", "Never")) {
        helper->interaction = INTERACTION_NEVER;
    } else if (js_is(exec, "interactiveMode", "Always")) {
        helper->interaction = INTERACTION_ALWAYS;
    } else if (!str_eq(str_or(text_field(exec, "interactiveMode"), "IfAvailable"), "IfAvailable")) {
        return xstrdup("exec's interactiveMode must be Never, IfAvailable or Always");
    }
    helper->wants_cluster = js_bool(exec, WANTS_CLUSTER, false);
    helper->install_hint = xstrdup_or_null(text_field(exec, "installHint"));
    return NULL;
}

static char *
read_user(json_object *user, struct kube_access *access)
{
    static const char *const unsupported[] = {"auth-provider", "username", "as"};
    for (size_t i = 0; i < ARRAY_SIZE(unsupported); i++) {
        if (js_field(user, unsupported[i]) && !js_is(user, unsupported[i], "")) {
            return xasprintf("\"%s\" is not supported; use a token, a tokenFile or a client "
                             "certificate",
                             unsupported[i]);
        }
    }

    access->token_file = xstrdup_or_null(text_field(user, "tokenFile"));
    AUTO_FREE char *token = xstrdup_or_null(text_field(user, "token"));
    access->token = token ? xstrdup(str_trim(token)) : NULL;
    if (access->token && !is_one_word(access->token)) {
        return xstrdup("its token has spaces or control characters in it");
    }

    char *error = read_pem(user, "client-certificate", &access->cert_file, &access->cert_data);
    error = error ? error : read_pem(user, "client-key", &access->key_file, &access->key_data);
    if (!error &&
        !(access->cert_file || access->cert_data) != !(access->key_file || access->key_data)) {
        error = xstrdup("client-certificate and client-key must be given together");
    }

    /* As in kubectl, credentials that are given outright leave the helper out. */
    bool given = access->token || access->token_file || access->cert_file || access->cert_data;
    if (!error && !given && js_field(user, "exec") && !js_is(user, "exec", "")) {
        error = read_helper(js_field(user, "exec"), &access->helper);
    }
    return error;
}

/* To pass over one of these would be to go on without a credential, or to trust other CAs. */
static char *
check_fields(json_object *entry)
{
    static const char *const texts[] = {"server",
                                        "tls-server-name",
                                        "certificate-authority",
                                        "certificate-authority-data",
                                        "client-certificate",
                                        "client-certificate-data",
                                        "client-key",
                                        "client-key-data",
                                        "token",
                                        "tokenFile"};
    if (!js_object(entry, "")) {
        return xstrdup("wanted lines of \"key: value\", with a plain space after the colon");
    }
    JS_FOR_EACH_FIELD (field, entry) {
        if (is_alike(field.name, "exec") && !str_eq(field.name, "exec")) {
            AUTO_FREE char *quoted = str_quote(field.name);
            return xasprintf("%s should be spelled exec", quoted);
        }
        for (size_t i = 0; field.value && i < ARRAY_SIZE(texts); i++) {
            if (!is_alike(field.name, texts[i])) {
                continue;
            }
            if (!str_eq(field.name, texts[i])) {
                AUTO_FREE char *quoted = str_quote(field.name);
                return xasprintf("%s should be spelled %s", quoted, texts[i]);
            }
            if (!js_string(field.value, "")) {
                return xasprintf("%s should be text, not a list or a mapping", texts[i]);
            }
        }
    }
    return NULL;
}

/* Looks up the 'kind' that 'context' names, and has 'read' take it in. */
static char *
follow(json_object *merged, json_object *context, const char *kind,
       char *(*read)(json_object *, struct kube_access *), struct kube_access *access)
{
    const char *name = text_field(context, kind);
    json_object *entry = js_field(js_field(merged, kind), name);
    AUTO_FREE char *quoted = str_quote(name);
    if (!entry) {
        return xasprintf("the current context's %s %s is not defined", kind, quoted);
    }
    AUTO_FREE char *error = check_fields(entry);
    error = error ? error : read(entry, access);
    return error ? xasprintf("%s %s: %s", kind, quoted, error) : NULL;
}

char *
kubeconfig_resolve(json_object *merged, const char *wanted, struct kube_access *access)
{
    const char *name = str_or(wanted, text_field(merged, "current-context"));
    if (!name) {
        return xstrdup(js_field(merged, "context") ? "current-context is not set"
                                                   : "it is empty, or does not exist");
    }
    json_object *context = js_field(js_field(merged, "context"), name);
    if (!context) {
        AUTO_FREE char *quoted = str_quote(name);
        return xasprintf("%scontext %s is not defined", wanted ? "" : "current-", quoted);
    }

    access->ns = xstrdup_or_null(text_field(context, "namespace"));
    char *error = follow(merged, context, "cluster", read_cluster, access);
    if (!error && text_field(context, "user")) {
        error = follow(merged, context, "user", read_user, access);
    }
    return error;
}

bool
kubeconfig_is_account_token(const char *token)
{
    const char *dot = strchr(str_or(token, ""), '.');
    if (!dot) {
        return false;
    }
    /* A JWT's second part is its claims, in the URL-safe alphabet. */
    AUTO_FREE char *encoded = xmemdup0(dot + 1, strcspn(dot + 1, "."));
    for (char *p = encoded; (p = strpbrk(p, "-_")); p++) {
        *p = *p == '-' ? '+' : '/';
    }
    AUTO_FREE char *text = decode_base64(encoded);
    AUTO_JSON json_object *claims = text ? js_parse(text, strlen(text), NULL) : NULL;
    return str_starts(js_string(claims, "sub"), "system:serviceaccount:");
}
