#include "agent/names/names.h"

#include <stdlib.h>

#include "agent/names/docket.h"
#include "k8s/util/text.h"

struct names {
    struct name_records *records;
    struct docket *docket;
};

struct name_client {
    struct names *names;
    struct name_client_spec spec;
    struct dict units;         /* struct name_unit */
    struct name_unit *current; /* The one that is being planned, or NULL. */
};

struct name_unit {
    struct name_client *client;
    char *key;
    struct dict stakes; /* struct name_stake, by inquiry_id(). */
};

/* One unit's part in one inquiry. */
struct name_stake {
    struct name_unit *unit;
    struct name_inquiry *inquiry;
    struct hook hook;
    bool in_force;
    bool asked; /* In this plan. */

    /* What the unit last heard. */
    enum name_answer answer;
    uint64_t message_hash;
    bool stuck;
};

struct names *
names_create(const struct job_context *context)
{
    struct names *names = xmalloc(sizeof *names);
    names->records = name_records_create(context);
    names->docket = docket_create(context, names->records);
    return names;
}

void
names_destroy(struct names *names)
{
    if (names) {
        docket_destroy(names->docket);
        name_records_destroy(names->records);
        free(names);
    }
}

void
names_reconfigure(struct names *names)
{
    docket_reconfigure(names->docket);
}

struct name_records *
names_records(const struct names *names)
{
    return names->records;
}

/* Returns true if it is news. */
static bool
stake_hear(struct name_stake *stake, const struct name_verdict *verdict)
{
    struct name_stake before = *stake;
    stake->answer = verdict->answer;
    stake->message_hash = hash_string(HASH_BASIS, verdict->message);
    stake->stuck = inquiry_is_stuck(stake->inquiry);
    return stake->answer != before.answer || stake->message_hash != before.message_hash;
}

static void
on_verdict(void *aux, const void *event UNUSED)
{
    struct name_stake *stake = aux;
    struct name_verdict verdict = inquiry_verdict(stake->inquiry);
    if (stake_hear(stake, &verdict)) {
        const struct name_client_spec *spec = &stake->unit->client->spec;
        spec->changed(spec->aux, stake->unit->key);
    }
}

static void
stake_destroy(void *value)
{
    struct name_stake *stake = value;
    hook_remove(&stake->hook);
    inquiry_leave(stake->inquiry, stake->in_force);
    free(stake);
}

static void
unit_destroy(void *value)
{
    struct name_unit *unit = value;
    if (unit) {
        dict_clear(&unit->stakes, stake_destroy);
        free(unit->key);
        free(unit);
    }
}

static struct name_stake *
take_stake(struct name_unit *unit, struct name_inquiry *known, const struct name_claim *claim)
{
    struct docket *docket = unit->client->names->docket;
    struct name_stake *stake = known ? dict_get(&unit->stakes, inquiry_id(known)) : NULL;
    if (!stake) {
        stake = xcalloc(1, sizeof *stake);
        stake->unit = unit;
        stake->inquiry = inquiry_join(docket, claim);
        stake->in_force = claim->in_force;
        hook_add(&stake->hook, inquiry_hooks(stake->inquiry), on_verdict, stake);
        dict_put(&unit->stakes, inquiry_id(stake->inquiry), stake);
    } else if (claim->in_force != stake->in_force && (claim->in_force || !stake->asked)) {
        inquiry_set_in_force(stake->inquiry, claim->in_force);
        stake->in_force = claim->in_force;
    }
    stake->asked = true;
    return stake;
}

static struct name_verdict
ask(void *aux, const struct name_claim *claim)
{
    struct name_client *client = aux;
    struct name_inquiry *inquiry = inquiry_find(client->names->docket, claim);
    if (client->current) {
        struct name_stake *stake = take_stake(client->current, inquiry, claim);
        struct name_verdict verdict = inquiry_verdict(stake->inquiry);
        stake_hear(stake, &verdict);
        return verdict;
    }
    return inquiry && !(claim->in_force && claim->purpose == NAME_FOR_INSTANCES)
               ? inquiry_verdict(inquiry)
               : docket_first_verdict(client->names->docket, claim);
}

struct name_client *
name_client_create(struct names *names, const struct name_client_spec *spec)
{
    struct name_client *client = xmalloc(sizeof *client);
    *client = (struct name_client){.names = names, .spec = *spec};
    if (spec->follows_records) {
        docket_follow(names->docket, 1);
    }
    return client;
}

void
name_client_destroy(struct name_client *client)
{
    if (client) {
        name_client_forget(client, NULL);
        if (client->spec.follows_records) {
            docket_follow(client->names->docket, -1);
        }
        free(client);
    }
}

struct name_guard
name_client_guard(struct name_client *client)
{
    return (struct name_guard){ask, client};
}

void
name_client_begin(struct name_client *client, const char *key)
{
    struct name_unit *unit = dict_get(&client->units, key);
    if (!unit) {
        unit = xmalloc(sizeof *unit);
        *unit = (struct name_unit){.client = client, .key = xstrdup(key)};
        dict_put(&client->units, key, unit);
    }
    client->current = unit;
}

void
name_client_end(struct name_client *client)
{
    struct name_unit *unit = STEAL(client->current);
    DICT_FOR_EACH (entry, &unit->stakes) {
        struct name_stake *stake = entry->value;
        if (stake->asked) {
            stake->asked = false;
        } else {
            stake_destroy(dict_remove(&unit->stakes, entry->key));
        }
    }
    if (!dict_count(&unit->stakes)) {
        name_client_forget(client, unit->key);
    }
}

void
name_client_forget(struct name_client *client, const char *key)
{
    if (key) {
        unit_destroy(dict_remove(&client->units, key));
    } else {
        dict_clear(&client->units, unit_destroy);
    }
}

bool
name_client_busy(const struct name_client *client)
{
    DICT_FOR_EACH (unit, &client->units) {
        DICT_FOR_EACH (entry, &((const struct name_unit *) unit->value)->stakes) {
            const struct name_stake *stake = entry->value;
            if (stake->answer == NAME_WAITING && !stake->stuck) {
                return true;
            }
        }
    }
    return false;
}
