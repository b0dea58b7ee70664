/* Transcripts on a fake clock. */
#include "consul/api/conn.h"

#include <string.h>

#include "k8s/util/scalar.h"
#include "k8s/util/text.h"
#include "tests/unit/harness.h"

#define SELF "{\"Config\": {\"Version\": \"1.8.7\"}}"
#define TOKEN(n) "{\"AccessorID\": \"accessor" #n "\", \"SecretID\": \"secret" #n "\"}"
#define MINUTE_TOKEN                                                                               \
    "{\"AccessorID\": \"a\", \"SecretID\": \"brief\", \"CreateTime\": \"2001-01-01T00:00:00.5Z\"," \
    " \"ExpirationTime\": \"2001-01-01T01:01:00.5+01:00\"}"

struct run {
    struct session *session;
    int64_t now;
    const char *file; /* The token file's content, or NULL if there is no such file. */
};

static void
run_end(struct run *run)
{
    session_destroy(run->session);
}

#define RUN(source, token)                                                                         \
    __attribute__((cleanup(run_end))) struct run run = {                                           \
        session_create(source, token, (struct consul_version){1, 9, 0}, (struct rng){1}),          \
        SECONDS(1000), NULL};                                                                      \
    struct session *s = run.session

/* Lets up to 'most' ms pass, until the session wants a request sent. */
static enum session_step
pass_time(struct run *run, int64_t most)
{
    for (int64_t end = run->now + most;;) {
        enum session_step step = session_next(run->session, run->now);
        if (step == SESSION_READ_TOKEN) {
            session_token_read(run->session, run->file, run->file ? NULL : "no file", run->now);
        } else if (step != SESSION_WAIT || run->now == end) {
            return step;
        } else {
            REQUIRE(session_deadline(run->session) > run->now);
            run->now = MIN(session_deadline(run->session), end);
        }
    }
}

static struct session_reply
reply(int status, const char *body)
{
    return (struct session_reply){status, status == 200 ? NULL : body, body, strlen(body)};
}

#define EXPECT(within, step, status, body)                                                         \
    do {                                                                                           \
        REQUIRE(pass_time(&run, within) == (step));                                                \
        struct session_reply answer = reply(status, body);                                         \
        session_reply(s, &answer, run.now);                                                        \
    } while (0)

#define EXPECT_QUIET(time) CHECK_INT(pass_time(&run, time), SESSION_WAIT)

static void
observe(struct run *run, uint64_t write, int status, const char *body)
{
    struct session_reply answer = reply(status, body);
    session_observe(run->session, &answer, write, run->now);
}

TEST(without_a_token_one_probe_is_all)
{
    RUN(TOKEN_FIXED, "");
    CHECK(!session_ready(s) && !session_fault(s));
    EXPECT(0, SESSION_PROBE, 200, SELF);
    CHECK(session_ready(s) && session_take_news(s) && !session_take_news(s));
    CHECK_INT(session_version(s).minor, 8);
    CHECK(!session_token(s) && !session_mark(s));
    CHECK_INT(session_deadline(s), NEVER);
}

TEST(an_unreachable_consul_is_tried_each_second)
{
    RUN(TOKEN_FIXED, "secret1");
    for (int i = 0; i < 20; i++) {
        EXPECT(SECONDS(1), SESSION_IDENTIFY, 0, "refused");
        CHECK_STR(session_fault(s), "refused");
    }
    EXPECT(SECONDS(1), SESSION_IDENTIFY, 200, TOKEN(1));
    for (int i = 0; i < 20; i++) {
        EXPECT(SECONDS(1), SESSION_PROBE, i % 2 ? 0 : 200, "<html>");
        CHECK(!session_ready(s) && session_fault(s));
    }
    EXPECT(SECONDS(1), SESSION_PROBE, 200, SELF);
    CHECK(session_ready(s) && !session_fault(s));
}

