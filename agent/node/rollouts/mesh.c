#include "agent/node/rollouts/mesh.h"

#include <stdlib.h>

#include "agent/consul/entry-writer.h"
#include "agent/kube/local-watches.h"
#include "agent/names/names.h"
#include "agent/node/rollouts/kinds.h"
#include "agent/runtime/clock.h"
#include "agent/runtime/timer.h"
#include "consul/canary/canary.h"
#include "k8s/json/stream.h"
#include "k8s/util/text.h"

#define MAX_REPLY ((size_t) 16 << 20)
#define LOOK_AGAIN_FIRST 50
#define LOOK_AGAIN_MOST SECONDS(1)

static const struct hold loading = {REASON_LOADING, "Consul is being read"};

struct mesh_entries {
    const struct job_context *job;
    struct entry_watch *watch;
    struct dict meshes; /* By key. */
    struct rng rng;
};

/* The read of one revision's passing instances. */
struct revision_read {
    struct rollout_mesh *mesh;
    char *hash; /* Or CANARY_OTHERS. */
};

struct rollout_mesh {
    struct mesh_entries *shared;
    struct rollout_mesh_spec spec;
    char *key;
    struct entry_writer *writer;
    struct name_client *names;

    struct canary_plan plan;
    char *unready; /* The words of the last hold for trouble with Consul. */
    bool paused;
    bool writing; /* The last plan had entries to write, and leave to. */

    /* Each stands for the state that it was read in.  The next one replaces it once it is whole. */
    struct canary_sight sight, next;
    uint64_t sight_of, next_of;
    bool sight_is_new; /* No plan has been made since it came, and none has been put off. */
    char *error;       /* Of the last reads. */
    struct revision_read reads[3];
    struct calls calls;
    size_t pending;
    struct backoff backoff;
    struct timer look_again;
};

static void
tell(void *aux)
{
    const struct rollout_mesh *mesh = aux;
    mesh->spec.changed(mesh->spec.aux);
}

static void
on_entries(void *aux)
{
    const struct mesh_entries *shared = aux;
    DICT_FOR_EACH (entry, &shared->meshes) {
        tell(entry->value);
    }
}

static void
on_name(void *aux, const char *unit UNUSED)
{
    tell(aux);
}

struct mesh_entries *
mesh_entries_create(const struct job_context *job)
{
    struct mesh_entries *shared = xmalloc(sizeof *shared);
    *shared = (struct mesh_entries){.job = job, .rng = clock_rng()};
    return shared;
}

void
mesh_entries_destroy(struct mesh_entries *shared)
{
    free(shared);
}

/* Writing. */

static bool
may_write(void *aux)
{
    const struct rollout_mesh *mesh = aux;
    return !mesh->paused && mesh->spec.may_write(mesh->spec.aux);
}

static const struct entry_batch *
batch_of(void *aux, const char *id UNUSED)
{
    return &((const struct rollout_mesh *) aux)->plan.batch;
}

static bool
is_orphan(void *aux, const struct config_entry *entry)
{
    const struct rollout_mesh *mesh = aux;
    return !mesh->paused && canary_drops(&mesh->plan, mesh->key, entry) &&
           !entry_cache_is_needed(entry_watch_cache(mesh->shared->watch), entry->key);
}

/* Returns false while the cluster's UID, which marks our entries, is unknown. */
static bool
connect_to_consul(struct rollout_mesh *mesh)
{
    struct mesh_entries *shared = mesh->shared;
    const struct job_context *job = shared->job;
    const struct namespace_info *system =
        node_cache_namespace(local_cache(job->local), ENTRY_CLUSTER_NAMESPACE);
    if (!shared->watch && system) {
        struct entry_watch_spec spec = {job->loop,   job->settings,
                                        job->consul, {CANARY_MANAGER, system->meta.uid},
                                        on_entries,  shared};
        shared->watch = entry_watch_create(&spec);
    }
    if (shared->watch && !mesh->writer) {
        struct entry_writer_spec spec = {
            .job = ROLLOUTS_JOB,
            .queue = job->queue,
            .problem_set = job->problem_set,
            .watch = shared->watch,
            .allowed = may_write,
            .batch = batch_of,
            .is_orphan = is_orphan,
            .learned = tell,
            .changed = tell,
            .aux = mesh,
        };
        mesh->writer = entry_writer_create(&spec);
    }
    return mesh->writer != NULL;
}

