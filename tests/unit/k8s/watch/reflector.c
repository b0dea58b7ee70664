/* Transcripts of a reflector's talk with an API server, on a clock that moves as it is told to
 * wait. */
#include "k8s/watch/reflector.h"

#include <stdlib.h>
#include <string.h>

#include "k8s/json/js.h"
#include "k8s/util/scalar.h"
#include "tests/unit/harness.h"

#define POD(name, version)                                                                         \
    "{'metadata':{'namespace':'n','name':'" name "','resourceVersion':'" version "'}}"
#define LIST(metadata, items) "{'kind':'PodList','metadata':{" metadata "},'items':[" items "]}"
#define EVENT(type, object) "{'type':'" type "','object':" object "}\n"
#define GONE EVENT("ERROR", "{'kind':'Status','code':410,'message':'too old'}")

struct talk {
    struct reflector reflector;
    int64_t now, delay, retry_after;
    struct text changes;
};

static void
record(void *aux, const char *key, const void *old, const void *now)
{
    struct talk *talk = aux;
    text_format(&talk->changes, "%c%s ", !old ? '+' : now ? '~' : '-', key);
}

static struct talk *
talk_create(bool consistent)
{
    struct talk *talk = xcalloc(1, sizeof *talk);
    talk->reflector.api_version = "v1";
    talk->reflector.kind = "Pod";
    talk->reflector.store = (struct store){.view = &json_view, .changed = record, .aux = talk};
    watch_init(&talk->reflector.watch, consistent, (struct rng){7});
    return talk;
}

static void
talk_destroy(struct talk *talk)
{
    reflector_clear(&talk->reflector);
    text_destroy(&talk->changes);
    free(talk);
}

/* The next request's query must end with 'query'.  'body', if any, comes under a 200, in small
 * pieces; 'status' is how the request ends. */
static void
exchange(struct talk *talk, const char *query, const char *body, int status, const char *changes)
{
    talk->now += talk->delay;
    AUTO_TEXT struct text sent = {0};
    reflector_request(&talk->reflector, talk->now, &sent);
    CHECK_STR(str_ends(sent.data, query) ? query : sent.data, query);

    AUTO_FREE char *bytes = xstrdup(str_or(body, ""));
    for (char *p = bytes; (p = strchr(p, '\''));) {
        *p = '"';
    }
    size_t length = strlen(bytes), piece = length > 10000 ? 65536 : 7;
    bool wanted = body && reflector_feed(&talk->reflector, "", 0);
    for (size_t i = 0; wanted && i < length; i += piece) {
        wanted = reflector_feed(&talk->reflector, bytes + i, MIN(piece, length - i));
    }
    talk->delay = reflector_finish(&talk->reflector, talk->now, status, talk->retry_after).delay;
    CHECK_STR(text_cstr(&talk->changes), changes);
    text_clear(&talk->changes);
}

static struct talk *
talk_listed(void)
{
    struct talk *talk = talk_create(false);
    exchange(talk, "resourceVersion=0",
             LIST("'resourceVersion':'5'", POD("a", "1") "," POD("b", "2")), 200, "+n/a +n/b ");
    return talk;
}

TEST(a_clean_end_resumes_from_the_last_bookmark_without_a_list)
{
    struct talk *talk = talk_listed();
    CHECK_STR(js_string(dict_get(&talk->reflector.store.objects, "n/a"), "kind"), "Pod");
    exchange(talk, "&resourceVersion=5",
             EVENT("MODIFIED", POD("a", "6")) EVENT("DELETED", POD("b", "7"))
                 EVENT("BOOKMARK", "{'metadata':{'resourceVersion':'9'}}"),
             200, "~n/a -n/b ");
    CHECK_INT(talk->delay, 0);
    CHECK(!talk->reflector.watch.listing);
    exchange(talk, "&resourceVersion=9", "", 200, "");
    CHECK(talk->delay > 0); /* A stream that ends at once must not make a busy loop. */
    talk_destroy(talk);
}

TEST(a_partial_last_line_is_dropped)
{
    struct talk *talk = talk_listed();
    exchange(talk, "=5",
             EVENT("ADDED", POD("c", "6")) "{'type':'DELETED','object':" POD("a", "7") "}", 0,
             "+n/c ");
    CHECK(!talk->reflector.watch.listing);
    exchange(talk, "=6", "not json\n" EVENT("DELETED", POD("a", "8")), 200, "");
    exchange(talk, "=6", "", 200, "");
    talk_destroy(talk);
}

