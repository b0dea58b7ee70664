/* An attempt runs down this ladder, skipping the rungs that it has no need of:
 *
 *     a Sentinel:      SENTINEL get-master-addr-by-name (again after AUTH, if it insists)
 *     the master:      AUTH, SELECT, ROLE
 *     the master too:  AUTH, SUBSCRIBE, on a second connection
 *
 * Every error is met by a fresh attempt after a backoff.  That is also how LOADING is waited out,
 * and how READONLY leads to the new master. */
#include "agent/lease/redis-client.h"

#include <stdlib.h>
#include <string.h>

#include "agent/lease/redis-conn.h"
#include "agent/net/file.h"
#include "agent/runtime/clock.h"
#include "agent/runtime/timer.h"
#include "k8s/json/js.h"

#define FIRST_RETRY 100

struct link {
    struct ev_loop *loop;
    const struct redis_settings *settings;
    struct link_spec spec;
    char *channel;
    struct redis_url url;
    struct redis_tls *tls;

    struct timer retry;
    struct backoff backoff;
    struct rng rng;
    size_t sentinel; /* The one to ask: we stay with one that works. */
    size_t n_failed; /* Sentinels, in this attempt. */
    bool warned_deaf;

    char *password;
    struct redis_address master;
    char *peer;            /* Whom we are talking to, for messages. */
    struct wire *commands; /* To a Sentinel first, then to the master. */
    struct wire *listener;
    bool asking_sentinel;
    bool logged_in;
    void (*after_login)(struct link *);
    bool up;
};

static void ask_sentinel(struct link *);
static void ask_for_master(struct link *);

static void
hang_up(struct link *link)
{
    wire_close(STEAL(link->commands));
    wire_close(STEAL(link->listener));
    link->up = link->logged_in = false;
}

static void
retry_later(struct link *link, const char *why)
{
    /* Back within a TTL, so that a short outage costs no more than its length. */
    int64_t most = MIN(MAX(link->settings->lease_ttl / 2, 500), SECONDS(5));
    timer_set(&link->retry, backoff_next(&link->backoff, &link->rng, FIRST_RETRY, most));
    link->spec.down(link->spec.aux, why);
}

static void
fail(void *link_, const char *cause)
{
    struct link *link = link_;
    AUTO_TEXT struct text why = {0};
    text_format(&why, "%s at %s: ", link->asking_sentinel ? "Sentinel" : "Redis", link->peer);
    AUTO_FREE char *shortened = xasprintf("%.200s", cause);
    text_put_printable(&why, shortened);

    /* A Sentinel that sent us to a useless master may be the one that is behind. */
    if (link->url.n_sentinels && !link->up) {
        link->sentinel = (link->sentinel + 1) % link->url.n_sentinels;
    }
    hang_up(link);
    if (link->asking_sentinel && ++link->n_failed < link->url.n_sentinels) {
        ask_sentinel(link);
    } else {
        retry_later(link, text_cstr(&why));
    }
}

/* Fails the attempt if there is an 'error', in words that say what to do. */
static bool
refused(struct link *link, const char *error)
{
    if (!error) {
        return false;
    }
    if (str_starts(error, "NOAUTH")) {
        error = "it wants a password (NOAUTH); set redis.password_file";
    } else if (strstr(error, "READONLY")) {
        error = "it is a replica (READONLY), and leases need the master";
    } else if (str_starts(error, "LOADING")) {
        error = "it is still loading its data (LOADING)";
    }
    fail(link, error);
    return true;
}

/* 'words' ends with NULL. */
static void
ask(struct wire *wire, wire_reply_fn *done, const char *const *words)
{
    AUTO_STRLIST struct strlist list = {0};
    for (; *words; words++) {
        strlist_add(&list, *words);
    }
    wire_ask(wire, &list, done);
}

#define ASK(wire, done, ...) ask(wire, done, (const char *const[]){__VA_ARGS__, NULL})

