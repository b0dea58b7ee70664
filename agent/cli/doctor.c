/* meshlet doctor. */
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "agent/cli/cluster.h"
#include "agent/runtime/clock.h"
#include "consul/doctor/examine.h"
#include "k8s/json/js.h"

/* From the start of one look to that of the next: far longer than a change takes to the catalog. */
#define SECOND_LOOK_AFTER SECONDS(3)
#define LEAST_PAUSE SECONDS(1)

/* With more than these, one list of all is cheaper than a list of each. */
#define MOST_NAMESPACES_APART 8

#define MOST_OF_A_KIND 5 /* Without -o wide. */

struct doctor_look {
    struct symptoms symptoms;
    struct strlist skipped;
    bool planned;
    uint64_t known;        /* A bit for each list that was read whole, and one for the catalog. */
    struct strlist hidden; /* Consul names that could not be read. */
};

static struct doctor_look
look(struct cluster_reader *reader, const struct strlist *namespaces)
{
    struct snapshot *snapshot = cluster_look(reader, namespaces, NULL);
    struct doctor_look result = {.planned = snapshot_can_plan(snapshot),
                                 .known = snapshot->catalog != NULL};
    if (snapshot->catalog) {
        dict_keys(catalog_copy_hidden(snapshot->catalog), &result.hidden);
    }
    for (unsigned kind = 0; kind < N_SNAPSHOT_KINDS; kind++) {
        result.known = result.known << 1 | snapshot->complete[kind];
    }
    for (enum fleet_source source = 0; source < N_FLEET_SOURCES; source++) {
        result.known = result.known << 1 | fleet_is_complete(snapshot->fleet, source);
    }
    strlist_extend(&result.skipped, &snapshot->skipped);
    examine_snapshot(snapshot, &result.symptoms, &result.skipped);
    snapshot_destroy(snapshot);
    return result;
}

static void
look_clear(struct doctor_look *result)
{
    symptoms_clear(&result->symptoms);
    strlist_clear(&result->skipped);
    strlist_clear(&result->hidden);
}

static bool
sees_all_of(const struct doctor_look *second, const struct doctor_look *first)
{
    for (size_t i = 0; i < second->hidden.count; i++) {
        if (!strlist_has(&first->hidden, second->hidden.items[i])) {
            return false;
        }
    }
    return !(first->known & ~second->known);
}

/* Kubernetes and Consul cannot be read at one instant, so a pod that has just changed differs. */
static void
look_again(struct cluster_reader *reader, struct doctor_look *first, int64_t started)
{
    AUTO_STRLIST struct strlist suspects = {0};
    symptoms_suspects(&first->symptoms, &suspects);
    if (!suspects.count) {
        return;
    }
    if (suspects.count > MOST_NAMESPACES_APART) {
        strlist_clear(&suspects);
    }
    terminal_progress("Waiting to see which differences last");
    usleep((useconds_t) MAX(started + SECOND_LOOK_AFTER - clock_now(), LEAST_PAUSE) * 1000);

    struct doctor_look second = look(reader, &suspects);
    if (sees_all_of(&second, first)) {
        symptoms_confirm(&first->symptoms, &second.symptoms);
    } else {
        strlist_take(&first->skipped,
                     xasprintf("a second look, so some findings may be passing ones: %s",
                               second.skipped.items[0]));
    }
    look_clear(&second);
}

static bool
is_alike(json_object *a, json_object *b)
{
    return js_is(a, "reason", js_string(b, "reason")) && js_is(a, "advice", js_string(b, "advice"));
}

/* Appends those from 'first' on that have one reason and one remedy, and returns their number. */
static size_t
put_group(struct text *out, const struct terminal *terminal, json_object *findings, size_t first,
          bool wide)
{
    json_object *leader = js_at(findings, first);
    size_t count = 1;
    while (is_alike(js_at(findings, first + count), leader)) {
        count++;
    }
    size_t shown = wide ? count : MIN(count, MOST_OF_A_KIND);

    terminal_put(out, terminal, TONE_BAD, js_string(leader, "reason"));
    if (count > 1) {
        text_format(out, " (%zu)", count);
    }
    text_putc(out, '\n');
    for (size_t i = first; i < first + shown; i++) {
        text_puts(out, "  ");
        terminal_put(out, terminal, TONE_STRONG, js_string(js_at(findings, i), "object"));
        text_puts(out, "\n    ");
        terminal_put_folded(out, terminal, 4, js_string(js_at(findings, i), "message"));
    }
    if (count > shown) {
        text_format(out, "  and %zu more; -o wide shows all\n", count - shown);
    }
    text_puts(out, "  To do: ");
    terminal_put_folded(out, terminal, strlen("  To do: "), js_string(leader, "advice"));
    text_putc(out, '\n');
    return count;
}

static void
print_result(json_object *result, bool wide)
{
    struct terminal terminal = terminal_detect();
    json_object *findings = js_array(result, "findings"), *skipped = js_array(result, "skipped");
    size_t count = js_length(findings);

    AUTO_TEXT struct text out = {0};
    for (size_t i = 0; i < count;) {
        i += put_group(&out, &terminal, findings, i, wide);
    }
    if (count) {
        text_format(&out, "%zu finding%s.", count, count > 1 ? "s" : "");
    } else if (js_length(skipped)) {
        terminal_put(&out, &terminal, TONE_NOTICE, "No findings in what could be read.");
    } else {
        terminal_put(&out, &terminal, TONE_GOOD, "No findings.");
    }
    text_putc(&out, '\n');
    cluster_put_skipped(&out, &terminal, skipped);
    fputs(text_cstr(&out), stdout);
}

static enum exit_status
run(const struct arguments *arguments)
{
    struct cluster_reader *reader = cluster_open(arguments);
    if (!reader) {
        return EXIT_USAGE;
    }
    AUTO_STRLIST struct strlist namespaces = {0};
    if (arguments->ns) {
        strlist_add(&namespaces, arguments->ns);
    }
    int64_t started = clock_now();
    struct doctor_look first = look(reader, &namespaces);
    look_again(reader, &first, started);
    cluster_close(reader);

    AUTO_JSON json_object *result = json_object_new_object();
    js_set(result, "findings", symptoms_to_json(&first.symptoms));
    js_set(result, "skipped", js_from_strlist(&first.skipped));
    bool fine = first.planned && !dict_count(&first.symptoms.items);
    look_clear(&first);
    if (arguments->json) {
        command_print_json(result);
    } else {
        print_result(result, arguments->wide);
    }
    return fine ? EXIT_FINE : EXIT_TROUBLE;
}

const struct command doctor_command = {
    .name = "doctor",
    .summary = "Find what is wrong in the whole cluster, and what to do",
    .description =
        "It works out what should be in Consul's catalog, with the agents' own planner and "
        "settings, and compares; so it also finds what a dead agent cannot report. It "
        "only reads, and needs no agent. Exits with 1 on findings, or if it cannot read "
        "the pods and Services.",
    .options = OPTIONS_CLUSTER | OPTION_OUTPUT,
    .run = run,
};
