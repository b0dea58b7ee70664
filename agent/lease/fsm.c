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
lease_fsm_init(struct lease_fsm *fsm, const char *node, int64_t ttl, struct rng rng)
{
    *fsm = (struct lease_fsm){.ttl = ttl, .rng = rng, .sent = NEVER, .unusable_since = NEVER};
    fsm->value = xasprintf("%s/%016" PRIx64, node, rng_next(&fsm->rng));
}

static void
claim_destroy(void *claim_)
{
    struct lease_claim *claim = claim_;
    free(claim->name);
    free(claim->holder);
    free(claim);
}

void
lease_fsm_destroy(struct lease_fsm *fsm)
{
    dict_clear(&fsm->claims, claim_destroy);
    free(fsm->value);
}

bool
lease_claim_held(const struct lease_claim *claim, int64_t now)
{
    return now < claim->held_until;
}

/* Takes 'holder' over. */
static void
set_holder(struct lease_claim *claim, char *holder)
{
    claim->version += !str_eq(claim->holder, holder);
    xreplace(&claim->holder, holder);
}

static void
let_go(struct lease_claim *claim)
{
    if (claim->held_until) {
        claim->held_until = 0;
        claim->version++;
        set_holder(claim, NULL);
    }
}

struct lease_claim *
lease_fsm_want(struct lease_fsm *fsm, const char *name)
{
    struct lease_claim *claim = dict_get(&fsm->claims, name);
    if (!claim) {
        claim = xcalloc(1, sizeof *claim);
        claim->name = xstrdup(name);
        dict_put(&fsm->claims, name, claim);
    }
    if (!claim->wanted++) {
        claim->decided = claim->stuck = false;
        claim->eternal_since = NEVER;
    }
    lease_fsm_set_able(fsm, claim, true);
    return claim;
}

void
lease_fsm_set_able(struct lease_fsm *fsm, struct lease_claim *claim, bool able)
{
    claim->able += able ? 1 : -1;
    if (!claim->able) {
        let_go(claim);
    }
    if (able || claim->ours_until) {
        fsm->due = AT_ONCE;
    }
}

void
lease_fsm_drop(struct lease_fsm *fsm, struct lease_claim *claim, bool was_able)
{
    claim->wanted--;
    if (was_able) {
        lease_fsm_set_able(fsm, claim, false);
    }
}

void
lease_fsm_stop(struct lease_fsm *fsm)
{
    fsm->stopping = true;
    fsm->due = AT_ONCE;
    DICT_FOR_EACH (entry, &fsm->claims) {
        let_go(entry->value);
    }
}

bool
lease_fsm_stopped(const struct lease_fsm *fsm, int64_t now)
{
    DICT_FOR_EACH (entry, &fsm->claims) {
        const struct lease_claim *claim = entry->value;
        if (now < claim->ours_until) {
            return false;
        }
    }
    return fsm->stopping;
}

void
lease_fsm_advance(struct lease_fsm *fsm, int64_t now)
{
    DICT_FOR_EACH (entry, &fsm->claims) {
        struct lease_claim *claim = entry->value;
        if (!lease_claim_held(claim, now)) {
            let_go(claim);
        }
        if (!claim->stuck && claim->eternal_since <= now - fsm->ttl) {
            claim->stuck = true;
            claim->version++;
        }
        if (!claim->wanted && claim->step == CLAIM_REST && now >= claim->ours_until) {
            claim_destroy(dict_remove(&fsm->claims, claim->name));
        }
    }
}

static bool
stands(const struct lease_fsm *fsm, const struct lease_claim *claim)
{
    return claim->able && !fsm->stopping;
}

bool
lease_fsm_tick(struct lease_fsm *fsm, int64_t now)
{
    if (fsm->sent != NEVER || now < fsm->due) {
        return false;
    }
    lease_fsm_advance(fsm, now);
    DICT_FOR_EACH (entry, &fsm->claims) {
        struct lease_claim *claim = entry->value;
        if (stands(fsm, claim)) {
            claim->step = CLAIM_TAKE;
            /* The second TTL allows for the request's time on its way. */
            claim->ours_until = now + 2 * fsm->ttl;
        } else {
            claim->step = now < claim->ours_until ? CLAIM_RELEASE : CLAIM_LOOK;
        }
    }
    fsm->sent = now;
    /* Even with no lease there is a tick each TTL, which shows that Redis still works. */
    fsm->due = now + fsm->ttl;
    return true;
}

