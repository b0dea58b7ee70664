#include "agent/kube/informer.h"

#include <stdlib.h>
#include <string.h>

#include "agent/kube/conn.h"
#include "agent/runtime/clock.h"
#include "agent/runtime/log.h"
#include "agent/runtime/problem-set.h"
#include "agent/runtime/timer.h"
#include "k8s/json/js.h"
#include "k8s/watch/kube-outcome.h"
#include "k8s/watch/reflector.h"

/* A watch's headers come at once.  Only its body may keep us waiting. */
#define HEADERS_TIMEOUT SECONDS(20)

#define ROUTINE_FAILURES 3
#define MOST_PROBLEMS_PER_NAMESPACE 10

struct informer {
    struct kube *kube;
    struct informer_spec spec; /* Without its strings. */
    char *id;
    char *path; /* Up to and including the selectors. */

    struct reflector reflector;
    struct calls calls;
    struct timer timer; /* The next request, or this one's headers being overdue. */

    /* The 403 or 404 that discovery is being asked about. */
    char *refusal;
    int refusal_status;

    enum freshness told;
    char *error;
    int error_status;
    bool state_changed;
};

static void
set_error(struct informer *informer, int status, char *error)
{
    informer->state_changed |= !str_eq(informer->error, error);
    informer->error_status = status;
    xreplace(&informer->error, error);
    if (!informer->spec.quiet) {
        kube_conn_report(informer->kube, informer->id, error);
    }
}

static void
file_unreadable(struct informer *informer)
{
    const struct kube_kind *kind = informer->spec.kind;
    AUTO_PROBLEMS struct problems problems = {0};
    struct dict namespaces = {0};
    DICT_FOR_EACH (entry, &informer->reflector.store.unreadable) {
        const char *slash = strchr(entry->key, '/');
        AUTO_FREE char *ns = slash ? xmemdup0(entry->key, (size_t) (slash - entry->key)) : NULL;
        dict_put(&namespaces, str_or(ns, ""), NULL);
        if (dict_find(&namespaces, str_or(ns, ""))->size++ >= MOST_PROBLEMS_PER_NAMESPACE) {
            continue;
        }
        bool over_budget = str_starts(entry->value, STORE_OVER_BUDGET);
        struct object_ref ref = {kind->api_version, kind->kind, ns,
                                 str_or(slash ? slash + 1 : entry->key, "unknown"), NULL};
        problems_file(&problems, ref, over_budget ? REASON_OVER_BUDGET : REASON_OBJECT_TOO_LARGE,
                      "meshlet cannot read this object, since %s; what was last known of it stays "
                      "in force",
                      (const char *) entry->value);
    }
    dict_clear(&namespaces, NULL);
    struct problem_set *set = kube_conn_problem_set(informer->kube);
    if (set) {
        problem_set_set(set, "kubernetes", informer->id, &problems);
    }
}

static void
announce(struct informer *informer)
{
    if (informer->reflector.store.unreadable_changed) {
        informer->reflector.store.unreadable_changed = false;
        informer->state_changed = true;
        file_unreadable(informer);
    }
    informer->state_changed |= informer->told != informer_freshness(informer);
    informer->told = informer_freshness(informer);
    if (informer->state_changed && informer->spec.state_changed) {
        informer->state_changed = false;
        informer->spec.state_changed(informer->spec.aux);
    }
}

static const char *
restart_reason(int status)
{
    return status == 200 ? "ended" : status == 410 ? "expired" : status ? "refused" : "broken";
}

static void
note_failure(struct informer *informer, const struct http_reply *reply, struct reflector_end end,
             bool was_list)
{
    AUTO_FREE char *cause =
        end.fault ? xstrdup(end.fault) : kube_conn_describe(informer->kube, reply);
    const char *verb = was_list ? "list" : "watch";
    log_debug("%s of %s ended: %s", verb, informer->spec.kind->plural, cause);

    /* In a healthy cluster versions expire, streams break, a cache that is still filling answers
     * 429, and discovery lags behind a CRD. The next request tells more. */
    const struct watch *watch = &informer->reflector.watch;
    bool routine = end.status == 410 || end.status == 429 ||
                   (end.status == 404 && informer->spec.optional) ||
                   (!was_list && watch->connected && !end.fault);
    if (routine && watch_failures(watch) <= ROUTINE_FAILURES) {
        return;
    }

    /* What is wrong with the server is the same for every kind, and is said once. */
    bool about_server = !end.fault && (reply->status == 0 || reply->status == 401);
    set_error(informer, end.status,
              about_server
                  ? STEAL(cause)
                  : xasprintf("cannot %s %s: %s", verb, informer->spec.kind->plural, cause));
}

