#include "agent/cli/oneshot.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "agent/cli/table.h"
#include "agent/runtime/clock.h"
#include "k8s/json/js.h"
#include "k8s/json/stream.h"

#define PATIENCE SECONDS(2) /* For a Consul that is restarting. */
#define LIST_TIMEOUT SECONDS(60)
#define LIST_LIMIT ((size_t) 256 << 20)

/* Each command makes one call at a time, and runs the loop until that has ended. */
static void
finish_calls(struct oneshot *oneshot, const struct calls *calls)
{
    while (calls_busy(calls)) {
        ev_run(oneshot->loop, EVRUN_ONCE);
    }
}

bool
oneshot_begin(struct oneshot *oneshot, const struct arguments *arguments)
{
    *oneshot = (struct oneshot){.arguments = arguments, .config = command_load_config(arguments)};
    if (!oneshot->config) {
        oneshot->status = EXIT_USAGE;
        return false;
    }
    oneshot->settings = config_settings(oneshot->config);
    oneshot->dry_run = arguments->dry_run || oneshot->settings->dry_run;
    oneshot->items = json_object_new_array();
    return true;
}

/* An agent waits for such files to appear; a command had better say so at once. */
static char *
check_files(const struct consul_settings *consul)
{
    const char *files[] = {str_empty(consul->auth_method) ? consul->token_file : "",
                           consul->ca_file, consul->cert_file, consul->key_file};
    for (size_t i = 0; i < ARRAY_SIZE(files); i++) {
        if (*files[i] && access(files[i], R_OK)) {
            return xasprintf("%s: %s", files[i], strerror(errno));
        }
    }
    return NULL;
}

bool
oneshot_connect(struct oneshot *oneshot, bool kubernetes_too)
{
    const struct settings *settings = oneshot->settings;
    oneshot->loop = ev_loop_new(EVFLAG_AUTO);
    if (!oneshot->loop) {
        oneshot_fail(oneshot, "cannot make an event loop");
        return false;
    }

    AUTO_FREE char *error = check_files(&settings->consul);
    if (!error && kubernetes_too) {
        oneshot->kube = kube_create(oneshot->loop, &settings->kubernetes, NULL, NULL, &error);
    }
    if (!error) {
        oneshot->consul = consul_client_create(oneshot->loop, settings, NULL, NULL, &error);
    }
    if (error) {
        command_error("%s", error);
        oneshot->status = EXIT_USAGE;
        return false;
    }

    for (int64_t deadline = clock_now() + PATIENCE; !consul_client_ready(oneshot->consul);) {
        if (consul_client_error(oneshot->consul) && clock_now() >= deadline) {
            oneshot_fail(oneshot, "Consul at %s: %s", settings->consul.address,
                         consul_client_error(oneshot->consul));
            return false;
        }
        ev_run(oneshot->loop, EVRUN_ONCE);
    }
    return true;
}

static void
print_report(const struct oneshot *oneshot, const char *if_empty)
{
    static const struct column columns[] = {
        {.heading = "KIND", .path = "kind"},
        {.heading = "NAME", .path = "name"},
        {.heading = "RESULT", .path = "result", .state = true},
        {.heading = "DETAIL", .path = "detail", .wrap = true},
    };
    if (oneshot->arguments->json) {
        AUTO_JSON json_object *report = json_object_new_object();
        js_set_bool(report, "complete", oneshot->status == EXIT_FINE);
        js_set_bool(report, "dry_run", oneshot->dry_run);
        js_set(report, "items", json_object_get(oneshot->items));
        command_print_json(report);
    } else if (js_length(oneshot->items)) {
        table_print(oneshot->items, columns, ARRAY_SIZE(columns), false);
    } else if (oneshot->status == EXIT_FINE) {
        puts(if_empty);
    }
}

enum exit_status
oneshot_end(struct oneshot *oneshot, const char *if_empty)
{
    if (oneshot->status != EXIT_USAGE) {
        print_report(oneshot, if_empty);
    }
    json_object_put(oneshot->items);
    consul_client_destroy(oneshot->consul);
    kube_destroy(oneshot->kube);
    if (oneshot->loop) {
        ev_loop_destroy(oneshot->loop);
    }
    config_destroy(oneshot->config);
    return oneshot->status;
}

void
oneshot_fail(struct oneshot *oneshot, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    AUTO_FREE char *message = xvasprintf(format, args);
    va_end(args);
    command_error("%s", message);
    oneshot->status = EXIT_TROUBLE;
}

