#include "k8s/report/reason.h"

#include "k8s/json/js.h"
#include "k8s/util/text.h"
#include "tests/unit/harness.h"

TEST(each_reason_has_a_name_of_its_own_and_says_what_to_do)
{
    AUTO_JSON json_object *rows = reasons_to_json();
    CHECK_INT(js_length(rows), N_REASONS - 1);
    for (enum reason reason = REASON_NONE + 1; reason < N_REASONS; reason++) {
        const char *name = reason_name(reason);
        CHECK_INT(reason_find(name), reason);
        CHECK_STR(js_string(js_at(rows, reason - 1), "reason"), name);
        CHECK_STR(str_ends(reason_meaning(reason), ".") ? "" : name, "");
        bool advised = reason_severity(reason) == SEVERITY_INFO || *reason_advice(reason);
        CHECK_STR(advised ? "" : name, "");
    }
    CHECK_INT(reason_find("NoSuchReason"), REASON_NONE);
    CHECK_INT(reason_find(NULL), REASON_NONE);
}
