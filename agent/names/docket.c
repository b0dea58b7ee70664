#include "agent/names/docket.h"

#include <stdlib.h>
#include <utlist.h>

#include "agent/consul/catalog.h"
#include "agent/kube/events.h"
#include "agent/kube/local-watches.h"
#include "agent/names/dossier.h"
#include "agent/runtime/clock.h"
#include "agent/runtime/timer.h"
#include "consul/names/names.h"

#define JOB "names"

/* Without a leader Consul takes many seconds to answer, so the catalog has a worker of its own, and
 * holds up no name that the records can settle. */
#define CONCURRENT_HEARINGS 8
#define CONCURRENT_CATALOG_READS 2

/* How long a fact is good enough to let somebody in on. */
#define FRESH_FOR SECONDS(2)

/* A newcomer to a hold this old has it confirmed, without waiting: someone may delete a record. */
#define CONFIRM_AFTER SECONDS(60)

/* How many times consul.resync pass before a claim is heard again; a refusal takes one. */
#define UNWRITABLE_RESYNCS 3
#define SLOW_RESYNCS 30

struct docket {
    const struct job_context *context;
    struct name_records *records;
    struct worker *hearings, *catalog; /* Both by the record's key. */
    struct dict cases;                 /* struct name_case, by the same. */
    struct dict inquiries;
    size_t n_unwritable;
    bool may_write, lacking, namespaces_listed;

    int followers;
    struct informer *all;
    struct hook on_records, on_local, on_consul;
};

/* All the claims to one name. */
struct name_case {
    struct docket *docket;
    char *key;
    struct name_inquiry *inquiries;
    struct dossier *dossier; /* NULL while no claim is due. */
    bool reading_catalog;
    struct timer rehearing;
};

struct name_inquiry {
    struct name_case *name_case;
    struct name_inquiry *prev, *next;
    char *key;
    struct name_claim claim; /* Owns its strings.  'in_force' if it is for any who make it. */
    size_t n_claimants, n_in_force;
    bool granted;
    struct hooks hooks;

    bool due;
    enum dossier_result ruling; /* DOSSIER_ASKING while there is none. */
    char *why;
    int64_t ruled_at;
};

static bool
is_unrecorded(const struct name_inquiry *inquiry)
{
    return inquiry->ruling >= DOSSIER_UNRECORDED;
}

static bool
has_grant(const struct docket *docket, const struct name_claim *claim)
{
    return name_is_granted(
        claim->name, node_cache_namespace(local_cache(docket->context->local), claim->owner.ns));
}

/* Takes over 'why'. */
static void
set_ruling(struct name_inquiry *inquiry, enum dossier_result ruling, char *why)
{
    struct docket *docket = inquiry->name_case->docket;
    const struct job_context *context = docket->context;
    if (ruling == DOSSIER_REFUSED && !str_eq(why, inquiry->why) &&
        inquiry->claim.purpose == NAME_FOR_INSTANCES) {
        events_warning(context->events, inquiry->claim.owner, REASON_NAME_CONFLICT, why);
    }

    if (ruling == DOSSIER_OVER_BUDGET || inquiry->ruling == DOSSIER_OVER_BUDGET) {
        AUTO_PROBLEMS struct problems problems = {0};
        if (ruling == DOSSIER_OVER_BUDGET) {
            problems_file(&problems, inquiry->claim.owner, REASON_OVER_BUDGET, "%s", why);
        }
        problem_set_set(context->problem_set, JOB, inquiry->key, &problems);
    }

    docket->n_unwritable -= inquiry->ruling == DOSSIER_UNWRITABLE;
    if (ruling == DOSSIER_UNWRITABLE) {
        if (!docket->n_unwritable++) {
            name_records_note_refusal(docket->records, why);
        }
    } else if (inquiry->ruling == DOSSIER_UNWRITABLE && !docket->n_unwritable) {
        name_records_note_refusal(docket->records, NULL);
    }

    inquiry->ruling = ruling;
    inquiry->ruled_at = clock_now();
    xreplace(&inquiry->why, why);
}

/* The last ruling stands meanwhile. */
static void
schedule(struct name_inquiry *inquiry)
{
    struct name_case *name_case = inquiry->name_case;
    struct worker *hearings = name_case->docket->hearings;
    if (inquiry->due) {
        return;
    }
    inquiry->due = true;
    if (name_case->dossier) {
        dossier_expire(name_case->dossier, clock_now() - FRESH_FOR, true);
    }
    if (inquiry_verdict(inquiry).answer == NAME_WAITING &&
        !worker_key_error(hearings, name_case->key).message) {
        worker_submit_urgent(hearings, name_case->key);
    } else {
        worker_revisit(hearings, name_case->key);
    }
}

