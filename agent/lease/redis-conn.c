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

struct wire {
    struct ev_loop *loop;
    struct wire_spec spec;
    struct redis_address address;

    struct calls lookup;
    struct strlist candidates; /* Numeric addresses, or the socket's path. */
    size_t n_tried;

    redisAsyncContext *redis;
    struct ssl_st *session;
    ev_io reader, writer;
    bool connected;
    bool subscribed;
    struct timer deadline;
    bool reprieved;
    char *failure;

    struct strlist command; /* Kept, in case the next address must be tried. */
    wire_reply_fn *done;    /* Set until hiredis has the reply. */
    wire_reply_fn *replied; /* Set from then until our user has it. */
    json_object *reply;
    char *error;
};

static void connect_next(struct wire *);

/* Takes 'why' over.  The first cause is the one to report. */
static void
note_failure(struct wire *wire, char *why)
{
    if (wire->failure) {
        free(why);
    } else {
        wire->failure = why;
    }
}

static void
hang_up(struct wire *wire)
{
    if (wire->redis) {
        redisAsyncFree(wire->redis);
        wire->redis = NULL;
    }
    const char *refusal = redis_tls_finish(STEAL(wire->session));
    if (refusal) {
        xreplace(&wire->failure, xasprintf("its certificate is refused: %s", refusal));
    }
}

