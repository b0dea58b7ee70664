/* libcurl forbids adding or removing a handle inside its callbacks.  So those only buffer, and put
 * the transfer on a list of those with news, which is delivered once libcurl has returned. */
#include "agent/net/http.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <utlist.h>

#include "agent/net/multi.h"
#include "agent/net/target.h"
#include "agent/runtime/clock.h"
#include "k8s/json/js.h"
#include "k8s/util/scalar.h"
#include "k8s/util/text.h"

#define DEFAULT_TIMEOUT SECONDS(10)
#define IDLE_LIMIT SECONDS(15) /* Longer than the default consul.resync. */
#define DEFAULT_MAX_BODY (JS_MAX_BYTES + 65536)
#define LONGEST_RETRY_AFTER_S 300
#define FILTERED_HEADER "X-Consul-Results-Filtered-By-ACLs: true"

struct transfer {
    struct call call;
    struct http *http;
    struct transfer *prev, *next;           /* In 'transfers'. */
    struct transfer *news_prev, *news_next; /* In 'news', if 'has_news'. */
    bool has_news;

    struct http_request request; /* Only its callbacks and limits stay valid. */
    CURL *easy;                  /* NULL once the transfer has ended. */
    struct curl_slist *headers;
    char curl_error[CURL_ERROR_SIZE];
    struct timer deadline;

    struct http_reply reply;
    struct text body;
    char *error;
    long port;        /* Our end of its HTTP/2 connection, once it has been answered; else 0. */
    int64_t heard_at; /* When anything last arrived on that connection. */
    bool streaming, announced;
    bool in_callback, cancelled;
};

struct http {
    struct ev_loop *loop;
    struct http_target *target;
    bool borrows_target;
    int max_connections;
    bool stay_connected;

    struct multi multi;
    struct timer delivery, idle;
    struct transfer *transfers, *news;
    size_t n_transfers;
};

static void
post_news(struct transfer *transfer)
{
    if (!transfer->has_news) {
        transfer->has_news = true;
        DL_APPEND2(transfer->http->news, transfer, news_prev, news_next);
    }
}

static void
take_news(struct transfer *transfer)
{
    if (transfer->has_news) {
        transfer->has_news = false;
        DL_DELETE2(transfer->http->news, transfer, news_prev, news_next);
    }
}

static void
detach(struct transfer *transfer)
{
    timer_stop(&transfer->deadline);
    if (transfer->easy) {
        curl_multi_remove_handle(transfer->http->multi.handle, transfer->easy);
        curl_easy_cleanup(transfer->easy);
        transfer->easy = NULL;
    }
}

static void
transfer_destroy(struct transfer *transfer)
{
    call_leave(&transfer->call);
    detach(transfer);
    take_news(transfer);
    DL_DELETE(transfer->http->transfers, transfer);
    if (!--transfer->http->n_transfers && !transfer->http->stay_connected) {
        timer_set(&transfer->http->idle, IDLE_LIMIT);
    }
    if (transfer->request.release) {
        transfer->request.release(transfer->request.aux);
    }
    curl_slist_free_all(transfer->headers);
    text_destroy(&transfer->body);
    free(transfer->error);
    free(transfer);
}

static void
transfer_cancel(struct call *call)
{
    struct transfer *transfer = CONTAINER_OF(call, struct transfer, call);
    transfer->cancelled = true;
    if (!transfer->in_callback) {
        transfer_destroy(transfer);
    }
}

/* 'error' is NULL after a whole reply.  One that was recorded earlier stands. */
static void
transfer_end(struct transfer *transfer, const char *error)
{
    if (!transfer->error) {
        transfer->error = xstrdup_or_null(error);
    }
    detach(transfer);
    post_news(transfer);
}

/* Returns false if a callback has cancelled the transfer. */
static bool
deliver_stream(struct transfer *transfer)
{
    const struct http_request *request = &transfer->request;
    AUTO_TEXT struct text arrived = transfer->body;
    transfer->body = (struct text){0};

    transfer->in_callback = true;
    if (!transfer->announced) {
        transfer->announced = true;
        request->receive(request->aux, "", 0);
    }
    if (arrived.length && !transfer->cancelled) {
        request->receive(request->aux, arrived.data, arrived.length);
    }
    transfer->in_callback = false;
    return !transfer->cancelled;
}