/* 'unserved' means that discovery has confirmed it. */
static void
finish(struct informer *informer, const struct http_reply *reply, bool unserved)
{
    struct reflector *reflector = &informer->reflector;
    bool was_list = reflector->watch.listing;
    struct reflector_end end =
        reflector_finish(reflector, clock_now(), reply->status, reply->retry_after);
    if (!was_list) {
        metrics_count_watch_restart(kube_conn_metrics(informer->kube), informer->spec.kind->kind,
                                    restart_reason(end.status));
    }

    if (unserved) {
        informer->state_changed |= !informer_missing(informer);
        reflector_empty(reflector);
        set_error(informer, 0, NULL);
    } else if (end.status != 200) {
        note_failure(informer, reply, end, was_list);
    } else if (was_list && !reflector->watch.listing) {
        informer->reflector.watch.brief = !reply->multiplexed;
        informer->state_changed = true;
        set_error(informer, 0, NULL);
    }
    timer_set(&informer->timer, end.delay);
    announce(informer);
}

static void
end_discovery(struct informer *informer, bool unserved)
{
    AUTO_FREE char *refusal = STEAL(informer->refusal);
    struct http_reply reply = {.status = unserved ? 404 : informer->refusal_status,
                               .body = refusal,
                               .length = strlen(refusal)};
    finish(informer, &reply, unserved);
}

static void
on_groups(void *aux, const struct http_reply *reply)
{
    struct informer *informer = aux;
    kube_conn_replied(informer->kube, reply);
    AUTO_JSON json_object *body =
        reply->status == 200 ? js_parse(reply->body, reply->length, NULL) : NULL;
    bool unserved = js_is(body, "kind", "APIGroupList");
    JS_FOR_EACH (group, js_array(body, "groups")) {
        unserved &=
            !js_find(js_array(group, "versions"), "groupVersion", informer->spec.kind->api_version);
    }
    end_discovery(informer, unserved);
}

static void
on_resources(void *aux, const struct http_reply *reply)
{
    struct informer *informer = aux;
    kube_conn_replied(informer->kube, reply);
    if (reply->status == 404 && !informer_missing(informer)) {
        /* Whatever gave the first 404 may have given this one, so it takes an answer that says so.
         */
        kube_conn_send(informer->kube, &informer->calls,
                       (struct http_request){.path = "/apis", .done = on_groups, .aux = informer});
        return;
    }
    AUTO_JSON json_object *body = js_parse(reply->body, reply->length, NULL);
    json_object *resources = reply->status == 200 ? js_array(body, "resources") : NULL;
    bool served = js_find(resources, "name", informer->spec.kind->plural) != NULL;
    if (served && informer_missing(informer)) {
        reflector_forget(&informer->reflector);
    }
    end_discovery(informer, resources ? !served : informer_missing(informer));
}

/* A 404 for a list may come from a proxy, or from a server that is starting.  And the server checks
 * rights before it looks for the kind, so a 403 may hide a 404.  Anybody may read discovery. */
static void
on_reply(void *aux, const struct http_reply *reply)
{
    struct informer *informer = aux;
    kube_conn_replied(informer->kube, reply);
    bool in_doubt = informer->spec.optional && informer->reflector.watch.listing &&
                    (reply->status == 403 || reply->status == 404);
    /* What was not served stays so until the server says otherwise. */
    bool as_before = informer_missing(informer) && reply->status != 200 && reply->status != 403;
    if (!in_doubt || as_before) {
        finish(informer, reply, as_before);
        return;
    }

    AUTO_FREE char *path = xasprintf("/apis/%s", informer->spec.kind->api_version);
    informer->refusal = xstrdup(reply->body);
    informer->refusal_status = reply->status;
    timer_stop(&informer->timer);
    kube_conn_send(informer->kube, &informer->calls,
                   (struct http_request){.path = path, .done = on_resources, .aux = informer});
}

static void
on_bytes(void *aux, const char *bytes, size_t length)
{
    struct informer *informer = aux;
    kube_conn_heard(informer->kube);
    timer_stop(&informer->timer);

    /* Ending a watch early is what brings a list about, and at a bounded rate. */
    struct reflector *reflector = &informer->reflector;
    if (!reflector_feed(reflector, bytes, length) ||
        (reflector->store.has_room && !reflector->watch.listing &&
         reflector->watch.audit_at == NEVER)) {
        calls_cancel(&informer->calls);
        finish(informer, &(struct http_reply){.status = 200}, false);
        return;
    }
    if (informer->error && !informer->reflector.watch.listing) {
        set_error(informer, 0, NULL);
    }
    announce(informer);
}

static void
on_timer(void *aux)
{
    struct informer *informer = aux;
    if (calls_busy(&informer->calls)) {
        calls_cancel(&informer->calls);
        on_reply(informer,
                 &(struct http_reply){.error = "no answer to a watch", .timed_out = true});
        return;
    }

    AUTO_TEXT struct text path = {0};
    text_puts(&path, informer->path);
    int64_t timeout = reflector_request(&informer->reflector, clock_now(), &path);
    kube_conn_send(informer->kube, &informer->calls,
                   (struct http_request){.path = path.data,
                                         .timeout = timeout,
                                         .receive = on_bytes,
                                         .done = on_reply,
                                         .aux = informer});
    if (!informer->reflector.watch.listing) {
        timer_set(&informer->timer, HEADERS_TIMEOUT);
    }
}

