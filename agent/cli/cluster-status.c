#include "agent/cli/cluster-status.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "agent/cli/cluster.h"
#include "agent/cli/table.h"
#include "k8s/json/js.h"

/* Without -o wide. */
#define MOST_WELL_NODES 20
#define MOST_OF_A_REASON 3
#define MOST_LEASES 20

static const struct column node_columns[] = {
    {.heading = "NODE", .path = "name"},
    {.heading = "STATE", .path = "state", .state = true},
    {.heading = "ROLE", .path = "role"},
    {.heading = "VERSION", .path = "version"},
    {.heading = "INSTANCES", .path = "instances"},
    {.heading = "PROBLEMS", .path = "problems"},
};

static const struct column lease_columns[] = {
    {.heading = "LEASE", .path = "name"},
    {.heading = "HOLDER", .path = "holder"},
};

static void
put_headline(struct text *out, const struct terminal *terminal, json_object *status)
{
    AUTO_JSON json_object *counts = json_object_new_object();
    JS_FOR_EACH (node, js_array(status, "nodes")) {
        const char *state = js_string(node, "state");
        js_set_int(counts, state, js_int(counts, state, 0) + 1);
    }
    AUTO_TEXT struct text line = {0};
    JS_FOR_EACH_FIELD (count, counts) {
        text_format(&line, "%s%" PRId64 " %s", line.length ? ", " : "", js_int(count.value, "", 0),
                    count.name);
    }
    bool healthy = js_bool(status, "healthy", false);
    bool unverified = js_field(counts, "unverified") != NULL;
    bool silent = js_field(counts, "unreported") || js_field(counts, "unknown");
    text_puts(out, "Agents: ");
    if (!healthy) {
        terminal_put(out, terminal, TONE_BAD,
                     js_bool(status, "known", false) ? "unhealthy" : "unknown");
    } else if (silent || unverified) {
        terminal_put(out, terminal, TONE_NOTICE,
                     silent ? "healthy where they report" : "healthy when last heard from");
    } else {
        terminal_put(out, terminal, TONE_GOOD, "healthy");
    }
    text_putc(out, '\n');
    if (line.length) {
        terminal_put_folded(out, terminal, 0, line.data);
    }
    if (unverified) {
        terminal_put_folded(out, terminal, 0,
                            "An unverified agent has no pod to show that it still runs. If it has "
                            "crashed, \"meshlet doctor\" finds what it has left undone.");
    }
}

static void
put_more(struct text *out, const char *indent, size_t count, const char *what)
{
    if (count) {
        text_format(out, "%sand %zu more%s; -o wide shows all\n", indent, count, what);
    }
}

/* A cause is a sentence or two, so it goes below the table. */
static void
put_nodes(struct text *out, const struct terminal *terminal, json_object *nodes, bool wide)
{
    AUTO_JSON json_object *shown = json_object_new_array();
    size_t well = 0;
    JS_FOR_EACH (node, nodes) {
        bool is_well = js_is(node, "state", "ok") || js_is(node, "state", "unverified");
        if (wide || !is_well || well++ < MOST_WELL_NODES) {
            js_append(shown, json_object_get(node));
        }
    }
    text_putc(out, '\n');
    table_render(out, terminal, shown, node_columns, ARRAY_SIZE(node_columns), wide);
    put_more(out, "", js_length(nodes) - js_length(shown), " with a good report");

    bool first = true;
    JS_FOR_EACH (node, shown) {
        if (!str_empty(js_string(node, "detail"))) {
            text_puts(out, first ? "\n" : "");
            terminal_put(out, terminal, TONE_STRONG, js_string(node, "name"));
            text_puts(out, "\n  ");
            terminal_put_folded(out, terminal, 2, js_string(node, "detail"));
            first = false;
        }
    }
}

static void
put_problems(struct text *out, const struct terminal *terminal, json_object *status, bool wide)
{
    JS_FOR_EACH (group, js_array(status, "problems")) {
        json_object *items = js_array(group, "items");
        size_t count = js_length(items), shown = wide ? count : MIN(count, MOST_OF_A_REASON);
        text_putc(out, '\n');
        terminal_put(out, terminal, TONE_BAD, js_string(group, "reason"));
        text_format(out, ": %zu problem%s\n", count, count > 1 ? "s" : "");
        for (size_t i = 0; i < shown; i++) {
            json_object *item = js_at(items, i);
            AUTO_FREE char *place =
                xasprintf("%s on %s", js_string(item, "object"), js_string(item, "node"));
            text_puts(out, "  ");
            terminal_put_folded(out, terminal, 2, place);
            text_puts(out, "    ");
            terminal_put_folded(out, terminal, 4, js_string(item, "message"));
        }
        put_more(out, "  ", count - shown, "");
    }
    int64_t unlisted = js_int(status, "problems_unlisted", 0);
    if (unlisted) {
        text_format(out,
                    "\n%" PRId64 " more are listed only by \"meshlet status\" on their nodes.\n",
                    unlisted);
    } else if (!js_length(js_array(status, "problems")) && js_string(status, "version")) {
        text_puts(out, "\nNo problems.\n");
    }
}

static void
put_leases(struct text *out, const struct terminal *terminal, json_object *leases, bool wide)
{
    /* The jobs' own have no slash, and must not be crowded out by those of Rollouts. */
    AUTO_JSON json_object *shown = json_object_new_array();
    for (int pass = 0; pass < 2; pass++) {
        JS_FOR_EACH (lease, leases) {
            bool of_job = !strchr(js_string(lease, "name"), '/');
            if (of_job == (pass == 0) && (wide || js_length(shown) < MOST_LEASES)) {
                js_append(shown, json_object_get(lease));
            }
        }
    }
    if (js_length(shown)) {
        text_putc(out, '\n');
        table_render(out, terminal, shown, lease_columns, ARRAY_SIZE(lease_columns), wide);
        put_more(out, "", js_length(leases) - js_length(shown), "");
    }
}

static void
print_status(json_object *status, bool wide)
{
    struct terminal terminal = terminal_detect();
    AUTO_TEXT struct text out = {0};
    put_headline(&out, &terminal, status);
    if (js_length(js_array(status, "nodes"))) {
        put_nodes(&out, &terminal, js_array(status, "nodes"), wide);
    }
    put_problems(&out, &terminal, status, wide);
    put_leases(&out, &terminal, js_array(status, "leases"), wide);
    cluster_put_skipped(&out, &terminal, js_array(status, "skipped"));
    fputs(text_cstr(&out), stdout);
}

enum exit_status
cluster_status_run(const struct arguments *arguments)
{
    struct cluster_reader *reader = cluster_open(arguments);
    if (!reader) {
        return EXIT_USAGE;
    }
    struct snapshot *snapshot = cluster_look_at_agents(reader);
    AUTO_JSON json_object *status = fleet_to_json(snapshot->fleet, arguments->ns);
    js_set(status, "skipped", js_from_strlist(&snapshot->skipped));
    snapshot_destroy(snapshot);
    cluster_close(reader);

    if (arguments->json) {
        command_print_json(status);
    } else {
        print_status(status, arguments->wide);
    }
    return js_bool(status, "healthy", false) ? EXIT_FINE : EXIT_TROUBLE;
}
