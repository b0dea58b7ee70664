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

struct profile_applier {
    const struct job_context *context;
    void (*changed)(void *aux);
    void *aux;

    struct informer *summaries, *configuration;
    bool filters_locally;
    bool asked_after_pods;
    struct hook local_hook;

    struct node_plan plan; /* Out of date while the timer is set. */
    struct timer timer;

    struct profile_writer *writer;
    struct dict sent; /* By key, the request whose effect the watch has yet to show. */
};

static void
look_again(void *aux)
{
    struct profile_applier *applier = aux;
    timer_within(&applier->timer, 0);
}

/* Watching. */

static void
on_summary(void *aux, const char *key, const void *old UNUSED, const void *now UNUSED)
{
    struct profile_applier *applier = aux;
    free(dict_remove(&applier->sent, key));
    look_again(applier);
}

static void
on_configuration(void *aux, const char *key UNUSED, const void *old, const void *now)
{
    on_summary(aux, CONFIGURATION_KEY, old, now);
}

static void
on_local(void *aux, const void *event UNUSED)
{
    const struct profile_applier *applier = aux;
    if (applier->context->settings->profiles.state == PROFILES_UNREAD) {
        look_again(aux);
    }
}

static bool
is_ours(void *aux, json_object *summary)
{
    const struct profile_applier *applier = aux;
    return js_is(summary, "spec.nodeName", applier->context->settings->node_name);
}

/* Before Kubernetes 1.31, a custom resource cannot be selected by a field of its spec. */
static bool
must_filter_locally(const struct profile_applier *applier)
{
    return informer_outcome(applier->summaries) == OUTCOME_REFUSED && !applier->filters_locally;
}

static void
watch_summaries(struct profile_applier *applier)
{
    AUTO_TEXT struct text selector = {0};
    if (!applier->filters_locally) {
        informer_put_field(&selector, "spec.nodeName", applier->context->settings->node_name);
    }
    struct informer_spec spec = {
        .kind = &profile_kinds[KIND_SUMMARY],
        .field_selector = selector.data,
        .optional = true,
        .quiet = true,
        .keep = is_ours,
        .changed = on_summary,
        .state_changed = look_again,
        .aux = applier,
    };
    informer_destroy(applier->summaries);
    applier->summaries = informer_create(applier->context->kube, &spec);
}

static void
watch_configuration(struct profile_applier *applier)
{
    struct informer_spec spec = {
        .kind = &profile_kinds[KIND_CONFIGURATION],
        .name = applier->context->settings->node_name,
        .optional = true,
        .quiet = true,
        .changed = on_configuration,
        .state_changed = look_again,
        .aux = applier,
    };
    applier->configuration = informer_create(applier->context->kube, &spec);
}

/* Writing. */

static bool
is_followed(const struct informer *informer)
{
    return informer && informer_listed(informer) &&
           informer_freshness(informer) == FRESHNESS_CURRENT;
}

static bool
request_for(const struct profile_applier *applier, const char *key, struct profile_request *request)
{
    const char *node = applier->context->settings->node_name;
    if (!is_followed(applier->summaries)) {
        return false;
    }
    if (!str_eq(key, CONFIGURATION_KEY)) {
        json_object *summary = (json_object *) informer_get(applier->summaries, NULL, key);
        return node_plan_status_request(&applier->plan, summary, request);
    }
    json_object *configuration = (json_object *) informer_get(applier->configuration, NULL, node);
    return is_followed(applier->configuration) &&
           node_plan_configuration_request(&applier->plan, node, configuration, request);
}

static bool
begin_write(void *aux, const char *key, struct profile_request *request)
{
    struct profile_applier *applier = aux;
    if (timer_is_set(&applier->timer) || !request_for(applier, key, request) ||
        str_eq(dict_get(&applier->sent, key), js_dump(request->body))) {
        return false;
    }
    free(dict_put(&applier->sent, key, xstrdup(js_dump(request->body))));
    return true;
}

static void
end_write(void *aux, const char *key, bool overtaken)
{
    struct profile_applier *applier = aux;
    if (!overtaken) {
        free(dict_remove(&applier->sent, key));
    }
}

static void
announce(void *aux)
{
    struct profile_applier *applier = aux;
    applier->changed(applier->aux);
}