static void
on_change(void *aux, const char *key, const void *old, const void *now)
{
    const struct informer *informer = aux;
    if (informer->spec.changed) {
        informer->spec.changed(informer->spec.aux, key, old, now);
    }
}

static bool
keep_object(void *aux, json_object *object)
{
    const struct informer *informer = aux;
    return !informer->spec.keep || informer->spec.keep(informer->spec.aux, object);
}

static void
put_parameter(struct text *path, const char *name, const char *value)
{
    if (!str_empty(value)) {
        text_format(path, "%s=", name);
        text_put_url(path, value);
        text_putc(path, '&');
    }
}

static char *
build_path(const struct informer_spec *spec)
{
    AUTO_TEXT struct text fields = {0};
    text_puts(&fields, spec->field_selector);
    if (spec->name) {
        text_puts(&fields, fields.length ? "," : "");
        informer_put_field(&fields, "metadata.name", spec->name);
    }

    struct text path = {0};
    kube_conn_put_path(&path, spec->kind, spec->ns, NULL);
    text_putc(&path, '?');
    put_parameter(&path, "fieldSelector", fields.data);
    put_parameter(&path, "labelSelector", spec->label_selector);
    return text_steal(&path);
}

void
informer_put_field(struct text *selector, const char *field, const char *value)
{
    text_format(selector, "%s=", field);
    for (const char *p = value; *p; p++) {
        if (strchr("\\,=", *p)) {
            text_putc(selector, '\\');
        }
        text_putc(selector, *p);
    }
}

struct informer *
informer_create(struct kube *kube, const struct informer_spec *spec)
{
    struct informer *informer = xcalloc(1, sizeof *informer);
    informer->kube = kube;
    informer->spec = *spec;
    informer->id = xasprintf("%p", (void *) informer);
    informer->path = build_path(spec);

    struct reflector *reflector = &informer->reflector;
    reflector->api_version = spec->kind->api_version;
    reflector->kind = spec->kind->kind;
    reflector->store.view = spec->view ? spec->view : &json_view;
    reflector->store.changed = on_change;
    reflector->store.keep = keep_object;
    reflector->store.aux = informer;
    reflector->store.budget = spec->budget ? spec->budget : INFORMER_BUDGET;
    watch_init(&reflector->watch, spec->consistent, clock_rng());

    timer_init(&informer->timer, kube_conn_loop(kube), on_timer, informer);
    timer_set(&informer->timer, 0);
    return informer;
}

void
informer_destroy(struct informer *informer)
{
    if (informer) {
        calls_cancel(&informer->calls);
        timer_stop(&informer->timer);
        reflector_clear(&informer->reflector);
        file_unreadable(informer);
        set_error(informer, 0, NULL);
        free(informer->refusal);
        free(informer->id);
        free(informer->path);
        free(informer);
    }
}

void
informer_retry(struct informer *informer)
{
    if (informer->error && !informer->error_status && !calls_busy(&informer->calls)) {
        timer_set(&informer->timer, 0);
    }
}

enum freshness
informer_freshness(const struct informer *informer)
{
    return informer->reflector.freshness;
}

void
informer_add_state(const struct informer *informer, struct cache_state *state)
{
    state->freshness = MIN(state->freshness, informer_freshness(informer));
    bool unreachable = !informer->error_status || informer->error_status == 401;
    if (informer->error && (!state->error || (state->unreachable && !unreachable))) {
        state->error = informer->error;
        state->unreachable = unreachable;
        state->outcome = informer_outcome(informer);
    }
}

bool
informer_listed(const struct informer *informer)
{
    return informer_freshness(informer) != FRESHNESS_UNKNOWN && !informer_missing(informer);
}

bool
informer_listing(const struct informer *informer)
{
    return informer->reflector.stream != NULL;
}

bool
informer_missing(const struct informer *informer)
{
    return informer->reflector.unserved;
}

const char *
informer_error(const struct informer *informer)
{
    return informer->error;
}

enum outcome
informer_outcome(const struct informer *informer)
{
    return informer->error ? kube_outcome(informer->error_status, NULL, NULL) : OUTCOME_OK;
}

const void *
informer_get(const struct informer *informer, const char *ns, const char *name)
{
    AUTO_FREE char *key = object_key(ns, name);
    return dict_get(informer_objects(informer), key);
}

const struct dict *
informer_objects(const struct informer *informer)
{
    return &informer->reflector.store.objects;
}

const struct dict *
informer_unreadable(const struct informer *informer)
{
    return &informer->reflector.store.unreadable;
}

bool
informer_doubts(const struct informer *informer, const char *ns, const char *name)
{
    return store_doubts(&informer->reflector.store, ns, name);
}
