/* hiredis frees its context by itself, from inside its own calls.  So its callbacks here only take
 * notes, and our user hears of them once hiredis has returned.  That, and the checks around each
 * read, is why this has its own few lines of adapter in place of hiredis's for libev. */
#include "agent/lease/redis-conn.h"

#include <hiredis/async.h>
#include <stdlib.h>

#include "agent/net/lookup.h"
#include "agent/runtime/timer.h"
#include "k8s/json/js.h"
#include "k8s/util/scalar.h"
#include "k8s/util/text.h"

#define LOOKUP_TIMEOUT SECONDS(10)
#define MAX_REPLY_BYTES ((size_t) 1 << 20)
#define MAX_REPLY_DEPTH 4
#define UNASKED "it sent more than was asked for"

struct redis_conn {
    struct ev_loop *loop;
    struct redis_conn_spec spec;
    struct redis_address address;

    struct calls lookup;
    struct strlist candidates; /* Numeric addresses, or the socket's path. */
    size_t n_tried;

    redisAsyncContext *redis;
    struct ssl_st *session;
    ev_io reader, worker;
    bool connected;
    bool subscribed;
    struct timer deadline;
    bool reprieved;
    char *failure;

    struct strlist command;       /* Kept, in case the next address must be tried. */
    redis_conn_reply_fn *done;    /* Set until hiredis has the reply. */
    redis_conn_reply_fn *replied; /* Set from then until our user has it. */
    json_object *reply;
    char *error;
};

static void connect_next(struct redis_conn *);

/* Takes 'why' over.  The first cause is the one to report. */
static void
note_failure(struct redis_conn *conn, char *why)
{
    if (conn->failure) {
        free(why);
    } else {
        conn->failure = why;
    }
}

static void
hang_up(struct redis_conn *conn)
{
    if (conn->redis) {
        redisAsyncFree(conn->redis);
        conn->redis = NULL;
    }
    const char *refusal = redis_tls_finish(STEAL(conn->session));
    if (refusal) {
        xreplace(&conn->failure, xasprintf("its certificate is refused: %s", refusal));
    }
}

static void
fail(struct redis_conn *conn)
{
    hang_up(conn);
    timer_stop(&conn->deadline);
    calls_cancel(&conn->lookup);
    AUTO_FREE char *why = STEAL(conn->failure);
    if (!conn->connected && conn->n_tried < conn->candidates.count) {
        connect_next(conn);
    } else {
        conn->spec.failed(conn->spec.aux, why);
    }
}

static json_object *
to_json(const redisReply *reply, int depth)
{
    if (reply->type == REDIS_REPLY_STRING || reply->type == REDIS_REPLY_STATUS) {
        return json_object_new_string(reply->str);
    }
    if (reply->type == REDIS_REPLY_INTEGER) {
        return json_object_new_int64(reply->integer);
    }
    if (reply->type != REDIS_REPLY_ARRAY || depth == MAX_REPLY_DEPTH) {
        return NULL;
    }
    json_object *array = json_object_new_array();
    for (size_t i = 0; i < reply->elements; i++) {
        js_append(array, to_json(reply->element[i], depth + 1));
    }
    return array;
}

static void
take_reply(struct redis_conn *conn, const redisReply *reply)
{
    AUTO_JSON json_object *value = to_json(reply, 0);
    const char *error = reply->type == REDIS_REPLY_ERROR ? reply->str : NULL;
    if (conn->done) {
        conn->replied = conn->done;
        conn->done = NULL;
        conn->reply = STEAL(value);
        conn->error = xstrdup_or_null(error);
    } else if (error || !conn->subscribed) {
        note_failure(conn, xstrdup(str_or(error, UNASKED)));
    } else if (js_is(js_at(value, 0), "", "message") && js_string(js_at(value, 2), "")) {
        conn->spec.heard(conn->spec.aux, js_string(js_at(value, 2), ""));
    }
}

