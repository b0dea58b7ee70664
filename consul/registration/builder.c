#include "consul/registration/builder.h"

#include "consul/registration/budget.h"
#include "consul/registration/mesh.h"
#include "consul/registration/plain.h"

struct endpoints
builder_endpoints(const struct node_cache *cache, const struct pod *pod)
{
    struct endpoints endpoints = endpoints_of(cache, pod);
    if (endpoints.count > 1 && registration_role(pod) != ROLE_PLAIN) {
        mesh_share_readiness(pod, &endpoints);
    }
    return endpoints;
}

enum service_choice *
builder_choices(const struct registration_input *input)
{
    enum service_choice *choices = xcalloc(input->endpoints->count + 1, sizeof *choices);
    if (registration_role(input->pod) != ROLE_PLAIN) {
        mesh_choose(input, choices);
    } else {
        for (size_t i = 0; i < input->endpoints->count; i++) {
            choices[i] = plain_choice(input->options, input->endpoints->items[i].service);
        }
    }
    return choices;
}

struct registrations
builder_run(const struct registration_input *input, struct problems *problems)
{
    struct registrations results = {0};
    bool plain = registration_role(input->pod) == ROLE_PLAIN;
    if (plain && input->options->plain == PLAIN_OFF) {
        return results;
    }
    AUTO_FREE enum service_choice *choices = builder_choices(input);
    budget_check_registrations(input, choices, problems, &results.failed);

    struct dict over = {0};
    for (size_t i = 0; i < results.failed.count; i++) {
        dict_put(&over, results.failed.items[i], NULL);
    }
    if (!plain && !dict_count(&over)) {
        mesh_build(input, problems, &results);
    } else if (!plain && input->current_services) {
        strlist_extend(&results.failed, input->current_services);
    }
    for (size_t i = 0; plain && i < input->endpoints->count; i++) {
        if (!dict_has(&over, input->endpoints->items[i].service->meta.name)) {
            plain_build(input, &input->endpoints->items[i], problems, &results);
        }
    }
    dict_clear(&over, NULL);
    return results;
}
