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
    struct consul_conn *conn;
    int64_t now;
    const char *file; /* The token file's content, or NULL if there is no such file. */
};

static void
run_end(struct run *run)
{
    consul_conn_destroy(run->conn);
}

#define RUN(source, token)                                                                         \
    __attribute__((cleanup(run_end))) struct run run = {                                           \
        consul_conn_create(source, token, (struct consul_version){1, 9, 0}, (struct rng){1}),      \
        SECONDS(1000), NULL};                                                                      \
    struct consul_conn *s = run.conn

/* Lets up to 'most' ms pass, until it wants a request sent. */
static enum consul_conn_step
pass_time(struct run *run, int64_t most)
{
    for (int64_t end = run->now + most;;) {
        enum consul_conn_step step = consul_conn_next(run->conn, run->now);
        if (step == CONN_READ_TOKEN) {
            consul_conn_token_read(run->conn, run->file, run->file ? NULL : "no file", run->now);
        } else if (step != CONN_WAIT || run->now == end) {
            return step;
        } else {
            REQUIRE(consul_conn_deadline(run->conn) > run->now);
            run->now = MIN(consul_conn_deadline(run->conn), end);
        }
    }
}

static struct consul_conn_reply
reply(int status, const char *body)
{
    return (struct consul_conn_reply){status, status == 200 ? NULL : body, body, strlen(body),
                                      str_eq(body, "timed out")};
}

#define EXPECT(within, step, status, body)                                                         \
    do {                                                                                           \
        REQUIRE(pass_time(&run, within) == (step));                                                \
        struct consul_conn_reply answer = reply(status, body);                                     \
        consul_conn_reply(s, &answer, run.now);                                                    \
    } while (0)

#define EXPECT_QUIET(time) CHECK_INT(pass_time(&run, time), CONN_WAIT)

static void
observe(struct run *run, int status, const char *body)
{
    struct consul_conn_reply answer = reply(status, body);
    consul_conn_observe(run->conn, &answer, run->now);
}

TEST(without_a_token_one_probe_is_all)
{
    RUN(TOKEN_FIXED, "");
    CHECK(!consul_conn_ready(s) && !consul_conn_fault(s));
    EXPECT(0, CONN_PROBE, 200, SELF);
    CHECK(consul_conn_ready(s) && consul_conn_take_news(s) && !consul_conn_take_news(s));
    CHECK_INT(consul_conn_version(s).minor, 8);
    CHECK(!consul_conn_token(s) && !consul_conn_token_hash(s));
    CHECK_INT(consul_conn_deadline(s), run.now + SECONDS(100));
}

TEST(an_agent_that_waits_for_its_servers_is_not_blamed)
{
    RUN(TOKEN_FIXED, "");
    EXPECT(0, CONN_PROBE, 200, "{\"Config\": {\"NodeName\": \"n1\"}}");
    CHECK_STR(consul_conn_node_name(s), "n1");
    CHECK(consul_conn_take_news(s));

    consul_conn_silence(s, run.now);
    EXPECT(SECONDS(1), CONN_PROBE, 0, "timed out");
    EXPECT(0, CONN_PING, 500, "No known Consul servers");
    CHECK(consul_conn_ready(s) && !consul_conn_fault(s) && !consul_conn_take_news(s));

    EXPECT(SECONDS(1), CONN_PROBE, 0, "timed out");
    EXPECT(0, CONN_PING, 0, "timed out");
    CHECK(!consul_conn_ready(s));
    CHECK_STR(consul_conn_fault(s), "timed out");
}

TEST(a_token_that_waits_for_the_servers_is_not_the_agents_fault)
{
    RUN(TOKEN_FIXED, "secret1");
    EXPECT(0, CONN_IDENTIFY, 0, "timed out");
    EXPECT(0, CONN_PING, 0, "timed out");
    CHECK(!consul_conn_awaits_servers(s));
    EXPECT(SECONDS(5), CONN_IDENTIFY, 502, "Bad Gateway");
    EXPECT(0, CONN_PING, 502, "Bad Gateway");
    CHECK(!consul_conn_awaits_servers(s));
    EXPECT(SECONDS(5), CONN_IDENTIFY, 500, "No cluster leader");
    EXPECT(0, CONN_PING, 200, "\"\"");
    CHECK(consul_conn_awaits_servers(s) && consul_conn_take_news(s));
    EXPECT(SECONDS(5), CONN_IDENTIFY, 500, "something else");
    EXPECT(0, CONN_PING, 200, "\"10.0.0.1:8300\"");
    CHECK(!consul_conn_awaits_servers(s));
    EXPECT(SECONDS(5), CONN_IDENTIFY, 0, "timed out");
    EXPECT(0, CONN_PING, 500, "No known Consul servers");
    CHECK(consul_conn_awaits_servers(s));
    EXPECT(SECONDS(5), CONN_IDENTIFY, 200, TOKEN(1));
    CHECK(!consul_conn_awaits_servers(s));
    EXPECT(0, CONN_PROBE, 0, "timed out");
    EXPECT(0, CONN_PING, 200, "\"10.0.0.1:8300\"");
    CHECK(!consul_conn_awaits_servers(s));
}

