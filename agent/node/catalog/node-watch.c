#include "agent/node/catalog/node-watch.h"

#include <stdlib.h>

#include "agent/consul/blocking.h"
#include "agent/runtime/clock.h"
#include "agent/runtime/timer.h"
#include "consul/api/outcome.h"
#include "k8s/json/js.h"
#include "k8s/json/stream.h"

#define MAX_REPLY ((size_t) 128 << 20)
#define ASK_TIMEOUT SECONDS(5)
#define ROUND_INTERVAL SECONDS(8)
#define TROUBLED_INTERVAL SECONDS(2)

/* Every node asks, so in a rollout the replies would take a quarter of Consul's CPU.  Only a gate
 * needs them sooner, and it hurries them. */
#define LEAST_REPLY_COST 300

#define AWAY "Consul's servers do not answer this node: "

/* Why the catalog shows no such node. */
enum absence {
    ABSENCE_UNEXPLAINED,
    ABSENCE_REAL,
    ABSENCE_FORBIDDEN,
};

struct node_watch {
    const struct job_context *context;
    void (*changed)(void *aux);
    void *aux;
    struct hook consul_hook;

    char *name;
    struct node_copy *copy;                   /* NULL while there is no name. */
    struct blocking_query *checks, *services; /* The same, and while the client is not ready. */
    enum absence absence;

    /* The small questions, asked in rounds. */
    struct timer round;
    struct rng rng;
    struct calls asking_leader, asking_node, asking_right;
    char *right_ns, *right_name; /* What 'asking_right' is about. */
    bool leaderless;
    char *leader_error;

    enum reason reason;
    char *message;
};

static bool
is_current(const struct node_watch *watch)
{
    return blocking_query_is_current(watch->checks) && blocking_query_is_current(watch->services);
}

static bool
is_absent(const struct node_watch *watch)
{
    return is_current(watch) && !node_copy_checks(watch->copy, "").has_own;
}

static const struct blocking_query *
failing_query(const struct node_watch *watch)
{
    return !watch->checks                          ? NULL
           : blocking_query_error(watch->checks)   ? watch->checks
           : blocking_query_error(watch->services) ? watch->services
                                                   : NULL;
}

static enum reason
find_obstacle(const struct node_watch *watch, struct text *why)
{
    const struct consul_client *consul = watch->context->consul;
    const struct blocking_query *failing = failing_query(watch);
    if (consul_client_awaits_servers(consul)) {
        text_format(why, AWAY "%s", consul_client_error(consul));
        return REASON_CONSUL_SERVERS_AWAY;
    } else if (!consul_client_ready(consul)) {
        text_puts(why, "meshlet cannot use this node's Consul agent");
        return consul_client_error(consul) ? REASON_CONSUL_AGENT_AWAY : REASON_NONE;
    } else if (watch->leaderless) {
        text_puts(why, "Consul's servers have no leader");
        return REASON_NO_CONSUL_LEADER;
    } else if (watch->leader_error) {
        text_format(why, AWAY "%s", watch->leader_error);
        return REASON_CONSUL_SERVERS_AWAY;
    } else if (!watch->name) {
        text_puts(why,
                  "the Consul token lacks agent:read, which tells Consul's name for this node");
        return REASON_CATALOG_FORBIDDEN;
    } else if (failing ? blocking_query_outcome(failing) == OUTCOME_FORBIDDEN
                       : is_absent(watch) && watch->absence == ABSENCE_FORBIDDEN) {
        text_format(why, "the Consul token lacks node:read on %s", watch->name);
        return REASON_CATALOG_FORBIDDEN;
    } else if (failing) {
        text_format(why, AWAY "%s", blocking_query_error(failing));
        return REASON_CONSUL_SERVERS_AWAY;
    } else if (is_absent(watch)) {
        text_format(why, "Consul's servers have no node %s, so clients find none of its pods",
                    watch->name);
        return watch->absence == ABSENCE_REAL ? REASON_CONSUL_NODE_FAILED : REASON_NONE;
    } else if (is_current(watch) && !node_copy_checks(watch->copy, "").own_passing) {
        text_format(why,
                    "serfHealth of node %s is critical: Consul's servers hear no gossip from it, "
                    "so clients find none of its pods",
                    watch->name);
        return REASON_CONSUL_NODE_FAILED;
    }
    return REASON_NONE;
}

static void
publish(struct node_watch *watch)
{
    AUTO_TEXT struct text why = {0};
    enum reason reason = find_obstacle(watch, &why);

    /* Retries fail in varying words, and each new message costs every gated pod a write. */
    if (reason != REASON_CONSUL_SERVERS_AWAY || reason != watch->reason) {
        xreplace(&watch->message, text_steal(&why));
    }
    watch->reason = reason;
    watch->changed(watch->aux);
}

