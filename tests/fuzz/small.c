/* The smaller parsers.  The input's first line names one; the other lines are its arguments. */
#include <ctype.h>

#include "agent/settings/redis-url.h"
#include "consul/api/address.h"
#include "consul/api/reap.h"
#include "consul/api/version.h"
#include "consul/sync/instance-table.h"
#include "k8s/files/kustomization.h"
#include "k8s/util/re2.h"
#include "k8s/util/scalar.h"
#include "tests/fuzz/fuzz.h"

/* The URL that comes out is a fixed point. */
static void
fuzz_consul(char *text)
{
    struct consul_address address, again;
    AUTO_FREE char *error = consul_address_parse(text, &address);
    if (error) {
        HOLDS(fuzz_is_printable(error) && !strchr(error, '@'));
        return;
    }
    HOLDS(fuzz_is_printable(address.url) && !strpbrk(address.url, " @?#"));
    HOLDS(!str_ends(address.url, "/"));
    HOLDS(str_starts(address.url, "https://") == str_starts(text, "https://"));
    SAME_TEXT(consul_address_parse(address.url, &again), NULL);
    SAME_TEXT(again.url, address.url);
    consul_address_clear(&address);
    consul_address_clear(&again);
}

static char *
spell_redis(const struct redis_url *url)
{
    struct text text = {0};
    AUTO_FREE char *place = redis_address_format(&url->server);
    text_puts(&text, !url->server.port ? "unix://" : url->tls ? "rediss://" : "redis://");
    text_put_url(&text, str_or(url->user, ""));
    text_putc(&text, ':');
    text_put_url(&text, str_or(url->password, ""));
    text_format(&text, "@%s%s%d", place, url->server.port ? "/" : "?db=", url->db);
    return text_steal(&text);
}

/* A URL spelled out in full means the same. */
static void
fuzz_redis(char *text)
{
    const char *given = strsep(&text, "\n");
    AUTO_STRLIST struct strlist sentinels = {0};
    strlist_split(&sentinels, text, ',');

    struct redis_url url, again = {0};
    AUTO_FREE char *error = redis_url_parse(given, &sentinels, &url);
    HOLDS(error || (url.n_sentinels == sentinels.count && url.db >= 0));

    /* With a user before it, a socket's path cannot have an @. */
    if (!error && !strchr(url.server.host, '@')) {
        AUTO_FREE char *full = spell_redis(&url);
        SAME_TEXT(redis_url_parse(full, &sentinels, &again), NULL);
        AUTO_FREE char *full_again = spell_redis(&again);
        SAME_TEXT(full_again, full);
    }
    redis_url_clear(&url);
    redis_url_clear(&again);
}

/* A pattern may be one of several alternatives, and any ASCII text is a pattern once escaped. */
static void
fuzz_re2(char *text)
{
    AUTO_FREE char *alternative = xasprintf("x|%s", text);
    HOLDS(!re2_check(text) == !re2_check(alternative));

    AUTO_TEXT struct text literal = {0};
    for (const char *p = text; *p && !(*p & 0x80); p++) {
        text_puts(&literal, ispunct((unsigned char) *p) ? "\\" : "");
        text_putc(&literal, *p);
    }
    SAME_TEXT(re2_check(text_cstr(&literal)), NULL);
}

/* What is parsed and printed parses to the same. */
static void
fuzz_scalars(char *text)
{
    int64_t ms, again;
    if (scalar_duration(text, &ms)) {
        AUTO_FREE char *printed = scalar_format_duration(ms);
        HOLDS(ms >= 0 && scalar_duration(printed, &again) && again == ms);
    }
    if (scalar_time(text, &ms) && ms >= 0 && ms < SECONDS(UINT32_MAX)) {
        AUTO_FREE char *printed = scalar_format_time(ms);
        HOLDS(scalar_time(printed, &again) && again == ms - ms % 1000);
    }
    struct consul_version version = {0}, version_again = {0};
    if (consul_version_parse(text, &version) && version.major) {
        AUTO_FREE char *printed = consul_version_format(version);
        HOLDS(consul_version_parse(printed, &version_again));
        HOLDS(!memcmp(&version, &version_again, sizeof version));
    }
}

