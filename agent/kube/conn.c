/* A watch may be quiet for minutes, so silence does not show that its connection has died, and
 * libcurl sends no HTTP/2 pings.  After some silence on a lane we ask for /version there instead.
 * If that goes unanswered, or is answered on another connection than the watches', as after a
 * GOAWAY, they start again on a new one. */
#include "agent/kube/conn.h"

#include <stdlib.h>
#include <string.h>

#include "agent/kube/credentials.h"
#include "agent/runtime/clock.h"
#include "agent/runtime/log.h"
#include "agent/runtime/timer.h"
#include "k8s/json/js.h"
#include "k8s/util/dict.h"

#define PROBE_AFTER SECONDS(25)
#define PROBE_TIMEOUT SECONDS(10)
/* Past the server's limit of streams, commonly 100, libcurl would open a connection for each
 * further one at once.  It also visits every stream of a connection whenever one of them has data.
 */
#define STREAMS_PER_LANE 32

#define TOKEN_LIFETIME SECONDS(60)
#define LONGEST_MESSAGE 400

/* One HTTP/2 connection; most nodes need only the first. */
struct lane {
    struct kube *kube;
    struct http *http;
    struct calls probe;
    int64_t probed_at; /* When the last probe left, or once it has ended, when it did. */
};

struct kube {
    struct ev_loop *loop;
    struct lane **lanes;
    size_t n_lanes;
    struct metrics *metrics;
    struct problem_set *problem_set;
    struct component *component;
    char *server;

    char *kubeconfig, *service_account_dir; /* NULL if the token is never read again. */
    char *token;
    int64_t token_read_at;

    int64_t heard_at;            /* When the server last sent anything. */
    int64_t failing_since;       /* Or 0. */
    int64_t noted_at;            /* When the component last recorded a success. */
    struct dict probe_intervals; /* asker -> int64_t */
    struct timer probe_timer;

    struct hooks hooks;
    struct timer announcement;
    bool announced_outage;

    struct dict failures; /* reporter's id -> message, oldest first */
};

static void
refresh_token(struct kube *kube)
{
    struct kubernetes_settings settings = {kube->kubeconfig, kube->service_account_dir};
    struct kube_access access = {0};
    AUTO_FREE char *error = credentials_load(&settings, &access);
    if (error) {
        log_warn("%s; keeping the token that was read before", error);
    } else {
        xreplace(&kube->token, STEAL(access.token));
    }
    kube_access_clear(&access);
    kube->token_read_at = clock_now();
}

static struct lane *
add_lane(struct kube *kube, struct http *http)
{
    struct lane *lane = xmalloc(sizeof *lane);
    *lane = (struct lane){.kube = kube, .http = http};
    kube->lanes = xgrow(kube->lanes, kube->n_lanes, sizeof(void *));
    kube->lanes[kube->n_lanes++] = lane;
    return lane;
}

static struct http *
lane_with_room(struct kube *kube)
{
    for (size_t i = 0; i < kube->n_lanes; i++) {
        if (http_in_flight(kube->lanes[i]->http) < STREAMS_PER_LANE) {
            return kube->lanes[i]->http;
        }
    }
    return add_lane(kube, http_create_sibling(kube->lanes[0]->http))->http;
}

static void
send_on(struct kube *kube, struct http *lane, struct calls *calls, struct http_request request)
{
    if (kube->kubeconfig &&
        (!kube->token_read_at || clock_now() - kube->token_read_at >= TOKEN_LIFETIME)) {
        refresh_token(kube);
    }
    AUTO_STRLIST struct strlist headers = {0};
    strlist_add(&headers, "Accept: application/json");
    if (kube->token) {
        strlist_take(&headers, xasprintf("Authorization: Bearer %s", kube->token));
    }
    request.headers = &headers;
    http_send(lane, calls, &request);
}

void
kube_conn_send(struct kube *kube, struct calls *calls, struct http_request request)
{
    send_on(kube, lane_with_room(kube), calls, request);
}

static void
show_state(struct kube *kube)
{
    const struct dict_entry *oldest = dict_first(&kube->failures);
    if (oldest) {
        component_set(kube->component, COMPONENT_FAILING, "%s", (const char *) oldest->value);
    } else if (kube->heard_at) {
        component_set(kube->component, COMPONENT_OK, "%s", kube->server);
    }
    kube->noted_at = clock_now();
}

void
kube_conn_report(struct kube *kube, const char *id, const char *failure)
{
    if (failure || dict_has(&kube->failures, id) || !kube->noted_at) {
        free(failure ? dict_put(&kube->failures, id, xstrdup(failure))
                     : dict_remove(&kube->failures, id));
        show_state(kube);
    }
}

