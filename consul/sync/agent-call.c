#include "consul/sync/agent-call.h"

#include <stdlib.h>

#include "k8s/json/js.h"
#include "k8s/util/scalar.h"
#include "k8s/util/text.h"

/* Consul answers 500 both to a passing fault and to what it will never take. */
#define TRIES_BEFORE_REFUSAL 3
#define REFUSED_RETRY_MOST SECONDS(10)

static const struct {
    const char *verb;
    const char *path;
    bool subject_in_path;
    enum refusal_slot slot;
} types[] = {
    [CALL_NONE] = {"leave", "", false, REFUSED_REGISTER},

    /* Never with replace-existing-checks, which would end an operator's maintenance mode. */
    [CALL_REGISTER] = {"register", "/v1/agent/service/register", false, REFUSED_REGISTER},
    [CALL_DEREGISTER] = {"deregister", "/v1/agent/service/deregister/", true, REFUSED_DEREGISTER},
    [CALL_ADD_CHECK] = {"add check", "/v1/agent/check/register", false, REFUSED_REGISTER},
    [CALL_UPDATE_CHECK] = {"update check", "/v1/agent/check/update/", true, REFUSED_CHECK},
    [CALL_CREATE_NAMESPACE] = {"create namespace", "/v1/namespace", false, REFUSED_REGISTER},
    [CALL_READ_CATALOG] = {"look up", "/v1/catalog/service/", true, REFUSED_REGISTER},
    [CALL_READ_PROXY_DEFAULTS] = {"read", "/v1/config/", true, REFUSED_REGISTER},
    [CALL_READ_NAMESPACE] = {"read namespace", "/v1/namespace/", true, REFUSED_REGISTER},
};

void
agent_call_clear(struct agent_call *call)
{
    free(call->id);
    free(call->subject);
    free(call->consul_ns);
    json_object_put(call->body);
    *call = (struct agent_call){0};
}

