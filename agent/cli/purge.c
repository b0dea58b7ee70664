/* meshlet purge: since a clean exit leaves everything in place, uninstalling needs this. */
#include <unistd.h>

#include "agent/cli/oneshot.h"
#include "agent/net/listener.h"
#include "agent/runtime/clock.h"
#include "consul/api/outcome.h"
#include "consul/canary/canary.h"
#include "consul/entries/entry.h"
#include "consul/sync/instance.h"
#include "k8s/json/js.h"
#include "k8s/util/dict.h"
#include "k8s/util/text.h"

#define COPY_TIMEOUT SECONDS(60)
#define COPY_POLL_INTERVAL 250

static bool
agent_is_running(struct oneshot *oneshot)
{
    const char *socket = str_or(oneshot->arguments->socket, oneshot->settings->status.socket);
    bool running = listener_is_taken(socket);
    if (running) {
        oneshot_fail(oneshot,
                     "an agent is running on %s and would put everything back; stop it first",
                     socket);
    }
    return running;
}

/* Whatever consul-k8s registered and we never adopted is not ours to uninstall. */
static bool
is_purged(const void *mesh_too, json_object *service)
{
    struct instance *instance = instance_parse(service, false);
    bool purged = instance && instance->owner == OWNER_MESHLET &&
                  (instance->plain || *(const bool *) mesh_too);
    instance_destroy(instance);
    return purged;
}

/* The agent takes an instance out of the catalog with the token that registered it, and silently
 * never does if that has been deleted.  Registering it again, checks untouched, gives it ours. */
static struct oneshot_reply
deregister(struct oneshot *oneshot, const struct instance *instance)
{
    const char *ns = instance->definition->consul_ns;
    if (!str_eq(instance->token_hash, consul_client_token_hash(oneshot->consul))) {
        AUTO_JSON json_object *body = definition_to_body(instance->definition, instance->id,
                                                         instance->destination, NULL, NULL);
        struct oneshot_reply reply =
            oneshot_call(oneshot, "PUT", "/v1/agent/service/register", NULL, ns, body);
        if (reply.error) {
            return reply;
        }
    }
    return oneshot_call(oneshot, "PUT", "/v1/agent/service/deregister/", instance->id, ns, NULL);
}

/* 'held' has the services whose proxies could not be removed.  They stay too, because an orphaned
 * alias check turns passing.  Returns false if Consul has stopped answering. */
static bool
purge_instance(struct oneshot *oneshot, const struct instance *instance, struct strlist *held)
{
    const char *kind = instance->destination ? "proxy" : "instance";
    if (strlist_has(held, instance->id)) {
        oneshot_record(oneshot, kind, instance->id, ONESHOT_KEPT, "its proxy is still there");
        return true;
    }

    AUTO_ONESHOT_REPLY struct oneshot_reply reply = deregister(oneshot, instance);
    bool failed = reply.error && consul_outcome(reply.status, reply.error) != OUTCOME_ABSENT;
    oneshot_record(oneshot, kind, instance->id, failed ? ONESHOT_FAILED : ONESHOT_REMOVED,
                   failed ? reply.error : NULL);
    if (failed && instance->destination) {
        strlist_add(held, instance->destination);
    }
    return reply.status != 0;
}

static bool
is_forbidden(struct oneshot *oneshot, const char *path)
{
    AUTO_ONESHOT_REPLY struct oneshot_reply reply =
        oneshot_call(oneshot, "GET", path, NULL, NULL, NULL);
    return consul_outcome(reply.status, reply.error) == OUTCOME_FORBIDDEN;
}

/* Consul leaves what a token may not read out of a list, without a word.  These two calls do say
 * no, and a policy for meshlet, even one narrowed to some names, allows at least one of them. */
static bool
is_blind(struct oneshot *oneshot)
{
    return is_forbidden(oneshot, "/v1/agent/self") &&
           is_forbidden(oneshot, "/v1/agent/health/service/name/meshlet-purge");
}

