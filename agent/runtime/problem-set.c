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

struct board {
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
    problems_add(to, problem->ref, problem->reason, "%s", problem->message);
}

static void
raise_problem(struct board *board, const struct problem *problem)
{
    AUTO_FREE char *identity = identity_of(problem);
    struct standing *standing = dict_get(&board->standing, identity);
    if (standing) {
        standing->filings++;
        return;
    }

    standing = xcalloc(1, sizeof *standing);
    standing->filings = 1;
    copy_problem(&standing->one, problem);
    dict_put(&board->standing, identity, standing);
    log_warn("%s: %s: %s", problem->object, problem->reason, problem->message);
    hooks_run(&board->hooks, problem);
}

static void
lower_problem(struct board *board, const struct problem *problem)
{
    AUTO_FREE char *identity = identity_of(problem);
    struct standing *standing = dict_get(&board->standing, identity);
    if (!--standing->filings) {
        dict_remove(&board->standing, identity);
        problems_clear(&standing->one);
        free(standing);
    }
}

static void
withdraw(struct board *board, struct problems *file)
{
    if (!file) {
        return;
    }
    for (size_t i = 0; i < file->count; i++) {
        lower_problem(board, &file->items[i]);
    }
    problems_clear(file);
    free(file);
}

static void
withdraw_all(struct board *board, const char *prefix)
{
    DICT_FOR_EACH (entry, &board->files) {
        if (str_starts(entry->key, prefix)) {
            withdraw(board, dict_remove(&board->files, entry->key));
        }
    }
}

struct board *
board_create(void)
{
    return xcalloc(1, sizeof(struct board));
}

void
board_destroy(struct board *board)
{
    if (board) {
        withdraw_all(board, "");
        free(board);
    }
}

void
board_set(struct board *board, const char *job, const char *key, const struct problems *problems)
{
    AUTO_FREE char *name = xasprintf("%s %s", job, key);
    struct problems *old = dict_remove(&board->files, name);

    /* The new ones go up before the old come down, so that one which stays is not new. */
    if (problems && problems->count) {
        struct problems *file = xcalloc(1, sizeof *file);
        problems_extend(file, problems);
        dict_put(&board->files, name, file);
        for (size_t i = 0; i < file->count; i++) {
            raise_problem(board, &file->items[i]);
        }
    }
    withdraw(board, old);
}

void
board_clear(struct board *board, const char *job)
{
    AUTO_FREE char *prefix = xasprintf("%s ", job);
    withdraw_all(board, prefix);
}

const struct problems *
board_get(const struct board *board, const char *job, const char *key)
{
    AUTO_FREE char *name = xasprintf("%s %s", job, key);
    return dict_get(&board->files, name);
}

bool
board_has(const struct board *board, const struct problem *problem)
{
    AUTO_FREE char *identity = identity_of(problem);
    return dict_has(&board->standing, identity);
}

void
board_collect(const struct board *board, struct problems *problems)
{
    AUTO_STRLIST struct strlist identities = {0};
    dict_keys(&board->standing, &identities);
    for (size_t i = 0; i < identities.count; i++) {
        const struct standing *standing = dict_get(&board->standing, identities.items[i]);
        problems_extend(problems, &standing->one);
    }
}

struct hooks *
board_hooks(struct board *board)
{
    return &board->hooks;
}
