/* consul/api/conn.h decides; this file does what it says. */
#include "agent/consul/client.h"

#include <stdlib.h>
#include <string.h>

#include "agent/kube/credentials.h"
#include "agent/net/file.h"
#include "agent/net/idle-close-watch.h"
#include "agent/runtime/clock.h"
#include "agent/runtime/timer.h"
#include "consul/api/address.h"
#include "consul/api/conn.h"
#include "k8s/json/js.h"

#define MAX_CONNECTIONS 8
#define PROBE_TIMEOUT SECONDS(5)
#define PING_TIMEOUT SECONDS(1)
#define LONGEST_SILENCE SECONDS(2) /* With a call out, before the agent is probed. */
#define LONGEST_COMPLAINT 400
#define RPC_HOP "rpc error making call: "

struct consul_client {
    char *address, *partition, *node;
    char *token_file;
    char *auth_method;
    const struct kubernetes_settings *kubernetes;
    char *bearer; /* While a login is out, to keep it out of the error message. */

    struct http *ordinary, *blocking;
    struct http *control; /* One connection for conn.h's own calls; idle between them. */
    struct calls control_calls;
    struct idle_close_watch idle_close;

    struct consul_conn *conn;
    enum consul_conn_step step; /* The last that was sent. */
    struct timer timer;
    int64_t unready_since; /* NEVER while ready. */
    int64_t heard_at;      /* When an ordinary call was last answered. */
    bool had_error;
    char *lockout;

    struct hooks hooks;
    struct component *component;
    struct metrics *metrics;
};

/* An ordinary call in flight. */
struct consul_exchange {
    struct consul_client *client;
    char *token;
    bool write;
    bool remote; /* It is for another datacenter. */
    struct timer overdue;
    consul_done_fn *done;
    void *aux;
};

/* Consul does not repeat a token in its errors, but a proxy in front of it might. */
static void
blank_out(char *text, const char *secret)
{
    for (char *p = text; !str_empty(secret) && (p = strstr(p, secret)); p += strlen(secret)) {
        memset(p, '*', strlen(secret));
    }
}

/* Returns NULL for a success, or the cause, which the caller frees. */
static char *
describe_failure(const struct http_reply *reply, const char *secret)
{
    if (reply->status / 100 == 2) {
        return NULL;
    }
    if (!reply->status) {
        return xstrdup(reply->error);
    }

    AUTO_FREE char *body = xstrdup(reply->body);
    blank_out(body, secret);
    char *words = str_trim(body);

    /* Each server that passes a call on adds this, so one error would have many wordings. */
    while (str_starts(words, RPC_HOP)) {
        words += strlen(RPC_HOP);
    }
    if (strlen(words) > LONGEST_COMPLAINT) {
        memcpy(words + LONGEST_COMPLAINT - 3, "...", 4);
    }
    AUTO_TEXT struct text error = {0};
    text_format(&error, "HTTP %d%s", reply->status, *words ? ": " : "");
    text_put_printable(&error, words);
    return text_steal(&error);
}

static void
add_parameter(struct text *path, const char *name, const char *value)
{
    if (!str_empty(value)) {
        text_format(path, "%c%s=", strchr(text_cstr(path), '?') ? '&' : '?', name);
        text_put_url(path, value);
    }
}

static void
send_with_token(struct http *http, struct calls *calls, struct http_request request,
                const char *token)
{
    AUTO_STRLIST struct strlist headers = {0};
    if (token) {
        strlist_take(&headers, xasprintf("X-Consul-Token: %s", token));
    }
    request.headers = &headers;
    http_send(http, calls, &request);
}

static void
report(struct consul_client *client)
{
    const struct consul_conn *conn = client->conn;
    if (consul_conn_fault(conn)) {
        component_set(client->component, COMPONENT_FAILING, "%s: %s%s", client->address,
                      consul_conn_fault(conn),
                      consul_conn_awaits_servers(conn)
                          ? " (the agent itself answers; see the component catalog)"
                          : "");
    } else if (consul_conn_ready(conn) && client->lockout) {
        component_set(client->component, COMPONENT_FAILING, "%s: the ACL token may not write: %s",
                      client->address, client->lockout);
    } else if (consul_conn_ready(conn)) {
        AUTO_FREE char *version = consul_version_format(consul_conn_version(conn));
        component_set(client->component, COMPONENT_OK, "%s, version %s%s", client->address, version,
                      consul_conn_version_detected(conn) ? "" : " (Consul did not tell)");
    }
}