/* For a ruling that can no longer be relied on. */
static void
reopen(struct name_inquiry *inquiry)
{
    set_ruling(inquiry, DOSSIER_ASKING, NULL);
    schedule(inquiry);
}

/* When to hear a claim again although nothing is known to have changed, or NEVER. */
static int64_t
rehearing_time(const struct name_inquiry *inquiry)
{
    const struct docket *docket = inquiry->name_case->docket;
    int64_t resync = docket->context->settings->consul.resync;
    if (inquiry->due) {
        return NEVER;
    } else if (inquiry->ruling == DOSSIER_REFUSED) {
        return inquiry->ruled_at + resync;
    } else if (inquiry->ruling == DOSSIER_UNWRITABLE) {
        return inquiry->ruled_at + UNWRITABLE_RESYNCS * resync;
    }
    bool settled = inquiry->ruling == DOSSIER_RECORDED
                       ? inquiry->claim.purpose == NAME_FOR_INSTANCES
                       : docket->lacking || !docket->may_write;
    return settled ? NEVER : inquiry->ruled_at + SLOW_RESYNCS * resync;
}

/* Those that are nearly due go along, to share the reads. */
static void
rehear(void *aux)
{
    struct name_case *name_case = aux;
    int64_t now = clock_now(), next = NEVER;
    struct name_inquiry *inquiry;
    DL_FOREACH (name_case->inquiries, inquiry) {
        int64_t when = rehearing_time(inquiry);
        if (when <= now + name_case->docket->context->settings->consul.resync / 2) {
            schedule(inquiry);
        } else {
            next = MIN(next, when);
        }
    }
    if (next != NEVER) {
        timer_within(&name_case->rehearing, next - now);
    }
}

static void
tell_case(const struct name_case *name_case)
{
    struct name_inquiry *inquiry;
    DL_FOREACH (name_case->inquiries, inquiry) {
        hooks_run(&inquiry->hooks, NULL);
    }
}

static int
compare_standing(const struct name_inquiry *a, const struct name_inquiry *b)
{
    return a->claim.in_force != b->claim.in_force ? b->claim.in_force - a->claim.in_force
           : a->claim.created != b->claim.created ? (a->claim.created < b->claim.created ? -1 : 1)
                                                  : str_cmp(a->key, b->key);
}

static enum dossier_result
hear(struct name_inquiry *inquiry, struct work_item *item)
{
    struct name_case *name_case = inquiry->name_case;
    struct docket *docket = name_case->docket;
    AUTO_STRLIST struct strlist unrecorded = {0};
    const struct name_inquiry *other;
    DL_FOREACH (name_case->inquiries, other) {
        if (other != inquiry && is_unrecorded(other) &&
            other->claim.purpose == NAME_FOR_INSTANCES) {
            strlist_add_new(&unrecorded, other->claim.owner.ns);
        }
    }

    if (!name_case->dossier) {
        name_case->dossier = dossier_create(docket->context, docket->records, name_case->key);
    }
    struct dossier_query query = {&inquiry->claim, &unrecorded, docket->all, docket->may_write};
    char *why = NULL;
    enum dossier_result result = dossier_advance(name_case->dossier, &query, item, &why);
    if (result != DOSSIER_ASKING && result != DOSSIER_NEEDS_CATALOG) {
        inquiry->due = false;
        set_ruling(inquiry, result, why);
        int64_t when = rehearing_time(inquiry);
        if (when != NEVER) {
            timer_within(&name_case->rehearing, when - clock_now());
        }
        hooks_run(&inquiry->hooks, NULL);
    }
    return result;
}

static void
run_hearing(struct work_item *item)
{
    struct docket *docket = item->aux;
    struct name_case *name_case = dict_get(&docket->cases, item->key);
    if (!docket->namespaces_listed) {
        work_finish(item, WORK_DONE);
        return;
    }

    bool needs_catalog = false;
    struct name_inquiry *inquiry;
    DL_SORT(name_case->inquiries, compare_standing);
    DL_FOREACH (name_case->inquiries, inquiry) {
        enum dossier_result result = inquiry->due ? hear(inquiry, item) : inquiry->ruling;
        if (inquiry->due && result == DOSSIER_ASKING) {
            return;
        }
        needs_catalog |= result == DOSSIER_NEEDS_CATALOG;
    }

    if (!needs_catalog) {
        worker_cancel(docket->catalog, item->key);
        dossier_destroy(STEAL(name_case->dossier));
    } else if (!name_case->reading_catalog) {
        worker_submit(docket->catalog, item->key);
    }
    name_case->reading_catalog = needs_catalog;
    work_finish(item, WORK_DONE);
}