TEST(an_unreachable_consul_is_tried_each_second)
{
    RUN(TOKEN_FIXED, "secret1");
    for (int i = 0; i < 20; i++) {
        EXPECT(SECONDS(1), CONN_IDENTIFY, 0, "refused");
        CHECK_STR(consul_conn_fault(s), "refused");
    }
    EXPECT(SECONDS(1), CONN_IDENTIFY, 200, TOKEN(1));
    for (int i = 0; i < 20; i++) {
        EXPECT(SECONDS(1), CONN_PROBE, i % 2 ? 0 : 200, "<html>");
        CHECK(!consul_conn_ready(s) && consul_conn_fault(s));
    }
    EXPECT(SECONDS(1), CONN_PROBE, 200, SELF);
    CHECK(consul_conn_ready(s) && !consul_conn_fault(s));
}

TEST(a_restart_is_news_and_the_version_is_read_again)
{
    RUN(TOKEN_FIXED, NULL);
    EXPECT(0, CONN_PROBE, 200, SELF);
    consul_conn_take_news(s);
    EXPECT_QUIET(SECONDS(5));
    consul_conn_hangup(s, run.now);
    EXPECT(0, CONN_PROBE, 200, SELF);
    CHECK(consul_conn_take_news(s));

    consul_conn_hangup(s, run.now);
    EXPECT(SECONDS(1), CONN_PROBE, 403, "Permission denied");
    CHECK(consul_conn_ready(s) && !consul_conn_version_detected(s));
    CHECK_INT(consul_conn_version(s).minor, 9);
}

TEST(constant_hangups_back_off)
{
    RUN(TOKEN_FIXED, NULL);
    int64_t start = run.now;
    for (int i = 0; i < 20; i++) {
        EXPECT(SECONDS(10), CONN_PROBE, 200, SELF);
        consul_conn_hangup(s, run.now);
    }
    CHECK(run.now - start > SECONDS(60));
}

TEST(a_refused_write_is_not_a_failing_consul)
{
    RUN(TOKEN_FIXED, NULL);
    EXPECT(0, CONN_PROBE, 200, SELF);
    consul_conn_take_news(s);
    observe(&run, 400, "Invalid service");
    EXPECT_QUIET(SECONDS(5));
    observe(&run, 500, "Unknown check");
    EXPECT(0, CONN_PROBE, 200, SELF);
    CHECK(consul_conn_ready(s) && !consul_conn_fault(s) && !consul_conn_take_news(s));

    observe(&run, 0, "no answer");
    EXPECT_QUIET(900);
    EXPECT(100, CONN_PROBE, 0, "no answer");
    CHECK(!consul_conn_ready(s) && consul_conn_take_news(s));
}

TEST(silence_brings_a_probe_and_only_that_decides)
{
    RUN(TOKEN_FIXED, NULL);
    EXPECT(0, CONN_PROBE, 200, SELF);
    consul_conn_take_news(s);
    consul_conn_silence(s, run.now);
    EXPECT(SECONDS(1), CONN_PROBE, 200, SELF);
    CHECK(consul_conn_ready(s) && !consul_conn_take_news(s));
    consul_conn_silence(s, run.now);
    EXPECT(SECONDS(1), CONN_PROBE, 0, "no answer");
    CHECK(!consul_conn_ready(s));
}

TEST(a_denied_call_is_not_a_failing_consul)
{
    RUN(TOKEN_FIXED, NULL);
    EXPECT(0, CONN_PROBE, 200, SELF);
    observe(&run, 403, "Permission denied");
    CHECK(consul_conn_ready(s) && !consul_conn_fault(s));
    EXPECT_QUIET(SECONDS(30));
}

TEST(a_rotated_token_is_used_once_it_is_known)
{
    RUN(TOKEN_FILE, NULL);
    EXPECT_QUIET(SECONDS(5));
    CHECK_STR(consul_conn_fault(s), "no file");
    run.file = "secret1";
    EXPECT(SECONDS(1), CONN_IDENTIFY, 200, TOKEN(1));
    EXPECT(0, CONN_PROBE, 200, SELF);
    AUTO_FREE char *token_hash = xstrdup(consul_conn_token_hash(s));
    CHECK_INT(strlen(token_hash), 12);
    consul_conn_take_news(s);

    run.file = NULL;
    EXPECT_QUIET(SECONDS(60));
    CHECK(consul_conn_ready(s) && consul_conn_fault(s));

    run.file = "secret2";
    EXPECT(SECONDS(2), CONN_IDENTIFY, 403, "ACL not found");
    CHECK(consul_conn_ready(s) && !consul_conn_take_news(s));
    CHECK_STR(consul_conn_token(s), "secret1");
    EXPECT(SECONDS(1), CONN_IDENTIFY, 200, TOKEN(2));
    CHECK_STR(consul_conn_token(s), "secret2");
    CHECK(!str_eq(consul_conn_token_hash(s), token_hash) && consul_conn_take_news(s) &&
          !consul_conn_fault(s));
}

