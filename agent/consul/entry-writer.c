/* A write is conditional on the version of the entry that we last read, in a list or by itself, and
 * that showed it to be ours.  So is a delete, but before 1.11 Consul ignores "cas" there, so it
 * also follows a fresh read.  A batch is done only once its writes have been read back.
 *
 * The cache knows nothing of a request until its reply.  So an entry is not deleted while a write
 * that needs it is on its way, nor is such a write sent during that delete.
 *
 * A secondary datacenter copies what has changed in the order of kinds and names, and in older
 * versions stops for good at the first entry whose needs come later.  So there, each change waits
 * until those that it rests on have been copied. */
#include "agent/consul/entry-writer.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <utlist.h>

#include "agent/runtime/clock.h"
#include "agent/runtime/log.h"
#include "agent/runtime/offers.h"
#include "consul/api/outcome.h"
#include "k8s/json/js.h"
#include "k8s/util/text.h"

/* A turn that loses this many races for one entry backs off. */
#define MAX_LOST 3

/* So does an entry that this many writes in a row have not left in Consul. */
#define MAX_UNDONE 3
#define UNDONE_REST SECONDS(3)

/* It outlasts the turn: each such write changes the cache, which is news and so ends a backoff. */
struct undone_write {
    uint64_t digest;
    unsigned count;
    int64_t at;
};

struct entry_writer {
    struct entry_writer_spec spec;
    struct entry_cache *cache;
    struct worker *batches, *orphans;
    struct offers offered_batches, offered_orphans;

    struct entry_work *writing;  /* The turns whose write is on its way. */
    struct entry_work *deleting; /* The one whose delete is, or NULL. */
    struct strlist held_back;    /* The batches that wait for that delete. */

    struct dict undone; /* struct undone_write, by the entry's key. */

    struct calls probe;
    char *lockout;
};

struct entry_work {
    struct entry_writer *writer;
    struct entry_work *prev, *next; /* In 'writing', if 'prev' is set. */

    struct config_entry *entry; /* The one in hand. */
    struct dict tried;          /* Keys that Consul has refused in this turn... */
    enum outcome refusal;       /* ...and how: forbidden, if any of them was. */
    int lost;
};

/* Its write or delete, if any, is no longer on its way. */
static void
entry_work_land(struct entry_work *work)
{
    struct entry_writer *writer = work->writer;
    if (work->prev) {
        DL_DELETE(writer->writing, work);
        work->prev = NULL;
    } else if (writer->deleting == work) {
        writer->deleting = NULL;
    }
}

static void
entry_work_release(void *data)
{
    struct entry_work *work = data;
    entry_work_land(work);
    entry_unref(work->entry);
    dict_clear(&work->tried, NULL);
    free(work);
}

static void
entry_work_start(struct work_item *item)
{
    struct entry_work *work = xcalloc(1, sizeof *work);
    work->writer = item->aux;
    item->data = work;
    item->release = entry_work_release;
}

static const struct config_entry *
in_hand(const struct work_item *item)
{
    return ((const struct entry_work *) item->data)->entry;
}

static bool
rests_on(const struct config_entry *entry, const char *key)
{
    return str_eq(entry->key, key) || strlist_has(&entry->needs, key);
}

static void
take_in_hand(struct work_item *item, const struct config_entry *entry)
{
    struct entry_work *work = item->data;
    struct config_entry *old = work->entry;
    work->lost = old && str_eq(old->key, entry->key) ? work->lost : 0;
    work->entry = entry_ref((struct config_entry *) entry);
    entry_unref(old);
}

static void
read_entry(struct work_item *item, consul_done_fn *done)
{
    const struct entry_writer *writer = item->aux;
    AUTO_FREE char *path = entry_path(in_hand(item));
    entry_watch_send(writer->spec.watch, &item->calls, (struct consul_request){.path = path}, done,
                     item);
}

