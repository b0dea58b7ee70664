#include "consul/sync/refusal.h"

#include <stdlib.h>
#include <string.h>

#include "k8s/util/mem.h"
#include "k8s/util/scalar.h"

/* Consul's words for what it will never take may only mean an unknown ID, as a list will show. */
#define TRIES_BEFORE_REFUSAL 3
#define TRIES_BEFORE_HOPELESS 6
#define RETRY_MOST SECONDS(10)

struct refusals {
    struct refusals *next;
    enum write_kind kind;
    unsigned count;
    uint64_t what;
    int64_t since, retry_at;
    enum outcome outcome;
    char *message;     /* NULL while it may be a passing fault. */
    const char *error; /* Consul's words, at its end. */
};

static struct refusals *
find(const struct refusals *list, enum write_kind kind)
{
    while (list && list->kind != kind) {
        list = list->next;
    }
    return (struct refusals *) list;
}

bool
refusals_note(struct refusals **list, enum write_kind kind, uint64_t what, enum outcome outcome,
              const char *description, const char *error, int64_t now)
{
    struct refusals *refusal = find(*list, kind);
    if (!refusal) {
        refusal = xmalloc(sizeof *refusal);
        *refusal = (struct refusals){.next = *list, .kind = kind};
        *list = refusal;
    }
    if (++refusal->count < TRIES_BEFORE_REFUSAL && outcome != OUTCOME_FORBIDDEN) {
        return false;
    }
    xreplace(&refusal->message, xasprintf("%s: %s", description, error));
    refusal->error = refusal->message + strlen(refusal->message) - strlen(error);
    refusal->what = what;
    refusal->since = refusal->outcome == outcome ? refusal->since : now;
    refusal->outcome = outcome;
    refusal->retry_at = now + MIN(SECONDS(refusal->count), RETRY_MOST);
    return true;
}

void
refusals_keep(struct refusals **list, unsigned kinds)
{
    for (struct refusals *refusal; (refusal = *list);) {
        if (refusal->kind & kinds) {
            list = &refusal->next;
        } else {
            *list = refusal->next;
            free(refusal->message);
            free(refusal);
        }
    }
}

void
refusals_hasten(struct refusals *list)
{
    for (; list; list = list->next) {
        list->retry_at = 0;
    }
}

int64_t
refusals_retry_at(const struct refusals *list, enum write_kind kind, uint64_t what)
{
    const struct refusals *refusal = find(list, kind);
    return refusal && refusal->what == what ? refusal->retry_at : 0;
}

const char *
refusals_message(const struct refusals *list, unsigned kinds)
{
    while (list && !(list->kind & kinds && list->message)) {
        list = list->next;
    }
    return list ? list->message : NULL;
}

const char *
refusals_denial(const struct refusals *list, int64_t *since)
{
    const char *error = NULL;
    for (; list; list = list->next) {
        if (list->outcome == OUTCOME_FORBIDDEN) {
            error = list->error;
            *since = MAX(*since, list->since);
        }
    }
    return error;
}

bool
refusals_are_hopeless(const struct refusals *list, enum write_kind kind)
{
    const struct refusals *refusal = find(list, kind);
    return refusal && refusal->count >= TRIES_BEFORE_HOPELESS &&
           refusal->outcome != OUTCOME_FORBIDDEN;
}