TEST(managed_fields_are_not_parsed)
{
    AUTO_TEXT struct text pod = {0};
    text_puts(&pod, "{'metadata':{'managedFields':[");
    for (int i = 0; i < JS_MAX_CONTAINERS; i++) {
        text_puts(&pod, "{},");
    }
    text_puts(&pod, "{}],'namespace':'n','name':'a','resourceVersion':'6'}}");
    AUTO_FREE char *list = xasprintf(LIST("'resourceVersion':'5'", "%s"), pod.data);
    AUTO_FREE char *event = xasprintf(EVENT("MODIFIED", "%s"), pod.data);

    struct talk *talk = talk_create(false);
    exchange(talk, "=0", list, 200, "+n/a ");
    exchange(talk, "=5", event, 200, "~n/a ");
    talk_destroy(talk);
}

TEST(an_expired_version_lists_again_either_way)
{
    struct talk *talk = talk_listed();
    exchange(talk, "=5", GONE, 200, "");
    exchange(talk, "NotOlderThan&resourceVersion=5", LIST("'resourceVersion':'8'", POD("a", "1")),
             200, "-n/b ~n/a ");
    exchange(talk, "=8", NULL, 410, "");
    exchange(talk, "NotOlderThan&resourceVersion=8", NULL, 504, "");
    exchange(talk, "limit=500", LIST("'resourceVersion':'3'", ""), 200, "-n/a ");
    exchange(talk, "&resourceVersion=3", "", 200, "");
    talk_destroy(talk);
}

TEST(only_a_whole_list_changes_the_store)
{
    struct talk *talk = talk_listed();
    exchange(talk, "=5", NULL, 0, "");
    const char *no_lists[] = {"",
                              "{}",
                              "<html>",
                              "{'kind':'Status','metadata':{'resourceVersion':'9'}}",
                              "{'metadata':{'resourceVersion':'9'},'items':[" POD("c", "1"),
                              LIST("", ""),
                              LIST("'resourceVersion':'9'", "{}"),
                              LIST("'resourceVersion':'9'", "{'metadata':}")};
    for (size_t i = 0; i < ARRAY_SIZE(no_lists); i++) {
        exchange(talk, "NotOlderThan&resourceVersion=5", no_lists[i], 200, "");
    }
    exchange(talk, "NotOlderThan&resourceVersion=5", NULL, 403, "");
    CHECK_INT(dict_count(&talk->reflector.store.objects), 2);
    talk_destroy(talk);
}

static bool
record_offer(void *aux, json_object *object)
{
    record(aux, js_string(object, "metadata.name"), NULL, object);
    return true;
}

TEST(nothing_after_a_fault_is_read_though_it_comes_in_the_same_piece)
{
    struct talk *talk = talk_create(false);
    talk->reflector.store.keep = record_offer;
    AUTO_TEXT struct text query = {0};
    reflector_request(&talk->reflector, 0, &query);

    AUTO_JSON json_object *list = test_json(LIST("", POD("a", "1") ",{}," POD("b", "1")));
    const char *body = js_dump(list);
    CHECK(!reflector_feed(&talk->reflector, body, strlen(body)));
    CHECK_STR(text_cstr(&talk->changes), "+a ");
    talk_destroy(talk);
}

TEST(pages_count_together_and_an_expired_token_starts_over)
{
    struct talk *talk = talk_create(true);
    exchange(talk, "limit=500", LIST("'resourceVersion':'5','continue':'x/y'", POD("old", "1")),
             200, "");
    exchange(talk, "continue=x%2Fy", NULL, 410, "");
    exchange(talk, "limit=500", LIST("'resourceVersion':'6','continue':'p'", POD("a", "1")), 200,
             "");
    exchange(talk, "continue=p", LIST("'resourceVersion':'6','continue':'q'", ""), 200, "");
    CHECK_INT(talk->reflector.freshness, FRESHNESS_UNKNOWN);
    exchange(talk, "continue=q", LIST("'resourceVersion':'6'", POD("b", "2")), 200, "+n/a +n/b ");
    CHECK_INT(talk->reflector.freshness, FRESHNESS_CURRENT);
    talk_destroy(talk);
}

static int64_t
longest_delay(struct talk *talk, int status)
{
    int64_t longest = 0;
    for (int i = 0; i < 15; i++) {
        exchange(talk, "", NULL, status, "");
        longest = MAX(longest, talk->delay);
    }
    return longest;
}

TEST(backoff_is_longer_under_overload_and_obeys_retry_after)
{
    struct talk *talk = talk_create(false);
    exchange(talk, "", NULL, 0, "");
    CHECK(talk->delay >= 250 && talk->delay <= 500);
    int64_t unreachable = longest_delay(talk, 0), overloaded = longest_delay(talk, 429);
    CHECK(unreachable > SECONDS(5) && unreachable <= SECONDS(10));
    CHECK(overloaded > SECONDS(15) && overloaded <= SECONDS(30));

    talk->retry_after = SECONDS(90);
    exchange(talk, "", NULL, 429, "");
    CHECK(talk->delay >= SECONDS(90));
    talk_destroy(talk);
}

