/* meshlet explain. */
#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "agent/cli/ask.h"
#include "agent/cli/cluster.h"
#include "agent/cli/options.h"
#include "consul/doctor/trace.h"
#include "k8s/json/js.h"

#define KINDS "service pod rollout httproute"
#define MARK_COLUMNS 6

/* Takes the spellings that kubectl does. */
static const char *
kind_of(const char *word)
{
    static const char *const spellings[][3] = {{"service", "services", "svc"},
                                               {"pod", "pods", "po"},
                                               {"rollout", "rollouts", "ro"},
                                               {"httproute", "httproutes", "route"}};
    for (size_t i = 0; i < ARRAY_SIZE(spellings); i++) {
        for (size_t j = 0; j < ARRAY_SIZE(spellings[i]); j++) {
            if (!strcasecmp(word, spellings[i][j])) {
                return spellings[i][0];
            }
        }
    }
    return NULL;
}

static bool
is_name(const char *word)
{
    return *word != '.' && !word[strspn(word, "abcdefghijklmnopqrstuvwxyz0123456789-.")];
}

/* Appends the namespace, if 'object' has one, and the name.  Returns false after printing why. */
static bool
split_object(const struct arguments *arguments, const char *kind, struct strlist *parts)
{
    const char *object = arguments->operands.items[1];
    strlist_split(parts, object, '/');
    bool bare = !strchr(object, '/') && (arguments->ns || str_eq(kind, "service"));
    if (!kind || parts->count != (bare ? 1 : 2) || !is_name(parts->items[0]) ||
        !is_name(parts->items[parts->count - 1])) {
        AUTO_FREE char *quoted = str_quote(kind ? object : arguments->operands.items[0]);
        command_error("cannot explain %s; wanted %s", quoted,
                      kind ? "NAMESPACE/NAME, such as shop/cart-0"
                           : "service, pod, rollout or httproute");
        return false;
    }
    if (!bare && arguments->ns && !str_eq(arguments->ns, parts->items[0])) {
        command_error("%s is not in the namespace %s, which -n gives", object, arguments->ns);
        return false;
    }
    return true;
}

static void
put_steps(struct text *out, const struct terminal *terminal, json_object *steps)
{
    size_t width = 0;
    JS_FOR_EACH (step, steps) {
        size_t columns = terminal_columns(js_string(step, "check"));
        width = MAX(width, columns + 2);
    }

    text_puts(out, js_length(steps) ? "\n" : "");
    JS_FOR_EACH (step, steps) {
        const char *check = js_string(step, "check");
        bool ok = js_bool(step, "ok", false);
        terminal_put(out, terminal, ok ? TONE_GOOD : TONE_BAD, ok ? "  ok  " : "  NO  ");
        terminal_put(out, terminal, TONE_PLAIN, check);
        text_format(out, "%*s", (int) (width - terminal_columns(check)), "");
        terminal_put_folded(out, terminal, MARK_COLUMNS + width, js_string(step, "detail"));
    }
}

static void
print_explanation(json_object *explanation)
{
    struct terminal terminal = terminal_detect();
    bool synced = js_bool(explanation, "synced", false);

    AUTO_TEXT struct text out = {0};
    const char *verdict = synced ? "synced" : "not synced";
    terminal_put_label(&out, &terminal, TONE_STRONG, js_string(explanation, "object"), verdict);
    terminal_put(&out, &terminal, synced ? TONE_GOOD : TONE_BAD, verdict);
    text_putc(&out, '\n');
    terminal_put_folded(&out, &terminal, 0, js_string(explanation, "summary"));
    put_steps(&out, &terminal, js_array(explanation, "steps"));

    json_object *advice = js_array(explanation, "advice");
    text_puts(&out, js_length(advice) ? "\nWhat to change:\n" : "");
    JS_FOR_EACH (item, advice) {
        /* A command stays on one line, so that it can be copied. */
        const char *sentence = str_or(js_string(item, ""), "");
        bool command = str_starts(sentence, "kubectl ") || strstr(sentence, ": kubectl ") ||
                       strstr(sentence, ": consul ");
        text_puts(&out, "  - ");
        terminal_put_folded(&out, command ? &(struct terminal){0} : &terminal, strlen("  - "),
                            sentence);
    }
    cluster_put_skipped(&out, &terminal, js_array(explanation, "skipped"));
    fputs(text_cstr(&out), stdout);
}

static enum exit_status
show(const struct arguments *arguments, json_object *explanation)
{
    if (arguments->json) {
        command_print_json(explanation);
    } else {
        print_explanation(explanation);
    }
    return EXIT_FINE;
}

/* 'ns' may be NULL. */
static enum exit_status
ask_cluster(const struct arguments *arguments, const char *ns, const char *name)
{
    struct cluster_reader *reader = cluster_open(arguments);
    if (!reader) {
        return EXIT_USAGE;
    }
    AUTO_STRLIST struct strlist namespaces = {0};
    strlist_add(&namespaces, str_or(ns, cluster_namespace(reader)));
    struct snapshot *snapshot = cluster_look(reader, &namespaces, name);
    AUTO_JSON json_object *explanation = trace_service(snapshot);
    snapshot_destroy(snapshot);
    cluster_close(reader);
    return show(arguments, explanation);
}

static enum exit_status
run(const struct arguments *arguments)
{
    const char *kind = kind_of(arguments->operands.items[0]);
    AUTO_STRLIST struct strlist parts = {0};
    if (!split_object(arguments, kind, &parts)) {
        return EXIT_USAGE;
    }
    const char *ns = parts.count == 2 ? parts.items[0] : arguments->ns;
    const char *name = parts.items[parts.count - 1];
    if (str_eq(kind, "service")) {
        return ask_cluster(arguments, ns, name);
    }

    AUTO_FREE char *form = xasprintf("explain %s asks an agent, so it", kind);
    if (!arguments_lack(arguments, OPTIONS_CLUSTER & ~(unsigned) OPTION_NAMESPACE, form)) {
        return EXIT_USAGE;
    }
    AUTO_FREE char *path = xasprintf("/v1/explain/%s/%s/%s", kind, ns, name);
    AUTO_JSON json_object *explanation = ask(arguments, "GET", path);
    if (!explanation && command_is_plugin()) {
        command_error("run this in the meshlet pod on that node, or from here \"explain service\"");
    }
    return explanation ? show(arguments, explanation) : EXIT_TROUBLE;
}

const struct command explain_command = {
    .name = "explain",
    .summary = "Tell why an object is or is not synced, and what to change",
    .description = "It shows the inputs, the rule that decided and the result. The exit status is "
                   "0 whenever the agent answers; in JSON, \"synced\" has the verdict. For a "
                   "service it asks the cluster instead, and needs no agent; the options from "
                   "--kubeconfig to --set are for that.",
    .options = OPTIONS_ASKING | OPTIONS_CLUSTER,
    .operands = "service|pod|rollout|httproute NAMESPACE/NAME",
    .n_operands = 2,
    .completions = KINDS,
    .run = run,
};