static void
set_failing_since(struct kube *kube, int64_t since)
{
    kube->failing_since = since;
    if (kube->announced_outage != (since != 0)) {
        timer_within(&kube->announcement, 0);
    }
}

void
kube_conn_heard(struct kube *kube)
{
    kube->heard_at = clock_now();
    set_failing_since(kube, 0);
    if (!dict_count(&kube->failures) && kube->heard_at - kube->noted_at >= SECONDS(1)) {
        show_state(kube);
    }
}

static int64_t
probe_interval(const struct kube *kube)
{
    int64_t interval = PROBE_AFTER;
    DICT_FOR_EACH (entry, &kube->probe_intervals) {
        interval = MIN(interval, *(const int64_t *) entry->value);
    }
    return interval;
}

static void
on_probe_reply(void *aux, const struct http_reply *reply)
{
    struct lane *lane = aux;
    struct kube *kube = lane->kube;
    if (!reply->timed_out) {
        kube_conn_replied(kube, reply);
    } else if (kube->heard_at < lane->probed_at) {
        AUTO_FREE char *failure = kube_conn_describe(kube, reply);
        set_failing_since(kube, kube->failing_since ? kube->failing_since : lane->probed_at);
        for (size_t i = 0; i < kube->n_lanes; i++) {
            http_reset(kube->lanes[i]->http, reply->error);
        }
        log_debug("%s; connecting afresh", failure);
    }

    size_t count = http_end_silent(lane->http, lane->probed_at, "its connection has gone silent");
    if (count) {
        log_info("%zu watches were on a connection that has gone silent; starting them again",
                 count);
        if (reply->timed_out) {
            http_reset(lane->http, reply->error);
        }
    }
    lane->probed_at = clock_now();
    timer_within(&kube->probe_timer, 0);
}

static void
probe(struct lane *lane)
{
    struct kube *kube = lane->kube;
    if (!calls_busy(&lane->probe)) {
        lane->probed_at = clock_now();
        timer_within(&kube->announcement, probe_interval(kube) + 1);
        send_on(
            kube, lane->http, &lane->probe,
            (struct http_request){
                .path = "/version", .timeout = PROBE_TIMEOUT, .done = on_probe_reply, .aux = lane});
    }
}

static void
on_probe_timer(void *aux)
{
    struct kube *kube = aux;
    int64_t now = clock_now(), interval = probe_interval(kube), next = now + interval;
    for (size_t i = 0; i < kube->n_lanes; i++) {
        /* The first lane also stands for the server as a whole, with or without streams. */
        struct lane *lane = kube->lanes[i];
        int64_t since = http_silent_since(lane->http);
        since = i ? since : MIN(since, kube->failing_since ? 0 : kube->heard_at);
        since = MAX(since, lane->probed_at);
        if (since <= now - interval) {
            probe(lane);
        } else if (since != NEVER) {
            next = MIN(next, since + interval);
        }
    }
    timer_set(&kube->probe_timer, next - now);
}

static void
announce(void *aux)
{
    struct kube *kube = aux;
    if (kube->announced_outage != (kube_outage(kube) > 0)) {
        kube->announced_outage = !kube->announced_outage;
        hooks_run(&kube->hooks, NULL);
    }
}

void
kube_conn_replied(struct kube *kube, const struct http_reply *reply)
{
    if (reply->status == 401) {
        kube->token_read_at = 0;
    }
    if (reply->status && reply->status != 401 && reply->status < 500) {
        /* A refusal shows that the server is alive, but is no success to record. */
        kube->heard_at = clock_now();
        set_failing_since(kube, 0);
    } else if (!kube->failing_since) {
        set_failing_since(kube, clock_now());
    }
    if (reply->status >= 200 && reply->status < 300) {
        kube_conn_heard(kube);
    } else if (reply->timed_out) {
        probe(kube->lanes[0]);
    }
}

int64_t
kube_outage(const struct kube *kube)
{
    int64_t now = clock_now();
    if (kube->failing_since) {
        return MAX(now - kube->failing_since, 1);
    }
    /* A probe that has only just left is not yet a sign of anything. */
    const struct lane *lane = kube->lanes[0];
    int64_t unanswered =
        calls_busy(&lane->probe) && kube->heard_at < lane->probed_at ? now - lane->probed_at : 0;
    return unanswered > probe_interval(kube) ? unanswered : 0;
}

