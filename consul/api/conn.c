#include "consul/api/conn.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "k8s/json/js.h"
#include "k8s/util/scalar.h"
#include "k8s/util/text.h"

#define RETRY_FIRST 100
#define RETRY_UNREACHABLE SECONDS(1)
#define RETRY_REFUSED SECONDS(5)
#define RETRY_LOGIN SECONDS(30) /* Each login leaves a token behind. */
#define CHECK_GAP SECONDS(1)    /* Between the checks that failing calls bring about. */
#define LONGEST_IDLE                                                                               \
    SECONDS(100) /* From 1.22, Consul closes a connection that is idle for 120 s. */
#define FILE_INTERVAL SECONDS(2)
#define STEADY SECONDS(10) /* A token or connection that lasted this long is not flapping. */

/* Something to ask Consul now and then. */
struct conn_task {
    int64_t due;
    int64_t ended;
    struct backoff backoff;
    char *fault;
};

struct consul_conn {
    enum token_source source;
    struct rng rng;
    enum consul_conn_step running; /* CONN_WAIT if no request is out. */
    bool news;

    char *token;
    char *token_hash;
    bool authorized;       /* 'token' is good as far as we know, or none is needed. */
    char *candidate;       /* To be identified: a new token, or the one in use if it is in doubt. */
    struct conn_task auth; /* Identifies 'candidate' if there is one, else logs in. */
    int64_t logged_in, renew_at;
    int64_t expires; /* In ms since 1970, or 0. */
    struct backoff relogin;

    int64_t file_due;
    char *file_fault;

    struct conn_task probe;
    bool reachable;
    bool hung_up;
    struct backoff hangups;
    struct consul_version version, fallback;
    bool detected;
    char *node_name;
    char *stall;       /* Why the probe timed out, until a ping has told whose fault that is. */
    bool auth_stalled; /* The same for the token, which only the servers can vouch for. */
    bool awaits_servers;
    char *primary;
};

struct consul_conn *
consul_conn_create(enum token_source source, const char *token, struct consul_version fallback,
                   struct rng rng)
{
    struct consul_conn *s = xmalloc(sizeof *s);
    bool fixed = source == TOKEN_FIXED && !str_empty(token);
    *s = (struct consul_conn){
        .source = source,
        .rng = rng,
        .authorized = source == TOKEN_FIXED && !fixed,
        .candidate = fixed ? xstrdup(token) : NULL,
        .auth.due = fixed || source == TOKEN_LOGIN ? 0 : NEVER,
        .renew_at = NEVER,
        .file_due = source == TOKEN_FILE ? 0 : NEVER,
        .version = fallback,
        .fallback = fallback,
    };
    return s;
}

void
consul_conn_destroy(struct consul_conn *s)
{
    if (s) {
        free(s->token);
        free(s->token_hash);
        free(s->primary);
        free(s->candidate);
        free(s->auth.fault);
        free(s->file_fault);
        free(s->probe.fault);
        free(s->node_name);
        free(s->stall);
        free(s);
    }
}

static void
task_succeed(struct conn_task *task, int64_t next)
{
    task->due = next;
    backoff_reset(&task->backoff);
    xreplace(&task->fault, NULL);
}

static void
task_fail(struct consul_conn *s, struct conn_task *task, const char *fault, int64_t most,
          int64_t now)
{
    task->due = now + backoff_next(&task->backoff, &s->rng, RETRY_FIRST, most);
    xreplace(&task->fault, xstrdup(fault));
}

static void
task_hasten(struct conn_task *task, int64_t now)
{
    task->due = MIN(task->due, MAX(now, task->ended + CHECK_GAP));
}

enum consul_conn_step
consul_conn_next(struct consul_conn *s, int64_t now)
{
    if (s->running != CONN_WAIT) {
        return CONN_WAIT;
    }
    if (now >= s->file_due) {
        return CONN_READ_TOKEN;
    }
    if (s->stall || s->auth_stalled) {
        s->running = CONN_PING;
    } else if (now >= s->auth.due) {
        s->running = s->candidate ? CONN_IDENTIFY : CONN_LOGIN;
    } else if (s->authorized && now >= s->probe.due) {
        s->running = CONN_PROBE;
    }
    return s->running;
}

