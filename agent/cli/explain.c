/* meshlet explain. */
#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "agent/cli/ask.h"
#include "k8s/json/js.h"

#define KINDS "pod rollout httproute"
#define MARK_COLUMNS 6

/* Takes the spellings that kubectl does. */
static const char *
kind_of(const char *word)
{
    static const char *const spellings[][3] = {
        {"pod", "pods", "po"}, {"rollout", "rollouts", "ro"}, {"httproute", "httproutes", "route"}};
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

/* Returns the request's path, which the caller frees, or NULL after printing why. */
static char *
path_of(const char *kind_word, const char *object)
{
    const char *kind = kind_of(kind_word);
    AUTO_STRLIST struct strlist parts = {0};
    strlist_split(&parts, object, '/');
    if (!kind || parts.count != 2 || !is_name(parts.items[0]) || !is_name(parts.items[1])) {
        AUTO_FREE char *quoted = str_quote(kind ? object : kind_word);
        command_error("cannot explain %s; wanted %s", quoted,
                      kind ? "NAMESPACE/NAME, such as shop/cart-0" : "pod, rollout or httproute");
        return NULL;
    }
    return xasprintf("/v1/explain/%s/%s/%s", kind, parts.items[0], parts.items[1]);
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
    fputs(text_cstr(&out), stdout);
}

static enum exit_status
run(const struct arguments *arguments)
{
    AUTO_FREE char *path = path_of(arguments->operands.items[0], arguments->operands.items[1]);
    if (!path) {
        return EXIT_USAGE;
    }
    AUTO_JSON json_object *explanation = ask(arguments, "GET", path);
    if (!explanation) {
        return EXIT_TROUBLE;
    }
    if (arguments->json) {
        command_print_json(explanation);
    } else {
        print_explanation(explanation);
    }
    return EXIT_FINE;
}

const struct command explain_command = {
    .name = "explain",
    .summary = "Tell why an object is or is not synced, and what to change",
    .description = "It shows the inputs, the rule that decided and the result. The exit status is "
                   "0 whenever the agent answers; in JSON, \"synced\" has the verdict.",
    .options = OPTIONS_ASKING,
    .operands = "pod|rollout|httproute NAMESPACE/NAME",
    .n_operands = 2,
    .completions = KINDS,
    .run = run,
};
