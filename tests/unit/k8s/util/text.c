#include "k8s/util/text.h"

#include <string.h>

#include "k8s/json/js.h"
#include "k8s/objects/strmap.h"
#include "k8s/util/backoff.h"
#include "k8s/util/dict.h"
#include "k8s/util/scalar.h"
#include "tests/unit/harness.h"

static void
check_escape(void (*put)(struct text *, const char *), const char *input, const char *want)
{
    AUTO_TEXT struct text text = {0};
    put(&text, input);
    CHECK_STR(text_cstr(&text), want);
}

TEST(a_url_part_cannot_leave_its_segment)
{
    check_escape(text_put_url, "web-0.a_b~", "web-0.a_b~");
    check_escape(text_put_url, "a/b?c#d e%\xff", "a%2Fb%3Fc%23d%20e%25%FF");
    check_escape(text_put_url, "..", "%2E%2E");
}

TEST(printable_text_keeps_letters_and_spells_out_controls)
{
    check_escape(text_put_printable, "caf\xc3\xa9 \xf0\x9f\x99\x82",
                 "caf\xc3\xa9 \xf0\x9f\x99\x82");
    check_escape(text_put_printable, "a\nb\x1b[2J\x7f", "a\\nb\\x1b[2J\\x7f");
    check_escape(text_put_printable, "\xc2\x9b", "\\xc2\\x9b"); /* The one-character CSI. */
    check_escape(text_put_printable, "\xe2\x80\xa8", "\\xe2\\x80\\xa8"); /* A line separator. */
    check_escape(text_put_printable, "\xe0\x80\x8a!\xf0", "\\xe0\\x80\\x8a!\\xf0");
}

TEST(a_long_value_is_quoted_in_part)
{
    AUTO_FREE char *value = xasprintf("%0500d", 0);
    AUTO_FREE char *quoted = str_quote(value);
    CHECK_INT(strlen(quoted), 125);
    CHECK(str_ends(quoted, "0...\""));
}

TEST(distance_counts_edits)
{
    CHECK_INT(str_distance("kitten", "sitting"), 3);
    CHECK_INT(str_distance("", "abc"), 3);
    CHECK_INT(str_distance("same", "same"), 0);
}

/* Names made from it are stored in Consul and Kubernetes. */
TEST(the_hash_is_fnv1a)
{
    CHECK(hash_bytes(HASH_BASIS, "foobar", 6) == UINT64_C(0x85944171f73967e8));
}

TEST(booleans_follow_go)
{
    bool value = false;
    CHECK(scalar_bool("T", &value) && value);
    CHECK(scalar_bool("False", &value) && !value);
    CHECK(!scalar_bool("yes", &value) && !scalar_bool("tRUE", &value) &&
          !scalar_bool(NULL, &value));
}

TEST(ports_are_plain_decimals)
{
    int port = 0;
    CHECK(scalar_port("010", &port) && port == 10);
    const char *bad[] = {
        "0", "65536", "+80", " 80", "80 ", "0x50", "", "-1", "99999999999999999999"};
    for (size_t i = 0; i < ARRAY_SIZE(bad); i++) {
        CHECK(!scalar_port(bad[i], &port));
    }
}

TEST(durations_read_and_print)
{
    const char *good[] = {"500ms", "1.5s", "1h30m", "100000h", "0s", "1m0.25s"};
    for (size_t i = 0; i < ARRAY_SIZE(good); i++) {
        int64_t ms = -1;
        CHECK(scalar_duration(good[i], &ms));
        AUTO_FREE char *printed = scalar_format_duration(ms);
        CHECK_STR(printed, good[i]);
    }
    const char *bad[] = {"10", "s", "-1s", "1d", "1s ", "", ".s", "9999999h"};
    for (size_t i = 0; i < ARRAY_SIZE(bad); i++) {
        int64_t ms;
        CHECK(!scalar_duration(bad[i], &ms));
    }
}

TEST(times_take_fractions_and_zones)
{
    int64_t ms = 0;
    CHECK(scalar_time("2001-09-09T01:46:40Z", &ms));
    CHECK_INT(ms, 1000000000000);
    CHECK(scalar_time("2001-09-09T03:46:40.123456+02:00", &ms));
    CHECK_INT(ms, 1000000000123);
    CHECK(!scalar_time("2001-09-09", &ms));

    AUTO_FREE char *printed = scalar_format_time(ms);
    CHECK_STR(printed, "2001-09-09T01:46:40Z");
}

TEST(a_list_splits_without_blanks)
{
    AUTO_STRLIST struct strlist list = {0};
    strlist_split(&list, " b ,,a,\n", ',');
    strlist_sort(&list);
    AUTO_FREE char *joined = strlist_join(&list, "|");
    CHECK_STR(joined, "a|b");
}

TEST(a_map_tells_empty_from_absent)
{
    AUTO_STRMAP struct strmap labels = {0};
    AUTO_STRMAP struct strmap selector = {0};
    strmap_set(&labels, "b", "1");
    strmap_set(&labels, "a", "2");
    strmap_set(&labels, "b", "3");
    CHECK_STR(strmap_get(&labels, "b"), "3");
    CHECK_INT(labels.count, 2);

    strmap_set(&selector, "c", "");
    CHECK(!strmap_contains(&labels, &selector));
    strmap_set(&labels, "c", "");
    CHECK(strmap_contains(&labels, &selector));
}

TEST(a_dict_iterates_in_order_while_entries_go)
{
    struct dict dict = {0};
    dict_put(&dict, "z", NULL);
    dict_put(&dict, "a", NULL);
    dict_put(&dict, "m", NULL);
    AUTO_TEXT struct text seen = {0};
    DICT_FOR_EACH (entry, &dict) {
        text_puts(&seen, entry->key);
        dict_remove(&dict, entry->key);
    }
    CHECK_STR(text_cstr(&seen), "zam");
    CHECK_INT(dict_count(&dict), 0);
}

TEST(backoff_doubles_with_jitter_up_to_its_cap)
{
    struct rng rng = {1};
    struct backoff backoff = {0};
    int64_t ceiling = 500, previous = 0;
    int repeats = 0;
    for (int i = 0; i < 100; i++) {
        int64_t delay = backoff_next(&backoff, &rng, 500, 10000);
        CHECK(delay >= ceiling / 2 && delay <= ceiling);
        repeats += delay == previous;
        previous = delay;
        ceiling = MIN(ceiling * 2, 10000);
    }
    CHECK(repeats < 5);
}

TEST(a_nul_does_not_cut_an_annotation_short)
{
    AUTO_JSON json_object *json = json_object_new_object();
    js_set(json, "port", json_object_new_string_len("80\0x\0", 5));
    AUTO_STRMAP struct strmap map = {0};
    strmap_from_json(&map, json, NULL);
    CHECK_STR(strmap_get(&map, "port"), "80\x1ax\x1a");
}
