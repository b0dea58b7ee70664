#include "agent/cli/cluster-consul.h"

#include <stdlib.h>
#include <string.h>

#include "agent/cli/terminal.h"
#include "agent/consul/client.h"
#include "consul/doctor/checkup.h"
#include "consul/doctor/examine-services.h"
#include "consul/registration/registration.h"
#include "k8s/json/js.h"
#include "k8s/json/stream.h"
#include "k8s/util/scalar.h"

#define AT_ONCE 8
#define LARGEST_REPLY ((size_t) 256 << 20)

struct cluster_consul {
    struct ev_loop *loop;
    const struct config *config;
    struct settings settings;
    int64_t timeout;
    struct consul_client *client;
    char *error; /* Why it cannot be used at all. */

    /* Of the reading that is under way. */
    struct snapshot *snapshot;
    struct catalog_copy *catalog;
    struct calls calls;
    size_t in_flight;
    char *failure;
    struct dict names; /* To read, by catalog_copy_key(); as written. */
    struct strlist hidden;
    int64_t token_expires;
};

struct consul_read {
    struct cluster_consul *reader;
    const char *about; /* A Consul namespace or a catalog_copy_key(). */
    void (*take)(const struct consul_read *, const struct http_reply *, const char *error);
};

struct cluster_consul *
cluster_consul_create(struct ev_loop *loop, const struct arguments *arguments,
                      const struct config *config, const struct settings *agents)
{
    struct cluster_consul *reader = xmalloc(sizeof *reader);
    *reader = (struct cluster_consul){.loop = loop,
                                      .config = config,
                                      .settings = *config_settings(config),
                                      .timeout = arguments->timeout};
    reader->settings.sync.partition = agents->sync.partition;
    reader->settings.sync.namespaces = agents->sync.namespaces;
    reader->settings.consul.auth_method = ""; /* A login makes a token, and we only read. */

    terminal_progress("Reading Consul");
    reader->client = consul_client_create(loop, &reader->settings, NULL, NULL, &reader->error);
    while (reader->client && !consul_client_ready(reader->client) && !reader->error) {
        ev_run(loop, EVRUN_ONCE);
        reader->error = xstrdup_or_null(consul_client_error(reader->client));
    }
    return reader;
}

void
cluster_consul_destroy(struct cluster_consul *reader)
{
    if (reader) {
        consul_client_destroy(reader->client);
        free(reader->error);
        free(reader);
    }
}

struct consul_version
cluster_consul_version(const struct cluster_consul *reader)
{
    return reader && !reader->error ? consul_client_version(reader->client)
                                    : (struct consul_version){0};
}

/* Asking. */

static void
fail(struct cluster_consul *reader, const char *error)
{
    if (!reader->failure) {
        reader->failure = xstrdup(str_or(error, "its reply is malformed"));
    }
}

static void
on_reply(void *aux, const struct http_reply *reply, const char *error)
{
    AUTO_FREE struct consul_read *read = aux;
    read->reader->in_flight--;
    read->take(read, reply, error);
}

static void
wait_for_room(struct cluster_consul *reader, size_t most)
{
    while (reader->in_flight > most) {
        ev_run(reader->loop, EVRUN_ONCE);
    }
}

/* Asks for 'prefix' and, escaped, 'name', unless the reading has failed already. */
static void
ask_consul(struct consul_read read, const char *prefix, const char *name, const char *consul_ns)
{
    struct cluster_consul *reader = read.reader;
    wait_for_room(reader, AT_ONCE - 1);
    if (reader->failure) {
        return;
    }
    AUTO_TEXT struct text path = {0};
    text_puts(&path, prefix);
    text_put_url(&path, str_or(name, ""));
    text_puts(&path, reader->snapshot->no_leader ? "?stale" : "");
    struct consul_request request = {
        .path = path.data, .ns = consul_ns, .timeout = reader->timeout, .max_body = LARGEST_REPLY};
    reader->in_flight++;
    consul_send(reader->client, &reader->calls, &request, on_reply,
                memcpy(xmalloc(sizeof read), &read, sizeof read));
}

static void
ask_about_name(struct consul_read read, const char *prefix, const struct dict_entry *name)
{
    AUTO_FREE char *consul_ns = xmemdup0(name->key, strcspn(name->key, "/"));
    read.about = name->key;
    ask_consul(read, prefix, name->value, consul_ns);
}

