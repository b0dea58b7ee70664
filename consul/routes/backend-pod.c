#include "consul/routes/backend-pod.h"

#include <stdlib.h>
#include <string.h>

#include "consul/registration/registration.h"
#include "k8s/objects/workload.h"
#include "k8s/util/scalar.h"
#include "k8s/util/text.h"

/* From here on a generated name may have lost the hash that tells its ReplicaSet from the next. */
#define TRUNCATED_NAME 63

/* A pod with more is not registered at all, or for few of them. */
#define MAX_NAMES 64

static void
read_mesh(struct backend_pod *view, const struct pod *pod)
{
    const struct strmap *annotations = &pod->meta.annotations;
    AUTO_STRLIST struct strlist ports = {0};
    strlist_split(&view->names, strmap_get(annotations, CONSUL_KEY("connect-service")), ',');
    strlist_split(&ports, strmap_get(annotations, CONSUL_KEY("connect-service-port")), ',');
    while (view->names.count > MAX_NAMES) {
        free(view->names.items[--view->names.count]);
    }
    size_t count = MAX(view->names.count, 1);
    view->ports = xcalloc(count, sizeof *view->ports);
    for (size_t i = 0; i < MIN(count, ports.count); i++) {
        view->ports[i] = containers_port(&pod->containers, ports.items[i], 0);
        if (!view->ports[i] && !scalar_port(ports.items[i], &view->ports[i])) {
            view->ports[i] = 0;
        }
    }

    AUTO_FREE char *only =
        xstrdup(str_or(strmap_get(annotations, CONSUL_KEY("kubernetes-service")), ""));
    view->only = xstrdup_or_null(str_or(str_trim(only), NULL));

    AUTO_FREE char *rollout = view->self_registers ? NULL : workload_rollout(pod);
    view->rollout_hash = rollout ? strmap_get(&pod->meta.labels, ROLLOUT_HASH_LABEL) : NULL;

    struct container *all = &view->container;
    for (size_t i = 0; i < pod->containers.count; i++) {
        const struct container *container = &pod->containers.items[i];
        for (size_t j = 0; j < container->n_ports; j++) {
            all->ports = xgrow(all->ports, all->n_ports, sizeof *all->ports);
            all->ports[all->n_ports] = container->ports[j];
            all->ports[all->n_ports++].name = xstrdup(container->ports[j].name);
        }
    }
}

static uint64_t
hash_pod(const struct backend_pod *view, const struct pod *pod)
{
    bool flags[] = {view->finished, view->ready, view->in_mesh, view->generated};
    uint64_t hash = hash_string(hash_bytes(HASH_BASIS, flags, sizeof flags), pod->meta.uid);
    hash = hash_string(hash_string(hash, str_or(view->rollout_hash, "")), str_or(view->only, ""));
    for (size_t i = 0; i < pod->meta.labels.count; i++) {
        hash = hash_string(hash_string(hash, pod->meta.labels.pairs[i].key),
                           pod->meta.labels.pairs[i].value);
    }
    for (size_t i = 0; i < view->names.count; i++) {
        hash = hash_string(hash, view->names.items[i]);
    }
    return view->ports
               ? hash_bytes(hash, view->ports, MAX(view->names.count, 1) * sizeof *view->ports)
               : hash;
}

static void *
parse(json_object *json)
{
    struct pod *pod = pod_view.parse(json);
    struct backend_pod *view = xmalloc(sizeof *view);
    *view = (struct backend_pod){
        .finished = pod->finished,
        .ready = pod->ready && !pod->meta.deleting,
        .in_mesh = registration_role(pod) != ROLE_PLAIN,
        .self_registers = registration_role(pod) == ROLE_LEGACY,
        .generated = pod->replica_set && strlen(pod->meta.name) < TRUNCATED_NAME &&
                     str_starts(pod->meta.name, pod->replica_set) &&
                     strlen(pod->meta.name) == strlen(pod->replica_set) + strlen("-abcde"),
    };
    if (view->in_mesh) {
        read_mesh(view, pod);
    }
    view->hash = hash_pod(view, pod);

    view->meta = pod->meta;
    view->meta.annotations = (struct strmap){0};
    pod->meta = (struct meta){.annotations = pod->meta.annotations};
    pod_view.destroy(pod);
    return view;
}

static void
destroy(void *pointer)
{
    struct backend_pod *view = pointer;
    if (!view) {
        return;
    }
    for (size_t i = 0; i < view->container.n_ports; i++) {
        free(view->container.ports[i].name);
    }
    free(view->container.ports);
    meta_clear(&view->meta);
    strlist_clear(&view->names);
    free(view->ports);
    free(view->only);
    free(view);
}

const struct view_class backend_pod_view = {parse, destroy};

int
backend_pod_target(const struct backend_pod *pod, const struct service_port *port)
{
    return port->target.name
               ? container_port(&pod->container, port->target.name, port->port.protocol)
               : port->target.number;
}
