#include "agent/cluster/import/importer.h"

#include <stdlib.h>
#include <string.h>

#include "agent/cluster/import/feeds.h"
#include "agent/kube/local-watches.h"
#include "agent/runtime/log.h"
#include "agent/runtime/queue.h"
#include "consul/import/slices.h"
#include "k8s/json/js.h"

#define CONCURRENT_IMPORTS 4

/* For one namespace. */
#define MOST_IMPORTS 1000
#define MOST_ENDPOINTS 50000
#define MOST_SLICES 10000

struct importer {
    const struct job_context *context;
    const struct candidate *candidate;
    void (*changed)(void *aux);
    void *aux;

    struct informer *requests, *slices;
    struct feeds *feeds;
    struct worker *worker;
    struct dict imports; /* struct import, by the Service's key. */
    struct dict tenants; /* struct import_usage, by namespace. */
    bool current;
    char *lockout;
    struct hook on_local;
};

struct import_usage {
    size_t imports, endpoints, slices;
};

/* A Service that asks for an import, or that still has slices of ours. */
struct import {
    struct importer *importer;
    char *key, *ns;
    struct dict slices; /* The informer's views, by name. */
    struct dict taken;  /* The names of other people's slices that were in the way. */

    struct feed *feed;
    struct hook on_feed;
    struct import_usage usage; /* Its part of its namespace's. */

    struct problems found;    /* In its last turn. */
    struct problems problems; /* Those, after any refusal of a write. */
    bool refused;
    bool in_step; /* In that turn its slices were as they should be. */
};

/* One turn's writes. */
struct import_turn {
    struct slice_plan plan;
    size_t next;
};

static struct import *
import_of(const struct work_item *item)
{
    return dict_get(&((const struct importer *) item->aux)->imports, item->key);
}

static const struct import_request *
request_of(const struct import *import)
{
    return dict_get(informer_objects(import->importer->requests), import->key);
}

/* Returns false, and changes nothing, if the namespace would grow past a limit. */
static bool
charge(struct import *import, struct import_usage usage)
{
    struct dict *tenants = &import->importer->tenants;
    struct import_usage *total = dict_get(tenants, import->ns);
    struct import_usage sum = total ? *total : (struct import_usage){0};
    sum.imports += usage.imports - import->usage.imports;
    sum.endpoints += usage.endpoints - import->usage.endpoints;
    sum.slices += usage.slices - import->usage.slices;
    if (sum.imports > MOST_IMPORTS || sum.endpoints > MOST_ENDPOINTS || sum.slices > MOST_SLICES) {
        return false;
    }

    import->usage = usage;
    if (!sum.imports) {
        free(dict_remove(tenants, import->ns));
    } else if (total) {
        *total = sum;
    } else {
        dict_put(tenants, import->ns, memcpy(xmalloc(sizeof sum), &sum, sizeof sum));
    }
    return true;
}

static void
on_feed(void *aux, const void *event UNUSED)
{
    const struct import *import = aux;
    worker_submit_urgent(import->importer->worker, import->key);
}

/* 'request' is NULL for no feed. */
static void
set_feed(struct import *import, const struct import_request *request)
{
    struct feed *old = import->feed;
    hook_remove(&import->on_feed);
    import->feed = NULL;
    if (request) {
        const struct sync_options *sync = &import->importer->context->settings->sync;
        AUTO_FREE char *consul_ns = import_consul_namespace(request, sync);
        import->feed =
            feed_open(import->importer->feeds, request->datacenter, consul_ns, request->name);
        hook_add(&import->on_feed, feed_hooks(import->feed), on_feed, import);
    } else {
        charge(import, (struct import_usage){0});
    }
    feed_close(old);
}

static void
import_destroy(void *value)
{
    struct import *import = value;
    problem_set_set(import->importer->context->problem_set, IMPORT_JOB, import->key, NULL);
    set_feed(import, NULL);
    dict_clear(&import->slices, NULL);
    dict_clear(&import->taken, NULL);
    problems_clear(&import->found);
    problems_clear(&import->problems);
    free(import->key);
    free(import->ns);
    free(import);
}

