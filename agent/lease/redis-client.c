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

struct redis_client {
    struct ev_loop *loop;
    const struct redis_settings *settings;
    struct redis_client_spec spec;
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
    char *peer;                  /* Whom we are talking to, for messages. */
    struct redis_conn *commands; /* To a Sentinel first, then to the master. */
    struct redis_conn *listener;
    bool asking_sentinel;
    bool logged_in;
    void (*after_login)(struct redis_client *);
    bool up;
};

static void ask_sentinel(struct redis_client *);
static void ask_for_master(struct redis_client *);

static void
hang_up(struct redis_client *client)
{
    redis_conn_close(STEAL(client->commands));
    redis_conn_close(STEAL(client->listener));
    client->up = client->logged_in = false;
}

static void
retry_later(struct redis_client *client, const char *why)
{
    /* Back within a TTL, so that a short outage costs no more than its length. */
    int64_t most = MIN(MAX(client->settings->lease_ttl / 2, 500), SECONDS(5));
    timer_set(&client->retry, backoff_next(&client->backoff, &client->rng, FIRST_RETRY, most));
    client->spec.down(client->spec.aux, why);
}

static void
fail(void *aux, const char *cause)
{
    struct redis_client *client = aux;
    AUTO_TEXT struct text why = {0};
    text_format(&why, "%s at %s: ", client->asking_sentinel ? "Sentinel" : "Redis", client->peer);
    AUTO_FREE char *shortened = xasprintf("%.200s", cause);
    text_put_printable(&why, shortened);

    /* A Sentinel that sent us to a useless master may be the one that is behind. */
    if (client->url.n_sentinels && !client->up) {
        client->sentinel = (client->sentinel + 1) % client->url.n_sentinels;
    }
    hang_up(client);
    if (client->asking_sentinel && ++client->n_failed < client->url.n_sentinels) {
        ask_sentinel(client);
    } else {
        retry_later(client, text_cstr(&why));
    }
}

/* Fails the attempt if there is an 'error', in words that say what to do. */
static bool
refused(struct redis_client *client, const char *error)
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
    fail(client, error);
    return true;
}

/* 'words' ends with NULL. */
static void
ask(struct redis_conn *conn, redis_conn_reply_fn *done, const char *const *words)
{
    AUTO_STRLIST struct strlist list = {0};
    for (; *words; words++) {
        strlist_add(&list, *words);
    }
    redis_conn_ask(conn, &list, done);
}

#define ASK(conn, done, ...) ask(conn, done, (const char *const[]){__VA_ARGS__, NULL})

static void
on_heard(void *aux, const char *message)
{
    struct redis_client *client = aux;
    client->spec.heard(client->spec.aux, message);
}

static struct redis_conn *
open_conn(struct redis_client *client, const struct redis_address *address,
          void (*failed)(void *client, const char *why))
{
    xreplace(&client->peer, redis_address_format(address));
    struct redis_conn_spec spec = {
        .address = address,
        .tls = client->tls,
        .timeout = MIN(MAX(client->settings->lease_ttl / 3, SECONDS(1)), SECONDS(5)),
        .failed = failed,
        .heard = on_heard,
        .aux = client,
    };
    return redis_conn_create(client->loop, &spec);
}

static void
on_logged_in(void *aux, json_object *reply UNUSED, const char *error)
{
    struct redis_client *client = aux;

    /* Never pass this error on: "unknown command" quotes the arguments. */
    if (!error) {
        client->logged_in = true;
        client->after_login(client);
    } else if (strstr(error, "without any password") || strstr(error, "no password is set")) {
        fail(client, "it has no password, yet one is configured");
    } else if (strstr(error, "max number of clients")) {
        fail(client, "it has too many clients");
    } else if (str_starts(error, "WRONGPASS") || strstr(error, "invalid password")) {
        fail(client, "it refuses the user or password (WRONGPASS)");
    } else {
        fail(client, "it does not accept AUTH");
    }
}

static bool
has_credentials(const struct redis_client *client)
{
    return client->url.user || client->password;
}

static void
log_in(struct redis_client *client, struct redis_conn *conn, void (*next)(struct redis_client *))
{
    client->after_login = next;
    if (!has_credentials(client)) {
        next(client);
    } else if (client->url.user) {
        ASK(conn, on_logged_in, "AUTH", client->url.user, str_or(client->password, ""));
    } else {
        ASK(conn, on_logged_in, "AUTH", client->password);
    }
}

static void
come_up(struct redis_client *client)
{
    client->up = true;
    client->spec.up(client->spec.aux);
}

/* Leases work without the channel, only slower, so a user who may not listen is no failure. */
static void
on_listener_failed(void *aux, const char *why)
{
    struct redis_client *client = aux;
    if (client->up || !(str_starts(why, "NOPERM") || str_starts(why, "ERR unknown command"))) {
        fail(client, why);
        return;
    }
    if (!client->warned_deaf) {
        client->warned_deaf = true;
        log_warn("Redis at %s does not let us subscribe to %s, so a released lease is taken over "
                 "only when it would have run out",
                 client->peer, client->channel);
    }
    redis_conn_close(STEAL(client->listener));
    come_up(client);
}

static void
on_subscribed(void *client, json_object *reply UNUSED, const char *error)
{
    if (error) {
        on_listener_failed(client, error);
    } else {
        come_up(client);
    }
}

static void
subscribe(struct redis_client *client)
{
    ASK(client->listener, on_subscribed, "SUBSCRIBE", client->channel);
}

