#include "agent/runtime/queue.h"

#include <stdlib.h>
#include <utlist.h>

#include "agent/runtime/clock.h"
#include "agent/runtime/timer.h"
#include "k8s/util/dict.h"
#include "k8s/util/mem.h"

/* A burst of keys gives the loop back this often, so that new events can overtake it. */
#define SLICE_US 1000

#define MOST_ASIDE 256

#define RETRY_FIRST 100
#define RETRY_MOST SECONDS(5)
#define REFUSED_FIRST SECONDS(2)
#define REFUSED_MOST SECONDS(30)

struct queue {
    struct ev_loop *loop;
    struct metrics *metrics;
    struct rng rng;
    bool dry_run;
    size_t pending;
};

struct entry {
    struct write write;
    struct writer *writer;
    enum {
        WAITING,
        RUNNING,
        BACKING_OFF,
        REFUSED
    } state;
    bool urgent;
    bool aside;
    bool again; /* Submitted while running. */
    struct entry *prev, *next;

    int64_t asked_at;  /* The oldest request that no turn has taken up, in us; or 0. */
    int64_t served_at; /* The oldest that this turn serves; or 0. */

    struct backoff backoff;
    struct timer retry;
};

struct writer {
    struct queue *queue;
    struct writer_spec spec;
    struct dict entries;
    struct entry *urgent, *bulk; /* Those that are WAITING. */
    size_t running, aside, pending;
    bool owes_drained;
    struct timer pump;
};

struct queue *
queue_create(struct ev_loop *loop, struct metrics *metrics)
{
    struct queue *queue = xmalloc(sizeof *queue);
    *queue = (struct queue){.loop = loop, .metrics = metrics, .rng = clock_rng()};
    return queue;
}

void
queue_destroy(struct queue *queue)
{
    free(queue);
}

void
queue_set_dry_run(struct queue *queue, bool dry_run)
{
    queue->dry_run = dry_run;
}

size_t
queue_pending(const struct queue *queue)
{
    return queue->pending;
}

static struct entry **
line_of(struct entry *entry)
{
    return entry->urgent ? &entry->writer->urgent : &entry->writer->bulk;
}

static void
end_turn(struct entry *entry)
{
    calls_cancel(&entry->write.calls);
    if (entry->write.release) {
        entry->write.release(entry->write.data);
    }
    entry->write.release = NULL;
    entry->write.data = NULL;
    if (entry->aside) {
        entry->writer->aside--;
    } else {
        entry->writer->running--;
    }
    entry->aside = false;
}

/* Takes the entry out of its state.  REFUSED, which is counted nowhere, also serves as none. */
static void
leave_state(struct entry *entry)
{
    struct writer *writer = entry->writer;
    if (entry->state == WAITING) {
        struct entry **line = line_of(entry);
        DL_DELETE(*line, entry);
    } else if (entry->state == RUNNING) {
        end_turn(entry);
    }
    timer_stop(&entry->retry);

    if (entry->state != REFUSED) {
        writer->pending--;
        writer->queue->pending--;
        writer->owes_drained = true;
    }
    entry->state = REFUSED;
    timer_within(&writer->pump, 0);
}

static void
count_pending(struct writer *writer)
{
    writer->pending++;
    writer->queue->pending++;
}

static void
enqueue(struct entry *entry, bool urgent, bool first)
{
    leave_state(entry);
    count_pending(entry->writer);
    entry->state = WAITING;
    entry->urgent = urgent;
    entry->again = false;

    struct entry **line = line_of(entry);
    if (first) {
        DL_PREPEND(*line, entry);
    } else {
        DL_APPEND(*line, entry);
    }
}

static void
entry_destroy(struct entry *entry)
{
    leave_state(entry);
    dict_remove(&entry->writer->entries, entry->write.key);
    free((char *) entry->write.key);
    free(entry);
}

static struct entry *
next_to_run(const struct writer *writer)
{
    if (writer->urgent && writer->running <= writer->spec.concurrency) {
        return writer->urgent;
    }
    return writer->running < writer->spec.concurrency ? writer->bulk : NULL;
}

static void
start_turn(struct entry *entry)
{
    struct entry **line = line_of(entry);
    DL_DELETE(*line, entry);
    entry->state = RUNNING;
    entry->writer->running++;
    entry->served_at = entry->served_at ? entry->served_at : entry->asked_at;
    entry->asked_at = 0;
    entry->writer->spec.run(&entry->write);
}

