/* A record of the name "pay", with what is known around it. */
#pragma once

#include "consul/names/audit.h"
#include "k8s/json/js.h"
#include "k8s/util/text.h"
#include "tests/unit/harness.h"

struct court {
    struct node_cache *cache; /* It has the Namespaces a, b and c. */
    json_object *object;
    struct name_record *record;
    struct dict present, gone;
    struct name_use use;
    bool use_known;
    struct text answer;
};

#define AUTO_COURT __attribute__((cleanup(court_clear)))

/* Holders are written as "a/pay:Instances:Free b/edge:Route:Grant".  "edge" is a Gateway, and each
 * UID is the namespace followed by the name.  'settled' may be NULL, for no record. */
struct court court_create(const char *settled, const char *joined);
void court_clear(struct court *);

void court_grant(struct court *, const char *ns, const char *names);
void court_delete(struct court *, const char *ns, const char *name);

/* 'users' are namespaces, with "vm" for none and "ingress" for an ingress gateway on a VM. */
void court_catalog(struct court *, const char *users);

/* Applies a merge patch to the record. */
void court_patch(struct court *, json_object *patch);