static void
deliver_reply(struct transfer *transfer)
{
    struct http_reply *reply = &transfer->reply;
    reply->error = transfer->error;
    reply->status = reply->error ? 0 : reply->status;
    reply->body = reply->error ? "" : text_cstr(&transfer->body);
    reply->length = reply->error ? 0 : transfer->body.length;
    call_leave(&transfer->call);
    transfer->request.done(transfer->request.aux, reply);
}

static void
deliver(void *aux)
{
    struct http *http = aux;
    while (http->news) {
        struct transfer *transfer = http->news;
        take_news(transfer);
        if (transfer->streaming && !deliver_stream(transfer)) {
            transfer_destroy(transfer);
        } else if (!transfer->easy) {
            deliver_reply(transfer);
            transfer_destroy(transfer);
        }
    }
}

static void
on_deadline(void *aux)
{
    struct transfer *transfer = aux;
    AUTO_FREE char *waited = scalar_format_duration(transfer->request.timeout);
    AUTO_FREE char *error = xasprintf("no answer within %s", waited);
    transfer->reply.timed_out = true;
    transfer_end(transfer, error);
    deliver(transfer->http);
}

static int64_t
header_number(const char *line, const char *name, int64_t if_other)
{
    int64_t value = if_other;
    if (strncasecmp(line, name, strlen(name)) == 0) {
        AUTO_FREE char *copy = xstrdup(line + strlen(name));
        scalar_int(str_trim(copy), 0, INT64_MAX, &value);
    }
    return value;
}

static void
note_heard(const struct transfer *transfer)
{
    int64_t now = clock_now();
    struct transfer *other;
    DL_FOREACH (transfer->port ? transfer->http->transfers : NULL, other) {
        if (other->port == transfer->port) {
            other->heard_at = now;
        }
    }
}

static void
note_connection(struct transfer *transfer)
{
    long version = 0;
    curl_easy_getinfo(transfer->easy, CURLINFO_HTTP_VERSION, &version);
    transfer->reply.multiplexed = version >= CURL_HTTP_VERSION_2_0;
    if (transfer->reply.multiplexed) {
        curl_easy_getinfo(transfer->easy, CURLINFO_LOCAL_PORT, &transfer->port);
    }
    note_heard(transfer);
}

static size_t
on_header(char *bytes, size_t size UNUSED, size_t length, void *aux)
{
    struct transfer *transfer = aux;
    struct http_reply *reply = &transfer->reply;
    AUTO_FREE char *line = xmemdup0(bytes, length);

    int64_t retry_after = header_number(line, "Retry-After:", reply->retry_after / 1000);
    reply->retry_after = SECONDS(MIN(retry_after, LONGEST_RETRY_AFTER_S));
    reply->index = (uint64_t) header_number(line, "X-Consul-Index:", (int64_t) reply->index);
    reply->filtered |= strncasecmp(line, FILTERED_HEADER, strlen(FILTERED_HEADER)) == 0;

    if (str_empty(str_trim(line))) {
        long status = 0;
        curl_easy_getinfo(transfer->easy, CURLINFO_RESPONSE_CODE, &status);
        reply->status = (int) status;
        note_connection(transfer);
        if (status == 200 && transfer->request.receive) {
            transfer->streaming = true;
            post_news(transfer);
        }
    }
    return length;
}

static size_t
on_body(char *bytes, size_t size UNUSED, size_t length, void *aux)
{
    struct transfer *transfer = aux;
    note_heard(transfer);
    if (transfer->streaming) {
        post_news(transfer);
    } else if (transfer->body.length + length > transfer->request.max_body) {
        xreplace(&transfer->error,
                 xasprintf("the reply is larger than %zu bytes", transfer->request.max_body));
        return 0;
    }
    text_put(&transfer->body, bytes, length);
    return length;
}

/* Under TLS 1.3 a client hears that its certificate was refused only after it has begun to send,
 * and which of several errors it then gets is a matter of timing. */
