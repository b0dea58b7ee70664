#include "agent/lease/fsm.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "k8s/json/js.h"
#include "k8s/util/text.h"

#define AT_ONCE 0
#define PTTL_NO_EXPIRY (-1)

/* Standbys come this long after the expiry at most, so that they do not all come together. */
#define STANDBY_JITTER 50

void
machine_init(struct machine *machine, const char *node, int64_t ttl, struct rng rng)
{
    *machine = (struct machine){.ttl = ttl, .rng = rng, .sent = NEVER, .unusable_since = NEVER};
    machine->value = xasprintf("%s/%016" PRIx64, node, rng_next(&machine->rng));
}

static void
claim_destroy(void *claim_)
{
    struct claim *claim = claim_;
    free(claim->name);
    free(claim->holder);
    free(claim);
}

void
machine_destroy(struct machine *machine)
{
    dict_clear(&machine->claims, claim_destroy);
    free(machine->value);
}

bool
claim_held(const struct claim *claim, int64_t now)
{
    return now < claim->held_until;
}

/* Takes 'holder' over. */
static void
set_holder(struct claim *claim, char *holder)
{
    claim->version += !str_eq(claim->holder, holder);
    xreplace(&claim->holder, holder);
}

static void
let_go(struct claim *claim)
{
    if (claim->held_until) {
        claim->held_until = 0;
        claim->version++;
        set_holder(claim, NULL);
    }
}

struct claim *
machine_want(struct machine *machine, const char *name)
{
    struct claim *claim = dict_get(&machine->claims, name);
    if (!claim) {
        claim = xcalloc(1, sizeof *claim);
        claim->name = xstrdup(name);
        dict_put(&machine->claims, name, claim);
    }
    if (!claim->wanted++) {
        claim->decided = claim->stuck = false;
        claim->eternal_since = NEVER;
    }
    machine_set_able(machine, claim, true);
    return claim;
}

void
machine_set_able(struct machine *machine, struct claim *claim, bool able)
{
    claim->able += able ? 1 : -1;
    if (!claim->able) {
        let_go(claim);
    }
    if (able || claim->ours_until) {
        machine->due = AT_ONCE;
    }
}

void
machine_drop(struct machine *machine, struct claim *claim, bool was_able)
{
    claim->wanted--;
    if (was_able) {
        machine_set_able(machine, claim, false);
    }
}

void
machine_stop(struct machine *machine)
{
    machine->stopping = true;
    machine->due = AT_ONCE;
    DICT_FOR_EACH (entry, &machine->claims) {
        let_go(entry->value);
    }
}

bool
machine_stopped(const struct machine *machine, int64_t now)
{
    DICT_FOR_EACH (entry, &machine->claims) {
        const struct claim *claim = entry->value;
        if (now < claim->ours_until) {
            return false;
        }
    }
    return machine->stopping;
}

void
machine_advance(struct machine *machine, int64_t now)
{
    DICT_FOR_EACH (entry, &machine->claims) {
        struct claim *claim = entry->value;
        if (!claim_held(claim, now)) {
            let_go(claim);
        }
        if (!claim->stuck && claim->eternal_since <= now - machine->ttl) {
            claim->stuck = true;
            claim->version++;
        }
        if (!claim->wanted && claim->step == CLAIM_REST && now >= claim->ours_until) {
            claim_destroy(dict_remove(&machine->claims, claim->name));
        }
    }
}

static bool
stands(const struct machine *machine, const struct claim *claim)
{
    return claim->able && !machine->stopping;
}

bool
machine_tick(struct machine *machine, int64_t now)
{
    if (machine->sent != NEVER || now < machine->due) {
        return false;
    }
    machine_advance(machine, now);
    DICT_FOR_EACH (entry, &machine->claims) {
        struct claim *claim = entry->value;
        if (stands(machine, claim)) {
            claim->step = CLAIM_TAKE;
            /* The second TTL allows for the request's time on its way. */
            claim->ours_until = now + 2 * machine->ttl;
        } else {
            claim->step = now < claim->ours_until ? CLAIM_RELEASE : CLAIM_LOOK;
        }
    }
    machine->sent = now;
    /* Even with no lease there is a tick each TTL, which shows that Redis still works. */
    machine->due = now + machine->ttl;
    return true;
}

static bool
answer_fits(const struct machine *machine, json_object *answer)
{
    size_t index = 0;
    DICT_FOR_EACH (entry, &machine->claims) {
        const struct claim *claim = entry->value;
        if (claim->step != CLAIM_REST) {
            if (!js_string(js_at(answer, index), "") ||
                js_int(js_at(answer, index + 1), "", INT64_MIN) == INT64_MIN) {
                return false;
            }
            index += 2;
        }
    }
    return js_array(answer, "") && js_length(answer) == index;
}

