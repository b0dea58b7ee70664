#include "consul/sync/agent-call.h"

#include <stdlib.h>

#include "k8s/json/js.h"
#include "k8s/util/text.h"

static const struct {
    const char *verb;
    const char *path;
    bool subject_in_path;
    enum write_kind kind;
} types[] = {
    [CALL_NONE] = {"leave", "", false, WRITE_DEFINITION},

    /* Never with replace-existing-checks, which would end an operator's maintenance mode. */
    [CALL_REGISTER] = {"register", "/v1/agent/service/register", false, WRITE_DEFINITION},
    [CALL_DEREGISTER] = {"deregister", "/v1/agent/service/deregister/", true, WRITE_REMOVAL},
    [CALL_ADD_CHECK] = {"add check", "/v1/agent/check/register", false, WRITE_DEFINITION},
    [CALL_REMOVE_TCP_CHECK] = {"remove check", "/v1/agent/check/deregister/", true, WRITE_REMOVAL},
    [CALL_UPDATE_CHECK] = {"update check", "/v1/agent/check/update/", true, WRITE_HEALTH},
    [CALL_CREATE_NAMESPACE] = {"create namespace", "/v1/namespace", false, WRITE_DEFINITION},
    [CALL_READ_PROXY_DEFAULTS] = {"read", "/v1/config/", true, WRITE_DEFINITION},
    [CALL_READ_NAMESPACE] = {"read namespace", "/v1/namespace/", true, WRITE_DEFINITION},
};

struct agent_call
agent_call_make(enum agent_call_type type, const char *id, const char *subject,
                const char *consul_ns)
{
    return (struct agent_call){type, xstrdup_or_null(id), xstrdup(subject),
                               .consul_ns = xstrdup_or_null(consul_ns)};
}

void
agent_call_clear(struct agent_call *call)
{
    free(call->id);
    free(call->subject);
    free(call->consul_ns);
    instance_destroy(call->instance);
    free(call->text);
    *call = (struct agent_call){0};
}

bool
agent_call_writes(const struct agent_call *call)
{
    return call->type != CALL_NONE && call->type < CALL_READ_PROXY_DEFAULTS;
}

char *
agent_call_path(const struct agent_call *call)
{
    struct text path = {0};
    text_puts(&path, types[call->type].path);
    if (types[call->type].subject_in_path) {
        text_put_url(&path, call->subject);
    }
    return text_steal(&path);
}

enum write_kind
agent_call_kind(const struct agent_call *call)
{
    return types[call->type].kind;
}

static json_object *
namespace_body(const char *name, const char *policy)
{
    json_object *body = json_object_new_object();
    js_set_string(body, "Name", name);
    js_set_string(body, "Description", "Created by meshlet");
    js_set_string(js_ensure_object(body, "Meta"), "external-source", "kubernetes");
    if (!str_empty(policy)) {
        json_object *policies = js_ensure_array(js_ensure_object(body, "ACLs"), "PolicyDefaults");
        js_set_string(js_append_object(policies), "Name", policy);
    }
    return body;
}

json_object *
agent_call_body(const struct agent_call *call)
{
    const struct instance *instance = call->instance;
    if (call->type == CALL_REGISTER) {
        return instance_to_body(instance);
    } else if (call->type == CALL_ADD_CHECK) {
        return check_ttl_body(instance->pod_ns, instance->id, instance->checks.ttl,
                              instance->checks.notes, instance->checks.passing, true);
    } else if (call->type == CALL_UPDATE_CHECK) {
        json_object *body = json_object_new_object();
        js_set_string(body, "Status", call->passing ? "passing" : "critical");
        js_set_string(body, "Output", call->text);
        return body;
    }
    return call->type == CALL_CREATE_NAMESPACE ? namespace_body(call->subject, call->text) : NULL;
}

char *
agent_call_describe(const struct agent_call *call)
{
    return call->type == CALL_UPDATE_CHECK
               ? xasprintf("mark %s %s", call->id, call->passing ? "passing" : "critical")
               : xasprintf("%s %s", types[call->type].verb, call->subject);
}

/* Tells a write from others of its kind. */
static uint64_t
hash_of(const struct agent_call *call)
{
    const struct instance *instance = call->instance;
    if (!instance) {
        return hash_string(HASH_BASIS + call->type, call->text);
    }
    uint64_t hash = hash_string(instance->whole + instance->checks.listener +
                                    (uint64_t) instance->checks.tcp_interval,
                                instance->token_hash);
    return hash_string(hash, instance->checks.notes);
}

