/* An agent's own side: from this node's summaries to its layer of settings, each summary's status,
 * and the node's NodeConfiguration. */
#pragma once

#include "k8s/profiles/request.h"
#include "k8s/profiles/spec.h"
#include "k8s/report/problem.h"
#include "k8s/util/dict.h"

struct node_plan_spec {
    const char *node;
    const struct dict *summaries; /* Whole objects by name.  They must outlive the plan. */
    profile_check_fn *check;

    /* Returns {key: {"value", "source"}}: all the settings, if these values were the layer. */
    json_object *(*preview)(void *aux, const struct profile_value *, size_t count);
    void *aux;
};

struct node_plan {
    /* Strongest first: by tier, then the profile's age, then its name. */
    struct profile_value *values;
    size_t n_values;

    struct dict statuses;       /* The status that each summary should have, by its name. */
    json_object *configuration; /* The NodeConfiguration's spec; NULL if no profile applies. */
    json_object *owners;        /* Its owner references. */
    struct problems problems;
};

void node_plan_make(struct node_plan *, const struct node_plan_spec *);
void node_plan_clear(struct node_plan *);

/* Both give the write that makes an object as the plan wants it, or return false if it already is.
 * 'configuration' is NULL if there is none. */
bool node_plan_status_request(const struct node_plan *, json_object *summary,
                              struct profile_request *);
bool node_plan_configuration_request(const struct node_plan *, const char *node,
                                     json_object *configuration, struct profile_request *);

/* A summary and the status that the plan gives it, as one row for "meshlet profiles". */
json_object *node_plan_row(json_object *summary, json_object *status);
