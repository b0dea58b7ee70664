#include "k8s/profiles/planner.h"

#include <stdlib.h>
#include <string.h>

#include "k8s/profiles/status.h"
#include "k8s/util/text.h"
#include "k8s/watch/store.h"

/* How long to wait for the watch to show a write. */
#define WATCH_LAG SECONDS(5)

#define BATCH 256           /* Tasks of one profile at a time.  As they land, more follow. */
#define STATUS_INTERVAL 250 /* Counts change with every answer in a roll. */

#define OWN_TASK ""        /* The name of the task that writes the profile itself. */
#define CONFIGURATIONS "*" /* The group that removes NodeConfigurations; no profile's name. */

/* One write that is wanted.  Its key is GROUP/NAME. */
struct profile_task {
    /* For a summary.  A change to the summary retires the task, so the pointer is safe. */
    enum roll_step step;
    char *node;
    const struct summary *summary;

    struct profile_request request; /* For anything else. */

    int64_t sent_until; /* When to stop waiting for its effect; 0 until it is sent. */
    bool confirmed;     /* By the latest run, and not sent since. */
};

/* All that goes under one profile's name, including what an earlier profile of that name left. */
struct group {
    struct profile_planner *planner;
    char *name;
    const struct profile *profile;
    struct problems faults;
    struct view_index summaries;
    struct dict tasks;
    size_t room; /* For more tasks, during a run. */
    bool behind;
    int64_t next_look;
    int64_t status_sent;
    bool status_owed; /* It is out of date, but was written only a moment ago. */
    bool crowded_out; /* Its last run found no room for a summary. */
};

struct profile_planner {
    struct profile_planner_spec spec;
    struct view_index nodes;
    struct dict groups;
    struct dict configurations;
    size_t room; /* For more summaries, during a run. */
};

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

/* The object has changed, so the task has either had its effect or rests on an old version. */
static void
group_retire_task(struct group *group, const char *name)
{
    destroy_task(dict_remove(&group->tasks, name));
    group->behind = true;
}

/* Something that all the tasks rest on has changed. */
static void
group_withdraw_unsent(struct group *group)
{
    DICT_FOR_EACH (entry, &group->tasks) {
        if (!((struct profile_task *) entry->value)->sent_until) {
            destroy_task(dict_remove(&group->tasks, entry->key));
        }
    }
    group->behind = true;
}

