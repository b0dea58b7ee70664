#include "k8s/yaml/yaml.h"

#include <stdlib.h>
#include <string.h>

#include "k8s/json/js.h"
#include "k8s/util/text.h"
#include "tests/unit/harness.h"

#define READS(text, want)                                                                          \
    do {                                                                                           \
        AUTO_FREE char *error = NULL;                                                              \
        AUTO_JSON json_object *value = yaml_to_json(text, sizeof text - 1, &error);                \
        CHECK_STR(error ? error : js_dump(value), want);                                           \
    } while (0)

#define REFUSES(text, part)                                                                        \
    do {                                                                                           \
        AUTO_FREE char *error = NULL;                                                              \
        AUTO_JSON json_object *value = yaml_to_json(text, strlen(text), &error);                   \
        CHECK(!value);                                                                             \
        CHECK_HAS(error, part);                                                                    \
    } while (0)

TEST(scalars_take_the_types_that_kubectl_gives_them)
{
    READS("[1, -2, 0x10, 010, 0o10, 1_000, 0.1, 1e3]", "[1,-2,16,8,8,1000,0.1,1000]");
    READS("[true, no, On, ~, null]", "[true,false,true,null,null]");
    READS("['1', !!str 2, 1.2.3, -, .inf, 5s, nope, true True]",
          "[\"1\",\"2\",\"1.2.3\",\"-\",\".inf\",\"5s\",\"nope\",\"true True\"]");
    READS("a:\nb: |\n  x\n80: y z", "{\"a\":null,\"b\":\"x\\n\",\"80\":\"y z\"}");
}

TEST(encodings_and_line_ends_change_nothing)
{
    READS("\xef\xbb\xbf# note\r\na: |\r\n  x\r\n", "{\"a\":\"x\\n\"}");
    READS("a: 1\rb: 2\r", "{\"a\":1,\"b\":2}");
    READS("\xff\xfek\0:\0 \0\x3d\xd8\x00\xde", "{\"k\":\"\xf0\x9f\x98\x80\"}");
    READS("\0k\0:\0 \0\xe9", "{\"k\":\"\xc3\xa9\"}");
    READS("---\n---\na: 1\n...\n---\n# nothing\n", "{\"a\":1}");
}

TEST(json_means_what_json_says)
{
    READS("\t{\"a\"\n:\"\\ud83d\\ude00\\/\",\n\t\"b\":[1,null]}",
          "{\"a\":\"\xf0\x9f\x98\x80/\",\"b\":[1,null]}");
    READS("[\"\x7f\xc2\x85 \xe2\x80\xa8 \\\\ud83d\"]", "[\"\x7f\xc2\x85 \xe2\x80\xa8 \\\\ud83d\"]");
    READS("{a: 'x\"y'} # flow style", "{\"a\":\"x\\\"y\"}");
}

TEST(anchors_and_merge_keys)
{
    READS("a: &a {x: &n 1, k: [*n]}\nb: *a",
          "{\"a\":{\"x\":1,\"k\":[1]},\"b\":{\"x\":1,\"k\":[1]}}");
    READS("[&a {p: 1, q: 1}, &b {q: 2, r: 2}, {p: 3, <<: [*a, *b]}]",
          "[{\"p\":1,\"q\":1},{\"q\":2,\"r\":2},{\"p\":3,\"q\":1,\"r\":2}]");
    READS("[&a 1, &b [*a], &a 2, *b, *a]", "[1,[1],2,[1],2]");
}

TEST(errors_give_line_and_cause)
{
    REFUSES("a:\n\tb: 1", "line 2: ");
    REFUSES("a:\n\tb: 1", "not tabs");
    REFUSES("a: 1\nb: caf\xe9 x\n", "line 2: invalid trailing UTF-8");
    REFUSES("a: 1\nb: 2\na: 3", "line 3: the key \"a\" is repeated");
    REFUSES("a:\u00a0x\nb: 1", "; the line above has a no-break space");
    REFUSES("// a note\n{\n  \"a\": 1\n}", "; JSON has no comments");
    REFUSES("a: *b", "line 1: the alias \"b\" has no anchor");
    REFUSES("a: &a [*a]", "without end");
    REFUSES("a: {{ .Values.a }}", "template");
    REFUSES("<<: 1", "takes a mapping");
    REFUSES("{\"a\": 1}\n\n{\"a\": 2}", "line 3: a second document");
    REFUSES("{\n\"a\": 1\n\"b\": 2}", "line 3: ");
    REFUSES("{\"a\": \"b", "end of stream");
    REFUSES("# nothing", "empty");
    REFUSES("", "empty");
}

static void
repeat(struct text *text, const char *piece, size_t count)
{
    while (count--) {
        text_puts(text, piece);
    }
}

TEST(limits_hold_after_expansion)
{
    AUTO_TEXT struct text text = {0};
    repeat(&text, "[", JS_MAX_DEPTH);
    repeat(&text, "]", JS_MAX_DEPTH);
    AUTO_JSON json_object *deepest = yaml_to_json(text.data, text.length, NULL);
    CHECK(deepest != NULL);

    text_clear(&text);
    repeat(&text, "[", 100000);
    REFUSES(text.data, "nested more than 128 deep");

    text_clear(&text);
    repeat(&text, "- []\n", JS_MAX_CONTAINERS);
    REFUSES(text.data, "line 30000: the value has more than 30000");

    text_clear(&text);
    text_puts(&text, "a0: &a0 [x, x]\n");
    for (int i = 1; i < 40; i++) {
        text_format(&text, "a%d: &a%d [*a%d, *a%d]\n", i, i, i - 1, i - 1);
    }
    REFUSES(text.data, "aliases");
}

static char *
note(void *aux, json_object *value, size_t line)
{
    text_format(aux, "%zu%s ", line, js_dump(value));
    return NULL;
}

static bool
under_labels(const char *parent, const char *key UNUSED)
{
    return str_eq(parent, "labels");
}

TEST(items_arrive_one_by_one_and_text_keeps_its_spelling)
{
    const char *yaml = "items:\n- &v {v: 1.10}\n- labels: {<<: *v, w: No}\n---\n- 7\n";
    AUTO_TEXT struct text seen = {0};
    struct yaml_fault fault;
    CHECK(yaml_read(yaml, strlen(yaml),
                    &(struct yaml_handler){note, note, under_labels, .aux = &seen}, &fault));
    CHECK_STR(seen.data, "2{\"v\":1.1} 3{\"labels\":{\"w\":\"No\",\"v\":\"1.10\"}} "
                         "1{\"items\":[]} 5"
                         "7 5[] ");
}

static char *
ignore(void *aux UNUSED, json_object *value UNUSED, size_t line UNUSED)
{
    return NULL;
}

TEST(many_small_expansions_are_bounded_too)
{
    AUTO_TEXT struct text text = {0};
    text_puts(&text, "- &a ");
    repeat(&text, "x", 100000);
    repeat(&text, "\n- *a", 1000);
    struct yaml_fault fault;
    CHECK(!yaml_read(text.data, text.length,
                     &(struct yaml_handler){.document = ignore, .item = ignore}, &fault));
    CHECK_HAS(fault.cause, "many times the size");
    free(fault.cause);
}
