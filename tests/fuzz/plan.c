/* All of "meshlet plan" after the syntax: the fields' types, the stand-ins, each job's preview, and
 * the text.  The input is {"settings": ["key=value"...], "objects": [...]}. */
#include "agent/cli/plan.h"

#include "agent/settings/config.h"
#include "tests/fuzz/fuzz.h"

/* The text is bounded, and nothing in a manifest can make it drive the terminal. */
static void
check_text(struct plan *plan, size_t input_bytes)
{
    AUTO_TEXT struct text text = {0};
    plan_add_notes(plan);
    plan_render(&text, &(struct terminal){.width = USUAL_WIDTH}, plan);
    HOLDS(text.length && text.length <= 1000 * input_bytes);
    for (char *rest = text.data; rest;) {
        HOLDS(fuzz_is_printable(strsep(&rest, "\n")));
    }
}

static void
check_plan(const struct settings *settings, const char *file)
{
    AUTO_MANIFESTS struct manifests manifests = {0};
    AUTO_FREE char *error = manifests_add(&manifests, "FILE", file, strlen(file));
    if (error) {
        HOLDS(fuzz_is_printable(error));
        return;
    }
    AUTO_JSON json_object *inputs = manifests_to_array(&manifests);
    AUTO_FREE char *as_read = xstrdup(js_dump(inputs));

    struct plan plan = plan_make(settings, &manifests, true);
    fuzz_check_problems(&plan.problems);
    check_text(&plan, strlen(file));
    SAME_TEXT(js_dump(inputs), as_read); /* No preview changes what the next one reads. */
    plan_clear(&plan);
}

int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO_JSON json_object *input = fuzz_object(data, size);
    AUTO_STRLIST struct strlist sets = {0}, errors = {0};
    js_strings(input, "settings", &sets);
    struct config *config = config_load("/dev/null", &sets, NULL, &errors);
    HOLDS(config || sets.count);
    if (config) {
        check_plan(config_settings(config), js_dump(js_array(input, "objects")));
        config_destroy(config);
    }
    return 0;
}
