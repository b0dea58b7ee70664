#include "k8s/watch/kube-outcome.h"

#include "k8s/json/js.h"
#include "tests/unit/harness.h"

TEST(each_reply_of_the_api_server_has_one_outcome)
{
    static const struct {
        int status;
        enum outcome outcome;
    } bare[] = {
        {200, OUTCOME_OK},      {201, OUTCOME_OK},       {0, OUTCOME_RETRY},
        {400, OUTCOME_REFUSED}, {401, OUTCOME_RETRY},    {403, OUTCOME_FORBIDDEN},
        {404, OUTCOME_RETRY},   {409, OUTCOME_CONFLICT}, {413, OUTCOME_REFUSED},
        {422, OUTCOME_REFUSED}, {429, OUTCOME_RETRY},    {500, OUTCOME_RETRY},
        {503, OUTCOME_RETRY},
    };
    for (size_t i = 0; i < ARRAY_SIZE(bare); i++) {
        CHECK_INT(kube_outcome(bare[i].status, NULL, "web"), bare[i].outcome);
    }

    AUTO_JSON json_object *status = json_object_new_object();
    js_set_string(status, "reason", "NotFound");
    js_set_string(js_ensure_object(status, "details"), "name", "web");
    CHECK_INT(kube_outcome(404, status, "web"), OUTCOME_ABSENT);
    CHECK_INT(kube_outcome(404, status, "api"), OUTCOME_RETRY);
    CHECK_INT(kube_outcome(404, status, NULL), OUTCOME_RETRY);

    js_set_string(status, "message", "Internal error occurred: failed calling webhook \"istio\"");
    CHECK_INT(kube_outcome(500, status, "web"), OUTCOME_REFUSED);
}