static void
on_catalog(void *aux, struct catalog_reply *reply)
{
    struct work_item *item = aux;
    struct docket *docket = item->aux;
    struct name_case *name_case = dict_get(&docket->cases, item->key);
    if (reply->unreachable) {
        work_finish(item, WORK_FAILED);
    } else if (reply->error) {
        /* A 404 is for a name that no URL can carry, and will not pass. */
        work_fail(item, reply->outcome == OUTCOME_ABSENT ? OUTCOME_REFUSED : reply->outcome,
                  reply->retry_after, "%s", reply->error);
    } else {
        name_case->reading_catalog = false;
        dossier_expire(name_case->dossier, clock_now() - FRESH_FOR, false);
        dossier_take_catalog(name_case->dossier, &reply->use);
        worker_submit_urgent(docket->hearings, item->key);
        work_finish(item, WORK_DONE);
    }
}

static void
run_catalog_read(struct work_item *item)
{
    struct docket *docket = item->aux;
    const struct name_case *name_case = dict_get(&docket->cases, item->key);
    const struct name_claim *claim = &name_case->inquiries->claim;
    if (!name_case->reading_catalog) {
        work_finish(item, WORK_DONE);
        return;
    }
    catalog_read_name(docket->context->consul, &item->calls, claim->consul_ns, claim->name,
                      on_catalog, item);
}

static void
on_errors(void *aux)
{
    const struct docket *docket = aux;
    DICT_FOR_EACH (entry, &docket->cases) {
        const struct name_case *name_case = entry->value;
        if (name_case->dossier) {
            tell_case(name_case);
        }
    }
}

static void
on_consul(void *aux, const void *event UNUSED)
{
    struct docket *docket = aux;
    DICT_FOR_EACH (entry, &docket->cases) {
        const struct name_case *name_case = entry->value;
        if (name_case->reading_catalog && consul_client_ready(docket->context->consul)) {
            worker_submit(docket->catalog, entry->key);
        }
    }
}

static const char *
grants_of(const struct namespace_info *object)
{
    return object ? strmap_get(&object->meta.annotations, NAMES_ANNOTATION) : NULL;
}

/* A grant matters to its own namespace's claims, and to the routes that it may beat. */
static void
review_grants(struct docket *docket)
{
    DICT_FOR_EACH (entry, &docket->inquiries) {
        struct name_inquiry *inquiry = entry->value;
        if (inquiry->granted != has_grant(docket, &inquiry->claim)) {
            inquiry->granted = !inquiry->granted;
            reopen(inquiry);
            hooks_run(&inquiry->hooks, NULL);
        } else if (inquiry->claim.purpose != NAME_FOR_INSTANCES && !docket->lacking) {
            schedule(inquiry);
        }
    }
}

static void
on_local(void *aux, const void *event_)
{
    struct docket *docket = aux;
    const struct local_event *event = event_;
    if (event->type == LOCAL_NAMESPACE && docket->namespaces_listed) {
        if (!str_eq(grants_of(event->old), grants_of(event->now))) {
            review_grants(docket);
        }
    } else if (event->type == LOCAL_STATE && !docket->namespaces_listed &&
               local_has_listed(docket->context->local, &kube_namespaces)) {
        docket->namespaces_listed = true;
        review_grants(docket);
        DICT_FOR_EACH (entry, &docket->cases) {
            worker_submit(docket->hearings, entry->key);
        }
    }
}

static void
on_record(void *aux, const char *key, const void *old UNUSED, const void *now UNUSED)
{
    struct docket *docket = aux;
    struct name_case *name_case = dict_get(&docket->cases, key);
    if (!name_case) {
        return;
    }
    if (name_case->dossier) {
        dossier_expire(name_case->dossier, NEVER, false);
    }
    struct name_inquiry *inquiry;
    DL_FOREACH (name_case->inquiries, inquiry) {
        schedule(inquiry);
    }
}

static void
update_watch(struct docket *docket)
{
    if (!docket->followers || !name_records_served(docket->records)) {
        informer_destroy(STEAL(docket->all));
    } else if (!docket->all) {
        docket->all = informer_create(docket->context->kube, &(struct informer_spec){
                                                                 .kind = &name_records_kind,
                                                                 .view = &name_record_view,
                                                                 .consistent = true,
                                                                 .quiet = true,
                                                                 .changed = on_record,
                                                                 .aux = docket,
                                                             });
    }
}

