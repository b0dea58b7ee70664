/* The job that audits ConsulNames, under the lease "names". */
#pragma once

#include "agent/job/job.h"

extern const struct job_class name_audit_job;
