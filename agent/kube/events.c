/* A problem's Event is named after a hash of the problem, and is looked for before it is made.  So
 * a restart writes nothing, and a Service that troubles every node gets one Event. */
#include "agent/kube/events.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <utlist.h>

#include "agent/kube/client.h"
#include "agent/runtime/clock.h"
#include "agent/runtime/problem-set.h"
#include "agent/runtime/timer.h"
#include "k8s/json/js.h"
#include "k8s/util/text.h"

#define MAX_BACKLOG 500
#define BURST 25
#define MS_PER_EVENT SECONDS(2)
#define MOST_TRIES 8
#define MAX_MESSAGE 1000
#define MAX_NAME_STEM 200

static const struct kube_kind kube_events = {"v1", "Event", "events"};

struct event {
    struct event *prev, *next;
    struct problems about; /* Holds one: the object and the message. */
    char *reason;          /* A Normal Event's is no problem's. */
    bool warning;
    bool standing; /* A problem in the set, which needs no Event once it has cleared. */
    int64_t time;
    char *name;
};

struct events {
    struct kube *kube;
    const struct problem_set *problem_set;
    const struct settings *settings;
    struct hook on_problem;
    struct timer timer;
    struct calls calls;

    struct event *backlog; /* Oldest first. */
    size_t n_backlog;
    struct event *current;

    int64_t paid_until; /* Each write moves this on; it may run a burst ahead of the clock. */
    struct backoff backoff;
    struct rng rng;
    bool complained;
};

static void
event_destroy(struct event *event)
{
    if (event) {
        problems_clear(&event->about);
        free(event->reason);
        free(event->name);
        free(event);
    }
}

static const char *
namespace_of(const struct event *event)
{
    return str_or(event->about.items->ref.ns, "default");
}

static char *
name_for(const struct event *event)
{
    const struct problem *about = event->about.items;
    uint64_t hash = hash_string(hash_string(HASH_BASIS, about->object), str_or(about->ref.uid, ""));
    hash = hash_string(hash_string(hash, event->reason), about->message);
    if (!event->warning) {
        hash = hash_bytes(hash, &event->time, sizeof event->time);
    }

    const char *stem = about->ref.name;
    size_t length = strnlen(stem, MAX_NAME_STEM);
    while (length > 1 && strchr(".-", stem[length - 1])) {
        length--;
    }
    return xasprintf("%.*s.%016" PRIx64, (int) length, stem, hash);
}

static json_object *
body_for(const struct event *event, const char *node)
{
    const struct problem *about = event->about.items;
    json_object *body = json_object_new_object();
    js_set_string(body, "apiVersion", kube_events.api_version);
    js_set_string(body, "kind", kube_events.kind);
    js_set_string(js_ensure_object(body, "metadata"), "name", event->name);

    json_object *object = js_ensure_object(body, "involvedObject");
    js_set_nonempty(object, "apiVersion", about->ref.api_version);
    js_set_nonempty(object, "kind", about->ref.kind);
    js_set_nonempty(object, "namespace", about->ref.ns);
    js_set_nonempty(object, "name", about->ref.name);
    js_set_nonempty(object, "uid", about->ref.uid);

    AUTO_FREE char *cut = xmemdup0(about->message, strnlen(about->message, MAX_MESSAGE));
    AUTO_TEXT struct text message = {0};
    text_put_printable(&message, cut);
    js_set_string(body, "type", event->warning ? "Warning" : "Normal");
    js_set_string(body, "reason", event->reason);
    js_set_string(body, "message", text_cstr(&message));

    AUTO_FREE char *time = scalar_format_time(event->time);
    js_set_string(body, "firstTimestamp", time);
    js_set_string(body, "lastTimestamp", time);
    js_set_int(body, "count", 1);
    js_set_string(js_ensure_object(body, "source"), "component", "meshlet");
    js_set_string(js_ensure_object(body, "source"), "host", node);
    return body;
}

static void
finish_current(struct events *events)
{
    event_destroy(STEAL(events->current));
    backoff_reset(&events->backoff);
    timer_set(&events->timer, 0);
}

/* Returns true if the failure may pass, and has then arranged another try or given up. */
static bool
retry_if_passing(struct events *events, const struct kube_reply *reply)
{
    if (reply->outcome != OUTCOME_RETRY || reply->status == 404) {
        return false;
    }
    if (events->backoff.failures >= MOST_TRIES && !kube_outage(events->kube)) {
        finish_current(events);
    } else {
        int64_t delay = backoff_next(&events->backoff, &events->rng, SECONDS(1), SECONDS(30));
        timer_set(&events->timer, MAX(delay, reply->retry_after));
    }
    return true;
}

