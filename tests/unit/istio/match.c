#include "istio/match.h"

#include "tests/unit/harness.h"

#define URI(kind, value) "{'uri': {'" kind "': '" value "'}}"
#define HEADER(name, value) "'" name "': {'exact': '" value "'}"

TEST(narrowing_keeps_just_the_requests_that_both_take)
{
    static const char *const rows[][3] = {
        {"[]", "[" URI("exact", "/a") "]", "[" URI("exact", "/a") "]"},
        {"[" URI("prefix", "/a") "]", "[" URI("prefix", "/a/b") "]", "[" URI("prefix", "/a/b") "]"},
        {"[" URI("exact", "/a/b") "]", "[" URI("prefix", "/a") "]", "[" URI("exact", "/a/b") "]"},
        {"[" URI("exact", "/a") "]", "[" URI("prefix", "/a") "]", "[" URI("exact", "/a") "]"},
        {"[" URI("exact", "/a") "]", "[" URI("exact", "/ab") "]", "[]"},
        {"[" URI("prefix", "/a") ", " URI("prefix", "/b") "]", "[" URI("exact", "/b/c") "]",
         "[" URI("exact", "/b/c") "]"},
        {"[" URI("regex", "/v.") "]", "[" URI("prefix", "/") "]", "[" URI("regex", "/v.") "]"},
        {"[" URI("regex", "/v.") "]", "[" URI("regex", "/v.") "]", "[" URI("regex", "/v.") "]"},
        {"[" URI("regex", "/v.") "]", "[" URI("prefix", "/v") "]", NULL},
        {"[{'uri': {'prefix': '/A'}, 'ignoreUriCase': true}]", "[" URI("exact", "/a") "]",
         "[{'uri': {'exact': '/a'}, 'ignoreUriCase': true}]"},
        {"[{'port': 1, 'headers': {'g': {}, " HEADER("h", "1") "}}]",
         "[{'headers': {" HEADER("g", "2") "}}, {'headers': {" HEADER("h", "2") "}}]",
         "[{'port': 1, 'headers': {" HEADER("g", "2") ", " HEADER("h", "1") "}}]"},
    };
    for (size_t i = 0; i < ARRAY_SIZE(rows); i++) {
        AUTO_JSON json_object *outer = test_json(rows[i][0]), *inner = test_json(rows[i][1]);
        const char *conflict = NULL;
        AUTO_JSON json_object *both = match_narrow(outer, inner, &conflict);
        if (rows[i][2]) {
            CHECK_JSON(both, rows[i][2]);
        } else {
            CHECK(!both);
            CHECK_STR(conflict, "uri");
        }
    }
}