/* Puts what a read has shown in the cache.  Returns NULL, or why the reply is of no use. */
static const char *
take_read(struct work_item *item, const struct http_reply *reply, const char *error)
{
    struct entry_writer *writer = item->aux;
    const struct config_entry *asked = in_hand(item);
    struct config_entry *found = NULL;
    if (!error) {
        AUTO_JSON json_object *json = js_parse(reply->body, reply->length, NULL);
        found = entry_from_json(asked->kind, json, entry_cache_owner(writer->cache));
        if (!found || found->index <= 0 || !str_eq(found->key, asked->key)) {
            entry_unref(found);
            return "the reply is not that entry";
        }
    } else if (consul_outcome(reply->status, error) != OUTCOME_ABSENT) {
        return error;
    }
    entry_cache_set(writer->cache, asked->kind, asked->key, found);
    entry_unref(found);
    writer->spec.learned(writer->spec.aux);
    return NULL;
}

static void
tell(void *aux)
{
    const struct entry_writer *writer = aux;
    writer->spec.changed(writer->spec.aux);
}

static void
fail(struct work_item *item, const char *verb, const char *cause, int64_t retry_after)
{
    tell(item->aux);
    work_fail(item, OUTCOME_RETRY, retry_after, "cannot %s %s: %s", verb, in_hand(item)->key,
              cause);
}

static void
on_probed(void *aux, const struct http_reply *reply, const char *error)
{
    struct entry_writer *writer = aux;
    enum outcome outcome = consul_outcome(reply->status, error);
    if (outcome == OUTCOME_FORBIDDEN) {
        xreplace(&writer->lockout,
                 xasprintf("the Consul token may write no config entry: %s", error));
    } else if (outcome != OUTCOME_RETRY) {
        xreplace(&writer->lockout, NULL);
    }
    tell(writer);
}

/* One denial does not say whether the token has lost one name or all of them.  Consul checks rights
 * before "cas", so a write that is bound to lose tells, and changes nothing. */
static void
probe_rights(struct entry_writer *writer)
{
    if (!calls_busy(&writer->probe)) {
        AUTO_JSON json_object *body = entry_start(ENTRY_DEFAULTS, ENTRY_PREFIX "probe",
                                                  entry_cache_owner(writer->cache), NULL);
        struct consul_request request = {.method = "PUT", .path = "/v1/config?cas=1", .body = body};
        entry_watch_send(writer->spec.watch, &writer->probe, request, on_probed, writer);
    }
}

/* Writing a batch's entries, one after the other. */

static void write_next(struct work_item *);

static const struct config_entry *
next_entry(const struct work_item *item, const struct entry_batch *batch)
{
    const struct entry_writer *writer = item->aux;
    const struct entry_work *work = item->data;
    const struct config_entry *entry =
        batch ? entry_batch_next(batch, writer->cache, &work->tried) : NULL;
    const struct entry_cache *replica = entry_watch_replica(writer->spec.watch);
    return entry && replica && !entry_can_follow(entry, writer->cache, replica) ? NULL : entry;
}

static void
on_write_error(struct work_item *item, const struct http_reply *reply, const char *error)
{
    struct entry_writer *writer = item->aux;
    struct entry_work *work = item->data;
    enum outcome outcome = consul_outcome(reply->status, error);
    if (!outcome_is_final(outcome)) {
        fail(item, "write", error, reply->retry_after);
        return;
    }
    AUTO_FREE char *message = xasprintf("Consul refuses %s: %s", work->entry->key, error);
    entry_cache_set_refusal(writer->cache, work->entry->key, work->entry->digest, message);
    dict_put(&work->tried, work->entry->key, NULL);
    work->refusal = work->refusal == OUTCOME_FORBIDDEN ? work->refusal : outcome;
    writer->spec.learned(writer->spec.aux);
    write_next(item);
}

static void
on_read_for_write(void *aux, const struct http_reply *reply, const char *error)
{
    const char *cause = take_read(aux, reply, error);
    if (cause) {
        on_write_error(aux, reply, cause);
    } else {
        write_next(aux);
    }
}

static void
note_read_back(struct entry_writer *writer, const struct config_entry *written)
{
    const struct config_entry *there = entry_cache_get(writer->cache, written->key);
    AUTO_FREE struct undone_write *last = dict_remove(&writer->undone, written->key);
    if (!there || there->digest != written->digest) {
        unsigned before = last && last->digest == written->digest ? last->count : 0;
        struct undone_write *undone = xmalloc(sizeof *undone);
        *undone = (struct undone_write){written->digest, before + 1, clock_now()};
        dict_put(&writer->undone, written->key, undone);
    }
}

