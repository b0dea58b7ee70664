/* What a command is, and what they all share. */
#pragma once

#include <json-c/json.h>

#include "agent/settings/config.h"

enum exit_status {
    EXIT_FINE,
    EXIT_TROUBLE, /* Unhealthy, unreachable, or problems found. */
    EXIT_USAGE,   /* Bad usage, bad settings or an unreadable file. */
};

/* Each is a row of the table in options.c.  Every command takes --help. */
enum option_flag {
    OPTION_CONFIG = 1 << 0,
    OPTION_SET = 1 << 1,
    OPTION_SOCKET = 1 << 2,
    OPTION_OUTPUT = 1 << 3,
    OPTION_TIMEOUT = 1 << 4,
    OPTION_FILE = 1 << 5,
    OPTION_MESH = 1 << 6,
    OPTION_ROUTES = 1 << 7,
    OPTION_AUTH_METHOD = 1 << 8,
    OPTION_DRY_RUN = 1 << 9,
    OPTION_IDENTITY = 1 << 10,
    OPTION_ENV = 1 << 11,
    OPTION_SERVICE = 1 << 12,
    OPTION_RECURSIVE = 1 << 13,
    OPTION_TEMPLATES = 1 << 14,
    OPTION_CLUSTER = 1 << 15,
    OPTION_KUBECONFIG = 1 << 16,
    OPTION_CONTEXT = 1 << 17,
    OPTION_NAMESPACE = 1 << 18,

    OPTIONS_SETTINGS = OPTION_CONFIG | OPTION_SET,
    OPTIONS_ASKING = OPTION_SOCKET | OPTION_OUTPUT,
    OPTIONS_CLUSTER =
        OPTIONS_SETTINGS | OPTION_KUBECONFIG | OPTION_CONTEXT | OPTION_NAMESPACE | OPTION_TIMEOUT,
};

/* A parsed command line.  A string whose option was not given is NULL. */
struct arguments {
    const char *config;
    struct strlist sets;
    const char *socket;
    bool json, wide; /* -o */
    int64_t timeout;
    struct strlist files; /* -f; a command that takes it also takes its operands as files. */
    bool recursive, templates;
    bool mesh, routes, dry_run;
    const char *auth_method;
    const char *identity, *env, *service;
    bool cluster;
    const char *kubeconfig, *context, *ns;
    unsigned given; /* The flag of each option that was. */
    struct strlist operands;
    bool help;
    const struct command *const *commands; /* All of them, then a NULL. */
};

struct command {
    const char *name;
    const char *summary;     /* At most 60 characters, no full stop. */
    const char *description; /* For its own --help; wrapped when printed.  May be NULL. */
    unsigned options;

    /* For the usage line.  Both are NULL or 0 if it takes none. */
    const char *operands;
    size_t n_operands;
    const char *completions; /* Words for the first operand, with spaces between. */

    enum exit_status (*run)(const struct arguments *);
};

/* True if we were started as kubectl-meshlet, so presumably far from any agent. */
bool command_is_plugin(void);

/* Prints "meshlet: " and the message, made printable, to stderr. */
void command_error(const char *format, ...) PRINTF_LIKE(1, 2);

/* Prints lines that start with their place, as "FILE:LINE: ..." does, to stderr. */
void command_print_faults(const struct strlist *);

/* Loads the settings and configures the log.  Returns NULL after printing each fault. */
struct config *command_load_config(const struct arguments *);

/* Prints a value to stdout, indented. */
void command_print_json(json_object *);
