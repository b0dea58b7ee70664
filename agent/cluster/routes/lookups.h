/* Who has instances of the names that the plan consults. */
#pragma once

#include "agent/job/job.h"
#include "k8s/util/dict.h"

/* 'changed' runs when a lookup has ended, and hears whether an answer is new. */
struct name_lookups *name_lookups_create(const struct job_context *, const char *job,
                                         void (*changed)(void *aux, bool is_news), void *aux);
void name_lookups_destroy(struct name_lookups *);

/* Looks up those of the keys of 'names' that are new, or 'all' of them, and forgets the rest. */
void name_lookups_want(struct name_lookups *, const struct dict *names, bool all);

/* struct name_use, by name. */
const struct dict *name_lookups_answers(const struct name_lookups *);

size_t name_lookups_pending(const struct name_lookups *);

/* Why one is failing, or NULL. */
const char *name_lookups_error(const struct name_lookups *);
