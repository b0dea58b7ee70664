/* meshlet status and meshlet wait. */
#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#include "agent/cli/ask.h"
#include "agent/cli/cluster-status.h"
#include "agent/cli/options.h"
#include "agent/runtime/clock.h"
#include "k8s/json/js.h"

#define WAIT_POLL 50
#define LONGEST_VERDICT "unhealthy, not synced, dry run"

static char *
format_age(const char *time)
{
    static const struct {
        int64_t seconds;
        char letter;
    } units[] = {{86400, 'd'}, {3600, 'h'}, {60, 'm'}};

    int64_t then;
    if (!scalar_time(time, &then)) {
        return NULL;
    }
    int64_t age = (clock_wall() - then) / 1000;
    for (size_t i = 0; i < ARRAY_SIZE(units); i++) {
        if (age >= 2 * units[i].seconds) {
            return xasprintf("%" PRId64 "%c ago", age / units[i].seconds, units[i].letter);
        }
    }
    return xasprintf("%" PRId64 "s ago", MAX(age, 0));
}

static char *
last_success(json_object *component)
{
    return format_age(js_string(component, "last_success"));
}

static char *
last_error(json_object *component)
{
    return format_age(js_string(component, "last_error_time"));
}

static bool
is_failing(json_object *component)
{
    return js_is(component, "state", "failing");
}

static char *
detail(json_object *component)
{
    const char *now = str_or(js_string(component, "detail"), "");
    const char *error = js_string(component, "last_error");
    if (!error || is_failing(component)) {
        return xstrdup(now);
    }
    return xasprintf("%s%slast error: %s", now, *now ? "; " : "", error);
}

static const struct column component_columns[] = {
    {.heading = "COMPONENT", .path = "name"},
    {.heading = "STATE", .path = "state", .state = true},
    {.heading = "LAST OK", .format = last_success},
    {.heading = "LAST ERROR", .format = last_error},
    {.heading = "DETAIL", .format = detail, .wrap = true},
};

static void
put_headline(struct text *out, const struct terminal *terminal, json_object *status)
{
    bool healthy = js_bool(status, "healthy", false);
    bool synced = js_bool(status, "synced", false);
    AUTO_FREE char *who = xasprintf("meshlet %s on %s", str_or(js_string(status, "version"), "?"),
                                    str_or(js_string(status, "node"), "?"));
    terminal_put_label(out, terminal, TONE_PLAIN, who, LONGEST_VERDICT);
    terminal_put(out, terminal, healthy ? TONE_GOOD : TONE_BAD, healthy ? "healthy" : "unhealthy");
    text_puts(out, ", ");
    terminal_put(out, terminal, synced ? TONE_GOOD : TONE_NOTICE, synced ? "synced" : "not synced");
    if (js_bool(status, "dry_run", false)) {
        text_puts(out, ", ");
        terminal_put(out, terminal, TONE_NOTICE, "dry run");
    }
    text_puts(out, "\n\n");
}

static void
put_components(struct text *out, const struct terminal *terminal, json_object *components)
{
    AUTO_JSON json_object *failing_first = json_object_new_array();
    for (int pass = 0; pass < 2; pass++) {
        JS_FOR_EACH (component, components) {
            if (is_failing(component) == (pass == 0)) {
                js_append(failing_first, json_object_get(component));
            }
        }
    }
    table_render(out, terminal, failing_first, component_columns, ARRAY_SIZE(component_columns),
                 false);
}

static void
put_counts(struct text *out, const struct terminal *terminal, json_object *status)
{
    AUTO_TEXT struct text counts = {0};
    JS_FOR_EACH_FIELD (count, js_object(status, "counts")) {
        text_format(&counts, "%s=%" PRId64 " ", count.name, js_int(count.value, "", 0));
    }
    text_format(&counts, "pending_writes=%" PRId64, js_int(status, "pending_writes", 0));
    text_putc(out, '\n');

    /* No search is spoilt by folding these, so a pipe gets short lines too. */
    const struct terminal page = {.width = terminal->width ? terminal->width : USUAL_WIDTH};
    terminal_put_folded(out, &page, 0, text_cstr(&counts));
}