/* The index by pod has exactly the instances that have a pod, and ours can be registered again. */
static void
check_table(const struct instance_table *table)
{
    size_t with_pod = 0, indexed = 0;
    DICT_FOR_EACH (entry, instance_table_all(table)) {
        const struct instance *instance = entry->value;
        SAME_TEXT(instance->id, entry->key);
        HOLDS(instance_is_present(instance) || instance->owner == OWNER_MESHLET);
        with_pod += instance->pod_key != NULL;
        if (instance->owner != OWNER_OTHER) {
            AUTO_JSON json_object *body = instance_to_body(instance);
            HOLDS(js_is(body, "ID", instance->id));
        }
    }
    DICT_FOR_EACH (entry, instance_table_pods(table)) {
        for (const struct instance *each = entry->value; each; each = each->next_of_pod) {
            SAME_TEXT(each->pod_key, entry->key);
            HOLDS(each == instance_table_get(table, each->id) && ++indexed <= with_pod);
        }
    }
    HOLDS(indexed == with_pod);
}

/* Takes pairs of lines: /v1/agent/services and /v1/agent/checks. */
static void
fuzz_lists(char *text)
{
    struct instance_table *table = instance_table_create();
    bool namespaces = strstr(text, "Namespace") != NULL;
    for (const char *services; (services = strsep(&text, "\n")) && text;) {
        const char *checks = strsep(&text, "\n");
        size_t before = dict_count(instance_table_all(table));
        enum instance_table_change change =
            instance_table_take_list(table, services, checks, namespaces);
        HOLDS(change == INSTANCE_TABLE_CHANGED || dict_count(instance_table_all(table)) == before);
        check_table(table);

        /* The same again is no news, also when it has to be parsed to see that. */
        instance_table_note_write(table, "");
        instance_table_expect_list(table);
        HOLDS(instance_table_take_list(table, services, checks, namespaces) ==
              (change == INSTANCE_TABLE_MALFORMED ? change : INSTANCE_TABLE_SAME));
    }
    instance_table_destroy(table);
}

/* One that names other files is never taken for a plain list, and one that is refused names none.
 */
static void
fuzz_kustomization(char *text)
{
    AUTO_STRLIST struct strlist others = {0};
    bool transforms = false;
    AUTO_FREE char *error = kustomization_read(text, strlen(text), &others, &transforms);
    HOLDS(transforms || !others.count);
    HOLDS(!error || (fuzz_is_printable(error) && !transforms));
}

/* Takes the description of a login's token.  Its pod goes into a URL, and is not its own former
 * self. */
static void
fuzz_token(char *text)
{
    AUTO_JSON json_object *token = json_object_new_object();
    js_set_string(token, "AccessorID", "a");
    js_set_string(token, "AuthMethod", "k8s");
    js_set_string(token, "CreateTime", "2020-01-01T00:00:00Z");
    js_set_string(token, "Description", text);
    AUTO_FREE char *key = reap_pod_of(token, "k8s", SECONDS(INT32_MAX));
    if (!key) {
        return;
    }
    HOLDS(fuzz_is_made_of(key, FUZZ_LABEL "./", SIZE_MAX));
    HOLDS(strchr(key, '/') && strchr(key, '/') == strrchr(key, '/'));

    const char *brace = strchr(text, '{');
    AUTO_JSON json_object *meta = js_parse(brace, strlen(brace), NULL);
    AUTO_JSON json_object *pod = json_object_new_object();
    js_set_string(js_ensure_object(pod, "metadata"), "uid", js_string(meta, "pod-uid"));
    HOLDS(!reap_is_of_former_pod(token, pod));
}

int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const struct {
        const char *name;
        void (*fuzz)(char *);
    } parsers[] = {{"consul", fuzz_consul}, {"redis", fuzz_redis},
                   {"re2", fuzz_re2},       {"scalars", fuzz_scalars},
                   {"lists", fuzz_lists},   {"kustomization", fuzz_kustomization},
                   {"token", fuzz_token}};

    AUTO_FREE char *text = xmemdup0(data, size);
    char *rest = text;
    const char *name = strsep(&rest, "\n");
    for (size_t i = 0; rest && i < ARRAY_SIZE(parsers); i++) {
        if (str_eq(name, parsers[i].name)) {
            parsers[i].fuzz(rest);
        }
    }
    return 0;
}
