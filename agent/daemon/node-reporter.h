/* Keeps this agent's NodeReport.  Nothing else depends on it: without the CRD or the right, the
 * component "report" says what is lacking, and the agent stays healthy. */
#pragma once

#include "agent/daemon/agent.h"

struct node_reporter *node_reporter_create(struct agent *);
void node_reporter_destroy(struct node_reporter *); /* Before its agent. */

/* Calls 'done' within a second.  By then an agent that has no pod to show its end has, if it could,
 * written that it has stopped. */
void node_reporter_shut_down(struct node_reporter *, void (*done)(void *aux), void *aux);

/* True for the settings that shape what an agent writes: its report has those that are not the
 * default. */
struct key;
bool node_reporter_publishes(const struct key *);