int64_t
consul_conn_deadline(const struct consul_conn *s)
{
    int64_t deadline = NEVER;
    if (s->running == CONN_WAIT) {
        deadline = MIN(deadline, MIN(s->file_due, s->auth.due));
        deadline = MIN(deadline, s->authorized ? s->probe.due : NEVER);
    }
    return deadline;
}

void
consul_conn_token_read(struct consul_conn *s, const char *token, const char *error, int64_t now)
{
    s->file_due = now + (s->authorized ? FILE_INTERVAL : RETRY_UNREACHABLE);
    xreplace(&s->file_fault, xstrdup_or_null(error));
    if (token && !str_eq(token, s->candidate ? s->candidate : s->token)) {
        xreplace(&s->candidate, xstrdup(token));
        s->auth.due = now;
        backoff_reset(&s->auth.backoff);
    }
}

static void
set_reachable(struct consul_conn *s, bool reachable)
{
    bool was_ready = consul_conn_ready(s);
    s->reachable = reachable;
    s->news |= was_ready != consul_conn_ready(s);
}

static void
set_awaits_servers(struct consul_conn *s, bool awaits)
{
    s->news |= awaits != s->awaits_servers;
    s->awaits_servers = awaits;
}

/* Consul has no status code of its own for this. */
static bool
token_is_unknown(const struct consul_conn_reply *reply)
{
    return (reply->status == 403 || reply->status == 500) && strstr(reply->body, "ACL not found");
}

/* An agent also says "ACL not found" of a token that its server has yet to hear of, so a token is
 * given up only after the leader has been asked. */
static void
doubt_token(struct consul_conn *s, int64_t now)
{
    if (s->authorized && s->token && !s->candidate) {
        s->candidate = xstrdup(s->token);
        task_hasten(&s->auth, now);
    }
}

static void
use_token(struct consul_conn *s, const char *token, json_object *about, int64_t now)
{
    const char *accessor = js_string(about, "AccessorID");
    s->expires = 0;
    scalar_time(js_string(about, "ExpirationTime"), &s->expires);
    char *token_hash = str_empty(accessor)
                           ? NULL
                           : xasprintf("%012" PRIx64, hash_string(HASH_BASIS, accessor) >> 16);
    if (!s->authorized || !str_eq(token, s->token) || !str_eq(token_hash, s->token_hash)) {
        s->news |= consul_conn_ready(s);
        s->probe.due = now; /* This token may be allowed to read the version. */
    }
    xreplace(&s->token, xstrdup(token));
    xreplace(&s->token_hash, token_hash);
    xreplace(&s->candidate, NULL);
    s->authorized = true;
    task_succeed(&s->auth, s->renew_at);
}

static void
logged_in(struct consul_conn *s, json_object *token, int64_t now)
{
    /* Both times are the server's, so our own clock may be wrong. */
    int64_t created, expires;
    s->renew_at = NEVER;
    if (scalar_time(js_string(token, "CreateTime"), &created) &&
        scalar_time(js_string(token, "ExpirationTime"), &expires) && expires > created) {
        int64_t life = expires - created;
        int64_t delay = rng_between(&s->rng, life / 2, life / 3 * 2);
        s->renew_at = now + MAX(delay, CHECK_GAP);
    }
    s->logged_in = now;
    use_token(s, js_string(token, "SecretID"), token, now);
}

static void
candidate_is_unknown(struct consul_conn *s, const char *error, int64_t now)
{
    if (str_eq(s->candidate, s->token)) {
        set_reachable(s, false);
        s->authorized = false;
        xreplace(&s->probe.fault, NULL);
    }
    if (s->source != TOKEN_LOGIN) {
        task_fail(s, &s->auth, error, RETRY_REFUSED, now);
        return;
    }
    if (now - s->logged_in >= STEADY) {
        backoff_reset(&s->relogin);
    }
    xreplace(&s->candidate, NULL);
    xreplace(&s->auth.fault, s->relogin.failures > 2 ? xstrdup(error) : NULL);
    s->auth.due = now + backoff_next(&s->relogin, &s->rng, RETRY_FIRST, RETRY_LOGIN);
}

