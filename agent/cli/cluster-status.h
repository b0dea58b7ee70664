/* meshlet status --cluster. */
#pragma once

#include "agent/cli/command.h"

enum exit_status cluster_status_run(const struct arguments *);
