/* meshlet config, reload, check-config and settings. */
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "agent/cli/ask.h"
#include "agent/kube/credentials.h"
#include "agent/settings/keys.h"
#include "k8s/json/js.h"

/* A longer value would push every source off the screen, so it goes on a line of its own. */
#define LONGEST_VALUE 24
#define VALUE_COLUMN 32
#define SOURCE_COLUMN (VALUE_COLUMN + LONGEST_VALUE + 2)

static char *
value_cell(json_object *row)
{
    const char *value = js_string(row, "value");
    const char *later = js_string(row, "after_restart");
    return later ? xasprintf("%s (after a restart: %s)", str_or(value, "-"), str_or(later, "-"))
                 : xstrdup_or_null(value);
}

static void
put_setting(struct text *out, const struct terminal *terminal, enum tone tone, const char *key,
            const char *value, const char *source)
{
    size_t used = terminal_columns(key);
    terminal_put(out, terminal, tone, key);
    text_format(out, "%*s", used < VALUE_COLUMN ? (int) (VALUE_COLUMN - used) : 1, "");

    used = terminal_columns(value);
    size_t room = terminal->width - MIN(terminal->width, terminal_columns(source));
    if (used > LONGEST_VALUE) {
        terminal_put_folded(out, terminal, VALUE_COLUMN, value);
        text_format(out, "%*s", (int) MIN(room, SOURCE_COLUMN), "");
    } else if (room < SOURCE_COLUMN) {
        terminal_put(out, terminal, tone, value);
        text_format(out, "\n%*s", (int) room, "");
    } else {
        terminal_put(out, terminal, tone, value);
        text_format(out, "%*s", (int) (SOURCE_COLUMN - VALUE_COLUMN - used), "");
    }
    terminal_put(out, terminal, tone, source);
    text_putc(out, '\n');
}

/* 'settings' is as config_to_json() gives it. */
static void
print_settings(json_object *settings, bool wide, bool defaults_too)
{
    static const struct column columns[] = {
        {.heading = "KEY", .path = "key"},
        {.heading = "VALUE", .format = value_cell},
        {.heading = "LIVE", .path = "live", .wide = true},
        {.heading = "SOURCE", .path = "source"},
    };

    AUTO_JSON json_object *rows = json_object_new_array();
    JS_FOR_EACH_FIELD (setting, settings) {
        if (js_object(setting.value, "") &&
            (defaults_too || !js_is(setting.value, "source", "default"))) {
            json_object *row = js_copy(setting.value);
            js_set_string(row, "key", setting.name);
            js_append(rows, row);
        }
    }

    struct terminal terminal = terminal_detect();
    AUTO_TEXT struct text out = {0};
    if (!js_length(rows)) {
        return;
    }
    if (wide || !terminal.width) {
        table_render(&out, &terminal, rows, columns, ARRAY_SIZE(columns), wide);
    } else {
        put_setting(&out, &terminal, TONE_STRONG, "KEY", "VALUE", "SOURCE");
        JS_FOR_EACH (row, rows) {
            AUTO_FREE char *value = value_cell(row);
            put_setting(&out, &terminal, TONE_PLAIN, js_string(row, "key"), str_or(value, "-"),
                        js_string(row, "source"));
        }
    }
    fputs(text_cstr(&out), stdout);
}

static enum exit_status
run_config(const struct arguments *arguments)
{
    AUTO_JSON json_object *settings = ask(arguments, "GET", "/v1/config");
    if (!settings) {
        return EXIT_TROUBLE;
    }
    if (arguments->json) {
        command_print_json(settings);
    } else {
        print_settings(settings, arguments->wide, true);
    }
    return EXIT_FINE;
}

const struct command config_command = {
    .name = "config",
    .summary = "Show each setting in force, and where it came from",
    .options = OPTIONS_ASKING,
    .run = run_config,
};

static void
print_reload(json_object *outcome)
{
    AUTO_STRLIST struct strlist errors = {0};
    js_strings(outcome, "errors", &errors);
    if (errors.count) {
        command_print_faults(&errors);
        command_error("the files were refused, and the last good settings stay in force");
        return;
    }

    struct terminal terminal = terminal_detect();
    json_object *changed = js_array(outcome, "changed");
    AUTO_TEXT struct text out = {0};
    text_puts(&out, js_length(changed) ? "Reloaded.\n"
                                       : "Reloaded; the live settings were up to date.\n");
    JS_FOR_EACH (item, changed) {
        AUTO_FREE char *line =
            xasprintf("%s is now \"%s\" (%s)", str_or(js_string(item, "key"), ""),
                      str_or(js_string(item, "value"), ""), str_or(js_string(item, "source"), ""));
        text_puts(&out, "  ");
        terminal_put_folded(&out, &terminal, 2, line);
    }
    JS_FOR_EACH (key, js_array(outcome, "needs_restart")) {
        text_puts(&out, "  ");
        terminal_put(&out, &terminal, TONE_NOTICE, js_string(key, ""));
        text_puts(&out, " has changed, and needs a restart\n");
    }
    fputs(text_cstr(&out), stdout);
}

