#include "agent/node/catalog/explain.h"

#include <stdlib.h>

#include "agent/kube/local-watches.h"
#include "agent/node/catalog/node-watch.h"
#include "agent/runtime/clock.h"
#include "agent/runtime/timer.h"
#include "consul/catalog/findings.h"

#define PATIENCE SECONDS(1)
#define LOOK_INTERVAL 20

struct catalog_question {
    struct call call;
    struct timer timer;
    int64_t deadline;

    const struct catalog_sides *sides;
    const struct gates *gates;
    char *key;
    json_object *explanation;
    explain_done_fn *done;
    void *aux;
};

static void
question_destroy(struct call *call)
{
    struct catalog_question *question = CONTAINER_OF(call, struct catalog_question, call);
    timer_stop(&question->timer);
    json_object_put(question->explanation);
    free(question->key);
    free(question);
}

static void
look(void *aux)
{
    struct catalog_question *question = aux;
    const struct catalog_sides *sides = question->sides;
    struct comparison comparison;
    bool compared = catalog_sides_compare(sides, &comparison);
    struct findings_input input = {
        .pod_key = question->key,
        .registered = instance_table_of_pod(comparison.agent.table, question->key) != NULL,
        .obstacle = node_watch_obstacle(sides->watch),
        .comparison = compared ? &comparison : NULL,
    };
    if (findings_are_unsettled(&input) && clock_now() < question->deadline) {
        timer_set(&question->timer, LOOK_INTERVAL);
        return;
    }
    findings_add_catalog(question->explanation, &input);

    const struct pod *pod = node_cache_pod(local_cache(sides->context->local), question->key);
    if (pod && pod->gate.listed) {
        AUTO_GATE_DECISION struct gate_decision decision = catalog_sides_gate(sides, pod);
        findings_add_gate(question->explanation, pod, &decision, sides->context->settings->dry_run,
                          gates_refusal(question->gates, question->key));
    }
    call_leave(&question->call);
    question->done(question->aux, STEAL(question->explanation));
    question_destroy(&question->call);
}

void
catalog_explain(const struct catalog_sides *sides, const struct gates *gates, const char *pod_key,
                json_object *explanation, struct calls *calls, explain_done_fn *done, void *aux)
{
    struct catalog_question *question = xmalloc(sizeof *question);
    *question = (struct catalog_question){.deadline = clock_now() + PATIENCE,
                                          .sides = sides,
                                          .gates = gates,
                                          .key = xstrdup(pod_key),
                                          .explanation = explanation,
                                          .done = done,
                                          .aux = aux};
    call_join(&question->call, calls, question_destroy);
    timer_init(&question->timer, sides->context->loop, look, question);
    look(question);
}
