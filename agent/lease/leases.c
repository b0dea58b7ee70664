/* Joins the state machine to Redis, the clock and the jobs.  Events only feed the state machine and
 * ask for a turn; run() alone sends ticks and calls the jobs, so a job is never called from within
 * its own call. */
#include "agent/lease/leases.h"

#include <stdlib.h>
#include <utlist.h>

#include "agent/lease/redis-client.h"
#include "agent/lease/script.h"
#include "agent/runtime/clock.h"
#include "agent/runtime/health.h"
#include "agent/runtime/timer.h"
#include "k8s/json/js.h"
#include "k8s/util/text.h"

#define SHUTDOWN_DEADLINE SECONDS(1)

struct lease {
    struct lease *prev, *next;
    struct leases *leases;
    struct lease_claim *claim;
    bool able;
    unsigned told_version;
    bool told_held;
    void (*changed)(void *aux);
    void *aux;
};

struct leases {
    const struct redis_settings *settings;
    struct component *component;
    struct redis_client *client; /* NULL if redis.url is empty. */
    struct lease_fsm fsm;
    struct timer turn;

    bool on_demand; /* Stay connected only while some lease is wanted. */
    bool paused;

    struct lease *users;
    struct lease *next_to_tell; /* Kept here since a callback may drop it. */
    struct hooks hooks;
    bool emergency;

    void (*stopped)(void *aux);
    void *stopped_aux;
    int64_t stop_by;
};

static void
run_soon(void *leases_)
{
    struct leases *leases = leases_;
    timer_set(&leases->turn, 0);
}

static void
tell(struct lease *lease)
{
    bool held = lease_held(lease);
    if (held != lease->told_held) {
        log_info("%s the lease %s", held ? "now holding" : "no longer holding", lease->claim->name);
    }
    lease->told_held = held;
    lease->told_version = lease->claim->version;
    lease->changed(lease->aux);
}

static void
tell_users(struct leases *leases, int64_t now)
{
    for (struct lease *lease = leases->users; lease; lease = leases->next_to_tell) {
        leases->next_to_tell = lease->next;
        if (lease->told_version != lease->claim->version) {
            tell(lease);
        }
    }
    if (leases->emergency != lease_fsm_in_emergency(&leases->fsm, now)) {
        leases->emergency = !leases->emergency;
        hooks_run(&leases->hooks, NULL);
    }
}

/* A lease that was dropped stays in the state machine until it has been released or has run out. */
static void
follow_demand(struct leases *leases)
{
    bool idle = leases->on_demand && !dict_count(&leases->fsm.claims);
    if (idle == leases->paused) {
        return;
    }
    leases->paused = idle;
    if (idle) {
        redis_client_pause(leases->client);
        lease_fsm_rest(&leases->fsm);
        component_set(leases->component, COMPONENT_IDLE,
                      "not connected, since no lease is wanted here");
    } else {
        redis_client_resume(leases->client);
        component_set(leases->component, COMPONENT_STARTING, "connecting");
    }
}

static void
run(void *leases_)
{
    struct leases *leases = leases_;
    struct lease_fsm *fsm = &leases->fsm;
    int64_t now = clock_now();

    if (leases->stopped && (lease_fsm_stopped(fsm, now) || now >= leases->stop_by)) {
        void (*stopped)(void *) = leases->stopped;
        leases->stopped = NULL;
        stopped(leases->stopped_aux);
        return;
    }

    lease_fsm_advance(fsm, now);
    follow_demand(leases);
    bool connected = leases->client && redis_client_is_up(leases->client);
    if (connected && lease_fsm_tick(fsm, now)) {
        AUTO_STRLIST struct strlist words = {0};
        lease_script_command(fsm, leases->settings->prefix, &words);
        redis_client_ask(leases->client, &words);
    }

    int64_t wake = lease_fsm_wake(fsm, connected, now);
    if (leases->stopped) {
        wake = MIN(wake, leases->stop_by);
    }
    if (wake != NEVER) {
        timer_set(&leases->turn, wake - now);
    }
    tell_users(leases, now);
}

static void
on_down(void *leases_, const char *why)
{
    struct leases *leases = leases_;
    lease_fsm_fail(&leases->fsm, clock_now());
    component_set(leases->component, COMPONENT_FAILING, "%s", why);
    run_soon(leases);
}

static void
on_heard(void *leases_, const char *name)
{
    struct leases *leases = leases_;
    lease_fsm_notice(&leases->fsm, name);
    run_soon(leases);
}

