/* Whether this node should hold a job's lease, as a state machine with no clock.
 *
 * A node stands only while it could do the work: its settings are whole, it is in no dry run, and
 * its servers answer.  One that is at work gets a lease's TTL of grace for an outage.  One whose
 * servers answer but that has been unable to work for a TTL, as when it has lost its rights, leaves
 * the lease to the others for a while, and then tries again. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define FITNESS_STAND_BACK_TTLS 3

/* All zeroes is the start. */
struct fitness {
    char *trouble; /* What keeps the job from working now, or NULL. */
    int64_t since; /* When it began to have trouble, or to have none. */
    bool working;

    char *failure; /* The trouble for which it last stood back, until that seems to be over. */
    int64_t stand_back_until;

    bool away;                /* A server was, when last judged... */
    int64_t away_since;       /* ...from this time on. */
    int64_t recovering_until; /* Trouble before this may be that of a server that is starting. */
};

struct fitness_input {
    int64_t now, ttl;
    bool dry_run;
    bool profiles_unknown;
    int64_t kube_outage, consul_outage; /* How long each has lasted, or 0. */
    bool working;                       /* It holds the lease, or acts in an emergency. */
    bool taken;                         /* Another node holds it. */
};

/* 'trouble' is NULL while the job can work. */
void fitness_report(struct fitness *, const char *trouble, int64_t now);

/* Returns why the node should not hold the lease, valid until the next call; or NULL. */
const char *fitness_judge(struct fitness *, const struct fitness_input *);

void fitness_clear(struct fitness *);