/* How long the entry is still to be left alone, or 0. */
static int64_t
rest_of(const struct entry_writer *writer, const struct config_entry *entry)
{
    const struct undone_write *undone = dict_get(&writer->undone, entry->key);
    bool rests = undone && undone->digest == entry->digest && undone->count >= MAX_UNDONE;
    return rests ? MAX(undone->at + UNDONE_REST - clock_now(), 0) : 0;
}

static void
on_read_back(void *aux, const struct http_reply *reply, const char *error)
{
    struct work_item *item = aux;
    const char *cause = take_read(item, reply, error);
    if (cause) {
        fail(item, "read back", cause, reply->retry_after);
    } else {
        note_read_back(item->aux, in_hand(item));
        write_next(item);
    }
}

static void
on_written(void *aux, const struct http_reply *reply, const char *error)
{
    struct work_item *item = aux;
    struct entry_writer *writer = item->aux;
    struct entry_work *work = item->data;
    entry_work_land(work);
    if (error) {
        on_write_error(item, reply, error);
    } else if (str_starts(reply->body, "true")) {
        log_info("wrote %s for %s", work->entry->key, item->key);
        entry_cache_set(writer->cache, work->entry->kind, work->entry->key, work->entry);
        xreplace(&writer->lockout, NULL);
        work_accepted(item);
        writer->spec.learned(writer->spec.aux);
        write_next(item);
    } else if (++work->lost < MAX_LOST) {
        read_entry(item, on_read_for_write);
    } else {
        fail(item, "write",
             "something else keeps changing it, or this is a secondary datacenter and the token "
             "lacks agent:read to learn the primary",
             0);
    }
}

static void
put(struct work_item *item, int64_t index)
{
    struct entry_writer *writer = item->aux;
    struct entry_work *work = item->data;
    DL_APPEND(writer->writing, work);
    const char *text = work->entry->body;
    AUTO_JSON json_object *body = js_parse(text, strlen(text), NULL);
    AUTO_FREE char *path = xasprintf("/v1/config?cas=%" PRId64, index);
    entry_watch_send(writer->spec.watch, &item->calls,
                     (struct consul_request){.method = "PUT", .path = path, .body = body},
                     on_written, item);
}

static void
end_refused(struct work_item *item, enum outcome outcome)
{
    if (outcome == OUTCOME_FORBIDDEN) {
        probe_rights(item->aux);
    }
    work_fail(item, outcome, 0, "Consul refuses an entry of %s", item->key);
}

static void
write_next(struct work_item *item)
{
    struct entry_writer *writer = item->aux;
    const struct entry_work *work = item->data;
    const struct entry_batch *batch =
        work_allowed(item) ? writer->spec.batch(writer->spec.aux, item->key) : NULL;
    const struct config_entry *entry = next_entry(item, batch);
    if (entry && writer->deleting && rests_on(entry, writer->deleting->entry->key)) {
        strlist_add(&writer->held_back, item->key);
    } else if (entry) {
        const struct config_entry *there = entry_cache_get(writer->cache, entry->key);
        int64_t rest = rest_of(writer, entry);
        take_in_hand(item, entry);
        if (rest) {
            fail(item, "write", "Consul accepts it, but does not show it afterwards", rest);
        } else if (there && !there->index) {
            /* Consul does not tell the index of what it has just stored. */
            read_entry(item, on_read_for_write);
        } else {
            put(item, there ? there->index : 0);
        }
        return;
    } else if (batch && (entry = entry_batch_next_unread(batch, writer->cache))) {
        take_in_hand(item, entry);
        read_entry(item, on_read_back);
        return;
    }

    tell(writer);
    if (work->refusal) {
        end_refused(item, work->refusal);
        return;
    }

    /* A batch that is stuck behind someone else's entry keeps its offer, or it would spin. */
    if (work->entry || !work_allowed(item)) {
        offers_forget(&writer->offered_batches, item->key);
    }
    work_finish(item, WORK_DONE);
}

