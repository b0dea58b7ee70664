#include "agent/node/profiles/applier.h"

#include <stdlib.h>

#include "agent/kube/informer.h"
#include "agent/kube/local-watches.h"
#include "agent/kube/profile-writer.h"
#include "agent/runtime/log.h"
#include "agent/runtime/problem-set.h"
#include "agent/runtime/timer.h"
#include "agent/settings/config.h"
#include "k8s/profiles/node-plan.h"

/* The queue's key for the NodeConfiguration.  The other keys are summaries' names. */
#define CONFIGURATION_KEY "/"

struct follower {
    struct agent *agent;
    void (*changed)(void *aux);
    void *aux;

    struct informer *summaries, *configuration;
    bool filters_locally;
    bool asked_after_pods;
    struct hook local_hook;

    struct node_plan plan; /* Out of date while the timer is set. */
    struct timer timer;

    struct sender *sender;
    struct dict sent; /* By key, the request whose effect the watch has yet to show. */
};

static void
look_again(void *aux)
{
    struct follower *follower = aux;
    timer_within(&follower->timer, 0);
}

/* Watching. */

static void
on_summary(void *aux, const char *key, const void *old UNUSED, const void *now UNUSED)
{
    struct follower *follower = aux;
    free(dict_remove(&follower->sent, key));
    look_again(follower);
}

static void
on_configuration(void *aux, const char *key UNUSED, const void *old, const void *now)
{
    on_summary(aux, CONFIGURATION_KEY, old, now);
}

static void
on_local(void *aux, const void *event UNUSED)
{
    const struct follower *follower = aux;
    if (follower->agent->profiles == PROFILES_UNREAD) {
        look_again(aux);
    }
}

static bool
is_ours(void *aux, json_object *summary)
{
    const struct follower *follower = aux;
    return js_is(summary, "spec.nodeName", follower->agent->settings->node_name);
}

/* Before Kubernetes 1.31, a custom resource cannot be selected by a field of its spec. */
static bool
must_filter_locally(const struct follower *follower)
{
    return informer_error_status(follower->summaries) == 400 && !follower->filters_locally;
}

static void
watch_summaries(struct follower *follower)
{
    AUTO_TEXT struct text selector = {0};
    if (!follower->filters_locally) {
        informer_put_field(&selector, "spec.nodeName", follower->agent->settings->node_name);
    }
    struct informer_spec spec = {
        .kind = &profile_kinds[KIND_SUMMARY],
        .field_selector = selector.data,
        .optional = true,
        .quiet = true,
        .keep = is_ours,
        .changed = on_summary,
        .state_changed = look_again,
        .aux = follower,
    };
    informer_destroy(follower->summaries);
    follower->summaries = informer_create(follower->agent->kube, &spec);
}

static void
watch_configuration(struct follower *follower)
{
    struct informer_spec spec = {
        .kind = &profile_kinds[KIND_CONFIGURATION],
        .name = follower->agent->settings->node_name,
        .optional = true,
        .quiet = true,
        .changed = on_configuration,
        .state_changed = look_again,
        .aux = follower,
    };
    follower->configuration = informer_create(follower->agent->kube, &spec);
}

/* Writing. */

static bool
request_for(const struct follower *follower, const char *key, struct profile_request *request)
{
    const char *node = follower->agent->settings->node_name;
    if (!informer_listed(follower->summaries)) {
        return false;
    }
    if (!str_eq(key, CONFIGURATION_KEY)) {
        json_object *summary = (json_object *) informer_get(follower->summaries, NULL, key);
        return node_plan_status_request(&follower->plan, summary, request);
    }
    json_object *configuration = (json_object *) informer_get(follower->configuration, NULL, node);
    return informer_listed(follower->configuration) &&
           node_plan_configuration_request(&follower->plan, node, configuration, request);
}

static bool
begin_write(void *aux, const char *key, struct profile_request *request)
{
    struct follower *follower = aux;
    if (timer_is_set(&follower->timer) || !request_for(follower, key, request) ||
        str_eq(dict_get(&follower->sent, key), js_dump(request->body))) {
        return false;
    }
    free(dict_put(&follower->sent, key, xstrdup(js_dump(request->body))));
    return true;
}

static void
end_write(void *aux, const char *key, bool overtaken)
{
    struct follower *follower = aux;
    if (!overtaken) {
        free(dict_remove(&follower->sent, key));
    }
}

static void
announce(void *aux)
{
    struct follower *follower = aux;
    follower->changed(follower->aux);
}

static void
submit_if_needed(struct follower *follower, const char *key)
{
    AUTO_PROFILE_REQUEST struct profile_request request = {0};
    if (request_for(follower, key, &request)) {
        sender_submit(follower->sender, key);
    }
}

/* Applying. */

static json_object *
preview(void *aux, const struct profile_value *values, size_t count)
{
    return config_preview(aux, values, count);
}

