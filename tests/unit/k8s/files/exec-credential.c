#include "k8s/files/exec-credential.h"

#include <string.h>

#include "k8s/json/js.h"
#include "k8s/util/text.h"
#include "tests/unit/harness.h"

#define V1 "client.authentication.k8s.io/v1"
#define HEAD "{apiVersion: " V1 ", kind: ExecCredential, status: "
#define PEM "'-----BEGIN X----- secret -----END X-----'"

TEST(a_helper_is_told_of_the_cluster_only_if_it_asks)
{
    struct kube_access access = {.server = xstrdup("https://h"), .helper.api_version = V1};
    AUTO_FREE char *brief = exec_credential_request(&access, "abcd", true);
    CHECK_HAS(brief, "\"spec\":{\"interactive\":true}");

    access.helper.wants_cluster = true;
    const char *encodings[][2] = {{"abcd", "YWJjZA=="}, {"abcde", "YWJjZGU="}, {"\xff?>", "/z8+"}};
    for (size_t i = 0; i < ARRAY_SIZE(encodings); i++) {
        AUTO_FREE char *text = exec_credential_request(&access, encodings[i][0], false);
        AUTO_JSON json_object *request = js_parse(text, strlen(text), NULL);
        CHECK_STR(js_string(request, "spec.cluster.server"), "https://h");
        CHECK_STR(js_string(request, "spec.cluster.certificate-authority-data"), encodings[i][1]);
    }
    kube_access_clear(&access);
}

TEST(a_token_or_a_certificate_is_taken_with_its_expiry)
{
    struct kube_access access = {.helper.api_version = V1};
    const char *token = HEAD "{token: t, expirationTimestamp: '1970-01-01T00:01:00Z'}}";
    CHECK(!exec_credential_take(&access, token, strlen(token)));
    CHECK_STR(access.token, "t");
    CHECK_INT(access.expires, 60000);

    const char *cert = HEAD "{clientCertificateData: " PEM ", clientKeyData: " PEM "}}";
    CHECK(!exec_credential_take(&access, cert, strlen(cert)));
    CHECK(!access.token && access.cert_data && access.key_data && !access.expires);
    kube_access_clear(&access);
}

TEST(bad_output_is_named_and_never_quoted)
{
    const char *cases[][2] = {
        {"", "printed nothing"},
        {"secret", "not an ExecCredential"},
        {"{kind: ExecCredential, apiVersion: secret}", "another apiVersion"},
        {HEAD "{}}", "neither a token nor"},
        {HEAD "{token: 'a secret'}}", "has spaces"},
        {HEAD "{clientKeyData: " PEM "}}", "must both be given"},
        {HEAD "{token: secret, expirationTimestamp: soon}}", "not an RFC 3339 time"},
    };
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        struct kube_access access = {.helper.api_version = V1};
        AUTO_FREE char *error = exec_credential_take(&access, cases[i][0], strlen(cases[i][0]));
        CHECK_HAS(error, cases[i][1]);
        CHECK(error && !strstr(error, "secret") && !access.token);
    }
}
