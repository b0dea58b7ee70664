#include "k8s/files/kubeconfig.h"

#include <string.h>

#include "k8s/json/js.h"
#include "k8s/util/text.h"
#include "tests/unit/harness.h"

/* "-----BEGIN X-----\nA\n-----END X-----\n" */
#define PEM_BASE64 "LS0tLS1CRUdJTiBYLS0tLS0KQQotLS0tLUVORCBYLS0tLS0K"

static char *
merge(json_object *merged, const char *text, const char *folder)
{
    return kubeconfig_merge(merged, text, strlen(text), folder);
}

static char *
resolve(const char *cluster, const char *user, struct kube_access *access)
{
    AUTO_FREE char *text = xasprintf("current-context: 1\n"
                                     "contexts:\n"
                                     "- {name: other, context: {cluster: x, user: x}}\n"
                                     "- {name: 1, context: {cluster: c, user: u}}\n"
                                     "clusters: [{name: c, cluster: {%s}}]\n"
                                     "users: [{name: u, user: {%s}}]\n",
                                     cluster, user);
    AUTO_JSON json_object *merged = json_object_new_object();
    char *error = merge(merged, text, "/etc/k");
    return error ? error : kubeconfig_resolve(merged, NULL, access);
}

TEST(paths_are_relative_to_the_file_and_data_is_decoded)
{
    struct kube_access access = {0};
    AUTO_FREE char *error = resolve(
        "server: 'https://h:1/p', certificate-authority: ca.crt, tls-server-name: api",
        "tokenFile: /t, client-certificate-data: " PEM_BASE64 ", client-key: ../k.pem", &access);
    CHECK(error == NULL);
    CHECK_STR(access.server, "https://h:1/p");
    CHECK_STR(access.tls_server_name, "api");
    CHECK_STR(access.ca_file, "/etc/k/ca.crt");
    CHECK_STR(access.token_file, "/t");
    CHECK_STR(access.cert_data, "-----BEGIN X-----\nA\n-----END X-----\n");
    CHECK_STR(access.key_file, "/etc/k/../k.pem");
    CHECK(!access.insecure);
    kube_access_clear(&access);
}

TEST(what_cannot_work_is_refused_by_name)
{
    const char *cases[][3] = {
        {"server: h", "exec: {command: aws}", "user \"u\": exec's apiVersion must be"},
        {"server: h", "exec: aws", "its exec has no command"},
        {"server: h", "Exec: {command: aws}", "should be spelled exec"},
        {"server: h", "exec: {command: aws, Args: [a]}", "should be spelled args"},
        {"server: h", "exec: {command: aws, args: a secret}", "should be lists"},
        {"server: h", "exec: {command: aws, args: [a, {b: secret}]}", "item 2 of exec's args"},
        {"server: h", "exec: {command: aws, env: [{A: secret}]}", "item 1 of exec's env"},
        {"server: h", "auth-provider: {name: gcp}", "\"auth-provider\" is not supported"},
        {"server: h", "token: t, as: admin", "\"as\" is not supported"},
        {"server: h", "token: 'sec ret'", "its token has spaces"},
        {"server: h", "client-key: k", "must be given together"},
        {"", "", "cluster \"c\": it has no server"},
        {"server: 'ftp://h'", "", "https://host"},
        {"server: 'https://me:secret@h'", "", "https://host"},
        {"server: h, certificate-authority-data: '!'", "", "certificate-authority-data is not PEM"},
        {"server: h, insecure-skip-tls-verify: 'false'", "", "must be true or false"},
        {"server: h", "token-file: t", "\"token-file\" should be spelled tokenFile"},
        {"server: h", "Token\u00a0: secret", "should be spelled token"},
        {"server: h", "token: [secret]", "token should be text"},
        {"server: h, certificate-authority: {a: b}", "", "certificate-authority should be text"},
        {"server: [", "", "line 5"},
    };
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        struct kube_access access = {0};
        AUTO_FREE char *error = resolve(cases[i][0], cases[i][1], &access);
        CHECK_HAS(error, cases[i][2]);
        CHECK(!error || (!strstr(error, "secret") && !strstr(error, "sec ret")));
        kube_access_clear(&access);
    }
}

TEST(what_looks_like_a_number_or_a_boolean_stays_as_written)
{
    const char *tokens[] = {"0123", "1.10", "0x1F", "1e3", "12345678901234567890123", "no"};
    for (size_t i = 0; i < ARRAY_SIZE(tokens); i++) {
        struct kube_access access = {0};
        AUTO_FREE char *user = xasprintf("token: %s", tokens[i]);
        CHECK(!resolve("server: h, insecure-skip-tls-verify: yes", user, &access));
        CHECK_STR(access.token, tokens[i]);
        CHECK(access.insecure);
        kube_access_clear(&access);
    }
}

TEST(a_file_of_the_wrong_shape_is_refused_for_that)
{
    const char *cases[][2] = {
        {"# nothing\n", "it is empty"},
        {"clusters:\n  name: c\n", "clusters should be a list"},
        {"current-context: x\n"
         "contexts: [{name: x, context: {cluster: c, user: u}}]\n"
         "clusters: [{name: c, cluster: {server: h}}]\n"
         "users:\n- name: u\n  user:\n    token:secret\n",
         "user \"u\": wanted lines of \"key: value\""},
    };
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        AUTO_JSON json_object *merged = json_object_new_object();
        struct kube_access access = {0};
        AUTO_FREE char *error = merge(merged, cases[i][0], "/");
        error = error ? error : kubeconfig_resolve(merged, NULL, &access);
        CHECK_HAS(error, cases[i][1]);
        kube_access_clear(&access);
    }
}

TEST(of_several_files_the_first_to_define_a_name_wins)
{
    AUTO_JSON json_object *merged = json_object_new_object();
    struct kube_access access = {0};
    CHECK(!merge(merged, "", "/empty"));
    CHECK(!merge(merged, "clusters: [{name: c, cluster: {server: first}}]", "/a"));
    AUTO_FREE char *error = kubeconfig_resolve(merged, NULL, &access);
    CHECK_STR(error, "current-context is not set");

    CHECK(!merge(merged,
                 "current-context: x\n"
                 "contexts: [{name: x, context: {cluster: c, user: u}}]\n"
                 "clusters: [{name: c, cluster: {server: second}}]\n"
                 "users: [{name: u, user: {tokenFile: t}}]\n",
                 "/b"));
    CHECK(!kubeconfig_resolve(merged, NULL, &access));
    CHECK_STR(access.server, "https://first");
    CHECK_STR(access.token_file, "/b/t");
    kube_access_clear(&access);
}

TEST(a_helper_is_read_unless_credentials_are_given)
{
    const char *exec = "exec: {apiVersion: client.authentication.k8s.io/v1beta1, command: bin/get, "
                       "args: [--id, 007, no], env: [{name: A, value: 1}], interactiveMode: Never, "
                       "provideClusterInfo: true}";
    struct kube_access access = {0};
    AUTO_FREE char *error = resolve("server: h", exec, &access);
    CHECK(error == NULL);
    AUTO_FREE char *argv = strlist_join(&access.helper.argv, " ");
    CHECK_STR(argv, "/etc/k/bin/get --id 007 no");
    CHECK(strlist_has(&access.helper.env, "A=1"));
    CHECK(access.helper.wants_cluster && access.helper.interaction == INTERACTION_NEVER);
    kube_access_clear(&access);

    AUTO_FREE char *both = xasprintf("token: t, %s", exec);
    CHECK(resolve("server: h", both, &access) == NULL);
    CHECK_INT(access.helper.argv.count, 0);
    kube_access_clear(&access);
}
