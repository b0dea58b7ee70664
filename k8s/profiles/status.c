#include "k8s/profiles/status.h"

#include "k8s/util/text.h"

struct profile_verdict {
    bool holds;
    const char *reason;
    char *message;
};

static struct profile_verdict
validity(const struct problem *fault)
{
    if (fault) {
        return (struct profile_verdict){false, fault->reason, xstrdup(fault->message)};
    }
    return (struct profile_verdict){true, "Valid",
                                    xstrdup("The selector and the settings are valid")};
}

static struct profile_verdict
readiness(const struct profile *profile, bool valid, const struct roll_progress *progress)
{
    if (profile->meta.deleting) {
        return (struct profile_verdict){
            false, "Deleting", xasprintf("Summaries left to remove: %zu", progress->owned)};
    }
    if (!valid) {
        return (struct profile_verdict){
            false, "Invalid", xstrdup("Nodes keep what they have until the profile is valid")};
    }
    if (progress->failed) {
        const struct summary *first = progress->failing[0];
        return (struct profile_verdict){
            false, progress->stopped ? "RollStopped" : "Failed",
            xasprintf("Failed on %s%s: %s", first->node,
                      progress->stopped ? ", and stopped until the next edit" : "",
                      first->failure)};
    }
    if (progress->n_overdue) {
        return (struct profile_verdict){
            false, "Unanswered",
            xasprintf("No answer from %s: is meshlet running there?", progress->overdue[0]->node)};
    }
    if (progress->waiting) {
        return (struct profile_verdict){false, "Progressing",
                                        xasprintf("Nodes still to answer: %zu", progress->waiting)};
    }
    if (progress->unready) {
        return (struct profile_verdict){
            false, "NodesNotReady",
            xasprintf("Nodes that wait to be Ready: %zu", progress->unready)};
    }
    if (profile->mode == SYNC_DRY_RUN) {
        return (struct profile_verdict){
            true, "DryRun", xstrdup("Each NodeSummary's status.report says what would change")};
    }
    if (!progress->matching) {
        return (struct profile_verdict){true, "NoNodes", xstrdup("The selector matches no node")};
    }
    return (struct profile_verdict){true, "Applied", xstrdup("Every matching node has applied it")};
}

/* Frees the verdict's message. */
static void
add_condition(json_object *conditions, const struct profile *profile, const char *type,
              struct profile_verdict verdict, int64_t now)
{
    AUTO_FREE char *message = verdict.message;
    AUTO_FREE char *stamp = scalar_format_time(now);
    const char *status = verdict.holds ? "True" : "False";
    json_object *old = js_find(js_array(profile->status, "conditions"), "type", type);
    const char *since = js_is(old, "status", status) ? js_string(old, "lastTransitionTime") : NULL;

    json_object *condition = js_append_object(conditions);
    js_set_string(condition, "type", type);
    js_set_string(condition, "status", status);
    js_set_string(condition, "reason", verdict.reason);
    js_set_string(condition, "message", message);
    js_set_int(condition, "observedGeneration", profile->generation);
    js_set_string(condition, "lastTransitionTime", str_or(since, stamp));
}

json_object *
profile_status(const struct profile *profile, const struct problem *fault,
               const struct roll_progress *progress, int64_t now)
{
    json_object *status = json_object_new_object();
    js_set_int(status, "observedGeneration", profile->generation);
    js_set_int(status, "matching", (int64_t) progress->matching);
    js_set_int(status, "applied", (int64_t) progress->applied);
    js_set_int(status, "reported", (int64_t) progress->reported);
    js_set_int(status, "failed", (int64_t) progress->failed);

    for (size_t i = 0; i < MIN(progress->failed, ROLL_NAMED); i++) {
        json_object *failing = js_append_object(js_ensure_array(status, "failingNodes"));
        js_set_string(failing, "node", progress->failing[i]->node);
        js_set_string(failing, "message", progress->failing[i]->failure);
    }
    for (size_t i = 0; i < progress->n_overdue; i++) {
        js_append_string(js_ensure_array(status, "unansweredNodes"), progress->overdue[i]->node);
    }

    json_object *conditions = js_ensure_array(status, "conditions");
    add_condition(conditions, profile, "Valid", validity(fault), now);
    add_condition(conditions, profile, "Ready", readiness(profile, !fault, progress), now);
    JS_FOR_EACH (other, js_array(profile->status, "conditions")) {
        if (!js_is(other, "type", "Valid") && !js_is(other, "type", "Ready")) {
            js_append(conditions, json_object_get(other));
        }
    }
    return status;
}
