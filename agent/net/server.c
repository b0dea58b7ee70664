#include "agent/net/server.h"

#include <microhttpd.h>
#include <stdlib.h>
#include <string.h>
#include <utlist.h>

#include "agent/runtime/timer.h"
#include "k8s/util/mem.h"

#define CLIENT_MEMORY ((size_t) 16 << 10) /* Which bounds the request. */
#define SPARE_CONNECTIONS 16              /* For those that were dropped and have yet to close. */

struct client {
    struct client *prev, *next;
    struct server *server;
    struct MHD_Connection *connection;

    /* libmicrohttpd's own time-out starts again with each byte. */
    struct timer deadline;
    bool dropped; /* And so no longer on the server's list. */

    struct exchange exchange;
    bool suspended;
    struct MHD_Response *response;
    unsigned status;
};

struct server {
    struct ev_loop *loop;
    struct MHD_Daemon *daemon;
    ev_io activity;
    struct timer due;
    int64_t client_time;
    server_handler *handler;
    void *aux;

    struct client *clients; /* Oldest first. */
    size_t n_clients;
};

static void
run_daemon(void *server_)
{
    struct server *server = server_;
    MHD_run(server->daemon);

    MHD_UNSIGNED_LONG_LONG delay;
    if (MHD_get_timeout(server->daemon, &delay) == MHD_YES) {
        timer_within(&server->due, (int64_t) MIN(delay, (uint64_t) server->client_time));
    }
}

static void
on_activity(struct ev_loop *loop UNUSED, ev_io *watcher, int events UNUSED)
{
    run_daemon(CONTAINER_OF(watcher, struct server, activity));
}

void
server_reply(struct exchange *exchange, unsigned status, const char *content_type, const char *body)
{
    struct client *client = CONTAINER_OF(exchange, struct client, exchange);
    calls_cancel(&exchange->calls);

    client->status = status;
    client->response =
        MHD_create_response_from_buffer(strlen(body), (void *) body, MHD_RESPMEM_MUST_COPY);
    if (!client->response) {
        mem_exhausted();
    }
    MHD_add_response_header(client->response, MHD_HTTP_HEADER_CONTENT_TYPE, content_type);
    MHD_add_response_header(client->response, MHD_HTTP_HEADER_CONNECTION, "close");

    if (client->suspended) {
        client->suspended = false;
        MHD_resume_connection(client->connection);
        timer_set(&client->server->due, 0);
    }
}

static void
unlist(struct client *client)
{
    if (!client->dropped) {
        client->dropped = true;
        timer_stop(&client->deadline);
        DL_DELETE(client->server->clients, client);
        client->server->n_clients--;
    }
}

/* libmicrohttpd then sees the connection end, and frees it. */
static void
drop_client(void *client_)
{
    struct client *client = client_;
    if (client->suspended) {
        server_reply(&client->exchange, MHD_HTTP_GATEWAY_TIMEOUT, "text/plain", "");
    }
    shutdown(
        MHD_get_connection_info(client->connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd,
        SHUT_RDWR);
    unlist(client);
}

static struct client *
add_client(struct server *server, struct MHD_Connection *connection)
{
    if (server->n_clients >= SERVER_MAX_CLIENTS) {
        drop_client(server->clients);
    }

    struct client *client = xcalloc(1, sizeof *client);
    client->server = server;
    client->connection = connection;
    timer_init(&client->deadline, server->loop, drop_client, client);
    timer_set(&client->deadline, server->client_time);
    DL_APPEND(server->clients, client);
    server->n_clients++;
    return client;
}

static void
on_connection(void *server_, struct MHD_Connection *connection, void **context,
              enum MHD_ConnectionNotificationCode code)
{
    struct server *server = server_;
    if (code == MHD_CONNECTION_NOTIFY_STARTED) {
        *context = add_client(server, connection);
        return;
    }

    struct client *client = *context;
    unlist(client);
    calls_cancel(&client->exchange.calls);
    if (client->response) {
        MHD_destroy_response(client->response);
    }
    free(client);

    /* At its limit the daemon stops listening, and only looks again on its next run. */
    timer_set(&server->due, 0);
}

/* Runs when the headers are in, and again after a suspension. */
static enum MHD_Result
on_request(void *server_, struct MHD_Connection *connection, const char *path, const char *method,
           const char *version UNUSED, const char *upload UNUSED, size_t *upload_size UNUSED,
           void **request_context UNUSED)
{
    struct server *server = server_;
    struct client *client =
        MHD_get_connection_info(connection, MHD_CONNECTION_INFO_SOCKET_CONTEXT)->socket_context;
    if (client->dropped) {
        return MHD_NO;
    }

    if (!client->response) {
        client->exchange.method = method;
        client->exchange.path = path;
        server->handler(server->aux, &client->exchange);
    }
    if (!client->response) {
        client->suspended = true;
        MHD_suspend_connection(connection);
        return MHD_YES;
    }
    return MHD_queue_response(connection, client->status, client->response);
}

struct server *
server_create(struct ev_loop *loop, int listener, int64_t client_time, server_handler *handler,
              void *aux)
{
    struct server *server = xmalloc(sizeof *server);
    *server =
        (struct server){.loop = loop, .client_time = client_time, .handler = handler, .aux = aux};
    timer_init(&server->due, loop, run_daemon, server);

    server->daemon = MHD_start_daemon(
        MHD_USE_EPOLL | MHD_ALLOW_SUSPEND_RESUME, 0, NULL, NULL, on_request, server,
        MHD_OPTION_LISTEN_SOCKET, listener, MHD_OPTION_NOTIFY_CONNECTION, on_connection, server,
        MHD_OPTION_CONNECTION_LIMIT, (unsigned) (SERVER_MAX_CLIENTS + SPARE_CONNECTIONS),
        MHD_OPTION_CONNECTION_MEMORY_LIMIT, CLIENT_MEMORY, MHD_OPTION_END);
    if (!server->daemon) {
        free(server);
        return NULL;
    }

    int epoll = MHD_get_daemon_info(server->daemon, MHD_DAEMON_INFO_EPOLL_FD)->epoll_fd;
    ev_io_init(&server->activity, on_activity, epoll, EV_READ);
    ev_io_start(loop, &server->activity);
    timer_set(&server->due, 0);
    return server;
}

void
server_destroy(struct server *server)
{
    if (!server) {
        return;
    }
    while (server->clients) {
        drop_client(server->clients); /* The daemon aborts if it stops with one suspended. */
    }
    ev_io_stop(server->loop, &server->activity);
    MHD_stop_daemon(server->daemon);
    timer_stop(&server->due);
    free(server);
}
