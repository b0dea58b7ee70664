#include "agent/cli/ask.h"
#include "k8s/json/js.h"

static char *
format_role(json_object *lease)
{
    return xstrdup(js_bool(lease, "held", false)        ? "holding"
                   : js_bool(lease, "candidate", false) ? "standby"
                                                        : "unable");
}

static enum exit_status
run(const struct arguments *arguments)
{
    static const struct column columns[] = {
        {.heading = "NAME", .path = "name"},
        {.heading = "HOLDER", .path = "holder"},
        {.heading = "THIS-NODE", .format = format_role},
    };
    return ask_and_list(arguments, "/v1/leases", columns, ARRAY_SIZE(columns),
                        "This node stands for no lease; \"meshlet status\" says why.");
}

const struct command leases_command = {
    .name = "leases",
    .summary = "List this node's leases and who holds them",
    .description = "A node is unable while the job's servers do not answer it or deny it, or in a "
                   "dry run. It then leaves the lease to the others.",
    .options = OPTIONS_ASKING,
    .run = run,
};