static void
on_reply(redisAsyncContext *redis, void *reply, void *aux)
{
    struct redis_conn *conn = aux;
    if (!reply) {
        return;
    }
    take_reply(conn, reply);

    /* hiredis aborts on a reply that nobody has asked for. */
    if (!conn->subscribed && redis->c.reader->pos < redis->c.reader->len) {
        note_failure(conn, xstrdup(UNASKED));
        redisAsyncFree(redis);
    }
}

/* It also aborts on a malformed pub/sub message.  So what is not the answer to a plain command
 * goes through its parser alone, and not its dispatcher. */
static void
read_directly(struct redis_conn *conn)
{
    redisContext *context = &conn->redis->c;
    void *reply;
    if (redisBufferRead(context) == REDIS_OK) {
        while (redisGetReplyFromReader(context, &reply) == REDIS_OK && reply) {
            take_reply(conn, reply);
            freeReplyObject(reply);
        }
    }
    if (context->err) {
        note_failure(conn, xstrdup(context->errstr));
    }
}

static void
on_io(struct ev_loop *loop UNUSED, ev_io *watcher, int events)
{
    struct redis_conn *conn = watcher->data;
    bool in_handshake = conn->session && *conn->redis->c.obuf;
    if (events & EV_WRITE || !conn->connected) {
        redisAsyncHandleWrite(conn->redis);
    } else if (in_handshake || (conn->done && !conn->subscribed)) {
        redisAsyncHandleRead(conn->redis);
    } else {
        read_directly(conn);
    }
    if (conn->redis) {
        conn->connected = conn->redis->c.flags & REDIS_CONNECTED;
        if (conn->redis->c.reader->len > MAX_REPLY_BYTES) {
            note_failure(conn, xstrdup("its reply is over 1 MiB"));
        }
    }

    if (conn->failure) {
        fail(conn);
    } else if (conn->replied) {
        AUTO_JSON json_object *reply = STEAL(conn->reply);
        AUTO_FREE char *error = STEAL(conn->error);
        redis_conn_reply_fn *replied = conn->replied;
        conn->replied = NULL;
        timer_stop(&conn->deadline);
        replied(conn->spec.aux, reply, error);
    }
}

static void
start_reading(void *aux)
{
    struct redis_conn *conn = aux;
    ev_io_start(conn->loop, &conn->reader);
}

static void
stop_reading(void *aux)
{
    struct redis_conn *conn = aux;
    ev_io_stop(conn->loop, &conn->reader);
}

static void
start_writing(void *aux)
{
    struct redis_conn *conn = aux;
    ev_io_start(conn->loop, &conn->worker);
}

static void
stop_writing(void *aux)
{
    struct redis_conn *conn = aux;
    ev_io_stop(conn->loop, &conn->worker);
}

/* The one callback that hiredis runs for every kind of ending. */
static void
on_freed(void *aux)
{
    struct redis_conn *conn = aux;
    stop_reading(conn);
    stop_writing(conn);
    note_failure(conn, xstrdup(str_or(conn->redis->c.errstr, "the connection has ended")));
    conn->redis = NULL;
}

static void
attach(struct redis_conn *conn, redisAsyncContext *redis)
{
    conn->redis = redis;
    ev_io_init(&conn->reader, on_io, redis->c.fd, EV_READ);
    ev_io_init(&conn->worker, on_io, redis->c.fd, EV_WRITE);
    conn->reader.data = conn->worker.data = redis->ev.data = conn;
    redis->ev.addRead = start_reading;
    redis->ev.delRead = stop_reading;
    redis->ev.addWrite = start_writing;
    redis->ev.delWrite = stop_writing;
    redis->ev.cleanup = on_freed;
}

/* For where our user must not be called back at once. */
static void
fail_soon(struct redis_conn *conn, const char *why)
{
    note_failure(conn, xstrdup(why));
    timer_set(&conn->deadline, 0);
}