static bool
dropped_after_handshake(const struct transfer *transfer, CURLcode code)
{
    long connects = 0;
    curl_off_t handshake = 0;
    curl_easy_getinfo(transfer->easy, CURLINFO_NUM_CONNECTS, &connects);
    curl_easy_getinfo(transfer->easy, CURLINFO_APPCONNECT_TIME_T, &handshake);
    return connects && handshake && !transfer->reply.status &&
           (code == CURLE_SEND_ERROR || code == CURLE_RECV_ERROR);
}

/* libcurl's detailed text, less the timings that would make each retry a new message. */
static char *
describe_failure(const struct transfer *transfer, CURLcode code)
{
    long cause = 0;
    curl_easy_getinfo(transfer->easy, CURLINFO_OS_ERRNO, &cause);
    if (code == CURLE_COULDNT_CONNECT) {
        return cause ? xasprintf("cannot connect: %s", strerror((int) cause))
                     : xstrdup("cannot connect");
    }
    if (code == CURLE_OPERATION_TIMEDOUT) {
        return xstrdup("cannot connect: timed out");
    }
    if (dropped_after_handshake(transfer, code)) {
        return xstrdup("the server hung up after the TLS handshake, as it does when a client "
                       "certificate is missing or not trusted");
    }
    if (code == CURLE_HTTP2_STREAM || code == CURLE_PARTIAL_FILE) {
        return xstrdup("the connection broke during the reply");
    }
    return xstrdup(str_or(transfer->curl_error, curl_easy_strerror(code)));
}

static void
on_progress(void *aux)
{
    struct http *http = aux;
    int ignored;
    for (CURLMsg *message; (message = curl_multi_info_read(http->multi.handle, &ignored));) {
        char *owner = NULL;
        curl_easy_getinfo(message->easy_handle, CURLINFO_PRIVATE, &owner);
        struct transfer *transfer = (void *) owner;
        CURLcode code = message->data.result;
        AUTO_FREE char *error = code ? describe_failure(transfer, code) : NULL;
        curl_easy_getinfo(message->easy_handle, CURLINFO_ACTIVESOCKET, &transfer->reply.socket);
        transfer_end(transfer, error);
    }
    deliver(http);
}

static void
open_multi(struct http *http)
{
    multi_open(&http->multi, http->loop, http->max_connections, on_progress, http);
}

/* libcurl looks at its idle connections only when it starts a transfer.  Until then it keeps them
 * all, even those that the server has closed. */
static void
close_connections(void *aux)
{
    struct http *http = aux;
    multi_close(&http->multi);
    open_multi(http);
}

static struct http *
create(struct ev_loop *loop, struct http_target *target, int max_connections)
{
    curl_global_init(CURL_GLOBAL_DEFAULT); /* It counts its callers. */
    struct http *http = xcalloc(1, sizeof *http);
    http->loop = loop;
    http->target = target;
    http->max_connections = max_connections;
    timer_init(&http->delivery, loop, deliver, http);
    timer_init(&http->idle, loop, close_connections, http);
    open_multi(http);
    return http;
}

struct http *
http_create(struct ev_loop *loop, const struct http_server *server)
{
    struct http *http = create(loop, http_target_create(server), server->max_connections);
    http->stay_connected = server->stay_connected;
    return http;
}

struct http *
http_create_sibling(const struct http *first)
{
    struct http *http = create(first->loop, first->target, first->max_connections);
    http->borrows_target = true;
    return http;
}

size_t
http_in_flight(const struct http *http)
{
    return http->n_transfers;
}

void
http_destroy(struct http *http)
{
    if (http) {
        while (http->transfers) {
            transfer_destroy(http->transfers);
        }
        multi_close(&http->multi);
        timer_stop(&http->delivery);
        timer_stop(&http->idle);
        http_target_destroy(http->borrows_target ? NULL : http->target);
        free(http);
        curl_global_cleanup();
    }
}

static bool
is_shared_stream(const struct transfer *transfer)
{
    return transfer->easy && transfer->streaming && transfer->port;
}

