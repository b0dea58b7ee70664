#include "consul/names/name-use.h"

#include <string.h>

#include "k8s/json/js.h"
#include "k8s/json/stream.h"

struct name_use_reader {
    struct name_use *use;
    bool malformed;
};

static void
count_instance(void *aux, const struct json_stream_item *item)
{
    struct name_use_reader *reader = aux;
    AUTO_JSON json_object *instance = json_stream_item_parse(item);

    /* One that is too large to parse counts as nobody's in particular. */
    reader->malformed |= !js_object(instance, "") && !json_stream_item_is_past_limits(item);
    json_object *meta = js_object(instance, "ServiceMeta");
    const char *ns = str_or(js_string(meta, "k8s-namespace"), js_string(meta, "external-k8s-ns"));
    strlist_add_new(&reader->use->namespaces, str_or(ns, ""));
    if (!js_is(instance, "ServiceKind", "ingress-gateway")) {
        strlist_add_new(&reader->use->except_gateways, str_or(ns, ""));
    }
}

bool
name_use_read(struct name_use *use, const char *reply, size_t length)
{
    struct name_use_reader reader = {.use = use};
    bool whole = reply[strspn(reply, " \t\r\n")] == '[' &&
                 json_stream_all(reply, length, count_instance, &reader);
    strlist_sort(&use->namespaces);
    strlist_sort(&use->except_gateways);
    return whole && !reader.malformed;
}

void
name_use_extend(struct name_use *use, const struct name_use *other)
{
    strlist_extend(&use->namespaces, &other->namespaces);
    strlist_extend(&use->except_gateways, &other->except_gateways);
    strlist_sort_unique(&use->namespaces);
    strlist_sort_unique(&use->except_gateways);
}

bool
name_use_equal(const struct name_use *a, const struct name_use *b)
{
    return a->partial == b->partial && strlist_equal(&a->namespaces, &b->namespaces) &&
           strlist_equal(&a->except_gateways, &b->except_gateways);
}

void
name_use_clear(struct name_use *use)
{
    strlist_clear(&use->namespaces);
    strlist_clear(&use->except_gateways);
    use->partial = false;
}
