#include "agent/cli/options.h"

#include <getopt.h>
#include <string.h>

#include "k8s/util/scalar.h"
#include "k8s/util/text.h"

#define DEFAULT_TIMEOUT SECONDS(30)

/* What getopt_long() returns for an operand, and for the first row below. */
#define OPERAND 1
#define FIRST_ROW 256

const struct cli_option cli_options[] = {
    {OPTION_FILE, 'f', "filename", "FILE", "Manifests in YAML or JSON, or - for standard input"},
    {OPTION_RECURSIVE, 'R', "recursive", NULL, "Read the sub-folders of a folder too"},
    {OPTION_TEMPLATES, 0, "templates", NULL, "Also show what pod templates would register"},
    {OPTION_MESH, 0, "mesh", NULL, "Mesh instances too"},
    {OPTION_ROUTES, 0, "routes", NULL, "Config entries of HTTPRoutes and canaries too"},
    {OPTION_AUTH_METHOD, 0, "auth-method", "NAME", "The Consul auth method that pods log in to"},
    {OPTION_IDENTITY, 0, "identity", "NAME", "Only those with this identity"},
    {OPTION_ENV, 0, "env", "NAME", "Only those in this environment"},
    {OPTION_SERVICE, 0, "service", "NS/NAME", "Only those that this Service selects"},
    {OPTION_DRY_RUN, 0, "dry-run", NULL, "Show what would be done, and do nothing"},
    {OPTION_CLUSTER, 0, "cluster", NULL, "Ask the cluster about all agents"},
    {OPTION_NAMESPACE, 'n', "namespace", "NAME", "Only this namespace"},
    {OPTION_KUBECONFIG, 0, "kubeconfig", "FILE", "$KUBECONFIG or ~/.kube/config unless given"},
    {OPTION_CONTEXT, 0, "context", "NAME",
     "The kubeconfig's context; the current one unless given"},
    {OPTION_TIMEOUT, 0, "timeout", "DURATION", "How long to wait; 30s unless given"},
    {OPTION_CONFIG, 0, "config", "FILE",
     "The settings file, which conf.d is beside; " CONFIG_DEFAULT_FILE " unless given"},
    {OPTION_SET, 0, "set", "KEY=VALUE", "A setting that beats all others; may be repeated"},
    {OPTION_SOCKET, 0, "socket", "PATH", "The agent's socket; status.socket unless given"},
    {OPTION_OUTPUT, 'o', "output", "FORMAT", "text, wide or json"},
};

const size_t n_cli_options = ARRAY_SIZE(cli_options);

static char *
bad_value(const struct cli_option *option, const char *value, const char *wanted)
{
    AUTO_FREE char *quoted = str_quote(value);
    return xasprintf("--%s is %s, but wants %s", option->name, quoted, wanted);
}

static char *
take_option(struct arguments *arguments, const struct cli_option *option, const char *value)
{
    arguments->given |= option->flag;
    switch (option->flag) {
    case OPTION_NAMESPACE:
        arguments->ns = value += *value == '=';
        return *value && !value[strspn(value, "abcdefghijklmnopqrstuvwxyz0123456789-")]
                   ? NULL
                   : bad_value(option, value, "a namespace's name");
    case OPTION_KUBECONFIG:
        arguments->kubeconfig = value;
        return *value ? NULL : bad_value(option, value, "a file");
    case OPTION_CONTEXT:
        arguments->context = value;
        return *value ? NULL : bad_value(option, value, "a context's name");
    case OPTION_CONFIG:
        arguments->config = value;
        return *value ? NULL : bad_value(option, value, "a file");
    case OPTION_SET:
        strlist_add(&arguments->sets, value);
        return NULL;
    case OPTION_SOCKET:
        arguments->socket = value;
        return *value ? NULL : bad_value(option, value, "a path");
    case OPTION_OUTPUT:
        value += *value == '='; /* kubectl's users write -o=json. */
        arguments->json = str_eq(value, "json");
        arguments->wide = str_eq(value, "wide");
        return arguments->json || arguments->wide || str_eq(value, "text")
                   ? NULL
                   : bad_value(option, value, option->help);
    case OPTION_TIMEOUT:
        return scalar_duration(value, &arguments->timeout)
                   ? NULL
                   : bad_value(option, value, scalar_duration_wanted(value));
    case OPTION_FILE:
        strlist_add(&arguments->files, value);
        return NULL;
    case OPTION_AUTH_METHOD:
        arguments->auth_method = value;
        return NULL;
    case OPTION_IDENTITY:
        arguments->identity = value;
        return NULL;
    case OPTION_ENV:
        arguments->env = value;
        return NULL;
    case OPTION_SERVICE:
        arguments->service = value;
        return strchr(value, '/') ? NULL : bad_value(option, value, "NAMESPACE/NAME");
    default:
        arguments->recursive |= option->flag == OPTION_RECURSIVE;
        arguments->templates |= option->flag == OPTION_TEMPLATES;
        arguments->cluster |= option->flag == OPTION_CLUSTER;
        arguments->mesh |= option->flag == OPTION_MESH;
        arguments->routes |= option->flag == OPTION_ROUTES;
        arguments->dry_run |= option->flag == OPTION_DRY_RUN;
        return NULL;
    }
}

