#include "agent/runtime/queue.h"

#include <stdlib.h>

#include "k8s/util/dict.h"
#include "k8s/util/text.h"
#include "tests/unit/harness.h"

/* A job whose turns last until the test ends them. */
struct rig {
    struct ev_loop *loop;
    struct queue *queue;
    struct writer *writer;
    struct dict running;
    struct text log;
    bool leased;
};

static void
run(struct write *write)
{
    struct rig *rig = write->aux;
    CHECK(dict_put(&rig->running, write->key, write) == NULL);
    text_format(&rig->log, "%s ", write->key);
}

static bool
allowed(void *rig, const char *key UNUSED)
{
    return ((struct rig *) rig)->leased;
}

static void
drained(void *rig)
{
    text_puts(&((struct rig *) rig)->log, "drained ");
}

static struct rig *
rig_create(void)
{
    struct rig *rig = xcalloc(1, sizeof *rig);
    rig->loop = ev_loop_new(0);
    rig->queue = queue_create(rig->loop, NULL);
    rig->writer = writer_create(rig->queue, &(struct writer_spec){.job = "test",
                                                                  .concurrency = 1,
                                                                  .run = run,
                                                                  .allowed = allowed,
                                                                  .drained = drained,
                                                                  .aux = rig});
    return rig;
}

static void
rig_destroy(struct rig *rig)
{
    writer_destroy(rig->writer);
    CHECK_INT(queue_pending(rig->queue), 0);
    queue_destroy(rig->queue);
    ev_loop_destroy(rig->loop);
    dict_clear(&rig->running, NULL);
    text_destroy(&rig->log);
    free(rig);
}

/* Runs the loop until it has no timer left. */
static void
expect(struct rig *rig, const char *log)
{
    ev_run(rig->loop, 0);
    CHECK_STR(text_cstr(&rig->log), log);
    text_clear(&rig->log);
}

static void
finish(struct rig *rig, const char *key, enum write_outcome outcome)
{
    struct write *write = dict_remove(&rig->running, key);
    REQUIRE(write);
    write_finish(write, outcome);
}

TEST(a_key_runs_once_at_a_time_and_a_burst_is_one_turn)
{
    struct rig *rig = rig_create();
    writer_submit(rig->writer, "a");
    writer_submit(rig->writer, "a");
    expect(rig, "a ");
    writer_submit_urgent(rig->writer, "a");
    writer_submit(rig->writer, "a");
    expect(rig, "");
    finish(rig, "a", WRITE_DONE);
    expect(rig, "a ");
    finish(rig, "a", WRITE_DONE);
    expect(rig, "drained ");
    rig_destroy(rig);
}

TEST(an_urgent_key_overtakes_bulk_work_in_a_lane_of_its_own)
{
    struct rig *rig = rig_create();
    writer_submit(rig->writer, "a");
    writer_submit(rig->writer, "b");
    writer_submit(rig->writer, "c");
    expect(rig, "a ");
    writer_submit_urgent(rig->writer, "c");
    expect(rig, "c ");
    finish(rig, "c", WRITE_DONE);
    finish(rig, "a", WRITE_MORE);
    expect(rig, "a ");
    write_step_aside(dict_get(&rig->running, "a"));
    expect(rig, "b ");
    rig_destroy(rig);
}

TEST(a_failed_key_is_pending_and_retried_but_a_refused_one_is_not_pending)
{
    struct rig *rig = rig_create();
    writer_submit(rig->writer, "a");
    expect(rig, "a ");
    finish(rig, "a", WRITE_FAILED);
    CHECK_INT(queue_pending(rig->queue), 1);
    expect(rig, "a ");
    finish(rig, "a", WRITE_REFUSED);
    CHECK_INT(queue_pending(rig->queue), 0);
    writer_submit(rig->writer, "a");
    expect(rig, "a ");
    rig_destroy(rig);
}

TEST(a_write_needs_its_lease_and_no_dry_run)
{
    struct rig *rig = rig_create();
    writer_submit(rig->writer, "a");
    expect(rig, "a ");
    const struct write *write = dict_get(&rig->running, "a");
    CHECK(!write_allowed(write));
    rig->leased = true;
    CHECK(write_allowed(write));
    queue_set_dry_run(rig->queue, true);
    CHECK(!write_allowed(write));
    rig_destroy(rig);
}
