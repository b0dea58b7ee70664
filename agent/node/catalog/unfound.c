#include "agent/node/catalog/unfound.h"

#include <stdlib.h>

#include "agent/runtime/problem-set.h"
#include "consul/catalog/alarm.h"
#include "k8s/util/text.h"

#define NAME "checks"

struct unfound {
    const struct job_context *context;
    struct dict since; /* ID -> int64_t */
    char *node_check;
};

static void
file_problem(const struct unfound *unfound, const struct pod *pod, const char *id,
             const char *check)
{
    AUTO_PROBLEMS struct problems problems = {0};
    if (check) {
        AUTO_FREE char *name = str_quote(check);
        problems_file(&problems, pod_ref(pod), REASON_CHECK_NOT_PASSING,
                      "it is ready, but Consul's check %s keeps %s from clients", name, id);
    }
    problem_set_set(unfound->context->problem_set, NAME, id, &problems);
}

int64_t
unfound_review(struct unfound *unfound, const struct comparison *comparison, int64_t now)
{
    const char *node_check = node_copy_checks(comparison->catalog, "").critical;
    struct dict found = {0};
    int64_t wake = NEVER;
    xreplace(&unfound->node_check, NULL);
    DICT_FOR_EACH (entry, instance_table_all(comparison->agent.table)) {
        const struct instance *instance = entry->value;
        const char *check = node_copy_checks(comparison->catalog, instance->id).critical;
        if ((!check && !node_check) || !difference_should_be_found(comparison, instance)) {
            continue;
        }
        int64_t *since = dict_remove(&unfound->since, instance->id);
        if (!since) {
            since = xmalloc(sizeof *since);
            *since = now;
        }
        dict_put(&found, instance->id, since);
        if (now < *since + ALARM_DIFFERED) {
            wake = MIN(wake, *since + ALARM_DIFFERED);
            continue;
        }

        /* A sidecar that does not listen is not meshlet's to report; a closed gate says its own. */
        const struct pod *pod = world_pod_of(&comparison->agent, instance);
        file_problem(unfound, pod, instance->id, instance->plain && pod->ready ? check : NULL);
        xreplace(&unfound->node_check, xstrdup_or_null(node_check));
    }

    DICT_FOR_EACH (entry, &unfound->since) {
        problem_set_set(unfound->context->problem_set, NAME, entry->key, NULL);
    }
    dict_clear(&unfound->since, free);
    unfound->since = found;
    return wake;
}

size_t
unfound_count(const struct unfound *unfound)
{
    return dict_count(&unfound->since);
}

const char *
unfound_node_check(const struct unfound *unfound)
{
    return unfound->node_check;
}

struct unfound *
unfound_create(const struct job_context *context)
{
    struct unfound *unfound = xcalloc(1, sizeof *unfound);
    unfound->context = context;
    return unfound;
}

void
unfound_destroy(struct unfound *unfound)
{
    dict_clear(&unfound->since, free);
    free(unfound->node_check);
    free(unfound);
}
