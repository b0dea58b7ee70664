#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "agent/net/file.h"
#include "agent/settings/config.h"
#include "agent/settings/layer.h"
#include "k8s/json/js.h"
#include "tests/unit/harness.h"

/* Returns "key=value@line" for each key that the text sets, then each error, one to a line. */
static char *
read_ini(const char *content, size_t length)
{
    AUTO_STRLIST struct strlist lines = {0};
    AUTO_STRLIST struct strlist errors = {0};
    struct layer *layer = layer_create();
    layer_read_ini(layer, "f", content, length, &errors);
    for (const struct key *key = keys; key < keys + n_keys; key++) {
        const struct value *value = layer_value(layer, key);
        if (value->text) {
            strlist_take(&lines, xasprintf("%s=%s@%s", key->name, value->text,
                                           str_after(value->source, "f:")));
        }
    }
    layer_destroy(layer);
    strlist_extend(&lines, &errors);
    return strlist_join(&lines, "\n");
}

#define CHECK_INI(content, want)                                                                   \
    do {                                                                                           \
        AUTO_FREE char *got = read_ini(content, sizeof(content) - 1);                              \
        CHECK_STR(got, want);                                                                      \
    } while (0)

TEST(files_work_as_people_save_them)
{
    CHECK_INI("\xef\xbb\xbf[Log]\r\nLEVEL = Debug\r\n", "log.level=debug@2");
    CHECK_INI("[log]\rlevel=warn", "log.level=warn@2");
    CHECK_INI("# a\n; b\n\n  [ log ] # c\n\tlevel: warn ; d\n    format = json\t# e",
              "log.level=warn@5\nlog.format=json@6");
    CHECK_INI("log.level = warn\nlog.level = error\n", "log.level=error@2");
    CHECK_INI("[sync]\nmesh = No\ndry_run = ON\n", "sync.mesh=false@2\nsync.dry_run=true@3");
    CHECK_INI("[mesh]\ntransparent_proxy = yes", "mesh.transparent_proxy=true@2");
    CHECK_INI("[sync]\nextra_tags = a ,\tb,,c#1,\n", "sync.extra_tags=a,b,c#1@2");
    CHECK_INI("[sync]\nyield_to_lease = ; none\n", "sync.yield_to_lease=@2");
    CHECK_INI("[sync]\nextra_tags\u00a0=\u00a0a,\u00a0caf\u00e9", "sync.extra_tags=a,caf\u00e9@2");
    CHECK_INI("", "");
}

TEST(quotes_keep_comment_characters)
{
    CHECK_INI("[sync]\nplain_tag = \"a ; b # c\" ; why\n", "sync.plain_tag=a ; b # c@2");
    CHECK_INI("[sync]\nplain_tag = 'it\"s'\n", "sync.plain_tag=it\"s@2");
    CHECK_INI("[sync]\nplain_tag = \"\"\n", "sync.plain_tag=@2");
    CHECK_INI("sync.plain_tag = \u201ck8s\u201d",
              "f:1: wants one pair of straight quotes around the whole value, or none");
    CHECK_INI("[sync]\nextra_tags = \"a\", \"b\"\nplain_tag = \"open\n",
              "f:2: wants one pair of straight quotes around the whole value, or none\n"
              "f:3: wants one pair of straight quotes around the whole value, or none");
}

TEST(a_long_line_is_read_whole)
{
    AUTO_TEXT struct text tags = {0};
    for (int i = 0; i < 20000; i++) {
        text_format(&tags, "%stag%d", i ? "," : "", i);
    }
    AUTO_FREE char *content =
        xasprintf("# %s\n[sync]\nextra_tags%300s= %s\nmesh = no\n", tags.data, "", tags.data);
    AUTO_FREE char *got = read_ini(content, strlen(content));
    AUTO_FREE char *want = xasprintf("sync.mesh=false@4\nsync.extra_tags=%s@3", tags.data);
    CHECK(str_eq(got, want));
}

TEST(every_fault_has_its_line_and_cause)
{
    CHECK_INI("[consul]\nadress = x\n[log]\nresync = 1s\n[sync]\nallow = a\n",
              "f:2: unknown key \"consul.adress\"; the nearest is consul.address\n"
              "f:4: unknown key \"log.resync\"; the nearest is consul.resync\n"
              "f:6: unknown key \"sync.allow\"; the nearest is sync.allow_namespaces");
    CHECK_INI("[log] level = warn\n[sync\njust words",
              "f:1: wants \"[section]\" alone on its line\n"
              "f:2: wants \"[section]\" alone on its line\n"
              "f:3: wants \"key = value\", \"[section]\" or a comment");
    CHECK_INI("\xff\xfe[\0l\0", "f:1: has NUL bytes, as UTF-16 does; save it as UTF-8");
}