static void
purge_instances(struct oneshot *oneshot)
{
    AUTO_JSON json_object *services =
        oneshot_list(oneshot, "/v1/agent/services", is_purged, &oneshot->arguments->mesh);
    if (services && !js_length(services) && is_blind(oneshot)) {
        oneshot_fail(oneshot,
                     "cannot tell what is registered: Consul has ACLs on, and shows nothing "
                     "to this token; set consul.token_file or consul.auth_method");
    }

    AUTO_STRLIST struct strlist held = {0};
    bool answering = true;
    for (int proxies = 1; proxies >= 0; proxies--) {
        JS_FOR_EACH (service, services) {
            struct instance *instance = instance_parse(service, oneshot->settings->sync.namespaces);
            if (answering && proxies == (instance->destination != NULL)) {
                answering = purge_instance(oneshot, instance, &held);
            }
            instance_destroy(instance);
        }
    }
}

struct sweep {
    struct entry_owner owner;
    enum entry_kind kind;
    struct dict needed; /* The keys that entries which stay rely on. */
};

static bool
matters(const void *aux, json_object *json)
{
    const struct sweep *sweep = aux;
    struct config_entry *entry = entry_from_json(sweep->kind, json, &sweep->owner);
    bool matters = entry && (entry->ours || entry->needs.count);
    entry_unref(entry);
    return matters;
}

/* As when another purge runs beside this one. */
static bool
is_gone(struct oneshot *oneshot, const struct config_entry *entry, const char *ns)
{
    AUTO_FREE char *local = entry_path(entry);
    AUTO_FREE char *path = consul_client_at_primary(oneshot->consul, local);
    AUTO_ONESHOT_REPLY struct oneshot_reply reply =
        oneshot_call(oneshot, "GET", path, NULL, ns, NULL);
    return reply.status == 404;
}

/* Sets '*removed'.  Returns false if Consul has stopped answering. */
static bool
purge_entry(struct oneshot *oneshot, const struct config_entry *entry, const char *ns,
            bool *removed)
{
    const char *kind = entry_kind_name(entry->kind);
    AUTO_FREE char *path = entry_delete_path(entry);
    AUTO_ONESHOT_REPLY struct oneshot_reply reply =
        oneshot_call(oneshot, "DELETE", path, NULL, ns, NULL);
    if (reply.lost && !is_gone(oneshot, entry, ns)) {
        reply.error = xstrdup("it has changed since it was listed; purge again");
    }

    /* Someone else's entry has come to rely on the protocol that we set. */
    bool needed = entry->kind == ENTRY_DEFAULTS && !reply.lost &&
                  consul_outcome(reply.status, reply.error) == OUTCOME_REFUSED;
    enum oneshot_result result = needed        ? ONESHOT_KEPT
                                 : reply.error ? ONESHOT_FAILED
                                               : ONESHOT_REMOVED;
    oneshot_record(oneshot, kind, entry->name, result, reply.error);
    *removed = !reply.error;
    return reply.status != 0;
}

/* Older versions of Consul stop copying entries to a secondary datacenter, for good, if the removal
 * of one arrives together with that of another which needs it.  So this waits until the copies of
 * ours are just those that are 'staying', whoever removed the others.  Returns false on failure. */
static bool
await_copies(struct oneshot *oneshot, const struct sweep *sweep, const char *path,
             const struct dict *staying)
{
    for (int64_t deadline = clock_now() + COPY_TIMEOUT; clock_now() < deadline;) {
        AUTO_JSON json_object *copies = oneshot_list(oneshot, path, matters, sweep);
        bool behind = false;
        JS_FOR_EACH (json, copies) {
            struct config_entry *entry = entry_from_json(sweep->kind, json, &sweep->owner);
            behind |= entry->ours && !dict_has(staying, entry->key);
            entry_unref(entry);
        }
        if (!behind) {
            return copies != NULL;
        }
        usleep(COPY_POLL_INTERVAL * 1000);
    }
    oneshot_fail(oneshot,
                 "this datacenter still has %s entries that the primary has removed; purge again "
                 "once it has caught up",
                 entry_kind_name(sweep->kind));
    return false;
}

