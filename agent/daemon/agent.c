#include "agent/daemon/agent.h"

#include <stdlib.h>

#include "agent/cluster/routes/job.h"
#include "agent/consul/client.h"
#include "agent/daemon/profiles-job.h"
#include "agent/kube/events.h"
#include "agent/kube/informer.h"
#include "agent/kube/local-watches.h"
#include "agent/lease/leases.h"
#include "agent/node/rollouts/job.h"
#include "agent/node/services/job.h"
#include "agent/runtime/health.h"
#include "agent/runtime/problem-set.h"
#include "agent/runtime/queue.h"
#include "agent/settings/config.h"

/* In order of creation.  Profiles come first, since the others must know whether the settings may
 * still lack a layer. */
static const struct job_class *const job_classes[] = {
    &profiles_job, &services_job, &rollouts_job, &routes_job, NULL,
};

static bool
create_clients(struct agent *agent, char **error)
{
    const struct settings *settings = agent->settings;
    agent->kube =
        kube_create(agent->loop, &settings->kubernetes, agent->health, agent->metrics, error);
    if (!agent->kube) {
        return false;
    }
    kube_set_problem_set(agent->kube, agent->problem_set);
    agent->events = events_create(agent);
    agent->local = local_create(agent->loop, agent->kube, settings->node_name);

    agent->consul =
        consul_client_create(agent->loop, settings, agent->health, agent->metrics, error);
    if (!agent->consul) {
        return false;
    }
    agent->leases = leases_create(agent, error);
    return agent->leases != NULL;
}

static void
destroy_clients(struct agent *agent)
{
    leases_destroy(agent->leases);
    consul_client_destroy(agent->consul);
    local_destroy(agent->local);
    events_destroy(agent->events);
    kube_destroy(agent->kube);
}

struct agent *
agent_create(struct ev_loop *loop, struct config *config, char **error)
{
    struct agent *agent = xcalloc(1, sizeof *agent);
    agent->loop = loop;
    agent->config = config;
    agent->settings = config_settings(config);
    agent->health = health_create();
    agent->problem_set = problem_set_create();
    agent->metrics = metrics_create();
    agent->queue = work_queue_create(loop, agent->metrics);
    work_queue_set_dry_run(agent->queue, agent->settings->dry_run);
    if (!create_clients(agent, error)) {
        agent_destroy(agent);
        return NULL;
    }

    agent->jobs = xcalloc(ARRAY_SIZE(job_classes), sizeof *agent->jobs);
    for (const struct job_class *const *type = job_classes; *type; type++) {
        void *state = (*type)->create(agent);
        agent->jobs[agent->n_jobs++] = (struct job){*type, state};
    }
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
    destroy_clients(agent);
    work_queue_destroy(agent->queue);
    metrics_destroy(agent->metrics);
    problem_set_destroy(agent->problem_set);
    health_destroy(agent->health);
    free(agent);
}

void
agent_shut_down(struct agent *agent, void (*done)(void *aux), void *aux)
{
    leases_shut_down(agent->leases, done, aux);
}

bool
agent_synced(const struct agent *agent)
{
    for (const struct job *job = agent->jobs; job < agent->jobs + agent->n_jobs; job++) {
        if (job->type->synced && !job->type->synced(job->state)) {
            return false;
        }
    }
    return local_synced(agent->local);
}

void
agent_reconfigure(struct agent *agent)
{
    log_configure(agent->settings->log.level, agent->settings->log.format);
    work_queue_set_dry_run(agent->queue, agent->settings->dry_run);
    events_resume(agent->events);
    for (const struct job *job = agent->jobs; job < agent->jobs + agent->n_jobs; job++) {
        if (job->type->reconfigure) {
            job->type->reconfigure(job->state);
        }
    }
}