/* The servers. */

static void
take_leader(const struct consul_read *read, const struct http_reply *reply, const char *error)
{
    read->reader->snapshot->no_leader = !error && str_starts(reply->body, "\"\"");
}

/* A token from a login is meant to be short-lived. */
static void
take_token(const struct consul_read *read, const struct http_reply *reply, const char *error UNUSED)
{
    AUTO_JSON json_object *token = js_parse(reply->body, reply->length, NULL);
    read->reader->snapshot->acls = reply->status != 401;
    if (str_empty(js_string(token, "AuthMethod"))) {
        scalar_time(js_string(token, "ExpirationTime"), &read->reader->token_expires);
    }
}

static void
take_nodes(const struct consul_read *read, const struct http_reply *reply, const char *error)
{
    int count =
        error ? -1 : catalog_copy_take_nodes(read->reader->catalog, reply->body, reply->length);
    if (count <= 0) {
        fail(read->reader, count ? error : "it shows no node, so this token lacks node:read");
    }
}

/* The names. */

static void
add_name(struct dict *names, const char *consul_ns, const char *name)
{
    AUTO_FREE char *key = catalog_copy_key(consul_ns, name);
    if (!dict_has(names, key)) {
        dict_put(names, key, xstrdup(name));
    }
}

static void
take_listed_name(void *aux, const struct json_stream_item *item)
{
    const struct consul_read *read = aux;
    AUTO_FREE char *quoted = xasprintf("\"%s\"", str_or(item->name, ""));
    AUTO_JSON json_object *name = js_parse(quoted, strlen(quoted), NULL);
    if (!str_empty(js_string(name, ""))) {
        add_name(&read->reader->names, read->about, js_string(name, ""));
    }
}

static void
take_names(const struct consul_read *read, const struct http_reply *reply, const char *error)
{
    if (error || !json_stream_all(reply->body, reply->length, take_listed_name, (void *) read)) {
        fail(read->reader, error);
    }
}

static void
list_names(struct cluster_consul *reader, const struct dict *wanted)
{
    AUTO_STRLIST struct strlist namespaces = {0};
    strlist_add(&namespaces, reader->settings.sync.namespaces ? "default" : "");
    DICT_FOR_EACH (entry, wanted) {
        strlist_take(&namespaces, xmemdup0(entry->key, strcspn(entry->key, "/")));
    }
    strlist_sort_unique(&namespaces);
    for (size_t i = 0; i < namespaces.count; i++) {
        ask_consul((struct consul_read){reader, namespaces.items[i], take_names},
                   "/v1/catalog/services", NULL, namespaces.items[i]);
    }
    wait_for_room(reader, 0);
}

static void
hide(const struct consul_read *read)
{
    catalog_copy_hide(read->reader->catalog, read->about);
    strlist_add(&read->reader->hidden, read->about + str_starts(read->about, "/"));
}

static void
take_instances(const struct consul_read *read, const struct http_reply *reply, const char *error)
{
    if (reply->status / 100 == 4 && reply->status != 429) {
        hide(read); /* A name that no URL can hold hurts only itself. */
    } else if (error ||
               !catalog_copy_take_name(read->reader->catalog, reply->body, reply->length)) {
        fail(read->reader, error);
    }
}

/* The catalog leaves out what a token may not read, without a word.  A config entry tells. */
static void
take_probe(const struct consul_read *read, const struct http_reply *reply, const char *error)
{
    if (reply->status == 403) {
        hide(read);
    } else if (error && reply->status != 404) {
        fail(read->reader, error);
    }
}

static void
add_usual_name(const struct snapshot *snapshot, const char *ns, const char *service,
               struct dict *names)
{
    AUTO_FREE char *key = NULL;
    char *name = examine_usual_name(snapshot, ns, service, &key);
    free(dict_put(names, key, name));
}

/* The names whose absence would be a symptom. */
static void
find_wanted(const struct snapshot *snapshot, struct dict *wanted)
{
    if (snapshot_can_plan(snapshot)) {
        checkup_names(snapshot, wanted);
    }
    if (snapshot->spec.service) {
        add_usual_name(snapshot, snapshot->spec.namespaces->items[0], snapshot->spec.service,
                       wanted);
        return;
    }
    DICT_FOR_EACH (route, &snapshot->objects[SNAPSHOT_ROUTES]) {
        JS_FOR_EACH (backend, js_array(route->value, "backends")) {
            const struct service *service = dict_get(&snapshot->services, js_string(backend, ""));
            if (service) {
                add_usual_name(snapshot, service->meta.ns, service->meta.name, wanted);
            }
        }
    }
}

