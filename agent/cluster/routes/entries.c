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

struct turn {
    struct config_entry *entry; /* The one in hand. */
    struct dict tried;          /* Keys that Consul has refused in this turn. */
    int lost;
};

static void
turn_release(void *data)
{
    struct turn *turn = data;
    entry_unref(turn->entry);
    dict_clear(&turn->tried, NULL);
    free(turn);
}

static void
turn_start(struct write *write)
{
    write->data = xcalloc(1, sizeof(struct turn));
    write->release = turn_release;
}

static const struct config_entry *
in_hand(const struct write *write)
{
    return ((const struct turn *) write->data)->entry;
}

static void
take_in_hand(struct write *write, const struct config_entry *entry)
{
    struct turn *turn = write->data;
    struct config_entry *old = turn->entry;
    turn->lost = old && str_eq(old->key, entry->key) ? turn->lost : 0;
    turn->entry = entry_ref((struct config_entry *) entry);
    entry_unref(old);
}

static void
send_about_entry(struct write *write, const char *method, consul_done_fn *done)
{
    AUTO_TEXT struct text path = {0};
    text_format(&path, "/v1/config/%s/", entry_kind_name(in_hand(write)->kind));
    text_put_url(&path, in_hand(write)->name);
    term_send(write->aux, &write->calls,
              (struct consul_request){.method = method, .path = path.data}, done, write);
}

/* Puts what a read has shown in the mirror.  Returns NULL, or why the reply is of no use. */
static const char *
take_read(struct write *write, const struct http_reply *reply, const char *error)
{
    struct term *term = write->aux;
    const struct config_entry *asked = in_hand(write);
    struct config_entry *found = NULL;
    if (!error) {
        AUTO_JSON json_object *json = js_parse(reply->body, reply->length, NULL);
        found = entry_from_json(asked->kind, json, mirror_cluster(term->mirror));
        if (!found || found->index <= 0 || !str_eq(found->key, asked->key)) {
            entry_unref(found);
            return "the reply is not that entry";
        }
    } else if (reply->status != 404) {
        return error;
    }
    mirror_set(term->mirror, asked->kind, asked->key, found);
    entry_unref(found);
    review_catch_up(term);
    return NULL;
}

static void
fail(struct write *write, const char *verb, const char *cause, int64_t retry_after)
{
    AUTO_FREE char *failure = xasprintf("cannot %s %s: %s", verb, in_hand(write)->key, cause);
    review_within(write->aux, REVIEW_LATER, false);
    term_retry_after(write, retry_after, failure);
}

/* Writing a parent's entries, one after the other. */

static void write_next(struct write *);

static const struct config_entry *
next_entry(const struct write *write)
{
    const struct term *term = write->aux;
    const struct turn *turn = write->data;
    const struct plan_parent *parent = dict_get(&term->plan->parents, write->key);
    return parent && term_is_informed(term) && write_allowed(write)
               ? order_next_write(parent, term->mirror, &turn->tried)
               : NULL;
}

static void
on_write_error(struct write *write, const struct http_reply *reply, const char *error)
{
    struct term *term = write->aux;
    struct turn *turn = write->data;
    if (!order_is_refusal(reply->status, error)) {
        fail(write, "write", error, reply->retry_after);
        return;
    }
    AUTO_FREE char *message = xasprintf("Consul refuses %s: %s", turn->entry->key, error);
    mirror_set_refusal(term->mirror, turn->entry->key, turn->entry->digest, message);
    dict_put(&turn->tried, turn->entry->key, NULL);
    review_catch_up(term);
    write_next(write);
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
    struct write *write = aux;
    struct term *term = write->aux;
    struct turn *turn = write->data;
    if (error) {
        on_write_error(write, reply, error);
    } else if (str_starts(reply->body, "true")) {
        log_info("wrote %s for %s", turn->entry->key, write->key);
        mirror_set(term->mirror, turn->entry->kind, turn->entry->key, turn->entry);
        write_accepted(write);
        review_catch_up(term);
        write_next(write);
    } else if (++turn->lost < MAX_LOST) {
        send_about_entry(write, "GET", on_read_for_write);
    } else {
        fail(write, "write", "something else keeps changing it", 0);
    }
}

static void
put(struct write *write, int64_t index)
{
    const char *text = in_hand(write)->body;
    AUTO_JSON json_object *body = js_parse(text, strlen(text), NULL);
    AUTO_FREE char *path = xasprintf("/v1/config?cas=%" PRId64, index);
    term_send(write->aux, &write->calls,
              (struct consul_request){.method = "PUT", .path = path, .body = body}, on_written,
              write);
}

