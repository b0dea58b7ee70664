/* Lookups go through the write queue for its retries and its limit on concurrency, and because
 * whoever waits for the queue to drain must wait for them too. */
#include "agent/cluster/routes/lookups.h"

#include <stdlib.h>

#include "agent/consul/catalog.h"
#include "agent/runtime/queue.h"

struct name_lookups {
    const struct job_context *context;
    struct worker *worker;
    struct dict asked, answers;
    void (*changed)(void *aux, bool is_news);
    void *aux;
};

static void
answer_destroy(void *use)
{
    if (use) {
        name_use_clear(use);
        free(use);
    }
}

static void
on_reply(void *aux, struct catalog_reply *reply)
{
    struct work_item *item = aux;
    struct name_lookups *lookups = item->aux;
    bool is_news = false;
    if (reply->error) {
        work_fail(item, OUTCOME_RETRY, reply->retry_after, "cannot look up %s in the catalog: %s",
                  item->key, reply->error);
    } else {
        struct name_use *use = xmalloc(sizeof *use);
        *use = reply->use;
        reply->use = (struct name_use){0};
        struct name_use *old = dict_put(&lookups->answers, item->key, use);
        is_news = !old || !name_use_equal(old, use);
        answer_destroy(old);
        work_finish(item, WORK_DONE);
    }
    lookups->changed(lookups->aux, is_news);
}

static void
look_up(struct work_item *item)
{
    const struct job_context *context = ((struct name_lookups *) item->aux)->context;
    const struct sync_options *sync = &context->settings->sync;
    catalog_read_name(context->consul, &item->calls,
                      sync->namespaces ? sync->destination_namespace : NULL, item->key, on_reply,
                      item);
}

struct name_lookups *
name_lookups_create(const struct job_context *context, const char *job,
                    void (*changed)(void *aux, bool is_news), void *aux)
{
    struct name_lookups *lookups = xmalloc(sizeof *lookups);
    *lookups = (struct name_lookups){.context = context, .changed = changed, .aux = aux};
    struct worker_spec spec = {.job = job, .concurrency = 3, .run = look_up, .aux = lookups};
    lookups->worker = worker_create(context->queue, &spec);
    return lookups;
}

void
name_lookups_destroy(struct name_lookups *lookups)
{
    if (lookups) {
        worker_destroy(lookups->worker);
        dict_clear(&lookups->answers, answer_destroy);
        dict_clear(&lookups->asked, NULL);
        free(lookups);
    }
}

void
name_lookups_want(struct name_lookups *lookups, const struct dict *names, bool all)
{
    DICT_FOR_EACH (name, &lookups->asked) {
        if (!dict_has(names, name->key)) {
            worker_cancel(lookups->worker, name->key);
            answer_destroy(dict_remove(&lookups->answers, name->key));
            dict_remove(&lookups->asked, name->key);
        }
    }
    DICT_FOR_EACH (name, names) {
        if (!dict_has(&lookups->asked, name->key)) {
            dict_put(&lookups->asked, name->key, NULL);
            worker_submit_urgent(lookups->worker, name->key);
        } else if (all) {
            worker_revisit(lookups->worker, name->key);
        }
    }
}

const struct dict *
name_lookups_answers(const struct name_lookups *lookups)
{
    return &lookups->answers;
}

size_t
name_lookups_pending(const struct name_lookups *lookups)
{
    return worker_pending(lookups->worker);
}

const char *
name_lookups_error(const struct name_lookups *lookups)
{
    return worker_error(lookups->worker, OUTCOME_OK);
}
