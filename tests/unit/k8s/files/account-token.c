#include "k8s/files/kubeconfig.h"
#include "tests/unit/harness.h"

TEST(only_a_service_account_s_token_is_passed_on)
{
    /* {"sub":"system:serviceaccount:a:b","x":"???>>>"} and {"sub":"someone"} */
    CHECK(kubeconfig_is_account_token(
        "e30.eyJzdWIiOiJzeXN0ZW06c2VydmljZWFjY291bnQ6YTpiIiwieCI6Ij8_Pz4-PiJ9.c2ln"));
    CHECK(!kubeconfig_is_account_token("e30.eyJzdWIiOiJzb21lb25lIn0.c2ln"));
    CHECK(!kubeconfig_is_account_token("system:serviceaccount:a:b"));
    CHECK(!kubeconfig_is_account_token("a.!.c"));
    CHECK(!kubeconfig_is_account_token("."));
    CHECK(!kubeconfig_is_account_token(NULL));
}
