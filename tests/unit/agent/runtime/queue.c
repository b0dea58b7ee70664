#include "agent/runtime/queue.h"

#include <stdlib.h>

#include "k8s/util/dict.h"
#include "k8s/util/scalar.h"
#include "k8s/util/text.h"
#include "tests/unit/harness.h"

/* A job whose turns last until the test ends them. */
struct rig {
    struct ev_loop *loop;
    struct work_queue *queue;
    struct worker *worker;
    struct dict running;
    struct text log;
    bool leased;
};

static void
run(struct work_item *item)
{
    struct rig *rig = item->aux;
    CHECK(dict_put(&rig->running, item->key, item) == NULL);
    text_format(&rig->log, "%s ", item->key);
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
    rig->queue = work_queue_create(rig->loop, NULL);
    rig->worker = worker_create(rig->queue, &(struct worker_spec){.job = "test",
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
    worker_destroy(rig->worker);
    CHECK_INT(work_queue_pending(rig->queue), 0);
    work_queue_destroy(rig->queue);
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
finish(struct rig *rig, const char *key, enum work_outcome outcome)
{
    struct work_item *item = dict_remove(&rig->running, key);
    REQUIRE(item);
    work_finish(item, outcome);
}

TEST(a_key_runs_once_at_a_time_and_a_burst_is_one_turn)
{
    struct rig *rig = rig_create();
    worker_submit(rig->worker, "a");
    worker_submit(rig->worker, "a");
    expect(rig, "a ");
    worker_submit_urgent(rig->worker, "a");
    worker_submit(rig->worker, "a");
    expect(rig, "");
    finish(rig, "a", WORK_DONE);
    expect(rig, "a ");
    finish(rig, "a", WORK_DONE);
    expect(rig, "drained ");
    rig_destroy(rig);
}

TEST(an_urgent_key_overtakes_bulk_work_in_a_lane_of_its_own)
{
    struct rig *rig = rig_create();
    worker_submit(rig->worker, "a");
    worker_submit(rig->worker, "b");
    worker_submit(rig->worker, "c");
    expect(rig, "a ");
    worker_submit_urgent(rig->worker, "c");
    expect(rig, "c ");
    finish(rig, "c", WORK_DONE);
    finish(rig, "a", WORK_MORE);
    expect(rig, "a ");
    work_step_aside(dict_get(&rig->running, "a"));
    expect(rig, "b ");
    rig_destroy(rig);
}

TEST(a_failed_key_is_pending_and_retried_but_a_refused_one_is_not_pending)
{
    struct rig *rig = rig_create();
    worker_submit(rig->worker, "a");
    expect(rig, "a ");
    finish(rig, "a", WORK_FAILED);
    CHECK_INT(work_queue_pending(rig->queue), 1);
    expect(rig, "a ");
    finish(rig, "a", WORK_REFUSED);
    CHECK_INT(work_queue_pending(rig->queue), 0);
    worker_submit(rig->worker, "a");
    expect(rig, "a ");
    rig_destroy(rig);
}

TEST(a_write_needs_its_lease_and_no_dry_run)
{
    struct rig *rig = rig_create();
    worker_submit(rig->worker, "a");
    expect(rig, "a ");
    const struct work_item *item = dict_get(&rig->running, "a");
    CHECK(!work_allowed(item));
    rig->leased = true;
    CHECK(work_allowed(item));
    work_queue_set_dry_run(rig->queue, true);
    CHECK(!work_allowed(item));
    rig_destroy(rig);
}

/* Runs only what is due now. */
static void
expect_at_once(struct rig *rig, const char *log)
{
    for (int i = 0; i < 3; i++) {
        ev_run(rig->loop, EVRUN_NOWAIT);
    }
    CHECK_STR(text_cstr(&rig->log), log);
    text_clear(&rig->log);
}

static void
fail(struct rig *rig, const char *key, enum outcome outcome)
{
    struct work_item *item = dict_remove(&rig->running, key);
    REQUIRE(item);
    work_fail(item, outcome, SECONDS(600), "%s has failed", key);
}

TEST(retry_after_outlasts_a_revisit_but_not_a_change)
{
    struct rig *rig = rig_create();
    worker_revisit(rig->worker, "a");
    expect_at_once(rig, "a ");
    worker_revisit(rig->worker, "a");
    fail(rig, "a", OUTCOME_RETRY);
    worker_revisit(rig->worker, "a");
    expect_at_once(rig, "");

    worker_submit(rig->worker, "a");
    expect_at_once(rig, "a ");
    worker_submit(rig->worker, "a"); /* During the call that is about to fail. */
    fail(rig, "a", OUTCOME_RETRY);
    expect_at_once(rig, "a ");
    fail(rig, "a", OUTCOME_RETRY);
    expect_at_once(rig, "");
    rig_destroy(rig);
}

TEST(a_key_keeps_its_last_error_until_it_is_done)
{
    struct rig *rig = rig_create();
    worker_submit(rig->worker, "a");
    worker_submit(rig->worker, "b");
    expect_at_once(rig, "a ");
    fail(rig, "a", OUTCOME_RETRY);
    expect_at_once(rig, "b ");
    fail(rig, "b", OUTCOME_FORBIDDEN);
    CHECK_INT(worker_pending(rig->worker), 1);
    CHECK_STR(worker_error(rig->worker, OUTCOME_OK), "a has failed");
    CHECK_STR(worker_error(rig->worker, OUTCOME_FORBIDDEN), "b has failed");
    CHECK_INT(worker_key_error(rig->worker, "b").outcome, OUTCOME_FORBIDDEN);

    worker_submit(rig->worker, "a");
    expect_at_once(rig, "a ");
    CHECK_STR(worker_key_error(rig->worker, "a").message, "a has failed");
    finish(rig, "a", WORK_DONE);
    CHECK_STR(worker_error(rig->worker, OUTCOME_OK), "b has failed");
    worker_cancel(rig->worker, "b");
    CHECK(!worker_error(rig->worker, OUTCOME_OK));
    rig_destroy(rig);
}
