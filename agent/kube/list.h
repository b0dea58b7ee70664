/* One reading of a collection, in pages, for commands.  Only one item is ever held parsed. */
#pragma once

#include "agent/kube/client.h"

struct kube_list_spec {
    const struct kube_kind *kind;
    const char *ns, *label_selector; /* Each may be NULL. */
    int64_t timeout;                 /* For each page. */

    /* Borrows each object, which has its "kind".  Of one past the size limits it gets only the
     * metadata's name and namespace, and 'whole' is false. */
    void (*item)(void *aux, json_object *, bool whole);

    /* 'error' is NULL once all of them have been given.  'status' is 0 without a whole reply. */
    void (*done)(void *aux, int status, const char *error);
    void *aux;
};

void kube_list(struct kube *, struct calls *, const struct kube_list_spec *);
