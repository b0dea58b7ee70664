#include "agent/node/services/changes.h"

struct change {
    const struct local_watches *local;
    changes_touch_fn *touch;
    void *aux;
};

static const struct dict *
pods_in(const struct change *change, const char *ns)
{
    return node_cache_pods_in(local_cache(change->local), ns);
}

static void
touch_namespace(const struct change *change, const char *ns, enum change_kind kind)
{
    DICT_FOR_EACH (entry, pods_in(change, ns)) {
        change->touch(change->aux, ((const struct pod *) entry->value)->meta.key, kind);
    }
}

bool
changes_pod_ended(const struct pod *old, const struct pod *now)
{
    return old && (!now || now->finished || !str_eq(old->meta.uid, now->meta.uid));
}

static void
take_pod(const struct change *change, const struct pod *old, const struct pod *now)
{
    bool health_changed = old && now &&
                          (old->ready_but_for_gate != now->ready_but_for_gate ||
                           old->meta.deleting != now->meta.deleting);
    bool died_serving =
        changes_pod_ended(old, now) && old->ready_but_for_gate && !old->meta.deleting;
    const struct pod *pod = now ? now : old;
    if (pod) {
        change->touch(change->aux, pod->meta.key,
                      health_changed || died_serving ? CHANGE_URGENT : CHANGE_ORDINARY);
    }
}

static bool
may_concern(const struct service *service, const struct pod *pod)
{
    /* An empty selector is contained in any labels, and may reach any pod through a slice. */
    return service && strmap_contains(&pod->meta.labels, &service->selector);
}

static void
take_service(const struct change *change, const struct service *old, const struct service *now)
{
    const char *ns = now ? now->meta.ns : old->meta.ns;
    if (!local_services_listed(change->local, ns)) {
        return; /* The end of the list touches the whole namespace, once. */
    }
    DICT_FOR_EACH (entry, pods_in(change, ns)) {
        const struct pod *pod = entry->value;
        if (may_concern(old, pod) || may_concern(now, pod)) {
            change->touch(change->aux, pod->meta.key, CHANGE_ORDINARY);
        }
    }
}

static void
take_slice(const struct change *change, const struct slice *slice)
{
    for (size_t i = 0; slice && i < slice->n_entries; i++) {
        const struct pod *pod = dict_get(pods_in(change, slice->meta.ns), slice->entries[i].pod);
        if (pod) {
            change->touch(change->aux, pod->meta.key,
                          slice->entries[i].ready ? CHANGE_ORDINARY : CHANGE_URGENT);
        }
    }
}

void
changes_find(const struct local_watches *local, const struct local_event *event,
             changes_touch_fn *touch, void *aux)
{
    const struct change *change = &(struct change){local, touch, aux};
    switch (event->type) {
    case LOCAL_POD:
        take_pod(change, event->old, event->now);
        break;
    case LOCAL_SERVICE:
        take_service(change, event->old, event->now);
        break;
    case LOCAL_SLICE:
        take_slice(change, event->old);
        take_slice(change, event->now);
        break;
    case LOCAL_NAMESPACE:
        touch_namespace(change,
                        ((const struct meta *) (event->now ? event->now : event->old))->name,
                        CHANGE_ORDINARY);
        break;
    case LOCAL_STATE:
        if (event->ns) {
            touch_namespace(change, event->ns, CHANGE_UNKNOWN);
        }
        break;
    }
}
