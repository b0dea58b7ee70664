/* Transcripts of the lease machine on a fake clock.  Each line is "TIME EVENT [ARGUMENTS]", then
 * "->" and the state that must follow.  The TTL is 3 s, and US stands for our own value. */
#include <inttypes.h>
#include <stdlib.h>

#include "agent/lease/script.h"
#include "k8s/json/js.h"
#include "k8s/util/text.h"
#include "tests/unit/harness.h"

#define START 100000 /* The machine's clock at a transcript's 0. */

static void
feed_answer(struct lease_fsm *fsm, const struct strlist *words, int64_t now)
{
    AUTO_JSON json_object *answer = json_object_new_array();
    for (size_t i = 2; i + 1 < words->count; i += 2) {
        const char *value = words->items[i];
        js_append_string(answer, str_eq(value, "US")  ? fsm->value
                                 : str_eq(value, "-") ? ""
                                                      : value);
        js_append(answer, json_object_new_int64(strtoll(words->items[i + 1], NULL, 10)));
    }
    CHECK(lease_fsm_answer(fsm, answer, now));
}

static void
feed(struct lease_fsm *fsm, const struct strlist *words, int64_t now)
{
    const char *event = words->items[1];
    const char *name = words->count > 2 ? words->items[2] : NULL;
    struct lease_claim *claim = dict_get(&fsm->claims, name);
    if (str_eq(event, "want")) {
        lease_fsm_want(fsm, name);
    } else if (str_eq(event, "drop")) {
        lease_fsm_drop(fsm, claim, true);
    } else if (str_eq(event, "able") || str_eq(event, "unable")) {
        lease_fsm_set_able(fsm, claim, str_eq(event, "able"));
    } else if (str_eq(event, "tick") || str_eq(event, "no-tick")) {
        CHECK_INT(lease_fsm_tick(fsm, now), str_eq(event, "tick"));
    } else if (str_eq(event, "answer")) {
        feed_answer(fsm, words, now);
    } else if (str_eq(event, "fail")) {
        lease_fsm_fail(fsm, now);
    } else if (str_eq(event, "notice")) {
        lease_fsm_notice(fsm, name);
    } else if (str_eq(event, "stop")) {
        lease_fsm_stop(fsm);
    } else {
        REQUIRE(str_eq(event, "wait"));
    }
    lease_fsm_advance(fsm, now);
}

/* Times are rounded down to 100 ms, which hides the jitter. */
static void
describe(const struct lease_fsm *fsm, bool connected, int64_t now, struct text *state)
{
    static const char *const steps[] = {"", " take", " release", " look"};
    DICT_FOR_EACH (entry, &fsm->claims) {
        const struct lease_claim *claim = entry->value;
        text_format(state, " %s=%s%s%s,", claim->name,
                    lease_claim_held(claim, now) ? "held" : str_or(claim->holder, "?"),
                    claim->stuck                    ? " stuck"
                    : claim->eternal_since != NEVER ? " eternal"
                                                    : "",
                    steps[claim->step]);
    }
    text_puts(state, lease_fsm_in_emergency(fsm, now) ? " emergency," : "");
    text_puts(state, lease_fsm_stopped(fsm, now) ? " stopped," : "");
    int64_t wake = lease_fsm_wake(fsm, connected, now);
    if (wake == NEVER) {
        text_puts(state, " sleep");
    } else {
        text_format(state, " wake %" PRId64, (wake - START) / 100 * 100);
    }
}

static void
play(const char *const *lines)
{
    struct lease_fsm fsm;
    lease_fsm_init(&fsm, "n1", SECONDS(3), (struct rng){1});
    bool connected = true;
    for (; *lines; lines++) {
        AUTO_STRLIST struct strlist halves = {0};
        AUTO_STRLIST struct strlist words = {0};
        strlist_split(&halves, *lines, '>');
        strlist_split(&words, halves.items[0], ' ');
        free(words.items[--words.count]); /* The arrow's shaft. */

        int64_t now = START + strtoll(words.items[0], NULL, 10);
        connected =
            str_eq(words.items[1], "tick") || (connected && !str_eq(words.items[1], "fail"));
        feed(&fsm, &words, now);

        AUTO_TEXT struct text state = {0};
        text_format(&state, "%s>", halves.items[0]);
        describe(&fsm, connected, now, &state);
        CHECK_STR(text_cstr(&state), *lines);
    }
    lease_fsm_destroy(&fsm);
}

#define PLAY(...) play((const char *const[]){__VA_ARGS__, NULL})
#define HOLDING_A                                                                                  \
    "0 want a -> a=?, wake 0", "0 tick -> a=? take, sleep", "10 answer US 3000 -> a=held, wake 1000"

/* clang-format off */

