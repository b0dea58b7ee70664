/* The table of reasons: every word with which meshlet says what is wrong, or why it waits.  It
 * gives the advice of "meshlet explain", "meshlet reasons" and docs/reasons.md.  The names are
 * public.
 *
 * Its rows stand in the reasons-*.def files, one for each job, as
 *
 *     REASON(INVALID_PORT, "InvalidPort", ERROR, "What it means.", "What to do.")
 *
 * A reason that several jobs give belongs in reasons-agent.def. */
#pragma once

#include <json-c/json.h>

enum severity {
    SEVERITY_INFO,    /* A wait or a choice: nothing is wrong. */
    SEVERITY_WARNING, /* It works, but not wholly as was asked. */
    SEVERITY_ERROR,   /* What was asked for is not in force. */
};

enum reason {
    REASON_NONE,
#define SECTION(title)
#define REASON(id, name, severity, meaning, advice) REASON_##id,
#include "k8s/report/reasons.def"
#undef REASON
#undef SECTION
    N_REASONS
};

/* "InvalidPort"; "" for REASON_NONE. */
const char *reason_name(enum reason);
enum severity reason_severity(enum reason);

/* Sentences; "" for REASON_NONE. */
const char *reason_meaning(enum reason);
const char *reason_advice(enum reason);

/* For a name that was read back, as from a status.  REASON_NONE if there is no such reason. */
enum reason reason_find(const char *name);

/* [{"reason", "section", "severity", "meaning", "advice"}], which the caller owns. */
json_object *reasons_to_json(void);