static bool
answer_fits(const struct lease_fsm *fsm, json_object *answer)
{
    size_t index = 0;
    DICT_FOR_EACH (entry, &fsm->claims) {
        const struct lease_claim *claim = entry->value;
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
learn(struct lease_fsm *fsm, struct lease_claim *claim, const char *value, int64_t pttl,
      int64_t now)
{
    bool ours = str_eq(value, fsm->value);
    claim->version += !claim->decided;
    claim->decided = true;
    if (!ours && pttl == PTTL_NO_EXPIRY) {
        /* An outage just before counts too, so that emergency writes do not pause. */
        int64_t since = MIN(fsm->unusable_since, now);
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
        if (pttl < 0 || !stands(fsm, claim)) {
            return NEVER;
        }
        return now + MIN(pttl, fsm->ttl) + rng_between(&fsm->rng, 1, STANDBY_JITTER);
    }

    /* The margin covers clocks that run apart, and the way from a check to its write. */
    int64_t until = fsm->sent + fsm->ttl - fsm->ttl / 10;
    if (claim->step != CLAIM_TAKE || !stands(fsm, claim) || now >= until) {
        claim->ours_until = now + fsm->ttl;
        return AT_ONCE;
    }
    claim->version += !claim->held_until;
    claim->held_until = until;
    set_holder(claim, node_of(value));
    return fsm->sent + fsm->ttl / 3;
}

bool
lease_fsm_answer(struct lease_fsm *fsm, json_object *answer, int64_t now)
{
    if (fsm->sent == NEVER || !answer_fits(fsm, answer)) {
        return false;
    }
    lease_fsm_advance(fsm, now);

    size_t index = 0;
    DICT_FOR_EACH (entry, &fsm->claims) {
        struct lease_claim *claim = entry->value;
        if (claim->step != CLAIM_REST) {
            int64_t due = learn(fsm, claim, js_string(js_at(answer, index), ""),
                                js_int(js_at(answer, index + 1), "", 0), now);
            fsm->due = MIN(fsm->due, due);
            claim->step = CLAIM_REST;
            index += 2;
        }
    }
    fsm->sent = fsm->unusable_since = NEVER;
    lease_fsm_advance(fsm, now);
    return true;
}

void
lease_fsm_fail(struct lease_fsm *fsm, int64_t now)
{
    fsm->sent = NEVER;
    fsm->due = AT_ONCE;
    fsm->unusable_since = MIN(fsm->unusable_since, now);
    DICT_FOR_EACH (entry, &fsm->claims) {
        struct lease_claim *claim = entry->value;
        claim->step = CLAIM_REST;
        if (lease_fsm_in_emergency(fsm, now)) {
            set_holder(claim, NULL); /* Whoever it was has not renewed where we could see it. */
        }
    }
}

void
lease_fsm_rest(struct lease_fsm *fsm)
{
    fsm->sent = fsm->unusable_since = NEVER;
}

void
lease_fsm_notice(struct lease_fsm *fsm, const char *name)
{
    const struct lease_claim *claim = dict_get(&fsm->claims, name);
    if (claim && stands(fsm, claim)) {
        fsm->due = AT_ONCE;
    }
}

int64_t
lease_fsm_wake(const struct lease_fsm *fsm, bool connected, int64_t now)
{
    int64_t wake = connected && fsm->sent == NEVER ? fsm->due : NEVER;
    if (fsm->unusable_since != NEVER && !lease_fsm_in_emergency(fsm, now)) {
        wake = MIN(wake, fsm->unusable_since + fsm->ttl);
    }
    DICT_FOR_EACH (entry, &fsm->claims) {
        const struct lease_claim *claim = entry->value;
        if (claim->held_until) {
            wake = MIN(wake, claim->held_until);
        }
        if (claim->eternal_since != NEVER && !claim->stuck) {
            wake = MIN(wake, claim->eternal_since + fsm->ttl);
        }
    }
    return MAX(wake, now);
}

bool
lease_fsm_in_emergency(const struct lease_fsm *fsm, int64_t now)
{
    return fsm->unusable_since <= now - fsm->ttl;
}

const struct lease_claim *
lease_fsm_eternal(const struct lease_fsm *fsm)
{
    DICT_FOR_EACH (entry, &fsm->claims) {
        const struct lease_claim *claim = entry->value;
        if (claim->eternal_since != NEVER && claim->wanted) {
            return claim;
        }
    }
    return NULL;
}
