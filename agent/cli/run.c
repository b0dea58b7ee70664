/* meshlet run: the process around the agent. */
#include <curl/curl.h>
#include <inttypes.h>
#include <malloc.h>
#include <signal.h>

#include "agent/cli/command.h"
#include "agent/daemon/api.h"
#include "agent/daemon/node-reporter.h"
#include "agent/runtime/clock.h"
#include "agent/runtime/metrics.h"
#include "agent/runtime/timer.h"
#include "k8s/util/text.h"

#define SLOW_TURN 500
#define TRIM_INTERVAL SECONDS(30)

struct process {
    struct agent *agent;
    struct reloader *reloader;
    struct node_reporter *reporter;
    bool stopping;
    int parts_stopping;

    ev_signal signals[3];
    ev_check woken;
    ev_prepare sleeping;
    int64_t turn_started;
    struct timer trim;
};

static void
on_part_stopped(void *aux)
{
    struct process *process = aux;
    if (!--process->parts_stopping) {
        ev_break(process->agent->context.loop, EVBREAK_ALL);
    }
}

static void
on_signal(struct ev_loop *loop, ev_signal *watcher, int events UNUSED)
{
    struct process *process = watcher->data;
    if (watcher->signum == SIGHUP) {
        json_object_put(reloader_run(process->reloader));
    } else if (process->stopping) {
        ev_break(loop, EVBREAK_ALL);
    } else {
        log_info("stopping; what is registered stays in Consul");
        process->stopping = true;
        process->parts_stopping = 2;
        agent_shut_down(process->agent, on_part_stopped, process);
        node_reporter_shut_down(process->reporter, on_part_stopped, process);
    }
}

static void
on_woken(struct ev_loop *loop UNUSED, ev_check *watcher, int events UNUSED)
{
    CONTAINER_OF(watcher, struct process, woken)->turn_started = clock_now();
}

static void
on_sleeping(struct ev_loop *loop UNUSED, ev_prepare *watcher, int events UNUSED)
{
    const struct process *process = CONTAINER_OF(watcher, struct process, sleeping);
    int64_t took = clock_now() - process->turn_started;
    if (took >= SLOW_TURN) {
        metrics_count_slow_turn(process->agent->context.metrics);
        log_warn("one turn of the event loop took %" PRId64 " ms; is meshlet short of CPU?", took);
    }
}

/* By itself glibc returns only the top of the heap, so each burst of connections after an outage
 * would leave the process a little larger. */
static void
return_free_pages(void *timer)
{
#ifdef __GLIBC__
    malloc_trim(0);
#endif
    timer_set(timer, TRIM_INTERVAL);
}

static void
run_loop(struct process *process)
{
    struct ev_loop *loop = process->agent->context.loop;
    const int signals[ARRAY_SIZE(process->signals)] = {SIGTERM, SIGINT, SIGHUP};
    for (size_t i = 0; i < ARRAY_SIZE(signals); i++) {
        ev_signal_init(&process->signals[i], on_signal, signals[i]);
        process->signals[i].data = process;
        ev_signal_start(loop, &process->signals[i]);
    }
    ev_check_init(&process->woken, on_woken);
    ev_set_priority(&process->woken, EV_MAXPRI);
    ev_check_start(loop, &process->woken);
    ev_prepare_init(&process->sleeping, on_sleeping);
    ev_prepare_start(loop, &process->sleeping);
    timer_init(&process->trim, loop, return_free_pages, &process->trim);
    timer_set(&process->trim, TRIM_INTERVAL);

    process->turn_started = clock_now();
    ev_run(loop, 0);

    for (size_t i = 0; i < ARRAY_SIZE(signals); i++) {
        ev_signal_stop(loop, &process->signals[i]);
    }
    ev_check_stop(loop, &process->woken);
    ev_prepare_stop(loop, &process->sleeping);
    timer_stop(&process->trim);
}

static enum exit_status
run_agent(struct ev_loop *loop, struct config *config)
{
    log_info(PACKAGE_STRING " is starting on node %s", config_settings(config)->node_name);

    AUTO_FREE char *error = NULL;
    struct process process = {.agent = agent_create(loop, config, &error)};
    struct api *api = NULL;
    if (process.agent) {
        process.reloader = reloader_create(&process.agent->context);
        api = api_create(process.agent, process.reloader, &error);
    }
    if (api) {
        process.reporter = node_reporter_create(process.agent);
        run_loop(&process);
        node_reporter_destroy(process.reporter);
    } else {
        log_error("%s", error);
    }

    api_destroy(api);
    reloader_destroy(process.reloader);
    agent_destroy(process.agent);
    return error ? EXIT_USAGE : EXIT_FINE;
}

/* Once glibc has freed a large block it takes the next from the heap, where it stays resident.
 * Ours are replies that are needed for a moment, so they should go back to the system. */
static void
return_large_blocks(void)
{
#ifdef M_MMAP_THRESHOLD
    mallopt(M_MMAP_THRESHOLD, 128 * 1024);
#endif
}

static enum exit_status
run(const struct arguments *arguments)
{
    struct config *config = command_load_config(arguments);
    if (!config) {
        return EXIT_USAGE;
    }
    if (str_empty(config_settings(config)->node_name)) {
        command_error("node.name is not set; in a pod, give NODE_NAME the value of spec.nodeName");
        config_destroy(config);
        return EXIT_USAGE;
    }

    signal(SIGPIPE, SIG_IGN);
    return_large_blocks();
    struct ev_loop *loop = ev_default_loop(EVFLAG_NOENV);
    if (!loop || curl_global_init(CURL_GLOBAL_DEFAULT)) {
        mem_exhausted();
    }
    enum exit_status status = run_agent(loop, config);
    curl_global_cleanup();
    ev_loop_destroy(loop);
    config_destroy(config);
    return status;
}

const struct command run_command = {
    .name = "run",
    .summary = "Run the agent in the foreground, logging to stderr",
    .description = "SIGHUP reloads the settings files, as changing them does. SIGTERM and SIGINT "
                   "hand over this node's leases and exit; what is registered stays in Consul.",
    .options = OPTIONS_SETTINGS,
    .run = run,
};