/* Returns true if a value in force has changed. */
static bool
apply(struct follower *follower)
{
    struct agent *agent = follower->agent;
    struct node_plan_spec spec = {
        .node = agent->settings->node_name,
        .summaries = informer_objects(follower->summaries),
        .check = config_check_live,
        .preview = preview,
        .aux = agent->config,
    };
    node_plan_clear(&follower->plan);
    node_plan_make(&follower->plan, &spec);
    board_set(agent->board, "profiles", "summaries", &follower->plan.problems);

    DICT_FOR_EACH (entry, &follower->plan.statuses) {
        submit_if_needed(follower, entry->key);
    }
    submit_if_needed(follower, CONFIGURATION_KEY);
    return config_set_profiles(agent->config, follower->plan.values, follower->plan.n_values);
}

static void
log_profiles(const struct follower *follower)
{
    AUTO_STRLIST struct strlist names = {0};
    js_strings(follower->plan.configuration, "profiles", &names);
    AUTO_FREE char *list = strlist_join(&names, ", ");
    log_info("NodeProfiles changed the settings; in force: %s", str_or(list, "none"));
}

/* A node often starts before it can reach the API server.  That says nothing about the summaries,
 * and to go ahead without them would register what a profile leaves out.  So only a request that
 * was made after the pods had been listed counts. */
static void
take_first_failure(struct follower *follower)
{
    if (follower->asked_after_pods) {
        follower->agent->profiles = PROFILES_UNREADABLE;
    } else if (local_has_listed(follower->agent->local, &kube_pods)) {
        follower->asked_after_pods = true;
        watch_summaries(follower);
    }
}

static void
refresh(void *aux)
{
    struct follower *follower = aux;
    struct agent *agent = follower->agent;

    if (must_filter_locally(follower)) {
        log_info("the API server cannot select NodeSummaries by node, so they are filtered here");
        follower->filters_locally = true;
        watch_summaries(follower);
    }
    if (informer_listed(follower->summaries) && !follower->configuration) {
        watch_configuration(follower);
    }

    enum profiles_state before = agent->profiles;
    bool changed = false;
    if (informer_listed(follower->summaries) || informer_missing(follower->summaries)) {
        changed = apply(follower);
        agent->profiles = PROFILES_KNOWN;
    } else if (before == PROFILES_UNREAD && informer_error(follower->summaries)) {
        take_first_failure(follower);
    }
    if (changed || agent->profiles != before) {
        agent_reconfigure(agent);
    }
    if (changed) {
        log_profiles(follower);
    }
    announce(follower);
}

struct follower *
follower_create(struct agent *agent, void (*changed)(void *aux), void *aux)
{
    struct follower *follower = xmalloc(sizeof *follower);
    *follower = (struct follower){.agent = agent, .changed = changed, .aux = aux};
    struct sender_spec sender = {
        .concurrency = 2,
        .begin = begin_write,
        .end = end_write,
        .error_changed = announce,
        .aux = follower,
    };
    follower->sender = sender_create(agent, &sender);
    timer_init(&follower->timer, agent->loop, refresh, follower);
    hook_add(&follower->local_hook, local_hooks(agent->local), on_local, follower);
    watch_summaries(follower);
    agent->profiles = PROFILES_UNREAD;
    return follower;
}

void
follower_destroy(struct follower *follower)
{
    if (follower) {
        hook_remove(&follower->local_hook);
        timer_stop(&follower->timer);
        sender_destroy(follower->sender);
        node_plan_clear(&follower->plan);
        informer_destroy(follower->summaries);
        informer_destroy(follower->configuration);
        dict_clear(&follower->sent, free);
        free(follower);
    }
}

void
follower_reconfigure(struct follower *follower)
{
    look_again(follower);
}

bool
follower_listed(const struct follower *follower)
{
    return informer_listed(follower->summaries) && follower->configuration &&
           informer_listed(follower->configuration);
}

bool
follower_missing(const struct follower *follower)
{
    return informer_missing(follower->summaries) ||
           (follower->configuration && informer_missing(follower->configuration));
}

bool
follower_synced(const struct follower *follower)
{
    return (follower_listed(follower) || follower_missing(follower)) &&
           !timer_is_set(&follower->timer);
}

char *
follower_error(const struct follower *follower)
{
    const char *error = informer_error(follower->summaries);
    if (error && follower->agent->profiles == PROFILES_UNREADABLE) {
        return xasprintf("%s; no registration is rewritten until this node's NodeSummaries can be "
                         "read, or profiles.enabled is false",
                         error);
    }
    error = must_filter_locally(follower) ? NULL : profile_watch_error(follower->summaries);
    error = error ? error : profile_watch_error(follower->configuration);
    return xstrdup_or_null(error ? error : sender_error(follower->sender));
}

json_object *
follower_list(const struct follower *follower)
{
    json_object *rows = json_object_new_array();
    DICT_FOR_EACH (entry, &follower->plan.statuses) {
        json_object *summary = (json_object *) informer_get(follower->summaries, NULL, entry->key);
        if (summary) {
            js_append(rows, node_plan_row(summary, entry->value));
        }
    }
    return rows;
}
