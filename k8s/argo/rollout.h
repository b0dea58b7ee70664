/* A view of an Argo Rollout: what routing and the index need of it, and who may write for it. */
#pragma once

#include "k8s/argo/router.h"
#include "k8s/objects/view.h"

#define ROLLOUT_API_VERSION "argoproj.io/v1alpha1"
#define ROLLOUT_ROUTER_ANNOTATION "meshlet.io/istio"
#define ROLLOUT_PLUGIN "meshlet/router"
#define ROLLOUT_MODE_ANNOTATION "meshlet.io/routing-mode"

/* Each problem is an Event, so a plan stops counting here. */
#define ROLLOUT_MAX_PROBLEMS 10

/* In rising order of how much they write. */
enum routing_mode {
    MODE_NONE, /* The Rollout is not ours to route. */
    MODE_OFF,
    MODE_OBSERVE,
    MODE_GUARD,
    MODE_DRIVE,
};

enum rollout_form {
    FORM_NONE,
    FORM_ISTIO,      /* trafficRouting.istio: Argo may be writing too. */
    FORM_ANNOTATION, /* We are the only writer. */
    FORM_PLUGIN,     /* The same, but Argo gives the orders in a TrafficIntent, and waits. */
};

/* A Service that gets traffic while an experiment step runs.  It borrows from the status. */
struct arm {
    const char *service;
    const char *hash; /* May be NULL. */
    int64_t weight;
};

struct rollout {
    struct meta meta;
    unsigned refs;

    struct strmap match_labels;
    struct strmap template_labels, template_annotations;
    bool workload_ref;
    bool blue_green;
    bool rollback_window;
    bool hashicorp_plugin; /* It asks for consul-k8s's plugin, hashicorp/consul. */
    int64_t replicas;

    /* What routing needs of these two, to be read by path.  A step that it does not need is null.
     */
    json_object *canary; /* spec.strategy.canary */
    json_object *status;

    bool observed;          /* The status describes this generation of the spec. */
    bool workload_observed; /* And of the workload, if there is one. */
    bool invalid_spec;

    enum rollout_form form;
    enum routing_mode own_mode; /* MODE_NONE unless the annotation sets one. */
    struct router router;
    struct strlist managed_routes;
    const char *stable_service, *canary_service;

    /* All that its routing is made from, besides ReplicaSets: the router's targets, the two
     * Services if it splits by them, and the plugin's TrafficIntent. */
    const struct target **inputs;
    size_t n_inputs;
    struct target intent;
    struct target services[2]; /* Stable, then canary; all zeroes if there is no such input. */

    struct arm *arms; /* As Argo has recorded them, whether or not the experiment still runs. */
    size_t n_arms;
    struct strlist arm_names; /* From the steps: a Service's name, or "-" and how it ends. */

    struct problems problems; /* Those that the Rollout has all by itself. */
};

extern const struct view_class rollout_view;

/* Views are immutable and counted; parsing never fails.  The last two take NULL. */
struct rollout *rollout_parse(json_object *);
struct rollout *rollout_retain(const struct rollout *);
void rollout_release(struct rollout *);

struct object_ref rollout_ref(const struct rollout *);

/* The mode in force on a node whose rollouts.mode is 'node_mode'. */
enum routing_mode rollout_mode(const struct rollout *, enum routing_mode node_mode);
const char *routing_mode_name(enum routing_mode);

/* Each Service in a list of Argo's once.  The caller frees the array. */
struct arm *arms_parse(json_object *list, size_t *count);
const struct arm *arms_find(const struct arm *, size_t count, const char *service); /* Or NULL. */

/* True if Argo has no router of its own for it. */
bool rollout_has_one_writer(const struct rollout *);

/* True if Argo would give this name to the Service of an arm of one of its experiments. */
bool rollout_names_arm(const struct rollout *, const char *service);

/* An update is aborted, and without dynamicStableScale: Argo has kept stable at full size. */
bool rollout_is_plainly_aborted(const struct rollout *);

json_object *rollout_steps(const struct rollout *);

/* The current step, from 0 to the number of steps. */
size_t rollout_step_index(const struct rollout *);

/* The canary weight that Argo recorded, or -1. */
int rollout_recorded_weight(const struct rollout *);
