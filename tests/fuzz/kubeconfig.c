/* Kubeconfigs.  The input is one file, or several with a form feed between them.  Where
 * it names a credential helper, its last file is also what that helper prints. */
#include "k8s/files/kubeconfig.h"

#include <ctype.h>

#include "k8s/files/exec-credential.h"
#include "tests/fuzz/fuzz.h"

static void
check_word(const char *string)
{
    for (const char *p = string; p && *p; p++) {
        HOLDS(isgraph((unsigned char) *p));
    }
}

static void
check_pem(const char *file, const char *data)
{
    HOLDS(!file || !data);
    HOLDS(!file || *file == '/');
    HOLDS(!data || strstr(data, "-----BEGIN "));
}

/* The server and the token go into requests as they are. */
static void
check_access(const struct kube_access *access)
{
    HOLDS(str_starts(access->server, "https://") || str_starts(access->server, "http://"));
    HOLDS(!strpbrk(access->server, "@?#"));
    check_word(access->server);
    check_word(access->token);
    check_pem(access->ca_file, access->ca_data);
    check_pem(access->cert_file, access->cert_data);
    check_pem(access->key_file, access->key_data);
    check_pem(access->token_file, NULL);
    HOLDS(!(access->cert_file || access->cert_data) == !(access->key_file || access->key_data));
    kubeconfig_is_account_token(access->token);
}

static void
check_helper(struct kube_access *access, const char *output, size_t length)
{
    const char *command = access->helper.argv.items[0];
    HOLDS(*command == '/' || (*command && !strchr(command, '/')));
    HOLDS(!access->token && !access->token_file && !access->cert_file && !access->cert_data);

    AUTO_FREE char *request = exec_credential_request(access, access->ca_data, false);
    HOLDS(strstr(request, access->helper.api_version));
    AUTO_FREE char *error = exec_credential_take(access, output, length);
    HOLDS(error ? fuzz_is_printable(error) : access->token || access->cert_data);
    check_access(access);
}

/* Everything that came of it, as text. */
static char *
resolve(json_object *merged, const char *text, size_t size)
{
    struct kube_access access = {0};
    struct text outcome = {0};
    AUTO_FREE char *error = kubeconfig_resolve(merged, NULL, &access);
    if (error) {
        HOLDS(fuzz_is_printable(error));
    } else {
        check_access(&access);
    }
    if (!error && access.helper.argv.count) {
        const char *feed = memrchr(text, '\f', size), *last = feed ? feed + 1 : text;
        check_helper(&access, last, size - (size_t) (last - text));
        text_format(&outcome, "%s|", access.helper.argv.items[0]);
    }
    const char *parts[] = {error,           access.server,     access.tls_server_name,
                           access.ca_file,  access.ca_data,    access.cert_file,
                           access.key_file, access.cert_data,  access.key_data,
                           access.token,    access.token_file, access.insecure ? "insecure" : ""};
    for (size_t i = 0; i < ARRAY_SIZE(parts); i++) {
        text_format(&outcome, "%s|", str_or(parts[i], ""));
    }
    kube_access_clear(&access);
    return text_steal(&outcome);
}

static bool
merge_all(json_object *merged, const char *text, size_t size, const char *folder)
{
    for (size_t at = 0; at <= size;) {
        const char *end = memchr(text + at, '\f', size - at);
        size_t length = end ? (size_t) (end - text) - at : size - at;
        AUTO_FREE char *error = kubeconfig_merge(merged, text + at, length, folder);
        if (error) {
            HOLDS(fuzz_is_printable(error));
            return false;
        }
        at += length + 1;
    }
    return true;
}

int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO_JSON json_object *merged = json_object_new_object();
    if (!merge_all(merged, (const char *) data, size, "/first")) {
        return 0;
    }
    AUTO_FREE char *once = resolve(merged, (const char *) data, size);

    /* The first file to define a name wins, so the same files again add nothing. */
    HOLDS(merge_all(merged, (const char *) data, size, "/second"));
    AUTO_FREE char *twice = resolve(merged, (const char *) data, size);
    SAME_TEXT(once, twice);
    return 0;
}
