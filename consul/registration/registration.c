#include "consul/registration/registration.h"

#include <stdlib.h>

#include "consul/registration/builder.h"
#include "k8s/json/js.h"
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
service_is_ignored(const struct service *service)
{
    return scalar_is_true(strmap_get(&service->meta.labels, CONSUL_KEY("service-ignore")));
}

struct registrations
registrations_build(const struct registration_input *input, struct problems *problems)
{
    struct registrations results = {0};
    const struct registration_builder blank = {input->options, input->pod, input->ns,
                                               .ns_unknown = input->ns_unknown,
                                               .problems = problems};
    if (registration_role(input->pod) != ROLE_PLAIN) {
        mesh_build(&blank, input, &results);
    } else {
        for (size_t i = 0; i < input->endpoints->count; i++) {
            plain_build(&blank, &input->endpoints->items[i], &results);
        }
    }
    return results;
}

void
registration_clear(struct registration *registration)
{
    free(registration->id);
    free(registration->name);
    free(registration->consul_namespace);
    free(registration->gateway_upstream);
    json_object_put(registration->service);
    json_object_put(registration->proxy);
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

void
registration_rename(struct registration *registration, const struct pod *pod, const char *id)
{
    xreplace(&registration->id, xstrdup(id));
    id = registration->id;
    if (registration->service) {
        AUTO_FREE char *check = check_id(pod->meta.ns, id);
        js_set_string(registration->service, "ID", id);
        js_set_string(js_at(js_array(registration->service, "Checks"), 0), "CheckID", check);
    }
    if (registration->proxy) {
        js_set_format(registration->proxy, "ID", "%s" PROXY_SUFFIX, id);
        js_set_string(js_object(registration->proxy, "Proxy"), "DestinationServiceID", id);
        js_set_string(js_at(js_array(registration->proxy, "Checks"), 1), "AliasService", id);
    }
}