/* Reading what clients would get. */

static void
look_again_soon(struct rollout_mesh *mesh)
{
    if (!timer_is_set(&mesh->look_again)) {
        timer_set(&mesh->look_again, backoff_next(&mesh->backoff, &mesh->shared->rng,
                                                  LOOK_AGAIN_FIRST, LOOK_AGAIN_MOST));
    }
}

static void
on_look_again(void *aux)
{
    struct rollout_mesh *mesh = aux;
    mesh->next_of = mesh->pending ? mesh->next_of : 0;
    tell(mesh);
}

static void
arrive(struct rollout_mesh *mesh, const char *what, const char *error)
{
    if (error) {
        xreplace(&mesh->error, xasprintf("cannot read %s from Consul: %s", what, error));
        calls_cancel(&mesh->calls);
        mesh->pending = 0;
        mesh->sight_of = 0;
        look_again_soon(mesh);
    } else if (!--mesh->pending) {
        struct canary_sight old = mesh->sight;
        mesh->sight = mesh->next;
        mesh->sight_of = mesh->next_of;
        mesh->sight_is_new = true;
        mesh->next = old;
        xreplace(&mesh->error, NULL);
    }
    if (!mesh->pending) {
        tell(mesh);
    }
}

static void
on_chain(void *aux, const struct http_reply *reply, const char *error)
{
    struct rollout_mesh *mesh = aux;
    mesh->next.chain = error ? NULL : js_parse(reply->body, reply->length, NULL);
    arrive(mesh, "the discovery chain",
           error || js_object(mesh->next.chain, "Chain") ? error : "the reply is no chain");
}

static void
count_item(void *aux, const struct json_stream_item *item UNUSED)
{
    ++*(int64_t *) aux;
}

static void
on_instances(void *aux, const struct http_reply *reply, const char *error)
{
    const struct revision_read *read = aux;
    int64_t count = 0;
    if (!error && !json_stream_all(reply->body, reply->length, count_item, &count)) {
        error = "the reply is no list";
    }
    js_set_int(read->mesh->next.passing, read->hash, count);
    arrive(read->mesh, "the instances", error);
}

static const char *
consul_namespace(const struct rollout_mesh *mesh)
{
    const struct sync_options *sync = &mesh->shared->job->settings->sync;
    return sync->namespaces ? sync->destination_namespace : NULL;
}

/* Of this datacenter, which has the pods and their callers, wherever the entries are written. */
static void
ask(struct rollout_mesh *mesh, const char *path, consul_done_fn *done, void *aux)
{
    mesh->pending++;
    struct consul_request request = {
        .path = path, .ns = consul_namespace(mesh), .max_body = MAX_REPLY};
    consul_send(mesh->shared->job->consul, &mesh->calls, &request, done, aux);
}

static void
stop_looking(struct rollout_mesh *mesh)
{
    calls_cancel(&mesh->calls);
    mesh->pending = 0;
    canary_sight_clear(&mesh->next);
    for (size_t i = 0; i < ARRAY_SIZE(mesh->reads); i++) {
        free(STEAL(mesh->reads[i].hash));
    }
}

static void
count_passing(struct rollout_mesh *mesh, struct revision_read *read, const char *service,
              const char *hash, const char *filter)
{
    AUTO_TEXT struct text path = {0};
    text_format(&path, "/v1/health/connect/%s?passing&filter=", service);
    text_put_url(&path, filter);
    *read = (struct revision_read){mesh, xstrdup(hash)};
    ask(mesh, path.data, on_instances, read);
}

/* Changes with whatever makes an earlier look worthless. */
static uint64_t
state_of(const struct entry_cache *cache, const char *service, const struct decision *aim)
{
    int64_t numbers[] = {aim->weight, aim->managed, aim->stable_available > 0,
                         aim->canary_available > 0};
    uint64_t state = hash_bytes(hash_string(HASH_BASIS, service), numbers, sizeof numbers);
    state =
        hash_string(hash_string(state, str_or(aim->stable_hash, "")), str_or(aim->canary_hash, ""));
    for (enum entry_kind kind = ENTRY_SPLITTER; kind <= ENTRY_ROUTER; kind++) {
        const struct config_entry *entry = entry_cache_find(cache, kind, service);
        uint64_t digest = entry ? entry->digest : 0;
        state = hash_bytes(state, &digest, sizeof digest);
    }
    return state | 1;
}

