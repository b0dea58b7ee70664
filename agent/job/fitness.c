#include "agent/job/fitness.h"

#include <stdlib.h>

#include "k8s/util/mem.h"

void
fitness_report(struct fitness *fitness, const char *trouble, int64_t now)
{
    if (!trouble != !fitness->trouble) {
        fitness->since = now;
    }
    xreplace(&fitness->trouble, xstrdup_or_null(trouble));
}

static void
weigh_trouble(struct fitness *fitness, const struct fitness_input *in)
{
    if (in->working != fitness->working) {
        fitness->working = in->working;
        fitness->since = in->now;
    }
    bool lasting = in->working && in->now - fitness->since >= in->ttl;

    /* An outage is judged by itself, so that the node is back as soon as the server is. */
    bool outage = MAX(in->kube_outage, in->consul_outage) > in->ttl / 2;
    if (!in->working) {
        xreplace(&fitness->trouble, NULL);
    }
    if (lasting && fitness->trouble && !outage) {
        xreplace(&fitness->failure, STEAL(fitness->trouble));
        fitness->stand_back_until = in->now + FITNESS_STAND_BACK_TTLS * in->ttl;
    } else if (in->now >= fitness->stand_back_until &&
               (in->taken || (lasting && !fitness->trouble))) {
        xreplace(&fitness->failure, NULL);
    }
}

const char *
fitness_judge(struct fitness *fitness, const struct fitness_input *in)
{
    weigh_trouble(fitness, in);
    int64_t grace = in->working ? in->ttl : 1;
    return in->dry_run                           ? "sync.dry_run is on"
           : in->profiles_unknown                ? "the node's profiles have not been read"
           : in->consul_outage >= grace          ? "Consul is not answering"
           : in->kube_outage >= grace            ? "Kubernetes is not answering"
           : in->now < fitness->stand_back_until ? fitness->failure
                                                 : NULL;
}

void
fitness_clear(struct fitness *fitness)
{
    free(fitness->trouble);
    free(fitness->failure);
    *fitness = (struct fitness){0};
}
