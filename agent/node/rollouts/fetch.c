#include "agent/node/rollouts/fetch.h"

#include <stdlib.h>

#include "agent/node/rollouts/kinds.h"
#include "k8s/util/text.h"

/* The read of one Istio object. */
struct probe {
    struct readout *readout;
    const struct target *target;
};

static void
arrive(struct readout *readout, const char *what, const struct kube_reply *reply)
{
    if (reply->error && !reply->absent && !readout->error) {
        readout->error = xstrdup(reply->error);
        readout->failed = what;
        readout->error_status = reply->status;
    }
    if (!--readout->pending) {
        readout->done(readout->aux);
    }
}

static void
on_replica_sets(void *aux, const struct kube_reply *reply)
{
    struct readout *readout = aux;
    JS_FOR_EACH (item, js_array(reply->body, "items")) {
        const char *name = str_or(js_string(item, "metadata.name"), "");
        replica_set_view.destroy(
            dict_put(&readout->replica_sets, name, replica_set_view.parse(item)));
    }
    arrive(readout, "its ReplicaSets", reply);
}

static void
on_object(void *aux, const struct kube_reply *reply)
{
    const struct probe *probe = aux;
    if (!reply->error) {
        dict_put(&probe->readout->objects, probe->target->key, json_view.parse(reply->body));
    }
    arrive(probe->readout, probe->target->key, reply);
}

void
readout_start(struct readout *readout, struct kube *kube, const struct rollout *rollout,
              void (*done)(void *aux), void *aux)
{
    const struct router *router = &rollout->router;
    *readout = (struct readout){
        .rollout = rollout_retain(rollout),
        .probes = xcalloc(router->n_targets + 1, sizeof *readout->probes),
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
    kube_send(kube, &readout->calls, &list, on_replica_sets, readout);

    for (size_t i = 0; i < router->n_targets; i++) {
        const struct target *target = &router->targets[i];
        readout->probes[i] = (struct probe){readout, target};
        kube_get(kube, &readout->calls, target_kind(target), target->ns, target->name, on_object,
                 &readout->probes[i]);
    }
}

struct routing_inputs
readout_inputs(const struct readout *readout)
{
    return (struct routing_inputs){readout->rollout, &readout->replica_sets, &readout->objects};
}

void
readout_clear(struct readout *readout)
{
    calls_cancel(&readout->calls);
    dict_clear(&readout->replica_sets, replica_set_view.destroy);
    dict_clear(&readout->objects, json_view.destroy);
    free(readout->error);
    free(readout->probes);
    rollout_release(readout->rollout);
    *readout = (struct readout){0};
}
