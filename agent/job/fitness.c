#include "agent/job/fitness.h"

#include <stdlib.h>

#include "k8s/util/mem.h"

#define RECOVERY_TTLS 3

void
fitness_report(struct fitness *fitness, const char *trouble, int64_t now)
{
    if (!trouble != !fitness->trouble) {
        fitness->since = now;
    }
    xreplace(&fitness->trouble, xstrdup_or_null(trouble));
}

static int64_t
longest_outage(const struct fitness_input *in)
{
    return MAX(in->kube_outage, in->consul_outage);
}

static void
note_outage(struct fitness *fitness, const struct fitness_input *in)
{
    int64_t outage = longest_outage(in);
    if (outage && !fitness->away) {
        fitness->away_since = in->now - outage;
    } else if (!outage && fitness->away && in->now - fitness->away_since > in->ttl / 2) {
        fitness->recovering_until = in->now + RECOVERY_TTLS * in->ttl;
    }
    fitness->away = outage > 0;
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
    bool outage = longest_outage(in) > in->ttl / 2;
    if (!in->working) {
        xreplace(&fitness->trouble, NULL);
    }
    if (lasting && fitness->trouble && !outage) {
        /* A starting API server has every node wait 5 s, and all would stand back together. */
        int ttls = in->now < fitness->recovering_until ? 1 : FITNESS_STAND_BACK_TTLS;
        xreplace(&fitness->failure, STEAL(fitness->trouble));
        fitness->stand_back_until = in->now + ttls * in->ttl;
        fitness->recovering_until = 0;
    } else if (in->now >= fitness->stand_back_until &&
               (in->taken || (lasting && !fitness->trouble))) {
        xreplace(&fitness->failure, NULL);
    }
}

const char *
fitness_judge(struct fitness *fitness, const struct fitness_input *in)
{
    note_outage(fitness, in);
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