static void
run_batch(struct work_item *item)
{
    entry_work_start(item);
    write_next(item);
}

/* Deleting one entry that the job no longer wants. */

static bool
is_needed_by_a_write(const struct entry_writer *writer, const char *key)
{
    const struct entry_work *work;
    DL_FOREACH (writer->writing, work) {
        if (rests_on(work->entry, key)) {
            return true;
        }
    }
    return false;
}

static bool
is_orphan(const struct entry_writer *writer, const struct config_entry *entry)
{
    return writer->spec.is_orphan(writer->spec.aux, entry) &&
           !is_needed_by_a_write(writer, entry->key) &&
           !entry_cache_is_needed(entry_watch_replica(writer->spec.watch), entry->key);
}

static void
end_orphan(struct work_item *item)
{
    struct entry_writer *writer = item->aux;
    offers_forget(&writer->offered_orphans, item->key);
    tell(writer);
    work_finish(item, WORK_DONE);
}

/* Ends the turn and returns false unless the entry is to be deleted now. */
static bool
still_orphaned(struct work_item *item)
{
    const struct entry_writer *writer = item->aux;
    const struct config_entry *entry = entry_cache_get(writer->cache, item->key);
    if (entry && work_allowed(item) && is_orphan(writer, entry)) {
        return true;
    }
    end_orphan(item);
    return false;
}

static void
on_delete_error(struct work_item *item, const struct http_reply *reply, const char *error)
{
    struct entry_writer *writer = item->aux;
    enum outcome outcome = consul_outcome(reply->status, error);
    if (!outcome_is_final(outcome)) {
        fail(item, "delete", error, reply->retry_after);
        return;
    }
    AUTO_FREE char *message = xasprintf("Consul refuses to delete it: %s", error);
    entry_cache_set_refusal(writer->cache, item->key, 0, message);
    tell(writer);

    /* Nothing tells us when an ACL changes.  When the entries that need this one do, a round offers
     * it again. */
    if (outcome == OUTCOME_FORBIDDEN) {
        end_refused(item, outcome);
    } else {
        work_finish(item, WORK_DONE);
    }
}

static consul_done_fn on_read_for_delete;

static void
on_deleted(void *aux, const struct http_reply *reply, const char *error)
{
    struct work_item *item = aux;
    struct entry_writer *writer = item->aux;
    struct entry_work *work = item->data;
    entry_work_land(work);
    for (size_t i = 0; i < writer->held_back.count; i++) {
        worker_submit(writer->batches, writer->held_back.items[i]);
    }
    strlist_clear(&writer->held_back);

    if (error) {
        on_delete_error(item, reply, error);
    } else if (!str_starts(reply->body, "false")) {
        log_info("deleted %s", item->key);
        entry_cache_set(writer->cache, work->entry->kind, item->key, NULL);
        end_orphan(item);
    } else if (++work->lost < MAX_LOST) {
        read_entry(item, on_read_for_delete);
    } else {
        fail(item, "delete", "something else keeps changing it", 0);
    }
}

static void
on_read_for_delete(void *aux, const struct http_reply *reply, const char *error)
{
    struct work_item *item = aux;
    struct entry_writer *writer = item->aux;
    const char *cause = take_read(item, reply, error);
    if (cause) {
        on_delete_error(item, reply, cause);
    } else if (still_orphaned(item)) {
        writer->deleting = item->data;
        AUTO_FREE char *path = entry_delete_path(entry_cache_get(writer->cache, item->key));
        entry_watch_send(writer->spec.watch, &item->calls,
                         (struct consul_request){.method = "DELETE", .path = path}, on_deleted,
                         item);
    }
}

static void
run_orphan(struct work_item *item)
{
    const struct entry_writer *writer = item->aux;
    entry_work_start(item);
    if (still_orphaned(item)) {
        take_in_hand(item, entry_cache_get(writer->cache, item->key));
        read_entry(item, on_read_for_delete);
    }
}

/* Rounds. */

static bool
may_write(void *aux, const char *key UNUSED)
{
    const struct entry_writer *writer = aux;
    return entry_watch_freshness(writer->spec.watch) == FRESHNESS_CURRENT &&
           writer->spec.allowed(writer->spec.aux);
}

