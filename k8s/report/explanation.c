#include "k8s/report/explanation.h"

#include "k8s/json/js.h"

json_object *
explanation_create(const char *kind, const char *ns, const char *name)
{
    json_object *explanation = json_object_new_object();
    js_set_format(explanation, "object", "%s/%s/%s", kind, ns, name);
    js_set_bool(explanation, "synced", false);
    js_set_string(explanation, "summary", "");
    js_ensure_array(explanation, "steps");
    js_ensure_array(explanation, "advice");
    return explanation;
}

void
explanation_step(json_object *explanation, const char *check, bool ok, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    AUTO_FREE char *detail = xvasprintf(format, args);
    va_end(args);

    json_object *step = js_append_object(js_ensure_array(explanation, "steps"));
    js_set_string(step, "check", check);
    js_set_bool(step, "ok", ok);
    js_set_string(step, "detail", detail);
}

void
explanation_advise(json_object *explanation, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    AUTO_FREE char *sentence = xvasprintf(format, args);
    va_end(args);

    json_object *advice = js_ensure_array(explanation, "advice");
    if (!js_find(advice, "", sentence)) {
        js_append_string(advice, sentence);
    }
}

void
explanation_advise_for(json_object *explanation, enum reason reason)
{
    if (*reason_advice(reason)) {
        explanation_advise(explanation, "%s", reason_advice(reason));
    }
}

void
explanation_conclude(json_object *explanation, bool synced, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    AUTO_FREE char *summary = xvasprintf(format, args);
    va_end(args);

    js_set_bool(explanation, "synced", synced);
    js_set_string(explanation, "summary", summary);
}