static void
send_command(struct redis_conn *conn)
{
    conn->reprieved = false;
    timer_set(&conn->deadline, conn->spec.timeout);
    if (redisAsyncCommandArgv(conn->redis, on_reply, conn, (int) conn->command.count,
                              (const char **) conn->command.items, NULL) != REDIS_OK) {
        fail_soon(conn, "the connection is closing");
    }
}

static void
connect_next(struct redis_conn *conn)
{
    const char *place = conn->candidates.items[conn->n_tried++];
    int port = conn->address.port;
    redisAsyncContext *redis = port ? redisAsyncConnect(place, port) : redisAsyncConnectUnix(place);
    if (!redis) {
        mem_exhausted();
    }
    if (!redis->c.err && port) {
        redisEnableKeepAlive(&redis->c); /* A subscriber has no other way to notice a dead peer. */
    }
    if (!redis->c.err && conn->spec.tls) {
        conn->session = redis_tls_start(conn->spec.tls, &redis->c, conn->address.host);
    }
    if (redis->c.err || (conn->spec.tls && !conn->session)) {
        fail_soon(conn, str_or(redis->c.errstr, "cannot start TLS"));
        redisAsyncFree(redis);
        return;
    }
    attach(conn, redis);
    send_command(conn);
}

static void
on_looked_up(void *aux, const struct strlist *addresses, const char *error)
{
    struct redis_conn *conn = aux;
    if (error) {
        note_failure(conn, xasprintf("cannot look the name up: %s", error));
        fail(conn);
    } else {
        strlist_extend(&conn->candidates, addresses);
        connect_next(conn);
    }
}

static void
on_deadline(void *aux)
{
    struct redis_conn *conn = aux;

    /* If it is we who were held up, the server deserves its chance. */
    bool ready = ev_is_pending(&conn->reader) || ev_is_pending(&conn->worker);
    if (ready && !conn->failure && !conn->reprieved) {
        conn->reprieved = true;
        timer_set(&conn->deadline, conn->spec.timeout);
        return;
    }

    if (calls_busy(&conn->lookup)) {
        note_failure(conn, xstrdup("cannot look the name up: timed out"));
    } else {
        AUTO_FREE char *timeout = scalar_format_duration(conn->spec.timeout);
        note_failure(conn, xasprintf("no answer within %s", timeout));
    }
    fail(conn);
}

struct redis_conn *
redis_conn_create(struct ev_loop *loop, const struct redis_conn_spec *spec)
{
    struct redis_conn *conn = xcalloc(1, sizeof *conn);
    conn->loop = loop;
    conn->spec = *spec;
    conn->address = (struct redis_address){xstrdup(spec->address->host), spec->address->port};
    conn->spec.address = &conn->address;
    timer_init(&conn->deadline, loop, on_deadline, conn);
    return conn;
}

void
redis_conn_close(struct redis_conn *conn)
{
    if (conn) {
        hang_up(conn);
        timer_stop(&conn->deadline);
        calls_cancel(&conn->lookup);
        strlist_clear(&conn->candidates);
        strlist_clear(&conn->command);
        json_object_put(conn->reply);
        free(conn->error);
        free(conn->failure);
        free(conn->address.host);
        free(conn);
    }
}

void
redis_conn_ask(struct redis_conn *conn, const struct strlist *words, redis_conn_reply_fn *done)
{
    strlist_clear(&conn->command);
    strlist_extend(&conn->command, words);
    conn->done = done;
    conn->subscribed = str_eq(words->items[0], "SUBSCRIBE");

    if (conn->redis) {
        send_command(conn);
    } else if (!conn->address.port || lookup_is_numeric(conn->address.host)) {
        strlist_add(&conn->candidates, conn->address.host);
        connect_next(conn);
    } else {
        timer_set(&conn->deadline, LOOKUP_TIMEOUT);
        lookup_start(conn->loop, conn->address.host, &conn->lookup, on_looked_up, conn);
    }
}
