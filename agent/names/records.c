#include "agent/names/records.h"

#include <stdlib.h>

#include "agent/runtime/clock.h"
#include "agent/runtime/timer.h"
#include "k8s/json/js.h"
#include "k8s/util/text.h"

/* The name is reserved, so there is no such record. */
#define PROBE_NAME "meshlet-probe"
#define PROBE_SERVED SECONDS(300)
#define PROBE_LACKING_RESYNCS 3

/* An API server that is starting may deny a kind or a right for a moment.  Giving the records up at
 * once would let anybody take a name that is held without instances. */
#define DOUBT SECONDS(3)

const struct kube_kind name_records_kind = {NAME_RECORD_API, NAME_RECORD_KIND, "consulnames"};
static const struct kube_kind gateways = {NAME_GATEWAY_API, "Gateway", "gateways"};

struct name_records {
    const struct job_context *context;
    struct component *component;
    struct hooks hooks;
    struct timer probe, announcer;
    struct calls calls;
    struct backoff backoff;
    struct rng rng;

    bool served;
    int64_t doubted_since; /* 0 unless a read has been denied since the last one that was not. */
    char *lack, *refusal;
};

static void
show(const struct name_records *records)
{
    const char *trouble = records->lack ? records->lack : records->refusal;
    if (trouble) {
        component_set(records->component, COMPONENT_IDLE, "%s; the catalog decides", trouble);
    } else if (records->served) {
        component_set(records->component, COMPONENT_OK, "recorded in ConsulNames");
    }
}

static void
announce(void *aux)
{
    struct name_records *records = aux;
    hooks_run(&records->hooks, NULL);
}

/* Takes over 'lack'. */
static void
set_lack(struct name_records *records, char *lack)
{
    if (records->served == (lack != NULL) || !str_eq(lack, records->lack)) {
        timer_within(&records->announcer, 0);
    }
    records->served = !lack;
    records->doubted_since = 0;
    xreplace(&records->lack, lack);
    show(records);

    int64_t period =
        lack ? PROBE_LACKING_RESYNCS * records->context->settings->consul.resync : PROBE_SERVED;
    timer_set(&records->probe, rng_between(&records->rng, period * 3 / 4, period));
}

void
name_records_note_read(struct name_records *records, const struct kube_reply *reply)
{
    if (!reply->error || reply->absent) {
        set_lack(records, NULL);
        return;
    } else if (reply->status != 404 && reply->outcome != OUTCOME_FORBIDDEN) {
        return;
    }

    int64_t now = clock_now();
    records->doubted_since = records->doubted_since ? records->doubted_since : now;
    if (records->served && now - records->doubted_since < DOUBT) {
        timer_within(&records->probe, DOUBT);
    } else {
        set_lack(records, xstrdup(reply->status == 404 ? "no ConsulName CRD"
                                                       : "no right to get ConsulNames"));
    }
}

void
name_records_note_refusal(struct name_records *records, const char *error)
{
    xreplace(&records->refusal, xstrdup_or_null(error));
    show(records);
}

static void
on_probed(void *aux, const struct kube_reply *reply)
{
    struct name_records *records = aux;
    name_records_note_read(records, reply);
    if (timer_is_set(&records->probe)) {
        backoff_reset(&records->backoff);
    } else {
        int64_t delay = backoff_next(&records->backoff, &records->rng, SECONDS(1), SECONDS(30));
        timer_set(&records->probe, MAX(delay, reply->retry_after));
    }
}

static void
probe(void *aux)
{
    struct name_records *records = aux;
    if (!calls_busy(&records->calls)) {
        kube_get(records->context->kube, &records->calls, &name_records_kind, NULL, PROBE_NAME,
                 on_probed, records);
    }
}

struct name_records *
name_records_create(const struct job_context *context)
{
    struct name_records *records = xcalloc(1, sizeof *records);
    records->context = context;
    records->component = health_add(context->health, "names");
    records->rng = clock_rng();
    timer_init(&records->announcer, context->loop, announce, records);
    timer_init(&records->probe, context->loop, probe, records);
    timer_set(&records->probe, 0);
    return records;
}

void
name_records_destroy(struct name_records *records)
{
    if (records) {
        calls_cancel(&records->calls);
        timer_stop(&records->probe);
        timer_stop(&records->announcer);
        free(records->lack);
        free(records->refusal);
        free(records);
    }
}

const char *
name_records_lack(const struct name_records *records)
{
    return records->lack;
}

bool
name_records_served(const struct name_records *records)
{
    return records->served;
}

struct hooks *
name_records_hooks(struct name_records *records)
{
    return &records->hooks;
}

void
name_record_send_tidying(struct kube *kube, struct calls *calls, const char *key,
                         enum name_tidying step, json_object *body, kube_done_fn *done, void *aux)
{
    struct kube_request request = {
        .method = step == NAME_DELETE ? "DELETE" : "PATCH",
        .kind = &name_records_kind,
        .name = key,
        .subresource = step == NAME_PATCH_STATUS ? "status" : NULL,
        .content_type = step == NAME_DELETE ? NULL : KUBE_MERGE_PATCH,
        .body = body,
    };
    kube_send(kube, calls, &request, done, aux);
}

bool
name_holder_look_up(const struct job_context *context, struct calls *calls,
                    const struct name_holder *holder, kube_done_fn *done, void *aux)
{
    bool gateway = str_eq(holder->owner.kind, gateways.kind);
    if (gateway && context->settings->role == AGENT_ROLE_NODE) {
        return false;
    }
    kube_get(context->kube, calls, gateway ? &gateways : &kube_services, holder->owner.ns,
             holder->owner.name, done, aux);
    return true;
}

bool
name_holder_is_gone(const struct kube_reply *reply, const char *uid)
{
    const char *found = js_string(reply->body, "metadata.uid");
    return reply->absent || (found && !str_eq(found, uid));
}
