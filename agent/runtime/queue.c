#include "agent/runtime/queue.h"

#include <stdlib.h>
#include <utlist.h>

#include "agent/runtime/clock.h"
#include "agent/runtime/timer.h"
#include "k8s/util/dict.h"
#include "k8s/util/mem.h"
#include "k8s/util/text.h"

/* A burst of keys gives the loop back this often, so that new events can overtake it. */
#define SLICE_US 1000

#define MOST_ASIDE 256

#define RETRY_FIRST 100
#define RETRY_MOST SECONDS(5)
#define REFUSED_FIRST SECONDS(2)
#define REFUSED_MOST SECONDS(30)

struct work_queue {
    struct ev_loop *loop;
    struct metrics *metrics;
    struct rng rng;
    bool dry_run;
    size_t pending;
};

struct entry {
    struct work_item item;
    struct worker *worker;
    enum {
        WAITING,
        RUNNING,
        BACKING_OFF,
        REFUSED
    } state;
    bool urgent;
    bool aside;
    bool again;   /* Asked for while running... */
    bool changed; /* ...and not only by worker_revisit(). */
    struct entry *prev, *next;

    int64_t asked_at;  /* The oldest request that no turn has taken up, in us; or 0. */
    int64_t served_at; /* The oldest that this turn serves; or 0. */

    struct backoff backoff;
    struct timer retry;
    enum outcome outcome;
    char *error;
};

struct worker {
    struct work_queue *queue;
    struct worker_spec spec;
    struct dict entries;
    struct entry *urgent, *bulk; /* Those that are WAITING. */
    size_t running, aside, pending;
    struct dict failed; /* Those with an error, by key, oldest first. */
    bool owes_drained, owes_errors;
    struct timer pump;
};

struct work_queue *
work_queue_create(struct ev_loop *loop, struct metrics *metrics)
{
    struct work_queue *queue = xmalloc(sizeof *queue);
    *queue = (struct work_queue){.loop = loop, .metrics = metrics, .rng = clock_rng()};
    return queue;
}

void
work_queue_destroy(struct work_queue *queue)
{
    free(queue);
}

void
work_queue_set_dry_run(struct work_queue *queue, bool dry_run)
{
    queue->dry_run = dry_run;
}

size_t
work_queue_pending(const struct work_queue *queue)
{
    return queue->pending;
}

static struct entry **
line_of(struct entry *entry)
{
    return entry->urgent ? &entry->worker->urgent : &entry->worker->bulk;
}

static void
end_turn(struct entry *entry)
{
    calls_cancel(&entry->item.calls);
    if (entry->item.release) {
        entry->item.release(entry->item.data);
    }
    entry->item.release = NULL;
    entry->item.data = NULL;
    if (entry->aside) {
        entry->worker->aside--;
    } else {
        entry->worker->running--;
    }
    entry->aside = false;
}

/* Takes the entry out of its state.  REFUSED, which is counted nowhere, also serves as none. */
static void
leave_state(struct entry *entry)
{
    struct worker *worker = entry->worker;
    if (entry->state == WAITING) {
        struct entry **line = line_of(entry);
        DL_DELETE(*line, entry);
    } else if (entry->state == RUNNING) {
        end_turn(entry);
    }
    timer_stop(&entry->retry);

    if (entry->state != REFUSED) {
        worker->pending--;
        worker->queue->pending--;
        worker->owes_drained = true;
    }
    entry->state = REFUSED;
    timer_within(&worker->pump, 0);
}

static void
count_pending(struct worker *worker)
{
    worker->pending++;
    worker->queue->pending++;
}

static void
enqueue(struct entry *entry, bool urgent, bool first)
{
    leave_state(entry);
    count_pending(entry->worker);
    entry->state = WAITING;
    entry->urgent = urgent;
    entry->again = entry->changed = false;

    struct entry **line = line_of(entry);
    if (first) {
        DL_PREPEND(*line, entry);
    } else {
        DL_APPEND(*line, entry);
    }
}

