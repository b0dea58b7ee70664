#include "agent/runtime/problem-set.h"

#include <stdlib.h>

#include "agent/runtime/log.h"
#include "k8s/util/dict.h"
#include "k8s/util/text.h"

/* One problem may be filed under several keys: a Service's, say, under each of its pods. */
struct standing {
    struct problems one;
    size_t filings;
};

struct problem_set {
    struct dict files;    /* "job key" to struct problems. */
    struct dict standing; /* identity_of() to struct standing. */
    struct hooks hooks;
};

static char *
identity_of(const struct problem *problem)
{
    return xasprintf("%s %s %s %s", problem->object, problem->reason, str_or(problem->ref.uid, ""),
                     problem->message);
}

static void
copy_problem(struct problems *to, const struct problem *problem)
{
    problems_file(to, problem->ref, problem->code, "%s", problem->message);
}

static void
raise_problem(struct problem_set *problem_set, const struct problem *problem)
{
    AUTO_FREE char *identity = identity_of(problem);
    struct standing *standing = dict_get(&problem_set->standing, identity);
    if (standing) {
        standing->filings++;
        return;
    }

    standing = xcalloc(1, sizeof *standing);
    standing->filings = 1;
    copy_problem(&standing->one, problem);
    dict_put(&problem_set->standing, identity, standing);
    log_warn("%s: %s: %s", problem->object, problem->reason, problem->message);
    hooks_run(&problem_set->hooks, problem);
}

static void
lower_problem(struct problem_set *problem_set, const struct problem *problem)
{
    AUTO_FREE char *identity = identity_of(problem);
    struct standing *standing = dict_get(&problem_set->standing, identity);
    if (!--standing->filings) {
        dict_remove(&problem_set->standing, identity);
        problems_clear(&standing->one);
        free(standing);
    }
}

static void
withdraw(struct problem_set *problem_set, struct problems *file)
{
    if (!file) {
        return;
    }
    for (size_t i = 0; i < file->count; i++) {
        lower_problem(problem_set, &file->items[i]);
    }
    problems_clear(file);
    free(file);
}

static void
withdraw_all(struct problem_set *problem_set, const char *prefix)
{
    DICT_FOR_EACH (entry, &problem_set->files) {
        if (str_starts(entry->key, prefix)) {
            withdraw(problem_set, dict_remove(&problem_set->files, entry->key));
        }
    }
}

struct problem_set *
problem_set_create(void)
{
    return xcalloc(1, sizeof(struct problem_set));
}

void
problem_set_destroy(struct problem_set *problem_set)
{
    if (problem_set) {
        withdraw_all(problem_set, "");
        free(problem_set);
    }
}

void
problem_set_set(struct problem_set *problem_set, const char *job, const char *key,
                const struct problems *problems)
{
    AUTO_FREE char *name = xasprintf("%s %s", job, key);
    struct problems *old = dict_remove(&problem_set->files, name);

    /* The new ones go up before the old come down, so that one which stays is not new. */
    if (problems && problems->count) {
        struct problems *file = xcalloc(1, sizeof *file);
        problems_extend(file, problems);
        dict_put(&problem_set->files, name, file);
        for (size_t i = 0; i < file->count; i++) {
            raise_problem(problem_set, &file->items[i]);
        }
    }
    withdraw(problem_set, old);
}

void
problem_set_clear(struct problem_set *problem_set, const char *job)
{
    AUTO_FREE char *prefix = xasprintf("%s ", job);
    withdraw_all(problem_set, prefix);
}

const struct problems *
problem_set_get(const struct problem_set *problem_set, const char *job, const char *key)
{
    AUTO_FREE char *name = xasprintf("%s %s", job, key);
    return dict_get(&problem_set->files, name);
}

bool
problem_set_has(const struct problem_set *problem_set, const struct problem *problem)
{
    AUTO_FREE char *identity = identity_of(problem);
    return dict_has(&problem_set->standing, identity);
}

void
problem_set_collect(const struct problem_set *problem_set, struct problems *problems)
{
    AUTO_STRLIST struct strlist identities = {0};
    dict_keys(&problem_set->standing, &identities);
    for (size_t i = 0; i < identities.count; i++) {
        const struct standing *standing = dict_get(&problem_set->standing, identities.items[i]);
        problems_extend(problems, &standing->one);
    }
}

struct hooks *
problem_set_hooks(struct problem_set *problem_set)
{
    return &problem_set->hooks;
}