static bool
on_answered(void *leases_, json_object *reply)
{
    struct leases *leases = leases_;
    if (!lease_fsm_answer(&leases->fsm, reply, clock_now())) {
        return false;
    }

    const struct lease_claim *eternal = lease_fsm_eternal(&leases->fsm);
    if (eternal) {
        AUTO_FREE char *key = lease_script_key(leases->settings->prefix, eternal->name);
        component_set(leases->component, COMPONENT_FAILING,
                      "the key %s has no expiry, so nobody can gain that lease; delete the key",
                      key);
    } else {
        component_set(leases->component, COMPONENT_OK, "%s", redis_client_peer(leases->client));
    }
    run_soon(leases);
    return true;
}

struct leases *
leases_create(struct ev_loop *loop, const struct settings *all, struct health *health, char **error)
{
    struct leases *leases = xcalloc(1, sizeof *leases);
    const struct redis_settings *settings = leases->settings = &all->redis;
    lease_fsm_init(&leases->fsm, all->node_name, settings->lease_ttl, clock_rng());
    timer_init(&leases->turn, loop, run, leases);

    if (*settings->url) {
        AUTO_FREE char *channel = lease_script_channel(settings->prefix);
        struct redis_client_spec spec = {
            .channel = channel,
            .up = run_soon,
            .down = on_down,
            .heard = on_heard,
            .answered = on_answered,
            .aux = leases,
        };
        leases->client = redis_client_create(loop, settings, &spec, error);
        if (!leases->client) {
            leases_destroy(leases);
            return NULL;
        }
    }

    leases->component = health_add(health, "redis");
    if (!leases->client) {
        component_set(leases->component, COMPONENT_OFF, "no redis.url, so leased jobs are off");
    }
    leases->on_demand = leases->client && all->role == AGENT_ROLE_NODE;
    follow_demand(leases);
    return leases;
}

void
leases_destroy(struct leases *leases)
{
    if (leases) {
        redis_client_destroy(leases->client);
        timer_stop(&leases->turn);
        lease_fsm_destroy(&leases->fsm);
        free(leases);
    }
}

bool
leases_enabled(const struct leases *leases)
{
    return leases->client != NULL;
}

bool
leases_in_emergency(const struct leases *leases)
{
    return leases->emergency;
}

struct hooks *
leases_hooks(struct leases *leases)
{
    return &leases->hooks;
}

void
leases_shut_down(struct leases *leases, void (*done)(void *aux), void *aux)
{
    leases->stopped = done;
    leases->stopped_aux = aux;
    leases->stop_by = clock_now() + SHUTDOWN_DEADLINE;
    lease_fsm_stop(&leases->fsm);
    run_soon(leases);
}

json_object *
leases_to_json(const struct leases *leases)
{
    AUTO_STRLIST struct strlist names = {0};
    dict_keys(&leases->fsm.claims, &names);

    json_object *array = json_object_new_array();
    for (size_t i = 0; i < names.count; i++) {
        const struct lease_claim *claim = dict_get(&leases->fsm.claims, names.items[i]);
        if (claim->wanted) {
            json_object *item = js_append_object(array);
            js_set_string(item, "name", claim->name);
            js_set_string(item, "holder", str_or(claim->holder, ""));
            js_set_bool(item, "held", lease_claim_held(claim, clock_now()));
            js_set_bool(item, "candidate", claim->able);
        }
    }
    return array;
}

struct lease *
lease_want(struct leases *leases, const char *name, void (*changed)(void *aux), void *aux)
{
    struct lease *lease = xmalloc(sizeof *lease);
    *lease = (struct lease){.leases = leases, .able = true, .changed = changed, .aux = aux};
    lease->claim = lease_fsm_want(&leases->fsm, name);
    DL_APPEND(leases->users, lease);
    run_soon(leases);
    return lease;
}

void
lease_drop(struct lease *lease)
{
    if (!lease) {
        return;
    }
    struct leases *leases = lease->leases;
    if (lease->told_held) {
        log_info("no longer holding the lease %s", lease->claim->name);
    }
    if (leases->next_to_tell == lease) {
        leases->next_to_tell = lease->next;
    }
    DL_DELETE(leases->users, lease);
    lease_fsm_drop(&leases->fsm, lease->claim, lease->able);
    run_soon(leases);
    free(lease);
}

void
lease_set_able(struct lease *lease, bool able)
{
    if (lease->able != able) {
        lease->able = able;
        lease_fsm_set_able(&lease->leases->fsm, lease->claim, able);
        run_soon(lease->leases);
    }
}

bool
lease_held(const struct lease *lease)
{
    return lease && lease->able && lease_claim_held(lease->claim, clock_now());
}

bool
lease_is_stuck(const struct lease *lease)
{
    return lease && lease->claim->stuck;
}

const char *
lease_holder(const struct lease *lease)
{
    return lease ? lease->claim->holder : NULL;
}

bool
lease_decided(const struct lease *lease)
{
    return lease && lease->claim->decided;
}
