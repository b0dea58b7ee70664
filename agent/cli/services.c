/* meshlet services. */
#include "agent/cli/ask.h"
#include "k8s/json/js.h"
#include "k8s/util/scalar.h"

static char *
pod(json_object *instance)
{
    return xasprintf("%s/%s", str_or(js_string(instance, "namespace"), "-"),
                     str_or(js_string(instance, "pod"), "-"));
}

static char *
address(json_object *instance)
{
    const char *host = js_string(instance, "address");
    int port = (int) js_int(instance, "port", 0);
    return host && port ? scalar_format_host_port(host, port) : xstrdup_or_null(host);
}

static const struct column columns[] = {
    {.heading = "POD", .format = pod},
    {.heading = "NAME", .path = "name"},
    {.heading = "ADDRESS", .format = address},
    {.heading = "STATUS", .path = "status", .state = true},
    {.heading = "STATE", .path = "state", .state = true},
    {.heading = "KIND", .path = "kind", .wide = true},
    {.heading = "SERVICE", .path = "service", .wide = true},
    {.heading = "CONSUL NS", .path = "consul_namespace", .wide = true},
    {.heading = "ID", .path = "id", .wide = true},
};

static enum exit_status
run(const struct arguments *arguments)
{
    return ask_and_list(arguments, "/v1/services", columns, ARRAY_SIZE(columns),
                        "No instances on this node. \"meshlet explain pod NS/NAME\" tells why.");
}

const struct command services_command = {
    .name = "services",
    .summary = "List this node's instances in Consul",
    .options = OPTIONS_ASKING,
    .run = run,
};
