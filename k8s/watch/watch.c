#include "k8s/watch/watch.h"

#include <inttypes.h>
#include <stdlib.h>

#include "k8s/util/scalar.h"

#define PAGE_SIZE "500"
#define LIST_TIMEOUT SECONDS(60)

/* How long past its own timeoutSeconds the server may take to end a stream. */
#define STREAM_GRACE SECONDS(30)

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
    *watch = (struct watch){.rng = rng, .consistent = consistent, .listing = true};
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

    int64_t seconds = rng_between(&watch->rng, 300, 600);
    text_format(query, "watch=true&allowWatchBookmarks=true&timeoutSeconds=%" PRId64, seconds);
    text_puts(query, "&resourceVersion=");
    text_put_url(query, watch->version);
    return SECONDS(seconds) + STREAM_GRACE;
}

void
watch_connected(struct watch *watch)
{
    watch->connected = true;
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
}

int64_t
watch_ended(struct watch *watch, int64_t now)
{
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
        /* A server that was down may come back with another history, and would keep a watch from
         * our version waiting in silence.  So only a stream that merely broke is resumed. */
        bool was_down = status == 0 && !watch->connected;
        watch->listing = version_unusable || was_down || status == 404;
    }

    int64_t delay = next_wait(watch, status);
    return MAX(delay, retry_after ? retry_after + rng_between(&watch->rng, 0, RETRY_FIRST) : 0);
}
