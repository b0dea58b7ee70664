/* No reply refers to the claim that caused it, which may be gone by then.  Each only adds a fact,
 * and the next turn rules again. */
#include "agent/names/dossier.h"

#include <stdlib.h>

#include "agent/kube/local-watches.h"
#include "agent/runtime/clock.h"
#include "k8s/json/js.h"
#include "k8s/util/text.h"

struct dossier {
    const struct job_context *context;
    struct name_records *records;
    const char *key;

    /* From Kubernetes. */
    int64_t begun_at; /* When the first of these was asked for, or 0. */
    bool record_known;
    struct name_record *record;
    bool cache_is_behind;      /* A write has lost, so only a live read will do. */
    struct dict present, gone; /* Holders' IDs. */
    struct dict roomy, full;   /* Namespaces, by whether they may make this record. */
    char *write_refusal;

    int64_t use_read_at; /* 0 if 'use' is not known. */
    struct name_use use;

    /* The request under way. */
    struct work_item *item;
    char *subject, *uid;
};

struct dossier *
dossier_create(const struct job_context *context, struct name_records *records, const char *key)
{
    struct dossier *dossier = xmalloc(sizeof *dossier);
    *dossier = (struct dossier){.context = context, .records = records, .key = key};
    return dossier;
}

static void
set_record(struct dossier *dossier, bool known, json_object *object)
{
    name_record_view.destroy(dossier->record);
    dossier->record = object ? name_record_view.parse(object) : NULL;
    dossier->record_known = known;
}

void
dossier_expire(struct dossier *dossier, int64_t cutoff, bool catalog_too)
{
    if (dossier->begun_at < cutoff) {
        dossier->begun_at = 0;
        set_record(dossier, false, NULL);
        dict_clear(&dossier->present, NULL);
        dict_clear(&dossier->gone, NULL);
        dict_clear(&dossier->roomy, NULL);
        dict_clear(&dossier->full, NULL);
        xreplace(&dossier->write_refusal, NULL);
    }
    if (catalog_too && dossier->use_read_at < cutoff) {
        dossier->use_read_at = 0;
        name_use_clear(&dossier->use);
    }
}

void
dossier_destroy(struct dossier *dossier)
{
    if (dossier) {
        dossier_expire(dossier, NEVER, true);
        free(dossier->subject);
        free(dossier->uid);
        free(dossier);
    }
}

void
dossier_take_catalog(struct dossier *dossier, struct name_use *use)
{
    name_use_clear(&dossier->use);
    dossier->use = *use;
    *use = (struct name_use){0};
    dossier->use_read_at = clock_now();
}

static void
go_on(struct dossier *dossier)
{
    dossier->begun_at = dossier->begun_at ? dossier->begun_at : clock_now();
    work_finish(dossier->item, WORK_MORE);
}

static void
retry(struct dossier *dossier, const char *verb, const struct kube_reply *reply)
{
    dossier_expire(dossier, NEVER, false);
    if (!reply->status) {
        work_finish(dossier->item, WORK_FAILED); /* That is the "kubernetes" component's news. */
        return;
    }
    work_fail(dossier->item, OUTCOME_RETRY, reply->retry_after, "cannot %s the ConsulName %s: %s",
              verb, dossier->key, reply->error);
}

static void
on_record(void *aux, const struct kube_reply *reply)
{
    struct dossier *dossier = aux;
    name_records_note_read(dossier->records, reply);
    if (!reply->error || reply->absent) {
        set_record(dossier, true, reply->body);
    } else if (!name_records_lack(dossier->records)) {
        retry(dossier, "read", reply);
        return;
    }
    go_on(dossier);
}

/* Unknown is not absent: a holder that cannot be read still holds. */
static void
on_holder(void *aux, const struct kube_reply *reply)
{
    struct dossier *dossier = aux;
    bool gone = name_holder_is_gone(reply, dossier->uid);
    dict_put(gone ? &dossier->gone : &dossier->present, dossier->subject, NULL);
    go_on(dossier);
}