/* Past the writes, which hold their connections for long while there is no leader. */
static void
ask(struct node_watch *watch, struct calls *calls, const char *path, const char *consul_ns,
    consul_done_fn *done)
{
    struct consul_request request = {.path = path,
                                     .ns = consul_ns,
                                     .timeout = ASK_TIMEOUT,
                                     .max_body = MAX_REPLY,
                                     .blocking = true};
    if (!calls_busy(calls)) {
        consul_send(watch->context->consul, calls, &request, done, watch);
    }
}

static void
refresh(struct node_watch *watch)
{
    if (watch->checks) {
        blocking_query_refresh(watch->checks);
        blocking_query_refresh(watch->services);
    }
}

static void
on_leader(void *aux, const struct http_reply *reply, const char *error)
{
    struct node_watch *watch = aux;
    if (!reply->status && !reply->timed_out) {
        return; /* The agent itself is not there, which is the client's news. */
    }
    bool had_trouble = watch->leaderless || watch->leader_error;
    AUTO_JSON json_object *leader = error ? NULL : js_parse(reply->body, reply->length, NULL);
    watch->leaderless = !error && str_empty(js_string(leader, ""));

    /* A proxy in front of the agent may not let this question through. */
    bool away = error && (!reply->status || reply->status >= 500);
    xreplace(&watch->leader_error, away ? xstrdup(reply->status ? error : "timed out") : NULL);
    if (watch->leaderless || away) {
        timer_within(&watch->round, TROUBLED_INTERVAL);
    } else if (had_trouble && watch->checks) {
        refresh(watch); /* The queries may be held on a connection that is dead. */
        blocking_query_retry(watch->checks);
        blocking_query_retry(watch->services);
    }
    publish(watch);
}

struct member_search {
    const char *name;
    bool found;
};

static void
on_member(void *aux, const struct json_stream_item *item)
{
    struct member_search *search = aux;
    AUTO_JSON json_object *member = json_stream_item_parse(item);
    search->found |= js_is(member, "Name", search->name);
}

/* An agent is always one of its own members, unless the token may not see it. */
static void
on_members(void *aux, const struct http_reply *reply, const char *error)
{
    struct node_watch *watch = aux;
    struct member_search search = {.name = watch->name};
    if (!error && json_stream_all(reply->body, reply->length, on_member, &search)) {
        if (search.found) {
            refresh(watch); /* A right that is granted wakes no query. */
        }
        watch->absence = search.found ? ABSENCE_REAL : ABSENCE_FORBIDDEN;
        publish(watch);
    }
}

static void ask_right(struct node_watch *);

static void
on_right(void *aux, const struct http_reply *reply, const char *error)
{
    struct node_watch *watch = aux;
    enum outcome outcome = consul_outcome(reply->status, error);
    if (outcome != OUTCOME_RETRY) {
        node_copy_settle(watch->copy, watch->right_ns, watch->right_name,
                         outcome != OUTCOME_FORBIDDEN);
        ask_right(watch);
        publish(watch);
    }
}

/* Unlike the catalog, a name's service-defaults are refused aloud to a token that may not read
 * the name, whether they exist or not. */
static void
ask_right(struct node_watch *watch)
{
    const struct dict_entry *first = dict_first(node_copy_vanished(watch->copy));
    if (first && !calls_busy(&watch->asking_right)) {
        const struct instance *instance = first->value;
        xreplace(&watch->right_ns, xstrdup_or_null(instance->definition->consul_ns));
        xreplace(&watch->right_name, xstrdup(str_or(instance->definition->name, "")));
        AUTO_TEXT struct text path = {0};
        text_puts(&path, "/v1/config/service-defaults/");
        text_put_url(&path, watch->right_name);
        text_puts(&path, "?stale");
        ask(watch, &watch->asking_right, path.data, watch->right_ns, on_right);
    }
}

static const char *
take_checks(void *aux, const char *body, size_t length, bool changed)
{
    struct node_watch *watch = aux;
    return !changed || node_copy_take_checks(watch->copy, body, length)
               ? NULL
               : "the reply is not a list of checks";
}

static const char *
take_services(void *aux, const char *body, size_t length, bool changed)
{
    struct node_watch *watch = aux;
    bool acls = consul_client_token_hash(watch->context->consul) != NULL;
    return !changed || node_copy_take_services(watch->copy, body, length, acls)
               ? NULL
               : "the reply is not a node's list of services";
}

static void
on_answer(void *aux)
{
    struct node_watch *watch = aux;
    if (is_current(watch) && !is_absent(watch)) {
        watch->absence = ABSENCE_UNEXPLAINED;
    } else if (is_absent(watch) && watch->absence == ABSENCE_UNEXPLAINED) {
        ask(watch, &watch->asking_node, "/v1/agent/members", NULL, on_members);
    }
    ask_right(watch);
    publish(watch);
}

static struct blocking_query *
follow(struct node_watch *watch, const char *prefix,
       const char *(*take)(void *, const char *, size_t, bool) )
{
    AUTO_TEXT struct text path = {0};
    text_puts(&path, prefix);
    text_put_url(&path, watch->name);
    struct blocking_spec spec = {
        .path = path.data,
        .ns = watch->context->settings->sync.namespaces ? "*" : NULL,
        .max_body = MAX_REPLY,
        .stale = true,
        .least_cost = LEAST_REPLY_COST,
        .take = take,
        .state_changed = on_answer,
        .aux = watch,
    };
    return blocking_query_create(watch->context->loop, watch->context->consul, &spec);
}

