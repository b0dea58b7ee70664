/* From verdicts to the statuses of HTTPRoutes, Gateways and GatewayClasses, and to problems. */
#pragma once

#include "consul/routes/plan.h"

/* The progress of every parent of a plan. */
struct survey {
    const struct route_plan *plan;
    const struct entry_cache *entry_cache;
    const struct entry_cache *replica; /* As in struct route_inputs. */
    struct entry_progress *parents;    /* By index; each is filled in when it is first asked for. */
    bool *known;
};

const struct entry_progress *survey_parent(struct survey *, const struct plan_parent *);
void survey_clear(struct survey *);

enum status_kind {
    STATUS_CLASS,
    STATUS_GATEWAY,
    STATUS_ROUTE,
    N_STATUS_KINDS
};

const char *status_kind_name(enum status_kind);

/* The views of that kind, each of which starts with a struct api_object. */
const struct dict *status_objects(const struct route_inputs *, enum status_kind);

/* Our part of one object's status.  'object' is the view that the plan was made from, or a later
 * one of the same generation. */
struct status_report {
    struct survey *survey;
    enum status_kind kind;
    const struct api_object *object;
};

/* True while writes to Consul are under way: a status is written once, when they have ended. */
bool status_is_pending(const struct status_report *);

/* A hash of all that it says, for noticing change without building JSON.  It is 0 if the object is
 * not ours and shows no sign of having been. */
uint64_t status_diff_hash(const struct status_report *);

/* Returns the object's whole status with our part brought up to date, which the caller owns; or
 * NULL if that would change nothing.  'now' is milliseconds since 1970. */
json_object *status_to_json(const struct status_report *, int64_t now);

void status_problems(const struct status_report *, struct problems *);

/* One condition.  It borrows its strings. */
struct condition {
    const char *type;
    bool status;
    const char *reason;
    const char *message;
    enum reason problem; /* Its reason, if it is to be filed as a problem. */
};

/* True while there are warnings; it tells of the first. */
#define DEGRADED_CONDITION "meshlet.io/Degraded"

#define MAX_CONDITIONS 5

struct conditions {
    struct condition items[MAX_CONDITIONS];
    size_t count;
    const struct warnings *warnings; /* All of them, or NULL. */
};

struct conditions conditions_of_attachment(struct survey *, const struct attachment *);
