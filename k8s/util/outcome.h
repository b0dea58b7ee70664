/* What a server's reply means for whoever asked.  Jobs act on this, never on a status code, so they
 * cannot disagree on which errors are final.  kube_outcome() and consul_outcome() give it. */
#pragma once

#include <stdbool.h>

enum outcome {
    OUTCOME_OK,
    OUTCOME_CONFLICT,  /* A conditional write has lost: read again, and decide again. */
    OUTCOME_ABSENT,    /* The server itself says that the object does not exist. */
    OUTCOME_RETRY,     /* The server is away, busy or broken: nothing is known. */
    OUTCOME_FORBIDDEN, /* We lack the right. */
    OUTCOME_REFUSED,   /* The server has judged this very request, and will not take it. */
};

/* True if asking again soon would change nothing. */
static inline bool
outcome_is_final(enum outcome outcome)
{
    return outcome == OUTCOME_FORBIDDEN || outcome == OUTCOME_REFUSED;
}
