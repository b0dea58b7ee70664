/* Stands in for a job that agent.role leaves out: it shows as off, and says where to ask. */
#pragma once

#include "agent/job/job.h"

/* 'counts' has commas between its names, and may be NULL. */
struct absent_job *absent_job_create(const struct job_context *, const struct job_class *,
                                     const char *counts);

/* Its destroy() frees the job, and the class with it. */
const struct job_class *absent_job_class(const struct absent_job *);
