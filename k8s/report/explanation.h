/* Builds what a job's explain() hands back:
 * {"object", "synced", "summary", "steps": [{"check", "ok", "detail"}], "advice": [strings]}. */
#pragma once

#include <json-c/json.h>
#include <stdbool.h>

#include "k8s/report/reason.h"
#include "k8s/util/mem.h"

/* The caller owns the result.  It starts as not synced. */
json_object *explanation_create(const char *kind, const char *ns, const char *name);

/* Adds an input or a rule.  'check' is a word or two; the detail is a sentence. */
void explanation_step(json_object *, const char *check, bool ok, const char *format, ...)
    PRINTF_LIKE(4, 5);

/* Adds something to change, unless it is there already. */
void explanation_advise(json_object *, const char *format, ...) PRINTF_LIKE(2, 3);

/* Adds what the table of reasons says to do, if anything. */
void explanation_advise_for(json_object *, enum reason);

void explanation_conclude(json_object *, bool synced, const char *format, ...) PRINTF_LIKE(3, 4);
