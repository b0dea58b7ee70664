#include "agent/cli/command.h"

#include <errno.h>
#include <stdio.h>
#include <unistd.h>

#include "k8s/json/js.h"
#include "k8s/util/text.h"

#define MOST_ERRORS_SHOWN 20

bool
command_is_plugin(void)
{
    return str_eq(program_invocation_short_name, "kubectl-meshlet");
}

void
command_error(const char *format, ...)
{
    va_list args;
    va_start(args, format);
    AUTO_FREE char *message = xvasprintf(format, args);
    va_end(args);

    AUTO_TEXT struct text line = {0};
    text_put_printable(&line, message);
    fflush(stdout);
    fprintf(stderr, "meshlet: %s\n", text_cstr(&line));
}

void
command_print_faults(const struct strlist *faults)
{
    for (size_t i = 0; i < MIN(faults->count, MOST_ERRORS_SHOWN); i++) {
        AUTO_TEXT struct text line = {0};
        text_put_printable(&line, faults->items[i]);
        fprintf(stderr, "%s\n", text_cstr(&line));
    }
    if (faults->count > MOST_ERRORS_SHOWN) {
        fprintf(stderr, "and %zu more\n", faults->count - MOST_ERRORS_SHOWN);
    }
}

struct config *
command_load_config(const struct arguments *arguments)
{
    AUTO_STRLIST struct strlist errors = {0};
    struct config *config = config_load(arguments->config, &arguments->sets, environ, &errors);
    command_print_faults(&errors);
    if (config) {
        log_configure(config_settings(config)->log.level, config_settings(config)->log.format);
    }
    return config;
}

void
command_print_json(json_object *value)
{
    /* json-c escapes the C0 controls, but not DEL and C1, which also drive a terminal. */
    for (const unsigned char *p = (const unsigned char *) js_dump_pretty(value); *p; p++) {
        if (p[0] == 0xc2 && p[1] >= 0x80 && p[1] <= 0x9f) {
            printf("\\u%04x", *++p);
        } else if (*p == 0x7f) {
            fputs("\\u007f", stdout);
        } else {
            putchar(*p);
        }
    }
    putchar('\n');
}
