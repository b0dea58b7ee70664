#include "agent/cli/cluster-kube.h"

#include <stdlib.h>
#include <unistd.h>

#include "agent/cli/terminal.h"
#include "agent/kube/credentials.h"
#include "agent/kube/list.h"
#include "agent/runtime/clock.h"
#include "k8s/fleet/node-report.h"
#include "k8s/json/js.h"

#define PROGRESS_STEP 250
#define BUSY_RETRIES 4

static const struct cluster_source {
    struct kube_kind kind;
    int slot; /* An enum fleet_source, or an enum snapshot_kind. */
    bool of_fleet;
    enum {
        REACH_CLUSTER,
        REACH_NAMESPACES, /* Those that the snapshot covers. */
        REACH_WIDE,       /* All namespaces, or if that is denied those. */
        REACH_TRACED,     /* Wide for one Service; else as REACH_NAMESPACES. */
    } reach;
    const char *selector;
    bool optional;   /* Without its CRD there is nothing to know. */
    bool only_trace; /* Only for one Service. */
} sources[] = {
    {{"v1", "Node", "nodes"}, FLEET_NODES, .of_fleet = true},
    {{NODE_REPORT_API, "NodeReport", "nodereports"}, FLEET_REPORTS, .of_fleet = true},
    {{"v1", "Pod", "pods"}, FLEET_PODS, .of_fleet = true, .selector = FLEET_POD_SELECTOR},
    {{NODE_REPORT_API, "NodeConfiguration", "nodeconfigurations"},
     FLEET_CONFIGURATIONS,
     .of_fleet = true,
     .optional = true},
    {{"v1", "Namespace", "namespaces"}, SNAPSHOT_NAMESPACES, .reach = REACH_CLUSTER},
    {{"v1", "Pod", "pods"}, SNAPSHOT_PODS, .reach = REACH_NAMESPACES},
    {{"v1", "Service", "services"}, SNAPSHOT_SERVICES, .reach = REACH_TRACED},
    {{"discovery.k8s.io/v1", "EndpointSlice", "endpointslices"},
     SNAPSHOT_SLICES,
     .reach = REACH_TRACED,
     .selector = SLICE_MANAGER_LABEL "!=" SLICE_CONTROLLER},
    {{"gateway.networking.k8s.io/v1", "HTTPRoute", "httproutes"},
     SNAPSHOT_ROUTES,
     .reach = REACH_WIDE,
     .optional = true},
    {{"argoproj.io/v1alpha1", "Rollout", "rollouts"},
     SNAPSHOT_ROLLOUTS,
     .reach = REACH_NAMESPACES,
     .optional = true,
     .only_trace = true},
    {{NODE_REPORT_API, "TrafficIntent", "trafficintents"},
     SNAPSHOT_INTENTS,
     .reach = REACH_NAMESPACES,
     .optional = true,
     .only_trace = true},
    {{NODE_REPORT_API, "ConsulName", "consulnames"},
     SNAPSHOT_NAMES,
     .optional = true,
     .only_trace = true},
};

struct cluster_kube {
    struct ev_loop *loop;
    const struct arguments *arguments;
    struct kubernetes_settings settings;

    struct kube_access access;
    struct kube *kube; /* NULL if there is an 'error'. */
    char *error;
    struct calls calls;
    size_t objects;
};

/* One source, as it is being read. */
struct cluster_listing {
    struct cluster_kube *reader;
    const struct cluster_source *source;
    struct snapshot *snapshot;
    bool started, may_narrow;
    int status;
    char *error;
};

static void
connect_kube(struct cluster_kube *reader)
{
    terminal_end_progress(); /* A helper may have something to say. */
    kube_destroy(STEAL(reader->kube));
    kube_access_clear(&reader->access);
    xreplace(&reader->error, credentials_load_user(&reader->settings, reader->arguments->context,
                                                   reader->arguments->timeout, &reader->access));
    reader->kube = reader->error ? NULL : kube_create_with(reader->loop, &reader->access);
}

struct cluster_kube *
cluster_kube_create(struct ev_loop *loop, const struct arguments *arguments,
                    const struct settings *settings)
{
    struct cluster_kube *reader = xmalloc(sizeof *reader);
    *reader = (struct cluster_kube){
        .loop = loop, .arguments = arguments, .settings = settings->kubernetes};
    reader->settings.kubeconfig = str_or(arguments->kubeconfig, settings->kubernetes.kubeconfig);
    connect_kube(reader);
    return reader;
}

void
cluster_kube_destroy(struct cluster_kube *reader)
{
    if (reader) {
        kube_destroy(reader->kube);
        kube_access_clear(&reader->access);
        free(reader->error);
        free(reader);
    }
}

const char *
cluster_kube_namespace(const struct cluster_kube *reader)
{
    return str_or(reader->access.ns, "default");
}

static void
on_item(void *aux, json_object *object, bool whole)
{
    const struct cluster_listing *listing = aux;
    if (listing->source->of_fleet) {
        fleet_add(listing->snapshot->fleet, (enum fleet_source) listing->source->slot, object);
    } else {
        snapshot_add(listing->snapshot, (enum snapshot_kind) listing->source->slot, object, whole);
    }
    if (++listing->reader->objects % PROGRESS_STEP == 0) {
        terminal_progress("Reading Kubernetes: %zu objects", listing->reader->objects);
    }
}