static void
on_control_reply(void *aux, const struct http_reply *reply)
{
    struct consul_client *client = aux;
    const char *secret = client->step == CONN_LOGIN      ? client->bearer
                         : client->step == CONN_IDENTIFY ? consul_conn_candidate(client->conn)
                                                         : consul_conn_token(client->conn);
    AUTO_FREE char *error = describe_failure(reply, secret);
    if (error && reply->status && client->step == CONN_LOGIN) {
        AUTO_FREE char *method = str_quote(client->auth_method);
        xreplace(&error, xasprintf("cannot log in with auth method %s: %s", method, error));
    } else if (error && reply->status && client->step == CONN_IDENTIFY) {
        xreplace(&error, xasprintf("cannot look up our ACL token: %s", error));
    }
    xreplace(&client->bearer, NULL);

    bool was_ready = consul_conn_ready(client->conn);
    struct consul_conn_reply answer = {reply->status, error, reply->body, reply->length,
                                       reply->timed_out};
    consul_conn_reply(client->conn, &answer, clock_now());
    if (was_ready && !consul_conn_ready(client->conn) && !reply->status) {
        http_reset(client->ordinary, error);
        http_reset(client->blocking, error);
    }
    idle_close_watch_arm(&client->idle_close, reply->status ? reply->socket : -1);
    timer_set(&client->timer, 0);
}

static void
send_control(struct consul_client *client, struct http_request request, const char *token)
{
    if (idle_close_watch_disarm(&client->idle_close)) {
        consul_conn_hangup(client->conn, clock_now());
    }
    request.done = on_control_reply;
    request.aux = client;
    send_with_token(client->control, &client->control_calls, request, token);
}

static void
log_in(struct consul_client *client)
{
    /* Read each time, since the kubelet rotates it. */
    AUTO_FREE char *error = credentials_account_token(client->kubernetes, &client->bearer);
    if (error) {
        xreplace(&error, xasprintf("cannot log in: %s", error));
        consul_conn_reply(client->conn,
                          &(struct consul_conn_reply){.status = -1, .error = error, .body = ""},
                          clock_now());
        return;
    }

    AUTO_JSON json_object *body = json_object_new_object();
    js_set_string(body, "AuthMethod", client->auth_method);
    js_set_string(body, "BearerToken", client->bearer);
    js_set_nonempty(js_ensure_object(body, "Meta"), "meshlet-node", client->node);
    AUTO_TEXT struct text path = {0};
    text_puts(&path, "/v1/acl/login");
    add_parameter(&path, "partition", client->partition);
    send_control(client,
                 (struct http_request){.method = "POST", .path = path.data, .body = js_dump(body)},
                 NULL);
}

static void
take_step(struct consul_client *client, enum consul_conn_step step)
{
    struct consul_conn *conn = client->conn;
    if (step == CONN_READ_TOKEN) {
        AUTO_FREE char *token = NULL;
        AUTO_FREE char *error = file_read_secret(client->token_file, &token);
        consul_conn_token_read(conn, token, error, clock_now());
        return;
    }

    client->step = step;
    if (step == CONN_LOGIN) {
        log_in(client);
    } else if (step == CONN_IDENTIFY) {
        send_control(client,
                     (struct http_request){.path = "/v1/acl/token/self", .timeout = PROBE_TIMEOUT},
                     consul_conn_candidate(conn));
    } else if (step == CONN_PING) {
        send_control(client,
                     (struct http_request){.path = "/v1/status/leader", .timeout = PING_TIMEOUT},
                     NULL);
    } else {
        send_control(client,
                     (struct http_request){.path = "/v1/agent/self", .timeout = PROBE_TIMEOUT},
                     consul_conn_token(conn));
    }
}