TEST(with_acls_off_a_token_has_no_mark_until_they_come_on)
{
    RUN(TOKEN_FIXED, "secret1");
    EXPECT(0, CONN_IDENTIFY, 401, "ACL support disabled");
    EXPECT(0, CONN_PROBE, 200, SELF);
    CHECK(consul_conn_ready(s) && !consul_conn_token_hash(s));
    EXPECT_QUIET(SECONDS(60));
    consul_conn_hangup(s, run.now);
    EXPECT(0, CONN_PROBE, 200, SELF);
    EXPECT(0, CONN_IDENTIFY, 200, TOKEN(1));
    CHECK(consul_conn_token_hash(s) != NULL);
}

TEST(a_login_is_renewed_before_it_expires)
{
    RUN(TOKEN_LOGIN, NULL);
    EXPECT(0, CONN_LOGIN, 200, MINUTE_TOKEN);
    EXPECT(0, CONN_PROBE, 200, SELF);
    EXPECT_QUIET(SECONDS(29));
    EXPECT(SECONDS(11), CONN_LOGIN, 500, "No cluster leader");
    CHECK(consul_conn_ready(s) && consul_conn_fault(s));
    CHECK_STR(consul_conn_token(s), "brief");
    EXPECT(SECONDS(1), CONN_LOGIN, 200, TOKEN(2));
    EXPECT(0, CONN_PROBE, 200, SELF);
    CHECK_STR(consul_conn_token(s), "secret2");
    CHECK(!consul_conn_fault(s));
    CHECK_INT(consul_conn_deadline(s), run.now + SECONDS(100));
}

TEST(only_the_leader_s_word_causes_a_new_login)
{
    RUN(TOKEN_LOGIN, NULL);
    EXPECT(0, CONN_LOGIN, 200, TOKEN(1));
    EXPECT(0, CONN_PROBE, 403, "ACL not found");
    while (pass_time(&run, SECONDS(1)) == CONN_PROBE) {
        struct consul_conn_reply answer = reply(403, "ACL not found");
        consul_conn_reply(s, &answer, run.now);
    }
    struct consul_conn_reply known = reply(200, TOKEN(1));
    consul_conn_reply(s, &known, run.now);
    EXPECT(SECONDS(1), CONN_PROBE, 200, SELF);
    EXPECT_QUIET(SECONDS(60));
    CHECK_STR(consul_conn_token(s), "secret1");

    observe(&run, 403, "ACL not found");
    EXPECT(0, CONN_IDENTIFY, 403, "ACL not found");
    CHECK(!consul_conn_ready(s) && !consul_conn_fault(s));
    EXPECT(100, CONN_LOGIN, 200, TOKEN(2));
    EXPECT(0, CONN_PROBE, 200, SELF);
    CHECK(consul_conn_ready(s));
    CHECK_STR(consul_conn_token(s), "secret2");
}

TEST(tokens_that_keep_vanishing_do_not_flood_consul)
{
    RUN(TOKEN_LOGIN, NULL);
    int64_t start = run.now;
    for (int i = 0; i < 20; i++) {
        EXPECT(SECONDS(30), CONN_LOGIN, 200, TOKEN(1));
        EXPECT(0, CONN_PROBE, 200, SELF);
        observe(&run, 403, "ACL not found");
        EXPECT(SECONDS(1), CONN_IDENTIFY, 403, "ACL not found");
    }
    CHECK(run.now - start > SECONDS(150) && consul_conn_fault(s));
}

TEST(a_malformed_login_gives_no_token)
{
    static const char *const bodies[] = {
        "", "[]", "{\"SecretID\": 1}", "{\"SecretID\": \"x\"}",
        "{\"AccessorID\": \"a\", \"SecretID\": \"x\\r\\nHost: y\"}"};
    RUN(TOKEN_LOGIN, NULL);
    for (size_t i = 0; i < ARRAY_SIZE(bodies); i++) {
        EXPECT(SECONDS(30), CONN_LOGIN, 200, bodies[i]);
        CHECK_HAS(consul_conn_fault(s), "malformed");
        CHECK(!consul_conn_token(s));
    }
}

TEST(a_404_for_our_token_does_not_mean_that_acls_are_off)
{
    RUN(TOKEN_FIXED, "secret");
    EXPECT(0, CONN_IDENTIFY, 404, "token does not exist");
    CHECK(!consul_conn_ready(s) && !consul_conn_token(s));
    EXPECT(SECONDS(5), CONN_IDENTIFY, 200,
           "{\"AccessorID\": \"a\", \"ExpirationTime\": \"1970-01-01T00:01:40Z\"}");
    CHECK_INT(consul_conn_token_expiry(s), SECONDS(100));
}

TEST(the_idle_connection_is_used_before_consul_would_close_it)
{
    RUN(TOKEN_FIXED, NULL);
    EXPECT(0, CONN_PROBE, 200, SELF);
    consul_conn_take_news(s);
    EXPECT(SECONDS(110), CONN_PROBE, 200, SELF);
    CHECK(!consul_conn_take_news(s));
}
