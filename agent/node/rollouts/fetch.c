#include "agent/node/rollouts/fetch.h"

#include <stdlib.h>

#include "agent/node/rollouts/kinds.h"
#include "k8s/util/text.h"

/* The read of one Istio object. */
struct probe {
    struct rollout_fetch *fetch;
    const struct target *target;
};

static void
arrive(struct rollout_fetch *fetch, const char *what, const struct kube_reply *reply)
{
    if (reply->error && !reply->absent && !fetch->error) {
        fetch->error = xstrdup(reply->error);
        fetch->failed = what;
        fetch->error_status = reply->status;
    }
    if (!--fetch->pending) {
        fetch->done(fetch->aux);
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
    arrive(fetch, "its ReplicaSets", reply);
}

static void
on_object(void *aux, const struct kube_reply *reply)
{
    const struct probe *probe = aux;
    if (!reply->error) {
        dict_put(&probe->fetch->objects, probe->target->key, json_view.parse(reply->body));
    }
    arrive(probe->fetch, probe->target->key, reply);
}

void
rollout_fetch_start(struct rollout_fetch *fetch, struct kube *kube, const struct rollout *rollout,
                    void (*done)(void *aux), void *aux)
{
    const struct router *router = &rollout->router;
    *fetch = (struct rollout_fetch){
        .rollout = rollout_retain(rollout),
        .probes = xcalloc(router->n_targets + 1, sizeof *fetch->probes),
        .pending = router->n_targets + 1,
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

    for (size_t i = 0; i < router->n_targets; i++) {
        const struct target *target = &router->targets[i];
        fetch->probes[i] = (struct probe){fetch, target};
        kube_get(kube, &fetch->calls, target_kind(target), target->ns, target->name, on_object,
                 &fetch->probes[i]);
    }
}

struct routing_inputs
rollout_fetch_inputs(const struct rollout_fetch *fetch)
{
    return (struct routing_inputs){fetch->rollout, &fetch->replica_sets, &fetch->objects};
}

void
rollout_fetch_clear(struct rollout_fetch *fetch)
{
    calls_cancel(&fetch->calls);
    dict_clear(&fetch->replica_sets, replica_set_view.destroy);
    dict_clear(&fetch->objects, json_view.destroy);
    free(fetch->error);
    free(fetch->probes);
    rollout_release(fetch->rollout);
    *fetch = (struct rollout_fetch){0};
}
