/* The files are polled.  inotify would need a watch on every link along each path to follow a
 * ConfigMap, and a node's few inotify instances are often used up. */
#include "agent/daemon/reload.h"

#include <stdlib.h>

#include "agent/runtime/problem-set.h"
#include "agent/runtime/timer.h"
#include "agent/settings/config.h"
#include "k8s/json/js.h"
#include "k8s/util/scalar.h"

#define POLL_PERIOD SECONDS(1)

/* A file that is saved in place is empty for a moment, so a change is read once it is still. */
#define SETTLING_TIME 200
#define MOST_SETTLINGS 10

#define MOST_ERRORS_FILED 10

struct reloader {
    const struct job_context *context;
    struct timer timer;
    uint64_t seen; /* A fingerprint. */
    unsigned settlings;
};

static struct object_ref
node_ref(const struct job_context *context)
{
    /* As in the kubelet's Events, which "kubectl describe node" looks for, the UID is the name. */
    const char *node = context->settings->node_name;
    return (struct object_ref){.api_version = "v1", .kind = "Node", .name = node, .uid = node};
}

static void
file_problems(const struct job_context *context, const struct strlist *errors,
              const struct strlist *awaiting)
{
    AUTO_PROBLEMS struct problems problems = {0};
    for (size_t i = 0; i < MIN(errors->count, MOST_ERRORS_FILED); i++) {
        problems_file(&problems, node_ref(context), REASON_INVALID_SETTINGS_FILE,
                      "%s (the last good settings stay in force)", errors->items[i]);
    }
    for (size_t i = 0; i < awaiting->count; i++) {
        problems_file(&problems, node_ref(context), REASON_RESTART_NEEDED,
                      "%s has changed, which takes a restart of meshlet", awaiting->items[i]);
    }
    problem_set_set(context->problem_set, "settings", "files", &problems);
}

static void
report_changes(const struct config *config, const struct strlist *changed, json_object *array)
{
    for (size_t i = 0; i < changed->count; i++) {
        const char *key = changed->items[i]; /* Live, so never a secret. */
        json_object *item = js_append_object(array);
        js_set_string(item, "key", key);
        js_set_string(item, "value", config_value(config, key));
        js_set_string(item, "source", config_source(config, key));
        log_info("%s is now \"%s\" (%s)", key, config_value(config, key),
                 config_source(config, key));
    }
}

static json_object *
reload(struct reloader *reloader)
{
    const struct job_context *context = reloader->context;
    uint64_t before = config_last_read(context->config);

    AUTO_STRLIST struct strlist changed = {0};
    AUTO_STRLIST struct strlist errors = {0};
    AUTO_STRLIST struct strlist awaiting = {0};
    bool ok = config_reload(context->config, &changed, &errors);
    config_awaiting_restart(context->config, &awaiting);

    /* What NodeProfiles report rests on every layer, not only on the values in force. */
    if (changed.count || (ok && config_last_read(context->config) != before)) {
        hooks_run(config_hooks(context->config), NULL);
    }
    file_problems(context, &errors, &awaiting);

    json_object *outcome = json_object_new_object();
    js_set_bool(outcome, "ok", ok);
    report_changes(context->config, &changed, js_ensure_array(outcome, "changed"));
    js_set(outcome, "needs_restart", js_from_strlist(&awaiting));
    js_set(outcome, "errors", js_from_strlist(&errors));
    return outcome;
}

json_object *
reloader_run(struct reloader *reloader)
{
    json_object *outcome = reload(reloader);
    log_info("%s the settings files", js_bool(outcome, "ok", false) ? "reloaded" : "refused");
    return outcome;
}

static void
poll_files(void *reloader_)
{
    struct reloader *reloader = reloader_;
    uint64_t now = config_fingerprint(reloader->context->config);
    bool moving = now != reloader->seen && reloader->settlings < MOST_SETTLINGS;
    reloader->seen = now;
    reloader->settlings = moving ? reloader->settlings + 1 : 0;
    if (!moving && now != config_last_read(reloader->context->config)) {
        json_object_put(reload(reloader));
    }
    timer_set(&reloader->timer, moving ? SETTLING_TIME : POLL_PERIOD);
}

struct reloader *
reloader_create(const struct job_context *context)
{
    struct reloader *reloader = xcalloc(1, sizeof *reloader);
    reloader->context = context;
    reloader->seen = config_last_read(context->config);
    timer_init(&reloader->timer, context->loop, poll_files, reloader);
    timer_set(&reloader->timer, POLL_PERIOD);
    return reloader;
}

void
reloader_destroy(struct reloader *reloader)
{
    if (reloader) {
        timer_stop(&reloader->timer);
        free(reloader);
    }
}
