/* The services job: this node's pods, as instances on this node's Consul agent. */
#pragma once

#include "agent/daemon/agent.h"

extern const struct job_class services_job;
