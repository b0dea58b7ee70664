/* Lookups go through the write queue for its retries and its limit on concurrency, and because
 * whoever waits for the queue to drain must wait for them too. */
#include <stdlib.h>
#include <string.h>

#include "agent/cluster/routes/leader.h"
#include "k8s/json/js.h"
#include "k8s/json/stream.h"

#define MAX_CATALOG_BYTES ((size_t) 64 << 20)

/* While more answers are on their way, compiling for each would be wasted. */
#define BATCH_DELAY 100

struct name_reading {
    struct catalog_name name;
    bool malformed;
};

static void
name_destroy(void *name)
{
    if (name) {
        catalog_name_clear(name);
        free(name);
    }
}

static void
read_instance(void *aux, const struct json_stream_item *item)
{
    struct name_reading *reading = aux;
    AUTO_JSON json_object *instance = js_parse(item->text, item->length, NULL);
    reading->malformed |= item->name || !js_object(instance, "");
    catalog_name_add(&reading->name, instance);
}

static bool
is_same(const struct catalog_name *a, const struct catalog_name *b)
{
    return a && strlist_equal(&a->all.namespaces, &b->all.namespaces) &&
           strlist_equal(&a->except_gateways.namespaces, &b->except_gateways.namespaces);
}

static void
on_instances(void *aux, const struct http_reply *reply, const char *error)
{
    struct work_item *item = aux;
    struct routes_leader *leader = item->aux;
    struct name_reading reading = {0};
    if (error || reply->body[strspn(reply->body, " \r\n")] != '[' ||
        !json_stream_all(reply->body, reply->length, read_instance, &reading) ||
        reading.malformed) {
        AUTO_FREE char *failure = xasprintf("cannot look up %s in the catalog: %s", item->key,
                                            str_or(error, "the reply is not a list of instances"));
        catalog_name_clear(&reading.name);
        routes_leader_retry_after(item, reply->retry_after, failure);
        return;
    }

    struct catalog_name *name = xmalloc(sizeof *name);
    *name = reading.name;
    struct catalog_name *old = dict_put(&leader->catalog, item->key, name);
    if (!is_same(old, name)) {
        routes_reconcile_within(leader, worker_pending(leader->lookups) > 1 ? BATCH_DELAY : 0,
                                true);
    }
    name_destroy(old);
    routes_leader_finish(item, WORK_DONE, NULL);
}

static void
look_up(struct work_item *item)
{
    AUTO_TEXT struct text path = {0};
    text_puts(&path, "/v1/catalog/service/");
    text_put_url(&path, item->key);
    routes_leader_send(item->aux, &item->calls,
                       (struct consul_request){.path = path.data, .max_body = MAX_CATALOG_BYTES},
                       on_instances, item);
}

struct worker *
catalog_create_worker(struct routes_leader *leader)
{
    struct worker_spec spec = {.job = ROUTES_JOB, .concurrency = 3, .run = look_up, .aux = leader};
    return worker_create(leader->context->queue, &spec);
}

void
catalog_refresh(struct routes_leader *leader, bool all)
{
    const struct dict *wanted = &leader->plan->names;
    DICT_FOR_EACH (name, &leader->looked_up) {
        if (!dict_has(wanted, name->key)) {
            worker_cancel(leader->lookups, name->key);
            free(dict_remove(&leader->failures, name->key));
            name_destroy(dict_remove(&leader->catalog, name->key));
            dict_remove(&leader->looked_up, name->key);
        }
    }
    DICT_FOR_EACH (name, wanted) {
        if (!dict_has(&leader->looked_up, name->key)) {
            dict_put(&leader->looked_up, name->key, NULL);
            worker_submit_urgent(leader->lookups, name->key);
        } else if (all) {
            worker_submit(leader->lookups, name->key);
        }
    }
}

void
catalog_clear(struct routes_leader *leader)
{
    dict_clear(&leader->catalog, name_destroy);
    dict_clear(&leader->looked_up, NULL);
}
