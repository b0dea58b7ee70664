#include "agent/node/rollouts/options.h"

#include "agent/lease/leases.h"
#include "agent/settings/settings.h"
#include "k8s/objects/scope.h"

struct rollout_options
rollouts_options(const struct settings *settings)
{
    static const enum routing_mode modes[] = {
        [ROLLOUTS_GUARD] = MODE_GUARD,
        [ROLLOUTS_DRIVE] = MODE_DRIVE,
        [ROLLOUTS_OBSERVE] = MODE_OBSERVE,
        [ROLLOUTS_OFF] = MODE_OFF,
    };
    return (struct rollout_options){
        .mode = modes[settings->rollouts.mode],
        .identity_key = settings->sync.identity_key,
        .env_key = settings->sync.env_key,
        .require_sidecar = settings->rollouts.require_sidecar,
        .allow_namespaces = &settings->sync.allow_namespaces,
        .deny_namespaces = &settings->sync.deny_namespaces,
    };
}

struct rollout_options
rollouts_options_in_force(const struct settings *settings)
{
    struct rollout_options options = rollouts_options(settings);
    if (settings->dry_run) {
        options.mode = MIN(options.mode, MODE_OBSERVE);
    }
    return options;
}

bool
rollouts_are_on(const struct job_context *context)
{
    /* Observing takes no lease, so it works without Redis. */
    enum routing_mode mode = rollouts_options_in_force(context->settings).mode;
    return mode == MODE_OBSERVE || (mode != MODE_OFF && leases_enabled(context->leases));
}

bool
rollouts_are_on_in(const struct job_context *context, const char *ns)
{
    const struct sync_options *sync = &context->settings->sync;
    return rollouts_are_on(context) &&
           namespace_scope(ns, &sync->allow_namespaces, &sync->deny_namespaces) == SCOPE_IN;
}
