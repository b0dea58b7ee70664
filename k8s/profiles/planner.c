#include "k8s/profiles/planner.h"

#include <stdlib.h>
#include <string.h>

#include "k8s/profiles/group.h"
#include "k8s/util/text.h"
#include "k8s/watch/store.h"

/* How long to wait for the watch to show a write. */
#define WATCH_LAG SECONDS(5)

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

int64_t
profile_planner_run(struct profile_planner *planner, const struct dict *unknown_profiles,
                    const struct dict *unknown_nodes, int64_t now)
{
    int64_t next = NEVER;
    DICT_FOR_EACH (entry, &planner->groups) {
        struct group *group = entry->value;
        if (group->behind || group->next_look <= now) {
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
