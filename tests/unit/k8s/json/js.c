#include "k8s/json/js.h"

#include <string.h>

#include "k8s/json/peek.h"
#include "k8s/json/stream.h"
#include "tests/unit/harness.h"

TEST(getters_do_not_coerce)
{
    AUTO_JSON json_object *value = test_json("{'a': {'s': 'false', 'n': 2.0, 'f': 2.5, 'l': 3}}");
    CHECK(!js_bool(value, "a.s", false));
    CHECK(js_string(value, "a.n") == NULL);
    CHECK_INT(js_int(value, "a.n", -1), 2);
    CHECK_INT(js_int(value, "a.f", -1), -1);
    CHECK_INT(js_int(value, "a.s", -1), -1);
    CHECK_INT(js_length(js_get(value, "a.l")), 0);
    CHECK(js_get(value, "a.s.deeper") == NULL);
}

TEST(iteration_obeys_break_and_continue)
{
    AUTO_JSON json_object *array = test_json("[1, null, 2, 3, 4]");
    int64_t sum = 0;
    JS_FOR_EACH (item, array) {
        if (!item) {
            continue;
        }
        if (item_index == 4) {
            break;
        }
        sum += js_int(item, "", 0);
    }
    CHECK_INT(sum, 6);
}

TEST(equality_is_by_meaning)
{
    AUTO_JSON json_object *a = test_json("{'x': 1, 'y': null, 'z': [1, 2]}");
    AUTO_JSON json_object *b = test_json("{'z': [1.0, 2], 'x': 1.0}");
    CHECK(js_equal(a, b) && js_equal(b, a));
    js_append(js_array(b, "z"), NULL);
    CHECK(!js_equal(a, b) && !js_equal(b, a));
}

static void
check_refused(const char *text, const char *why, bool past_limits)
{
    AUTO_FREE char *error = NULL;
    AUTO_JSON json_object *value = js_parse(text, strlen(text), &error);
    CHECK(value == NULL);
    CHECK_HAS(error, why);
    CHECK_INT(js_is_past_limits(text, strlen(text)), past_limits);
}

static char *
repeat(const char *before, const char *piece, size_t times, const char *after)
{
    struct text text = {0};
    text_puts(&text, before);
    for (size_t i = 0; i < times; i++) {
        text_puts(&text, piece);
    }
    text_puts(&text, after);
    return text_steal(&text);
}

TEST(limits_are_checked_before_parsing)
{
    AUTO_FREE char *closers = repeat("1", "]", JS_MAX_DEPTH, "");
    AUTO_FREE char *deepest = repeat("", "[", JS_MAX_DEPTH, closers);
    AUTO_JSON json_object *value = js_parse(deepest, strlen(deepest), NULL);
    CHECK(value != NULL);

    AUTO_FREE char *deeper = xasprintf("[%s]", deepest);
    check_refused(deeper, "nested more than 128", true);
    AUTO_FREE char *many = repeat("[", "{},", JS_MAX_CONTAINERS, "1]");
    check_refused(many, "more than 30000", true);
    AUTO_FREE char *numbers = repeat("[", "0,", JS_MAX_VALUES, "1]");
    check_refused(numbers, "more than 200000 values", true);
    AUTO_FREE char *large = repeat("\"", "0123456789abcdef", JS_MAX_BYTES / 16, "\"");
    check_refused(large, "larger than 4 MiB", true);
}

TEST(only_one_whole_value_parses)
{
    check_refused("", "invalid JSON", false);
    check_refused("{\"a\": ", "invalid JSON", false);
    check_refused("{} {}", "invalid JSON", false);
    check_refused("{'a': 1}", "single quote", false);
    check_refused("null", "null", false);

    AUTO_JSON json_object *number = js_parse("12", 2, NULL);
    CHECK_INT(js_int(number, "", 0), 12);
    AUTO_JSON json_object *padded = js_parse(" {}\n", 4, NULL);
    CHECK_JSON(padded, "{}");
}