static void
read_catalog(struct cluster_consul *reader)
{
    const struct snapshot *snapshot = reader->snapshot;
    struct dict wanted = {0};
    if (snapshot->acls || snapshot->spec.service || reader->settings.sync.namespaces) {
        find_wanted(snapshot, &wanted);
    }
    if (!snapshot->spec.service) {
        list_names(reader, &wanted);
    }
    const struct dict *names = snapshot->spec.service ? &wanted : &reader->names;
    size_t done = 0;
    DICT_FOR_EACH (entry, names) {
        terminal_progress("Reading Consul: %zu of %zu names", ++done, dict_count(names));
        ask_about_name((struct consul_read){reader, NULL, take_instances}, "/v1/health/service/",
                       entry);
    }
    wait_for_room(reader, 0);
    DICT_FOR_EACH (entry, &wanted) {
        if (snapshot->acls && !dict_has(catalog_copy_names(reader->catalog), entry->key)) {
            ask_about_name((struct consul_read){reader, NULL, take_probe},
                           "/v1/config/service-defaults/", entry);
        }
    }
    wait_for_room(reader, 0);
    dict_clear(&wanted, free);
    dict_clear(&reader->names, free);
}

/* A person's own token, from Consul's usual variables, may expire as it likes. */
static bool
is_agents_token(const struct cluster_consul *reader)
{
    const struct consul_settings *consul = &reader->settings.consul;
    bool from_file = !str_empty(consul->token_file);
    if (!str_eq(from_file ? consul->token_file : consul->token,
                getenv(from_file ? "CONSUL_HTTP_TOKEN_FILE" : "CONSUL_HTTP_TOKEN"))) {
        return true;
    }
    DICT_FOR_EACH (entry, catalog_copy_pods(reader->catalog)) {
        const struct catalog_entry *first = entry->value;
        if (str_eq(first->instance->token_hash, consul_client_token_hash(reader->client))) {
            return true;
        }
    }
    return false;
}

static void
tell_skipped(const struct cluster_consul *reader, const char *why)
{
    const struct consul_settings *consul = &config_settings(reader->config)->consul;
    bool guessed = str_eq(config_source(reader->config, "consul.address"), "default");
    strlist_take(&reader->snapshot->skipped,
                 xasprintf("Consul's catalog at %s: %s%s%s", consul->address, why,
                           guessed ? "; set CONSUL_HTTP_ADDR" : "",
                           str_empty(consul->auth_method)
                               ? ""
                               : "; this command does not log in, so set CONSUL_HTTP_TOKEN"));
}

void
cluster_consul_read(struct cluster_consul *reader, struct snapshot *snapshot)
{
    reader->snapshot = snapshot;
    if (reader->error) {
        tell_skipped(reader, reader->error);
        return;
    }
    reader->catalog = catalog_copy_create(reader->settings.sync.namespaces);
    ask_consul((struct consul_read){reader, NULL, take_leader}, "/v1/status/leader", NULL, NULL);
    wait_for_room(reader, 0);
    ask_consul((struct consul_read){reader, NULL, take_token}, "/v1/acl/token/self", NULL, NULL);
    ask_consul((struct consul_read){reader, NULL, take_nodes}, "/v1/catalog/nodes", NULL, NULL);
    wait_for_room(reader, 0);
    read_catalog(reader);
    snapshot->token_expires =
        reader->token_expires && is_agents_token(reader) ? reader->token_expires : 0;

    if (reader->failure) {
        tell_skipped(reader, reader->failure);
        catalog_copy_destroy(STEAL(reader->catalog));
    } else if (reader->hidden.count) {
        strlist_sort_unique(&reader->hidden);
        strlist_take(&snapshot->skipped,
                     xasprintf("the instances of %s%s: Consul does not show them; this token may "
                               "lack service:read",
                               reader->hidden.items[0],
                               reader->hidden.count > 1 ? " and other names" : ""));
    }
    snapshot->catalog = STEAL(reader->catalog);
    strlist_clear(&reader->hidden);
    xreplace(&reader->failure, NULL);
}
