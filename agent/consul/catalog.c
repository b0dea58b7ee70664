#include "agent/consul/catalog.h"

#include <stdlib.h>

#include "consul/api/outcome.h"
#include "k8s/util/text.h"

/* A name with thousands of instances has a long entry. */
#define MAX_REPLY ((size_t) 64 << 20)

struct catalog_read {
    struct call call;
    struct calls request;
    catalog_done_fn *done;
    void *aux;
};

static void
cancel(struct call *call)
{
    struct catalog_read *read = CONTAINER_OF(call, struct catalog_read, call);
    calls_cancel(&read->request);
    free(read);
}

static void
on_instances(void *aux, const struct http_reply *http, const char *error)
{
    AUTO_FREE struct catalog_read *read = aux;
    struct catalog_reply reply = {
        .outcome = consul_outcome(http->status, error),
        .error = error,
        .unreachable = !http->status && !http->timed_out,
        .retry_after = http->retry_after,
        .use.partial = http->filtered,
    };
    if (!error && !name_use_read(&reply.use, http->body, http->length)) {
        reply.outcome = OUTCOME_RETRY;
        reply.error = "the reply is not a list of instances";
    }
    call_leave(&read->call);
    read->done(read->aux, &reply);
    name_use_clear(&reply.use);
}

static void
start_read(struct consul_client *client, struct calls *calls, const char *consul_ns,
           const char *name, const char *query, catalog_done_fn *done, void *aux)
{
    struct catalog_read *read = xmalloc(sizeof *read);
    *read = (struct catalog_read){.done = done, .aux = aux};
    call_join(&read->call, calls, cancel);

    AUTO_TEXT struct text path = {0};
    text_puts(&path, "/v1/catalog/service/");
    text_put_url(&path, name);
    text_puts(&path, query);
    consul_send(client, &read->request,
                &(struct consul_request){.path = path.data, .ns = consul_ns, .max_body = MAX_REPLY},
                on_instances, read);
}

void
catalog_read_name(struct consul_client *client, struct calls *calls, const char *consul_ns,
                  const char *name, catalog_done_fn *done, void *aux)
{
    start_read(client, calls, consul_ns, name, "", done, aux);
}

void
catalog_read_strangers(struct consul_client *client, struct calls *calls, const char *consul_ns,
                       const char *name, const char *except_ns, catalog_done_fn *done, void *aux)
{
    AUTO_FREE char *filter = xasprintf("ServiceMeta[\"k8s-namespace\"] != \"%s\" and "
                                       "ServiceMeta[\"external-k8s-ns\"] != \"%s\"",
                                       except_ns, except_ns);
    AUTO_TEXT struct text query = {0};
    text_puts(&query, "?stale&filter=");
    text_put_url(&query, filter);
    start_read(client, calls, consul_ns, name, query.data, done, aux);
}
