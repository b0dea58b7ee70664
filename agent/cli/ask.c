#include "agent/cli/ask.h"

#include <curl/curl.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "agent/settings/checks.h"
#include "k8s/json/js.h"
#include "k8s/util/scalar.h"

/* Longer than the agent's own requests may take while it explains. */
#define ANSWER_TIME SECONDS(14)

char *
ask_socket(const struct arguments *arguments)
{
    return arguments->socket ? xstrdup(arguments->socket)
                             : config_find_socket(arguments->config, &arguments->sets, environ);
}

static size_t
receive(char *bytes, size_t size UNUSED, size_t length, void *body_)
{
    struct text *body = body_;
    text_put(body, bytes, length);
    return body->length > JS_MAX_BYTES ? 0 : length;
}

static char *
describe_failure(const char *socket, CURLcode code)
{
    if (code == CURLE_OPERATION_TIMEDOUT) {
        return xasprintf("the agent at %s does not answer", socket);
    }
    if (code != CURLE_COULDNT_CONNECT) {
        return xasprintf("no answer from the agent at %s: %s", socket, curl_easy_strerror(code));
    }
    if (access(socket, W_OK) && errno != ENOENT) {
        return xasprintf("cannot reach the agent at %s: %s", socket, strerror(errno));
    }
    return xasprintf("no agent is running at %s (--socket names another)", socket);
}

static CURLcode
exchange(const char *socket, const char *method, const char *path, int64_t timeout,
         struct text *body, long *status)
{
    CURL *curl = curl_easy_init();
    if (!curl) {
        mem_exhausted();
    }
    AUTO_FREE char *url = xasprintf("http://localhost%s", path);
    curl_easy_setopt(curl, CURLOPT_URL, url);
    curl_easy_setopt(curl, CURLOPT_UNIX_SOCKET_PATH, socket);
    curl_easy_setopt(curl, CURLOPT_PROXY, "");
    curl_easy_setopt(curl, CURLOPT_PATH_AS_IS, 1L);
    curl_easy_setopt(curl, CURLOPT_CUSTOMREQUEST, method);
    curl_easy_setopt(curl, CURLOPT_TIMEOUT_MS, (long) MAX(timeout, 1));
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, receive);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, body);

    CURLcode code = curl_easy_perform(curl);
    curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, status);
    curl_easy_cleanup(curl);
    return code;
}

json_object *
ask_at(const char *socket, const char *method, const char *path, int64_t timeout, char **error)
{
    if (check_socket_path(socket)) {
        *error = xasprintf("a socket needs %s", check_socket_path(socket));
        return NULL;
    }

    AUTO_TEXT struct text body = {0};
    long status = 0;
    CURLcode code = exchange(socket, method, path, timeout, &body, &status);
    if (code != CURLE_OK) {
        *error = describe_failure(socket, code);
        return NULL;
    }

    AUTO_JSON json_object *reply = js_parse(text_cstr(&body), body.length, NULL);
    if (!reply || status != 200) {
        *error = xasprintf("the agent at %s answered %ld: %s", socket, status,
                           str_or(js_string(reply, "error"), "not as meshlet does"));
        return NULL;
    }
    return STEAL(reply);
}

json_object *
ask(const struct arguments *arguments, const char *method, const char *path)
{
    AUTO_FREE char *socket = ask_socket(arguments);
    AUTO_FREE char *error = NULL;
    json_object *reply = ask_at(socket, method, path, ANSWER_TIME, &error);
    if (!reply) {
        command_error("%s", error);
    }
    return reply;
}

static bool
say_if_left_out(const struct arguments *arguments, const char *job)
{
    AUTO_JSON json_object *status = ask(arguments, "GET", "/v1/status");
    const char *detail = js_string(js_find(js_array(status, "components"), "name", job), "detail");
    bool left_out = str_starts(detail, "agent.role is ");
    if (left_out) {
        command_error("%s", detail);
    }
    return left_out;
}

enum exit_status
ask_and_list(const struct arguments *arguments, const char *path, const struct column *columns,
             size_t n_columns, const char *if_empty)
{
    AUTO_JSON json_object *rows = ask(arguments, "GET", path);
    if (!rows) {
        return EXIT_TROUBLE;
    }
    if (arguments->json) {
        command_print_json(rows);
    } else if (js_length(rows)) {
        table_print(rows, columns, n_columns, arguments->wide);
    }
    if (!js_length(rows) && !say_if_left_out(arguments, str_after(path, "/v1/")) &&
        !arguments->json) {
        fprintf(stderr, "%s\n", if_empty);
    }
    return EXIT_FINE;
}