static void
on_heard(void *link_, const char *message)
{
    struct link *link = link_;
    link->spec.heard(link->spec.aux, message);
}

static struct wire *
open_wire(struct link *link, const struct redis_address *address,
          void (*failed)(void *link, const char *why))
{
    xreplace(&link->peer, redis_address_format(address));
    struct wire_spec spec = {
        .address = address,
        .tls = link->tls,
        .timeout = MIN(MAX(link->settings->lease_ttl / 3, SECONDS(1)), SECONDS(5)),
        .failed = failed,
        .heard = on_heard,
        .aux = link,
    };
    return wire_create(link->loop, &spec);
}

static void
on_logged_in(void *link_, json_object *reply UNUSED, const char *error)
{
    struct link *link = link_;

    /* Never pass this error on: "unknown command" quotes the arguments. */
    if (!error) {
        link->logged_in = true;
        link->after_login(link);
    } else if (strstr(error, "without any password") || strstr(error, "no password is set")) {
        fail(link, "it has no password, yet one is configured");
    } else if (strstr(error, "max number of clients")) {
        fail(link, "it has too many clients");
    } else if (str_starts(error, "WRONGPASS") || strstr(error, "invalid password")) {
        fail(link, "it refuses the user or password (WRONGPASS)");
    } else {
        fail(link, "it does not accept AUTH");
    }
}

static bool
has_credentials(const struct link *link)
{
    return link->url.user || link->password;
}

static void
log_in(struct link *link, struct wire *wire, void (*next)(struct link *))
{
    link->after_login = next;
    if (!has_credentials(link)) {
        next(link);
    } else if (link->url.user) {
        ASK(wire, on_logged_in, "AUTH", link->url.user, str_or(link->password, ""));
    } else {
        ASK(wire, on_logged_in, "AUTH", link->password);
    }
}

static void
come_up(struct link *link)
{
    link->up = true;
    link->spec.up(link->spec.aux);
}

/* Leases work without the channel, only slower, so a user who may not listen is no failure. */
static void
on_listener_failed(void *link_, const char *why)
{
    struct link *link = link_;
    if (link->up || !(str_starts(why, "NOPERM") || str_starts(why, "ERR unknown command"))) {
        fail(link, why);
        return;
    }
    if (!link->warned_deaf) {
        link->warned_deaf = true;
        log_warn("Redis at %s does not let us subscribe to %s, so a released lease is taken over "
                 "only when it would have run out",
                 link->peer, link->channel);
    }
    wire_close(STEAL(link->listener));
    come_up(link);
}

static void
on_subscribed(void *link, json_object *reply UNUSED, const char *error)
{
    if (error) {
        on_listener_failed(link, error);
    } else {
        come_up(link);
    }
}

static void
subscribe(struct link *link)
{
    ASK(link->listener, on_subscribed, "SUBSCRIBE", link->channel);
}

static void
on_role(void *link_, json_object *reply, const char *error)
{
    struct link *link = link_;
    if (refused(link, error)) {
        return;
    }
    if (link->url.n_sentinels && !js_is(js_at(reply, 0), "", "master")) {
        fail(link, "Sentinel calls it the master, but it is not");
        return;
    }
    link->listener = open_wire(link, &link->master, on_listener_failed);
    log_in(link, link->listener, subscribe);
}

static void
on_selected(void *link_, json_object *reply UNUSED, const char *error)
{
    struct link *link = link_;
    if (!refused(link, error)) {
        /* Hosted servers often forbid ROLE, so it is asked only where Sentinel makes it needful. */
        ASK(link->commands, on_role, link->url.n_sentinels ? "ROLE" : "PING");
    }
}

static void
select_db(struct link *link)
{
    if (link->url.db) {
        AUTO_FREE char *db = xasprintf("%d", link->url.db);
        ASK(link->commands, on_selected, "SELECT", db);
    } else {
        on_selected(link, NULL, NULL);
    }
}

