/* The routes job: Gateway API HTTPRoutes become Consul config entries, on one node at a time. */
#pragma once

#include "agent/job/job.h"

extern const struct job_class routes_job;
