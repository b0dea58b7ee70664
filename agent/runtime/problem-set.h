/* The problems that stand now.  Each new one is logged once and becomes one Warning Event. */
#pragma once

#include <stdbool.h>

#include "agent/runtime/hook.h"
#include "k8s/report/problem.h"

struct board *board_create(void);
void board_destroy(struct board *);

/* Replaces the problems that 'job' has filed under 'key' with a copy of these; NULL clears them. */
void board_set(struct board *, const char *job, const char *key, const struct problems *);

/* Clears all that 'job' has filed. */
void board_clear(struct board *, const char *job);

/* NULL if there are none. */
const struct problems *board_get(const struct board *, const char *job, const char *key);

/* True if this very problem stands, under any key. */
bool board_has(const struct board *, const struct problem *);

/* Appends every problem, sorted by object. */
void board_collect(const struct board *, struct problems *);

/* Run with the struct problem, for each that is new. */
struct hooks *board_hooks(struct board *);