static void
note_failed_write(struct dossier *dossier, const struct kube_reply *reply)
{
    if (outcome_is_final(reply->outcome)) {
        xreplace(&dossier->write_refusal, xasprintf("cannot write ConsulNames: %s", reply->error));
        go_on(dossier);
    } else {
        dossier->cache_is_behind = true;
        retry(dossier, "write", reply);
    }
}

static void
on_shard(void *aux, const struct kube_reply *reply)
{
    struct dossier *dossier = aux;
    if (reply->error) {
        note_failed_write(dossier, reply);
        return;
    }
    bool full = js_length(js_array(reply->body, "items")) >= NAME_RECORDS_PER_SHARD;
    dict_put(full ? &dossier->full : &dossier->roomy, dossier->subject, NULL);
    go_on(dossier);
}

static void
on_written(void *aux, const struct kube_reply *reply)
{
    struct dossier *dossier = aux;
    if (!reply->error) {
        work_accepted(dossier->item);
        set_record(dossier, true, reply->body);
        go_on(dossier);
    } else if (reply->outcome == OUTCOME_CONFLICT || reply->absent) {

        dossier->cache_is_behind = true;
        set_record(dossier, false, NULL);
        go_on(dossier);
    } else {
        note_failed_write(dossier, reply);
    }
}

static enum dossier_result
ask(struct dossier *dossier, struct kube_request request, kube_done_fn *done)
{
    request.kind = &name_records_kind;
    kube_send(dossier->context->kube, &dossier->item->calls, &request, done, dossier);
    return DOSSIER_ASKING;
}

static enum dossier_result
create_record(struct dossier *dossier, const struct name_claim *claim, enum name_basis basis)
{
    if (dict_has(&dossier->roomy, claim->owner.ns)) {
        AUTO_JSON json_object *body = name_record_new(claim, basis);
        return ask(dossier, (struct kube_request){.method = "POST", .body = body}, on_written);
    }
    AUTO_FREE char *selector = name_record_shard_selector(claim);
    AUTO_TEXT struct text query = {0};
    text_puts(&query, "resourceVersion=0&labelSelector=");
    text_put_url(&query, selector);
    xreplace(&dossier->subject, xstrdup(claim->owner.ns));
    return ask(dossier, (struct kube_request){.query = query.data}, on_shard);
}

static enum dossier_result
look_for_holder(struct dossier *dossier, const struct name_holder *holder)
{
    xreplace(&dossier->subject, xstrdup(holder->id));
    xreplace(&dossier->uid, xstrdup(holder->owner.uid));
    if (!name_holder_look_up(dossier->context, &dossier->item->calls, holder, on_holder, dossier)) {
        dict_put(&dossier->present, holder->id, NULL);
        go_on(dossier);
    }
    return DOSSIER_ASKING;
}

static void
on_tidied(void *aux, const struct kube_reply *reply)
{
    struct dossier *dossier = aux;
    if (reply->error && reply->outcome != OUTCOME_CONFLICT && !reply->absent) {
        note_failed_write(dossier, reply);
    } else {
        dossier->cache_is_behind = true;
        set_record(dossier, false, NULL);
        go_on(dossier);
    }
}

/* There may be no leader to sweep a full record.  Returns true if a step to that end is under way.
 */
static bool
make_room(struct dossier *dossier, const struct name_record *record)
{
    if (dossier->context->settings->role == AGENT_ROLE_NODE) {
        return false;
    }
    bool any_gone = false;
    for (size_t i = 0; i < record->n_holders; i++) {
        const struct name_holder *holder = &record->holders[i];
        if (dict_has(&dossier->gone, holder->id)) {
            any_gone = true;
        } else if (!dict_has(&dossier->present, holder->id)) {
            look_for_holder(dossier, holder);
            return true;
        }
    }

    AUTO_JSON json_object *body = NULL;
    struct name_audit audit = {.record = record, .gone = &dossier->gone};
    enum name_tidying step =
        any_gone ? name_audit_tidy(&audit, record->outsiders, &body) : NAME_TIDY;
    if (step != NAME_TIDY) {
        name_record_send_tidying(dossier->context->kube, &dossier->item->calls, dossier->key, step,
                                 body, on_tidied, dossier);
    }
    return step != NAME_TIDY;
}

