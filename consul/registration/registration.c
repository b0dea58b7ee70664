#include "consul/registration/registration.h"

#include <stdlib.h>

#include "k8s/util/scalar.h"
#include "k8s/util/text.h"

enum pod_role
registration_role(const struct pod *pod)
{
    if (!str_eq(strmap_get(&pod->meta.annotations, CONSUL_KEY("connect-inject-status")),
                "injected")) {
        return ROLE_PLAIN;
    }
    const char *manager = strmap_get(&pod->meta.labels, CONSUL_KEY("connect-inject-managed-by"));
    return str_eq(manager, CONSUL_K8S_OWNER) ? ROLE_MESH : ROLE_LEGACY;
}

bool
registration_ignores(const struct service *service)
{
    return scalar_is_true(strmap_get(&service->meta.labels, CONSUL_KEY("service-ignore")));
}

bool
registration_owns_meta_key(const char *key)
{
    return str_eq(key, "pod-name") || str_eq(key, META_POD_UID) || str_eq(key, "managed-by") ||
           str_starts(key, "k8s-") || str_starts(key, "external-") || str_starts(key, "synced-");
}

char *
registration_consul_namespace(const struct sync_options *options, const char *ns)
{
    if (!options->namespaces) {
        return NULL;
    }
    return options->namespace_mirroring
               ? xasprintf("%s%s", str_or(options->mirroring_prefix, ""), ns)
               : xstrdup(str_or(options->destination_namespace, "default"));
}

struct registration
registration_start(const struct registration_input *input, const struct endpoint *endpoint,
                   char *id, const char *name)
{
    AUTO_FREE char *consul_ns = registration_consul_namespace(input->options, input->pod->meta.ns);
    return (struct registration){id, endpoint,
                                 .service = definition_create(name, consul_ns, input->pod->ip)};
}

static void
registration_clear(struct registration *registration)
{
    free(registration->id);
    definition_unref(registration->service);
    definition_unref(registration->proxy);
    free(registration->gateway_upstream);
}

void
registrations_add(struct registrations *results, struct registration *registration, bool valid)
{
    if (valid) {
        results->items = xgrow(results->items, results->count, sizeof *results->items);
        results->items[results->count++] = *registration;
    } else {
        strlist_add_new(&results->failed, registration->endpoint->service->meta.name);
        registration_clear(registration);
    }
}

void
registrations_clear(struct registrations *registrations)
{
    for (size_t i = 0; i < registrations->count; i++) {
        registration_clear(&registrations->items[i]);
    }
    free(registrations->items);
    strlist_clear(&registrations->failed);
    *registrations = (struct registrations){0};
}
