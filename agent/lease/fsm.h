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

/* Our standing in one lease.  Only the machine changes it. */
struct claim {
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

struct machine {
    char *value; /* What we store in keys: NODE/RANDOM. */
    int64_t ttl;
    struct rng rng;
    struct dict claims; /* By name. */

    int64_t due;            /* The next tick. */
    int64_t sent;           /* When the tick under way left, or NEVER. */
    int64_t unusable_since; /* Or NEVER. */
    bool stopping;
};

void machine_init(struct machine *, const char *node, int64_t ttl, struct rng);
void machine_destroy(struct machine *);

/* Adds a user, who starts able.  The claim is valid until that user's machine_drop(). */
struct claim *machine_want(struct machine *, const char *name);

/* Call only when a user's ability changes. */
void machine_set_able(struct machine *, struct claim *, bool able);
void machine_drop(struct machine *, struct claim *, bool was_able);

/* Gives up every lease for good.  It has stopped once no key can have our value. */
void machine_stop(struct machine *);
bool machine_stopped(const struct machine *, int64_t now);

/* Ends what has run out by 'now'. */
void machine_advance(struct machine *, int64_t now);

/* If a tick is due, starts it: sets each claim's step, and returns true. */
bool machine_tick(struct machine *, int64_t now);

/* Ends the tick with Redis's answer: for each claim that took part, in order, the key's value (""
 * if there is no key) and its PTTL.  Returns false, having changed nothing, for any other shape. */
bool machine_answer(struct machine *, json_object *answer, int64_t now);

/* Redis cannot be used, and any tick under way is lost.  Leases stand until they run out. */
void machine_fail(struct machine *, int64_t now);

/* Someone has published the release of this lease. */
void machine_notice(struct machine *, const char *name);

/* When something next happens by time alone, or NEVER. */
int64_t machine_wake(const struct machine *, bool connected, int64_t now);

/* True once Redis has failed for a whole TTL. */
bool machine_in_emergency(const struct machine *, int64_t now);

/* A wanted lease whose key has no expiry, or NULL. */
const struct claim *machine_eternal(const struct machine *);

bool claim_held(const struct claim *, int64_t now);