void
docket_follow(struct docket *docket, int change)
{
    docket->followers += change;
    update_watch(docket);
}

/* What was let in while nothing could be recorded is judged afresh once something can. */
static void
update_mode(void *aux, const void *event UNUSED)
{
    struct docket *docket = aux;
    const struct settings *settings = docket->context->settings;
    bool could_record = docket->may_write && !docket->lacking;
    docket->may_write = !settings->dry_run && settings->profiles.state != PROFILES_UNREAD;
    docket->lacking = name_records_lack(docket->records) != NULL;
    update_watch(docket);
    if (could_record || !docket->may_write || docket->lacking) {
        return;
    }
    DICT_FOR_EACH (entry, &docket->inquiries) {
        struct name_inquiry *inquiry = entry->value;
        if (is_unrecorded(inquiry)) {
            reopen(inquiry);
            hooks_run(&inquiry->hooks, NULL);
        } else {
            schedule(inquiry);
        }
    }
}

void
docket_reconfigure(struct docket *docket)
{
    update_mode(docket, NULL);
}

struct docket *
docket_create(const struct job_context *context, struct name_records *records)
{
    struct docket *docket = xmalloc(sizeof *docket);
    *docket = (struct docket){.context = context, .records = records};
    struct worker_spec spec = {.job = JOB,
                               .concurrency = CONCURRENT_HEARINGS,
                               .run = run_hearing,
                               .errors_changed = on_errors,
                               .aux = docket};
    docket->hearings = worker_create(context->queue, &spec);
    spec.concurrency = CONCURRENT_CATALOG_READS;
    spec.run = run_catalog_read;
    docket->catalog = worker_create(context->queue, &spec);

    hook_add(&docket->on_records, name_records_hooks(records), update_mode, docket);
    hook_add(&docket->on_local, local_hooks(context->local), on_local, docket);
    hook_add(&docket->on_consul, consul_client_hooks(context->consul), on_consul, docket);
    update_mode(docket, NULL);
    return docket;
}

void
docket_destroy(struct docket *docket)
{
    hook_remove(&docket->on_records);
    hook_remove(&docket->on_local);
    hook_remove(&docket->on_consul);
    informer_destroy(docket->all);
    worker_destroy(docket->hearings);
    worker_destroy(docket->catalog);
    free(docket);
}

static char *
inquiry_key(const char *record_key, const struct name_claim *claim)
{
    return xasprintf("%s %s/%s/%s/%s %d", record_key, claim->owner.kind, claim->owner.ns,
                     claim->owner.name, str_or(claim->owner.uid, ""), (int) claim->purpose);
}

struct name_inquiry *
inquiry_find(const struct docket *docket, const struct name_claim *claim)
{
    AUTO_FREE char *record_key = name_record_key(claim->consul_ns, claim->name);
    AUTO_FREE char *key = inquiry_key(record_key, claim);
    return dict_get(&docket->inquiries, key);
}

static struct name_inquiry *
inquiry_create(struct docket *docket, const struct name_claim *claim)
{
    AUTO_FREE char *record_key = name_record_key(claim->consul_ns, claim->name);
    struct name_case *name_case = dict_get(&docket->cases, record_key);
    if (!name_case) {
        name_case = xmalloc(sizeof *name_case);
        *name_case = (struct name_case){.docket = docket, .key = xstrdup(record_key)};
        timer_init(&name_case->rehearing, docket->context->loop, rehear, name_case);
        dict_put(&docket->cases, record_key, name_case);
    }

    struct name_inquiry *inquiry = xcalloc(1, sizeof *inquiry);
    inquiry->name_case = name_case;
    inquiry->key = inquiry_key(record_key, claim);
    inquiry->claim = name_claim_copy(claim);
    inquiry->granted = has_grant(docket, claim);
    DL_APPEND(name_case->inquiries, inquiry);
    dict_put(&docket->inquiries, inquiry->key, inquiry);
    schedule(inquiry);
    return inquiry;
}