int64_t
http_silent_since(const struct http *http)
{
    int64_t since = NEVER;
    const struct transfer *transfer;
    DL_FOREACH (http->transfers, transfer) {
        since = is_shared_stream(transfer) ? MIN(since, transfer->heard_at) : since;
    }
    return since;
}

size_t
http_end_silent(struct http *http, int64_t when, const char *why)
{
    size_t count = 0;
    struct transfer *transfer;
    DL_FOREACH (http->transfers, transfer) {
        if (is_shared_stream(transfer) && transfer->heard_at < when) {
            transfer_end(transfer, why);
            timer_within(&http->delivery, 0);
            count++;
        }
    }
    return count;
}

void
http_reset(struct http *http, const char *why)
{
    struct transfer *transfer;
    DL_FOREACH (http->transfers, transfer) {
        if (transfer->easy) {
            transfer_end(transfer, why);
        }
    }
    close_connections(http);
    timer_within(&http->delivery, 0);
}

/* Returns false if one would break out of its line. */
static bool
set_headers(struct transfer *transfer, const struct http_request *request)
{
    for (size_t i = 0; request->headers && i < request->headers->count; i++) {
        if (strpbrk(request->headers->items[i], "\r\n")) {
            return false;
        }
        transfer->headers = curl_slist_append(transfer->headers, request->headers->items[i]);
    }
    if (!str_eq(str_or(request->method, "GET"), "GET")) {
        AUTO_FREE char *type =
            xasprintf("Content-Type: %s", str_or(request->content_type, "application/json"));
        transfer->headers = curl_slist_append(transfer->headers, type);
        transfer->headers = curl_slist_append(transfer->headers, "Expect:");
    }
    curl_easy_setopt(transfer->easy, CURLOPT_HTTPHEADER, transfer->headers);
    return true;
}

static void
prepare(struct transfer *transfer, const struct http_request *request)
{
    CURL *easy = transfer->easy;
    http_target_apply(transfer->http->target, easy, request->path);
    curl_easy_setopt(easy, CURLOPT_USERAGENT, PACKAGE_NAME "/" PACKAGE_VERSION);
    curl_easy_setopt(easy, CURLOPT_PRIVATE, transfer);
    curl_easy_setopt(easy, CURLOPT_ERRORBUFFER, transfer->curl_error);
    curl_easy_setopt(easy, CURLOPT_HEADERFUNCTION, on_header);
    curl_easy_setopt(easy, CURLOPT_HEADERDATA, transfer);
    curl_easy_setopt(easy, CURLOPT_WRITEFUNCTION, on_body);
    curl_easy_setopt(easy, CURLOPT_WRITEDATA, transfer);
    if (!str_eq(str_or(request->method, "GET"), "GET")) {
        curl_easy_setopt(easy, CURLOPT_COPYPOSTFIELDS, str_or(request->body, ""));
        curl_easy_setopt(easy, CURLOPT_CUSTOMREQUEST, request->method);
    }
}

void
http_send(struct http *http, struct calls *calls, const struct http_request *request)
{
    struct transfer *transfer = xcalloc(1, sizeof *transfer);
    transfer->http = http;
    transfer->reply.socket = -1;
    transfer->request = *request;
    transfer->request.timeout = request->timeout ? request->timeout : DEFAULT_TIMEOUT;
    transfer->request.max_body = request->max_body ? request->max_body : DEFAULT_MAX_BODY;
    transfer->easy = curl_easy_init();
    if (!transfer->easy) {
        mem_exhausted();
    }
    call_join(&transfer->call, calls, transfer_cancel);
    DL_APPEND(http->transfers, transfer);
    http->n_transfers++;
    timer_stop(&http->idle);
    timer_init(&transfer->deadline, http->loop, on_deadline, transfer);
    timer_set(&transfer->deadline, transfer->request.timeout);

    prepare(transfer, request);
    const char *error = NULL;
    if (!set_headers(transfer, request)) {
        error = "a header has a line break in it";
    } else {
        CURLMcode code = curl_multi_add_handle(http->multi.handle, transfer->easy);
        error = code ? curl_multi_strerror(code) : NULL;
    }
    if (error) {
        transfer_end(transfer, error);
        timer_within(&http->delivery, 0);
    }
}
