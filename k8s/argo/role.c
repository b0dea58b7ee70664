#include "k8s/argo/role.h"

enum rollout_role
role_choose(const struct role_input *input)
{
    if (input->mode >= MODE_GUARD) {
        return input->leads ? ROLE_LEADER : input->leaderless ? ROLE_EMERGENCY : ROLE_STANDBY;
    }
    if (input->mode == MODE_NONE && input->left_traces && input->leads &&
        input->node_mode >= MODE_GUARD) {
        return ROLE_CLEANER;
    }
    return input->mode == MODE_OBSERVE ? ROLE_OBSERVER : ROLE_IDLE;
}

const char *
role_name(enum rollout_role role)
{
    static const char *const names[] = {
        [ROLE_IDLE] = "none",     [ROLE_OBSERVER] = "observer",   [ROLE_STANDBY] = "standby",
        [ROLE_LEADER] = "leader", [ROLE_EMERGENCY] = "emergency", [ROLE_CLEANER] = "leader",
    };
    return names[role];
}
