/* meshlet completion: a script made from the tables of commands, options and settings. */
#include <stdio.h>

#include "agent/cli/options.h"
#include "agent/settings/keys.h"
#include "k8s/util/text.h"

/* Both shells take this.  To zsh, "words" and "options" are special. */
static void
print_command_case(const struct command *command)
{
    printf("        %s) choices='%s' flags='--help", command->name,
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

/* From $command, $position, $previous and $word to $choices. */
static void
print_choosing(const struct command *const *commands)
{
    fputs("    local choices='' flags=''\n"
          "    case $command in\n",
          stdout);
    for (const struct command *const *command = commands; *command; command++) {
        print_command_case(*command);
    }

    fputs("    esac\n"
          "    if ((position == 1)); then\n"
          "        flags='--help --version' choices='",
          stdout);
    for (const struct command *const *command = commands; *command; command++) {
        printf("%s ", (*command)->name);
    }
    fputs("'\n"
          "    elif ((position > 2)); then\n"
          "        choices=''\n"
          "    fi\n"
          "    case $previous in\n"
          "        -o | --output) choices='text wide json' ;;\n"
          "        --set) choices='",
          stdout);
    for (size_t i = 0; i < n_keys; i++) {
        printf("%s= ", keys[i].name);
    }
    fputs("' ;;\n"
          "    esac\n"
          "    [[ $word == -* ]] && choices=$flags\n",
          stdout);
}

static void
print_bash(const struct command *const *commands)
{
    fputs("# shellcheck shell=bash\n"
          "_meshlet() {\n"
          "    local word=${COMP_WORDS[COMP_CWORD]} previous=${COMP_WORDS[COMP_CWORD - 1]}\n"
          "    local command=${COMP_WORDS[1]} position=$COMP_CWORD\n",
          stdout);
    print_choosing(commands);
    fputs("    [[ $previous == --set ]] && compopt -o nospace 2>/dev/null\n"
          "    mapfile -t COMPREPLY < <(compgen -W \"$choices\" -- \"$word\")\n"
          "}\n"
          "complete -o default -F _meshlet meshlet\n",
          stdout);
}

/* It works both when sourced and as the file _meshlet in $fpath. */
static void
print_zsh(const struct command *const *commands)
{
    fputs("#compdef meshlet\n"
          "_meshlet() {\n"
          "    local word=${words[CURRENT]} previous=${words[CURRENT - 1]}\n"
          "    local command=${words[2]} position=$((CURRENT - 1))\n",
          stdout);
    print_choosing(commands);
    fputs("    if [[ $previous == --set ]]; then\n"
          "        compadd -S '' -- ${=choices}\n"
          "    else\n"
          "        compadd -- ${=choices} || _files\n"
          "    fi\n"
          "}\n"
          "if ((${funcstack[(Ie)_meshlet]})); then\n"
          "    _meshlet\n"
          "else\n"
          "    compdef _meshlet meshlet\n"
          "fi\n",
          stdout);
}

static enum exit_status
run(const struct arguments *arguments)
{
    const char *shell = arguments->operands.items[0];
    if (str_eq(shell, "bash")) {
        print_bash(arguments->commands);
    } else if (str_eq(shell, "zsh")) {
        print_zsh(arguments->commands);
    } else {
        command_error("there is completion only for bash and zsh");
        return EXIT_USAGE;
    }
    return EXIT_FINE;
}

const struct command completion_command = {
    .name = "completion",
    .summary = "Print the script for tab completion",
    .description = "To use it in this shell: source <(meshlet completion bash). In zsh, do that "
                   "after compinit.",
    .operands = "bash|zsh",
    .n_operands = 1,
    .completions = "bash zsh",
    .run = run,
};
