#include "agent/cluster/names/auditor.h"

#include <stdlib.h>

#include "agent/consul/catalog.h"
#include "agent/kube/local-watches.h"
#include "agent/names/records.h"
#include "agent/runtime/clock.h"
#include "agent/runtime/queue.h"
#include "agent/runtime/timer.h"
#include "consul/names/audit.h"
#include "k8s/json/js.h"

/* Each name has a round this often, at a moment of its own. */
#define ROUND_RESYNCS 3
#define ROUND_LONGEST SECONDS(30)
#define READ_RETRY SECONDS(2)

#define CONCURRENT_WRITES 4
#define CONCURRENT_CATALOG_READS 2

struct auditor {
    const struct job_context *context;
    const struct candidate *candidate;
    void (*changed)(void *aux);
    void *aux;

    struct informer *records, *services;
    struct worker *tidier, *reader; /* Both by the record's key. */
    struct dict names;              /* struct audited_name, by the same. */
    struct dict catalog_errors;     /* Messages, by the same. */
    struct rng rng;
    bool current;
};

struct audited_name {
    struct auditor *auditor;
    char *key;
    struct timer round;

    struct dict gone, present; /* Holders' IDs; the second only as seen live in this round. */
    char *sought_id, *sought_uid;

    bool use_known;
    struct name_use use;
    bool shared;
};

static struct name_audit
audit_of(const struct audited_name *name)
{
    const struct auditor *auditor = name->auditor;
    return (struct name_audit){
        .cache = local_cache(auditor->context->local),
        .record = informer_get(auditor->records, NULL, name->key),
        .gone = &name->gone,
        .use = name->use_known ? &name->use : NULL,
    };
}

static void
on_holder(void *aux, const struct kube_reply *reply)
{
    struct work_item *item = aux;
    const struct auditor *auditor = item->aux;
    struct audited_name *name = dict_get(&auditor->names, item->key);
    dict_put(name_holder_is_gone(reply, name->sought_uid) ? &name->gone : &name->present,
             name->sought_id, NULL);
    work_finish(item, WORK_MORE);
}

/* The cache may lag behind the record, so only a live read shows that a holder is gone.  Returns
 * true if one has been started. */
static bool
seek_holder(struct audited_name *name, const struct name_record *record, struct work_item *item)
{
    const struct auditor *auditor = name->auditor;
    for (size_t i = 0; i < record->n_holders; i++) {
        const struct name_holder *holder = &record->holders[i];
        const char *cached = informer_get(auditor->services, holder->owner.ns, holder->owner.name);
        if (!str_eq(cached, holder->owner.uid) && !dict_has(&name->gone, holder->id) &&
            !dict_has(&name->present, holder->id)) {
            xreplace(&name->sought_id, xstrdup(holder->id));
            xreplace(&name->sought_uid, xstrdup(holder->owner.uid));
            return name_holder_look_up(auditor->context, &item->calls, holder, on_holder, item);
        }
    }
    return false;
}

/* Whoever has changed the record, its watch brings the next turn. */
static void
on_written(void *aux, const struct kube_reply *reply)
{
    struct work_item *item = aux;
    if (!reply->error || reply->outcome == OUTCOME_CONFLICT || reply->absent) {
        work_finish(item, WORK_DONE);
    } else {
        work_fail(item, reply->outcome, reply->retry_after, "cannot write the ConsulName %s: %s",
                  item->key, reply->error);
    }
}

/* Returns what the record should say of outsiders, which the caller frees. */
static char *
file_outsiders(struct audited_name *name, const struct name_audit *audit)
{
    AUTO_PROBLEMS struct problems problems = {0};
    char *outsiders = name_audit_outsiders(audit, &problems);
    problem_set_set(name->auditor->context->problem_set, NAME_AUDIT_JOB, name->key, &problems);
    name->shared = problems.count > 0;
    bool unsure = !audit->use || (audit->use->partial && !name->shared);
    if (unsure && name_audit_insider(audit)) {
        xreplace(&outsiders, xstrdup_or_null(audit->record->outsiders));
    }
    return outsiders;
}

static void
tidy(struct work_item *item)
{
    struct auditor *auditor = item->aux;
    struct audited_name *name = dict_get(&auditor->names, item->key);
    struct name_audit audit = audit_of(name);
    if (!auditor->current || !local_has_listed(auditor->context->local, &kube_namespaces)) {
        work_finish(item, WORK_DONE);
        return;
    } else if (seek_holder(name, audit.record, item)) {
        return;
    }

    AUTO_FREE char *outsiders = file_outsiders(name, &audit);
    AUTO_JSON json_object *body = NULL;
    enum name_tidying step = name_audit_tidy(&audit, outsiders, &body);
    if (step == NAME_TIDY || !work_allowed(item)) {
        work_finish(item, WORK_DONE);
        return;
    }
    name_record_send_tidying(auditor->context->kube, &item->calls, item->key, step, body,
                             on_written, item);
}

