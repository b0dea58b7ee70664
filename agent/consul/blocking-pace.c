#include "agent/consul/blocking-pace.h"

#include "k8s/util/mem.h"
#include "k8s/util/scalar.h"

#define COST_OF_REPLY 20 /* In ms, like the debt. */
#define BYTES_PER_MS 500
#define FREE_DEBT SECONDS(1)
#define LONGEST_REST SECONDS(3)
#define MOST_DEBT (FREE_DEBT + LONGEST_REST)
#define QUICK_REPEATS 2
#define HURRY 20 /* Times as fast. */

int64_t
blocking_pace_rest(struct blocking_pace *pace, size_t length, bool changed, int64_t now)
{
    int64_t cost = COST_OF_REPLY + (int64_t) (length / BYTES_PER_MS);
    int64_t owed = MAX(pace->paid_at - now, 0);
    int64_t debt = MIN(owed + MAX(cost, pace->least_cost), MOST_DEBT);
    pace->surcharge = debt - MIN(owed + cost, MOST_DEBT);
    pace->hurried_at = now + cost / HURRY;
    pace->paid_at = now + debt;

    if (!changed && pace->repeats < QUICK_REPEATS) {
        pace->repeats++;
        return 0;
    }
    pace->repeats = 0;
    return MAX(debt - FREE_DEBT, 0);
}

int64_t
blocking_pace_hurry(struct blocking_pace *pace, int64_t now)
{
    pace->paid_at -= pace->surcharge;
    pace->surcharge = 0;
    return MAX(pace->hurried_at - now, 0);
}