TEST(renews_at_a_third_and_counts_from_sending)
{
    PLAY(HOLDING_A,
         "999 no-tick -> a=held, wake 1000",
         "1000 tick -> a=held take, wake 2700",
         "1500 no-tick -> a=held take, wake 2700",
         "1900 answer US 3000 -> a=held, wake 2000",
         "2000 tick -> a=held take, wake 3700",
         "3699 wait -> a=held take, wake 3700",
         "3700 wait -> a=? take, sleep");
}

TEST(an_answer_read_after_a_freeze_grants_nothing)
{
    PLAY(HOLDING_A,
         "1000 tick -> a=held take, wake 2700",
         "9000 answer US 3000 -> a=?, wake 9000",
         "9000 tick -> a=? take, sleep",
         "9010 answer n2/x 2500 -> a=n2, wake 11500");
}

TEST(standby_returns_at_the_expiry_or_on_notice)
{
    PLAY("0 want a -> a=?, wake 0",
         "0 tick -> a=? take, sleep",
         "0 answer n2/x 2200 -> a=n2, wake 2200",
         "2200 no-tick -> a=n2, wake 2200",
         "2250 tick -> a=n2 take, sleep",
         "2300 answer n3/x 999999999 -> a=n3, wake 5200",
         "2400 notice other -> a=n3, wake 5200",
         "2500 notice a -> a=n3, wake 2500",
         "2500 tick -> a=n3 take, sleep",
         "2510 answer US 3000 -> a=held, wake 3500");
}

TEST(a_notice_that_overtakes_the_answer_is_not_lost)
{
    PLAY("0 want a -> a=?, wake 0",
         "0 tick -> a=? take, sleep",
         "5 notice a -> a=? take, sleep",
         "10 answer n2/x 2000 -> a=n2, wake 0");
}

TEST(one_tick_serves_every_lease)
{
    PLAY(HOLDING_A,
         "500 want b -> a=held, b=?, wake 500",
         "500 tick -> a=held take, b=? take, wake 2700",
         "505 want c -> a=held take, b=? take, c=?, wake 2700",
         "510 answer US 3000 n2/x 2000 -> a=held, b=n2, c=?, wake 500",
         "510 drop a -> a=?, b=n2, c=?, wake 500",
         "510 tick -> a=? release, b=n2 take, c=? take, sleep",
         "520 answer - -2 n2/x 2000 US 3000 -> b=n2, c=held, wake 1500");
}

TEST(a_lease_granted_to_another_is_lost_at_once)
{
    PLAY(HOLDING_A,
         "1000 tick -> a=held take, wake 2700",
         "1000 answer n1/earlier-life 2000 -> a=n1, wake 3000");
}

TEST(a_short_outage_costs_nothing)
{
    PLAY(HOLDING_A,
         "1000 tick -> a=held take, wake 2700",
         "2000 fail -> a=held, wake 2700",
         "2100 tick -> a=held take, wake 2700",
         "2110 answer US 3000 -> a=held, wake 3100");
}

TEST(a_long_outage_is_an_emergency)
{
    PLAY(HOLDING_A,
         "500 fail -> a=held, wake 2700",
         "2700 wait -> a=?, wake 3500",
         "3499 fail -> a=?, wake 3500",
         "3500 wait -> a=?, emergency, sleep",
         "8000 tick -> a=? take, emergency, sleep",
         "8000 answer n2/x 3000 -> a=n2, wake 11000",
         "9000 fail -> a=n2, wake 12000",
         "12000 fail -> a=?, emergency, sleep");
}

TEST(a_key_without_expiry_is_stuck_by_itself_until_deleted)
{
    PLAY("0 want a -> a=?, wake 0",
         "0 want b -> a=?, b=?, wake 0",
         "0 tick -> a=? take, b=? take, sleep",
         "200 answer someone -1 n2/x 3000 -> a=someone eternal, b=n2, wake 3000",
         "3000 tick -> a=someone eternal take, b=n2 take, wake 3200",
         "3000 answer someone -1 n2/x 3000 -> a=someone eternal, b=n2, wake 3200",
         "3200 wait -> a=someone stuck, b=n2, wake 6000",
         "6000 tick -> a=someone stuck take, b=n2 take, sleep",
         "6000 answer US 3000 n2/x 3000 -> a=held, b=n2, wake 7000");
}

TEST(an_outage_that_ends_on_a_key_without_expiry_leaves_no_gap)
{
    PLAY("0 want a -> a=?, wake 0",
         "0 fail -> a=?, wake 3000",
         "5000 tick -> a=? take, emergency, sleep",
         "5000 answer someone -1 -> a=someone stuck, wake 8000");
}