/* 'longs' has room for every row, --help and a terminator. */
static void
describe_to_getopt(const struct command *command, struct option *longs, struct text *letters)
{
    text_puts(letters, "-:h");
    *longs++ = (struct option){.name = "help", .val = 'h'};
    for (size_t i = 0; i < n_cli_options; i++) {
        const struct cli_option *option = &cli_options[i];
        if (command->options & option->flag) {
            *longs++ =
                (struct option){.name = option->name,
                                .has_arg = option->value ? required_argument : no_argument,
                                .val = option->letter ? option->letter : FIRST_ROW + (int) i};
            if (option->letter) {
                text_format(letters, "%c%s", option->letter, option->value ? ":" : "");
            }
        }
    }
}

static const struct cli_option *
option_of(int code)
{
    for (size_t i = 0; i < n_cli_options; i++) {
        if (code == FIRST_ROW + (int) i || (code && code == cli_options[i].letter)) {
            return &cli_options[i];
        }
    }
    return NULL;
}

static void
take_operand(struct arguments *arguments, const struct command *command, const char *word)
{
    strlist_add(command->options & OPTION_FILE ? &arguments->files : &arguments->operands, word);
}

static char *
refusal(const struct command *command, int code, const char *word)
{
    AUTO_FREE char *name = xmemdup0(word, strcspn(word, "="));
    if (code == ':') {
        return xasprintf("%s needs a value", name);
    }
    if (optopt >= FIRST_ROW) {
        return xasprintf("%s takes no value", name);
    }
    return xasprintf("%s has no option %s", command->name, name);
}

char *
arguments_parse(struct arguments *arguments, const struct command *command, char *const *words)
{
    *arguments = (struct arguments){.timeout = DEFAULT_TIMEOUT};

    struct option longs[ARRAY_SIZE(cli_options) + 2] = {{0}};
    AUTO_TEXT struct text letters = {0};
    describe_to_getopt(command, longs, &letters);

    int count = 0;
    while (words[count]) {
        count++;
    }
    optind = 0;
    for (int code, at = 1; (code = getopt_long(count, words, letters.data, longs, NULL)) != -1;
         at = optind) {
        char *error = NULL;
        if (code == OPERAND) {
            take_operand(arguments, command, optarg);
        } else if (code == 'h') {
            arguments->help = true;
        } else if (option_of(code)) {
            error = take_option(arguments, option_of(code), optarg);
        } else {
            error = refusal(command, code, words[at]);
        }
        if (error) {
            return error;
        }
    }
    for (int i = optind; i < count; i++) {
        take_operand(arguments, command, words[i]);
    }

    if (!arguments->help && arguments->operands.count != command->n_operands) {
        return xasprintf("%s takes %s", command->name, str_or(command->operands, "only options"));
    }
    return NULL;
}

bool
arguments_lack(const struct arguments *arguments, unsigned options, const char *form)
{
    for (size_t i = 0; i < n_cli_options; i++) {
        if (arguments->given & options & cli_options[i].flag) {
            command_error("%s has no option --%s", form, cli_options[i].name);
            return false;
        }
    }
    return true;
}

void
arguments_clear(struct arguments *arguments)
{
    strlist_clear(&arguments->sets);
    strlist_clear(&arguments->files);
    strlist_clear(&arguments->operands);
}