struct entry_writer *
entry_writer_create(const struct entry_writer_spec *spec)
{
    struct entry_writer *writer = xmalloc(sizeof *writer);
    *writer = (struct entry_writer){.spec = *spec, .cache = entry_watch_cache(spec->watch)};
    struct worker_spec worker = {
        .job = spec->job, .concurrency = 3, .run = run_batch, .allowed = may_write, .aux = writer};
    writer->batches = worker_create(spec->queue, &worker);
    worker.concurrency = 1;
    worker.run = run_orphan;
    writer->orphans = worker_create(spec->queue, &worker);
    return writer;
}

static void
withdraw_problem(void *aux, const char *key)
{
    const struct entry_writer *writer = aux;
    problem_set_set(writer->spec.problem_set, writer->spec.job, key, NULL);
}

void
entry_writer_destroy(struct entry_writer *writer)
{
    if (!writer) {
        return;
    }
    worker_destroy(writer->batches);
    worker_destroy(writer->orphans);
    calls_cancel(&writer->probe);
    offers_end_round(&writer->offered_orphans, withdraw_problem, writer);
    offers_clear(&writer->offered_batches);
    offers_clear(&writer->offered_orphans);
    strlist_clear(&writer->held_back);
    dict_clear(&writer->undone, free);
    free(writer->lockout);
    free(writer);
}

void
entry_writer_offer(struct entry_writer *writer, const char *id, uint64_t diff_hash)
{
    struct entry_cache_changes copied =
        entry_cache_changes(entry_watch_replica(writer->spec.watch));
    if (diff_hash && offers_renew(&writer->offered_batches, id,
                                  diff_hash + 2 * (copied.ours + copied.foreign))) {
        worker_submit(writer->batches, id);
    }
}

static void
offer_orphan(struct entry_writer *writer, const struct config_entry *entry)
{
    /* What keeps Consul from deleting an entry is someone else's entry. */
    uint64_t diff_hash = (entry->digest + 2 * entry_cache_changes(writer->cache).foreign) | 1;
    if (offers_renew(&writer->offered_orphans, entry->key, diff_hash)) {
        worker_submit(writer->orphans, entry->key);
    }
    const char *refusal = entry_cache_refusal(writer->cache, entry->key, 0);
    if (refusal) {
        AUTO_PROBLEMS struct problems problems = {0};
        struct object_ref ref = {.kind = entry_kind_name(entry->kind), .name = entry->name};
        problems_file(&problems, ref, REASON_DELETE_REFUSED, "nothing needs it any more, but %s",
                      refusal);
        problem_set_set(writer->spec.problem_set, writer->spec.job, entry->key, &problems);
    }
}

/* A turn whose offer has lapsed is not cancelled: its request may be on its way, and it ends by
 * itself once it finds nothing to do. */
void
entry_writer_end_round(struct entry_writer *writer)
{
    for (enum entry_kind kind = N_ENTRY_KINDS - 1; kind >= ENTRY_FIRST_WRITTEN; kind--) {
        DICT_FOR_EACH (item, entry_cache_entries(writer->cache, kind)) {
            if (is_orphan(writer, item->value)) {
                offer_orphan(writer, item->value);
            }
        }
    }
    offers_end_round(&writer->offered_batches, NULL, NULL);
    offers_end_round(&writer->offered_orphans, withdraw_problem, writer);
}

bool
entry_writer_is_busy(const struct entry_writer *writer)
{
    return worker_pending(writer->batches) || worker_pending(writer->orphans) ||
           calls_busy(&writer->probe);
}

static const char *
error_of(const struct entry_writer *writer, enum outcome outcome)
{
    return str_or(worker_error(writer->batches, outcome), worker_error(writer->orphans, outcome));
}

const char *
entry_writer_error(const struct entry_writer *writer)
{
    return error_of(writer, OUTCOME_RETRY);
}

const char *
entry_writer_lockout(const struct entry_writer *writer)
{
    return error_of(writer, OUTCOME_FORBIDDEN) ? writer->lockout : NULL;
}