static void
print_status(json_object *status)
{
    struct terminal terminal = terminal_detect();
    AUTO_TEXT struct text out = {0};
    put_headline(&out, &terminal, status);
    put_components(&out, &terminal, js_array(status, "components"));
    put_counts(&out, &terminal, status);

    json_object *problems = js_array(status, "problems");
    size_t count = js_length(problems);
    if (count) {
        text_format(&out, "\n%zu problem%s:\n", count, count > 1 ? "s" : "");
        terminal_put_problems(&out, &terminal, problems);
    } else {
        text_puts(&out, "\nNo problems.\n");
    }
    fputs(text_cstr(&out), stdout);
}

static enum exit_status
run_status(const struct arguments *arguments)
{
    if (arguments->cluster || (command_is_plugin() && !arguments->socket)) {
        return cluster_status_run(arguments);
    }
    if (!arguments_lack(arguments, OPTIONS_CLUSTER, "without --cluster, status")) {
        return EXIT_USAGE;
    }
    AUTO_JSON json_object *status = ask(arguments, "GET", "/v1/status");
    if (status && arguments->json) {
        command_print_json(status);
    } else if (status) {
        print_status(status);
    }
    return js_bool(status, "healthy", false) ? EXIT_FINE : EXIT_TROUBLE;
}

const struct command status_command = {
    .name = "status",
    .summary = "Show the agent's health, counts and problems",
    .description = "Exits with 1 while a server that the agent needs is failing. A problem hurts "
                   "only its own object, and does not change the exit status. With --cluster it "
                   "needs no agent, and shows them all: it then exits with 1 while one is failing, "
                   "unready or missing. The options from -n to --set are for that form.",
    .options = OPTIONS_ASKING | OPTION_CLUSTER | OPTIONS_CLUSTER,
    .run = run_status,
};

/* Returns what there is still to wait for, which the caller frees, or NULL. */
static char *
awaited(json_object *status)
{
    int64_t pending = js_int(status, "pending_writes", 0);
    bool synced = js_bool(status, "synced", false);
    if (synced && !pending) {
        return NULL;
    }

    struct text why = {0};
    if (synced) {
        text_format(&why, "%" PRId64 " write%s pending", pending, pending > 1 ? "s are" : " is");
    } else {
        text_puts(&why, "the agent is not synced");
    }
    JS_FOR_EACH (component, js_array(status, "components")) {
        if (is_failing(component)) {
            text_format(&why, "; %s is failing: %s", str_or(js_string(component, "name"), "?"),
                        str_or(js_string(component, "detail"), "?"));
        }
    }
    return text_steal(&why);
}

/* An agent that is not there yet is waited for too. */
static enum exit_status
run_wait(const struct arguments *arguments)
{
    AUTO_FREE char *socket = ask_socket(arguments);
    int64_t started = clock_now();
    for (;;) {
        int64_t left = arguments->timeout - (clock_now() - started);
        AUTO_FREE char *why = NULL;
        AUTO_JSON json_object *status =
            ask_at(socket, "GET", "/v1/status", MAX(left, SECONDS(1)), &why);
        if (status) {
            why = awaited(status);
        }
        if (why && clock_now() - started < arguments->timeout) {
            usleep(WAIT_POLL * 1000);
            continue;
        }

        if (status && arguments->json) {
            command_print_json(status);
        }
        if (why) {
            AUTO_FREE char *timeout = scalar_format_duration(arguments->timeout);
            command_error("timed out after %s: %s", timeout, why);
        }
        return why ? EXIT_TROUBLE : EXIT_FINE;
    }
}

const struct command wait_command = {
    .name = "wait",
    .summary = "Return once the agent is synced and has no write pending",
    .description = "It also waits for the agent to start. When the time is up it says what was "
                   "left, and exits with 1. With -o json it prints the last status.",
    .options = OPTIONS_ASKING | OPTION_TIMEOUT,
    .run = run_wait,
};