static struct import *
ensure_import(struct importer *importer, const char *ns, const char *service)
{
    AUTO_FREE char *key = object_key(ns, service);
    struct import *import = dict_get(&importer->imports, key);
    if (!import) {
        import = xmalloc(sizeof *import);
        *import = (struct import){.importer = importer, .key = xstrdup(key), .ns = xstrdup(ns)};
        dict_put(&importer->imports, key, import);
    }
    return import;
}

/* Writing. */

static void write_next(struct work_item *);

static void
fail_write(struct work_item *item, const struct kube_reply *reply)
{
    struct importer *importer = item->aux;
    const struct import_turn *turn = item->data;

    /* A quota or a webhook also answers 403, but names no user. */
    if (reply->outcome == OUTCOME_FORBIDDEN && strstr(reply->error, "is forbidden: User ")) {
        xreplace(&importer->lockout, xasprintf("cannot write EndpointSlices: %s", reply->error));
    }
    work_fail(item, reply->outcome, reply->retry_after, "cannot write EndpointSlice %s: %s",
              turn->plan.writes[turn->next].name, reply->error);
}

/* If the slice is ours, its watch brings the next turn. */
static void
on_namesake(void *aux, const struct kube_reply *reply)
{
    struct work_item *item = aux;
    struct import *import = import_of(item);
    const struct import_turn *turn = item->data;
    json_object *labels = js_object(reply->body, "metadata.labels");
    if (reply->error && !reply->absent) {
        fail_write(item, reply);
    } else if (js_is(js_field(labels, SLICE_MANAGER_LABEL), "", SLICE_MESHLET) &&
               js_is(js_field(labels, SLICE_SERVICE_LABEL), "", strchr(item->key, '/') + 1)) {
        work_finish(item, WORK_DONE);
    } else {
        if (!reply->absent) {
            dict_put(&import->taken, turn->plan.writes[turn->next].name, NULL);
        }
        work_finish(item, WORK_MORE);
    }
}

static void
on_written(void *aux, const struct kube_reply *reply)
{
    struct work_item *item = aux;
    struct importer *importer = item->aux;
    struct import_turn *turn = item->data;
    const struct slice_write *write = &turn->plan.writes[turn->next];
    if (!reply->error) {
        log_debug("wrote EndpointSlice %s for Service %s", write->name, item->key);
        xreplace(&importer->lockout, NULL);
        work_accepted(item);
        turn->next++;
        write_next(item);
    } else if (reply->outcome == OUTCOME_CONFLICT && write->verb == SLICE_CREATE) {
        kube_get(importer->context->kube, &item->calls, &kube_slices, import_of(item)->ns,
                 write->name, on_namesake, item);
    } else if (reply->outcome == OUTCOME_CONFLICT || reply->absent) {
        work_finish(item, WORK_DONE); /* The watch is about to tell of that change. */
    } else {
        fail_write(item, reply);
    }
}

static void
write_next(struct work_item *item)
{
    static const char *const methods[] = {
        [SLICE_CREATE] = "POST", [SLICE_UPDATE] = "PUT", [SLICE_DELETE] = "DELETE"};
    const struct importer *importer = item->aux;
    const struct import_turn *turn = item->data;
    if (turn->next == turn->plan.n_writes) {
        work_finish(item, WORK_DONE);
        return;
    } else if (!work_allowed(item)) {
        work_finish(item, WORK_FAILED); /* If the lease is really lost, the importer goes. */
        return;
    }
    const struct slice_write *write = &turn->plan.writes[turn->next];
    struct kube_request request = {
        .method = methods[write->verb],
        .kind = &kube_slices,
        .ns = import_of(item)->ns,
        .name = write->verb == SLICE_CREATE ? NULL : write->name,
        .body = write->body,
    };
    kube_send(importer->context->kube, &item->calls, &request, on_written, item);
}

/* Deciding. */

