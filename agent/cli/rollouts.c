/* meshlet rollouts. */
#include <stdio.h>
#include <string.h>

#include "agent/cli/ask.h"
#include "k8s/json/js.h"

#define BAR_CELLS 10

static char *
name(json_object *row)
{
    return xasprintf("%s/%s", str_or(js_string(row, "namespace"), "-"),
                     str_or(js_string(row, "name"), "-"));
}

static char *
step(json_object *row)
{
    long long steps = js_int(row, "steps", 0);
    return steps ? xasprintf("%lld/%lld", (long long) js_int(row, "step", 0), steps) : NULL;
}

/* As in " 80 ========## 20".  A side that has any traffic has a cell. */
static char *
weight_bar(json_object *row)
{
    int64_t weight = js_int(row, "weight", -1);
    if (weight < 0 || weight > 100) {
        return NULL;
    }
    int64_t cells = (weight * BAR_CELLS + 50) / 100;
    cells = MAX(weight > 0, MIN(cells, BAR_CELLS - (weight < 100)));
    char bar[BAR_CELLS + 1] = {0};
    memset(bar, '=', BAR_CELLS);
    memset(bar + BAR_CELLS - cells, '#', (size_t) cells);
    return xasprintf("%3d %s %d", (int) (100 - weight), bar, (int) weight);
}

static const struct column columns[] = {
    {.heading = "ROLLOUT", .format = name},
    {.heading = "STEP", .format = step},
    {.heading = "STABLE / CANARY", .format = weight_bar},
    {.heading = "MODE", .path = "mode"},
    {.heading = "LEADER", .path = "leader"},
    {.heading = "REASON", .path = "reason"},
    {.heading = "IDENTITY", .path = "identity", .wide = true},
    {.heading = "ENV", .path = "env", .wide = true},
    {.heading = "SERVICES", .path = "services", .wide = true},
    {.heading = "DETAIL", .path = "detail", .wide = true, .wrap = true},
};

static bool
has_service(json_object *row, const char *wanted)
{
    AUTO_FREE char *prefix = xasprintf("%s/", str_or(js_string(row, "namespace"), ""));
    return js_find(js_array(row, "services"), "", str_after(wanted, prefix)) != NULL;
}

static bool
passes(json_object *row, const struct arguments *arguments)
{
    return (!arguments->identity || js_is(row, "identity", arguments->identity)) &&
           (!arguments->env || js_is(row, "env", arguments->env)) &&
           (!arguments->service || has_service(row, arguments->service));
}

static enum exit_status
run(const struct arguments *arguments)
{
    AUTO_JSON json_object *all = ask(arguments, "GET", "/v1/rollouts");
    if (!all) {
        return EXIT_TROUBLE;
    }
    AUTO_JSON json_object *rows = json_object_new_array();
    JS_FOR_EACH (row, all) {
        if (passes(row, arguments)) {
            js_append(rows, json_object_get(row));
        }
    }

    if (arguments->json) {
        command_print_json(rows);
    } else if (js_length(rows)) {
        table_print(rows, columns, ARRAY_SIZE(columns), arguments->wide);
    } else if (js_length(all)) {
        fputs("No Rollout on this node matches.\n", stderr);
    } else {
        fputs("No Rollouts on this node. \"meshlet explain rollout NS/NAME\" tells why.\n", stderr);
    }
    return EXIT_FINE;
}

const struct command rollouts_command = {
    .name = "rollouts",
    .summary = "List the Rollouts that have a pod on this node",
    .description = "Shows each Rollout's step, how its traffic is split, its mode, the node that "
                   "leads it, and the reason if nothing is being written. A node that is standing "
                   "by shows the weight that Argo recorded, if any.",
    .options = OPTIONS_ASKING | OPTION_IDENTITY | OPTION_ENV | OPTION_SERVICE,
    .run = run,
};