void
kube_probe_every(struct kube *kube, const char *asker, int64_t interval)
{
    free(dict_remove(&kube->probe_intervals, asker));
    if (interval > 0) {
        int64_t *value = xmalloc(sizeof *value);
        *value = interval;
        dict_put(&kube->probe_intervals, asker, value);
        timer_within(&kube->probe_timer, interval);
    }
}

struct hooks *
kube_hooks(struct kube *kube)
{
    return &kube->hooks;
}

struct ev_loop *
kube_conn_loop(const struct kube *kube)
{
    return kube->loop;
}

struct metrics *
kube_conn_metrics(const struct kube *kube)
{
    return kube->metrics;
}

struct problem_set *
kube_conn_problem_set(const struct kube *kube)
{
    return kube->problem_set;
}

void
kube_set_problem_set(struct kube *kube, struct problem_set *problem_set)
{
    kube->problem_set = problem_set;
}

void
kube_conn_put_path(struct text *path, const struct kube_kind *kind, const char *ns,
                   const char *name)
{
    text_format(path, "/%s/%s", strchr(kind->api_version, '/') ? "apis" : "api", kind->api_version);
    if (!str_empty(ns)) {
        text_puts(path, "/namespaces/");
        text_put_url(path, ns);
    }
    text_format(path, "/%s", kind->plural);
    if (name) {
        text_putc(path, '/');
        text_put_url(path, name);
    }
}

char *
kube_conn_describe(const struct kube *kube, const struct http_reply *reply)
{
    if (!reply->status) {
        return xasprintf("API server %s: %s", kube->server, reply->error);
    }
    if (reply->status == 401) {
        return xasprintf("API server %s: 401 Unauthorized: it does not accept our %s", kube->server,
                         kube->token ? "token" : "credentials");
    }
    AUTO_JSON json_object *status = js_parse(reply->body, reply->length, NULL);
    AUTO_FREE char *body = xmemdup0(reply->body, MIN(reply->length, LONGEST_MESSAGE));
    const char *reason = js_string(status, "reason");
    return xasprintf("%d%s%s: %.*s", reply->status, reason ? " " : "", str_or(reason, ""),
                     LONGEST_MESSAGE,
                     str_or(js_string(status, "message"), str_or(str_trim(body), "no message")));
}

/* Go's clients never send these through a proxy; libcurl would. */
static bool
is_loopback(const char *url)
{
    const char *host = strstr(url, "://") + 3;
    return str_starts(host, "127.") || str_starts(host, "[::1]") || str_starts(host, "localhost:");
}

struct kube *
kube_create_with(struct ev_loop *loop, const struct kube_access *access)
{
    struct kube *kube = xcalloc(1, sizeof *kube);
    kube->loop = loop;
    struct http *first = http_create(loop, &(struct http_server){
                                               .url = access->server,
                                               .ca = {access->ca_file, access->ca_data},
                                               .cert = {access->cert_file, access->cert_data},
                                               .key = {access->key_file, access->key_data},
                                               .tls_server_name = access->tls_server_name,
                                               .insecure = access->insecure,
                                               .multiplex = true,
                                               .use_proxy = !is_loopback(access->server),
                                           });
    add_lane(kube, first);
    kube->server = xstrdup(access->server);
    kube->token = xstrdup_or_null(access->token);
    kube->token_read_at = clock_now();
    timer_init(&kube->probe_timer, loop, on_probe_timer, kube);
    timer_set(&kube->probe_timer, PROBE_AFTER);
    timer_init(&kube->announcement, loop, announce, kube);
    return kube;
}

struct kube *
kube_create(struct ev_loop *loop, const struct kubernetes_settings *settings, struct health *health,
            struct metrics *metrics, char **error)
{
    struct kube_access access = {0};
    *error = credentials_load(settings, &access);
    if (*error) {
        kube_access_clear(&access);
        return NULL;
    }

    struct kube *kube = kube_create_with(loop, &access);
    kube->metrics = metrics;
    kube->component = health_add(health, "kubernetes");
    kube->kubeconfig = xstrdup(settings->kubeconfig);
    kube->service_account_dir = xstrdup(settings->service_account_dir);
    kube_access_clear(&access);
    return kube;
}

void
kube_destroy(struct kube *kube)
{
    if (kube) {
        while (kube->n_lanes) {
            http_destroy(kube->lanes[--kube->n_lanes]->http);
            free(kube->lanes[kube->n_lanes]);
        }
        free(kube->lanes);
        timer_stop(&kube->probe_timer);
        timer_stop(&kube->announcement);
        dict_clear(&kube->probe_intervals, free);
        dict_clear(&kube->failures, free);
        free(kube->server);
        free(kube->kubeconfig);
        free(kube->service_account_dir);
        free(kube->token);
        free(kube);
    }
}