/* Returns true if there are any. */
static bool
plan_removals(const struct import *import, const struct import_request *request,
              const struct namespace_info *ns, struct slice_plan *plan)
{
    DICT_FOR_EACH (entry, &import->slices) {
        const struct import_slice *slice = entry->value;
        if (!request || !import_is_granted(slice->source, ns)) {
            slice_plan_delete(plan, slice);
        }
    }
    return plan->n_writes > 0;
}

/* The Namespaces were listed from a server's cache, which may lack a grant that was just made. */
static void
on_namespace(void *aux, const struct kube_reply *reply)
{
    struct work_item *item = aux;
    struct import *import = import_of(item);
    struct import_turn *turn = item->data;
    if (reply->error) {
        work_fail(item, reply->outcome, reply->retry_after, "cannot read Namespace %s: %s",
                  import->ns, reply->error);
        return;
    }
    struct namespace_info *ns = namespace_view.parse(reply->body);
    slice_plan_clear(&turn->plan);
    plan_removals(import, request_of(import), ns, &turn->plan);
    namespace_view.destroy(ns);
    write_next(item);
}

static size_t
count_tagged(const struct roster *roster, const char *tag)
{
    size_t count = 0;
    for (size_t i = 0; i < roster->count; i++) {
        count += roster_entry_has_tag(&roster->entries[i], tag);
    }
    return count;
}

/* Returns false if that would take its namespace past a limit. */
static bool
plan_slices(struct import *import, const struct import_request *request, struct slice_plan *plan,
            struct problems *problems)
{
    if (!import->usage.imports && !charge(import, (struct import_usage){.imports = 1})) {
        return false;
    }
    set_feed(import, request);
    const struct roster *roster = feed_roster(import->feed);
    if (feed_error(import->feed)) {
        problems_file(problems, import_request_ref(request), REASON_IMPORT_UNREADABLE,
                      "cannot read all of the Consul service %s: %s", request->name,
                      feed_error(import->feed));
    }
    if (!roster || request->meta.deleting) {
        return true;
    }

    struct import_usage usage = {1, count_tagged(roster, request->tag), import->usage.slices};
    if (!charge(import, usage)) {
        return false;
    }
    *plan = slice_plan_create(request, roster, &import->slices, &import->taken, problems);
    usage.slices = plan->n_slices;
    import->in_step = !plan->n_writes;
    return charge(import, usage);
}

static void
turn_destroy(void *data)
{
    slice_plan_clear(&((struct import_turn *) data)->plan);
    free(data);
}

static void
file_problems(struct import *import)
{
    const struct importer *importer = import->importer;
    const struct import_request *request = request_of(import);
    struct work_error error = worker_key_error(importer->worker, import->key);
    problems_clear(&import->problems);
    import->refused = request && outcome_is_final(error.outcome);
    if (import->refused) {
        problems_file(&import->problems, import_request_ref(request), REASON_SLICE_REFUSED, "%s",
                      error.message);
    }
    problems_extend(&import->problems, &import->found);
    problem_set_set(importer->context->problem_set, IMPORT_JOB, import->key, &import->problems);
}

static void
run(struct work_item *item)
{
    struct importer *importer = item->aux;
    struct import *import = import_of(item);
    const struct import_request *request = request_of(import);
    const struct namespace_info *ns =
        node_cache_namespace(local_cache(importer->context->local), import->ns);
    const char *service = strchr(item->key, '/') + 1;
    if (!importer->current ||
        (!request && informer_doubts(importer->requests, import->ns, service))) {
        work_finish(item, WORK_DONE);
        return;
    } else if (!request && !dict_count(&import->slices)) {
        import_destroy(dict_remove(&importer->imports, item->key));
        work_finish(item, WORK_DONE);
        return;
    }

    struct import_turn *turn = xcalloc(1, sizeof *turn);
    item->data = turn;
    item->release = turn_destroy;
    import->in_step = false;

    problems_clear(&import->found);
    bool admitted = request && import_request_admit(request, ns, &import->found);
    bool removes = plan_removals(import, request, ns, &turn->plan);
    bool fits = true;
    if (!admitted) {
        set_feed(import, NULL);
    } else if (!removes && !(fits = plan_slices(import, request, &turn->plan, &import->found))) {
        problems_file(&import->found, import_request_ref(request), REASON_OVER_BUDGET,
                      "one namespace may have %d imports, with %d endpoints in %d slices",
                      MOST_IMPORTS, MOST_ENDPOINTS, MOST_SLICES);
    }
    file_problems(import);

    if (!fits) {
        work_finish(item, WORK_REFUSED);
    } else if (removes && request) {
        kube_get(importer->context->kube, &item->calls, &kube_namespaces, NULL, import->ns,
                 on_namespace, item);
    } else {
        write_next(item);
    }
}

