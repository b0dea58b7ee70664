#include "agent/cli/cluster-settings.h"

#include <stdlib.h>
#include <unistd.h>

#include "agent/daemon/node-reporter.h"
#include "agent/settings/keys.h"
#include "k8s/json/js.h"
#include "k8s/util/text.h"

struct cluster_settings {
    const struct arguments *arguments;
    struct dict configs; /* By what they were made from; most nodes share one. */
};

struct cluster_settings *
cluster_settings_create(const struct arguments *arguments)
{
    struct cluster_settings *all = xcalloc(1, sizeof *all);
    all->arguments = arguments;
    return all;
}

static void
destroy_config(void *config)
{
    config_destroy(config);
}

void
cluster_settings_destroy(struct cluster_settings *all)
{
    if (all) {
        dict_clear(&all->configs, destroy_config);
        free(all);
    }
}

/* What an agent of another version has published may mean nothing here. */
static void
add_set(struct strlist *sets, const struct key *key, const char *value)
{
    AUTO_FREE char *normal = NULL;
    AUTO_FREE char *error = key && value ? key_parse(key, value, &normal) : NULL;
    if (normal && !error && node_reporter_publishes(key)) {
        strlist_take(sets, xasprintf("%s=%s", key->name, value));
    }
}

static struct config *
load(const struct arguments *arguments, json_object *reported, json_object *profiles,
     const char *version)
{
    AUTO_STRLIST struct strlist sets = {0};
    for (const struct key *key = keys; reported && key < keys + n_keys; key++) {
        const char *value = js_string(js_field(reported, key->name), "");
        add_set(&sets, key, value ? value : key->initial);
    }
    JS_FOR_EACH_FIELD (field, profiles) {
        add_set(&sets, key_find(field.name), js_string(field.value, "value"));
    }
    add_set(&sets, key_find("consul.version"), version);
    strlist_extend(&sets, &arguments->sets);

    AUTO_STRLIST struct strlist errors = {0};
    struct config *config = config_load(arguments->config, &sets, environ, &errors);
    if (!config) {
        command_print_faults(&errors); /* The files have changed under us. */
        exit(EXIT_USAGE);
    }
    return config;
}

const struct settings *
cluster_settings_of(struct cluster_settings *all, const struct fleet *fleet,
                    const struct fleet_member *member, struct consul_version assumed)
{
    /* With no settings file to go by, another node's are the best guess. */
    json_object *own = member ? member->report : NULL;
    json_object *report = own || all->arguments->config ? own : fleet_any_report(fleet);
    json_object *reported = js_object(report, "settings");
    json_object *profiles = member && !own ? member->configuration : NULL;

    AUTO_FREE char *usual = assumed.major ? consul_version_format(assumed) : NULL;
    const char *version = str_or(js_string(report, "consul.version"), usual);
    AUTO_FREE char *origin = xasprintf("%s %s %s", reported ? js_dump(reported) : "",
                                       profiles ? js_dump(profiles) : "", str_or(version, ""));
    if (!dict_has(&all->configs, origin)) {
        dict_put(&all->configs, origin, load(all->arguments, reported, profiles, version));
    }
    return config_settings(dict_get(&all->configs, origin));
}
