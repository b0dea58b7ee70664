/* meshlet purge: since a clean exit leaves everything in place, uninstalling needs this. */
#include <string.h>

#include "agent/cli/oneshot.h"
#include "agent/net/listener.h"
#include "consul/routes/order.h"
#include "consul/sync/instance.h"
#include "k8s/json/js.h"
#include "k8s/util/text.h"

static bool
agent_is_running(struct errand *errand)
{
    const char *socket = str_or(errand->arguments->socket, errand->settings->status.socket);
    bool running = listener_is_taken(socket);
    if (running) {
        errand_fail(errand,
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
static struct errand_reply
deregister(struct errand *errand, const struct instance *instance)
{
    const char *ns = instance->consul_ns;
    if (!str_eq(instance->mark, consul_client_token_mark(errand->consul))) {
        const char *definition = instance->definition;
        AUTO_JSON json_object *body = js_parse(definition, strlen(definition), NULL);
        struct errand_reply reply =
            errand_call(errand, "PUT", "/v1/agent/service/register", NULL, ns, body);
        if (reply.error) {
            return reply;
        }
    }
    return errand_call(errand, "PUT", "/v1/agent/service/deregister/", instance->id, ns, NULL);
}

/* 'held' has the services whose proxies could not be removed.  They stay too, because an orphaned
 * alias check turns passing.  Returns false if Consul has stopped answering. */
static bool
purge_instance(struct errand *errand, const struct instance *instance, struct strlist *held)
{
    const char *kind = instance->destination ? "proxy" : "instance";
    if (strlist_has(held, instance->id)) {
        errand_record(errand, kind, instance->id, ERRAND_KEPT, "its proxy is still there");
        return true;
    }

    AUTO_ERRAND_REPLY struct errand_reply reply = deregister(errand, instance);
    bool failed = reply.error && reply.status != 404;
    errand_record(errand, kind, instance->id, failed ? ERRAND_FAILED : ERRAND_REMOVED,
                  failed ? reply.error : NULL);
    if (failed && instance->destination) {
        strlist_add(held, instance->destination);
    }
    return reply.status != 0;
}

static bool
is_forbidden(struct errand *errand, const char *path)
{
    AUTO_ERRAND_REPLY struct errand_reply reply =
        errand_call(errand, "GET", path, NULL, NULL, NULL);
    return reply.status == 403;
}

/* Consul leaves what a token may not read out of a list, without a word.  These two calls do say
 * no, and a policy for meshlet, even one narrowed to some names, allows at least one of them. */
static bool
is_blind(struct errand *errand)
{
    return is_forbidden(errand, "/v1/agent/self") &&
           is_forbidden(errand, "/v1/agent/health/service/name/meshlet-purge");
}

static void
purge_instances(struct errand *errand)
{
    AUTO_JSON json_object *services =
        errand_list(errand, "/v1/agent/services", is_purged, &errand->arguments->mesh);
    if (services && !js_length(services) && is_blind(errand)) {
        errand_fail(errand, "cannot tell what is registered: Consul has ACLs on, and shows nothing "
                            "to this token; set consul.token_file or consul.auth_method");
    }

    AUTO_STRLIST struct strlist held = {0};
    bool answering = true;
    for (int proxies = 1; proxies >= 0; proxies--) {
        JS_FOR_EACH (service, services) {
            struct instance *instance = instance_parse(service, errand->settings->sync.namespaces);
            if (answering && proxies == (instance->destination != NULL)) {
                answering = purge_instance(errand, instance, &held);
            }
            instance_destroy(instance);
        }
    }
}

struct sweep {
    const char *cluster;
    enum entry_kind kind;
    struct dict needed; /* The keys that entries which stay rely on. */
};

static bool
matters(const void *aux, json_object *json)
{
    const struct sweep *sweep = aux;
    struct config_entry *entry = entry_from_json(sweep->kind, json, sweep->cluster);
    bool matters = entry && (entry->ours || entry->needs.count);
    entry_unref(entry);
    return matters;
}

/* Sets '*removed'.  Returns false if Consul has stopped answering. */
static bool
purge_entry(struct errand *errand, const struct config_entry *entry, const char *ns, bool *removed)
{
    const char *kind = entry_kind_name(entry->kind);
    AUTO_FREE char *prefix = xasprintf("/v1/config/%s/", kind);
    AUTO_ERRAND_REPLY struct errand_reply reply =
        errand_call(errand, "DELETE", prefix, entry->name, ns, NULL);

    /* Someone else's entry has come to rely on the protocol that we set. */
    bool needed = entry->kind == ENTRY_DEFAULTS && reply.status == 500 &&
                  order_is_refusal(reply.status, reply.error);
    enum errand_result result = needed ? ERRAND_KEPT : reply.error ? ERRAND_FAILED : ERRAND_REMOVED;
    errand_record(errand, kind, entry->name, result, reply.error);
    *removed = !reply.error;
    return reply.status != 0;
}

/* Returns false if there is no point in going on. */
static bool
purge_entries(struct errand *errand, struct sweep *sweep)
{
    const char *kind = entry_kind_name(sweep->kind);
    AUTO_FREE char *path = xasprintf("/v1/config/%s", kind);
    AUTO_JSON json_object *entries = errand_list(errand, path, matters, sweep);
    bool answering = entries != NULL;
    for (size_t i = 0; answering && i < js_length(entries); i++) {
        json_object *json = js_at(entries, i);
        struct config_entry *entry = entry_from_json(sweep->kind, json, sweep->cluster);
        bool removed = false;
        if (entry->ours && dict_has(&sweep->needed, entry->key)) {
            errand_record(errand, kind, entry->name, ERRAND_KEPT, "an entry that stays needs it");
        } else if (entry->ours) {
            answering = purge_entry(errand, entry, errand_namespace_of(errand, json), &removed);
        }
        for (size_t j = 0; !removed && j < entry->needs.count; j++) {
            dict_put(&sweep->needed, entry->needs.items[j], NULL);
        }
        entry_unref(entry);
    }
    return answering;
}

static void
purge_routes(struct errand *errand)
{
    if (!consul_supports(consul_client_version(errand->consul), CONSUL_ROUTES)) {
        return;
    }
    AUTO_ERRAND_REPLY struct errand_reply reply =
        errand_kube_get(errand, &kube_namespaces, NULL, ENTRY_CLUSTER_NAMESPACE);
    const char *cluster = js_string(reply.object, "metadata.uid");
    if (str_empty(cluster)) {
        errand_fail(errand, "cannot tell this cluster's entries without the Namespace %s: %s",
                    ENTRY_CLUSTER_NAMESPACE, str_or(reply.error, "it has no UID"));
        return;
    }
    struct sweep sweep = {.cluster = cluster, .kind = N_ENTRY_KINDS - 1};
    while (sweep.kind >= ENTRY_FIRST_WRITTEN && purge_entries(errand, &sweep)) {
        sweep.kind--;
    }
    dict_clear(&sweep.needed, NULL);
}

static enum exit_status
run(const struct arguments *arguments)
{
    struct errand errand;
    if (errand_begin(&errand, arguments) && (errand.dry_run || !agent_is_running(&errand)) &&
        errand_connect(&errand, arguments->routes)) {
        purge_instances(&errand);
        if (arguments->routes) {
            purge_routes(&errand);
        }
    }
    return errand_end(&errand, "Nothing to remove.");
}

const struct command purge_command = {
    .name = "purge",
    .summary = "Remove what meshlet put in Consul, for uninstalling",
    .description = "Removes meshlet's plain instances from this node's Consul agent. --mesh adds "
                   "its mesh instances, and --routes the config entries of the whole cluster's "
                   "HTTPRoutes. Stop the agent first.",
    .options = OPTIONS_SETTINGS | OPTIONS_ASKING | OPTION_MESH | OPTION_ROUTES | OPTION_DRY_RUN,
    .run = run,
};
