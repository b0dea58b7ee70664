#include "k8s/profiles/group.h"

#include <stdlib.h>

#include "k8s/profiles/status.h"
#include "k8s/util/text.h"
#include "k8s/watch/store.h"

#define BATCH 256           /* Tasks of one profile at a time.  As they land, more follow. */
#define STATUS_INTERVAL 250 /* Counts change with every answer in a roll. */

static void
destroy_task(void *value)
{
    struct profile_task *task = value;
    if (task) {
        free(task->node);
        profile_request_clear(&task->request);
        free(task);
    }
}

/* Returns the task of this name, which is submitted if it is new. */
static struct profile_task *
want_task(struct group *group, const char *name)
{
    struct profile_task *task = dict_get(&group->tasks, name);
    if (!task) {
        task = xcalloc(1, sizeof *task);
        dict_put(&group->tasks, name, task);
        AUTO_FREE char *key = xasprintf("%s/%s", group->name, name);
        group->planner->spec.submit(group->planner->spec.aux, key);
    }
    task->confirmed = true;
    return task;
}

static void
want_request(struct group *group, const char *name, struct profile_request request)
{
    struct profile_task *task = want_task(group, name);
    profile_request_clear(&task->request);
    task->request = request;
}

void
group_retire_task(struct group *group, const char *name)
{
    destroy_task(dict_remove(&group->tasks, name));
    group->behind = true;
}

void
group_withdraw_unsent(struct group *group)
{
    DICT_FOR_EACH (entry, &group->tasks) {
        if (!((struct profile_task *) entry->value)->sent_until) {
            destroy_task(dict_remove(&group->tasks, entry->key));
        }
    }
    group->behind = true;
}

void
group_destroy(void *value)
{
    struct group *group = value;
    dict_clear(&group->tasks, destroy_task);
    view_index_clear(&group->summaries);
    problems_clear(&group->faults);
    free(group->name);
    free(group);
}

static bool
take_step(void *aux, enum roll_step step, const struct node *node, const struct summary *summary)
{
    struct group *group = aux;
    if (!group->room) {
        return true;
    }
    group->room--;

    AUTO_FREE char *name =
        summary ? xstrdup(summary->name) : profile_summary_name(group->name, node->name);
    struct profile_task *task = want_task(group, name);
    if (task->sent_until) {
        return task->step != STEP_APPLY;
    }
    task->step = step;
    task->summary = summary;
    xreplace(&task->node, node ? xstrdup(node->name) : NULL);
    return true;
}

static struct profile_request
finalizer_request(const struct profile *profile, bool wanted)
{
    json_object *finalizers = json_object_new_array();
    JS_FOR_EACH (finalizer, profile->finalizers) {
        if (!js_is(finalizer, "", PROFILE_FINALIZER)) {
            js_append(finalizers, json_object_get(finalizer));
        }
    }
    if (wanted) {
        js_append_string(finalizers, PROFILE_FINALIZER);
    }
    struct profile_request request =
        profile_request_patch(KIND_PROFILE, profile->meta.name, profile->meta.version);
    profile_request_set(&request, "/metadata/finalizers", finalizers);
    return request;
}

/* Such a write may be a creation that the watch has yet to show. */
static bool
has_summary_under_way(const struct group *group)
{
    DICT_FOR_EACH (entry, &group->tasks) {
        if (!str_eq(entry->key, OWN_TASK) &&
            ((const struct profile_task *) entry->value)->sent_until) {
            return true;
        }
    }
    return false;
}

static void
plan_profile_itself(struct group *group, const struct roll_progress *progress, int64_t now)
{
    const struct profile *profile = group->profile;
    if (!profile->meta.deleting && !profile->finalized) {
        want_request(group, OWN_TASK, finalizer_request(profile, true));
        return;
    }
    if (profile->meta.deleting && !progress->owned) {
        if (profile->finalized && !has_summary_under_way(group)) {
            want_request(group, OWN_TASK, finalizer_request(profile, false));
        }
        return;
    }

    const struct problem *fault = group->faults.count ? group->faults.items : NULL;
    AUTO_JSON json_object *status = profile_status(profile, fault, progress, now);
    if (js_equal(status, profile->status)) {
        return;
    }
    if (now >= group->status_sent && now < group->status_sent + STATUS_INTERVAL &&
        !dict_has(&group->tasks, OWN_TASK)) {
        group->status_owed = true;
        group->next_look = MIN(group->next_look, group->status_sent + STATUS_INTERVAL);
        return;
    }
    want_request(group, OWN_TASK,
                 profile_request_status(KIND_PROFILE, profile->meta.name, profile->meta.version,
                                        STEAL(status)));
}

static void
plan_profile(struct group *group, const struct dict *unknown_nodes, int64_t now)
{
    struct roll roll = {
        .profile = group->profile,
        .valid = !group->faults.count,
        .nodes = &group->planner->nodes,
        .unknown_nodes = unknown_nodes,
        .summaries = &group->summaries,
        .now = now,
        .take = take_step,
        .aux = group,
    };
    DICT_FOR_EACH (entry, &group->tasks) {
        const struct profile_task *task = entry->value;
        roll.n_sent += task->sent_until && task->step == STEP_APPLY;
    }

    struct roll_progress progress;
    group->room = BATCH;
    roll_plan(&roll, &progress);
    group->next_look = progress.next_look;
    if (group->profile) {
        plan_profile_itself(group, &progress, now);
    }
}

static void
plan_configurations(struct group *group, const struct dict *unknown_nodes)
{
    DICT_FOR_EACH (entry, &group->planner->configurations) {
        const struct meta *meta = entry->value;
        if (!meta->deleting && !view_index_node(&group->planner->nodes, meta->name) &&
            !store_is_unknown(unknown_nodes, meta->name)) {
            want_request(
                group, meta->name,
                profile_request_delete(KIND_CONFIGURATION, meta->name, meta->uid, meta->version));
        }
    }
}

void
group_plan(struct group *group, bool unknown, const struct dict *unknown_nodes, int64_t now)
{
    DICT_FOR_EACH (entry, &group->tasks) {
        struct profile_task *task = entry->value;
        task->confirmed = false;
        if (task->sent_until && task->sent_until <= now) {
            group_retire_task(group, entry->key);
        }
    }

    group->behind = group->status_owed = false;
    group->next_look = NEVER;
    if (str_eq(group->name, CONFIGURATIONS)) {
        plan_configurations(group, unknown_nodes);
    } else if (!unknown) {
        plan_profile(group, unknown_nodes, now);
    }

    DICT_FOR_EACH (entry, &group->tasks) {
        const struct profile_task *task = entry->value;
        if (task->sent_until) {
            group->next_look = MIN(group->next_look, task->sent_until);
        } else if (!task->confirmed) {
            destroy_task(dict_remove(&group->tasks, entry->key));
        }
    }
}
