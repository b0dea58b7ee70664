#include <stdio.h>
#include <string.h>

#include "agent/cli/command.h"
#include "agent/cli/terminal.h"
#include "k8s/json/js.h"
#include "k8s/report/reason.h"

static enum exit_status
run(const struct arguments *arguments)
{
    AUTO_JSON json_object *reasons = reasons_to_json();
    if (arguments->json) {
        command_print_json(reasons);
        return EXIT_FINE;
    }

    struct terminal terminal = terminal_detect();
    AUTO_TEXT struct text out = {0};
    JS_FOR_EACH (reason, reasons) {
        AUTO_FREE char *about =
            xasprintf("%s %s", js_string(reason, "meaning"), js_string(reason, "advice"));
        terminal_put(&out, &terminal, TONE_STRONG, js_string(reason, "reason"));
        text_format(&out, " (%s)\n    ", js_string(reason, "severity"));
        terminal_put_folded(&out, &terminal, strlen("    "), str_trim(about));
    }
    fputs(text_cstr(&out), stdout);
    return EXIT_FINE;
}

const struct command reasons_command = {
    .name = "reasons",
    .summary = "Describe every reason for a problem or a wait",
    .description = "These are the words that the status, Events and explain use.",
    .options = OPTION_OUTPUT,
    .run = run,
};