static void
inquiry_destroy(struct name_inquiry *inquiry)
{
    struct name_case *name_case = inquiry->name_case;
    struct docket *docket = name_case->docket;
    set_ruling(inquiry, DOSSIER_ASKING, NULL);
    dict_remove(&docket->inquiries, inquiry->key);
    DL_DELETE(name_case->inquiries, inquiry);
    name_claim_clear(&inquiry->claim);
    free(inquiry->key);
    free(inquiry);

    if (!name_case->inquiries) {
        worker_cancel(docket->hearings, name_case->key);
        worker_cancel(docket->catalog, name_case->key);
        dossier_destroy(name_case->dossier);
        timer_stop(&name_case->rehearing);
        dict_remove(&docket->cases, name_case->key);
        free(name_case->key);
        free(name_case);
    } else if (name_case->reading_catalog) {
        worker_revisit(docket->hearings, name_case->key); /* The read may be needed no more. */
    }
}

/* Somebody has begun to rely on the inquiry, in force or not. */
static void
admit(struct name_inquiry *inquiry, bool in_force)
{
    struct name_case *name_case = inquiry->name_case;
    int64_t age = clock_now() - inquiry->ruled_at;
    bool was_in_force = inquiry->claim.in_force;
    inquiry->n_in_force += in_force;
    inquiry->claim.in_force = inquiry->n_in_force > 0;

    if (!in_force) {
        if (inquiry->ruling == DOSSIER_RECORDED && age > CONFIRM_AFTER) {
            schedule(inquiry);
        } else if (!inquiry->claim.in_force && is_unrecorded(inquiry) && age > FRESH_FOR) {
            reopen(inquiry);
        }
    } else if (!was_in_force && name_case->reading_catalog) {
        worker_revisit(name_case->docket->hearings, name_case->key); /* It needs no catalog now. */
    }
    if (in_force && !was_in_force && inquiry->ruling == DOSSIER_REFUSED) {
        schedule(inquiry);
    }
}

struct name_inquiry *
inquiry_join(struct docket *docket, const struct name_claim *claim)
{
    struct name_inquiry *inquiry = inquiry_find(docket, claim);
    inquiry = inquiry ? inquiry : inquiry_create(docket, claim);
    inquiry->n_claimants++;
    admit(inquiry, claim->in_force);
    return inquiry;
}

void
inquiry_set_in_force(struct name_inquiry *inquiry, bool in_force)
{
    inquiry->n_in_force -= !in_force;
    admit(inquiry, in_force);
}

const char *
inquiry_id(const struct name_inquiry *inquiry)
{
    return inquiry->key;
}

void
inquiry_leave(struct name_inquiry *inquiry, bool in_force)
{
    inquiry->n_in_force -= in_force;
    inquiry->claim.in_force = inquiry->n_in_force > 0;
    if (!--inquiry->n_claimants) {
        inquiry_destroy(inquiry);
    }
}

struct hooks *
inquiry_hooks(struct name_inquiry *inquiry)
{
    return &inquiry->hooks;
}

struct name_verdict
docket_first_verdict(const struct docket *docket, const struct name_claim *claim)
{
    bool granted = has_grant(docket, claim);
    return (struct name_verdict){.answer = claim->in_force || granted ? NAME_ALLOWED : NAME_WAITING,
                                 .granted = granted};
}

struct name_verdict
inquiry_verdict(const struct name_inquiry *inquiry)
{
    const struct name_case *name_case = inquiry->name_case;
    const struct docket *docket = name_case->docket;
    const struct name_claim *claim = &inquiry->claim;
    if (inquiry->ruling == DOSSIER_REFUSED &&
        !(claim->in_force && claim->purpose == NAME_FOR_INSTANCES)) {
        return name_verdict_make(NAME_REFUSED, REASON_NAME_CONFLICT, "%s", inquiry->why);
    } else if (inquiry->ruling != DOSSIER_ASKING || claim->in_force || inquiry->granted) {
        return (struct name_verdict){.answer = NAME_ALLOWED, .granted = inquiry->granted};
    }

    const char *error = worker_key_error(docket->hearings, name_case->key).message;
    if (error) {
        return name_verdict_make(NAME_WAITING, REASON_NAME_UNCONFIRMED, "%s", error);
    }
    error = worker_key_error(docket->catalog, name_case->key).message;
    if (error) {
        return name_verdict_make(NAME_WAITING, REASON_CATALOG_UNREADABLE,
                                 "cannot look up %s in the catalog: %s", claim->name, error);
    }
    return (struct name_verdict){.answer = NAME_WAITING};
}

bool
inquiry_is_stuck(const struct name_inquiry *inquiry)
{
    const struct name_case *name_case = inquiry->name_case;
    return outcome_is_final(worker_key_error(name_case->docket->catalog, name_case->key).outcome);
}