static void
on_role(void *aux, json_object *reply, const char *error)
{
    struct redis_client *client = aux;
    if (refused(client, error)) {
        return;
    }
    if (client->url.n_sentinels && !js_is(js_at(reply, 0), "", "master")) {
        fail(client, "Sentinel calls it the master, but it is not");
        return;
    }
    client->listener = open_conn(client, &client->master, on_listener_failed);
    log_in(client, client->listener, subscribe);
}

static void
on_selected(void *aux, json_object *reply UNUSED, const char *error)
{
    struct redis_client *client = aux;
    if (!refused(client, error)) {
        /* Hosted servers often forbid ROLE, so it is asked only where Sentinel makes it needful. */
        ASK(client->commands, on_role, client->url.n_sentinels ? "ROLE" : "PING");
    }
}

static void
select_db(struct redis_client *client)
{
    if (client->url.db) {
        AUTO_FREE char *db = xasprintf("%d", client->url.db);
        ASK(client->commands, on_selected, "SELECT", db);
    } else {
        on_selected(client, NULL, NULL);
    }
}

static void
connect_master(struct redis_client *client, const char *host, int port)
{
    xreplace(&client->master.host, xstrdup(host));
    client->master.port = port;
    client->asking_sentinel = false;
    client->commands = open_conn(client, &client->master, fail);
    log_in(client, client->commands, select_db);
}

static void
on_master_named(void *aux, json_object *reply, const char *error)
{
    struct redis_client *client = aux;

    /* A Sentinel without a password refuses AUTH, so it gets ours only when it asks. */
    if (str_starts(error, "NOAUTH") && has_credentials(client) && !client->logged_in) {
        log_in(client, client->commands, ask_for_master);
        return;
    }
    if (refused(client, error)) {
        return;
    }

    const char *host = js_string(js_at(reply, 0), "");
    int port;
    if (str_empty(host) || !scalar_port(js_string(js_at(reply, 1), ""), &port)) {
        AUTO_FREE char *why = xasprintf("it knows no master named %s", client->url.server.host);
        fail(client, why);
        return;
    }
    hang_up(client);
    connect_master(client, host, port);
}

static void
ask_for_master(struct redis_client *client)
{
    ASK(client->commands, on_master_named, "SENTINEL", "get-master-addr-by-name",
        client->url.server.host);
}

static void
ask_sentinel(struct redis_client *client)
{
    client->asking_sentinel = true;
    client->commands = open_conn(client, &client->url.sentinels[client->sentinel], fail);
    ask_for_master(client);
}

/* Files are read at each attempt, so that one that is late or rotated takes no restart. */
static char *
read_credentials(struct redis_client *client)
{
    const struct redis_settings *settings = client->settings;
    char *error = NULL;
    if (*settings->password_file) {
        error = file_read_secret(settings->password_file, &client->password);
    }
    if (!error && client->url.tls && (!client->tls || *settings->ca_file || *settings->cert_file)) {
        redis_tls_destroy(client->tls);
        client->tls = redis_tls_create(settings, &error);
    }
    return error;
}

static void
attempt(void *aux)
{
    struct redis_client *client = aux;
    AUTO_FREE char *error = read_credentials(client);
    client->n_failed = 0;
    if (error) {
        retry_later(client, error);
    } else if (client->url.n_sentinels) {
        ask_sentinel(client);
    } else {
        connect_master(client, client->url.server.host, client->url.server.port);
    }
}

struct redis_client *
redis_client_create(struct ev_loop *loop, const struct redis_settings *settings,
                    const struct redis_client_spec *spec, char **error)
{
    struct redis_client *client = xcalloc(1, sizeof *client);
    client->loop = loop;
    client->settings = settings;
    client->spec = *spec;
    client->spec.channel = client->channel = xstrdup(spec->channel);
    client->rng = clock_rng();

    *error = redis_url_parse(settings->url, &settings->sentinels, &client->url);
    if (!*error && client->url.tls) {
        *error = xstrdup_or_null(redis_url_tls_unsupported());
    }
    if (*error) {
        redis_client_destroy(client);
        return NULL;
    }
    client->password = xstrdup_or_null(client->url.password);
    timer_init(&client->retry, loop, attempt, client);
    timer_set(&client->retry, 0);
    return client;
}

void
redis_client_destroy(struct redis_client *client)
{
    if (client) {
        hang_up(client);
        timer_stop(&client->retry);
        redis_tls_destroy(client->tls);
        redis_url_clear(&client->url);
        free(client->channel);
        free(client->password);
        free(client->master.host);
        free(client->peer);
        free(client);
    }
}

void
redis_client_pause(struct redis_client *client)
{
    hang_up(client);
    timer_stop(&client->retry);
    backoff_reset(&client->backoff);
}

void
redis_client_resume(struct redis_client *client)
{
    timer_set(&client->retry, 0);
}

bool
redis_client_is_up(const struct redis_client *client)
{
    return client->up;
}

const char *
redis_client_peer(const struct redis_client *client)
{
    return client->peer;
}

static void
on_answer(void *aux, json_object *reply, const char *error)
{
    struct redis_client *client = aux;
    if (refused(client, error)) {
        return;
    }
    if (client->spec.answered(client->spec.aux, reply)) {
        backoff_reset(&client->backoff);
    } else {
        fail(client, "its answer makes no sense");
    }
}

void
redis_client_ask(struct redis_client *client, const struct strlist *words)
{
    redis_conn_ask(client->commands, words, on_answer);
}
