#include "k8s/profiles/roll.h"

#include <string.h>

#include "k8s/util/text.h"
#include "k8s/watch/store.h"

/* A node with its summary, either of which may be missing. */
struct pair {
    const struct node *node;
    const struct summary *summary;
    bool matches;
    size_t next_node, next_summary;
};

/* Walks the two sorted lists side by side.  Start with all zeroes. */
static bool
next_pair(const struct roll *roll, struct pair *pair)
{
    const struct node *node =
        pair->next_node < roll->nodes->count ? roll->nodes->items[pair->next_node] : NULL;
    const struct summary *summary = pair->next_summary < roll->summaries->count
                                        ? roll->summaries->items[pair->next_summary]
                                        : NULL;

    int order = !summary ? -1 : !node || summary->stray ? 1 : strcmp(node->name, summary->node);
    pair->node = order <= 0 ? node : NULL;
    pair->summary = order >= 0 ? summary : NULL;
    pair->next_node += order <= 0;
    pair->next_summary += order >= 0;

    if (roll->profile && roll->profile->selector) {
        pair->matches = profile_matches(roll->profile, pair->node);
    } else {
        pair->matches = pair->node && pair->summary && pair->summary->matches;
    }
    return node || summary;
}

static bool
is_owned(const struct roll *roll, const struct summary *summary)
{
    return roll->profile && summary && str_eq(summary->owner, roll->profile->meta.uid);
}

/* True if no summary belongs here, whatever the profile's spec says. */
static bool
is_abandoned(const struct roll *roll, const struct pair *pair)
{
    const struct summary *summary = pair->summary;
    if (!roll->profile || roll->profile->meta.deleting ||
        (summary && (summary->stray || !is_owned(roll, summary)))) {
        return true;
    }
    if (pair->node) {
        return pair->node->deleting;
    }
    return !summary || !store_is_unknown(roll->unknown_nodes, summary->node);
}

static enum roll_step
step_by_mode(const struct profile *profile, const struct summary *summary, bool matches)
{
    bool in_force = summary && summary->applied_hash;
    bool copied =
        summary && summary->spec_hash == profile->spec_hash && summary->matches == matches;

    /* A dry run takes no settings away either: it reports that it would. */
    if (!matches && !(profile->mode == SYNC_DRY_RUN && in_force)) {
        return summary ? STEP_DELETE : STEP_NONE;
    }
    switch (profile->mode) {
    case SYNC_DRY_RUN:
        return copied ? STEP_NONE : STEP_CARRY;
    case SYNC_ONE_TIME:
        return !in_force ? STEP_APPLY : summary->dry_run ? STEP_CARRY : STEP_NONE;
    case SYNC_CONTINUOUS:
        break;
    }
    return copied && summary->applied_hash == profile->applied_hash ? STEP_NONE : STEP_APPLY;
}

/* What the pair needs in the end, whether or not that may be done now. */
static enum roll_step
step_needed(const struct roll *roll, const struct pair *pair)
{
    if (pair->summary && pair->summary->deleting) {
        return STEP_NONE; /* Its name is taken until it has gone. */
    }
    if (is_abandoned(roll, pair)) {
        return pair->summary ? STEP_DELETE : STEP_NONE;
    }
    if (!roll->valid || !pair->node) {
        return STEP_NONE;
    }
    return step_by_mode(roll->profile, pair->summary, pair->matches);
}

static void
count_answer(const struct summary *summary, struct roll_progress *progress)
{
    if (summary->failure) {
        if (progress->failed < ROLL_NAMED) {
            progress->failing[progress->failed] = summary;
        }
        progress->failed++;
    } else {
        progress->applied += summary->applied;
        progress->reported += summary->dry_run;
    }
}

/* Returns true if it is still worth waiting for this summary. */
static bool
count_silence(const struct summary *summary, int64_t now, struct roll_progress *progress)
{
    /* One from far in the future was written by a planner with a wrong clock. */
    if (now < summary->written + ROLL_PATIENCE && now > summary->written - ROLL_PATIENCE) {
        progress->next_look = MIN(progress->next_look, summary->written + ROLL_PATIENCE);
        return true;
    }
    if (progress->n_overdue < ROLL_NAMED) {
        progress->overdue[progress->n_overdue++] = summary;
    }
    return false;
}