/* What the watches tell. */

static void
on_request(void *aux, const char *key, const void *old, const void *now)
{
    struct importer *importer = aux;
    const struct import_request *request = now ? now : old;
    ensure_import(importer, request->meta.ns, request->meta.name);
    worker_submit(importer->worker, key);
}

static void
on_slice(void *aux, const char *key UNUSED, const void *old_, const void *now_)
{
    struct importer *importer = aux;
    const struct import_slice *old = old_, *now = now_;
    if (old) {
        struct import *import = ensure_import(importer, old->meta.ns, old->service);
        dict_remove(&import->slices, old->meta.name);
        worker_revisit(importer->worker, import->key);
    }
    if (now) {
        struct import *import = ensure_import(importer, now->meta.ns, now->service);
        dict_put(&import->slices, now->meta.name, (void *) now);
        worker_revisit(importer->worker, import->key);
    }
}

static void
revisit_all(struct importer *importer)
{
    DICT_FOR_EACH (entry, &importer->imports) {
        worker_revisit(importer->worker, entry->key);
    }
}

static void
on_state(void *aux)
{
    struct importer *importer = aux;
    importer->current = importer_caches(importer).freshness == FRESHNESS_CURRENT &&
                        local_has_listed(importer->context->local, &kube_namespaces);
    if (importer->current) {
        revisit_all(importer);
    }
    importer->changed(importer->aux);
}

static const char *
grants_of(const struct namespace_info *object)
{
    return object ? strmap_get(&object->meta.annotations, IMPORT_GRANT_ANNOTATION) : NULL;
}

static void
on_local(void *aux, const void *event_)
{
    struct importer *importer = aux;
    const struct local_event *event = event_;
    if (event->type == LOCAL_STATE && !importer->current) {
        on_state(importer);
    } else if (event->type == LOCAL_NAMESPACE &&
               !str_eq(grants_of(event->old), grants_of(event->now))) {
        const struct meta *meta = event->now ? event->now : event->old;
        DICT_FOR_EACH (entry, &importer->imports) {
            if (str_eq(((const struct import *) entry->value)->ns, meta->name)) {
                worker_submit(importer->worker, entry->key);
            }
        }
    }
}

static void
on_errors(void *aux)
{
    struct importer *importer = aux;
    DICT_FOR_EACH (entry, &importer->imports) {
        struct import *import = entry->value;
        if (import->refused || worker_key_error(importer->worker, entry->key).message) {
            file_problems(import);
        }
    }
    if (!worker_error(importer->worker, OUTCOME_FORBIDDEN)) {
        xreplace(&importer->lockout, NULL);
    }
    importer->changed(importer->aux);
}

static bool
allowed(void *aux, const char *key UNUSED)
{
    const struct importer *importer = aux;
    return importer->current && candidate_leads(importer->candidate);
}

static bool
is_request(void *aux UNUSED, json_object *service)
{
    return import_is_requested(service);
}

struct importer *
importer_create(const struct job_context *context, const struct candidate *candidate,
                struct feed_slots *slots, void (*changed)(void *aux), void *aux)
{
    struct importer *importer = xmalloc(sizeof *importer);
    *importer = (struct importer){
        .context = context, .candidate = candidate, .changed = changed, .aux = aux};
    importer->feeds = feeds_create(context, slots, changed, aux);
    importer->worker = worker_create(context->queue, &(struct worker_spec){
                                                         .job = IMPORT_JOB,
                                                         .concurrency = CONCURRENT_IMPORTS,
                                                         .run = run,
                                                         .allowed = allowed,
                                                         .errors_changed = on_errors,
                                                         .aux = importer,
                                                     });