/* A token goes into a header. */
static bool
is_token(const char *string)
{
    const char *p = str_or(string, " ");
    while (*p > ' ' && *p < 0x7f) {
        p++;
    }
    return !*p;
}

static void
auth_replied(struct consul_conn *s, bool login, const struct consul_conn_reply *reply, int64_t now)
{
    AUTO_JSON json_object *token = reply->error ? NULL : js_parse(reply->body, reply->length, NULL);
    bool acls_off = reply->status == 401;
    if (login && is_token(js_string(token, "SecretID")) && js_string(token, "AccessorID")) {
        logged_in(s, token, now);
    } else if (!login && (acls_off || js_object(token, ""))) {
        use_token(s, s->candidate, token, now);
    } else if (!login && (token_is_unknown(reply) || reply->status == 404)) {
        candidate_is_unknown(s, reply->error, now);
    } else if (!reply->status) {
        task_fail(s, &s->auth, reply->error, RETRY_UNREACHABLE, now);
        task_hasten(&s->probe, now);
    } else if (reply->error) {
        task_fail(s, &s->auth, reply->error, RETRY_REFUSED, now);
    } else {
        task_fail(s, &s->auth, "Consul's reply about our ACL token is malformed",
                  login ? RETRY_LOGIN : RETRY_REFUSED, now);
    }

    s->auth_stalled = !consul_conn_ready(s) &&
                      (reply->timed_out || (reply->status >= 500 && !token_is_unknown(reply)));
    set_awaits_servers(s, s->awaits_servers && s->auth_stalled);
}

static void
probe_failed(struct consul_conn *s, const char *fault, int64_t now)
{
    task_fail(s, &s->probe, fault, RETRY_UNREACHABLE, now);
    set_reachable(s, false);
    backoff_reset(&s->hangups);
}

/* While its servers take no writes, an agent holds the lock that the probe needs.  The ping needs
 * none, so any answer to it shows that the agent is not the one at fault. */
static void
ping_replied(struct consul_conn *s, const struct consul_conn_reply *reply, int64_t now)
{
    AUTO_FREE char *stall = STEAL(s->stall);
    /* A status above 500 is a proxy's, and says nothing of the servers. */
    bool no_leader = reply->status == 500 || str_starts(reply->body, "\"\"");
    set_awaits_servers(s, no_leader && !consul_conn_ready(s));
    if (!stall) {
        s->auth_stalled = false;
    } else if (!reply->status) {
        probe_failed(s, stall, now);
    } else if (!s->reachable) {
        probe_failed(s, "the agent is up, but is stuck waiting for Consul's servers", now);
    } else {
        s->probe.due = now + CHECK_GAP;
    }
}

static void
read_primary(struct consul_conn *s, json_object *self)
{
    const char *primary = str_or(js_string(self, "Config.PrimaryDatacenter"),
                                 js_string(self, "DebugConfig.PrimaryDatacenter"));
    primary = js_is(self, "Config.Datacenter", primary) ? NULL : str_or(primary, NULL);
    s->news |= !str_eq(primary, s->primary);
    xreplace(&s->primary, xstrdup_or_null(primary));
}

