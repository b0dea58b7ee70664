/* The job that fills Services from Consul's catalog, under the lease "import". */
#pragma once

#include "agent/job/job.h"

extern const struct job_class imports_job;
