/* The problems that stand now.  Each new one is logged once and becomes one Warning Event. */
#pragma once

#include <stdbool.h>

#include "agent/runtime/hook.h"
#include "k8s/report/problem.h"

struct problem_set *problem_set_create(void);
void problem_set_destroy(struct problem_set *);

/* Replaces the problems that 'job' has filed under 'key' with a copy of these; NULL clears them. */
void problem_set_set(struct problem_set *, const char *job, const char *key,
                     const struct problems *);

/* Clears all that 'job' has filed. */
void problem_set_clear(struct problem_set *, const char *job);

/* NULL if there are none. */
const struct problems *problem_set_get(const struct problem_set *, const char *job,
                                       const char *key);

/* True if this very problem stands, under any key. */
bool problem_set_has(const struct problem_set *, const struct problem *);

/* Appends every problem, sorted by object. */
void problem_set_collect(const struct problem_set *, struct problems *);

/* Run with the struct problem, for each that is new. */
struct hooks *problem_set_hooks(struct problem_set *);