/* Takes over 'error', which may be NULL. */
static void
set_error(struct entry *entry, enum outcome outcome, char *error)
{
    struct worker *worker = entry->worker;
    worker->owes_errors |= outcome != entry->outcome || !str_eq(error, entry->error);
    if (error) {
        dict_put(&worker->failed, entry->item.key, entry);
    } else if (entry->error) {
        dict_remove(&worker->failed, entry->item.key);
    }
    entry->outcome = outcome;
    xreplace(&entry->error, error);
}

static void
entry_destroy(struct entry *entry)
{
    set_error(entry, OUTCOME_OK, NULL);
    leave_state(entry);
    dict_remove(&entry->worker->entries, entry->item.key);
    free((char *) entry->item.key);
    free(entry);
}

static struct entry *
next_to_run(const struct worker *worker)
{
    if (worker->urgent && worker->running <= worker->spec.concurrency) {
        return worker->urgent;
    }
    return worker->running < worker->spec.concurrency ? worker->bulk : NULL;
}

static void
start_turn(struct entry *entry)
{
    struct entry **line = line_of(entry);
    DL_DELETE(*line, entry);
    entry->state = RUNNING;
    entry->worker->running++;
    entry->served_at = entry->served_at ? entry->served_at : entry->asked_at;
    entry->asked_at = 0;
    entry->worker->spec.run(&entry->item);
}

static void
pump(void *aux)
{
    struct worker *worker = aux;
    int64_t until = clock_now_us() + SLICE_US;
    for (struct entry *entry; (entry = next_to_run(worker));) {
        if (clock_now_us() > until) {
            timer_within(&worker->pump, 0);
            return;
        }
        start_turn(entry);
    }
    if (worker->owes_errors) {
        worker->owes_errors = false;
        if (worker->spec.errors_changed) {
            worker->spec.errors_changed(worker->spec.aux);
        }
    }
    if (worker->owes_drained && !worker->pending) {
        worker->owes_drained = false;
        if (worker->spec.drained) {
            worker->spec.drained(worker->spec.aux);
        }
    }
}

struct worker *
worker_create(struct work_queue *queue, const struct worker_spec *spec)
{
    struct worker *worker = xmalloc(sizeof *worker);
    *worker = (struct worker){.queue = queue, .spec = *spec};
    worker->spec.concurrency = MAX(spec->concurrency, 1);
    timer_init(&worker->pump, queue->loop, pump, worker);
    return worker;
}

void
worker_destroy(struct worker *worker)
{
    if (worker) {
        worker_cancel(worker, NULL);
        timer_stop(&worker->pump);
        free(worker);
    }
}

static void
retry(void *aux)
{
    struct entry *entry = aux;
    enqueue(entry, entry->urgent, false);
}

static void
submit(struct worker *worker, const char *key, bool urgent)
{
    struct entry *entry = dict_get(&worker->entries, key);
    if (!entry) {
        entry = xcalloc(1, sizeof *entry);
        entry->item = (struct work_item){.key = xstrdup(key), .aux = worker->spec.aux};
        entry->worker = worker;
        entry->state = REFUSED;
        timer_init(&entry->retry, worker->queue->loop, retry, entry);
        dict_put(&worker->entries, key, entry);
    }
    entry->asked_at = entry->asked_at ? entry->asked_at : clock_now_us();

    if (entry->state == RUNNING) {
        entry->again = entry->changed = true;
        entry->urgent |= urgent;
    } else if (entry->state != WAITING || (urgent && !entry->urgent)) {
        enqueue(entry, urgent || entry->urgent, false);
    }
}

void
worker_submit(struct worker *worker, const char *key)
{
    submit(worker, key, false);
}

void
worker_submit_urgent(struct worker *worker, const char *key)
{
    submit(worker, key, true);
}

