/* The profiles job: every node follows its own summaries, and one node plans for all. */
#pragma once

#include "agent/job/job.h"

extern const struct job_class profiles_job;
