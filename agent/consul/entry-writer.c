/* A write is conditional on the version of the entry that we last read, in a list or by itself, and
 * that showed it to be ours.  A delete cannot be, since Consul ignores "cas" there: it follows a
 * fresh read. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "agent/cluster/routes/leader.h"
#include "agent/runtime/log.h"
#include "k8s/json/js.h"
#include "k8s/util/text.h"

/* A turn that loses this many races for one entry backs off. */
#define MAX_LOST 3

struct entry_work {
    struct config_entry *entry; /* The one in hand. */
    struct dict tried;          /* Keys that Consul has refused in this turn. */
    int lost;
};

static void
entry_work_release(void *data)
{
    struct entry_work *work = data;
    entry_unref(work->entry);
    dict_clear(&work->tried, NULL);
    free(work);
}

static void
entry_work_start(struct work_item *item)
{
    item->data = xcalloc(1, sizeof(struct entry_work));
    item->release = entry_work_release;
}

static const struct config_entry *
in_hand(const struct work_item *item)
{
    return ((const struct entry_work *) item->data)->entry;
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
send_about_entry(struct work_item *item, const char *method, consul_done_fn *done)
{
    AUTO_TEXT struct text path = {0};
    text_format(&path, "/v1/config/%s/", entry_kind_name(in_hand(item)->kind));
    text_put_url(&path, in_hand(item)->name);
    routes_leader_send(item->aux, &item->calls,
                       (struct consul_request){.method = method, .path = path.data}, done, item);
}

/* Puts what a read has shown in the mirror.  Returns NULL, or why the reply is of no use. */
static const char *
take_read(struct work_item *item, const struct http_reply *reply, const char *error)
{
    struct routes_leader *leader = item->aux;
    const struct config_entry *asked = in_hand(item);
    struct config_entry *found = NULL;
    if (!error) {
        AUTO_JSON json_object *json = js_parse(reply->body, reply->length, NULL);
        found = entry_from_json(asked->kind, json, entry_cache_cluster(leader->entry_cache));
        if (!found || found->index <= 0 || !str_eq(found->key, asked->key)) {
            entry_unref(found);
            return "the reply is not that entry";
        }
    } else if (reply->status != 404) {
        return error;
    }
    entry_cache_set(leader->entry_cache, asked->kind, asked->key, found);
    entry_unref(found);
    routes_reconcile_catch_up(leader);
    return NULL;
}

static void
fail(struct work_item *item, const char *verb, const char *cause, int64_t retry_after)
{
    AUTO_FREE char *failure = xasprintf("cannot %s %s: %s", verb, in_hand(item)->key, cause);
    routes_reconcile_within(item->aux, RECONCILE_LATER, false);
    routes_leader_retry_after(item, retry_after, failure);
}

/* Writing a parent's entries, one after the other. */

static void write_next(struct work_item *);

static const struct config_entry *
next_entry(const struct work_item *item)
{
    const struct routes_leader *leader = item->aux;
    const struct entry_work *work = item->data;
    const struct plan_parent *parent = dict_get(&leader->plan->parents, item->key);
    return parent && routes_leader_is_informed(leader) && work_allowed(item)
               ? order_next_write(parent, leader->entry_cache, &work->tried)
               : NULL;
}

static void
on_write_error(struct work_item *item, const struct http_reply *reply, const char *error)
{
    struct routes_leader *leader = item->aux;
    struct entry_work *work = item->data;
    if (!order_is_refusal(reply->status, error)) {
        fail(item, "write", error, reply->retry_after);
        return;
    }
    AUTO_FREE char *message = xasprintf("Consul refuses %s: %s", work->entry->key, error);
    entry_cache_set_refusal(leader->entry_cache, work->entry->key, work->entry->digest, message);
    dict_put(&work->tried, work->entry->key, NULL);
    routes_reconcile_catch_up(leader);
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
on_written(void *aux, const struct http_reply *reply, const char *error)
{
    struct work_item *item = aux;
    struct routes_leader *leader = item->aux;
    struct entry_work *work = item->data;
    if (error) {
        on_write_error(item, reply, error);
    } else if (str_starts(reply->body, "true")) {
        log_info("wrote %s for %s", work->entry->key, item->key);
        entry_cache_set(leader->entry_cache, work->entry->kind, work->entry->key, work->entry);
        work_accepted(item);
        routes_reconcile_catch_up(leader);
        write_next(item);
    } else if (++work->lost < MAX_LOST) {
        send_about_entry(item, "GET", on_read_for_write);
    } else {
        fail(item, "write", "something else keeps changing it", 0);
    }
}

static void
put(struct work_item *item, int64_t index)
{
    const char *text = in_hand(item)->body;
    AUTO_JSON json_object *body = js_parse(text, strlen(text), NULL);
    AUTO_FREE char *path = xasprintf("/v1/config?cas=%" PRId64, index);
    routes_leader_send(item->aux, &item->calls,
                       (struct consul_request){.method = "PUT", .path = path, .body = body},
                       on_written, item);
}

static void
write_next(struct work_item *item)
{
    struct routes_leader *leader = item->aux;
    const struct entry_work *work = item->data;
    const struct config_entry *entry = next_entry(item);
    if (entry) {
        /* Consul does not tell the index of what it has just stored. */
        const struct config_entry *there = entry_cache_get(leader->entry_cache, entry->key);
        take_in_hand(item, entry);
        if (there && !there->index) {
            send_about_entry(item, "GET", on_read_for_write);
        } else {
            put(item, there ? there->index : 0);
        }
        return;
    }

    bool refused = dict_count(&work->tried) > 0;
    if (!refused) {
        routes_reconcile_forget(&leader->offered_parents, item->key);
    }
    if (work->entry) {
        routes_reconcile_within(leader, RECONCILE_LATER, false);
    }
    routes_leader_finish(item, refused ? WORK_REFUSED : WORK_DONE, NULL);
}

static void
run_parent(struct work_item *item)
{
    entry_work_start(item);
    write_next(item);
}

struct worker *
entries_create_parent_worker(struct routes_leader *leader)
{
    struct worker_spec spec = {.job = ROUTES_JOB,
                               .concurrency = 3,
                               .run = run_parent,
                               .allowed = routes_leader_may_write,
                               .aux = leader};
    return worker_create(leader->context->queue, &spec);
}

/* Deleting one entry that no parent wants. */

static bool
has_unknown_object(const struct routes_leader *leader, const char *ns)
{
    for (int which = 0; ns && which < N_WATCHED; which++) {
        const struct informer *informer = leader->watches[which].informer;
        DICT_FOR_EACH (object, informer_unreadable(informer)) {
            if (str_starts(str_after(object->key, ns), "/") &&
                !dict_has(informer_objects(informer), object->key)) {
                return true;
            }
        }
    }
    return false;
}

bool
entries_may_delete(const struct routes_leader *leader, const struct config_entry *entry)
{
    if (!entry || !order_may_delete(leader->plan, leader->entry_cache, entry)) {
        return false;
    }

    /* A 404 for a whole kind may come from a proxy, or from an API server that is starting. */
    bool blind = informer_missing(leader->watches[WATCH_GATEWAYS].informer) ||
                 informer_missing(leader->watches[WATCH_CLASSES].informer);
    return !(blind && entry->kind == ENTRY_GATEWAY) && !has_unknown_object(leader, entry->ns);
}

/* Ends the turn and returns false unless the entry is to be deleted now. */
static bool
still_orphaned(struct work_item *item)
{
    struct routes_leader *leader = item->aux;
    if (routes_leader_is_informed(leader) && work_allowed(item) &&
        entries_may_delete(leader, entry_cache_get(leader->entry_cache, item->key))) {
        return true;
    }
    routes_reconcile_forget(&leader->offered_orphans, item->key);
    if (in_hand(item)) {
        routes_reconcile_within(leader, RECONCILE_LATER, false);
    }
    routes_leader_finish(item, WORK_DONE, NULL);
    return false;
}

static void
on_delete_error(struct work_item *item, const struct http_reply *reply, const char *error)
{
    struct routes_leader *leader = item->aux;
    if (!order_is_refusal(reply->status, error)) {
        fail(item, "delete", error, reply->retry_after);
        return;
    }
    AUTO_FREE char *message = xasprintf("Consul refuses to delete it: %s", error);
    entry_cache_set_refusal(leader->entry_cache, item->key, 0, message);
    routes_reconcile_within(leader, RECONCILE_LATER, false);

    /* Nothing tells us when an ACL changes.  When the entries that need this one do, the review
     * offers it again. */
    routes_leader_finish(item, reply->status == 403 ? WORK_REFUSED : WORK_DONE, NULL);
}

static void
on_deleted(void *aux, const struct http_reply *reply, const char *error)
{
    struct work_item *item = aux;
    struct routes_leader *leader = item->aux;
    if (error) {
        on_delete_error(item, reply, error);
        return;
    }
    log_info("deleted %s", item->key);
    entry_cache_set(leader->entry_cache, in_hand(item)->kind, item->key, NULL);
    routes_reconcile_forget(&leader->offered_orphans, item->key);
    routes_reconcile_within(leader, RECONCILE_LATER, false);
    routes_leader_finish(item, WORK_DONE, NULL);
}

static void
on_read_for_delete(void *aux, const struct http_reply *reply, const char *error)
{
    struct work_item *item = aux;
    const char *cause = take_read(item, reply, error);
    if (cause) {
        on_delete_error(item, reply, cause);
    } else if (still_orphaned(item)) {
        send_about_entry(item, "DELETE", on_deleted);
    }
}

static void
run_orphan(struct work_item *item)
{
    struct routes_leader *leader = item->aux;
    entry_work_start(item);
    if (still_orphaned(item)) {
        take_in_hand(item, entry_cache_get(leader->entry_cache, item->key));
        send_about_entry(item, "GET", on_read_for_delete);
    }
}

struct worker *
entries_create_orphan_worker(struct routes_leader *leader)
{
    struct worker_spec spec = {.job = ROUTES_JOB,
                               .concurrency = 1,
                               .run = run_orphan,
                               .allowed = routes_leader_may_write,
                               .aux = leader};
    return worker_create(leader->context->queue, &spec);
}