void
worker_revisit(struct worker *worker, const char *key)
{
    struct entry *entry = dict_get(&worker->entries, key);
    if (!entry) {
        submit(worker, key, false);
    } else if (entry->state == RUNNING) {
        entry->again = true;
    }
}

struct work_error
worker_key_error(const struct worker *worker, const char *key)
{
    const struct entry *entry = dict_get(&worker->failed, key);
    return entry ? (struct work_error){entry->outcome, entry->error} : (struct work_error){0};
}

const char *
worker_error(const struct worker *worker, enum outcome outcome)
{
    DICT_FOR_EACH (each, &worker->failed) {
        const struct entry *entry = each->value;
        if (outcome == OUTCOME_OK || outcome == entry->outcome) {
            return entry->error;
        }
    }
    return NULL;
}

void
worker_cancel(struct worker *worker, const char *key)
{
    if (!key) {
        DICT_FOR_EACH (each, &worker->entries) {
            entry_destroy(each->value);
        }
    } else if (dict_has(&worker->entries, key)) {
        entry_destroy(dict_get(&worker->entries, key));
    }
}

size_t
worker_pending(const struct worker *worker)
{
    return worker->pending;
}

bool
work_allowed(const struct work_item *item)
{
    const struct worker *worker = CONTAINER_OF(item, struct entry, item)->worker;
    const struct worker_spec *spec = &worker->spec;
    return (spec->despite_dry_run || !worker->queue->dry_run) &&
           (!spec->allowed || spec->allowed(spec->aux, item->key));
}

void
work_step_aside(struct work_item *item)
{
    struct entry *entry = CONTAINER_OF(item, struct entry, item);
    struct worker *worker = entry->worker;
    if (!entry->aside && worker->aside < MOST_ASIDE) {
        entry->aside = true;
        worker->aside++;
        worker->running--;
        timer_within(&worker->pump, 0);
    }
}

void
work_accepted(struct work_item *item)
{
    struct entry *entry = CONTAINER_OF(item, struct entry, item);
    if (entry->served_at) {
        metrics_observe_latency(entry->worker->queue->metrics, entry->worker->spec.job,
                                clock_now_us() - entry->served_at);
    }
    entry->served_at = 0;
}

static void
back_off(struct entry *entry, bool refused, int64_t at_least)
{
    if (entry->changed) {
        enqueue(entry, entry->urgent, false);
        return;
    }
    struct rng *rng = &entry->worker->queue->rng;
    leave_state(entry);
    if (refused) {
        entry->served_at = 0;
        entry->urgent = false;
    } else {
        entry->state = BACKING_OFF;
        count_pending(entry->worker);
    }
    int64_t delay = refused ? backoff_next(&entry->backoff, rng, REFUSED_FIRST, REFUSED_MOST)
                            : backoff_next(&entry->backoff, rng, RETRY_FIRST, RETRY_MOST);
    timer_set(&entry->retry, MAX(delay, at_least));
}

void
work_finish(struct work_item *item, enum work_outcome outcome)
{
    struct entry *entry = CONTAINER_OF(item, struct entry, item);
    if (outcome == WORK_MORE) {
        enqueue(entry, entry->urgent, true);
    } else if (outcome != WORK_DONE) {
        back_off(entry, outcome == WORK_REFUSED, 0);
    } else if (entry->again) {
        entry->served_at = 0;
        backoff_reset(&entry->backoff);
        set_error(entry, OUTCOME_OK, NULL);
        enqueue(entry, entry->urgent, false);
    } else {
        entry_destroy(entry);
    }
}

void
work_fail(struct work_item *item, enum outcome outcome, int64_t retry_after, const char *format,
          ...)
{
    struct entry *entry = CONTAINER_OF(item, struct entry, item);
    va_list args;
    va_start(args, format);
    set_error(entry, outcome, xvasprintf(format, args));
    va_end(args);
    back_off(entry, outcome_is_final(outcome), retry_after);
}