/* Returns how many summaries use up maxUpdate. */
static size_t
count_progress(const struct roll *roll, struct roll_progress *progress)
{
    size_t in_flight = roll->n_sent;
    for (struct pair pair = {0}; next_pair(roll, &pair);) {
        const struct summary *summary = pair.summary;
        progress->matching += pair.matches;
        progress->owned += is_owned(roll, summary);

        enum roll_step step = step_needed(roll, &pair);
        bool current = summary && !summary->deleting && step == STEP_NONE;
        if (!pair.node || !(current || pair.matches || step == STEP_CARRY)) {
            continue;
        }
        if (current && summary->answered) {
            count_answer(summary, progress);
        } else if (!pair.node->ready) {
            progress->unready++;
        } else {
            progress->waiting++;
            in_flight += current && count_silence(summary, roll->now, progress);
        }
    }
    return in_flight;
}

/* How many more summaries may be given new settings now. */
static size_t
free_turns(const struct profile *profile, size_t in_flight, struct roll_progress *progress)
{
    if (!profile || profile->mode != SYNC_CONTINUOUS || !profile->max_update) {
        return SIZE_MAX;
    }
    size_t most = (size_t) profile->max_update;
    if (profile->max_is_percent) {
        most = (most * progress->matching + 99) / 100;
    }
    progress->stopped = progress->failed > 0;
    return progress->stopped || in_flight >= most ? 0 : most - in_flight;
}

/* Holds a step back where it must wait. */
static enum roll_step
step_due(const struct roll *roll, const struct pair *pair, bool has_turn)
{
    enum roll_step step = step_needed(roll, pair);
    if (step == STEP_NONE || step == STEP_DELETE) {
        return step;
    }
    if (!roll->profile->finalized) {
        return STEP_NONE;
    }
    if (pair->node->ready && (step == STEP_CARRY || has_turn)) {
        return step;
    }

    /* A report goes when the dry run ends, not when the roll gets to its node. */
    if (step == STEP_APPLY && pair->summary && pair->summary->dry_run) {
        return !pair->summary->applied_hash ? STEP_DELETE
               : pair->node->ready          ? STEP_CARRY
                                            : STEP_NONE;
    }
    return STEP_NONE;
}

void
roll_plan(const struct roll *roll, struct roll_progress *progress)
{
    *progress = (struct roll_progress){.next_look = NEVER};
    size_t in_flight = count_progress(roll, progress);
    size_t turns = free_turns(roll->profile, in_flight, progress);

    for (struct pair pair = {0}; next_pair(roll, &pair);) {
        enum roll_step step = step_due(roll, &pair, turns > 0);
        if (step != STEP_NONE && roll->take(roll->aux, step, pair.node, pair.summary)) {
            turns -= step == STEP_APPLY;
        }
    }
}

static json_object *
summary_spec(enum roll_step step, const struct profile *profile, const struct node *node,
             int64_t now)
{
    AUTO_FREE char *created = scalar_format_time(profile->meta.created);
    AUTO_FREE char *written = scalar_format_time(now + 999); /* Whole seconds, so round up. */

    json_object *spec = json_object_new_object();
    js_set_string(spec, "nodeName", node->name);
    js_set_string(spec, "profile", profile->meta.name);
    js_set_string(spec, "profileCreated", created);
    js_set(spec, "profileSpec", json_object_get(profile->spec));
    js_set_bool(spec, "matches", profile_matches(profile, node));
    js_set_string(spec, "written", written);
    if (step == STEP_APPLY) {
        json_object *applied = js_ensure_object(spec, "applied");
        json_object *settings = js_object(profile->spec, "settings");
        js_set_int(applied, "tier", js_int(profile->spec, "tier", PROFILE_DEFAULT_TIER));
        js_set(applied, "settings",
               settings ? json_object_get(settings) : json_object_new_object());
    }
    return spec;
}

struct profile_request
roll_request(enum roll_step step, const struct profile *profile, const struct node *node,
             const struct summary *summary, int64_t now)
{
    if (step == STEP_DELETE) {
        return profile_request_delete(KIND_SUMMARY, summary->name, summary->uid, summary->version);
    }
    AUTO_JSON json_object *spec = summary_spec(step, profile, node, now);
    if (!summary) {
        json_object *owner = profile_owner_create(profile->meta.name, profile->meta.uid);
        js_set_bool(owner, "controller", true);
        json_object *owners = json_object_new_array();
        js_append(owners, owner);
        AUTO_FREE char *name = profile_summary_name(profile->meta.name, node->name);
        return profile_request_create(KIND_SUMMARY, name, owners, STEAL(spec));
    }

    /* Field by field, which carries spec.applied over without our having kept it. */
    struct profile_request request =
        profile_request_patch(KIND_SUMMARY, summary->name, summary->version);
    JS_FOR_EACH_FIELD (field, spec) {
        AUTO_FREE char *pointer = xasprintf("/spec/%s", field.name);
        profile_request_set(&request, pointer, json_object_get(field.value));
    }
    return request;
}
