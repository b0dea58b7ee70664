/* meshlet completion: a script made from the tables of commands, options and settings. */
#include <stdio.h>

#include "agent/cli/options.h"
#include "agent/settings/keys.h"
#include "k8s/util/text.h"

static void
print_command_case(const struct command *command)
{
    printf("        %s) words='%s' options='--help", command->name,
           str_or(command->completions, ""));
    for (const struct cli_option *option = cli_options; option < cli_options + n_cli_options;
         option++) {
        if (command->options & option->flag) {
            printf(" --%s", option->name);
            if (option->letter) {
                printf(" -%c", option->letter);
            }
        }
    }
    puts("' ;;");
}

static void
print_bash(const struct command *const *commands)
{
    fputs("# shellcheck shell=bash\n"
          "_meshlet() {\n"
          "    local word=${COMP_WORDS[COMP_CWORD]} previous=${COMP_WORDS[COMP_CWORD - 1]}\n"
          "    local words='' options=''\n"
          "    case ${COMP_WORDS[1]} in\n",
          stdout);
    for (const struct command *const *command = commands; *command; command++) {
        print_command_case(*command);
    }

    fputs("    esac\n"
          "    if ((COMP_CWORD == 1)); then\n"
          "        options='--help --version' words='",
          stdout);
    for (const struct command *const *command = commands; *command; command++) {
        printf("%s ", (*command)->name);
    }
    fputs("'\n"
          "    elif ((COMP_CWORD > 2)); then\n"
          "        words=''\n"
          "    fi\n"
          "    case $previous in\n"
          "        -o | --output) words='text wide json' ;;\n"
          "        --set)\n"
          "            compopt -o nospace 2>/dev/null\n"
          "            words='",
          stdout);
    for (size_t i = 0; i < n_keys; i++) {
        printf("%s= ", keys[i].name);
    }
    fputs("'\n"
          "            ;;\n"
          "    esac\n"
          "    [[ $word == -* ]] && words=$options\n"
          "    mapfile -t COMPREPLY < <(compgen -W \"$words\" -- \"$word\")\n"
          "}\n"
          "complete -o default -F _meshlet meshlet\n",
          stdout);
}

static enum exit_status
run(const struct arguments *arguments)
{
    if (!str_eq(arguments->operands.items[0], "bash")) {
        command_error("there is completion only for bash");
        return EXIT_USAGE;
    }
    print_bash(arguments->commands);
    return EXIT_FINE;
}

const struct command completion_command = {
    .name = "completion",
    .summary = "Print the script for tab completion",
    .description = "To use it in this shell: source <(meshlet completion bash)",
    .operands = "bash",
    .n_operands = 1,
    .completions = "bash",
    .run = run,
};
