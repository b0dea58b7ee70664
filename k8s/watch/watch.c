#include "k8s/watch/watch.h"

#include <inttypes.h>
#include <stdlib.h>

#include "k8s/util/scalar.h"

#define PAGE_SIZE "500"
#define LIST_TIMEOUT SECONDS(60)

/* How long past its own timeoutSeconds the server may take to end a stream. */
#define STREAM_GRACE SECONDS(30)
#define SHORT_STREAM_GRACE SECONDS(10)

#define BRIEF_STREAM_SECONDS 25

/* A stream that ends before its time is resumed at once, but perhaps from a server whose etcd was
 * restored meanwhile, and which would keep a watch from our version waiting in silence.  So a list
 * follows, late enough to spread a fleet's lists out. */
#define AUDIT_EARLIEST SECONDS(15)
#define AUDIT_LATEST SECONDS(35)

/* A stream that lasted this long was working, even if it had nothing to say. */
#define GOOD_STREAM SECONDS(1)

#define RETRY_FIRST 500
#define RETRY_UNREACHABLE SECONDS(10)
#define RETRY_OVERLOADED SECONDS(30)

/* Every node asks for a CRD that a cluster may never get, so after some minutes it asks seldom. */
#define RETRY_NOT_SERVED SECONDS(60)
#define PATIENT_AFTER_FAILURES 40

void
watch_init(struct watch *watch, bool consistent, struct rng rng)
{
    *watch =
        (struct watch){.rng = rng, .consistent = consistent, .listing = true, .audit_at = NEVER};
}

void
watch_clear(struct watch *watch)
{
    xreplace(&watch->version, NULL);
    xreplace(&watch->page, NULL);
}

static void
put_list_query(const struct watch *watch, struct text *query)
{
    if (watch->page) {
        text_puts(query, "limit=" PAGE_SIZE "&continue=");
        text_put_url(query, watch->page);
    } else if (watch->consistent || watch->from_etcd) {
        text_puts(query, "limit=" PAGE_SIZE);
    } else if (!watch->version) {
        text_puts(query, "limit=" PAGE_SIZE "&resourceVersion=0");
    } else {
        /* No limit: with one, older servers pass their cache by and read etcd. */
        text_puts(query, "resourceVersionMatch=NotOlderThan&resourceVersion=");
        text_put_url(query, watch->version);
    }
}

int64_t
watch_request(struct watch *watch, int64_t now, struct text *query)
{
    watch->connected = watch->progressed = false;
    watch->sent_at = now;
    if (watch->listing) {
        put_list_query(watch, query);
        return LIST_TIMEOUT;
    }

    int64_t seconds = watch->brief ? BRIEF_STREAM_SECONDS : rng_between(&watch->rng, 300, 600);
    if (watch->audit_at != NEVER) {
        seconds = MIN(seconds, MAX(watch->audit_at - now, 0) / 1000 + 1);
    }
    watch->asked_for = SECONDS(seconds);
    text_format(query, "watch=true&allowWatchBookmarks=true&timeoutSeconds=%" PRId64, seconds);
    text_puts(query, "&resourceVersion=");
    text_put_url(query, watch->version);
    return watch->asked_for +
           (watch->asked_for > AUDIT_LATEST + SECONDS(1) ? STREAM_GRACE : SHORT_STREAM_GRACE);
}

void
watch_connected(struct watch *watch)
{
    watch->connected = true;
}

unsigned
watch_failures(const struct watch *watch)
{
    return watch->backoff.failures + watch->overload.failures;
}

void
watch_advanced(struct watch *watch, const char *version)
{
    if (!str_empty(version)) {
        xreplace(&watch->version, xstrdup(version));
        watch->progressed = true;
    }
}

int64_t
watch_listed(struct watch *watch, const char *version, const char *page)
{
    xreplace(&watch->page, xstrdup_or_null(str_or(page, NULL)));
    if (!watch->page) {
        watch_advanced(watch, version);
        watch->listing = watch->from_etcd = false;
        watch->audit_at = NEVER;
    }
    return 0;
}

/* Only a working stream ends a backoff.  A list does not, or a watch that is always refused would
 * have us listing in a loop. */
static bool
stream_was_good(const struct watch *watch, int64_t now)
{
    return !watch->listing && watch->connected &&
           (watch->progressed || now - watch->sent_at >= GOOD_STREAM);
}

static void
end_backoff(struct watch *watch)
{
    backoff_reset(&watch->backoff);
    backoff_reset(&watch->overload);
    backoff_reset(&watch->denial);
}

static void
doubt_history(struct watch *watch, int64_t now)
{
    if (watch->audit_at == NEVER) {
        watch->audit_at = now + rng_between(&watch->rng, AUDIT_EARLIEST, AUDIT_LATEST);
    }
}

int64_t
watch_ended(struct watch *watch, int64_t now)
{
    if (now - watch->sent_at < watch->asked_for - SECONDS(1)) {
        doubt_history(watch, now);
    }
    watch->listing = now >= watch->audit_at;
    if (stream_was_good(watch, now)) {
        end_backoff(watch);
        return 0;
    }
    return backoff_next(&watch->backoff, &watch->rng, RETRY_FIRST, RETRY_UNREACHABLE);
}

static int64_t
next_wait(struct watch *watch, int status)
{
    if (status == 429 || status >= 500) {
        return backoff_next(&watch->overload, &watch->rng, RETRY_FIRST, RETRY_OVERLOADED);
    }
    if (status == 403) {
        return backoff_next(&watch->denial, &watch->rng, RETRY_FIRST, RETRY_UNREACHABLE);
    }
    bool not_served = status == 404 && watch->backoff.failures >= PATIENT_AFTER_FAILURES;
    return backoff_next(&watch->backoff, &watch->rng, RETRY_FIRST,
                        not_served ? RETRY_NOT_SERVED : RETRY_UNREACHABLE);
}

int64_t
watch_failed(struct watch *watch, int64_t now, int status, int64_t retry_after)
{
    if (stream_was_good(watch, now)) {
        end_backoff(watch);
    }

    /* 504 is how a server says that our version is from its future, as after an etcd restore. */
    bool version_unusable = status == 410 || status == 504;
    if (watch->listing) {
        watch->from_etcd |= version_unusable && watch->version && !watch->page;
        xreplace(&watch->page, NULL);
    } else {
        /* A server that was seen to be down is the likeliest to come back with another history. */
        bool was_down = status == 0 && !watch->connected;
        doubt_history(watch, now);
        watch->listing = version_unusable || was_down || status == 404 || now >= watch->audit_at;
    }

    int64_t delay = next_wait(watch, status);
    return MAX(delay, retry_after ? retry_after + rng_between(&watch->rng, 0, RETRY_FIRST) : 0);
}
