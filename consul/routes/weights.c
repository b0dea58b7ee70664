#include "consul/routes/weights.h"

#include <assert.h>
#include <strings.h>

#include "k8s/util/text.h"

void
weights_add(struct shares *shares, struct destination to, int64_t weight)
{
    for (size_t i = 0; i < shares->count; i++) {
        if (strcasecmp(shares->items[i].to.service, to.service) == 0 &&
            str_eq(shares->items[i].to.subset, to.subset)) {
            shares->items[i].weight += weight;
            return;
        }
    }
    if (weight > 0) {
        assert(shares->count < WEIGHT_MAX_SHARES);
        shares->items[shares->count++] = (struct share){to, weight, 0};
    }
}

/* How far a share is below its exact due, in points times 'total'. */
static int64_t
shortfall(const struct share *share, int64_t total)
{
    return share->weight * WEIGHT_POINTS - share->points * total;
}

static struct share *
most_owed(struct shares *shares, int64_t total)
{
    struct share *best = &shares->items[0];
    for (size_t i = 1; i < shares->count; i++) {
        if (shortfall(&shares->items[i], total) > shortfall(best, total)) {
            best = &shares->items[i];
        }
    }
    return best;
}

static struct share *
largest(struct shares *shares)
{
    struct share *best = &shares->items[0];
    for (size_t i = 1; i < shares->count; i++) {
        if (shares->items[i].points > best->points) {
            best = &shares->items[i];
        }
    }
    return best;
}

void
weights_apportion(struct shares *shares)
{
    int64_t total = 0;
    for (size_t i = 0; i < shares->count; i++) {
        total += shares->items[i].weight;
    }
    if (!total) {
        return;
    }

    int left = WEIGHT_POINTS;
    for (size_t i = 0; i < shares->count; i++) {
        struct share *share = &shares->items[i];
        share->points = (int) (share->weight * WEIGHT_POINTS / total);
        share->points += !share->points;
        left -= share->points;
    }
    for (; left > 0; left--) {
        most_owed(shares, total)->points++;
    }

    /* The points that lifted tiny shares to one come from where they are missed least. */
    for (; left < 0; left++) {
        largest(shares)->points--;
    }
}
