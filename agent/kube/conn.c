/* A watch may be quiet for minutes, so silence does not show that its connection has died, and
 * libcurl sends no HTTP/2 pings.  After some silence we ask for /version instead.  If that goes
 * unanswered, every connection is dropped, and the watches start again on new ones. */
#include "agent/kube/conn.h"

#include <stdlib.h>
#include <string.h>

#include "agent/kube/credentials.h"
#include "agent/kube/informer.h"
#include "agent/runtime/clock.h"
#include "agent/runtime/log.h"
#include "k8s/json/js.h"

#define PROBE_AFTER SECONDS(25)
#define PROBE_TIMEOUT SECONDS(10)
/* Past the server's limit of streams, commonly 100, libcurl would open a connection for each
 * further one at once.  It also visits every stream of a connection whenever one of them has data.
 */
#define STREAMS_PER_LANE 32

#define TOKEN_LIFETIME SECONDS(60)
#define LONGEST_MESSAGE 400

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

static void
add_lane(struct kube *kube, struct http *http)
{
    kube->lanes = xgrow(kube->lanes, kube->n_lanes, sizeof(void *));
    kube->lanes[kube->n_lanes++] = http;
}

static struct http *
lane_with_room(struct kube *kube)
{
    for (size_t i = 0; i < kube->n_lanes; i++) {
        if (http_in_flight(kube->lanes[i]) < STREAMS_PER_LANE) {
            return kube->lanes[i];
        }
    }
    add_lane(kube, http_create_sibling(kube->lanes[0]));
    return kube->lanes[kube->n_lanes - 1];
}

static void
send_on(struct kube *kube, struct http *lane, struct calls *calls, struct http_request request)
{
    if (!kube->token_read_at || clock_now() - kube->token_read_at >= TOKEN_LIFETIME) {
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

void
kube_conn_heard(struct kube *kube)
{
    kube->heard_at = clock_now();
    kube->failing_since = kube->probe_sent_at = 0;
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
    struct kube *kube = aux;
    if (reply->timed_out && kube->probe_sent_at) {
        AUTO_FREE char *failure = kube_conn_describe(kube, reply);
        kube->failing_since = kube->failing_since ? kube->failing_since : kube->probe_sent_at;
        for (size_t i = 0; i < kube->n_lanes; i++) {
            http_reset(kube->lanes[i], reply->error);
        }
        log_debug("%s; connecting afresh", failure);
    } else if (!reply->timed_out) {
        kube_conn_replied(kube, reply);
    }
    kube->probe_sent_at = 0;
    timer_set(&kube->probe_timer, probe_interval(kube));
}

static void
probe(struct kube *kube)
{
    if (!calls_busy(&kube->probe)) {
        kube->probe_sent_at = clock_now();
        send_on(
            kube, kube->lanes[0], &kube->probe,
            (struct http_request){
                .path = "/version", .timeout = PROBE_TIMEOUT, .done = on_probe_reply, .aux = kube});
    }
}

static void
on_probe_timer(void *aux)
{
    struct kube *kube = aux;
    int64_t wait = kube->heard_at + probe_interval(kube) - clock_now();
    if (wait > 0 && !kube->failing_since) {
        timer_set(&kube->probe_timer, wait);
    } else {
        probe(kube);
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
        kube->failing_since = kube->probe_sent_at = 0;
    } else if (!kube->failing_since) {
        kube->failing_since = clock_now();
    }
    if (reply->status >= 200 && reply->status < 300) {
        kube_conn_heard(kube);
    } else if (reply->timed_out) {
        probe(kube);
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
    int64_t unanswered = kube->probe_sent_at ? now - kube->probe_sent_at : 0;
    return unanswered > probe_interval(kube) ? unanswered : 0;
}

void
kube_probe_every(struct kube *kube, const char *job, int64_t interval)
{
    free(dict_remove(&kube->probe_intervals, job));
    if (interval > 0) {
        int64_t *value = xmalloc(sizeof *value);
        *value = interval;
        dict_put(&kube->probe_intervals, job, value);
        timer_within(&kube->probe_timer, interval);
    }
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
kube_create(struct ev_loop *loop, const struct kubernetes_settings *settings, struct health *health,
            struct metrics *metrics, char **error)
{
    struct kube_access access = {0};
    *error = credentials_load(settings, &access);
    if (*error) {
        kube_access_clear(&access);
        return NULL;
    }

    struct kube *kube = xcalloc(1, sizeof *kube);
    kube->loop = loop;
    struct http *first = http_create(loop, &(struct http_server){
                                               .url = access.server,
                                               .ca = {access.ca_file, access.ca_data},
                                               .cert = {access.cert_file, access.cert_data},
                                               .key = {access.key_file, access.key_data},
                                               .tls_server_name = access.tls_server_name,
                                               .insecure = access.insecure,
                                               .multiplex = true,
                                               .use_proxy = !is_loopback(access.server),
                                           });
    add_lane(kube, first);
    kube->metrics = metrics;
    kube->component = health_add(health, "kubernetes");
    kube->server = STEAL(access.server);
    kube->kubeconfig = xstrdup(settings->kubeconfig);
    kube->service_account_dir = xstrdup(settings->service_account_dir);
    kube->token = STEAL(access.token);
    kube->token_read_at = clock_now();
    timer_init(&kube->probe_timer, loop, on_probe_timer, kube);
    timer_set(&kube->probe_timer, PROBE_AFTER);
    kube_access_clear(&access);
    return kube;
}

void
kube_destroy(struct kube *kube)
{
    if (kube) {
        while (kube->n_lanes) {
            http_destroy(kube->lanes[--kube->n_lanes]);
        }
        free(kube->lanes);
        timer_stop(&kube->probe_timer);
        dict_clear(&kube->probe_intervals, free);
        dict_clear(&kube->failures, free);
        free(kube->server);
        free(kube->kubeconfig);
        free(kube->service_account_dir);
        free(kube->token);
        free(kube);
    }
}
