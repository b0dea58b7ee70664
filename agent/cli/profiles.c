#include "agent/cli/ask.h"
#include "k8s/json/js.h"

/* In a dry run, what would change; otherwise what the profile sets, or why it cannot. */
static char *
describe(json_object *row)
{
    if (js_is(row, "reason", "InvalidSettings")) {
        return xstrdup(str_or(js_string(row, "message"), ""));
    }
    AUTO_STRLIST struct strlist parts = {0};
    if (!js_is(row, "mode", "DryRun")) {
        JS_FOR_EACH_FIELD (field, js_object(row, "settings")) {
            strlist_take(&parts,
                         xasprintf("%s=%s", field.name, str_or(js_string(field.value, ""), "")));
        }
        return strlist_join(&parts, " ");
    }
    JS_FOR_EACH (change, js_array(row, "report")) {
        const char *old = js_string(change, "old"), *now = js_string(change, "new");
        if (!str_eq(old, now)) {
            strlist_take(&parts, xasprintf("%s: %s -> %s", str_or(js_string(change, "key"), ""),
                                           str_or(old, "(empty)"), str_or(now, "(empty)")));
        }
    }
    return parts.count ? strlist_join(&parts, "; ") : xstrdup("would change nothing");
}

static enum exit_status
run(const struct arguments *arguments)
{
    static const struct column columns[] = {
        {"PROFILE", .path = "profile"},
        {"TIER", .path = "tier"},
        {"MODE", .path = "mode"},
        {"APPLIED", .path = "applied"},
        {"SUMMARY", .path = "summary", .wide = true},
        {"SETTINGS", .format = describe, .wrap = true},
    };
    return ask_and_list(arguments, "/v1/profiles", columns, ARRAY_SIZE(columns),
                        "No NodeProfile selects this node.");
}

const struct command profiles_command = {
    .name = "profiles",
    .summary = "List the NodeProfiles that select this node",
    .description = "Shows what each profile sets here or, in a dry run, what it would change. "
                   "\"meshlet config\" shows which one has won each key.",
    .options = OPTIONS_ASKING,
    .run = run,
};