static void on_done(void *aux, int status, const char *error);

static void
list_in(struct cluster_listing *listing, const char *ns)
{
    struct kube_list_spec spec = {.kind = &listing->source->kind,
                                  .ns = ns,
                                  .label_selector = listing->source->selector,
                                  .timeout = listing->reader->arguments->timeout,
                                  .item = on_item,
                                  .done = on_done,
                                  .aux = listing};
    kube_list(listing->reader->kube, &listing->reader->calls, &spec);
}

static void
list_covered(struct cluster_listing *listing)
{
    const struct strlist *namespaces = listing->snapshot->spec.namespaces;
    for (size_t i = 0; i < namespaces->count; i++) {
        list_in(listing, namespaces->items[i]);
    }
}

static void
on_done(void *aux, int status, const char *error)
{
    struct cluster_listing *listing = aux;
    if (status == 403 && listing->may_narrow) {
        listing->may_narrow = false;
        list_covered(listing);
    } else if (error && !(status == 404 && listing->source->optional)) {
        listing->status = status;
        xreplace(&listing->error, xstrdup(error));
    }
}

static void
start(struct cluster_listing *listing)
{
    const struct snapshot_spec *spec = &listing->snapshot->spec;
    const struct cluster_source *source = listing->source;
    bool wide = source->reach == REACH_WIDE || (source->reach == REACH_TRACED && spec->service);
    listing->started = true;
    listing->may_narrow = wide && spec->namespaces->count;
    if (wide || source->reach == REACH_CLUSTER || !spec->namespaces->count) {
        list_in(listing, NULL);
    } else {
        list_covered(listing);
    }
}

/* A server says 429 when it is busy, and while it fills its cache of a kind. */
static void
finish(struct cluster_kube *reader, struct cluster_listing *listings)
{
    for (int retries = 0;; retries++) {
        while (calls_busy(&reader->calls)) {
            ev_run(reader->loop, EVRUN_ONCE);
        }
        bool waited = false;
        for (size_t i = 0; i < ARRAY_SIZE(sources) && retries < BUSY_RETRIES; i++) {
            if (listings[i].status == 429) {
                sleep(waited ? 0 : 1);
                waited = true;
                ev_now_update(reader->loop);
                listings[i].status = 0;
                xreplace(&listings[i].error, NULL);
                start(&listings[i]);
            }
        }
        if (!waited) {
            return;
        }
    }
}

static const char *
cause_of(const struct cluster_listing *listing)
{
    return listing->status == 403   ? "403 Forbidden: this account may not list them"
           : listing->status == 404 ? "their CRD is not installed; apply the chart's crds/"
                                    : listing->error;
}

/* Those that have failed alike share a sentence. */
static void
tell_failures(struct snapshot *snapshot, const struct cluster_listing *listings)
{
    struct dict told = {0};
    for (size_t i = 0; i < ARRAY_SIZE(sources); i++) {
        const char *cause = cause_of(&listings[i]);
        if (!cause || dict_has(&told, cause)) {
            continue;
        }
        dict_put(&told, cause, NULL);
        AUTO_STRLIST struct strlist kinds = {0};
        bool all = true;
        for (size_t j = 0; j < ARRAY_SIZE(sources); j++) {
            if (str_eq(cause_of(&listings[j]), cause)) {
                bool agents = sources[j].of_fleet && sources[j].slot == FLEET_PODS;
                strlist_add(&kinds, agents ? "meshlet's own pods" : sources[j].kind.plural);
            } else {
                all &= !listings[j].started;
            }
        }
        AUTO_FREE char *what = strlist_join(&kinds, ", ");
        strlist_take(
            &snapshot->skipped,
            xasprintf("%s: %s", all && listings[i].status != 403 ? "Kubernetes" : what, cause));
    }
    dict_clear(&told, NULL);
}

bool
cluster_kube_read(struct cluster_kube *reader, struct snapshot *snapshot, bool agents_only)
{
    if (reader->access.expires && clock_wall() >= reader->access.expires && reader->objects) {
        connect_kube(reader);
    }
    if (reader->error) {
        strlist_take(&snapshot->skipped, xasprintf("Kubernetes: %s", reader->error));
        return true;
    }

    terminal_progress("Reading Kubernetes");
    reader->objects = 0;
    struct cluster_listing listings[ARRAY_SIZE(sources)];
    for (size_t i = 0; i < ARRAY_SIZE(sources); i++) {
        const struct cluster_source *source = &sources[i];
        listings[i] =
            (struct cluster_listing){.reader = reader, .source = source, .snapshot = snapshot};
        if (agents_only ? source->of_fleet && !source->optional
                        : !source->only_trace || snapshot->spec.service) {
            start(&listings[i]);
        }
    }
    finish(reader, listings);

    tell_failures(snapshot, listings);
    bool refused = false;
    for (size_t i = 0; i < ARRAY_SIZE(sources); i++) {
        bool complete = listings[i].started && !listings[i].error;
        if (!sources[i].of_fleet) {
            snapshot->complete[sources[i].slot] = complete;
        } else if (complete) {
            fleet_set_complete(snapshot->fleet, (enum fleet_source) sources[i].slot);
        }
        refused |= listings[i].status == 401;
        free(listings[i].error);
    }
    fleet_settle(snapshot->fleet);

    if (refused && reader->access.helper.argv.count) {
        connect_kube(reader);
        return false;
    }
    return true;
}