/* Returns false if there is no point in going on. */
static bool
purge_entries(struct oneshot *oneshot, struct sweep *sweep)
{
    const char *kind = entry_kind_name(sweep->kind);
    AUTO_FREE char *list = xasprintf("/v1/config/%s", kind);

    /* A secondary datacenter's copies have indexes of their own, which no "cas" would match. */
    AUTO_FREE char *path = consul_client_at_primary(oneshot->consul, list);
    AUTO_JSON json_object *entries = oneshot_list(oneshot, path, matters, sweep);
    bool answering = entries != NULL;
    struct dict staying = {0};
    for (size_t i = 0; answering && i < js_length(entries); i++) {
        json_object *json = js_at(entries, i);
        struct config_entry *entry = entry_from_json(sweep->kind, json, &sweep->owner);
        bool removed = false;
        if (entry->ours && dict_has(&sweep->needed, entry->key)) {
            oneshot_record(oneshot, kind, entry->name, ONESHOT_KEPT,
                           "an entry that stays needs it");
        } else if (entry->ours) {
            answering = purge_entry(oneshot, entry, oneshot_namespace_of(oneshot, json), &removed);
        }
        for (size_t j = 0; !removed && j < entry->needs.count; j++) {
            dict_put(&sweep->needed, entry->needs.items[j], NULL);
        }
        if (!removed) {
            dict_put(&staying, entry->key, NULL);
        }
        entry_unref(entry);
    }

    if (answering && !oneshot->dry_run && consul_client_primary(oneshot->consul)) {
        answering = await_copies(oneshot, sweep, list, &staying);
    }
    dict_clear(&staying, NULL);
    return answering;
}

static void
purge_routes(struct oneshot *oneshot)
{
    if (!consul_supports(consul_client_version(oneshot->consul), CONSUL_ROUTES)) {
        return;
    }
    AUTO_ONESHOT_REPLY struct oneshot_reply reply =
        oneshot_kube_get(oneshot, &kube_namespaces, NULL, ENTRY_CLUSTER_NAMESPACE);
    const char *cluster = js_string(reply.object, "metadata.uid");
    if (str_empty(cluster)) {
        oneshot_fail(oneshot, "cannot tell this cluster's entries without the Namespace %s: %s",
                     ENTRY_CLUSTER_NAMESPACE, str_or(reply.error, "it has no UID"));
        return;
    }

    /* A canary's splitter may rely on a protocol that a route has set. */
    static const char *const managers[] = {CANARY_MANAGER, ENTRY_MANAGER_ROUTES};
    bool answering = true;
    for (size_t i = 0; answering && i < ARRAY_SIZE(managers); i++) {
        struct sweep sweep = {.owner = {managers[i], cluster}, .kind = N_ENTRY_KINDS - 1};
        for (; answering && sweep.kind >= ENTRY_FIRST_WRITTEN; sweep.kind--) {
            answering = purge_entries(oneshot, &sweep);
        }
        dict_clear(&sweep.needed, NULL);
    }
}

static enum exit_status
run(const struct arguments *arguments)
{
    struct oneshot oneshot;
    if (oneshot_begin(&oneshot, arguments) && (oneshot.dry_run || !agent_is_running(&oneshot)) &&
        oneshot_connect(&oneshot, arguments->routes)) {
        purge_instances(&oneshot);
        if (arguments->routes) {
            purge_routes(&oneshot);
        }
    }
    return oneshot_end(&oneshot, "Nothing to remove.");
}

const struct command purge_command = {
    .name = "purge",
    .summary = "Remove what meshlet put in Consul, for uninstalling",
    .description = "Removes meshlet's plain instances from this node's Consul agent. --mesh adds "
                   "its mesh instances, and --routes the config entries of the whole cluster's "
                   "HTTPRoutes and canaries. Stop the agent first.",
    .options = OPTIONS_SETTINGS | OPTIONS_ASKING | OPTION_MESH | OPTION_ROUTES | OPTION_DRY_RUN,
    .run = run,
};
