#include "agent/node/rollouts/fetch.h"

#include <stdlib.h>

#include "agent/node/rollouts/kinds.h"
#include "agent/runtime/calls.h"
#include "k8s/util/text.h"

struct rollout_fetch {
    struct rollout *rollout;
    struct dict replica_sets, objects;
    struct routing_inputs inputs;
    struct fetch_failure failure;
    struct shared_budget *budget;
    size_t held;

    struct target_read *reads;
    struct calls calls;
    size_t pending;
    rollout_fetch_fn *done;
    void *aux;
};

struct target_read {
    struct rollout_fetch *fetch;
    const struct target *target;
};

static void
note_failure(struct rollout_fetch *fetch, const char *what, const struct kube_reply *reply)
{
    if (reply->outcome != OUTCOME_ABSENT && !fetch->failure.message) {
        char *message = xasprintf("cannot read %s: %s", what, reply->error);
        fetch->failure = (struct fetch_failure){reply->outcome, message, reply->retry_after, false};
    }
}

static void
arrive(struct rollout_fetch *fetch)
{
    if (!--fetch->pending) {
        fetch->done(fetch->aux, &fetch->inputs, fetch->failure.message ? &fetch->failure : NULL);
    }
}

static void
on_replica_sets(void *aux, const struct kube_reply *reply)
{
    struct rollout_fetch *fetch = aux;
    JS_FOR_EACH (item, js_array(reply->body, "items")) {
        const char *name = str_or(js_string(item, "metadata.name"), "");
        replica_set_view.destroy(
            dict_put(&fetch->replica_sets, name, replica_set_view.parse(item)));
    }
    if (!reply->error) {
        fetch->inputs.replica_sets = &fetch->replica_sets;
    } else if (!rollout_is_plainly_aborted(fetch->rollout)) {
        note_failure(fetch, "its ReplicaSets", reply);
    }
    arrive(fetch);
}

static void
keep_object(struct rollout_fetch *fetch, const struct target *target, json_object *whole)
{
    if (fetch->failure.message) {
        return;
    }
    json_object *object = target_trim(target_kind(target), whole);
    size_t cost = fetch->held + budget_cost(object);
    dict_put(&fetch->objects, target->key, object);
    if (!budget_claim(fetch->budget, fetch->rollout->meta.ns, &fetch->held, cost)) {
        dict_clear(&fetch->objects, js_destroy);
        char *message = xstrdup(cost > BUDGET_OBJECTS ? BUDGET_TOO_LARGE : BUDGET_USED_UP);
        fetch->failure = (struct fetch_failure){OUTCOME_RETRY, message, .over_budget = true};
    }
}

static void
on_object(void *aux, const struct kube_reply *reply)
{
    const struct target_read *read = aux;
    if (!reply->error) {
        keep_object(read->fetch, read->target, reply->body);
    } else if ((target_kind(read->target) != &kube_services &&
                target_kind(read->target) != &kube_intents) ||
               !rollout_is_plainly_aborted(read->fetch->rollout)) {
        note_failure(read->fetch, read->target->key, reply);
    }
    arrive(read->fetch);
}

struct rollout_fetch *
rollout_fetch_create(struct kube *kube, struct shared_budget *budget, const struct rollout *rollout,
                     rollout_fetch_fn *done, void *aux)
{
    struct rollout_fetch *fetch = xmalloc(sizeof *fetch);
    *fetch = (struct rollout_fetch){
        .rollout = rollout_retain(rollout),
        .inputs = {.rollout = rollout, .objects = &fetch->objects},
        .reads = xcalloc(rollout->n_inputs + 1, sizeof *fetch->reads),
        .budget = budget,
        .pending = rollout->n_inputs + 1,
        .done = done,
        .aux = aux,
    };

    AUTO_FREE char *selector = replica_set_selector(rollout);
    AUTO_TEXT struct text query = {0};
    text_puts(&query, "labelSelector=");
    text_put_url(&query, selector);
    struct kube_request list = {
        .kind = &kube_replica_sets, .ns = rollout->meta.ns, .query = query.data};
    kube_send(kube, &fetch->calls, &list, on_replica_sets, fetch);

    for (size_t i = 0; i < rollout->n_inputs; i++) {
        const struct target *target = rollout->inputs[i];
        fetch->reads[i] = (struct target_read){fetch, target};
        kube_get(kube, &fetch->calls, target_kind(target), target->ns, target->name, on_object,
                 &fetch->reads[i]);
    }
    return fetch;
}

void
rollout_fetch_destroy(struct rollout_fetch *fetch)
{
    if (fetch) {
        calls_cancel(&fetch->calls);
        dict_clear(&fetch->replica_sets, replica_set_view.destroy);
        dict_clear(&fetch->objects, js_destroy);
        budget_claim(fetch->budget, fetch->rollout->meta.ns, &fetch->held, 0);
        free(fetch->failure.message);
        free(fetch->reads);
        rollout_release(fetch->rollout);
        free(fetch);
    }
}