TEST(unable_releases_then_only_looks)
{
    PLAY(HOLDING_A,
         "500 unable a -> a=?, wake 500",
         "500 tick -> a=? release, sleep",
         "510 answer - -2 -> a=?, wake 3500",
         "520 notice a -> a=?, wake 3500",
         "3500 tick -> a=? look, sleep",
         "3510 answer n2/x 100 -> a=n2, wake 6500",
         "4000 able a -> a=n2, wake 4000");
}

TEST(a_grant_that_is_no_longer_wanted_is_given_back)
{
    PLAY("0 want a -> a=?, wake 0",
         "0 tick -> a=? take, sleep",
         "5 drop a -> a=? take, sleep",
         "10 answer US 3000 -> a=?, wake 0",
         "10 tick -> a=? release, sleep",
         "15 want a -> a=? release, sleep",
         "20 answer - -2 -> a=?, wake 0",
         "20 tick -> a=? take, sleep");
}

TEST(a_lost_answer_is_released_in_case_it_was_a_grant)
{
    PLAY("0 want a -> a=?, wake 0",
         "0 tick -> a=? take, sleep",
         "1000 fail -> a=?, wake 4000",
         "1050 stop -> a=?, wake 4000",
         "1100 tick -> a=? release, wake 4000",
         "1110 answer - -2 -> a=?, stopped, wake 4100");
}

TEST(a_dropped_lease_is_forgotten_in_an_outage)
{
    PLAY(HOLDING_A,
         "100 fail -> a=held, wake 2700",
         "200 drop a -> a=?, wake 3100",
         "6000 wait -> emergency, sleep");
}

TEST(a_lease_with_two_users_stays_until_both_have_gone)
{
    PLAY(HOLDING_A,
         "100 want a -> a=held, wake 100",
         "100 drop a -> a=held, wake 100",
         "100 drop a -> a=?, wake 100");
}

/* clang-format on */

TEST(a_lapse_between_two_grants_shows_in_the_version)
{
    struct lease_fsm fsm;
    lease_fsm_init(&fsm, "n1", SECONDS(3), (struct rng){1});
    struct lease_claim *claim = lease_fsm_want(&fsm, "a");
    AUTO_FREE char *text = xasprintf("['%s', 3000]", fsm.value);
    AUTO_JSON json_object *granted = test_json(text);

    CHECK(lease_fsm_tick(&fsm, 1000) && !claim->decided);
    CHECK(lease_fsm_answer(&fsm, granted, 1000) && claim->decided);
    unsigned version = claim->version;
    CHECK(lease_fsm_tick(&fsm, 2000) && lease_fsm_answer(&fsm, granted, 2000));
    CHECK_INT(claim->version, version);
    CHECK(lease_fsm_tick(&fsm, 3000) && lease_fsm_answer(&fsm, granted, 5000));
    CHECK(lease_claim_held(claim, 5000) && claim->version != version);
    lease_fsm_destroy(&fsm);
}

TEST(misshapen_answers_are_refused)
{
    static const char *const answers[] = {"[]",         "['x']",  "['x', 1, 'y', 2]", "[1, 1]",
                                          "['x', '1']", "'PONG'", "[null, 1]"};
    struct lease_fsm fsm;
    lease_fsm_init(&fsm, "n1", SECONDS(3), (struct rng){1});
    struct lease_claim *claim = lease_fsm_want(&fsm, "a");
    CHECK(lease_fsm_tick(&fsm, 1000));
    for (size_t i = 0; i < ARRAY_SIZE(answers); i++) {
        AUTO_JSON json_object *answer = test_json(answers[i]);
        CHECK(!lease_fsm_answer(&fsm, answer, 1000));
    }
    CHECK(!claim->decided);
    lease_fsm_destroy(&fsm);
}

TEST(names_are_arguments_and_never_script)
{
    struct lease_fsm fsm;
    lease_fsm_init(&fsm, "n1", SECONDS(3), (struct rng){1});
    lease_fsm_want(&fsm, "rollout/a b/%s'");
    lease_fsm_set_able(&fsm, lease_fsm_want(&fsm, "routes"), false);
    CHECK(lease_fsm_tick(&fsm, 1000));

    AUTO_STRLIST struct strlist words = {0};
    lease_script_command(&fsm, "p", &words);
    xreplace(&words.items[1], xstrdup("SCRIPT"));
    AUTO_FREE char *got = strlist_join(&words, "|");
    AUTO_FREE char *want = xasprintf("EVAL|SCRIPT|2|p:lease:rollout/a b/%%s'|p:lease:routes|%s|"
                                     "3000|p:released|take|rollout/a b/%%s'|look|routes",
                                     fsm.value);
    CHECK_STR(got, want);
    lease_fsm_destroy(&fsm);
}
