/* The services job: this node's pods, as instances on this node's Consul agent. */
#pragma once

#include "agent/job/job.h"

extern const struct job_class services_job;