/* Failed reads are retried one at a time, so that an outage does not multiply the load. */
static void
retry_a_read(struct auditor *auditor, int64_t delay)
{
    const struct dict_entry *first = dict_first(&auditor->catalog_errors);
    if (first) {
        struct audited_name *name = dict_get(&auditor->names, first->key);
        timer_within(&name->round, delay);
    }
}

/* 'error' may be NULL. */
static void
set_catalog_error(struct auditor *auditor, const char *key, const char *error)
{
    char *old = error ? dict_put(&auditor->catalog_errors, key,
                                 xasprintf("cannot look up %s in the catalog: %s", key, error))
                      : dict_remove(&auditor->catalog_errors, key);
    if (old && !error) {
        retry_a_read(auditor, 0);
    }
    if (!old != !error) {
        auditor->changed(auditor->aux);
    }
    free(old);
}

static void
on_catalog(void *aux, struct catalog_reply *reply)
{
    struct work_item *item = aux;
    struct auditor *auditor = item->aux;
    struct audited_name *name = dict_get(&auditor->names, item->key);

    /* A name that Consul will not even look up must not make the whole job look broken. */
    bool jobs_fault = reply->outcome == OUTCOME_FORBIDDEN ||
                      (reply->outcome == OUTCOME_RETRY && !reply->unreachable);
    set_catalog_error(auditor, item->key,
                      jobs_fault           ? reply->error
                      : reply->use.partial ? "ACLs hide some of its instances"
                                           : NULL);
    if (jobs_fault && reply->outcome == OUTCOME_RETRY) {
        retry_a_read(auditor, MAX(READ_RETRY, reply->retry_after));
    }
    if (reply->use.partial) {
        name_use_extend(&reply->use, &name->use); /* Hidden is not gone. */
    }
    if (!reply->error && !(name->use_known && name_use_equal(&name->use, &reply->use))) {
        name_use_clear(&name->use);
        name->use = reply->use;
        reply->use = (struct name_use){0};
        name->use_known = true;
        worker_submit(auditor->tidier, item->key);
    }
    work_finish(item, WORK_DONE);
}

static void
read_catalog(struct work_item *item)
{
    struct auditor *auditor = item->aux;
    struct audited_name *name = dict_get(&auditor->names, item->key);
    struct name_audit audit = audit_of(name);
    const char *insider = name_audit_insider(&audit);
    if (insider && consul_client_ready(auditor->context->consul)) {
        catalog_read_strangers(auditor->context->consul, &item->calls, audit.record->consul_ns,
                               audit.record->name, insider, on_catalog, item);
    } else {
        set_catalog_error(auditor, item->key, NULL);
        work_finish(item, WORK_DONE);
    }
}

static int64_t
round_period(const struct auditor *auditor)
{
    return MIN(ROUND_RESYNCS * auditor->context->settings->consul.resync, ROUND_LONGEST);
}

static void
start_round(void *aux)
{
    struct audited_name *name = aux;
    struct auditor *auditor = name->auditor;
    dict_clear(&name->present, NULL);
    worker_revisit(auditor->tidier, name->key);
    worker_revisit(auditor->reader, name->key);
    timer_set(&name->round, round_period(auditor));
}

static void
audited_name_destroy(void *value)
{
    struct audited_name *name = value;
    struct auditor *auditor = name->auditor;
    worker_cancel(auditor->tidier, name->key);
    worker_cancel(auditor->reader, name->key);
    problem_set_set(auditor->context->problem_set, NAME_AUDIT_JOB, name->key, NULL);
    free(dict_remove(&auditor->catalog_errors, name->key));
    timer_stop(&name->round);
    dict_clear(&name->gone, NULL);
    dict_clear(&name->present, NULL);
    name_use_clear(&name->use);
    free(name->sought_id);
    free(name->sought_uid);
    free(name->key);
    free(name);
}

static void
forget_swept(struct audited_name *name, const struct name_record *record)
{
    struct dict still = {0};
    for (size_t i = 0; i < record->n_holders; i++) {
        if (dict_has(&name->gone, record->holders[i].id)) {
            dict_put(&still, record->holders[i].id, NULL);
        }
    }
    dict_clear(&name->gone, NULL);
    name->gone = still;
}

