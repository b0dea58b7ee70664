/* meshlet imports. */
#include "agent/cli/ask.h"
#include "k8s/json/js.h"

static char *
format_ready(json_object *row)
{
    return xasprintf("%d/%d", (int) js_int(row, "ready", 0), (int) js_int(row, "endpoints", 0));
}

static const struct column columns[] = {
    {.heading = "NAMESPACE", .path = "namespace"},
    {.heading = "NAME", .path = "name"},
    {.heading = "CONSUL NAME", .path = "consul_name"},
    {.heading = "TAG", .path = "tag", .wide = true},
    {.heading = "DATACENTER", .path = "datacenter", .wide = true},
    {.heading = "READY", .format = format_ready},
    {.heading = "SLICES", .path = "slices", .wide = true},
    {.heading = "STATE", .path = "state", .state = true},
    {.heading = "REASON", .path = "reason"},
    {.heading = "MESSAGE", .path = "message", .wide = true, .wrap = true},
};

static enum exit_status
run(const struct arguments *arguments)
{
    return ask_and_list(arguments, "/v1/imports", columns, ARRAY_SIZE(columns),
                        "No imports here. They need import.enabled, and only the holder of the "
                        "import lease has them: see \"meshlet leases\".");
}

const struct command imports_command = {
    .name = "imports",
    .summary = "List the Services that are filled from Consul",
    .options = OPTIONS_ASKING,
    .run = run,
};
