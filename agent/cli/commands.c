#include "agent/cli/commands.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "agent/cli/options.h"
#include "agent/cli/terminal.h"

#define OPTION_COLUMN 24

/* Each is defined in a file of this folder. */
extern const struct command run_command;
extern const struct command status_command;
extern const struct command doctor_command;
extern const struct command services_command;
extern const struct command rollouts_command;
extern const struct command profiles_command;
extern const struct command routes_command;
extern const struct command imports_command;
extern const struct command leases_command;
extern const struct command explain_command;
extern const struct command wait_command;
extern const struct command config_command;
extern const struct command reload_command;
extern const struct command check_config_command;
extern const struct command plan_command;
extern const struct command purge_command;
extern const struct command reap_tokens_command;
extern const struct command settings_command;
extern const struct command reasons_command;
extern const struct command completion_command;

/* In the order of --help. */
/* clang-format off */
static const struct command *const commands[] = {
    &run_command,
    &status_command,
    &doctor_command,
    &services_command,
    &rollouts_command,
    &profiles_command,
    &routes_command,
    &imports_command,
    &leases_command,
    &explain_command,
    &wait_command,
    &config_command,
    &reload_command,
    &check_config_command,
    &plan_command,
    &purge_command,
    &reap_tokens_command,
    &settings_command,
    &reasons_command,
    &completion_command,
    NULL,
};
/* clang-format on */

static const char *
program(void)
{
    return command_is_plugin() ? "kubectl meshlet" : "meshlet";
}

static void
print_overview(FILE *stream)
{
    fputs("meshlet keeps this Kubernetes node's pods in Consul, and their routing in step.\n\n"
          "Usage: ",
          stream);
    fprintf(stream, "%s COMMAND [OPTION]...\n\nCommands:\n", program());
    for (const struct command *const *command = commands; *command; command++) {
        fprintf(stream, "  %-14s%s\n", (*command)->name, (*command)->summary);
    }
    fputs("\n\"meshlet COMMAND --help\" tells more, and \"meshlet --version\" the version.\n"
          "Exit status: 0 fine; 1 unhealthy, unreachable or problems found; 2 bad usage,\n"
          "bad settings or an unreadable file.\n",
          stream);
}

static void
put_option_help(struct text *out, const struct terminal *page, const struct cli_option *option)
{
    const char letter[] = {'-', option->letter, ',', ' ', '\0'};
    AUTO_FREE char *form = xasprintf("  %s--%s %s", option->letter ? letter : "", option->name,
                                     str_or(option->value, ""));
    text_format(out, "%-*s", OPTION_COLUMN, form);
    terminal_put_folded(out, page, OPTION_COLUMN, option->help);
}

static void
print_help(const struct command *command)
{
    const struct terminal page = {.width = USUAL_WIDTH};
    AUTO_TEXT struct text out = {0};
    text_format(&out, "Usage: %s %s%s%s%s\n\n%s.\n", program(), command->name,
                command->operands ? " " : "", str_or(command->operands, ""),
                command->options ? " [OPTION]..." : "", command->summary);
    if (command->description) {
        text_putc(&out, '\n');
        terminal_put_folded(&out, &page, 0, command->description);
    }
    text_puts(&out, command->options ? "\nOptions:\n" : "");
    for (size_t i = 0; i < n_cli_options; i++) {
        if (command->options & cli_options[i].flag) {
            put_option_help(&out, &page, &cli_options[i]);
        }
    }
    fputs(text_cstr(&out), stdout);
}

static const struct command *
find_command(const char *name)
{
    const struct command *nearest = commands[0];
    for (const struct command *const *command = commands + 1; *command; command++) {
        if (str_distance(name, (*command)->name) < str_distance(name, nearest->name)) {
            nearest = *command;
        }
    }
    if (str_eq(name, nearest->name)) {
        return nearest;
    }

    AUTO_FREE char *word = xmemdup0(name, strcspn(name, "="));
    AUTO_FREE char *quoted = str_quote(word);
    if (*name == '-') {
        command_error("the command goes before %s; see \"meshlet --help\"", quoted);
    } else if (str_distance(name, nearest->name) <= strlen(nearest->name) / 2) {
        command_error("unknown command %s; did you mean \"%s\"?", quoted, nearest->name);
    } else {
        command_error("unknown command %s; see \"meshlet --help\"", quoted);
    }
    return NULL;
}

static enum exit_status
run_words(char **words, bool help)
{
    const struct command *command = find_command(words[0]);
    if (!command) {
        return EXIT_USAGE;
    }
    if (help) {
        print_help(command);
        return EXIT_FINE;
    }

    struct arguments arguments;
    AUTO_FREE char *error = arguments_parse(&arguments, command, words);
    arguments.commands = commands;
    enum exit_status status = EXIT_FINE;
    if (error) {
        command_error("%s; see \"meshlet %s --help\"", error, command->name);
        status = EXIT_USAGE;
    } else if (arguments.help) {
        print_help(command);
    } else {
        status = command->run(&arguments);
    }
    arguments_clear(&arguments);
    return status;
}

static enum exit_status
dispatch(int argc, char **argv)
{
    if (argc < 2) {
        print_overview(stderr);
        return EXIT_USAGE;
    }
    if (str_eq(argv[1], "--version") || str_eq(argv[1], "version")) {
        puts(PACKAGE_STRING);
        return EXIT_FINE;
    }

    bool help = str_eq(argv[1], "--help") || str_eq(argv[1], "-h") || str_eq(argv[1], "help");
    if (help && argc == 2) {
        print_overview(stdout);
        return EXIT_FINE;
    }
    return run_words(argv + 1 + help, help);
}

int
commands_main(int argc, char **argv)
{
    enum exit_status status = dispatch(argc, argv);
    if (fflush(stdout) || ferror(stdout)) {
        command_error("cannot write the output: %s", strerror(errno));
        return (int) MAX(status, EXIT_TROUBLE);
    }
    return (int) status;
}
