#include "k8s/report/reason.h"

#include "k8s/json/js.h"
#include "k8s/util/text.h"

static const struct {
    const char *name;
    enum severity severity;
    const char *meaning, *advice;
} reasons[N_REASONS] = {
    {"", SEVERITY_INFO, "", ""},
#define SECTION(title)
#define REASON(id, name, severity, meaning, advice) {name, SEVERITY_##severity, meaning, advice},
#include "k8s/report/reasons.def"
#undef REASON
#undef SECTION
};

const char *
reason_name(enum reason reason)
{
    return reasons[reason].name;
}

enum severity
reason_severity(enum reason reason)
{
    return reasons[reason].severity;
}

const char *
reason_meaning(enum reason reason)
{
    return reasons[reason].meaning;
}

const char *
reason_advice(enum reason reason)
{
    return reasons[reason].advice;
}

enum reason
reason_find(const char *name)
{
    enum reason reason = N_REASONS - 1;
    while (reason != REASON_NONE && !str_eq(name, reasons[reason].name)) {
        reason--;
    }
    return reason;
}

json_object *
reasons_to_json(void)
{
    static const char *const severities[] = {"info", "warning", "error"};

    /* A title for each section, and a NULL for each reason. */
    static const char *const outline[] = {
#define SECTION(title) title,
#define REASON(id, name, severity, meaning, advice) NULL,
#include "k8s/report/reasons.def"
#undef REASON
#undef SECTION
    };

    json_object *rows = json_object_new_array();
    const char *section = NULL;
    for (size_t i = 0, reason = REASON_NONE; i < ARRAY_SIZE(outline); i++) {
        if (outline[i]) {
            section = outline[i];
            continue;
        }
        reason++;
        json_object *row = js_append_object(rows);
        js_set_string(row, "reason", reasons[reason].name);
        js_set_string(row, "section", section);
        js_set_string(row, "severity", severities[reasons[reason].severity]);
        js_set_string(row, "meaning", reasons[reason].meaning);
        js_set_string(row, "advice", reasons[reason].advice);
    }
    return rows;
}
