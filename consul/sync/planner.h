/* Desired against actual, one pod at a time: which call to Consul comes next, and why.
 *
 * Planning a pod looks only at that pod, so one event costs the same on a full node as on an empty
 * one.  Pods meet only over IDs, and settle that through claims in the instance table: plan them
 * oldest first when several are new.  The caller applies the plan, makes its call, passes the reply
 * to agent_call_take_reply(), and plans again, until there is no call. */
#pragma once

#include "consul/sync/plan.h"

/* 'key' may name a pod that is gone. */
struct sync_plan planner_run(const struct sync_world *, const char *key);