static void
fail(struct wire *wire)
{
    hang_up(wire);
    timer_stop(&wire->deadline);
    calls_cancel(&wire->lookup);
    AUTO_FREE char *why = STEAL(wire->failure);
    if (!wire->connected && wire->n_tried < wire->candidates.count) {
        connect_next(wire);
    } else {
        wire->spec.failed(wire->spec.aux, why);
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
take_reply(struct wire *wire, const redisReply *reply)
{
    AUTO_JSON json_object *value = to_json(reply, 0);
    const char *error = reply->type == REDIS_REPLY_ERROR ? reply->str : NULL;
    if (wire->done) {
        wire->replied = wire->done;
        wire->done = NULL;
        wire->reply = STEAL(value);
        wire->error = xstrdup_or_null(error);
    } else if (error || !wire->subscribed) {
        note_failure(wire, xstrdup(str_or(error, UNASKED)));
    } else if (js_is(js_at(value, 0), "", "message") && js_string(js_at(value, 2), "")) {
        wire->spec.heard(wire->spec.aux, js_string(js_at(value, 2), ""));
    }
}

static void
on_reply(redisAsyncContext *redis, void *reply, void *wire_)
{
    struct wire *wire = wire_;
    if (!reply) {
        return;
    }
    take_reply(wire, reply);

    /* hiredis aborts on a reply that nobody has asked for. */
    if (!wire->subscribed && redis->c.reader->pos < redis->c.reader->len) {
        note_failure(wire, xstrdup(UNASKED));
        redisAsyncFree(redis);
    }
}

/* It also aborts on a malformed pub/sub message.  So what is not the answer to a plain command
 * goes through its parser alone, and not its dispatcher. */
static void
read_directly(struct wire *wire)
{
    redisContext *context = &wire->redis->c;
    void *reply;
    if (redisBufferRead(context) == REDIS_OK) {
        while (redisGetReplyFromReader(context, &reply) == REDIS_OK && reply) {
            take_reply(wire, reply);
            freeReplyObject(reply);
        }
    }
    if (context->err) {
        note_failure(wire, xstrdup(context->errstr));
    }
}

static void
on_io(struct ev_loop *loop UNUSED, ev_io *watcher, int events)
{
    struct wire *wire = watcher->data;
    bool in_handshake = wire->session && *wire->redis->c.obuf;
    if (events & EV_WRITE || !wire->connected) {
        redisAsyncHandleWrite(wire->redis);
    } else if (in_handshake || (wire->done && !wire->subscribed)) {
        redisAsyncHandleRead(wire->redis);
    } else {
        read_directly(wire);
    }
    if (wire->redis) {
        wire->connected = wire->redis->c.flags & REDIS_CONNECTED;
        if (wire->redis->c.reader->len > MAX_REPLY_BYTES) {
            note_failure(wire, xstrdup("its reply is over 1 MiB"));
        }
    }

    if (wire->failure) {
        fail(wire);
    } else if (wire->replied) {
        AUTO_JSON json_object *reply = STEAL(wire->reply);
        AUTO_FREE char *error = STEAL(wire->error);
        wire_reply_fn *replied = wire->replied;
        wire->replied = NULL;
        timer_stop(&wire->deadline);
        replied(wire->spec.aux, reply, error);
    }
}

static void
start_reading(void *wire_)
{
    struct wire *wire = wire_;
    ev_io_start(wire->loop, &wire->reader);
}

static void
stop_reading(void *wire_)
{
    struct wire *wire = wire_;
    ev_io_stop(wire->loop, &wire->reader);
}

static void
start_writing(void *wire_)
{
    struct wire *wire = wire_;
    ev_io_start(wire->loop, &wire->writer);
}

static void
stop_writing(void *wire_)
{
    struct wire *wire = wire_;
    ev_io_stop(wire->loop, &wire->writer);
}

/* The one callback that hiredis runs for every kind of ending. */
static void
on_freed(void *wire_)
{
    struct wire *wire = wire_;
    stop_reading(wire);
    stop_writing(wire);
    note_failure(wire, xstrdup(str_or(wire->redis->c.errstr, "the connection has ended")));
    wire->redis = NULL;
}

static void
attach(struct wire *wire, redisAsyncContext *redis)
{
    wire->redis = redis;
    ev_io_init(&wire->reader, on_io, redis->c.fd, EV_READ);
    ev_io_init(&wire->writer, on_io, redis->c.fd, EV_WRITE);
    wire->reader.data = wire->writer.data = redis->ev.data = wire;
    redis->ev.addRead = start_reading;
    redis->ev.delRead = stop_reading;
    redis->ev.addWrite = start_writing;
    redis->ev.delWrite = stop_writing;
    redis->ev.cleanup = on_freed;
}

/* For where our user must not be called back at once. */
static void
fail_soon(struct wire *wire, const char *why)
{
    note_failure(wire, xstrdup(why));
    timer_set(&wire->deadline, 0);
}

static void
send_command(struct wire *wire)
{
    wire->reprieved = false;
    timer_set(&wire->deadline, wire->spec.timeout);
    if (redisAsyncCommandArgv(wire->redis, on_reply, wire, (int) wire->command.count,
                              (const char **) wire->command.items, NULL) != REDIS_OK) {
        fail_soon(wire, "the connection is closing");
    }
}

static void
connect_next(struct wire *wire)
{
    const char *place = wire->candidates.items[wire->n_tried++];
    int port = wire->address.port;
    redisAsyncContext *redis = port ? redisAsyncConnect(place, port) : redisAsyncConnectUnix(place);
    if (!redis) {
        mem_exhausted();
    }
    if (!redis->c.err && port) {
        redisEnableKeepAlive(&redis->c); /* A subscriber has no other way to notice a dead peer. */
    }
    if (!redis->c.err && wire->spec.tls) {
        wire->session = redis_tls_start(wire->spec.tls, &redis->c, wire->address.host);
    }
    if (redis->c.err || (wire->spec.tls && !wire->session)) {
        fail_soon(wire, str_or(redis->c.errstr, "cannot start TLS"));
        redisAsyncFree(redis);
        return;
    }
    attach(wire, redis);
    send_command(wire);
}

static void
on_looked_up(void *wire_, const struct strlist *addresses, const char *error)
{
    struct wire *wire = wire_;
    if (error) {
        note_failure(wire, xasprintf("cannot look the name up: %s", error));
        fail(wire);
    } else {
        strlist_extend(&wire->candidates, addresses);
        connect_next(wire);
    }
}

static void
on_deadline(void *wire_)
{
    struct wire *wire = wire_;

    /* If it is we who were held up, the server deserves its chance. */
    bool ready = ev_is_pending(&wire->reader) || ev_is_pending(&wire->writer);
    if (ready && !wire->failure && !wire->reprieved) {
        wire->reprieved = true;
        timer_set(&wire->deadline, wire->spec.timeout);
        return;
    }

    if (calls_busy(&wire->lookup)) {
        note_failure(wire, xstrdup("cannot look the name up: timed out"));
    } else {
        AUTO_FREE char *timeout = scalar_format_duration(wire->spec.timeout);
        note_failure(wire, xasprintf("no answer within %s", timeout));
    }
    fail(wire);
}

struct wire *
wire_create(struct ev_loop *loop, const struct wire_spec *spec)
{
    struct wire *wire = xcalloc(1, sizeof *wire);
    wire->loop = loop;
    wire->spec = *spec;
    wire->address = (struct redis_address){xstrdup(spec->address->host), spec->address->port};
    wire->spec.address = &wire->address;
    timer_init(&wire->deadline, loop, on_deadline, wire);
    return wire;
}

void
wire_close(struct wire *wire)
{
    if (wire) {
        hang_up(wire);
        timer_stop(&wire->deadline);
        calls_cancel(&wire->lookup);
        strlist_clear(&wire->candidates);
        strlist_clear(&wire->command);
        json_object_put(wire->reply);
        free(wire->error);
        free(wire->failure);
        free(wire->address.host);
        free(wire);
    }
}

void
wire_ask(struct wire *wire, const struct strlist *words, wire_reply_fn *done)
{
    strlist_clear(&wire->command);
    strlist_extend(&wire->command, words);
    wire->done = done;
    wire->subscribed = str_eq(words->items[0], "SUBSCRIBE");

    if (wire->redis) {
        send_command(wire);
    } else if (!wire->address.port || lookup_is_numeric(wire->address.host)) {
        strlist_add(&wire->candidates, wire->address.host);
        connect_next(wire);
    } else {
        timer_set(&wire->deadline, LOOKUP_TIMEOUT);
        lookup_start(wire->loop, wire->address.host, &wire->lookup, on_looked_up, wire);
    }
}