TEST(a_server_that_is_starting_is_soon_asked_again)
{
    struct talk *talk = talk_create(false);
    longest_delay(talk, 0);
    exchange(talk, "", NULL, 503, "");
    CHECK(talk->delay <= 500);
    exchange(talk, "", NULL, 429, "");
    CHECK(talk->delay <= SECONDS(1));
    exchange(talk, "", NULL, 403, "");
    CHECK(talk->delay <= 500);

    /* One that times out and refuses by turns is still spared. */
    for (int i = 0; i < 6; i++) {
        exchange(talk, "", NULL, 0, "");
        CHECK(talk->delay >= SECONDS(5));
        exchange(talk, "", NULL, 429, "");
    }
    CHECK(talk->delay >= SECONDS(15));
    talk_destroy(talk);
}

static void
check_unreadable(const char *padding)
{
    AUTO_FREE char *big = xasprintf(
        "{'metadata':{'name':'a','namespace':'n','resourceVersion':'6'},'spec':%s}", padding);
    struct talk *talk = talk_listed();
    const struct store *store = &talk->reflector.store;

    AUTO_FREE char *events = xasprintf(EVENT("MODIFIED", "%s"), big);
    exchange(talk, "=5", events, 200, "");
    CHECK(dict_has(&store->unreadable, "n/a"));
    exchange(talk, "&resourceVersion=6", GONE, 200, "");

    AUTO_FREE char *list = xasprintf(LIST("'resourceVersion':'7'", "%s"), big);
    exchange(talk, "NotOlderThan&resourceVersion=6", list, 200, "-n/b ");
    CHECK(dict_has(&store->objects, "n/a") && dict_has(&store->unreadable, "n/a"));

    AUTO_FREE char *deletion = xasprintf(EVENT("DELETED", "%s"), big);
    exchange(talk, "&resourceVersion=7", deletion, 200, "-n/a ");
    CHECK_INT(dict_count(&store->unreadable), 0);
    talk_destroy(talk);
}

TEST(an_object_past_the_limits_is_unknown_not_absent)
{
    AUTO_FREE char *large = xasprintf("'%0*d'", (int) JS_MAX_BYTES, 0);
    check_unreadable(large);

    AUTO_TEXT struct text many = {0};
    for (int i = 0; i < JS_MAX_CONTAINERS; i++) {
        text_puts(&many, i ? ",{}" : "[{}");
    }
    text_putc(&many, ']');
    check_unreadable(many.data);
}

TEST(a_cache_is_stale_from_a_failure_until_the_server_answers_again)
{
    struct talk *talk = talk_listed();
    CHECK_INT(talk->reflector.freshness, FRESHNESS_CURRENT);
    exchange(talk, "=5", "", 200, "");
    CHECK_INT(talk->reflector.freshness, FRESHNESS_CURRENT);
    exchange(talk, "=5", NULL, 429, "");
    CHECK_INT(talk->reflector.freshness, FRESHNESS_STALE);
    exchange(talk, "=5", "", 200, "");
    CHECK_INT(talk->reflector.freshness, FRESHNESS_CURRENT);
    exchange(talk, "=5", GONE, 200, "");
    CHECK_INT(talk->reflector.freshness, FRESHNESS_STALE);
    talk_destroy(talk);
}

/* A watch on which the server says nothing for as long as was asked.  Returns our own deadline. */
static int64_t
quiet_watch(struct talk *talk)
{
    AUTO_TEXT struct text sent = {0};
    talk->now += talk->delay;
    int64_t deadline = reflector_request(&talk->reflector, talk->now, &sent);
    CHECK(str_starts(sent.data, "watch=true"));
    reflector_feed(&talk->reflector, "", 0);
    talk->now += talk->reflector.watch.asked_for;
    talk->delay = reflector_finish(&talk->reflector, talk->now, 200, 0).delay;
    return deadline;
}

TEST(a_stream_that_ends_early_is_resumed_and_then_checked_by_a_list)
{
    const int endings[] = {0, 200};
    for (size_t i = 0; i < ARRAY_SIZE(endings); i++) {
        struct talk *talk = talk_listed();
        quiet_watch(talk);
        int64_t cut_at = talk->now;
        exchange(talk, "=5", "", endings[i], "");
        quiet_watch(talk);
        CHECK(talk->now - cut_at < SECONDS(40));
        exchange(talk, "NotOlderThan&resourceVersion=5", NULL, 504, "");
        exchange(talk, "limit=500", LIST("'resourceVersion':'1'", POD("a", "1")), 200,
                 "-n/b ~n/a ");
        CHECK(quiet_watch(talk) > SECONDS(300));
        CHECK(!talk->reflector.watch.listing);
        talk_destroy(talk);
    }
}

TEST(a_watch_that_cannot_be_probed_shows_life_within_35_seconds)
{
    struct talk *talk = talk_listed();
    talk->reflector.watch.brief = true;
    for (int i = 0; i < 5; i++) {
        CHECK_INT(quiet_watch(talk), SECONDS(35));
    }
    talk_destroy(talk);
}