static void
connect_master(struct link *link, const char *host, int port)
{
    xreplace(&link->master.host, xstrdup(host));
    link->master.port = port;
    link->asking_sentinel = false;
    link->commands = open_wire(link, &link->master, fail);
    log_in(link, link->commands, select_db);
}

static void
on_master_named(void *link_, json_object *reply, const char *error)
{
    struct link *link = link_;

    /* A Sentinel without a password refuses AUTH, so it gets ours only when it asks. */
    if (str_starts(error, "NOAUTH") && has_credentials(link) && !link->logged_in) {
        log_in(link, link->commands, ask_for_master);
        return;
    }
    if (refused(link, error)) {
        return;
    }

    const char *host = js_string(js_at(reply, 0), "");
    int port;
    if (str_empty(host) || !scalar_port(js_string(js_at(reply, 1), ""), &port)) {
        AUTO_FREE char *why = xasprintf("it knows no master named %s", link->url.server.host);
        fail(link, why);
        return;
    }
    hang_up(link);
    connect_master(link, host, port);
}

static void
ask_for_master(struct link *link)
{
    ASK(link->commands, on_master_named, "SENTINEL", "get-master-addr-by-name",
        link->url.server.host);
}

static void
ask_sentinel(struct link *link)
{
    link->asking_sentinel = true;
    link->commands = open_wire(link, &link->url.sentinels[link->sentinel], fail);
    ask_for_master(link);
}

/* Files are read at each attempt, so that rotating them takes no restart. */
static char *
read_credentials(struct link *link)
{
    const struct redis_settings *settings = link->settings;
    char *error = NULL;
    if (*settings->password_file) {
        error = file_read_secret(settings->password_file, &link->password);
    }
    if (!error && link->url.tls && (*settings->ca_file || *settings->cert_file)) {
        redis_tls_destroy(link->tls);
        link->tls = redis_tls_create(settings, &error);
    }
    return error;
}

static void
attempt(void *link_)
{
    struct link *link = link_;
    AUTO_FREE char *error = read_credentials(link);
    link->n_failed = 0;
    if (error) {
        retry_later(link, error);
    } else if (link->url.n_sentinels) {
        ask_sentinel(link);
    } else {
        connect_master(link, link->url.server.host, link->url.server.port);
    }
}

struct link *
link_create(struct ev_loop *loop, const struct redis_settings *settings,
            const struct link_spec *spec, char **error)
{
    struct link *link = xcalloc(1, sizeof *link);
    link->loop = loop;
    link->settings = settings;
    link->spec = *spec;
    link->spec.channel = link->channel = xstrdup(spec->channel);
    link->rng = clock_rng();

    *error = redis_url_parse(settings->url, &settings->sentinels, &link->url);
    if (!*error && link->url.tls) {
        link->tls = redis_tls_create(settings, error);
    }
    if (*error) {
        link_destroy(link);
        return NULL;
    }
    link->password = xstrdup_or_null(link->url.password);
    timer_init(&link->retry, loop, attempt, link);
    timer_set(&link->retry, 0);
    return link;
}

void
link_destroy(struct link *link)
{
    if (link) {
        hang_up(link);
        timer_stop(&link->retry);
        redis_tls_destroy(link->tls);
        redis_url_clear(&link->url);
        free(link->channel);
        free(link->password);
        free(link->master.host);
        free(link->peer);
        free(link);
    }
}

bool
link_is_up(const struct link *link)
{
    return link->up;
}

const char *
link_peer(const struct link *link)
{
    return link->peer;
}

static void
on_answer(void *link_, json_object *reply, const char *error)
{
    struct link *link = link_;
    if (refused(link, error)) {
        return;
    }
    if (link->spec.answered(link->spec.aux, reply)) {
        backoff_reset(&link->backoff);
    } else {
        fail(link, "its answer makes no sense");
    }
}

void
link_ask(struct link *link, const struct strlist *words)
{
    wire_ask(link->commands, words, on_answer);
}