void
oneshot_record(struct oneshot *oneshot, const char *kind, const char *name,
               enum oneshot_result result, const char *detail)
{
    const char *words[] = {
        [ONESHOT_REMOVED] = oneshot->dry_run ? "would-remove" : "removed",
        [ONESHOT_KEPT] = "kept",
        [ONESHOT_FAILED] = "failed",
    };
    json_object *item = js_append_object(oneshot->items);
    js_set_string(item, "kind", kind);
    js_set_string(item, "name", name);
    js_set_string(item, "result", words[result]);
    js_set_string(item, "detail", str_or(detail, ""));
    if (result == ONESHOT_FAILED) {
        oneshot->status = EXIT_TROUBLE;
    }
}

void
oneshot_reply_clear(struct oneshot_reply *reply)
{
    free(reply->error);
    json_object_put(reply->object);
    *reply = (struct oneshot_reply){0};
}

static void
on_consul_reply(void *aux, const struct http_reply *reply, const char *error)
{
    *(struct oneshot_reply *) aux =
        (struct oneshot_reply){.status = reply->status,
                               .error = xstrdup_or_null(error),
                               .lost = !error && str_starts(reply->body, "false")};
}

struct oneshot_reply
oneshot_call(struct oneshot *oneshot, const char *method, const char *prefix, const char *name,
             const char *ns, json_object *body)
{
    struct oneshot_reply reply = {.status = 200};
    if (oneshot->dry_run && !str_eq(method, "GET")) {
        return reply;
    }
    AUTO_TEXT struct text path = {0};
    text_puts(&path, prefix);
    text_put_url(&path, str_or(name, ""));

    struct calls calls = {0};
    struct consul_request request = {.method = method, .path = path.data, .ns = ns, .body = body};
    consul_send(oneshot->consul, &calls, &request, on_consul_reply, &reply);
    finish_calls(oneshot, &calls);
    return reply;
}

struct oneshot_listing {
    bool (*wanted)(const void *aux, json_object *item);
    const void *aux;
    json_object *items;
    char *error;
};

static void
on_item(void *aux, const struct json_stream_item *text)
{
    struct oneshot_listing *listing = aux;
    AUTO_JSON json_object *item = js_parse(text->text, text->length, NULL);
    if (!js_object(item, "")) {
        xreplace(&listing->error, xstrdup("an item of the reply is malformed or too large"));
    } else if (listing->wanted(listing->aux, item)) {
        js_append(listing->items, STEAL(item));
    }
}

static void
on_list(void *aux, const struct http_reply *reply, const char *error)
{
    struct oneshot_listing *listing = aux;
    if (error || !json_stream_all(reply->body, reply->length, on_item, listing)) {
        xreplace(&listing->error, xstrdup(str_or(error, "the reply is malformed")));
    }
}

json_object *
oneshot_list(struct oneshot *oneshot, const char *path,
             bool (*wanted)(const void *aux, json_object *item), const void *aux)
{
    struct oneshot_listing listing = {wanted, aux, json_object_new_array(), NULL};
    struct consul_request request = {
        .path = path,
        .ns = oneshot->settings->sync.namespaces ? "*" : NULL,
        .timeout = LIST_TIMEOUT,
        .max_body = LIST_LIMIT,
    };
    struct calls calls = {0};
    consul_send(oneshot->consul, &calls, &request, on_list, &listing);
    finish_calls(oneshot, &calls);
    if (listing.error) {
        oneshot_fail(oneshot, "cannot list %s: %s", path, listing.error);
        free(listing.error);
        json_object_put(listing.items);
        return NULL;
    }
    return listing.items;
}

const char *
oneshot_namespace_of(const struct oneshot *oneshot, json_object *item)
{
    return oneshot->settings->sync.namespaces ? js_string(item, "Namespace") : NULL;
}

static void
on_kube_reply(void *aux, const struct kube_reply *reply)
{
    *(struct oneshot_reply *) aux = (struct oneshot_reply){
        .status = reply->status,
        .error = xstrdup_or_null(reply->error),
        .absent = reply->absent,
        .object = json_object_get(reply->body),
    };
}

struct oneshot_reply
oneshot_kube_get(struct oneshot *oneshot, const struct kube_kind *kind, const char *ns,
                 const char *name)
{
    struct oneshot_reply reply = {0};
    struct calls calls = {0};
    kube_get(oneshot->kube, &calls, kind, ns, name, on_kube_reply, &reply);
    finish_calls(oneshot, &calls);
    return reply;
}
