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

struct reading {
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
read_instance(void *aux, const struct split_item *item)
{
    struct reading *reading = aux;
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
    struct write *write = aux;
    struct term *term = write->aux;
    struct reading reading = {0};
    if (error || reply->body[strspn(reply->body, " \r\n")] != '[' ||
        !split_all(reply->body, reply->length, read_instance, &reading) || reading.malformed) {
        AUTO_FREE char *failure = xasprintf("cannot look up %s in the catalog: %s", write->key,
                                            str_or(error, "the reply is not a list of instances"));
        catalog_name_clear(&reading.name);
        term_retry_after(write, reply->retry_after, failure);
        return;
    }

    struct catalog_name *name = xmalloc(sizeof *name);
    *name = reading.name;
    struct catalog_name *old = dict_put(&term->catalog, write->key, name);
    if (!is_same(old, name)) {
        review_within(term, writer_pending(term->lookups) > 1 ? BATCH_DELAY : 0, true);
    }
    name_destroy(old);
    term_finish(write, WRITE_DONE, NULL);
}

static void
look_up(struct write *write)
{
    AUTO_TEXT struct text path = {0};
    text_puts(&path, "/v1/catalog/service/");
    text_put_url(&path, write->key);
    term_send(write->aux, &write->calls,
              (struct consul_request){.path = path.data, .max_body = MAX_CATALOG_BYTES},
              on_instances, write);
}

struct writer *
catalog_create_writer(struct term *term)
{
    struct writer_spec spec = {.job = ROUTES_JOB, .concurrency = 3, .run = look_up, .aux = term};
    return writer_create(term->agent->queue, &spec);
}

void
catalog_refresh(struct term *term, bool all)
{
    const struct dict *wanted = &term->plan->names;
    DICT_FOR_EACH (name, &term->looked_up) {
        if (!dict_has(wanted, name->key)) {
            writer_cancel(term->lookups, name->key);
            free(dict_remove(&term->failures, name->key));
            name_destroy(dict_remove(&term->catalog, name->key));
            dict_remove(&term->looked_up, name->key);
        }
    }
    DICT_FOR_EACH (name, wanted) {
        if (!dict_has(&term->looked_up, name->key)) {
            dict_put(&term->looked_up, name->key, NULL);
            writer_submit_urgent(term->lookups, name->key);
        } else if (all) {
            writer_submit(term->lookups, name->key);
        }
    }
}

void
catalog_clear(struct term *term)
{
    dict_clear(&term->catalog, name_destroy);
    dict_clear(&term->looked_up, NULL);
}
