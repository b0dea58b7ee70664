#include "k8s/argo/budget.h"

#include <stdlib.h>
#include <string.h>

#define ARRAY_COST ((size_t) 340)
#define VALUE_COST ((size_t) 96)

/* Each plan walks whole objects with this, so it asks for a value's type only once. */
size_t
budget_cost(json_object *value)
{
    size_t cost;
    switch (json_object_get_type(value)) {
    case json_type_object:
        cost = BUDGET_OBJECT_COST;
        JS_FOR_EACH_FIELD (field, value) {
            cost += strlen(field.name) + budget_cost(field.value);
        }
        return cost;
    case json_type_array:
        cost = ARRAY_COST;
        JS_FOR_EACH (item, value) {
            cost += budget_cost(item);
        }
        return cost;
    case json_type_string:
        return VALUE_COST + (size_t) json_object_get_string_len(value);
    default:
        return VALUE_COST;
    }
}

bool
budget_has_room(const struct shared_budget *budget, const char *ns, size_t wanted)
{
    const size_t *used = dict_get(&budget->used, ns);
    return (used ? *used : 0) + wanted <= budget->limit;
}

bool
budget_claim(struct shared_budget *budget, const char *ns, size_t *held, size_t wanted)
{
    size_t *used = dict_get(&budget->used, ns);
    if (!used) {
        used = xcalloc(1, sizeof *used);
        dict_put(&budget->used, ns, used);
    }
    *used -= *held;
    bool fits =
        wanted <= *held || *used + wanted <= budget->limit + (*held ? budget->limit / 4 : 0);
    *held = fits ? wanted : 0;
    *used += *held;
    if (!*used) {
        free(dict_remove(&budget->used, ns));
    }
    return fits;
}
