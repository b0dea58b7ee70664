/* Joins the state machine to Redis, the clock and the jobs.  Events only feed the machine and ask
 * for a turn; run() alone sends ticks and calls the jobs, so a job is never called from within its
 * own call. */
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
    struct claim *claim;
    bool able;
    unsigned told_version;
    bool told_held;
    void (*changed)(void *aux);
    void *aux;
};

struct leases {
    const struct redis_settings *settings;
    struct component *component;
    struct link *link; /* NULL if redis.url is empty. */
    struct machine machine;
    struct timer turn;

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
    if (leases->emergency != machine_in_emergency(&leases->machine, now)) {
        leases->emergency = !leases->emergency;
        hooks_run(&leases->hooks, NULL);
    }
}

static void
run(void *leases_)
{
    struct leases *leases = leases_;
    struct machine *machine = &leases->machine;
    int64_t now = clock_now();

    if (leases->stopped && (machine_stopped(machine, now) || now >= leases->stop_by)) {
        void (*stopped)(void *) = leases->stopped;
        leases->stopped = NULL;
        stopped(leases->stopped_aux);
        return;
    }

    machine_advance(machine, now);
    bool connected = leases->link && link_is_up(leases->link);
    if (connected && machine_tick(machine, now)) {
        AUTO_STRLIST struct strlist words = {0};
        script_command(machine, leases->settings->prefix, &words);
        link_ask(leases->link, &words);
    }

    int64_t wake = machine_wake(machine, connected, now);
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
    machine_fail(&leases->machine, clock_now());
    component_set(leases->component, COMPONENT_FAILING, "%s", why);
    run_soon(leases);
}

static void
on_heard(void *leases_, const char *name)
{
    struct leases *leases = leases_;
    machine_notice(&leases->machine, name);
    run_soon(leases);
}

static bool
on_answered(void *leases_, json_object *reply)
{
    struct leases *leases = leases_;
    if (!machine_answer(&leases->machine, reply, clock_now())) {
        return false;
    }

    const struct claim *eternal = machine_eternal(&leases->machine);
    if (eternal) {
        AUTO_FREE char *key = script_key(leases->settings->prefix, eternal->name);
        component_set(leases->component, COMPONENT_FAILING,
                      "the key %s has no expiry, so nobody can gain that lease; delete the key",
                      key);
    } else {
        component_set(leases->component, COMPONENT_OK, "%s", link_peer(leases->link));
    }
    run_soon(leases);
    return true;
}

struct leases *
leases_create(struct agent *agent, char **error)
{
    struct leases *leases = xcalloc(1, sizeof *leases);
    const struct redis_settings *settings = leases->settings = &agent->settings->redis;
    machine_init(&leases->machine, agent->settings->node_name, settings->lease_ttl, clock_rng());
    timer_init(&leases->turn, agent->loop, run, leases);

    if (*settings->url) {
        AUTO_FREE char *channel = script_channel(settings->prefix);
        struct link_spec spec = {
            .channel = channel,
            .up = run_soon,
            .down = on_down,
            .heard = on_heard,
            .answered = on_answered,
            .aux = leases,
        };
        leases->link = link_create(agent->loop, settings, &spec, error);
        if (!leases->link) {
            leases_destroy(leases);
            return NULL;
        }
    }

    leases->component = health_add(agent->health, "redis");
    if (!leases->link) {
        component_set(leases->component, COMPONENT_OFF, "no redis.url, so leased jobs are off");
    }
    return leases;
}

void
leases_destroy(struct leases *leases)
{
    if (leases) {
        link_destroy(leases->link);
        timer_stop(&leases->turn);
        machine_destroy(&leases->machine);
        free(leases);
    }
}

bool
leases_enabled(const struct leases *leases)
{
    return leases->link != NULL;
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
    machine_stop(&leases->machine);
    run_soon(leases);
}

json_object *
leases_to_json(const struct leases *leases)
{
    AUTO_STRLIST struct strlist names = {0};
    dict_keys(&leases->machine.claims, &names);

    json_object *array = json_object_new_array();
    for (size_t i = 0; i < names.count; i++) {
        const struct claim *claim = dict_get(&leases->machine.claims, names.items[i]);
        if (claim->wanted) {
            json_object *item = js_append_object(array);
            js_set_string(item, "name", claim->name);
            js_set_string(item, "holder", str_or(claim->holder, ""));
            js_set_bool(item, "held", claim_held(claim, clock_now()));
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
    lease->claim = machine_want(&leases->machine, name);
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
    machine_drop(&leases->machine, lease->claim, lease->able);
    run_soon(leases);
    free(lease);
}

void
lease_set_able(struct lease *lease, bool able)
{
    if (lease->able != able) {
        lease->able = able;
        machine_set_able(&lease->leases->machine, lease->claim, able);
        run_soon(lease->leases);
    }
}

bool
lease_held(const struct lease *lease)
{
    return lease && lease->able && claim_held(lease->claim, clock_now());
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
