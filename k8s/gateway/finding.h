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

/* What is amiss without making any of the Gateway API's conditions fail.  All zeroes is none. */
struct warnings {
    struct finding *items;
    size_t count;
};

/* Leaves out repeats, and all but the first few. */
void warnings_add(struct warnings *, enum reason, const char *format, ...) PRINTF_LIKE(3, 4);
void warnings_clear(struct warnings *);