static void
advance(void *aux)
{
    struct consul_client *client = aux;
    for (enum consul_conn_step step; (step = consul_conn_next(client->conn, clock_now()));) {
        take_step(client, step);
    }

    int64_t now = clock_now();
    int64_t deadline = consul_conn_deadline(client->conn);
    if (deadline != NEVER) {
        timer_set(&client->timer, MAX(deadline - now, 0));
    }
    client->unready_since = consul_client_ready(client) ? NEVER : MIN(client->unready_since, now);
    report(client);

    bool has_error = consul_client_error(client) != NULL;
    bool news = consul_conn_take_news(client->conn) || (has_error && !client->had_error);
    client->had_error = has_error;
    if (news) {
        hooks_run(&client->hooks, NULL);
    }
}

static void
on_hangup(void *aux)
{
    struct consul_client *client = aux;
    consul_conn_hangup(client->conn, clock_now());
    advance(client);
}

static void
on_reply(void *aux, const struct http_reply *reply)
{
    struct consul_exchange *exchange = aux;
    struct consul_client *client = exchange->client;
    AUTO_FREE char *error = describe_failure(reply, exchange->token);
    if (reply->status) {
        client->heard_at = clock_now();
    }
    if (exchange->write) {
        metrics_count_write(client->metrics, TARGET_CONSUL, error != NULL);
    }

    struct consul_conn_reply answer = {reply->status, error, reply->body, reply->length,
                                       reply->timed_out};
    if (exchange->remote && reply->status == 403) {
        /* That says nothing against the token here. */
        xreplace(
            &error,
            xasprintf(
                "%s (from another datacenter; if this is a local token, it has no rights there)",
                error));
    } else {
        consul_conn_observe(client->conn, &answer, clock_now());
    }
    if (error) {
        timer_set(&client->timer, 0);
    } else {
        report(client);
    }
    exchange->done(exchange->aux, reply, error);
}

/* A frozen agent keeps its connections open, so only silence gives it away. */
static void
on_overdue(void *aux)
{
    struct consul_exchange *exchange = aux;
    struct consul_client *client = exchange->client;
    int64_t left = client->heard_at + LONGEST_SILENCE - clock_now();
    if (left > 0) {
        timer_set(&exchange->overdue, left);
    } else {
        consul_conn_silence(client->conn, clock_now());
        timer_set(&client->timer, 0);
    }
}

static void
exchange_destroy(void *aux)
{
    struct consul_exchange *exchange = aux;
    timer_stop(&exchange->overdue);
    free(exchange->token);
    free(exchange);
}

void
consul_send(struct consul_client *client, struct calls *calls, const struct consul_request *request,
            consul_done_fn *done, void *aux)
{
    AUTO_TEXT struct text path = {0};
    text_puts(&path, request->path);
    add_parameter(&path, "ns", request->ns);
    add_parameter(&path, "partition", client->partition);

    bool reads = str_eq(str_or(request->method, "GET"), "GET");
    struct consul_exchange *exchange = xmalloc(sizeof *exchange);
    *exchange = (struct consul_exchange){
        .client = client,
        .token = xstrdup_or_null(consul_conn_token(client->conn)),
        .write = !reads,
        .remote = strstr(request->path, "?dc=") || strstr(request->path, "&dc="),
        .done = done,
        .aux = aux,
    };
    timer_init(&exchange->overdue, client->timer.loop, on_overdue, exchange);
    if (!request->blocking) {
        timer_set(&exchange->overdue, LONGEST_SILENCE);
    }
    struct http_request call = {
        .method = request->method,
        .path = text_cstr(&path),
        .body = request->body ? js_dump(request->body) : NULL,
        .timeout = request->timeout,
        .max_body = request->max_body,
        .done = on_reply,
        .release = exchange_destroy,
        .aux = exchange,
    };
    send_with_token(request->blocking ? client->blocking : client->ordinary, calls, call,
                    exchange->token);
}

/* Returns NULL, or a message that the caller frees. */
static char *
check_settings(const struct consul_settings *consul, struct consul_address *address)
{
    if (str_empty(consul->cert_file) != str_empty(consul->key_file)) {
        return xstrdup("consul.cert_file and consul.key_file must be set together");
    }
    AUTO_FREE char *error = consul_address_parse(consul->address, address);
    return error ? xasprintf("consul.address: %s", error) : NULL;
}

