#include "agent/kube/client.h"

#include <stdlib.h>

#include "agent/kube/conn.h"
#include "k8s/json/js.h"
#include "k8s/json/peek.h"
#include "k8s/watch/kube-outcome.h"

const struct kube_kind kube_pods = {"v1", "Pod", "pods"};
const struct kube_kind kube_services = {"v1", "Service", "services"};
const struct kube_kind kube_namespaces = {"v1", "Namespace", "namespaces"};
const struct kube_kind kube_slices = {"discovery.k8s.io/v1", "EndpointSlice", "endpointslices"};
const struct kube_kind kube_nodes = {"v1", "Node", "nodes"};
const struct kube_kind kube_node_reports = {"meshlet.io/v1alpha1", "NodeReport", "nodereports"};

struct kube_exchange {
    struct kube *kube;
    bool is_write;
    char *name;
    kube_done_fn *done;
    void *aux;
};

static void
exchange_destroy(void *aux)
{
    struct kube_exchange *exchange = aux;
    free(exchange->name);
    free(exchange);
}

/* A watch reads an object without its managedFields, so they must not make it unreadable here. */
static json_object *
parse_body(const struct http_reply *http, char **malformed)
{
    AUTO_TEXT struct text rest = {0};
    json_object *body = js_parse(http->body, http->length, malformed);
    if (!body && http->length <= JS_MAX_BYTES &&
        json_peek_without_items(http->body, http->length, "metadata.managedFields", &rest)) {
        body = js_parse(rest.data, rest.length, NULL);
    }
    return body;
}

static void
on_reply(void *aux, const struct http_reply *http)
{
    struct kube_exchange *exchange = aux;
    struct kube *kube = exchange->kube;
    kube_conn_replied(kube, http);

    AUTO_FREE char *malformed = NULL;
    AUTO_JSON json_object *body = parse_body(http, &malformed);
    AUTO_FREE char *error = NULL;
    struct kube_reply reply = {.status = http->status, .retry_after = http->retry_after};
    if (http->status < 200 || http->status >= 300) {
        error = kube_conn_describe(kube, http);

    } else if (!js_object(body, "")) {
        error = xasprintf("the API server's reply cannot be read: %s",
                          str_or(malformed, "it is not an object"));
        reply.status = 0;
    } else {
        reply.body = body;
    }
    reply.error = error;
    reply.outcome = kube_outcome(reply.status, body, exchange->name);
    reply.absent = reply.outcome == OUTCOME_ABSENT;

    if (exchange->is_write) {
        metrics_count_write(kube_conn_metrics(kube), TARGET_KUBERNETES, error != NULL);
    }
    exchange->done(exchange->aux, &reply);
}

void
kube_send(struct kube *kube, struct calls *calls, const struct kube_request *request,
          kube_done_fn *done, void *aux)
{
    AUTO_TEXT struct text path = {0};
    kube_conn_put_path(&path, request->kind, request->ns, request->name);
    if (request->subresource) {
        text_putc(&path, '/');
        text_put_url(&path, request->subresource);
    }
    if (request->query) {
        text_format(&path, "?%s", request->query);
    }

    struct kube_exchange *exchange = xmalloc(sizeof *exchange);
    *exchange = (struct kube_exchange){
        .kube = kube,
        .is_write = !request->uncounted && !str_eq(str_or(request->method, "GET"), "GET"),
        .name = xstrdup_or_null(request->name),
        .done = done,
        .aux = aux,
    };
    kube_conn_send(kube, calls,
                   (struct http_request){
                       .method = request->method,
                       .path = path.data,
                       .body = request->body ? js_dump(request->body) : NULL,
                       .content_type = request->content_type,
                       .timeout = request->timeout,
                       .done = on_reply,
                       .release = exchange_destroy,
                       .aux = exchange,
                   });
}

void
kube_get(struct kube *kube, struct calls *calls, const struct kube_kind *kind, const char *ns,
         const char *name, kube_done_fn *done, void *aux)
{
    kube_send(kube, calls, &(struct kube_request){.kind = kind, .ns = ns, .name = name}, done, aux);
}