static void
pump(void *aux)
{
    struct writer *writer = aux;
    int64_t until = clock_now_us() + SLICE_US;
    for (struct entry *entry; (entry = next_to_run(writer));) {
        if (clock_now_us() > until) {
            timer_within(&writer->pump, 0);
            return;
        }
        start_turn(entry);
    }
    if (writer->owes_drained && !writer->pending) {
        writer->owes_drained = false;
        if (writer->spec.drained) {
            writer->spec.drained(writer->spec.aux);
        }
    }
}

struct writer *
writer_create(struct queue *queue, const struct writer_spec *spec)
{
    struct writer *writer = xmalloc(sizeof *writer);
    *writer = (struct writer){.queue = queue, .spec = *spec};
    writer->spec.concurrency = MAX(spec->concurrency, 1);
    timer_init(&writer->pump, queue->loop, pump, writer);
    return writer;
}

void
writer_destroy(struct writer *writer)
{
    if (writer) {
        writer_cancel(writer, NULL);
        timer_stop(&writer->pump);
        free(writer);
    }
}

static void
retry(void *aux)
{
    struct entry *entry = aux;
    enqueue(entry, entry->urgent, false);
}

static void
submit(struct writer *writer, const char *key, bool urgent)
{
    struct entry *entry = dict_get(&writer->entries, key);
    if (!entry) {
        entry = xcalloc(1, sizeof *entry);
        entry->write = (struct write){.key = xstrdup(key), .aux = writer->spec.aux};
        entry->writer = writer;
        entry->state = REFUSED;
        timer_init(&entry->retry, writer->queue->loop, retry, entry);
        dict_put(&writer->entries, key, entry);
    }
    entry->asked_at = entry->asked_at ? entry->asked_at : clock_now_us();

    if (entry->state == RUNNING) {
        entry->again = true;
        entry->urgent |= urgent;
    } else if (entry->state != WAITING || (urgent && !entry->urgent)) {
        enqueue(entry, urgent || entry->urgent, false);
    }
}

void
writer_submit(struct writer *writer, const char *key)
{
    submit(writer, key, false);
}

void
writer_submit_urgent(struct writer *writer, const char *key)
{
    submit(writer, key, true);
}

void
writer_cancel(struct writer *writer, const char *key)
{
    if (!key) {
        DICT_FOR_EACH (each, &writer->entries) {
            entry_destroy(each->value);
        }
    } else if (dict_has(&writer->entries, key)) {
        entry_destroy(dict_get(&writer->entries, key));
    }
}

size_t
writer_pending(const struct writer *writer)
{
    return writer->pending;
}

bool
write_allowed(const struct write *write)
{
    const struct writer *writer = CONTAINER_OF(write, struct entry, write)->writer;
    const struct writer_spec *spec = &writer->spec;
    return (spec->despite_dry_run || !writer->queue->dry_run) &&
           (!spec->allowed || spec->allowed(spec->aux, write->key));
}

void
write_step_aside(struct write *write)
{
    struct entry *entry = CONTAINER_OF(write, struct entry, write);
    struct writer *writer = entry->writer;
    if (!entry->aside && writer->aside < MOST_ASIDE) {
        entry->aside = true;
        writer->aside++;
        writer->running--;
        timer_within(&writer->pump, 0);
    }
}

void
write_accepted(struct write *write)
{
    struct entry *entry = CONTAINER_OF(write, struct entry, write);
    if (entry->served_at) {
        metrics_observe_latency(entry->writer->queue->metrics, entry->writer->spec.job,
                                clock_now_us() - entry->served_at);
    }
    entry->served_at = 0;
}

static void
back_off(struct entry *entry, bool refused, int64_t at_least)
{
    struct rng *rng = &entry->writer->queue->rng;
    leave_state(entry);
    if (refused) {
        entry->served_at = 0;
        entry->urgent = false;
    } else {
        entry->state = BACKING_OFF;
        count_pending(entry->writer);
    }
    int64_t delay = refused ? backoff_next(&entry->backoff, rng, REFUSED_FIRST, REFUSED_MOST)
                            : backoff_next(&entry->backoff, rng, RETRY_FIRST, RETRY_MOST);
    timer_set(&entry->retry, MAX(delay, at_least));
}

void
write_finish(struct write *write, enum write_outcome outcome)
{
    struct entry *entry = CONTAINER_OF(write, struct entry, write);
    if (outcome == WRITE_MORE) {
        enqueue(entry, entry->urgent, true);
    } else if (outcome == WRITE_FAILED) {
        back_off(entry, false, 0);
    } else if (entry->again) {
        entry->served_at = 0;
        enqueue(entry, entry->urgent, false);
    } else if (outcome == WRITE_REFUSED) {
        back_off(entry, true, 0);
    } else {
        entry_destroy(entry);
    }
}

void
write_retry_after(struct write *write, int64_t delay)
{
    back_off(CONTAINER_OF(write, struct entry, write), false, delay);
}
