#include "agent/runtime/offers.h"

#include <stdlib.h>

#include "k8s/util/mem.h"

struct offer {
    uint64_t diff_hash;
    unsigned round;
};

bool
offers_renew(struct offers *offers, const char *key, uint64_t diff_hash)
{
    struct offer *offer = dict_get(&offers->by_key, key);
    if (!offer) {
        offer = xcalloc(1, sizeof *offer);
        dict_put(&offers->by_key, key, offer);
    }
    bool is_new = offer->diff_hash != diff_hash;
    *offer = (struct offer){diff_hash, offers->round};
    return is_new;
}

void
offers_keep(struct offers *offers, const char *key)
{
    struct offer *offer = dict_get(&offers->by_key, key);
    if (offer) {
        offer->round = offers->round;
    }
}

void
offers_forget(struct offers *offers, const char *key)
{
    struct offer *offer = dict_get(&offers->by_key, key);
    if (offer) {
        offer->diff_hash = 0;
    }
}

void
offers_end_round(struct offers *offers, void (*lapsed)(void *aux, const char *key), void *aux)
{
    DICT_FOR_EACH (offer, &offers->by_key) {
        if (((const struct offer *) offer->value)->round != offers->round) {
            if (lapsed) {
                lapsed(aux, offer->key);
            }
            free(dict_remove(&offers->by_key, offer->key));
        }
    }
    offers->round++;
}

void
offers_clear(struct offers *offers)
{
    dict_clear(&offers->by_key, free);
}