TEST(a_restart_is_news_and_the_version_is_read_again)
{
    RUN(TOKEN_FIXED, NULL);
    EXPECT(0, SESSION_PROBE, 200, SELF);
    session_take_news(s);
    EXPECT_QUIET(SECONDS(5));
    session_hangup(s, run.now);
    EXPECT(0, SESSION_PROBE, 200, SELF);
    CHECK(session_take_news(s));

    session_hangup(s, run.now);
    EXPECT(SECONDS(1), SESSION_PROBE, 403, "Permission denied");
    CHECK(session_ready(s) && !session_version_detected(s));
    CHECK_INT(session_version(s).minor, 9);
}

TEST(constant_hangups_back_off)
{
    RUN(TOKEN_FIXED, NULL);
    int64_t start = run.now;
    for (int i = 0; i < 20; i++) {
        EXPECT(SECONDS(10), SESSION_PROBE, 200, SELF);
        session_hangup(s, run.now);
    }
    CHECK(run.now - start > SECONDS(60));
}

TEST(a_refused_write_is_not_a_failing_consul)
{
    RUN(TOKEN_FIXED, NULL);
    EXPECT(0, SESSION_PROBE, 200, SELF);
    session_take_news(s);
    observe(&run, 7, 400, "Invalid service");
    EXPECT_QUIET(SECONDS(5));
    observe(&run, 7, 500, "Unknown check");
    EXPECT(0, SESSION_PROBE, 200, SELF);
    CHECK(session_ready(s) && !session_fault(s) && !session_take_news(s));

    observe(&run, 0, 0, "no answer");
    EXPECT_QUIET(900);
    EXPECT(100, SESSION_PROBE, 0, "no answer");
    CHECK(!session_ready(s) && session_take_news(s));
}

TEST(silence_brings_a_probe_and_only_that_decides)
{
    RUN(TOKEN_FIXED, NULL);
    EXPECT(0, SESSION_PROBE, 200, SELF);
    session_take_news(s);
    session_silence(s, run.now);
    EXPECT(SECONDS(1), SESSION_PROBE, 200, SELF);
    CHECK(session_ready(s) && !session_take_news(s));
    session_silence(s, run.now);
    EXPECT(SECONDS(1), SESSION_PROBE, 0, "no answer");
    CHECK(!session_ready(s));
}

TEST(a_denied_write_shows_until_it_passes_or_is_dropped)
{
    RUN(TOKEN_FIXED, NULL);
    EXPECT(0, SESSION_PROBE, 200, SELF);
    observe(&run, 0, 403, "Permission denied");
    CHECK(!session_fault(s));

    observe(&run, 7, 403, "Permission denied");
    observe(&run, 9, 200, "");
    observe(&run, 0, 200, "{}");
    CHECK(session_ready(s));
    CHECK_HAS(session_fault(s), "Permission denied");
    observe(&run, 7, 200, "");
    CHECK(!session_fault(s));

    observe(&run, 7, 403, "Permission denied");
    EXPECT_QUIET(SECONDS(30));
    CHECK_HAS(session_fault(s), "Permission denied");
    EXPECT_QUIET(SECONDS(10));
    CHECK(!session_fault(s));
}

TEST(a_rotated_token_is_used_once_it_is_known)
{
    RUN(TOKEN_FILE, NULL);
    EXPECT_QUIET(SECONDS(5));
    CHECK_STR(session_fault(s), "no file");
    run.file = "secret1";
    EXPECT(SECONDS(1), SESSION_IDENTIFY, 200, TOKEN(1));
    EXPECT(0, SESSION_PROBE, 200, SELF);
    AUTO_FREE char *mark = xstrdup(session_mark(s));
    CHECK_INT(strlen(mark), 12);
    session_take_news(s);

    run.file = NULL;
    EXPECT_QUIET(SECONDS(60));
    CHECK(session_ready(s) && session_fault(s));

    run.file = "secret2";
    EXPECT(SECONDS(2), SESSION_IDENTIFY, 403, "ACL not found");
    CHECK(session_ready(s) && !session_take_news(s));
    CHECK_STR(session_token(s), "secret1");
    EXPECT(SECONDS(1), SESSION_IDENTIFY, 200, TOKEN(2));
    CHECK_STR(session_token(s), "secret2");
    CHECK(!str_eq(session_mark(s), mark) && session_take_news(s) && !session_fault(s));
}