static void
collect(void *seen, const struct json_stream_item *item)
{
    text_format(seen, "%s%s%.*s;", str_or(item->name, ""), item->name ? "=" : "",
                (int) MIN(item->length, 40), item->text);
    text_puts(seen, item->truncated ? "cut;" : "");
}

TEST(a_list_splits_the_same_however_it_arrives)
{
    const char *list = "{\"x\": {\"items\": [0]}, \"items\" : [ {\"a\": \"],\\\"{\"}, [1, 2] ], "
                       "\"metadata\": {\"continue\": \"c\"}}\n";
    for (size_t chunk = 1; chunk <= strlen(list); chunk++) {
        AUTO_TEXT struct text seen = {0};
        struct json_stream *split = json_stream_create("items", collect, &seen);
        for (size_t i = 0; i < strlen(list); i += chunk) {
            CHECK(i > strlen(list) - 2 || !json_stream_finish(split));
            json_stream_feed(split, list + i, MIN(chunk, strlen(list) - i));
        }
        CHECK_STR(text_cstr(&seen), "{\"a\":\"],\\\"{\"};[1,2];");
        CHECK_STR(json_stream_finish(split),
                  "{\"x\":{\"items\":[0]},\"items\":[],\"metadata\":{\"continue\":\"c\"}}");
        json_stream_destroy(split);
    }
}

TEST(a_map_splits_into_members)
{
    AUTO_TEXT struct text seen = {0};
    const char *map = "{\"a:b\": {\"ID\": 1}, \"c\": 2}";
    CHECK(json_stream_all(map, strlen(map), collect, &seen));
    CHECK_STR(text_cstr(&seen), "a:b={\"ID\":1};c=2;");

    const char *bad[] = {"", "<html>", "{\"a\": 1", "{\"a\": 1]", "{}{}"};
    for (size_t i = 0; i < ARRAY_SIZE(bad); i++) {
        CHECK(!json_stream_all(bad[i], strlen(bad[i]), collect, &seen));
    }
}

TEST(an_oversized_item_is_cut_and_the_next_one_survives)
{
    AUTO_FREE char *list = repeat("[\"", "aaaaaaaaaaaaaaaa", JS_MAX_BYTES / 16, "\", 7]");
    AUTO_TEXT struct text seen = {0};
    CHECK(json_stream_all(list, strlen(list), collect, &seen));
    CHECK(str_ends(text_cstr(&seen), "aaa;cut;7;"));
}

TEST(skimming_finds_a_name_in_cut_text)
{
    const char *text =
        "{\"spec\": {\"metadata\": {\"name\": \"no\"}}, \"k\": \"metadata\", "
        "\"metadata\": {\"labels\": {\"name\": \"no\"}, \"name\": \"yes\", \"uid\": \"cu";
    AUTO_FREE char *name = json_peek_string(text, strlen(text), "metadata.name");
    CHECK_STR(name, "yes");
    AUTO_FREE char *uid = json_peek_string(text, strlen(text), "metadata.uid");
    CHECK(uid == NULL);
}

TEST(skimming_empties_one_whole_array)
{
    static const char *const cases[][2] = {
        {"{\"a\":{\"b\":[[1],{\"k:]\\\"]\":[]}],\"c\":[2]}}", "{\"a\":{\"b\":[],\"c\":[2]}}"},
        {"{\"b\":[1], \"a\": {\"c\":{\"b\":[2]}, \"b\": [3]}}",
         "{\"b\":[1], \"a\": {\"c\":{\"b\":[2]}, \"b\": []}}"},
        {"{\"a\":{\"c\":\"b\"},\"b\":[1]}", NULL},
        {"{\"a\":{\"b\":\"[1]\"}}", NULL},
        {"{\"a\":{\"b\":[[1]", NULL},
        {"{\"a\":{\"b\":[\"]", NULL},
        {"{\"a\":{\"b\":", NULL},
    };
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        AUTO_TEXT struct text rest = {0};
        CHECK(json_peek_without_items(cases[i][0], strlen(cases[i][0]), "a.b", &rest) ==
              !!cases[i][1]);
        CHECK_STR(text_cstr(&rest), str_or(cases[i][1], ""));
    }
}
