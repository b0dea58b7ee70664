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
finish_calls(struct errand *errand, const struct calls *calls)
{
    while (calls_busy(calls)) {
        ev_run(errand->loop, EVRUN_ONCE);
    }
}

bool
errand_begin(struct errand *errand, const struct arguments *arguments)
{
    *errand = (struct errand){.arguments = arguments, .config = command_load_config(arguments)};
    if (!errand->config) {
        errand->status = EXIT_USAGE;
        return false;
    }
    errand->settings = config_settings(errand->config);
    errand->dry_run = arguments->dry_run || errand->settings->dry_run;
    errand->items = json_object_new_array();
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
errand_connect(struct errand *errand, bool kubernetes_too)
{
    const struct settings *settings = errand->settings;
    errand->loop = ev_loop_new(EVFLAG_AUTO);
    if (!errand->loop) {
        errand_fail(errand, "cannot make an event loop");
        return false;
    }

    AUTO_FREE char *error = check_files(&settings->consul);
    if (!error && kubernetes_too) {
        errand->kube = kube_create(errand->loop, &settings->kubernetes, NULL, NULL, &error);
    }
    if (!error) {
        errand->consul = consul_client_create(errand->loop, settings, NULL, NULL, &error);
    }
    if (error) {
        command_error("%s", error);
        errand->status = EXIT_USAGE;
        return false;
    }

    for (int64_t deadline = clock_now() + PATIENCE; !consul_client_ready(errand->consul);) {
        if (consul_client_error(errand->consul) && clock_now() >= deadline) {
            errand_fail(errand, "Consul at %s: %s", settings->consul.address,
                        consul_client_error(errand->consul));
            return false;
        }
        ev_run(errand->loop, EVRUN_ONCE);
    }
    return true;
}

static void
print_report(const struct errand *errand, const char *if_empty)
{
    static const struct column columns[] = {
        {.heading = "KIND", .path = "kind"},
        {.heading = "NAME", .path = "name"},
        {.heading = "RESULT", .path = "result", .state = true},
        {.heading = "DETAIL", .path = "detail", .wrap = true},
    };
    if (errand->arguments->json) {
        AUTO_JSON json_object *report = json_object_new_object();
        js_set_bool(report, "complete", errand->status == EXIT_FINE);
        js_set_bool(report, "dry_run", errand->dry_run);
        js_set(report, "items", json_object_get(errand->items));
        command_print_json(report);
    } else if (js_length(errand->items)) {
        table_print(errand->items, columns, ARRAY_SIZE(columns), false);
    } else if (errand->status == EXIT_FINE) {
        puts(if_empty);
    }
}

enum exit_status
errand_end(struct errand *errand, const char *if_empty)
{
    if (errand->status != EXIT_USAGE) {
        print_report(errand, if_empty);
    }
    json_object_put(errand->items);
    consul_client_destroy(errand->consul);
    kube_destroy(errand->kube);
    if (errand->loop) {
        ev_loop_destroy(errand->loop);
    }
    config_destroy(errand->config);
    return errand->status;
}

void
errand_fail(struct errand *errand, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    AUTO_FREE char *message = xvasprintf(format, args);
    va_end(args);
    command_error("%s", message);
    errand->status = EXIT_TROUBLE;
}

void
errand_record(struct errand *errand, const char *kind, const char *name, enum errand_result result,
              const char *detail)
{
    const char *words[] = {
        [ERRAND_REMOVED] = errand->dry_run ? "would-remove" : "removed",
        [ERRAND_KEPT] = "kept",
        [ERRAND_FAILED] = "failed",
    };
    json_object *item = js_append_object(errand->items);
    js_set_string(item, "kind", kind);
    js_set_string(item, "name", name);
    js_set_string(item, "result", words[result]);
    js_set_string(item, "detail", str_or(detail, ""));
    if (result == ERRAND_FAILED) {
        errand->status = EXIT_TROUBLE;
    }
}

void
errand_reply_clear(struct errand_reply *reply)
{
    free(reply->error);
    json_object_put(reply->object);
    *reply = (struct errand_reply){0};
}

static void
on_consul_reply(void *aux, const struct http_reply *reply, const char *error)
{
    *(struct errand_reply *) aux =
        (struct errand_reply){.status = reply->status, .error = xstrdup_or_null(error)};
}

struct errand_reply
errand_call(struct errand *errand, const char *method, const char *prefix, const char *name,
            const char *ns, json_object *body)
{
    struct errand_reply reply = {.status = 200};
    if (errand->dry_run && !str_eq(method, "GET")) {
        return reply;
    }
    AUTO_TEXT struct text path = {0};
    text_puts(&path, prefix);
    text_put_url(&path, str_or(name, ""));

    struct calls calls = {0};
    struct consul_request request = {.method = method, .path = path.data, .ns = ns, .body = body};
    consul_send(errand->consul, &calls, &request, on_consul_reply, &reply);
    finish_calls(errand, &calls);
    return reply;
}

struct listing {
    bool (*wanted)(const void *aux, json_object *item);
    const void *aux;
    json_object *items;
    char *error;
};

static void
on_item(void *aux, const struct split_item *text)
{
    struct listing *listing = aux;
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
    struct listing *listing = aux;
    if (error || !split_all(reply->body, reply->length, on_item, listing)) {
        xreplace(&listing->error, xstrdup(str_or(error, "the reply is malformed")));
    }
}

json_object *
errand_list(struct errand *errand, const char *path,
            bool (*wanted)(const void *aux, json_object *item), const void *aux)
{
    struct listing listing = {wanted, aux, json_object_new_array(), NULL};
    struct consul_request request = {
        .path = path,
        .ns = errand->settings->sync.namespaces ? "*" : NULL,
        .timeout = LIST_TIMEOUT,
        .max_body = LIST_LIMIT,
    };
    struct calls calls = {0};
    consul_send(errand->consul, &calls, &request, on_list, &listing);
    finish_calls(errand, &calls);
    if (listing.error) {
        errand_fail(errand, "cannot list %s: %s", path, listing.error);
        free(listing.error);
        json_object_put(listing.items);
        return NULL;
    }
    return listing.items;
}

const char *
errand_namespace_of(const struct errand *errand, json_object *item)
{
    return errand->settings->sync.namespaces ? js_string(item, "Namespace") : NULL;
}

static void
on_kube_reply(void *aux, const struct kube_reply *reply)
{
    *(struct errand_reply *) aux = (struct errand_reply){
        .status = reply->status,
        .error = xstrdup_or_null(reply->error),
        .absent = reply->absent,
        .object = json_object_get(reply->body),
    };
}

struct errand_reply
errand_kube_get(struct errand *errand, const struct kube_kind *kind, const char *ns,
                const char *name)
{
    struct errand_reply reply = {0};
    struct calls calls = {0};
    kube_get(errand->kube, &calls, kind, ns, name, on_kube_reply, &reply);
    finish_calls(errand, &calls);
    return reply;
}