bool
agent_call_writes(const struct agent_call *call)
{
    return call->type != CALL_NONE && call->type < CALL_READ_CATALOG;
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

char *
agent_call_describe(const struct agent_call *call)
{
    const char *status = call->type == CALL_UPDATE_CHECK ? js_string(call->body, "Status") : NULL;
    return status ? xasprintf("mark %s %s", call->id, status)
                  : xasprintf("%s %s", types[call->type].verb, call->subject);
}

static struct refusal *
refusal_of(const struct agent_call *call, const struct instance_table *table)
{
    struct instance *instance =
        agent_call_writes(call) ? instance_table_get(table, call->id) : NULL;
    return instance ? &instance->memory.refusals[types[call->type].slot] : NULL;
}

static uint64_t
step_hash(const struct agent_call *call)
{
    return hash_string(HASH_BASIS, js_dump(call->body));
}

int64_t
agent_call_retry_at(const struct agent_call *call, const struct instance_table *table)
{
    const struct refusal *refusal = refusal_of(call, table);
    return refusal && refusal->message && refusal->what == step_hash(call) ? refusal->retry_at : 0;
}

void
agent_call_note_wanted(const struct agent_call *call, const struct instance_table *table)
{
    struct instance *instance = instance_table_get(table, call->id);
    if (instance) {
        instance->memory.refusals[types[call->type].slot].wanted = true;
    }
}

static void
note_registered(const struct agent_call *call, struct instance_table *table)
{
    struct instance *instance = instance_parse(call->body, call->consul_ns != NULL);
    const struct instance *old = instance_table_get(table, call->id);
    if (old && old->present && old->checks.has_ttl) {
        instance->checks.passing = old->checks.passing; /* Consul keeps the old status. */
    }
    instance->present = true;
    instance_table_put(table, instance);
    instance->memory.sent = hash_string(HASH_BASIS, instance->definition);
}

static void
note_check_added(const struct agent_call *call, struct instance_table *table)
{
    /* Out and in again, because the check is what ties the instance to its pod. */
    struct instance *instance = instance_table_take(table, call->id);
    if (instance) {
        instance_add_check(instance, call->body);
        instance_table_put(table, instance);
    }
}

static void
note_check_updated(const struct agent_call *call, struct instance_table *table, int64_t now)
{
    struct instance *instance = instance_table_get(table, call->id);
    if (instance) {
        instance->checks.passing = js_is(call->body, "Status", "passing");
        instance->checks.output = hash_string(HASH_BASIS, js_string(call->body, "Output"));
        instance->memory.refreshed_at = now;
    }
}

static enum agent_call_result
note_accepted(const struct agent_call *call, struct instance_table *table,
              struct server_cache *server_cache, int64_t now)
{
    struct refusal *refusal = refusal_of(call, table);
    if (refusal) {
        free(refusal->message);
        *refusal = (struct refusal){0};
    }

    if (call->type == CALL_CREATE_NAMESPACE) {
        server_cache_set_namespace(server_cache, call->subject, NAMESPACE_EXISTS);
        return CALL_ACCEPTED;
    }
    instance_table_note_write(table, call->id);
    if (call->type == CALL_REGISTER) {
        note_registered(call, table);
    } else if (call->type == CALL_DEREGISTER) {
        instance_destroy(instance_table_take(table, call->id));
    } else if (call->type == CALL_ADD_CHECK) {
        note_check_added(call, table);
    } else {
        note_check_updated(call, table, now);
    }
    return CALL_ACCEPTED;
}

static enum agent_call_result
note_failed(const struct agent_call *call, const struct agent_call_reply *reply,
            struct instance_table *table, int64_t now)
{
    struct refusal *refusal = refusal_of(call, table);
    int status = reply->status;
    if (!refusal || status < 400 || status == 408 || status == 429 || status > 500) {
        return CALL_FAILED;
    }

    /* A 404 or 500 may only mean an unknown ID, which the next list will show. */
    refusal->count++;
    if ((status == 404 || status == 500) && refusal->count < TRIES_BEFORE_REFUSAL) {
        return CALL_FAILED;
    }
    AUTO_FREE char *what = agent_call_describe(call);
    xreplace(&refusal->message, xasprintf("Consul refused to %s: %s", what, reply->error));
    refusal->what = step_hash(call);
    refusal->forbidden = status == 401 || status == 403;
    refusal->retry_at = now + MIN(SECONDS(refusal->count), REFUSED_RETRY_MOST);
    return CALL_REFUSED;
}

static enum agent_call_result
note_read(const struct agent_call *call, const struct agent_call_reply *reply,
          struct server_cache *server_cache, int64_t now)
{
    const char *body = reply->error ? NULL : reply->body;
    if (call->type == CALL_READ_CATALOG) {
        return body && server_cache_take_catalog(server_cache, call->consul_ns, call->subject, body,
                                                 now)
                   ? CALL_ACCEPTED
                   : CALL_FAILED;
    }
    if (call->type == CALL_READ_PROXY_DEFAULTS) {
        server_cache_take_proxy_defaults(server_cache, body, now);
        return CALL_ACCEPTED;
    }
    if (!reply->status) {
        return CALL_FAILED;
    }
    /* If we may not look, registering will tell. */
    server_cache_set_namespace(server_cache, call->subject,
                               reply->status == 404 ? NAMESPACE_MISSING : NAMESPACE_EXISTS);
    return CALL_ACCEPTED;
}

enum agent_call_result
agent_call_take_reply(const struct agent_call *call, const struct agent_call_reply *reply,
                      struct instance_table *table, struct server_cache *server_cache, int64_t now)
{
    if (!agent_call_writes(call)) {
        return note_read(call, reply, server_cache, now);
    }
    if (reply->error && call->type == CALL_CREATE_NAMESPACE) {
        server_cache_set_namespace(server_cache, call->subject,
                                   NAMESPACE_UNREAD); /* Another node may have. */
    }
    return reply->error ? note_failed(call, reply, table, now)
                        : note_accepted(call, table, server_cache, now);
}
