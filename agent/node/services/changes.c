/* Which pods an event concerns.  Only those are planned again. */
#include "agent/kube/local-watches.h"
#include "agent/node/services/state.h"
#include "consul/registration/registration.h"
#include "k8s/util/text.h"

/* A legacy pod registers itself, which only a list shows; until then it has no check. */
#define LEGACY_LIST_DELAY 200

static void
touch(struct services *services, const char *key, bool urgent)
{
    struct pod_state *state = dict_get(&services->pods, key);
    if (state) {
        state->events++;
        strlist_clear(&state->confirmed);
    }
    if (services->active && urgent) {
        worker_submit_urgent(services->worker, key);
    } else if (services->active) {
        worker_submit(services->worker, key);
    }
}

static const struct dict *
pods_in(const struct services *services, const char *ns)
{
    return node_cache_pods_in(local_cache(services->context->local), ns);
}

static void
touch_namespace(struct services *services, const char *ns)
{
    DICT_FOR_EACH (entry, pods_in(services, ns)) {
        touch(services, ((const struct pod *) entry->value)->meta.key, false);
    }
}

static void
take_pod(struct services *services, const struct pod *old, const struct pod *now, bool watched)
{
    const char *key = now ? now->meta.key : old->meta.key;
    bool ended = old && (!now || now->finished || !str_eq(old->meta.uid, now->meta.uid));
    if (ended && watched && instance_table_of_pod(&services->table, key)) {
        strlist_add_new(&services_pod(services, key)->ended, old->meta.uid);
    }
    if (now && now->ip && registration_role(now) == ROLE_LEGACY) {
        resync_within(services, LEGACY_LIST_DELAY);
    }
    bool health_changed =
        old && now && (old->ready != now->ready || old->meta.deleting != now->meta.deleting);
    bool died_serving = ended && old->ready && !old->meta.deleting;
    touch(services, key, health_changed || died_serving);
}

static bool
may_concern(const struct service *service, const struct pod *pod)
{
    /* An empty selector is contained in any labels, and may reach any pod through a slice. */
    return service && strmap_contains(&pod->meta.labels, &service->selector);
}

static void
take_service(struct services *services, const struct service *old, const struct service *now)
{
    const char *ns = now ? now->meta.ns : old->meta.ns;
    if (!local_services_listed(services->context->local, ns)) {
        return; /* The end of the list touches the whole namespace, once. */
    }
    DICT_FOR_EACH (entry, pods_in(services, ns)) {
        const struct pod *pod = entry->value;
        if (may_concern(old, pod) || may_concern(now, pod)) {
            touch(services, pod->meta.key, false);
        }
    }
}

static void
take_slice(struct services *services, const struct slice *slice)
{
    for (size_t i = 0; slice && i < slice->n_entries; i++) {
        const struct pod *pod = dict_get(pods_in(services, slice->meta.ns), slice->entries[i].pod);
        if (pod) {
            touch(services, pod->meta.key, !slice->entries[i].ready); /* Its health may change. */
        }
    }
}

void
changes_take(void *job, const void *local_event)
{
    struct services *services = job;
    const struct local_event *event = local_event;
    switch (event->type) {
    case LOCAL_POD:
        take_pod(services, event->old, event->now, event->watched);
        break;
    case LOCAL_SERVICE:
        take_service(services, event->old, event->now);
        break;
    case LOCAL_SLICE:
        take_slice(services, event->old);
        take_slice(services, event->now);
        break;
    case LOCAL_NAMESPACE:
        touch_namespace(services,
                        ((const struct meta *) (event->now ? event->now : event->old))->name);
        break;
    case LOCAL_STATE:
        if (event->ns) {
            touch_namespace(services, event->ns);
        } else {
            services_submit_all(services);
        }
        services_review(services);
        break;
    }
}
