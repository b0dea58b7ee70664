#include "consul/registration/builder.h"

#include "consul/registration/mesh.h"
#include "consul/registration/plain.h"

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
    if (registration_role(input->pod) != ROLE_PLAIN) {
        mesh_build(input, problems, &results);
    } else if (input->options->plain != PLAIN_OFF) {
        for (size_t i = 0; i < input->endpoints->count; i++) {
            plain_build(input, &input->endpoints->items[i], problems, &results);
        }
    }
    return results;
}