static void
open_connections(struct consul_client *client, struct ev_loop *loop,
                 const struct consul_settings *consul, const struct consul_address *address)
{
    struct http_server server = {
        .url = address->url,
        .unix_socket = address->unix_socket,
        .ca.file = consul->ca_file,
        .cert.file = consul->cert_file,
        .key.file = consul->key_file,
        .tls_server_name = consul->tls_server_name,
        .max_connections = MAX_CONNECTIONS,
    };
    client->ordinary = http_create(loop, &server);
    server.max_connections = 0; /* A held query would keep the next one waiting for minutes. */
    client->blocking = http_create(loop, &server);
    server.max_connections = 1;
    server.stay_connected = true; /* Its end is how we learn of a restart. */
    client->control = http_create(loop, &server);
}

struct consul_client *
consul_client_create(struct ev_loop *loop, const struct settings *settings, struct health *health,
                     struct metrics *metrics, char **error)
{
    const struct consul_settings *consul = &settings->consul;
    struct consul_address address = {0};
    *error = check_settings(consul, &address);
    if (*error) {
        return NULL;
    }

    enum token_source source = !str_empty(consul->auth_method)  ? TOKEN_LOGIN
                               : !str_empty(consul->token_file) ? TOKEN_FILE
                                                                : TOKEN_FIXED;
    struct consul_client *client = xmalloc(sizeof *client);
    *client = (struct consul_client){
        .address = xstrdup(consul->address),
        .partition = xstrdup(settings->sync.partition),
        .node = xstrdup(settings->node_name),
        .token_file = xstrdup(consul->token_file),
        .auth_method = xstrdup(consul->auth_method),
        .kubernetes = &settings->kubernetes,
        .conn = consul_conn_create(source, consul->token, settings->sync.version, clock_rng()),
        .unready_since = clock_now(),
        .component = health_add(health, "consul"),
        .metrics = metrics,
    };
    open_connections(client, loop, consul, &address);
    consul_address_clear(&address);
    idle_close_watch_init(&client->idle_close, loop, on_hangup, client);
    timer_init(&client->timer, loop, advance, client);
    timer_set(&client->timer, 0);
    return client;
}

void
consul_client_destroy(struct consul_client *client)
{
    if (!client) {
        return;
    }
    /* No logout: the agent goes on syncing our instances to the catalog with this token. */
    timer_stop(&client->timer);
    idle_close_watch_disarm(&client->idle_close);
    http_destroy(client->control);
    http_destroy(client->ordinary);
    http_destroy(client->blocking);
    consul_conn_destroy(client->conn);
    free(client->address);
    free(client->partition);
    free(client->node);
    free(client->token_file);
    free(client->auth_method);
    free(client->bearer);
    free(client->lockout);
    free(client);
}

void
consul_client_set_lockout(struct consul_client *client, const char *denial)
{
    xreplace(&client->lockout, xstrdup_or_null(denial));
    report(client);
}

bool
consul_client_ready(const struct consul_client *client)
{
    return consul_conn_ready(client->conn);
}

bool
consul_client_awaits_servers(const struct consul_client *client)
{
    return consul_conn_awaits_servers(client->conn);
}

const char *
consul_client_error(const struct consul_client *client)
{
    return consul_client_ready(client) ? NULL : consul_conn_fault(client->conn);
}

int64_t
consul_client_outage(const struct consul_client *client)
{
    int64_t now = clock_now();
    return consul_client_ready(client) ? 0 : MAX(now - MIN(client->unready_since, now), 1);
}

struct consul_version
consul_client_version(const struct consul_client *client)
{
    return consul_conn_version(client->conn);
}

const char *
consul_client_primary(const struct consul_client *client)
{
    return consul_conn_primary(client->conn);
}

char *
consul_client_at_primary(const struct consul_client *client, const char *path)
{
    struct text text = {0};
    text_puts(&text, path);
    add_parameter(&text, "dc", consul_client_primary(client));
    return text_steal(&text);
}

const char *
consul_client_token_hash(const struct consul_client *client)
{
    return consul_conn_token_hash(client->conn);
}

const char *
consul_client_node_name(const struct consul_client *client)
{
    return consul_conn_node_name(client->conn);
}

int64_t
consul_client_token_expiry(const struct consul_client *client)
{
    return consul_conn_token_expiry(client->conn);
}

struct hooks *
consul_client_hooks(struct consul_client *client)
{
    return &client->hooks;
}