/* Instances show in the catalog, and so keep others out even with no record.  A route does not: it
 * would take the calls of whoever deploys the name later. */
static enum dossier_result
go_over_budget(const struct dossier *dossier, const struct name_record *record,
               const struct name_claim *claim, enum name_basis basis, char **why)
{
    bool holds = false;
    for (size_t i = 0; record && i < record->n_holders; i++) {
        holds |= str_eq(record->holders[i].owner.ns, claim->owner.ns) &&
                 dict_has(&dossier->present, record->holders[i].id);
    }
    bool refused = claim->purpose != NAME_FOR_INSTANCES && !claim->in_force && !holds &&
                   basis != NAME_BASIS_GRANT;

    AUTO_FREE char *quoted = str_quote(claim->name);
    AUTO_FREE char *limit =
        record
            ? xasprintf("its record is at the limit of %d holders, or %d from one namespace",
                        NAME_HOLDERS_MOST, NAME_HOLDERS_PER_NAMESPACE)
            : xasprintf("this namespace is at its limit of ConsulNames (%d in each of %d shards)",
                        NAME_RECORDS_PER_SHARD, NAME_SHARDS);
    *why = xasprintf("the Consul name %s %s, since %s", quoted,
                     refused ? "cannot be routed" : "is used but not held", limit);
    return refused ? DOSSIER_REFUSED : DOSSIER_OVER_BUDGET;
}

static enum dossier_result
put_on_record(struct dossier *dossier, const struct name_record *record,
              const struct name_claim *claim, enum name_basis basis, char **why)
{
    bool full = record ? !name_record_has_room(record, claim->owner.ns)
                       : dict_has(&dossier->full, claim->owner.ns);
    if (dossier->write_refusal) {
        *why = xstrdup(dossier->write_refusal);
        return DOSSIER_UNWRITABLE;
    } else if (full) {
        return record && make_room(dossier, record)
                   ? DOSSIER_ASKING
                   : go_over_budget(dossier, record, claim, basis, why);
    } else if (!record) {
        return create_record(dossier, claim, basis);
    }
    AUTO_JSON json_object *patch = name_record_join_patch(record, claim, basis);
    return ask(dossier,
               (struct kube_request){.method = "PATCH",
                                     .name = dossier->key,
                                     .subresource = "status",
                                     .content_type = KUBE_MERGE_PATCH,
                                     .body = patch},
               on_written);
}

enum dossier_result
dossier_advance(struct dossier *dossier, const struct dossier_query *query, struct work_item *item,
                char **why)
{
    const struct name_claim *claim = query->claim;
    dossier->item = item;

    bool lacking = name_records_lack(dossier->records) != NULL;
    const struct name_record *record = lacking ? NULL : dossier->record;
    if (!lacking && !dossier->record_known) {
        if (!query->all || informer_freshness(query->all) != FRESHNESS_CURRENT ||
            dossier->cache_is_behind) {
            return ask(dossier, (struct kube_request){.name = dossier->key}, on_record);
        }
        record = informer_get(query->all, NULL, dossier->key);
    }

    struct name_evidence evidence = {
        .cache = local_cache(dossier->context->local),
        .record = record,
        .present = &dossier->present,
        .gone = &dossier->gone,
        .use = dossier->use_read_at ? &dossier->use : NULL,
        .unrecorded = query->unrecorded,
    };
    struct name_ruling ruling = name_rule(claim, &evidence);
    switch (ruling.finding) {
    case NAME_NEEDS_HOLDER:
        return look_for_holder(dossier, ruling.holder);
    case NAME_NEEDS_CATALOG:
        return DOSSIER_NEEDS_CATALOG;
    case NAME_IS_TAKEN:
        *why = ruling.refusal;
        return DOSSIER_REFUSED;
    case NAME_IS_HELD:
        return DOSSIER_RECORDED;
    case NAME_IS_LAWFUL:
        if (!lacking && query->may_write && !str_empty(claim->owner.uid)) {
            return put_on_record(dossier, record, claim, ruling.basis, why);
        }
        break;
    case NAME_IS_TOLERATED:
        break;
    }
    return DOSSIER_UNRECORDED;
}
