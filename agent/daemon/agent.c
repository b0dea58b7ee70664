#include "agent/daemon/agent.h"

#include <stdlib.h>

#include "agent/cluster/import/job.h"
#include "agent/cluster/names/job.h"
#include "agent/cluster/routes/job.h"
#include "agent/consul/client.h"
#include "agent/daemon/absent-job.h"
#include "agent/daemon/profiles-job.h"
#include "agent/kube/events.h"
#include "agent/kube/informer.h"
#include "agent/kube/local-watches.h"
#include "agent/lease/leases.h"
#include "agent/names/names.h"
#include "agent/node/rollouts/job.h"
#include "agent/node/services/job.h"
#include "agent/runtime/health.h"
#include "agent/runtime/problem-set.h"
#include "agent/runtime/queue.h"
#include "agent/settings/config.h"

/* In order of creation.  Profiles come first, since the others must know whether the settings may
 * still lack a layer. */
static const struct job_row {
    const struct job_class *type;
    enum agent_role
        role;           /* Besides AGENT_ROLE_ALL, the one that runs it; that itself means each. */
    const char *counts; /* Its counts, which stay in the status as zeroes where it does not run. */
} job_table[] = {
    {&profiles_job, AGENT_ROLE_ALL, NULL},
    {&services_job, AGENT_ROLE_NODE, "instances,instances_critical"},
    {&rollouts_job, AGENT_ROLE_NODE, "rollouts,rollouts_led,rollouts_drifting"},
    {&routes_job, AGENT_ROLE_CLUSTER, "routes,routes_config_entries"},
    {&name_audit_job, AGENT_ROLE_CLUSTER, "names,names_shared"},
    {&imports_job, AGENT_ROLE_CLUSTER,
     "imports,imports_empty,imported_endpoints,imported_endpoints_ready"},
};

static bool
create_clients(struct job_context *context, char **error)
{
    const struct settings *settings = context->settings;
    context->kube =
        kube_create(context->loop, &settings->kubernetes, context->health, context->metrics, error);
    if (!context->kube) {
        return false;
    }
    kube_set_problem_set(context->kube, context->problem_set);
    context->events = events_create(context->loop, context->kube, context->problem_set, settings);
    context->local =
        local_create(context->loop, context->kube,
                     settings->role == AGENT_ROLE_CLUSTER ? NULL : settings->node_name);

    context->consul =
        consul_client_create(context->loop, settings, context->health, context->metrics, error);
    if (!context->consul) {
        return false;
    }
    context->names = names_create(context);
    context->leases = leases_create(context->loop, settings, context->health, error);
    return context->leases != NULL;
}

static void
destroy_clients(struct job_context *context)
{
    leases_destroy(context->leases);
    names_destroy(context->names);
    consul_client_destroy(context->consul);
    local_destroy(context->local);
    events_destroy(context->events);
    kube_destroy(context->kube);
}

static void
reconfigure(void *aux, const void *event UNUSED)
{
    const struct agent *agent = aux;
    const struct settings *settings = agent->context.settings;
    log_configure(settings->log.level, settings->log.format);
    work_queue_set_dry_run(agent->context.queue, settings->dry_run);
    events_resume(agent->context.events);
    names_reconfigure(agent->context.names);
    for (const struct job *job = agent->jobs; job < agent->jobs + agent->n_jobs; job++) {
        if (job->type->reconfigure) {
            job->type->reconfigure(job->state);
        }
    }
}

static struct job
start_job(const struct job_context *context, const struct job_row *row)
{
    enum agent_role role = context->settings->role;
    if (role == AGENT_ROLE_ALL || row->role == AGENT_ROLE_ALL || row->role == role) {
        return (struct job){row->type, row->type->create(context)};
    }
    struct absent_job *absent = absent_job_create(context, row->type, row->counts);
    return (struct job){absent_job_class(absent), absent};
}

struct agent *
agent_create(struct ev_loop *loop, struct config *config, char **error)
{
    struct agent *agent = xcalloc(1, sizeof *agent);
    agent->context.loop = loop;
    agent->context.config = config;
    agent->context.settings = config_settings(config);
    agent->context.health = health_create();
    agent->context.problem_set = problem_set_create();
    agent->context.metrics = metrics_create();
    agent->context.queue = work_queue_create(loop, agent->context.metrics);
    work_queue_set_dry_run(agent->context.queue, agent->context.settings->dry_run);
    if (!create_clients(&agent->context, error)) {
        agent_destroy(agent);
        return NULL;
    }

    agent->jobs = xcalloc(ARRAY_SIZE(job_table), sizeof *agent->jobs);
    while (agent->n_jobs < ARRAY_SIZE(job_table)) {
        struct job job = start_job(&agent->context, &job_table[agent->n_jobs]);
        agent->jobs[agent->n_jobs++] = job;
    }
    hook_add(&agent->on_config, config_hooks(config), reconfigure, agent);
    return agent;
}

void
agent_destroy(struct agent *agent)
{
    if (!agent) {
        return;
    }
    while (agent->n_jobs) {
        const struct job *job = &agent->jobs[--agent->n_jobs];
        job->type->destroy(job->state);
    }
    free(agent->jobs);
    hook_remove(&agent->on_config);
    destroy_clients(&agent->context);
    work_queue_destroy(agent->context.queue);
    metrics_destroy(agent->context.metrics);
    problem_set_destroy(agent->context.problem_set);
    health_destroy(agent->context.health);
    free(agent);
}

void
agent_shut_down(struct agent *agent, void (*done)(void *aux), void *aux)
{
    leases_shut_down(agent->context.leases, done, aux);
}

bool
agent_synced(const struct agent *agent)
{
    for (const struct job *job = agent->jobs; job < agent->jobs + agent->n_jobs; job++) {
        if (job->type->synced && !job->type->synced(job->state)) {
            return false;
        }
    }
    return local_synced(agent->context.local);
}

bool
agent_ready(struct agent *agent)
{
    /* With no first sync of pods to wait for, it is ready once it has seen everything. */
    if (agent->context.settings->role == AGENT_ROLE_CLUSTER) {
        agent->has_synced = agent->has_synced || agent_synced(agent);
        return agent->has_synced;
    }
    for (const struct job *job = agent->jobs; job < agent->jobs + agent->n_jobs; job++) {
        if (job->type->ready && !job->type->ready(job->state)) {
            return false;
        }
    }
    return true;
}
