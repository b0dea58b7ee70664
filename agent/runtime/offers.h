/* What a worker was last given to do, for a job that compares everything in rounds.
 *
 * Each round offers every key that differs, with a hash of the difference, and submits it only if
 * that is new.  So a write that keeps failing keeps its backoff, however many rounds pass. */
#pragma once

#include <stdint.h>

#include "k8s/util/dict.h"

/* All zeroes is empty. */
struct offers {
    struct dict by_key;
    unsigned round;
};

/* Returns true if the key was last offered with another hash, which is never 0. */
bool offers_renew(struct offers *, const char *key, uint64_t diff_hash);

/* Carries the key's last offer through this round. */
void offers_keep(struct offers *, const char *key);

/* Makes the key's next offer count as new. */
void offers_forget(struct offers *, const char *key);

/* Drops the keys that this round has not mentioned, and tells 'lapsed', if set, of each. */
void offers_end_round(struct offers *, void (*lapsed)(void *aux, const char *key), void *aux);

void offers_clear(struct offers *);
