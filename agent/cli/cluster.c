#include "agent/cli/cluster.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>

#include "agent/cli/cluster-consul.h"
#include "agent/cli/cluster-kube.h"
#include "agent/cli/cluster-settings.h"
#include "agent/runtime/clock.h"
#include "k8s/json/js.h"

struct cluster_reader {
    const struct arguments *arguments;
    struct config *config;
    struct ev_loop *loop;
    struct cluster_kube *kube;
    struct cluster_consul *consul; /* NULL until it is needed. */
    struct cluster_settings *settings;
    const struct fleet *fleet; /* Of the latest snapshot. */
    struct dict kube_nodes;    /* What all looks have shown, since a later one may cover less. */
};

struct cluster_reader *
cluster_open(const struct arguments *arguments)
{
    struct config *config = command_load_config(arguments);
    if (!config) {
        return NULL;
    }
    struct cluster_reader *reader = xmalloc(sizeof *reader);
    *reader = (struct cluster_reader){.arguments = arguments,
                                      .config = config,
                                      .loop = ev_loop_new(EVFLAG_NOENV),
                                      .settings = cluster_settings_create(arguments)};
    if (!reader->loop) {
        mem_exhausted();
    }
    reader->kube = cluster_kube_create(reader->loop, arguments, config_settings(config));
    signal(SIGPIPE, SIG_IGN);
    return reader;
}

void
cluster_close(struct cluster_reader *reader)
{
    cluster_consul_destroy(reader->consul);
    cluster_kube_destroy(reader->kube);
    cluster_settings_destroy(reader->settings);
    dict_clear(&reader->kube_nodes, free);
    ev_loop_destroy(reader->loop);
    config_destroy(reader->config);
    free(reader);
    signal(SIGPIPE, SIG_DFL);
}

const char *
cluster_namespace(const struct cluster_reader *reader)
{
    return str_or(reader->arguments->ns, cluster_kube_namespace(reader->kube));
}

static const struct settings *
settings_of(const struct cluster_reader *reader, const struct fleet_member *member)
{
    return cluster_settings_of(reader->settings, reader->fleet, member,
                               cluster_consul_version(reader->consul));
}

static const struct sync_options *
options_of(void *reader, const struct fleet_member *member)
{
    return &settings_of(reader, member)->sync;
}

static struct snapshot *
read_kubernetes(struct cluster_reader *reader, const struct strlist *namespaces,
                const char *service, bool agents_only)
{
    struct snapshot_spec spec = {namespaces, service, options_of, reader};
    struct snapshot *snapshot = snapshot_create(&spec, clock_wall());
    if (!cluster_kube_read(reader->kube, snapshot, agents_only)) {
        snapshot_destroy(snapshot);
        snapshot = snapshot_create(&spec, clock_wall());
        cluster_kube_read(reader->kube, snapshot, agents_only);
    }
    reader->fleet = snapshot->fleet;
    return snapshot;
}

struct snapshot *
cluster_look_at_agents(struct cluster_reader *reader)
{
    static const struct strlist everywhere;
    struct snapshot *snapshot = read_kubernetes(reader, &everywhere, NULL, true);
    terminal_end_progress();
    return snapshot;
}

struct snapshot *
cluster_look(struct cluster_reader *reader, const struct strlist *namespaces, const char *service)
{
    struct snapshot *snapshot = read_kubernetes(reader, namespaces, service, false);
    if (!reader->consul) {
        reader->consul = cluster_consul_create(reader->loop, reader->arguments, reader->config,
                                               settings_of(reader, NULL));
    }
    const struct arguments *arguments = reader->arguments;
    snapshot->settings_guessed = snapshot_can_plan(snapshot) &&
                                 !fleet_any_report(snapshot->fleet) && !arguments->config &&
                                 !arguments->sets.count;
    if (snapshot->settings_guessed) {
        strlist_add(&snapshot->skipped,
                    "the agents' settings: no NodeReport has them, so the defaults were assumed; "
                    "give any others with --config or --set");
    }
    cluster_consul_read(reader->consul, snapshot);
    snapshot_settle(snapshot, &reader->kube_nodes);
    terminal_end_progress();
    return snapshot;
}

void
cluster_put_skipped(struct text *out, const struct terminal *terminal, json_object *skipped)
{
    if (js_length(skipped)) {
        text_puts(out, out->length ? "\n" : "");
        terminal_put(out, terminal, TONE_NOTICE, "Skipped:");
        text_putc(out, '\n');
    }
    JS_FOR_EACH (sentence, skipped) {
        text_puts(out, "  - ");
        terminal_put_folded(out, terminal, strlen("  - "), js_string(sentence, ""));
    }
}
