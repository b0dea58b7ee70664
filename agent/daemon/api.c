#include "agent/daemon/api.h"

#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "agent/daemon/report.h"
#include "agent/lease/leases.h"
#include "agent/net/listener.h"
#include "agent/net/server.h"
#include "agent/settings/checks.h"
#include "agent/settings/config.h"
#include "k8s/json/js.h"
#include "k8s/util/scalar.h"

#define CLIENT_TIME SECONDS(15)
#define PLAIN_TEXT "text/plain; charset=utf-8"

struct api {
    struct agent *agent;
    struct reloader *reloader;
    struct server *on_socket, *on_network;
    ino_t socket_inode;
};

/* Takes 'value' over. */
static void
reply_json(struct exchange *exchange, unsigned status, json_object *value)
{
    AUTO_FREE char *body = xasprintf("%s\n", js_dump(value));
    json_object_put(value);
    server_reply(exchange, status, "application/json", body);
}

static void
reply_error(struct exchange *exchange, unsigned status, const char *message)
{
    json_object *error = json_object_new_object();
    js_set_string(error, "error", message);
    reply_json(exchange, status, error);
}

static void
serve_health(struct api *api UNUSED, struct exchange *exchange)
{
    server_reply(exchange, 200, PLAIN_TEXT, "ok\n");
}

static void
serve_readiness(struct api *api, struct exchange *exchange)
{
    if (api->agent->report_is_false) {
        server_reply(exchange, 503, PLAIN_TEXT,
                     "it is failing, and cannot say so in its NodeReport\n");
    } else if (agent_ready(api->agent)) {
        server_reply(exchange, 200, PLAIN_TEXT, "ok\n");
    } else {
        server_reply(exchange, 503, PLAIN_TEXT, "its first sync is not yet done\n");
    }
}

static void
serve_metrics(struct api *api, struct exchange *exchange)
{
    AUTO_TEXT struct text body = {0};
    report_metrics(api->agent, &body);
    server_reply(exchange, 200, "text/plain; version=0.0.4; charset=utf-8", text_cstr(&body));
}

static void
serve_status(struct api *api, struct exchange *exchange)
{
    reply_json(exchange, 200, report_status(api->agent));
}

static void
serve_config(struct api *api, struct exchange *exchange)
{
    reply_json(exchange, 200, config_to_json(api->agent->context.config));
}

static void
serve_leases(struct api *api, struct exchange *exchange)
{
    reply_json(exchange, 200, leases_to_json(api->agent->context.leases));
}

static void
serve_reload(struct api *api, struct exchange *exchange)
{
    reply_json(exchange, 200, reloader_run(api->reloader));
}

static void
serve_list(struct api *api, struct exchange *exchange)
{
    const struct agent *agent = api->agent;
    for (const struct job *job = agent->jobs; job < agent->jobs + agent->n_jobs; job++) {
        if (job->type->list && str_eq(job->type->name, str_after(exchange->path, "/v1/"))) {
            reply_json(exchange, 200, job->type->list(job->state));
            return;
        }
    }
    reply_json(exchange, 200, json_object_new_array());
}

static void
on_explained(void *exchange, json_object *explanation)
{
    reply_json(exchange, 200, explanation);
}

static void
serve_explanation(struct api *api, struct exchange *exchange)
{
    AUTO_STRLIST struct strlist words = {0};
    strlist_split(&words, str_after(exchange->path, "/v1/explain/"), '/');

    const struct agent *agent = api->agent;
    for (const struct job *job = agent->jobs; job < agent->jobs + agent->n_jobs; job++) {
        if (words.count == 3 && str_eq(job->type->explains, words.items[0]) && job->type->explain) {
            job->type->explain(job->state, words.items[1], words.items[2], &exchange->calls,
                               on_explained, exchange);
            return;
        }
    }
    reply_error(exchange, 404, "wanted /v1/explain/{pod,rollout,httproute}/NAMESPACE/NAME");
}

