#include "agent/daemon/absent-job.h"

#include <stdlib.h>

#include "agent/runtime/health.h"
#include "agent/settings/settings.h"
#include "k8s/json/js.h"
#include "k8s/report/explanation.h"
#include "k8s/util/text.h"

struct absent_job {
    struct job_class type;
    const char *counts;
    const char *why;
};

static void
count(const void *job, json_object *counts)
{
    AUTO_STRLIST struct strlist names = {0};
    strlist_split(&names, ((const struct absent_job *) job)->counts, ',');
    for (size_t i = 0; i < names.count; i++) {
        js_set_int(counts, names.items[i], 0);
    }
}

static void
explain(void *job, const char *ns, const char *name, struct calls *calls UNUSED,
        explain_done_fn *done, void *aux)
{
    const struct absent_job *absent = job;
    const char *word = absent->type.explains;
    const char *kind = str_eq(word, "pod")       ? "Pod"
                       : str_eq(word, "rollout") ? "Rollout"
                                                 : "HTTPRoute";
    json_object *explanation = explanation_create(kind, ns, name);
    explanation_step(explanation, "job", false, "%s", absent->why);
    explanation_conclude(explanation, false, "The %s job does not run in this agent.",
                         absent->type.name);
    done(aux, explanation);
}

struct absent_job *
absent_job_create(const struct job_context *context, const struct job_class *type,
                  const char *counts)
{
    struct absent_job *absent = xmalloc(sizeof *absent);
    *absent = (struct absent_job){
        .type = {.name = type->name,
                 .destroy = free,
                 .count = count,
                 .explains = type->explains,
                 .explain = explain},
        .counts = counts,
        .why = context->settings->role == AGENT_ROLE_NODE
                   ? "agent.role is node; ask an agent whose role is cluster"
                   : "agent.role is cluster; ask the agent on the pod's node",
    };
    component_set(health_add(context->health, type->name), COMPONENT_OFF, "%s", absent->why);
    return absent;
}

const struct job_class *
absent_job_class(const struct absent_job *absent)
{
    return &absent->type;
}
