#include "consul/catalog/findings.h"

#include "k8s/json/js.h"
#include "k8s/report/explanation.h"
#include "k8s/util/text.h"

struct pod_differences {
    const char *pod_key;
    struct strlist phrases;
    bool leftover;
};

static void
collect(void *aux, struct difference difference)
{
    struct pod_differences *found = aux;
    if (str_eq(difference.instance->pod_key, found->pod_key)) {
        strlist_take(&found->phrases, difference_describe(difference));
        found->leftover |= difference.kind == DIFFERENCE_LEFTOVER;
    }
}

/* Returns them as one phrase, which the caller frees; or NULL. */
static char *
find_differences(const struct findings_input *input, bool *leftover)
{
    struct pod_differences found = {.pod_key = input->pod_key};
    if (input->comparison) {
        difference_visit(input->comparison, collect, &found);
    }
    char *phrase = found.phrases.count ? strlist_join(&found.phrases, "; ") : NULL;
    strlist_clear(&found.phrases);
    *leftover = found.leftover;
    return phrase;
}

bool
findings_are_unsettled(const struct findings_input *input)
{
    bool leftover;
    AUTO_FREE char *differences = find_differences(input, &leftover);
    return !input->obstacle.reason && (input->comparison ? differences != NULL : input->registered);
}

static void
fail(json_object *explanation, const char *check, enum reason reason, const char *lead,
     const char *cause)
{
    explanation_step(explanation, check, false, "%s: %s.", lead, cause);
    explanation_advise_for(explanation, reason);
    if (js_bool(explanation, "synced", false)) {
        explanation_conclude(explanation, false, "%s: %s.", lead, cause);
    }
}

void
findings_add_catalog(json_object *explanation, const struct findings_input *input)
{
    const struct obstacle *obstacle = &input->obstacle;
    bool leftover;
    AUTO_FREE char *differences = find_differences(input, &leftover);
    if ((!input->registered && !differences) || obstacle->reason == REASON_CONSUL_AGENT_AWAY) {
        return; /* The steps before have said it all. */
    }

    if (obstacle->reason == REASON_CATALOG_FORBIDDEN) {
        explanation_step(explanation, "catalog", true, "What clients see is unknown: %s.",
                         obstacle->message);
        if (js_bool(explanation, "synced", false)) {
            AUTO_FREE char *summary = xstrdup(str_or(js_string(explanation, "summary"), ""));
            explanation_conclude(explanation, true,
                                 "%s That is the agent's word: the catalog cannot be read.",
                                 summary);
        }
        return;
    }
    if (obstacle->reason) {
        /* It leads, since whatever the agent has yet to do waits for it. */
        const char *lead = "Clients cannot rely on the catalog";
        fail(explanation, "catalog", obstacle->reason, lead, obstacle->message);
        explanation_conclude(explanation, false, "%s: %s.", lead, obstacle->message);
    }
    if (differences) {
        enum reason reason = leftover ? REASON_LEFT_IN_CATALOG : REASON_NOT_IN_CATALOG;
        fail(explanation, "catalog", obstacle->reason ? REASON_NONE : reason,
             "Clients do not see it as it is", differences);
    } else if (!obstacle->reason && !input->comparison) {
        fail(explanation, "catalog", REASON_NONE, "What clients see is unknown",
             "the catalog has not been read yet");
    } else if (!obstacle->reason && js_bool(explanation, "synced", false)) {
        explanation_step(explanation, "catalog", true, "Consul's servers show the same.");
    }
}

void
findings_add_gate(json_object *explanation, const struct pod *pod,
                  const struct gate_decision *decision, bool dry_run, const char *refusal)
{
    const char *lead = "Its readiness gate is closed";
    if (pod->gate.open) {
        explanation_step(explanation, "gate", true, "Its readiness gate is open.");
    } else if (!gate_is_closed(pod)) {
        return;
    } else if (dry_run) {
        fail(explanation, "gate", REASON_GATE_DRY_RUN, lead, "a dry run opens none");
    } else if (refusal) {
        fail(explanation, "gate", REASON_GATE_REFUSED, lead, refusal);
    } else if (decision->state == GATE_OPEN) {
        fail(explanation, "gate", REASON_NONE, lead, "the write that opens it is on its way");
    } else if (decision->state == GATE_UNREADY) {
        explanation_step(explanation, "gate", false, "%s: %s.", lead, decision->message);
    } else {
        fail(explanation, "gate", decision->reason, lead, decision->message);
    }
}
