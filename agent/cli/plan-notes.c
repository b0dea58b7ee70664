/* An empty plan is a riddle, so it says why each pod was left out. */
#include "agent/cli/plan.h"
#include "consul/registration/definition.h"
#include "consul/sync/preview.h"
#include "k8s/json/js.h"

#define MAX_POD_NOTES 20

static void
note_pods(struct plan *plan)
{
    struct dict registered = {0};
    JS_FOR_EACH (body, plan->services) {
        dict_put(&registered, str_or(js_string(body, "Meta." META_POD_UID), ""), body);
    }
    size_t left_out = 0;
    DICT_FOR_EACH (entry, node_cache_pods(plan->cache)) {
        const struct pod *pod = entry->value;
        if (!dict_has(&registered, pod->meta.uid) && ++left_out <= MAX_POD_NOTES) {
            strlist_take(&plan->notes, xasprintf("Pod/%s is not registered: %s.", pod->meta.key,
                                                 preview_reason(plan->cache, &plan->settings->sync,
                                                                pod->meta.key)));
        }
    }
    if (left_out > MAX_POD_NOTES) {
        strlist_take(&plan->notes, xasprintf("Nor are %zu more.", left_out - MAX_POD_NOTES));
    }
    dict_clear(&registered, NULL);
}

void
plan_add_notes(struct plan *plan)
{
    note_pods(plan);

    size_t pods = 0;
    JS_FOR_EACH (object, plan->inputs) {
        pods += js_is(object, "kind", "Pod");
    }
    size_t elsewhere = pods - dict_count(node_cache_pods(plan->cache));
    if (elsewhere) {
        strlist_take(&plan->notes, xasprintf("Pods not on node %s (node.name): %zu.",
                                             plan->settings->node_name, elsewhere));
    }
    if (plan->n_templates) {
        strlist_take(
            &plan->notes,
            xasprintf("Pod templates checked: %zu.%s", plan->n_templates,
                      plan->shows_templates ? "" : " --templates shows what they would register."));
    }
    if (plan->manifests->n_skipped) {
        AUTO_FREE char *kinds = strlist_join(&plan->manifests->skipped_kinds, ", ");
        strlist_take(&plan->notes,
                     xasprintf("Skipped, of kinds that meshlet does not read: %zu (%s).",
                               plan->manifests->n_skipped, kinds));
    }
}