static const struct route {
    const char *method;
    const char *path; /* A prefix, if it ends in a slash. */
    void (*serve)(struct api *, struct exchange *);
    bool on_network;
} routes[] = {
    {"GET", "/healthz", serve_health, true},           {"GET", "/readyz", serve_readiness, true},
    {"GET", "/metrics", serve_metrics, true},          {"GET", "/v1/status", serve_status, false},
    {"GET", "/v1/config", serve_config, false},        {"GET", "/v1/leases", serve_leases, false},
    {"GET", "/v1/services", serve_list, false},        {"GET", "/v1/rollouts", serve_list, false},
    {"GET", "/v1/routes", serve_list, false},          {"GET", "/v1/imports", serve_list, false},
    {"GET", "/v1/explain/", serve_explanation, false}, {"POST", "/v1/reload", serve_reload, false},
    {"GET", "/v1/profiles", serve_list, false},
};

static void
dispatch(struct api *api, struct exchange *exchange, bool from_network)
{
    const char *method = str_eq(exchange->method, "HEAD") ? "GET" : exchange->method;
    for (const struct route *route = routes; route < routes + ARRAY_SIZE(routes); route++) {
        bool matches = str_ends(route->path, "/") ? str_starts(exchange->path, route->path)
                                                  : str_eq(exchange->path, route->path);
        if (!matches || (from_network && !route->on_network)) {
            continue;
        }
        if (str_eq(method, route->method)) {
            route->serve(api, exchange);
        } else {
            AUTO_FREE char *message = xasprintf("this path takes %s", route->method);
            reply_error(exchange, 405, message);
        }
        return;
    }
    reply_error(exchange, 404, "no such path");
}

static void
on_socket_request(void *api, struct exchange *exchange)
{
    dispatch(api, exchange, false);
}

static void
on_network_request(void *api, struct exchange *exchange)
{
    dispatch(api, exchange, true);
}

/* 'fd' and 'cause' are a listener_open_*()'s results. */
static struct server *
serve_on(struct api *api, const char *key, int fd, const char *cause, server_handler *handler,
         char **error)
{
    struct server *server =
        fd < 0 ? NULL : server_create(api->agent->context.loop, fd, CLIENT_TIME, handler, api);
    if (!server) {
        *error =
            xasprintf("cannot listen on %s (%s): %s", config_value(api->agent->context.config, key),
                      key, str_or(cause, "out of resources"));
    }
    return server;
}

static ino_t
inode_of(const char *path)
{
    struct stat status;
    return lstat(path, &status) ? 0 : status.st_ino;
}

struct api *
api_create(struct agent *agent, struct reloader *reloader, char **error)
{
    struct api *api = xmalloc(sizeof *api);
    *api = (struct api){.agent = agent, .reloader = reloader};

    AUTO_FREE char *cause = NULL;
    int fd = listener_open_unix(agent->context.settings->status.socket, &cause);
    api->on_socket = serve_on(api, "status.socket", fd, cause, on_socket_request, error);
    if (!api->on_socket) {
        free(api);
        return NULL;
    }
    api->socket_inode = inode_of(agent->context.settings->status.socket);

    struct sockaddr_storage address;
    socklen_t length;
    if (listen_address_parse(agent->context.settings->status.listen, &address, &length)) {
        fd = listener_open_tcp(&address, length, &cause);
        api->on_network = serve_on(api, "status.listen", fd, cause, on_network_request, error);
        if (!api->on_network) {
            api_destroy(api);
            return NULL;
        }
    }
    return api;
}

void
api_destroy(struct api *api)
{
    if (!api) {
        return;
    }
    const char *path = api->agent->context.settings->status.socket;
    if (inode_of(path) == api->socket_inode) {
        unlink(path);
    }
    server_destroy(api->on_network);
    server_destroy(api->on_socket);
    free(api);
}