static void
probe_replied(struct consul_conn *s, const struct consul_conn_reply *reply, int64_t now)
{
    if (reply->timed_out) {
        s->stall = xstrdup(reply->error);
        return;
    }
    set_awaits_servers(s, false);
    AUTO_JSON json_object *self = reply->error ? NULL : js_parse(reply->body, reply->length, NULL);
    bool may_not_read = reply->status == 403 && !token_is_unknown(reply);
    if (!js_object(self, "Config") && !may_not_read) {
        probe_failed(s, str_or(reply->error, "the reply to /v1/agent/self is not a Consul agent's"),
                     now);
        if (token_is_unknown(reply)) {
            doubt_token(s, now);
        }
        return;
    }

    if (!s->token_hash && (s->hung_up || s->probe.fault)) {
        doubt_token(s, now); /* It may have come back with ACLs on. */
    }
    struct consul_version version = s->fallback;
    s->detected = consul_version_parse(js_string(self, "Config.Version"), &version);
    s->news |= s->hung_up || memcmp(&version, &s->version, sizeof version);
    s->version = version;
    const char *node_name = str_or(js_string(self, "Config.NodeName"), NULL);
    s->news |= !str_eq(node_name, s->node_name);
    xreplace(&s->node_name, xstrdup_or_null(node_name));
    read_primary(s, self);
    s->hung_up = false;
    task_succeed(&s->probe, now + LONGEST_IDLE);
    set_reachable(s, true);
}

void
consul_conn_reply(struct consul_conn *s, const struct consul_conn_reply *reply, int64_t now)
{
    enum consul_conn_step step = s->running;
    s->running = CONN_WAIT;
    if (step == CONN_PROBE) {
        s->probe.ended = now;
        probe_replied(s, reply, now);
    } else if (step == CONN_PING) {
        ping_replied(s, reply, now);
    } else {
        s->auth.ended = now;
        auth_replied(s, step == CONN_LOGIN, reply, now);
    }
}

void
consul_conn_observe(struct consul_conn *s, const struct consul_conn_reply *reply, int64_t now)
{
    if (reply->status == 403 && s->source == TOKEN_FILE) {
        s->file_due = now;
    }
    if (token_is_unknown(reply)) {
        /* While a login is being asked for there is nothing to doubt. */
        if (s->running != CONN_LOGIN) {
            doubt_token(s, now);
        }
        task_hasten(&s->probe, now + CHECK_GAP);
    } else if (!reply->status || reply->status >= 500) {
        task_hasten(&s->probe, now);
    }
}

void
consul_conn_silence(struct consul_conn *s, int64_t now)
{
    task_hasten(&s->probe, now);
}

void
consul_conn_hangup(struct consul_conn *s, int64_t now)
{
    /* A proxy that hangs up after every reply must not set us spinning. */
    if (now - s->probe.ended >= CHECK_GAP) {
        backoff_reset(&s->hangups);
    }
    bool flapping = s->hangups.failures > 0;
    int64_t delay = backoff_next(&s->hangups, &s->rng, RETRY_FIRST, STEADY);
    s->probe.due = MIN(s->probe.due, now + (flapping ? delay : 0));
    s->hung_up = true;
}

bool
consul_conn_ready(const struct consul_conn *s)
{
    return s->authorized && s->reachable;
}

bool
consul_conn_awaits_servers(const struct consul_conn *s)
{
    return s->awaits_servers;
}

const char *
consul_conn_fault(const struct consul_conn *s)
{
    const char *faults[] = {s->probe.fault, s->file_fault, s->auth.fault};
    for (size_t i = 0; i < ARRAY_SIZE(faults); i++) {
        if (faults[i]) {
            return faults[i];
        }
    }
    return NULL;
}

bool
consul_conn_take_news(struct consul_conn *s)
{
    bool news = s->news;
    s->news = false;
    return news;
}

const char *
consul_conn_token(const struct consul_conn *s)
{
    return s->token;
}

const char *
consul_conn_candidate(const struct consul_conn *s)
{
    return s->candidate;
}

int64_t
consul_conn_token_expiry(const struct consul_conn *s)
{
    return s->expires;
}

const char *
consul_conn_token_hash(const struct consul_conn *s)
{
    return s->token_hash;
}

const char *
consul_conn_node_name(const struct consul_conn *s)
{
    return s->node_name;
}

struct consul_version
consul_conn_version(const struct consul_conn *s)
{
    return s->version;
}

bool
consul_conn_version_detected(const struct consul_conn *s)
{
    return s->detected;
}

const char *
consul_conn_primary(const struct consul_conn *s)
{
    return s->primary;
}
