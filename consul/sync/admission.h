/* Whether a registration may be made: scope, its ID, its namespace's budget, its name, and
 * its need of a mesh gateway. */
#pragma once

#include "consul/registration/registration.h"
#include "consul/sync/plan.h"

enum admission {
    ADMISSION_GRANTED,
    ADMISSION_RESERVED, /* Not yet, but the plan keeps its ID while a server is asked. */
    ADMISSION_WITHHELD,
};

/* Adds any problem, read or reservation to the plan.  In every case it sets '*id', which the caller
 * frees, to the ID that the registration is to have. */
enum admission admission_decide(struct sync_plan *, const struct sync_world *, const struct pod *,
                                const struct registration *, char **id);
