/* Why the catalog may differ from what it should be: the most particular cause that a snapshot
 * shows. */
#pragma once

#include "consul/doctor/snapshot.h"
#include "consul/doctor/symptom.h"

/* The reason that stands for an agent's state; REASON_NONE if nothing is known to be wrong. */
enum reason cause_of_state(const struct fleet *, const struct fleet_member *);

/* The same for one item of a report's "failing". */
enum reason cause_of_failure(json_object *component);

/* Blames a symptom of a pod on this node, which may be NULL.  'absent', unless NULL, is the
 * instance that the catalog lacks. */
void cause_blame(const struct snapshot *, struct symptom *, const char *node,
                 const struct instance *absent);

/* Appends those who use a name without a grant: namespaces, and "" for what is outside Kubernetes.
 * 'first' is from catalog_copy_names(). */
void cause_ungranted_users(const struct snapshot *, const struct catalog_entry *first,
                           struct strlist *users);

/* "the namespace a and instances outside Kubernetes", which the caller frees. */
char *cause_describe_users(const struct strlist *users, const char *except);
