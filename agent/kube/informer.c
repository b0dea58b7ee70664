#include "agent/kube/informer.h"

#include <stdlib.h>
#include <string.h>

#include "agent/kube/conn.h"
#include "agent/runtime/clock.h"
#include "agent/runtime/log.h"
#include "agent/runtime/problem-set.h"
#include "k8s/json/js.h"
#include "k8s/watch/reflector.h"

/* A watch's headers come at once.  Only its body may keep us waiting. */
#define HEADERS_TIMEOUT SECONDS(20)

struct informer {
    struct kube *kube;
    struct informer_spec spec; /* Without its strings. */
    char *id;
    char *path; /* Up to and including the selectors. */

    struct reflector reflector;
    struct calls calls;
    struct timer timer; /* The next request, or this one's headers being overdue. */

    bool missing;
    char *refusal; /* The body of the 403 that discovery is being asked about. */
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
    DICT_FOR_EACH (entry, &informer->reflector.store.unreadable) {
        const char *slash = strchr(entry->key, '/');
        AUTO_FREE char *ns = slash ? xmemdup0(entry->key, (size_t) (slash - entry->key)) : NULL;
        struct object_ref ref = {kind->api_version, kind->kind, ns,
                                 slash ? slash + 1 : str_or(entry->key, "unknown"), NULL};
        problems_add(&problems, ref, "ObjectTooLarge",
                     "meshlet cannot read this object, since %s; what was last known of it stays "
                     "in force",
                     (const char *) entry->value);
    }
    if (informer->kube->problem_set) {
        problem_set_set(informer->kube->problem_set, "kubernetes", informer->id, &problems);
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

    /* In a healthy cluster versions expire, streams break, and a cache that is still filling
     * answers 429.  The next request tells more. */
    const struct watch *watch = &informer->reflector.watch;
    bool routine =
        end.status == 410 || end.status == 429 || (!was_list && watch->connected && !end.fault);
    if (routine && watch->backoff.failures <= 2) {
        return;
    }

    /* What is wrong with the server is the same for every kind, and is said once. */
    bool about_server = !end.fault && (reply->status == 0 || reply->status == 401);
    set_error(informer, end.status,
              about_server
                  ? STEAL(cause)
                  : xasprintf("cannot %s %s: %s", verb, informer->spec.kind->plural, cause));
}

static void
finish(struct informer *informer, const struct http_reply *reply)
{
    struct reflector *reflector = &informer->reflector;
    bool was_list = reflector->watch.listing;
    struct reflector_end end =
        reflector_finish(reflector, clock_now(), reply->status, reply->retry_after);
    if (!was_list) {
        metrics_count_watch_restart(informer->kube->metrics, informer->spec.kind->kind,
                                    restart_reason(end.status));
    }

    if (end.status == 404 && informer->spec.optional) {
        if (was_list) {
            reflector_empty(reflector);
            informer->state_changed |= !informer->missing;
            informer->missing = true;
            set_error(informer, 0, NULL);
        }
    } else if (end.status != 200) {
        note_failure(informer, reply, end, was_list);
    } else if (was_list && !reflector->watch.listing) {
        informer->missing = false;
        informer->state_changed = true;
        set_error(informer, 0, NULL);
    }
    timer_set(&informer->timer, end.delay);
    announce(informer);
}

static void
on_discovery(void *aux, const struct http_reply *reply)
{
    struct informer *informer = aux;
    kube_conn_replied(informer->kube, reply);
    AUTO_JSON json_object *body = js_parse(reply->body, reply->length, NULL);
    json_object *resources = reply->status == 200 ? js_array(body, "resources") : NULL;
    bool absent =
        resources ? !js_find(resources, "name", informer->spec.kind->plural) : reply->status == 404;
    AUTO_FREE char *refusal = STEAL(informer->refusal);
    finish(informer, &(struct http_reply){
                         .status = absent ? 404 : 403, .body = refusal, .length = strlen(refusal)});
}

static void
on_reply(void *aux, const struct http_reply *reply)
{
    struct informer *informer = aux;
    kube_conn_replied(informer->kube, reply);
    if (reply->status != 403 || !informer->spec.optional || informer_listed(informer)) {
        finish(informer, reply);
        return;
    }

    /* The server checks rights before it looks for the kind, so a 403 hides a 404.  Nobody should
     * need rights to a kind that is not there, and anybody may read discovery. */
    AUTO_FREE char *path = xasprintf("/apis/%s", informer->spec.kind->api_version);
    informer->refusal = xstrdup(reply->body);
    timer_stop(&informer->timer);
    kube_conn_send(informer->kube, &informer->calls,
                   (struct http_request){.path = path, .done = on_discovery, .aux = informer});
}

static void
on_bytes(void *aux, const char *bytes, size_t length)
{
    struct informer *informer = aux;
    kube_conn_heard(informer->kube);
    timer_stop(&informer->timer);

    if (!reflector_feed(&informer->reflector, bytes, length)) {
        calls_cancel(&informer->calls);
        finish(informer, &(struct http_reply){.status = 200});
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
    informer->id = xasprintf("%lu", kube->next_id++);
    informer->path = build_path(spec);

    struct reflector *reflector = &informer->reflector;
    reflector->api_version = spec->kind->api_version;
    reflector->kind = spec->kind->kind;
    reflector->store.view = spec->view ? spec->view : &json_view;
    reflector->store.changed = on_change;
    reflector->store.keep = keep_object;
    reflector->store.aux = informer;
    watch_init(&reflector->watch, spec->consistent, clock_rng());

    timer_init(&informer->timer, kube->loop, on_timer, informer);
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

bool
informer_listed(const struct informer *informer)
{
    return informer->reflector.listed;
}

bool
informer_listing(const struct informer *informer)
{
    return informer->reflector.stream != NULL;
}

bool
informer_missing(const struct informer *informer)
{
    return informer->missing;
}

const char *
informer_error(const struct informer *informer)
{
    return informer->error;
}

int
informer_error_status(const struct informer *informer)
{
    return informer->error_status;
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