/* Returns true once the sight fits the present state. */
static bool
look(struct rollout_mesh *mesh, const struct routing_inputs *inputs)
{
    const struct rollout *rollout = inputs->rollout;
    const char *service = rollout->router.consul_service;
    AUTO_ROUTING struct routing aim = routing_decide(inputs, &(struct split){.most = 100});
    uint64_t state = state_of(entry_watch_cache(mesh->shared->watch), service, &aim.decision);
    if (state == mesh->next_of) {
        return state == mesh->sight_of;
    }
    stop_looking(mesh);
    mesh->next_of = state;
    mesh->next.passing = json_object_new_object();

    AUTO_FREE char *chain = xasprintf("/v1/discovery-chain/%s", service);
    ask(mesh, chain, on_chain, mesh);
    const char *stable = aim.decision.stable_hash, *canary = aim.decision.canary_hash;
    if (aim.decision.in_transit && intent_hash_is_valid(stable) && intent_hash_is_valid(canary)) {
        AUTO_FREE char *of_stable = canary_filter(rollout->meta.ns, stable);
        AUTO_FREE char *of_canary = canary_filter(rollout->meta.ns, canary);
        count_passing(mesh, &mesh->reads[0], service, stable, of_stable);
        count_passing(mesh, &mesh->reads[1], service, canary, of_canary);
        if (!aim.decision.stable_available) {
            AUTO_FREE char *of_others = xasprintf("not ((%s) or (%s))", of_stable, of_canary);
            count_passing(mesh, &mesh->reads[2], service, CANARY_OTHERS, of_others);
        }
    }
    return state == mesh->sight_of;
}

/* Planning. */

const char *
rollout_mesh_trouble(const struct rollout_mesh *mesh)
{
    if (!mesh || !mesh->writer) {
        return NULL;
    }
    const char *error = str_or(consul_client_error(mesh->shared->job->consul),
                               entry_watch_error(mesh->shared->watch));
    return str_or(str_or(error, mesh->error), entry_writer_lockout(mesh->writer));
}

static struct hold
why_unready(struct rollout_mesh *mesh, const struct routing_inputs *inputs)
{
    const struct job_context *job = mesh->shared->job;
    const struct sync_options *sync = &job->settings->sync;
    if (!connect_to_consul(mesh)) {
        return (struct hold){REASON_UNREADABLE, "there is no Namespace " ENTRY_CLUSTER_NAMESPACE
                                                ", whose UID marks our entries"};
    }
    if (!consul_supports(consul_client_version(job->consul), CONSUL_ROUTES)) {
        return (struct hold){REASON_UNSUPPORTED_VERSION,
                             "this Consul is too old for config entries with Meta"};
    }
    if (sync->namespaces && sync->namespace_mirroring) {
        return (struct hold){REASON_INVALID_ROUTING,
                             "canaries cannot follow mirrored Consul namespaces"};
    }
    if (entry_watch_freshness(mesh->shared->watch) == FRESHNESS_CURRENT &&
        (!inputs || look(mesh, inputs))) {
        return (struct hold){0};
    }
    const char *trouble = rollout_mesh_trouble(mesh);
    if (!trouble) {
        return loading;
    }
    xreplace(&mesh->unready, xasprintf("Consul: %s", trouble));
    return (struct hold){REASON_UNREADABLE, mesh->unready};
}

static struct rollout_status
conclude(struct rollout_mesh *mesh, const struct rollout *rollout, enum rollout_role role)
{
    const struct canary_plan *plan = &mesh->plan;
    const struct hold *hold = plan->routing.decision.hold;
    struct rollout_status status =
        rollout_status_planned(rollout, &plan->routing, VERDICT_WRITE, role);
    strlist_extend(&status.changes, &plan->changes);
    status.settled &= !plan->changes.count;

    const char *error = entry_writer_error(mesh->writer);
    if (plan->changes.count && !status.reason && (mesh->paused || error)) {
        status.reason = !mesh->paused           ? REASON_WRITE_FAILED
                        : role == ROLE_OBSERVER ? REASON_OBSERVE_ONLY
                                                : REASON_NO_LEASE;
        xreplace(&status.detail,
                 xstrdup(mesh->paused ? "Consul's routing differs, and this node may not write it"
                                      : error));
    }
    if ((hold && hold->reason == REASON_AWAITING_INSTANCES) ||
        (plan->changes.count && !mesh->paused)) {
        look_again_soon(mesh);
    } else {
        timer_stop(&mesh->look_again);
        backoff_reset(&mesh->backoff);
    }
    return status;
}