static void
start_following(struct node_watch *watch, const char *name)
{
    if (!str_eq(name, watch->name)) {
        xreplace(&watch->name, xstrdup(name));
        node_copy_destroy(watch->copy);
        watch->copy = node_copy_create(watch->context->settings->sync.namespaces);
    }
    watch->checks = follow(watch, "/v1/health/node/", take_checks);
    watch->services = follow(watch, "/v1/catalog/node-services/", take_services);
}

static void
on_agent_check(void *name, const struct json_stream_item *item)
{
    if (!*(char **) name) {
        AUTO_JSON json_object *check = json_stream_item_parse(item);
        *(char **) name = xstrdup_or_null(str_or(js_string(check, "Node"), NULL));
    }
}

/* Without agent:read, any check on the agent tells the node's name. */
static void
on_agent_checks(void *aux, const struct http_reply *reply, const char *error)
{
    struct node_watch *watch = aux;
    AUTO_FREE char *name = NULL;
    if (!error && json_stream_all(reply->body, reply->length, on_agent_check, &name) && name) {
        start_following(watch, name);
        publish(watch);
    }
}

static void
run_round(void *aux)
{
    struct node_watch *watch = aux;
    timer_set(&watch->round, rng_between(&watch->rng, ROUND_INTERVAL * 3 / 4, ROUND_INTERVAL));
    ask(watch, &watch->asking_leader, "/v1/status/leader", NULL, on_leader);
    if (!watch->checks) {
        ask(watch, &watch->asking_node, "/v1/agent/checks",
            watch->context->settings->sync.namespaces ? "*" : NULL, on_agent_checks);
        return;
    }
    if (is_absent(watch)) {
        ask(watch, &watch->asking_node, "/v1/agent/members", NULL, on_members);
    }
    ask_right(watch);
}

static void
stop(struct node_watch *watch)
{
    timer_stop(&watch->round);
    calls_cancel(&watch->asking_leader);
    calls_cancel(&watch->asking_node);
    calls_cancel(&watch->asking_right);
    blocking_query_destroy(STEAL(watch->checks));
    blocking_query_destroy(STEAL(watch->services));
    watch->absence = ABSENCE_UNEXPLAINED;
}

/* Consul may have restarted, or our token may be another. */
static void
on_consul(void *aux, const void *event UNUSED)
{
    struct node_watch *watch = aux;
    const struct consul_client *consul = watch->context->consul;
    stop(watch);
    if (consul_client_ready(consul)) {
        const char *name = str_or(consul_client_node_name(consul), watch->name);
        if (name) {
            start_following(watch, name);
        }
        timer_set(&watch->round, 0);
    } else {
        watch->leaderless = false;
        xreplace(&watch->leader_error, NULL);
    }
    publish(watch);
}

struct node_watch *
node_watch_create(const struct job_context *context, void (*changed)(void *aux), void *aux)
{
    struct node_watch *watch = xmalloc(sizeof *watch);
    *watch =
        (struct node_watch){.context = context, .changed = changed, .aux = aux, .rng = clock_rng()};
    timer_init(&watch->round, context->loop, run_round, watch);
    hook_add(&watch->consul_hook, consul_client_hooks(context->consul), on_consul, watch);
    return watch;
}

void
node_watch_destroy(struct node_watch *watch)
{
    stop(watch);
    hook_remove(&watch->consul_hook);
    node_copy_destroy(watch->copy);
    free(watch->name);
    free(watch->right_ns);
    free(watch->right_name);
    free(watch->leader_error);
    free(watch->message);
    free(watch);
}

const char *
node_watch_name(const struct node_watch *watch)
{
    return watch->name;
}

const struct node_copy *
node_watch_copy(const struct node_watch *watch)
{
    return is_current(watch) && !is_absent(watch) ? watch->copy : NULL;
}

int64_t
node_watch_listed_at(const struct node_watch *watch)
{
    return blocking_query_known_at(watch->services);
}

struct obstacle
node_watch_obstacle(const struct node_watch *watch)
{
    return (struct obstacle){watch->reason, watch->reason ? watch->message : NULL};
}

void
node_watch_forget(struct node_watch *watch, const char *id)
{
    node_copy_forget(watch->copy, id);
    watch->changed(watch->aux);
}

void
node_watch_hurry(struct node_watch *watch)
{
    if (watch->checks) {
        blocking_query_hurry(watch->checks);
        blocking_query_hurry(watch->services);
    }
}

void
node_watch_doubt(struct node_watch *watch)
{
    if (timer_is_set(&watch->round)) {
        timer_set(&watch->round, 0);
    }
    if (!watch->reason || watch->reason == REASON_CONSUL_NODE_FAILED) {
        refresh(watch);
    }
}