TEST(with_acls_off_a_token_has_no_mark_until_they_come_on)
{
    RUN(TOKEN_FIXED, "secret1");
    EXPECT(0, SESSION_IDENTIFY, 401, "ACL support disabled");
    EXPECT(0, SESSION_PROBE, 200, SELF);
    CHECK(session_ready(s) && !session_mark(s));
    EXPECT_QUIET(SECONDS(60));
    session_hangup(s, run.now);
    EXPECT(0, SESSION_PROBE, 200, SELF);
    EXPECT(0, SESSION_IDENTIFY, 200, TOKEN(1));
    CHECK(session_mark(s) != NULL);
}

TEST(a_login_is_renewed_before_it_expires)
{
    RUN(TOKEN_LOGIN, NULL);
    EXPECT(0, SESSION_LOGIN, 200, MINUTE_TOKEN);
    EXPECT(0, SESSION_PROBE, 200, SELF);
    EXPECT_QUIET(SECONDS(29));
    EXPECT(SECONDS(11), SESSION_LOGIN, 500, "No cluster leader");
    CHECK(session_ready(s) && session_fault(s));
    CHECK_STR(session_token(s), "brief");
    EXPECT(SECONDS(1), SESSION_LOGIN, 200, TOKEN(2));
    EXPECT(0, SESSION_PROBE, 200, SELF);
    CHECK_STR(session_token(s), "secret2");
    CHECK(!session_fault(s));
    CHECK_INT(session_deadline(s), NEVER);
}

TEST(only_the_leader_s_word_causes_a_new_login)
{
    RUN(TOKEN_LOGIN, NULL);
    EXPECT(0, SESSION_LOGIN, 200, TOKEN(1));
    EXPECT(0, SESSION_PROBE, 403, "ACL not found");
    while (pass_time(&run, SECONDS(1)) == SESSION_PROBE) {
        struct session_reply answer = reply(403, "ACL not found");
        session_reply(s, &answer, run.now);
    }
    struct session_reply known = reply(200, TOKEN(1));
    session_reply(s, &known, run.now);
    EXPECT(SECONDS(1), SESSION_PROBE, 200, SELF);
    EXPECT_QUIET(SECONDS(60));
    CHECK_STR(session_token(s), "secret1");

    observe(&run, 7, 403, "ACL not found");
    EXPECT(0, SESSION_IDENTIFY, 403, "ACL not found");
    CHECK(!session_ready(s) && !session_fault(s));
    EXPECT(100, SESSION_LOGIN, 200, TOKEN(2));
    EXPECT(0, SESSION_PROBE, 200, SELF);
    CHECK(session_ready(s));
    CHECK_STR(session_token(s), "secret2");
}

TEST(tokens_that_keep_vanishing_do_not_flood_consul)
{
    RUN(TOKEN_LOGIN, NULL);
    int64_t start = run.now;
    for (int i = 0; i < 20; i++) {
        EXPECT(SECONDS(30), SESSION_LOGIN, 200, TOKEN(1));
        EXPECT(0, SESSION_PROBE, 200, SELF);
        observe(&run, 0, 403, "ACL not found");
        EXPECT(SECONDS(1), SESSION_IDENTIFY, 403, "ACL not found");
    }
    CHECK(run.now - start > SECONDS(150) && session_fault(s));
}

TEST(a_malformed_login_gives_no_token)
{
    static const char *const bodies[] = {
        "", "[]", "{\"SecretID\": 1}", "{\"SecretID\": \"x\"}",
        "{\"AccessorID\": \"a\", \"SecretID\": \"x\\r\\nHost: y\"}"};
    RUN(TOKEN_LOGIN, NULL);
    for (size_t i = 0; i < ARRAY_SIZE(bodies); i++) {
        EXPECT(SECONDS(30), SESSION_LOGIN, 200, bodies[i]);
        CHECK_HAS(session_fault(s), "malformed");
        CHECK(!session_token(s));
    }
}