struct rollout_status
rollout_mesh_plan(struct rollout_mesh *mesh, const struct routing_inputs *inputs,
                  enum rollout_role role)
{
    if (inputs && !inputs->rollout->router.consul_service) {
        inputs = NULL;
    }
    struct hold unready = why_unready(mesh, inputs);
    if (unready.reason) {
        rollout_mesh_pause(mesh);
        return inputs ? rollout_status_unread(inputs->rollout, unready)
                      : rollout_status_unplanned(NULL, MODE_NONE, role);
    }

    const struct entry_cache *cache = entry_watch_cache(mesh->shared->watch);
    canary_plan_clear(&mesh->plan);
    name_client_begin(mesh->names, mesh->key);
    if (inputs) {
        mesh->plan = canary_plan_make(&(struct canary_inputs){
            .routing = inputs,
            .owner = *entry_cache_owner(cache),
            .cache = cache,
            .sight = &mesh->sight,
            .names = name_client_guard(mesh->names),
            .consul_ns = consul_namespace(mesh),
        });
    }
    name_client_end(mesh->names);

    mesh->paused = role < ROLE_LEADER ||
                   (role == ROLE_EMERGENCY && !decision_is_emergency(&mesh->plan.routing.decision));
    struct entry_progress progress = entry_batch_progress(&mesh->plan.batch, cache);
    free(progress.message);

    /* Nothing watches the instances, and they may have failed while something else stood in the
     * way.  So writing starts only from a count that has just come. */
    bool writes = inputs && !mesh->paused && progress.diff_hash;
    if (writes && !mesh->writing && !mesh->sight_is_new) {
        mesh->sight_of = mesh->next_of = 0;
        rollout_mesh_pause(mesh);
        tell(mesh);
        return rollout_status_unread(inputs->rollout, loading);
    }
    mesh->writing = writes;
    mesh->sight_is_new = false;
    entry_writer_offer(mesh->writer, mesh->key, writes ? progress.diff_hash : 0);
    entry_writer_end_round(mesh->writer);
    return inputs ? conclude(mesh, inputs->rollout, role)
                  : rollout_status_unplanned(NULL, MODE_NONE, role);
}

void
rollout_mesh_pause(struct rollout_mesh *mesh)
{
    if (mesh) {
        mesh->paused = true;
        mesh->writing = mesh->sight_is_new = false;
    }
}

bool
rollout_mesh_has_traces(const struct rollout_mesh *mesh)
{
    const struct entry_watch *watch = mesh ? mesh->shared->watch : NULL;
    return watch && (entry_watch_freshness(watch) == FRESHNESS_UNKNOWN ||
                     canary_has_entries(entry_watch_cache(watch), mesh->key));
}

struct rollout_mesh *
rollout_mesh_create(struct mesh_entries *shared, const struct rollout_mesh_spec *spec)
{
    struct rollout_mesh *mesh = xmalloc(sizeof *mesh);
    *mesh = (struct rollout_mesh){
        .shared = shared, .spec = *spec, .key = xstrdup(spec->key), .paused = true};
    mesh->names = name_client_create(shared->job->names,
                                     &(struct name_client_spec){.changed = on_name, .aux = mesh});
    timer_init(&mesh->look_again, shared->job->loop, on_look_again, mesh);
    dict_put(&shared->meshes, mesh->key, mesh);
    return mesh;
}

void
rollout_mesh_destroy(struct rollout_mesh *mesh)
{
    if (!mesh) {
        return;
    }
    struct mesh_entries *shared = mesh->shared;
    entry_writer_destroy(mesh->writer);
    name_client_destroy(mesh->names);
    timer_stop(&mesh->look_again);
    stop_looking(mesh);
    canary_sight_clear(&mesh->sight);
    canary_plan_clear(&mesh->plan);
    dict_remove(&shared->meshes, mesh->key);
    if (!dict_count(&shared->meshes)) {
        entry_watch_destroy(STEAL(shared->watch));
    }
    free(mesh->unready);
    free(mesh->error);
    free(mesh->key);
    free(mesh);
}
