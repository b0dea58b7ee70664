#include "consul/api/reap.h"

#include "k8s/json/js.h"
#include "tests/unit/harness.h"

#define LOGIN "token created via login: "
#define CART LOGIN "{\"pod\":\"shop/cart-0.a\"}"
#define LATER (REAP_MIN_AGE + 1)

static char *
pod_of(const char *method, const char *description, int64_t wall)
{
    AUTO_JSON json_object *token =
        test_json("{'AccessorID': 'a', 'CreateTime': '1970-01-01T00:00:00.000000001Z'}");
    js_set_nonempty(token, "AuthMethod", method);
    js_set_nonempty(token, "Description", description);
    return reap_pod_of(token, "k8s", wall);
}

TEST(an_old_token_of_the_method_names_its_pod)
{
    AUTO_FREE char *pod = pod_of("k8s", CART, LATER);
    CHECK_STR(pod, "shop/cart-0.a");
    CHECK(!pod_of("k8s", CART, REAP_MIN_AGE));
    CHECK(!pod_of("another", CART, LATER));
    CHECK(!pod_of(NULL, CART, LATER));
}

TEST(a_token_of_unknown_age_is_spared)
{
    AUTO_JSON json_object *token = test_json("{'AccessorID': 'a', 'AuthMethod': 'k8s'}");
    js_set_string(token, "Description", CART);
    CHECK(!reap_pod_of(token, "k8s", LATER));
}

TEST(what_names_no_pod_is_spared)
{
    static const char *const descriptions[] = {
        NULL,
        "token created via login",
        LOGIN "{\"meshlet-node\":\"node-1\"}",
        LOGIN "{\"pod\":\"shop/cart-0\"",
        LOGIN "{\"pod\":7}",
        LOGIN "{\"pod\":\"cart-0\"}",
        LOGIN "{\"pod\":\"/cart-0\"}",
        LOGIN "{\"pod\":\"shop/\"}",
        LOGIN "{\"pod\":\"shop/..\"}",
        LOGIN "{\"pod\":\"shop/cart-0/log\"}",
        LOGIN "{\"pod\":\"shop/cart-0?x\"}",
    };
    for (size_t i = 0; i < ARRAY_SIZE(descriptions); i++) {
        AUTO_FREE char *pod = pod_of("k8s", descriptions[i], LATER);
        CHECK(!pod);
    }
}

static bool
is_former(const char *description, const char *born)
{
    AUTO_JSON json_object *token = test_json("{'CreateTime': '1970-01-01T00:00:00Z'}");
    js_set_string(token, "Description", description);
    AUTO_JSON json_object *pod = test_json("{'metadata': {'uid': 'u2'}}");
    js_set_string(js_object(pod, "metadata"), "creationTimestamp", born);
    return reap_is_of_former_pod(token, born ? pod : NULL);
}

TEST(a_token_is_a_former_pods_by_its_uid_or_else_by_its_age)
{
    CHECK(is_former(LOGIN "{\"pod-uid\":\"u1\"}", "1970-01-01T00:00:00Z"));
    CHECK(!is_former(LOGIN "{\"pod-uid\":\"u2\"}", "1971-01-01T00:00:00Z"));
    CHECK(!is_former(LOGIN "{\"pod-uid\":\"u1\"}", NULL));
    CHECK(!is_former(CART, "1970-01-01T00:10:00Z"));
    CHECK(is_former(CART, "1970-01-01T00:10:01Z"));
}
