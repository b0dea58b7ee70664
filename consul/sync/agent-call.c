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
    [STEP_NONE] = {"leave", "", false, REFUSED_REGISTER},

    /* Never with replace-existing-checks, which would end an operator's maintenance mode. */
    [STEP_REGISTER] = {"register", "/v1/agent/service/register", false, REFUSED_REGISTER},
    [STEP_DEREGISTER] = {"deregister", "/v1/agent/service/deregister/", true, REFUSED_DEREGISTER},
    [STEP_ADD_CHECK] = {"add check", "/v1/agent/check/register", false, REFUSED_REGISTER},
    [STEP_UPDATE_CHECK] = {"update check", "/v1/agent/check/update/", true, REFUSED_CHECK},
    [STEP_CREATE_NAMESPACE] = {"create namespace", "/v1/namespace", false, REFUSED_REGISTER},
    [STEP_READ_CATALOG] = {"look up", "/v1/catalog/service/", true, REFUSED_REGISTER},
    [STEP_READ_PROXY_DEFAULTS] = {"read", "/v1/config/", true, REFUSED_REGISTER},
    [STEP_READ_NAMESPACE] = {"read namespace", "/v1/namespace/", true, REFUSED_REGISTER},
};

void
step_clear(struct step *step)
{
    free(step->id);
    free(step->subject);
    free(step->consul_ns);
    json_object_put(step->body);
    *step = (struct step){0};
}

bool
step_writes(const struct step *step)
{
    return step->type != STEP_NONE && step->type < STEP_READ_CATALOG;
}

char *
step_path(const struct step *step)
{
    struct text path = {0};
    text_puts(&path, types[step->type].path);
    if (types[step->type].subject_in_path) {
        text_put_url(&path, step->subject);
    }
    return text_steal(&path);
}

char *
step_describe(const struct step *step)
{
    const char *status = step->type == STEP_UPDATE_CHECK ? js_string(step->body, "Status") : NULL;
    return status ? xasprintf("mark %s %s", step->id, status)
                  : xasprintf("%s %s", types[step->type].verb, step->subject);
}

static struct refusal *
refusal_of(const struct step *step, const struct registry *registry)
{
    struct instance *instance = step_writes(step) ? registry_get(registry, step->id) : NULL;
    return instance ? &instance->memory.refusals[types[step->type].slot] : NULL;
}

static uint64_t
step_hash(const struct step *step)
{
    return hash_string(HASH_BASIS, js_dump(step->body));
}

int64_t
step_retry_at(const struct step *step, const struct registry *registry)
{
    const struct refusal *refusal = refusal_of(step, registry);
    return refusal && refusal->message && refusal->what == step_hash(step) ? refusal->retry_at : 0;
}

void
step_note_wanted(const struct step *step, const struct registry *registry)
{
    struct instance *instance = registry_get(registry, step->id);
    if (instance) {
        instance->memory.refusals[types[step->type].slot].wanted = true;
    }
}

static void
note_registered(const struct step *step, struct registry *registry)
{
    struct instance *instance = instance_parse(step->body, step->consul_ns != NULL);
    const struct instance *old = registry_get(registry, step->id);
    if (old && old->present && old->checks.has_ttl) {
        instance->checks.passing = old->checks.passing; /* Consul keeps the old status. */
    }
    instance->present = true;
    registry_put(registry, instance);
    instance->memory.sent = hash_string(HASH_BASIS, instance->definition);
}

static void
note_check_added(const struct step *step, struct registry *registry)
{
    /* Out and in again, because the check is what ties the instance to its pod. */
    struct instance *instance = registry_take(registry, step->id);
    if (instance) {
        instance_add_check(instance, step->body);
        registry_put(registry, instance);
    }
}

static void
note_check_updated(const struct step *step, struct registry *registry, int64_t now)
{
    struct instance *instance = registry_get(registry, step->id);
    if (instance) {
        instance->checks.passing = js_is(step->body, "Status", "passing");
        instance->checks.output = hash_string(HASH_BASIS, js_string(step->body, "Output"));
        instance->memory.refreshed_at = now;
    }
}

static enum step_result
note_accepted(const struct step *step, struct registry *registry, struct facts *facts, int64_t now)
{
    struct refusal *refusal = refusal_of(step, registry);
    if (refusal) {
        free(refusal->message);
        *refusal = (struct refusal){0};
    }

    if (step->type == STEP_CREATE_NAMESPACE) {
        facts_set_namespace(facts, step->subject, NAMESPACE_EXISTS);
        return STEP_ACCEPTED;
    }
    registry_note_write(registry, step->id);
    if (step->type == STEP_REGISTER) {
        note_registered(step, registry);
    } else if (step->type == STEP_DEREGISTER) {
        instance_destroy(registry_take(registry, step->id));
    } else if (step->type == STEP_ADD_CHECK) {
        note_check_added(step, registry);
    } else {
        note_check_updated(step, registry, now);
    }
    return STEP_ACCEPTED;
}

static enum step_result
note_failed(const struct step *step, const struct step_reply *reply, struct registry *registry,
            int64_t now)
{
    struct refusal *refusal = refusal_of(step, registry);
    int status = reply->status;
    if (!refusal || status < 400 || status == 408 || status == 429 || status > 500) {
        return STEP_FAILED;
    }

    /* A 404 or 500 may only mean an unknown ID, which the next list will show. */
    refusal->count++;
    if ((status == 404 || status == 500) && refusal->count < TRIES_BEFORE_REFUSAL) {
        return STEP_FAILED;
    }
    AUTO_FREE char *what = step_describe(step);
    xreplace(&refusal->message, xasprintf("Consul refused to %s: %s", what, reply->error));
    refusal->what = step_hash(step);
    refusal->forbidden = status == 401 || status == 403;
    refusal->retry_at = now + MIN(SECONDS(refusal->count), REFUSED_RETRY_MOST);
    return STEP_REFUSED;
}

static enum step_result
note_read(const struct step *step, const struct step_reply *reply, struct facts *facts, int64_t now)
{
    const char *body = reply->error ? NULL : reply->body;
    if (step->type == STEP_READ_CATALOG) {
        return body && facts_take_catalog(facts, step->consul_ns, step->subject, body, now)
                   ? STEP_ACCEPTED
                   : STEP_FAILED;
    }
    if (step->type == STEP_READ_PROXY_DEFAULTS) {
        facts_take_proxy_defaults(facts, body, now);
        return STEP_ACCEPTED;
    }
    if (!reply->status) {
        return STEP_FAILED;
    }
    /* If we may not look, registering will tell. */
    facts_set_namespace(facts, step->subject,
                        reply->status == 404 ? NAMESPACE_MISSING : NAMESPACE_EXISTS);
    return STEP_ACCEPTED;
}

enum step_result
step_take_reply(const struct step *step, const struct step_reply *reply, struct registry *registry,
                struct facts *facts, int64_t now)
{
    if (!step_writes(step)) {
        return note_read(step, reply, facts, now);
    }
    if (reply->error && step->type == STEP_CREATE_NAMESPACE) {
        facts_set_namespace(facts, step->subject, NAMESPACE_UNREAD); /* Another node may have. */
    }
    return reply->error ? note_failed(step, reply, registry, now)
                        : note_accepted(step, registry, facts, now);
}