static void
write_next(struct write *write)
{
    struct term *term = write->aux;
    const struct turn *turn = write->data;
    const struct config_entry *entry = next_entry(write);
    if (entry) {
        /* Consul does not tell the index of what it has just stored. */
        const struct config_entry *there = mirror_get(term->mirror, entry->key);
        take_in_hand(write, entry);
        if (there && !there->index) {
            send_about_entry(write, "GET", on_read_for_write);
        } else {
            put(write, there ? there->index : 0);
        }
        return;
    }

    bool refused = dict_count(&turn->tried) > 0;
    if (!refused) {
        review_forget(&term->offered_parents, write->key);
    }
    if (turn->entry) {
        review_within(term, REVIEW_LATER, false);
    }
    term_finish(write, refused ? WRITE_REFUSED : WRITE_DONE, NULL);
}

static void
run_parent(struct write *write)
{
    turn_start(write);
    write_next(write);
}

struct writer *
entries_create_parent_writer(struct term *term)
{
    struct writer_spec spec = {.job = ROUTES_JOB,
                               .concurrency = 3,
                               .run = run_parent,
                               .allowed = term_may_write,
                               .aux = term};
    return writer_create(term->agent->queue, &spec);
}

/* Deleting one entry that no parent wants. */

static bool
has_unknown_object(const struct term *term, const char *ns)
{
    for (int which = 0; ns && which < N_WATCHED; which++) {
        const struct informer *informer = term->watches[which].informer;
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
entries_may_delete(const struct term *term, const struct config_entry *entry)
{
    if (!entry || !order_may_delete(term->plan, term->mirror, entry)) {
        return false;
    }

    /* A 404 for a whole kind may come from a proxy, or from an API server that is starting. */
    bool blind = informer_missing(term->watches[WATCH_GATEWAYS].informer) ||
                 informer_missing(term->watches[WATCH_CLASSES].informer);
    return !(blind && entry->kind == ENTRY_GATEWAY) && !has_unknown_object(term, entry->ns);
}

/* Ends the turn and returns false unless the entry is to be deleted now. */
static bool
still_orphaned(struct write *write)
{
    struct term *term = write->aux;
    if (term_is_informed(term) && write_allowed(write) &&
        entries_may_delete(term, mirror_get(term->mirror, write->key))) {
        return true;
    }
    review_forget(&term->offered_orphans, write->key);
    if (in_hand(write)) {
        review_within(term, REVIEW_LATER, false);
    }
    term_finish(write, WRITE_DONE, NULL);
    return false;
}

static void
on_delete_error(struct write *write, const struct http_reply *reply, const char *error)
{
    struct term *term = write->aux;
    if (!order_is_refusal(reply->status, error)) {
        fail(write, "delete", error, reply->retry_after);
        return;
    }
    AUTO_FREE char *message = xasprintf("Consul refuses to delete it: %s", error);
    mirror_set_refusal(term->mirror, write->key, 0, message);
    review_within(term, REVIEW_LATER, false);

    /* Nothing tells us when an ACL changes.  When the entries that need this one do, the review
     * offers it again. */
    term_finish(write, reply->status == 403 ? WRITE_REFUSED : WRITE_DONE, NULL);
}

static void
on_deleted(void *aux, const struct http_reply *reply, const char *error)
{
    struct write *write = aux;
    struct term *term = write->aux;
    if (error) {
        on_delete_error(write, reply, error);
        return;
    }
    log_info("deleted %s", write->key);
    mirror_set(term->mirror, in_hand(write)->kind, write->key, NULL);
    review_forget(&term->offered_orphans, write->key);
    review_within(term, REVIEW_LATER, false);
    term_finish(write, WRITE_DONE, NULL);
}

static void
on_read_for_delete(void *aux, const struct http_reply *reply, const char *error)
{
    struct write *write = aux;
    const char *cause = take_read(write, reply, error);
    if (cause) {
        on_delete_error(write, reply, cause);
    } else if (still_orphaned(write)) {
        send_about_entry(write, "DELETE", on_deleted);
    }
}

static void
run_orphan(struct write *write)
{
    struct term *term = write->aux;
    turn_start(write);
    if (still_orphaned(write)) {
        take_in_hand(write, mirror_get(term->mirror, write->key));
        send_about_entry(write, "GET", on_read_for_delete);
    }
}

struct writer *
entries_create_orphan_writer(struct term *term)
{
    struct writer_spec spec = {.job = ROUTES_JOB,
                               .concurrency = 1,
                               .run = run_orphan,
                               .allowed = term_may_write,
                               .aux = term};
    return writer_create(term->agent->queue, &spec);
}