static void
on_created(void *events_, const struct kube_reply *reply)
{
    struct events *events = events_;
    if (reply->error && retry_if_passing(events, reply)) {
        return;
    }

    /* Another node was first, or the namespace is going or gone. */
    bool harmless = !reply->error || reply->status == 409 || reply->status == 404 ||
                    strstr(reply->error, "being terminated");
    if (!harmless && !events->complained) {
        log_warn("cannot record Events, so problems show only here and in the status: %s",
                 reply->error);
        events->complained = true;
    }
    finish_current(events);
}

static bool
may_write(const struct settings *settings)
{
    return !settings->dry_run && settings->profiles.state != PROFILES_UNREAD;
}

static void
create_current(struct events *events)
{
    if (!may_write(events->settings)) {
        return;
    }
    int64_t now = clock_now();
    events->paid_until = MAX(events->paid_until, now) + MS_PER_EVENT;

    AUTO_JSON json_object *body = body_for(events->current, events->settings->node_name);
    struct kube_request request = {
        .method = "POST", .kind = &kube_events, .ns = namespace_of(events->current), .body = body};
    kube_send(events->kube, &events->calls, &request, on_created, events);
}

static void
on_looked_up(void *events_, const struct kube_reply *reply)
{
    struct events *events = events_;
    if (!reply->error) {
        finish_current(events);
    } else if (!retry_if_passing(events, reply)) {
        create_current(events);
    }
}

static struct event *
take_oldest(struct events *events)
{
    struct event *event = events->backlog;
    if (event) {
        DL_DELETE(events->backlog, event);
        events->n_backlog--;
    }
    return event;
}

static void
advance(void *events_)
{
    struct events *events = events_;
    if (calls_busy(&events->calls) || !may_write(events->settings)) {
        return;
    }
    int64_t wait = events->paid_until - (BURST - 1) * MS_PER_EVENT - clock_now();
    if (wait > 0) {
        timer_set(&events->timer, wait);
        return;
    }

    if (!events->current) {
        events->current = take_oldest(events);
    }
    const struct event *event = events->current;
    if (!event) {
        return;
    }
    if (!event->warning) {
        create_current(events);
    } else if (!event->standing || problem_set_has(events->problem_set, event->about.items)) {
        kube_get(events->kube, &events->calls, &kube_events, namespace_of(event), event->name,
                 on_looked_up, events);
    } else {
        finish_current(events);
    }
}

void
events_resume(struct events *events)
{
    if (!timer_is_set(&events->timer)) {
        timer_set(&events->timer, 0);
    }
}

/* Returns the Event, or NULL if the object has no name. */
static struct event *
enqueue(struct events *events, bool warning, struct object_ref ref, const char *reason,
        const char *message)
{
    if (str_empty(ref.name)) {
        return NULL;
    }
    if (events->n_backlog >= MAX_BACKLOG) {
        event_destroy(take_oldest(events));
    }

    struct event *event = xcalloc(1, sizeof *event);
    problems_file(&event->about, ref, reason_find(reason), "%s", message);
    event->reason = xstrdup(reason);
    event->warning = warning;
    event->time = clock_wall();
    event->name = name_for(event);
    DL_APPEND(events->backlog, event);
    events->n_backlog++;
    events_resume(events);
    return event;
}

static void
on_problem(void *events, const void *problem_)
{
    const struct problem *problem = problem_;
    struct event *event = enqueue(events, true, problem->ref, problem->reason, problem->message);
    if (event) {
        event->standing = true;
    }
}

void
events_warning(struct events *events, struct object_ref ref, enum reason reason,
               const char *message)
{
    if (!events->settings->dry_run) {
        enqueue(events, true, ref, reason_name(reason), message);
    }
}

void
events_normal(struct events *events, struct object_ref ref, const char *reason, const char *format,
              ...)
{
    va_list args;
    va_start(args, format);
    AUTO_FREE char *message = xvasprintf(format, args);
    va_end(args);

    if (!events->settings->dry_run) {
        enqueue(events, false, ref, reason, message);
    }
}

struct events *
events_create(struct ev_loop *loop, struct kube *kube, struct problem_set *problem_set,
              const struct settings *settings)
{
    struct events *events = xcalloc(1, sizeof *events);
    events->kube = kube;
    events->problem_set = problem_set;
    events->settings = settings;
    events->rng = clock_rng();
    timer_init(&events->timer, loop, advance, events);
    hook_add(&events->on_problem, problem_set_hooks(problem_set), on_problem, events);
    return events;
}

void
events_destroy(struct events *events)
{
    if (!events) {
        return;
    }
    hook_remove(&events->on_problem);
    calls_cancel(&events->calls);
    timer_stop(&events->timer);
    event_destroy(events->current);
    while (events->backlog) {
        event_destroy(take_oldest(events));
    }
    free(events);
}