static void
on_record(void *aux, const char *key, const void *old UNUSED, const void *now)
{
    struct auditor *auditor = aux;
    struct audited_name *name = dict_get(&auditor->names, key);
    if (!now) {
        audited_name_destroy(dict_remove(&auditor->names, key));
        retry_a_read(auditor, READ_RETRY);
        auditor->changed(auditor->aux);
        return;
    } else if (!name) {
        name = xmalloc(sizeof *name);
        *name = (struct audited_name){.auditor = auditor, .key = xstrdup(key)};
        timer_init(&name->round, auditor->context->loop, start_round, name);
        timer_set(&name->round, rng_between(&auditor->rng, 0, round_period(auditor)));
        dict_put(&auditor->names, key, name);
    }
    forget_swept(name, now);
    worker_submit(auditor->tidier, key);
}

static void
on_state(void *aux)
{
    struct auditor *auditor = aux;
    bool was_current = auditor->current;
    auditor->current = auditor_caches(auditor).freshness == FRESHNESS_CURRENT;
    if (auditor->current && !was_current) {
        DICT_FOR_EACH (entry, &auditor->names) {
            worker_revisit(auditor->tidier, entry->key);
        }
    }
    auditor->changed(auditor->aux);
}

static bool
allowed(void *aux, const char *key UNUSED)
{
    const struct auditor *auditor = aux;
    return !auditor->candidate || candidate_leads(auditor->candidate);
}

static void *
parse_uid(json_object *object)
{
    return xstrdup(str_or(js_string(object, "metadata.uid"), ""));
}

struct auditor *
auditor_create(const struct job_context *context, const struct candidate *candidate,
               void (*changed)(void *aux), void *aux)
{
    static const struct view_class uid_view = {parse_uid, free};
    struct auditor *auditor = xmalloc(sizeof *auditor);
    *auditor = (struct auditor){.context = context,
                                .candidate = candidate,
                                .changed = changed,
                                .aux = aux,
                                .rng = clock_rng()};

    auditor->tidier = worker_create(context->queue, &(struct worker_spec){
                                                        .job = NAME_AUDIT_JOB,
                                                        .concurrency = CONCURRENT_WRITES,
                                                        .run = tidy,
                                                        .allowed = allowed,
                                                        .errors_changed = on_state,
                                                        .aux = auditor,
                                                    });
    auditor->reader = worker_create(context->queue, &(struct worker_spec){
                                                        .job = NAME_AUDIT_JOB,
                                                        .concurrency = CONCURRENT_CATALOG_READS,
                                                        .run = read_catalog,
                                                        .aux = auditor,
                                                    });

    struct informer_spec spec = {.kind = &kube_services,
                                 .view = &uid_view,
                                 .quiet = true,
                                 .state_changed = on_state,
                                 .aux = auditor};
    auditor->services = informer_create(context->kube, &spec);
    spec.kind = &name_records_kind;
    spec.view = &name_record_view;
    spec.consistent = spec.optional = true;
    spec.changed = on_record;
    auditor->records = informer_create(context->kube, &spec);
    return auditor;
}

void
auditor_destroy(struct auditor *auditor)
{
    if (auditor) {
        dict_clear(&auditor->names, audited_name_destroy);
        informer_destroy(auditor->records);
        informer_destroy(auditor->services);
        worker_destroy(auditor->tidier);
        worker_destroy(auditor->reader);
        free(auditor);
    }
}

struct cache_state
auditor_caches(const struct auditor *auditor)
{
    struct cache_state state = CACHE_STATE_CURRENT;
    informer_add_state(auditor->records, &state);
    informer_add_state(auditor->services, &state);
    return state;
}

bool
auditor_synced(const struct auditor *auditor)
{
    return auditor_caches(auditor).freshness != FRESHNESS_UNKNOWN;
}

const char *
auditor_write_error(const struct auditor *auditor, enum outcome outcome)
{
    return worker_error(auditor->tidier, outcome);
}

const char *
auditor_catalog_error(const struct auditor *auditor)
{
    const struct dict_entry *first = dict_first(&auditor->catalog_errors);
    return first ? first->value : NULL;
}

size_t
auditor_count(const struct auditor *auditor)
{
    return dict_count(&auditor->names);
}

size_t
auditor_count_shared(const struct auditor *auditor)
{
    size_t count = 0;
    DICT_FOR_EACH (entry, &auditor->names) {
        count += ((const struct audited_name *) entry->value)->shared;
    }
    return count;
}