TEST(bad_values_say_what_is_wanted)
{
    static const char *const cases[][3] = {
        {"consul.resync", "10", "a duration with its unit"},
        {"consul.resync", "0", "at least 100ms"},
        {"consul.check_ttl", "2500000h1s", "at most 2500000h"},
        {"consul.address", "ftp://x", "http://HOST:PORT"},
        {"consul.version", "new", "a version such as"},
        {"log.level", "loud", "one of debug, info, warn, error"},
        {"mesh.metrics_port", "80", "from 1024 to 65535"},
        {"node.name", "a,b=c", "kubectl get nodes"},
        {"redis.url", "http://x", "redis://"},
        {"redis.sentinels", "a:1,b:port", "HOST:PORT"},
        {"status.listen", "9464", "an IP address and a port"},
        {"status.socket", "", "1 to 107 bytes"},
        {"sync.allow_namespaces", "a b", "with commas between"},
        {"sync.deny_namespaces", "team-*", "whole namespace names"},
        {"sync.extra_tags", "a\033[2J", "\"a\\x1b[2J\", but wants UTF-8 text"},
        {"sync.extra_tags", "caf\xe9", "UTF-8 text"},
        {"sync.extra_tags", "[a, b]", "no brackets or quotes"},
        {"sync.mesh", "maybe", "true or false"},
    };
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        AUTO_FREE char *normal = NULL;
        AUTO_FREE char *error = key_parse(key_find(cases[i][0]), cases[i][1], &normal);
        CHECK_HAS(error, cases[i][2]);
    }
}

TEST(passwords_are_masked_even_in_malformed_urls)
{
    static const char *const cases[][2] = {
        {"redis://h:1/2", "redis://h:1/2"},     {"redis://user:pw@h", "redis://user:********@h"},
        {"redis://pw@h", "redis://********@h"}, {"redis://:p/w@x@h", "redis://:********@h"},
        {"redis://:p?w@h", "redis://********"}, {"redis://h?password=pw", "redis://h?********"},
        {":pw://x@h", ":********@h"},
    };
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        AUTO_FREE char *masked = key_masked(key_find("redis.url"), cases[i][0]);
        CHECK_STR(masked, cases[i][1]);
    }

    /* Without its "@" nothing marks the password, so a refused value is not quoted at all. */
    AUTO_FREE char *normal = NULL;
    AUTO_FREE char *error = key_parse(key_find("redis.url"), "redis://:hunter2:h:x", &normal);
    CHECK(error && !strstr(error, "hunter2"));
}

static struct config *
load(char *const *environment, const char *set)
{
    AUTO_STRLIST struct strlist sets = {0};
    AUTO_STRLIST struct strlist errors = {0};
    strlist_split(&sets, set, ' ');
    struct config *config = config_load("/dev/null", &sets, environment, &errors);
    REQUIRE(config);
    return config;
}

TEST(values_reach_their_typed_members)
{
    struct config *config =
        load(NULL, "consul.resync=1m30s consul.check_ttl=90s consul.version=1.8.7 sync.plain=off "
                   "rollouts.mode=observe sync.deny_namespaces=a,b mesh.transparent_proxy=false "
                   "routes.unmatched=parent log.level=warn");
    const struct settings *s = config_settings(config);
    CHECK_INT(s->consul.resync, 90000);
    CHECK_STR(s->sync.check_ttl, "90s");
    CHECK_INT(s->sync.version.minor, 8);
    CHECK_INT(s->sync.plain, PLAIN_OFF);
    CHECK_INT(s->sync.transparent_proxy, TPROXY_OFF);
    CHECK_INT(s->rollouts.mode, ROLLOUTS_OBSERVE);
    CHECK_INT(s->routes.unmatched, UNMATCHED_PARENT);
    CHECK_INT(s->log.level, LOG_LEVEL_WARN);
    CHECK_INT(s->sync.deny_namespaces.count, 2);
    CHECK_INT(s->sync.metrics_port, 20200);
    CHECK(s->sync.mesh && !s->dry_run);
    config_destroy(config);
}

