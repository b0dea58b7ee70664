/* "meshlet plan": what the jobs would write for some manifests, with no server at all. */
#pragma once

#include "agent/cli/terminal.h"
#include "agent/settings/settings.h"
#include "k8s/files/manifests.h"
#include "k8s/objects/node-cache.h"

struct plan {
    /* What each job's preview reads, and may not change. */
    const struct settings *settings;
    const struct manifests *manifests;
    bool shows_templates;
    json_object *inputs;      /* The array of all the objects. */
    struct node_cache *cache; /* Of the pods, only the local ones. */

    /* What they append to. */
    json_object *services;
    json_object *config_entries;
    json_object *objects;
    json_object *imports;
    struct problems problems;
    size_t n_templates;
    struct strlist notes; /* Sentences for people: why something is left as it is. */
};

/* Runs every job's preview.  The settings and the manifests must outlive the result. */
struct plan plan_make(const struct settings *, const struct manifests *, bool shows_templates);
void plan_clear(struct plan *);

/* True unless node.name is set and the pod is not on that node. */
bool plan_pod_is_local(const struct plan *, json_object *pod);

/* Adds the problems of pod templates, of Services without pods and of Rollouts without a status.
 * With 'shows_templates', also what the templates' pods would register. */
void plan_check_templates(struct plan *);

void plan_render(struct text *, const struct terminal *, const struct plan *);

/* Adds a note for each pod that gets no instance, and for kinds that were skipped. */
void plan_add_notes(struct plan *);
