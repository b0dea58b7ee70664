/* Why a condition of a route, a listener or a Gateway does not hold. */
#pragma once

#include "k8s/report/reason.h"
#include "k8s/util/mem.h"

/* All zeroes means that it holds. */
struct finding {
    enum reason reason;
    char *message; /* Its owner frees it. */
};

/* Both do nothing if there is a finding already: the first stands. */
void finding_set(struct finding *, enum reason, const char *format, ...) PRINTF_LIKE(3, 4);
void finding_copy(struct finding *to, const struct finding *from);