static char *
node_of(const char *value)
{
    const char *slash = strrchr(value, '/');
    return *value ? xmemdup0(value, slash ? (size_t) (slash - value) : strlen(value)) : NULL;
}

/* Returns when this claim next needs a tick. */
static int64_t
learn(struct machine *machine, struct claim *claim, const char *value, int64_t pttl, int64_t now)
{
    bool ours = str_eq(value, machine->value);
    claim->version += !claim->decided;
    claim->decided = true;
    if (!ours && pttl == PTTL_NO_EXPIRY) {
        /* An outage just before counts too, so that emergency writes do not pause. */
        int64_t since = MIN(machine->unusable_since, now);
        claim->eternal_since = MIN(claim->eternal_since, since);
    } else {
        claim->version += claim->stuck;
        claim->stuck = false;
        claim->eternal_since = NEVER;
    }

    if (!ours) {
        claim->ours_until = 0;
        let_go(claim);
        set_holder(claim, node_of(value));
        if (pttl < 0 || !stands(machine, claim)) {
            return NEVER;
        }
        return now + MIN(pttl, machine->ttl) + rng_between(&machine->rng, 1, STANDBY_JITTER);
    }

    /* The margin covers clocks that run apart, and the way from a check to its write. */
    int64_t until = machine->sent + machine->ttl - machine->ttl / 10;
    if (claim->step != CLAIM_TAKE || !stands(machine, claim) || now >= until) {
        claim->ours_until = now + machine->ttl;
        return AT_ONCE;
    }
    claim->version += !claim->held_until;
    claim->held_until = until;
    set_holder(claim, node_of(value));
    return machine->sent + machine->ttl / 3;
}

bool
machine_answer(struct machine *machine, json_object *answer, int64_t now)
{
    if (machine->sent == NEVER || !answer_fits(machine, answer)) {
        return false;
    }
    machine_advance(machine, now);

    size_t index = 0;
    DICT_FOR_EACH (entry, &machine->claims) {
        struct claim *claim = entry->value;
        if (claim->step != CLAIM_REST) {
            int64_t due = learn(machine, claim, js_string(js_at(answer, index), ""),
                                js_int(js_at(answer, index + 1), "", 0), now);
            machine->due = MIN(machine->due, due);
            claim->step = CLAIM_REST;
            index += 2;
        }
    }
    machine->sent = machine->unusable_since = NEVER;
    machine_advance(machine, now);
    return true;
}

void
machine_fail(struct machine *machine, int64_t now)
{
    machine->sent = NEVER;
    machine->due = AT_ONCE;
    machine->unusable_since = MIN(machine->unusable_since, now);
    DICT_FOR_EACH (entry, &machine->claims) {
        struct claim *claim = entry->value;
        claim->step = CLAIM_REST;
        if (machine_in_emergency(machine, now)) {
            set_holder(claim, NULL); /* Whoever it was has not renewed where we could see it. */
        }
    }
}

void
machine_notice(struct machine *machine, const char *name)
{
    const struct claim *claim = dict_get(&machine->claims, name);
    if (claim && stands(machine, claim)) {
        machine->due = AT_ONCE;
    }
}

int64_t
machine_wake(const struct machine *machine, bool connected, int64_t now)
{
    int64_t wake = connected && machine->sent == NEVER ? machine->due : NEVER;
    if (machine->unusable_since != NEVER && !machine_in_emergency(machine, now)) {
        wake = MIN(wake, machine->unusable_since + machine->ttl);
    }
    DICT_FOR_EACH (entry, &machine->claims) {
        const struct claim *claim = entry->value;
        if (claim->held_until) {
            wake = MIN(wake, claim->held_until);
        }
        if (claim->eternal_since != NEVER && !claim->stuck) {
            wake = MIN(wake, claim->eternal_since + machine->ttl);
        }
    }
    return MAX(wake, now);
}

bool
machine_in_emergency(const struct machine *machine, int64_t now)
{
    return machine->unusable_since <= now - machine->ttl;
}

const struct claim *
machine_eternal(const struct machine *machine)
{
    DICT_FOR_EACH (entry, &machine->claims) {
        const struct claim *claim = entry->value;
        if (claim->eternal_since != NEVER && claim->wanted) {
            return claim;
        }
    }
    return NULL;
}