int64_t
agent_call_retry_at(const struct agent_call *call, const struct instance_table *table)
{
    const struct instance *known = instance_table_get(table, call->id);
    return known && agent_call_writes(call)
               ? refusals_retry_at(known->history.refusals, agent_call_kind(call), hash_of(call))
               : 0;
}

/* A check that is added to a legacy pod's instance is also what ties that to its pod. */
static void
note_registered(const struct agent_call *call, struct instance_table *table, int64_t now)
{
    struct instance *instance = instance_copy(call->instance);
    const struct instance *old = instance_table_get(table, call->id);
    if (old && instance_is_present(old) && old->checks.ttl) {
        instance->checks.passing = old->checks.passing; /* Consul keeps the old status. */
    }
    bool had_tcp = old && instance_is_present(old) && old->checks.tcp_interval;
    if (had_tcp && !instance->checks.tcp_interval) {
        instance->checks.tcp_interval = old->checks.tcp_interval; /* And checks that go unnamed. */
    }
    instance->state = old && instance_is_present(old) ? old->state : INSTANCE_LIVE;
    instance_table_put(table, instance);
    instance->history.sent = instance->whole;
    instance->history.output_sent = 0;
    instance->history.refreshed_at = now;
    if (!had_tcp) {
        instance->history.tcp_started_passing = call->instance->checks.passing;
    }
}

static void
note_accepted(const struct agent_call *call, struct instance_table *table, int64_t now)
{
    instance_table_note_write(table, call->id);
    struct instance *instance = instance_table_edit(table, call->id);
    if (call->instance) {
        note_registered(call, table, now);
    } else if (call->type == CALL_DEREGISTER) {
        instance_destroy(instance_table_take(table, call->id));
    } else if (instance && call->type == CALL_REMOVE_TCP_CHECK) {
        instance->checks.tcp_interval = 0;
    } else if (instance) {
        instance->history.probing = false;
        instance->history.output_sent = hash_string(HASH_BASIS, call->text);
        instance->history.tcp_started_passing &= call->passing;
        instance->checks.passing = call->passing;
        instance->checks.output = hash_string(HASH_BASIS, call->text);
        instance->history.refreshed_at = now;
    }
}

static bool
take_write(const struct agent_call *call, const struct agent_call_reply *reply,
           struct instance_table *table, int64_t now)
{
    struct instance *instance = instance_table_edit(table, call->id);
    if (reply->outcome != OUTCOME_OK) {
        AUTO_FREE char *what = agent_call_describe(call);
        return instance && reply->outcome != OUTCOME_RETRY &&
               refusals_note(&instance->history.refusals, agent_call_kind(call), hash_of(call),
                             reply->outcome, what, reply->error, now);
    }
    if (instance) {
        refusals_keep(&instance->history.refusals, ~agent_call_kind(call));
    }
    if (call->type != CALL_CREATE_NAMESPACE) {
        note_accepted(call, table, now);
    }
    return true;
}

bool
agent_call_take_reply(const struct agent_call *call, const struct agent_call_reply *reply,
                      struct instance_table *table, struct server_cache *server_cache, int64_t now)
{
    bool ok = reply->outcome == OUTCOME_OK;
    if (call->type == CALL_READ_PROXY_DEFAULTS) {
        server_cache_take_proxy_defaults(server_cache, ok ? reply->body : NULL, now);
        return true;
    }
    if (call->type == CALL_READ_NAMESPACE) {
        /* If we may not look, registering will tell. */
        server_cache_set_namespace(server_cache, call->subject,
                                   reply->outcome == OUTCOME_RETRY    ? NAMESPACE_UNREAD
                                   : reply->outcome == OUTCOME_ABSENT ? NAMESPACE_MISSING
                                                                      : NAMESPACE_EXISTS);
        return reply->outcome != OUTCOME_RETRY;
    }
    if (call->type == CALL_CREATE_NAMESPACE) {
        /* If we could not, another node may have. */
        server_cache_set_namespace(server_cache, call->subject,
                                   ok ? NAMESPACE_EXISTS : NAMESPACE_UNREAD);
    }
    return take_write(call, reply, table, now);
}
