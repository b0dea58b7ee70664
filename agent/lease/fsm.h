/* What this node believes about its leases, as a state machine: times and answers go in, and the
 * next round trip to Redis comes out.  It has no socket and reads no clock.
 *
 * One round trip, a "tick", serves every lease, and only one is under way at a time.  A lease
 * counts as ours from when the request was *sent*, so however late the answer comes, our belief
 * ends before Redis's key does. */
#pragma once

#include <json-c/json.h>

#include "k8s/util/backoff.h"
#include "k8s/util/dict.h"
#include "k8s/util/scalar.h"

enum claim_step {
    CLAIM_REST,    /* Not part of the tick. */
    CLAIM_TAKE,    /* Acquire it if free, renew it if ours. */
    CLAIM_RELEASE, /* Delete it if ours, and tell the standbys. */
    CLAIM_LOOK,    /* Only ask who has it. */
};

/* Our standing in one lease.  Only the state machine changes it. */
struct lease_claim {
    char *name;
    char *holder;     /* A node's name, or NULL. */
    bool decided;     /* Redis has answered about it. */
    bool stuck;       /* It has been eternal for a whole TTL. */
    unsigned version; /* Grows with each change to the three above, or to our holding it. */

    /* Since when another's key has had no expiry, so that nobody will ever gain it; or NEVER. */
    int64_t eternal_since;

    int wanted;           /* By how many users. */
    int able;             /* How many of them can do the work. */
    int64_t held_until;   /* Or 0. */
    int64_t ours_until;   /* Until then the key may have our value, told or not. */
    enum claim_step step; /* In the tick under way. */
};

struct lease_fsm {
    char *value; /* What we store in keys: NODE/RANDOM. */
    int64_t ttl;
    struct rng rng;
    struct dict claims; /* By name. */

    int64_t due;            /* The next tick. */
    int64_t sent;           /* When the tick under way left, or NEVER. */
    int64_t unusable_since; /* Or NEVER. */
    bool stopping;
};

void lease_fsm_init(struct lease_fsm *, const char *node, int64_t ttl, struct rng);
void lease_fsm_destroy(struct lease_fsm *);

/* Adds a user, who starts able.  The claim is valid until that user's lease_fsm_drop(). */
struct lease_claim *lease_fsm_want(struct lease_fsm *, const char *name);

/* Call only when a user's ability changes. */
void lease_fsm_set_able(struct lease_fsm *, struct lease_claim *, bool able);
void lease_fsm_drop(struct lease_fsm *, struct lease_claim *, bool was_able);

/* Gives up every lease for good.  It has stopped once no key can have our value. */
void lease_fsm_stop(struct lease_fsm *);
bool lease_fsm_stopped(const struct lease_fsm *, int64_t now);

/* Ends what has run out by 'now'. */
void lease_fsm_advance(struct lease_fsm *, int64_t now);

/* If a tick is due, starts it: sets each claim's step, and returns true. */
bool lease_fsm_tick(struct lease_fsm *, int64_t now);

/* Ends the tick with Redis's answer: for each claim that took part, in order, the key's value (""
 * if there is no key) and its PTTL.  Returns false, having changed nothing, for any other shape. */
bool lease_fsm_answer(struct lease_fsm *, json_object *answer, int64_t now);

/* Redis cannot be used, and any tick under way is lost.  Leases stand until they run out. */
void lease_fsm_fail(struct lease_fsm *, int64_t now);

/* With no lease left, the connection has been closed: nothing is known of Redis any more. */
void lease_fsm_rest(struct lease_fsm *);

/* Someone has published the release of this lease. */
void lease_fsm_notice(struct lease_fsm *, const char *name);

/* When something next happens by time alone, or NEVER. */
int64_t lease_fsm_wake(const struct lease_fsm *, bool connected, int64_t now);

/* True once Redis has failed for a whole TTL. */
bool lease_fsm_in_emergency(const struct lease_fsm *, int64_t now);

/* A wanted lease whose key has no expiry, or NULL. */
const struct lease_claim *lease_fsm_eternal(const struct lease_fsm *);

bool lease_claim_held(const struct lease_claim *, int64_t now);