    const struct informer_spec common = {
        .consistent = true, .quiet = true, .state_changed = on_state, .aux = importer};
    struct informer_spec spec = common;
    spec.kind = &kube_services;
    spec.view = &import_request_view;
    spec.keep = is_request;
    spec.changed = on_request;
    importer->requests = informer_create(context->kube, &spec);

    spec = common;
    spec.kind = &kube_slices;
    spec.label_selector = IMPORT_SLICES_SELECTOR;
    spec.view = &import_slice_view;
    spec.changed = on_slice;
    importer->slices = informer_create(context->kube, &spec);
    hook_add(&importer->on_local, local_hooks(context->local), on_local, importer);
    return importer;
}

void
importer_destroy(struct importer *importer)
{
    if (importer) {
        hook_remove(&importer->on_local);
        worker_destroy(importer->worker);
        dict_clear(&importer->imports, import_destroy);
        feeds_destroy(importer->feeds);
        informer_destroy(importer->requests);
        informer_destroy(importer->slices);
        free(importer->lockout);
        free(importer);
    }
}

struct cache_state
importer_caches(const struct importer *importer)
{
    struct cache_state state = CACHE_STATE_CURRENT;
    informer_add_state(importer->requests, &state);
    informer_add_state(importer->slices, &state);
    return state;
}

bool
importer_synced(const struct importer *importer)
{
    DICT_FOR_EACH (entry, &importer->imports) {
        const struct feed *feed = ((const struct import *) entry->value)->feed;
        if (feed && !feed_roster(feed) && !feed_error(feed)) {
            return false;
        }
    }
    return importer->current && !worker_pending(importer->worker);
}

const char *
importer_lockout(const struct importer *importer)
{
    return importer->lockout;
}

const char *
importer_error(const struct importer *importer)
{
    return str_or(feeds_error(importer->feeds), worker_error(importer->worker, OUTCOME_RETRY));
}

static void
add_counts(struct import_counts *counts, const struct import *import,
           const struct import_request *request)
{
    int64_t ready = 0;
    DICT_FOR_EACH (entry, &import->slices) {
        const struct import_slice *slice = entry->value;
        counts->endpoints += (int64_t) slice->n_endpoints;
        ready += (int64_t) import_slice_serving(slice, request);
    }
    counts->imports++;
    counts->empty += !ready;
    counts->ready += ready;
}

struct import_counts
importer_count(const struct importer *importer)
{
    struct import_counts counts = {0};
    if (importer) {
        DICT_FOR_EACH (request, informer_objects(importer->requests)) {
            add_counts(&counts, dict_get(&importer->imports, request->key), request->value);
        }
    }
    return counts;
}

static json_object *
row_for(const struct import *import, const struct import_request *request)
{
    struct import_counts counts = {0};
    add_counts(&counts, import, request);
    const struct problem *problem = import->problems.count ? import->problems.items : NULL;

    json_object *row = import_request_to_json(request);
    js_set_int(row, "slices", (int64_t) dict_count(&import->slices));
    js_set_int(row, "endpoints", counts.endpoints);
    js_set_int(row, "ready", counts.ready);
    js_set_string(row, "state",
                  problem                                          ? "problem"
                  : !import->in_step || !import->importer->current ? "waiting"
                  : counts.ready                                   ? "ok"
                                                                   : "empty");
    js_set_string(row, "reason", problem ? reason_name(problem->code) : NULL);
    js_set_string(row, "message", problem ? problem->message : NULL);
    return row;
}

json_object *
importer_list(const struct importer *importer)
{
    json_object *rows = json_object_new_array();
    AUTO_STRLIST struct strlist keys = {0};
    if (importer) {
        dict_keys(informer_objects(importer->requests), &keys);
    }
    for (size_t i = 0; i < keys.count; i++) {
        const struct import *import = dict_get(&importer->imports, keys.items[i]);
        js_append(rows, row_for(import, request_of(import)));
    }
    return rows;
}
