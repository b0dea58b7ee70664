/* A NodeReport is what one agent says of itself to the cluster.  This makes its content, and
 * decides when a change is worth a write. */
#pragma once

#include <json-c/json.h>
#include <stdbool.h>
#include <stdint.h>

#define NODE_REPORT_API "meshlet.io/v1alpha1"
#define NODE_REPORT_ROLE_LABEL "meshlet.io/role"

/* Returns a report's "status", but for "changed", from the agent's /v1/status and /v1/leases. */
json_object *node_report_compose(json_object *agent_status, json_object *leases);

/* Makes a status into the last one of an agent that is stopping. */
void node_report_mark_stopped(json_object *status);

/* Returns the object to write: 'stored', which may be NULL, with this status.  If 'node_uid' is not
 * NULL, that Node becomes its owner. */
json_object *node_report_object(json_object *stored, const char *name, const char *node_uid,
                                json_object *status, int64_t wall);

/* Times are monotonic. */
struct report_pacer {
    int64_t started;
    bool settled;           /* The agent has been synced, or has had the time to. */
    int64_t unsynced_since; /* Each NEVER while it is not so. */
    int64_t news_since;
    int64_t written;
};

/* 'age' is that of the stored report, or NEVER if there is none. */
void report_pacer_init(struct report_pacer *, int64_t now, int64_t age);

/* Call every second or two.  Returns true if 'status' should now replace 'stored', which may be
 * NULL.  A brief lapse of "synced" is taken out of 'status'. */
bool report_pacer_due(struct report_pacer *, json_object *status, json_object *stored, int64_t now);

/* A write has been sent, whatever comes of it. */
void report_pacer_wrote(struct report_pacer *, int64_t now);
