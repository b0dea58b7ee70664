/* Which pods an event concerns.  Only those are planned again. */
#pragma once

#include "agent/kube/local-watches.h"

enum change_kind {
    CHANGE_UNKNOWN, /* A cache that it rests on was listed, or failed. */
    CHANGE_ORDINARY,
    CHANGE_URGENT, /* The pod's health may have changed. */
};

typedef void changes_touch_fn(void *aux, const char *pod_key, enum change_kind);

/* Does nothing for a LOCAL_STATE without a namespace, which concerns every pod. */
void changes_find(const struct local_watches *, const struct local_event *, changes_touch_fn *,
                  void *aux);

/* True if the pod 'old' has been deleted, has finished, or has been replaced by 'now'. */
bool changes_pod_ended(const struct pod *old, const struct pod *now);
