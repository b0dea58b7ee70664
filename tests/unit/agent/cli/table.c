#include "agent/cli/table.h"

#include "k8s/json/js.h"
#include "tests/unit/harness.h"

static const struct column columns[] = {
    {.heading = "NAME", .path = "name"},
    {.heading = "STATE", .path = "state", .state = true},
    {.heading = "PORTS", .path = "ports", .wide = true},
    {.heading = "WHY", .path = "why", .wrap = true},
};

static void
check_table(struct terminal terminal, bool wide, const char *rows_text, const char *want)
{
    AUTO_JSON json_object *rows = test_json(rows_text);
    AUTO_TEXT struct text out = {0};
    table_render(&out, &terminal, rows, columns, ARRAY_SIZE(columns), wide);
    CHECK_STR(out.data, want);
}

TEST(columns_align_on_what_is_shown)
{
    check_table((struct terminal){0}, true,
                "[{'name': 'café', 'state': 'ok', 'ports': [80, 'http']},"
                " {'name': 'a\\u001b', 'why': 'two\\nlines'}]",
                "NAME   STATE  PORTS    WHY\n"
                "café   ok     80,http  -\n"
                "a\\x1b  -      -        two\\nlines\n");
}

TEST(the_last_column_folds_only_on_a_terminal)
{
    const char *rows = "[{'name': 'a', 'state': 'ok', 'why': 'twenty columns of it and more'}]";
    check_table((struct terminal){0}, false, rows,
                "NAME  STATE  WHY\na     ok     twenty columns of it and more\n");
    check_table((struct terminal){.width = 33}, false, rows,
                "NAME  STATE  WHY\na     ok     twenty columns of it\n             and more\n");
}

TEST(a_word_too_long_for_its_column_stays_whole_and_on_the_screen)
{
    check_table((struct terminal){.width = 33}, false,
                "[{'name': 'a', 'state': 'ok', 'why': 'at https://consul.example:8501 now'},"
                " {'name': 'b', 'state': 'ok', 'why': '/run/meshlet/meshlet.sock'}]",
                "NAME  STATE  WHY\n"
                "a     ok     at\n      https://consul.example:8501\n             now\n"
                "b     ok\n        /run/meshlet/meshlet.sock\n");
}

TEST(colour_takes_no_width)
{
    check_table((struct terminal){.colour = true}, false, "[{'name': 'ok', 'state': 'ok'}]",
                "\033[1mNAME\033[0m  \033[1mSTATE\033[0m  \033[1mWHY\033[0m\n"
                "ok    \033[32mok\033[0m     -\n");
}

TEST(a_table_that_is_too_wide_stacks_its_first_column)
{
    check_table((struct terminal){.width = 24}, false,
                "[{'name': 'checkout-7d9f8b6c5d', 'state': 'ok', 'why': 'a'},"
                " {'name': 'checkout-7d9f8b6c5d', 'state': 'held', 'why': 'b'}, {'name': 'web'}]",
                "NAME\n  STATE  WHY\n"
                "checkout-7d9f8b6c5d\n  ok     a\n  held   b\n"
                "web\n  -      -\n");
}