TEST(other_programs_variables_are_only_defaults)
{
    char *environment[] = {(char[]){"NODE_NAME=a"},
                           (char[]){"CONSUL_HTTP_ADDR=10.0.0.1:8501"},
                           (char[]){"CONSUL_HTTP_SSL=true"},
                           (char[]){"KUBECONFIG=theirs"},
                           (char[]){"MESHLET_KUBERNETES_KUBECONFIG=ours"},
                           (char[]){"MESHLET_PORT=tcp://10.0.0.2:9464"},
                           NULL};
    struct config *config = load(environment, NULL);
    CHECK_STR(config_source(config, "node.name"), "NODE_NAME");
    CHECK_STR(config_value(config, "consul.address"), "https://10.0.0.1:8501");
    CHECK_STR(config_value(config, "kubernetes.kubeconfig"), "ours");
    config_destroy(config);
}

TEST(a_bad_setting_does_not_hide_the_socket)
{
    AUTO_STRLIST struct strlist sets = {0};
    strlist_add(&sets, "log.levle=debug");
    strlist_add(&sets, "status.socket=/run/other.sock");
    AUTO_FREE char *socket = config_find_socket("/dev/null", &sets, NULL);
    CHECK_STR(socket, "/run/other.sock");
}

TEST(profiles_set_only_live_keys_and_lose_to_the_node)
{
    static const struct profile_value values[] = {
        {"log.level", "debug", "edge"},       {"Log.Level", "error", "later"},
        {"sync.mesh", "false", "edge"},       {"consul.address", "http://other", "edge"},
        {"consul.resync", "quickly", "edge"},
    };
    struct config *config = load(NULL, "sync.mesh=true");
    const struct settings *settings = config_settings(config);

    AUTO_JSON json_object *preview = config_preview(config, values, ARRAY_SIZE(values));
    CHECK_INT(settings->log.level, LOG_LEVEL_INFO);
    CHECK(config_set_profiles(config, values, ARRAY_SIZE(values)));
    CHECK(!config_set_profiles(config, values, ARRAY_SIZE(values)));
    AUTO_JSON json_object *applied = config_to_json(config);
    CHECK(js_equal(preview, applied));

    CHECK_INT(settings->log.level, LOG_LEVEL_DEBUG);
    CHECK_STR(config_source(config, "log.level"), "profile edge");
    CHECK(settings->sync.mesh);
    CHECK_JSON(js_field(applied, "consul.address"),
               "{'value': 'http://127.0.0.1:8500', 'source': 'default', 'live': false,"
               " 'after_restart': null}");
    CHECK_INT(settings->consul.resync, 10000);

    CHECK(config_set_profiles(config, NULL, 0));
    CHECK_STR(config_source(config, "log.level"), "default");
    config_destroy(config);

    AUTO_FREE char *refusal = config_check_live("consul.token_file", "/etc/shadow");
    CHECK_HAS(refusal, "not a live key");
    CHECK(!config_check_live("sync.extra_tags", "a,b"));
}

static void
put_reference_row(struct text *out, const struct key *key)
{
    text_format(out, "| `%s` | ", key->name);
    if (key->variable) {
        text_format(out, "`$%s`%s", key->variable, *key->initial ? ", else " : "");
    }
    if (*key->initial) {
        text_format(out, "`%s`", key->initial);
    }
    text_format(out, " | %s | %s", key->live ? "yes" : "", key->help);

    AUTO_STRLIST struct strlist choices = {0};
    strlist_split(&choices, key->choices, ',');
    AUTO_FREE char *joined = strlist_join(&choices, "`, `");
    if (choices.count) {
        text_format(out, " One of `%s`.", joined);
    }
    text_puts(out, " |\n");
}

TEST(the_manual_ends_with_the_table)
{
    AUTO_TEXT struct text table = {0};
    text_puts(&table, "| Key | Default | Live | Meaning |\n|---|---|---|---|\n");
    for (size_t i = 0; i < n_keys; i++) {
        put_reference_row(&table, &keys[i]);
    }

    AUTO_FREE char *path = xasprintf("%s/docs/settings.md", str_or(getenv("MESHLET_SOURCE"), "."));
    AUTO_TEXT struct text page = {0};
    AUTO_FREE char *error = file_read(path, JS_MAX_BYTES, &page);
    bool equal = str_ends(text_cstr(&page), table.data);
    CHECK(equal);
    if (!equal) {
        fprintf(stderr, "\n%s should end with:\n\n%s", str_or(error, path), table.data);
    }
}