static void
submit_if_needed(struct profile_applier *applier, const char *key)
{
    AUTO_PROFILE_REQUEST struct profile_request request = {0};
    if (request_for(applier, key, &request)) {
        profile_writer_submit(applier->writer, key);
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
apply(struct profile_applier *applier)
{
    const struct job_context *context = applier->context;
    struct node_plan_spec spec = {
        .node = context->settings->node_name,
        .summaries = informer_objects(applier->summaries),
        .check = config_check_live,
        .preview = preview,
        .aux = context->config,
    };
    node_plan_clear(&applier->plan);
    node_plan_make(&applier->plan, &spec);
    problem_set_set(context->problem_set, "profiles", "summaries", &applier->plan.problems);

    DICT_FOR_EACH (entry, &applier->plan.statuses) {
        submit_if_needed(applier, entry->key);
    }
    submit_if_needed(applier, CONFIGURATION_KEY);
    return config_set_profiles(context->config, applier->plan.values, applier->plan.n_values);
}

static void
log_profiles(const struct profile_applier *applier)
{
    AUTO_STRLIST struct strlist names = {0};
    js_strings(applier->plan.configuration, "profiles", &names);
    AUTO_FREE char *list = strlist_join(&names, ", ");
    log_info("NodeProfiles changed the settings; in force: %s", str_or(list, "none"));
}

/* A node often starts before it can reach the API server.  That says nothing about the summaries,
 * and to go ahead without them would register what a profile leaves out.  So only a request that
 * was made after the pods had been listed counts. */
static void
take_first_failure(struct profile_applier *applier)
{
    if (applier->asked_after_pods) {
        config_set_profiles_state(applier->context->config, PROFILES_UNREADABLE);
    } else if (local_has_listed(applier->context->local, &kube_pods)) {
        applier->asked_after_pods = true;
        watch_summaries(applier);
    }
}

static void
refresh(void *aux)
{
    struct profile_applier *applier = aux;
    const struct job_context *context = applier->context;

    if (must_filter_locally(applier)) {
        log_info("the API server cannot select NodeSummaries by node, so they are filtered here");
        applier->filters_locally = true;
        watch_summaries(applier);
    }
    if (informer_listed(applier->summaries) && !applier->configuration) {
        watch_configuration(applier);
    }

    enum profiles_state before = context->settings->profiles.state;
    bool changed = false;
    if (informer_freshness(applier->summaries) != FRESHNESS_UNKNOWN) {
        changed = apply(applier);
        config_set_profiles_state(context->config, PROFILES_KNOWN);
    } else if (before == PROFILES_UNREAD && informer_error(applier->summaries)) {
        take_first_failure(applier);
    }
    if (changed || context->settings->profiles.state != before) {
        hooks_run(config_hooks(context->config), NULL);
    }
    if (changed) {
        log_profiles(applier);
    }
    announce(applier);
}

struct profile_applier *
profile_applier_create(const struct job_context *context, void (*changed)(void *aux), void *aux)
{
    struct profile_applier *applier = xmalloc(sizeof *applier);
    *applier = (struct profile_applier){.context = context, .changed = changed, .aux = aux};
    struct profile_writer_spec writer = {
        .concurrency = 2,
        .begin = begin_write,
        .end = end_write,
        .error_changed = announce,
        .aux = applier,
    };
    applier->writer = profile_writer_create(context->kube, context->queue, &writer);
    timer_init(&applier->timer, context->loop, refresh, applier);
    hook_add(&applier->local_hook, local_hooks(context->local), on_local, applier);
    watch_summaries(applier);
    config_set_profiles_state(context->config, PROFILES_UNREAD);
    return applier;
}

void
profile_applier_destroy(struct profile_applier *applier)
{
    if (applier) {
        hook_remove(&applier->local_hook);
        timer_stop(&applier->timer);
        profile_writer_destroy(applier->writer);
        node_plan_clear(&applier->plan);
        informer_destroy(applier->summaries);
        informer_destroy(applier->configuration);
        dict_clear(&applier->sent, free);
        free(applier);
    }
}

void
profile_applier_reconfigure(struct profile_applier *applier)
{
    look_again(applier);
}

bool
profile_applier_listed(const struct profile_applier *applier)
{
    return informer_listed(applier->summaries) && applier->configuration &&
           informer_listed(applier->configuration);
}

bool
profile_applier_missing(const struct profile_applier *applier)
{
    return informer_missing(applier->summaries) ||
           (applier->configuration && informer_missing(applier->configuration));
}

bool
profile_applier_synced(const struct profile_applier *applier)
{
    return (profile_applier_listed(applier) || profile_applier_missing(applier)) &&
           !timer_is_set(&applier->timer);
}

struct cache_state
profile_applier_caches(const struct profile_applier *applier)
{
    struct cache_state state = CACHE_STATE_CURRENT;
    if (!must_filter_locally(applier)) {
        informer_add_state(applier->summaries, &state);
    }
    if (applier->configuration) {
        informer_add_state(applier->configuration, &state);
    }
    return state;
}

const char *
profile_applier_write_error(const struct profile_applier *applier)
{
    return profile_writer_error(applier->writer, OUTCOME_OK);
}

json_object *
profile_applier_list(const struct profile_applier *applier)
{
    json_object *rows = json_object_new_array();
    DICT_FOR_EACH (entry, &applier->plan.statuses) {
        json_object *summary = (json_object *) informer_get(applier->summaries, NULL, entry->key);
        if (summary) {
            js_append(rows, node_plan_row(summary, entry->value));
        }
    }
    return rows;
}