static void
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
    if (!summary && !dict_has(&group->tasks, name)) {
        if (!group->planner->room) {
            group->crowded_out = true;
            group->room++; /* Its other summaries go on. */
            return false;
        }
        group->planner->room--;
    }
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
report_crowding(const struct group *group)
{
    const struct profile_planner_spec *spec = &group->planner->spec;
    AUTO_PROBLEMS struct problems problems = {0};
    if (group->crowded_out) {
        problems_file(&problems, profile_ref(group->profile), REASON_OVER_BUDGET,
                      "it reaches no more nodes, since all profiles together have the most "
                      "NodeSummaries, %zu",
                      spec->most_summaries);
    }
    spec->judged(spec->aux, group->name, group->faults.count ? &group->faults : &problems);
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
    bool was_crowded_out = group->crowded_out;
    group->crowded_out = false;
    group->room = BATCH;
    roll_plan(&roll, &progress);
    if (was_crowded_out || group->crowded_out) {
        report_crowding(group);
    }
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

/* Brings the tasks up to date.  'unknown' means that the profile exists but could not be read. */
static void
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

static struct group *
get_group(struct profile_planner *planner, const char *name)
{
    struct group *group = dict_get(&planner->groups, name);
    if (!group) {
        group = xcalloc(1, sizeof *group);
        group->planner = planner;
        group->name = xstrdup(name);
        group->next_look = NEVER;
        dict_put(&planner->groups, name, group);
    }
    return group;
}

struct profile_planner *
profile_planner_create(const struct profile_planner_spec *spec)
{
    struct profile_planner *planner = xcalloc(1, sizeof *planner);
    planner->spec = *spec;
    return planner;
}

void
profile_planner_destroy(struct profile_planner *planner)
{
    if (planner) {
        dict_clear(&planner->groups, group_destroy);
        dict_clear(&planner->configurations, NULL);
        view_index_clear(&planner->nodes);
        free(planner);
    }
}

/* Changes. */

static void
judge(struct group *group)
{
    const struct profile_planner_spec *spec = &group->planner->spec;
    const struct profile *profile = group->profile;
    AUTO_FREE char *bad = profile ? profile_check_settings(profile->spec, spec->check) : NULL;

    problems_clear(&group->faults);
    if (profile && (profile->fault || bad)) {
        problems_file(&group->faults, profile_ref(profile),
                      profile->fault ? profile->fault_reason : REASON_INVALID_SETTINGS, "%s%s%s",
                      str_or(profile->fault, ""), profile->fault && bad ? "; " : "",
                      str_or(bad, ""));
    }
    spec->judged(spec->aux, group->name, &group->faults);
}

void
profile_planner_profile_changed(struct profile_planner *planner, const struct profile *old,
                                const struct profile *now)
{
    struct group *group = get_group(planner, (now ? now : old)->meta.name);
    group->profile = now;
    group_retire_task(group, OWN_TASK);

    if (!old || !now || !str_eq(old->meta.uid, now->meta.uid) || old->spec_hash != now->spec_hash ||
        old->meta.deleting != now->meta.deleting || old->finalized != now->finalized) {
        group_withdraw_unsent(group);
        judge(group);
    }
}

static bool
concerns(const struct group *group, const struct node *node)
{
    return node && ((group->profile && profile_matches(group->profile, node)) ||
                    view_index_has_summary(&group->summaries, node->name));
}

void
profile_planner_node_changed(struct profile_planner *planner, const struct node *old,
                             const struct node *now)
{
    view_index_update_node(&planner->nodes, old, now);
    if (old && now && old->ready == now->ready && old->deleting == now->deleting &&
        strmap_equal(&old->labels, &now->labels)) {
        return; /* A heartbeat. */
    }
    DICT_FOR_EACH (entry, &planner->groups) {
        if (concerns(entry->value, old) || concerns(entry->value, now)) {
            group_withdraw_unsent(entry->value);
        }
    }
    if (!old || !now) {
        group_withdraw_unsent(get_group(planner, CONFIGURATIONS));
    }
}

/* A summary that someone has written by hand may name any profile at all. */
static struct group *
group_of(struct profile_planner *planner, const struct summary *summary)
{
    return get_group(planner,
                     strpbrk(summary->profile, "/" CONFIGURATIONS) ? "" : summary->profile);
}

void
profile_planner_summary_changed(struct profile_planner *planner, const struct summary *old,
                                const struct summary *now)
{
    if (old) {
        struct group *group = group_of(planner, old);
        view_index_update_summary(&group->summaries, old, NULL);
        group_retire_task(group, old->name);
    }
    if (now) {
        struct group *group = group_of(planner, now);
        view_index_update_summary(&group->summaries, NULL, now);
        group_retire_task(group, now->name);
        if (now->failure) {
            group_withdraw_unsent(group);
        }
    }
}

void
profile_planner_configuration_changed(struct profile_planner *planner, const struct meta *old,
                                      const struct meta *now)
{
    const char *name = (now ? now : old)->name;
    if (now) {
        dict_put(&planner->configurations, name, (void *) now);
    } else {
        dict_remove(&planner->configurations, name);
    }
    group_retire_task(get_group(planner, CONFIGURATIONS), name);
}

void
profile_planner_reset(struct profile_planner *planner)
{
    get_group(planner, CONFIGURATIONS);
    DICT_FOR_EACH (entry, &planner->groups) {
        group_withdraw_unsent(entry->value);
    }
}

bool
profile_planner_is_behind(const struct profile_planner *planner)
{
    DICT_FOR_EACH (entry, &planner->groups) {
        if (((struct group *) entry->value)->behind) {
            return true;
        }
    }
    return false;
}

bool
profile_planner_is_settled(const struct profile_planner *planner)
{
    DICT_FOR_EACH (entry, &planner->groups) {
        const struct group *group = entry->value;
        if (group->behind || group->status_owed || dict_count(&group->tasks)) {
            return false;
        }
    }
    return true;
}

/* Deciding. */

static size_t
room_for_summaries(const struct profile_planner *planner)
{
    size_t taken = 0;
    DICT_FOR_EACH (entry, &planner->groups) {
        const struct group *group = entry->value;
        taken += group->summaries.count;
        DICT_FOR_EACH (each, &group->tasks) {
            const struct profile_task *task = each->value;
            taken += task->step != STEP_NONE && !task->summary;
        }
    }
    return planner->spec.most_summaries - MIN(taken, planner->spec.most_summaries);
}

int64_t
profile_planner_run(struct profile_planner *planner, const struct dict *unknown_profiles,
                    const struct dict *unknown_nodes, int64_t now)
{
    int64_t next = NEVER;
    planner->room = room_for_summaries(planner);
    DICT_FOR_EACH (entry, &planner->groups) {
        struct group *group = entry->value;
        if (group->behind || group->next_look <= now || (group->crowded_out && planner->room)) {
            group_plan(group, store_is_unknown(unknown_profiles, group->name), unknown_nodes, now);
        }
        next = MIN(next, group->next_look);
        if (!group->profile && !group->summaries.count && !dict_count(&group->tasks)) {
            group_destroy(dict_remove(&planner->groups, entry->key));
        }
    }
    return next;
}

/* Writing. */

static struct profile_task *
find_task(const struct profile_planner *planner, const char *key, struct group **group)
{
    const char *slash = strchr(key, '/');
    AUTO_FREE char *name = xmemdup0(key, (size_t) (slash - key));
    *group = dict_get(&planner->groups, name);
    return *group ? dict_get(&(*group)->tasks, slash + 1) : NULL;
}

bool
profile_planner_begin(struct profile_planner *planner, const char *key, int64_t now,
                      struct profile_request *request)
{
    struct group *group;
    struct profile_task *task = find_task(planner, key, &group);
    if (!task || task->sent_until) {
        return false;
    }
    if (!task->confirmed) {
        group_retire_task(group, strchr(key, '/') + 1); /* The next run asks again, if need be. */
        return false;
    }
    task->sent_until = NEVER;

    if (task->step != STEP_NONE) {
        const struct node *node = task->node ? view_index_node(&planner->nodes, task->node) : NULL;
        *request = roll_request(task->step, group->profile, node, task->summary, now);
    } else {
        *request = task->request;
        task->request = (struct profile_request){0};
        group->status_sent = request->subresource ? now : group->status_sent;
    }
    return true;
}

void
profile_planner_end(struct profile_planner *planner, const char *key, bool overtaken, int64_t now)
{
    struct group *group;
    struct profile_task *task = find_task(planner, key, &group);
    if (task && task->sent_until) {
        task->sent_until = overtaken ? now + WATCH_LAG : 0;
        task->confirmed = false;
        group->next_look = MIN(group->next_look, now + WATCH_LAG);
        group->behind |= !overtaken;
    }
}