static enum exit_status
run_reload(const struct arguments *arguments)
{
    AUTO_JSON json_object *outcome = ask(arguments, "POST", "/v1/reload");
    if (!outcome) {
        return EXIT_TROUBLE;
    }
    if (arguments->json) {
        command_print_json(outcome);
    } else {
        print_reload(outcome);
    }
    return js_bool(outcome, "ok", false) ? EXIT_FINE : EXIT_USAGE;
}

const struct command reload_command = {
    .name = "reload",
    .summary = "Have the agent read its settings files now",
    .description = "The agent also does this by itself when they change. If any file is bad it "
                   "keeps all of its last good settings, and this exits with 2.",
    .options = OPTIONS_ASKING,
    .run = run_reload,
};

/* Reads the kubeconfig, if one is named, and returns where it leads; or else NULL. */
static json_object *
check_kubeconfig(const struct kubernetes_settings *settings, struct strlist *errors)
{
    if (str_empty(settings->kubeconfig)) {
        return NULL;
    }
    struct kube_access access = {0};
    json_object *found = NULL;
    char *error = credentials_load(settings, &access);
    if (error) {
        strlist_take(errors, error);
    } else {
        bool certificate = access.cert_file || access.cert_data;
        found = json_object_new_object();
        js_set_string(found, "server", access.server);
        js_set_string(found, "credentials",
                      certificate && access.token ? "a client certificate and a token"
                      : certificate               ? "a client certificate"
                      : access.token              ? "a token"
                                                  : "no credentials");
        js_set_string(found, "trust",
                      access.insecure || str_starts(access.server, "http://") ? "any server"
                      : access.ca_file || access.ca_data ? "the CA that it gives"
                                                         : "this system's CAs");
    }
    kube_access_clear(&access);
    return found;
}

static enum exit_status
run_check(const struct arguments *arguments)
{
    AUTO_STRLIST struct strlist errors = {0};
    struct config *config = config_load(arguments->config, &arguments->sets, environ, &errors);
    json_object *kubeconfig =
        config ? check_kubeconfig(&config_settings(config)->kubernetes, &errors) : NULL;
    AUTO_JSON json_object *outcome = json_object_new_object();
    js_set_bool(outcome, "ok", !errors.count);
    js_set(outcome, "errors", js_from_strlist(&errors));
    js_set(outcome, "kubeconfig", kubeconfig);
    js_set(outcome, "settings", config ? config_to_json(config) : json_object_new_object());

    command_print_faults(&errors);
    if (arguments->json) {
        command_print_json(outcome);
    } else if (!errors.count) {
        puts(str_empty(config_settings(config)->node_name)
                 ? "The settings are valid. To run, the agent also needs node.name or $NODE_NAME."
                 : "The settings are valid.");
        if (kubeconfig) {
            printf("The kubeconfig leads to %s, with %s, and trusts %s.\n",
                   js_string(kubeconfig, "server"), js_string(kubeconfig, "credentials"),
                   js_string(kubeconfig, "trust"));
        }
        print_settings(js_object(outcome, "settings"), arguments->wide, arguments->wide);
    }
    config_destroy(config);
    return errors.count ? EXIT_USAGE : EXIT_FINE;
}

const struct command check_config_command = {
    .name = "check-config",
    .summary = "Check the settings, without an agent",
    .description = "It reads the file, the conf.d folder beside it, the environment and --set, as "
                   "\"meshlet run\" would, and shows what they set. It also reads the kubeconfig "
                   "that they name. It contacts no server.",
    .options = OPTIONS_SETTINGS | OPTION_OUTPUT,
    .run = run_check,
};

static void
put_key(struct text *out, const struct terminal *terminal, json_object *key)
{
    AUTO_STRLIST struct strlist choices = {0};
    js_strings(key, "choices", &choices);
    AUTO_FREE char *joined = strlist_join(&choices, ", ");

    AUTO_TEXT struct text about = {0};
    text_puts(&about, js_string(key, "description"));
    if (choices.count) {
        text_format(&about, " One of %s.", joined);
    }
    if (js_string(key, "variable")) {
        text_format(&about, " $%s replaces the default.", js_string(key, "variable"));
    }

    terminal_put(out, terminal, TONE_STRONG, js_string(key, "key"));
    text_format(out, " = %s%s\n    ", str_or(js_string(key, "default"), "\"\""),
                js_bool(key, "live", false) ? "  (live)" : "");
    terminal_put_folded(out, terminal, strlen("    "), text_cstr(&about));
}

static enum exit_status
run_settings(const struct arguments *arguments)
{
    AUTO_JSON json_object *all = keys_to_json();
    if (arguments->json) {
        command_print_json(all);
        return EXIT_FINE;
    }

    struct terminal terminal = terminal_detect();
    AUTO_TEXT struct text out = {0};
    JS_FOR_EACH (key, all) {
        put_key(&out, &terminal, key);
    }
    fputs(text_cstr(&out), stdout);
    return EXIT_FINE;
}

const struct command settings_command = {
    .name = "settings",
    .summary = "Describe every setting, with its default",
    .description = "A live setting changes without a restart, and a NodeProfile may set it.",
    .options = OPTION_OUTPUT,
    .run = run_settings,
};
