/* The options that commands share. */
#pragma once

#include "agent/cli/command.h"

struct cli_option {
    enum option_flag flag;
    char letter; /* 0 if it has no short form. */
    const char *name;
    const char *value; /* For the help; NULL if it takes none. */
    const char *help;
};

extern const struct cli_option cli_options[];
extern const size_t n_cli_options;

/* Parses 'words', which start with the command's name and end with a NULL.  The result borrows
 * them; clear it either way.  Returns NULL, or a message
 * that the caller frees. */
char *arguments_parse(struct arguments *, const struct command *, char *const *words);
void arguments_clear(struct arguments *);

/* For a command with two forms.  Returns false, after printing why, if one of these was given. */
bool arguments_lack(const struct arguments *, unsigned options, const char *form);
