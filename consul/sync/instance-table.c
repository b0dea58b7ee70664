#include "consul/sync/instance-table.h"

#include <stdlib.h>
#include <string.h>

#include "k8s/json/js.h"
#include "k8s/json/peek.h"
#include "k8s/json/stream.h"

void
instance_table_clear(struct instance_table *table)
{
    dict_clear(&table->instances, instance_destroy);
    dict_clear(&table->pods, NULL);
    dict_clear(&table->written, NULL);
    table->listed = 0;
}

struct instance *
instance_table_get(const struct instance_table *table, const char *id)
{
    return dict_get(&table->instances, id);
}

struct instance *
instance_table_of_pod(const struct instance_table *table, const char *pod_key)
{
    return dict_get(&table->pods, pod_key);
}

struct instance *
instance_table_take(struct instance_table *table, const char *id)
{
    struct instance *instance = dict_remove(&table->instances, id);
    if (instance && instance->pod_key) {
        struct instance *first = dict_remove(&table->pods, instance->pod_key);
        struct instance **link = &first;
        while (*link && *link != instance) {
            link = &(*link)->next_of_pod;
        }
        *link = instance->next_of_pod;
        instance->next_of_pod = NULL;
        if (first) {
            dict_put(&table->pods, instance->pod_key, first);
        }
    }
    return instance;
}

void
instance_table_put(struct instance_table *table, struct instance *instance)
{
    struct instance *old = instance_table_take(table, instance->id);
    if (old && old->owner == instance->owner && str_eq(old->pod_key, instance->pod_key) &&
        str_eq(old->pod_uid, instance->pod_uid)) {
        instance->memory = old->memory;
        old->memory = (struct instance_memory){0};
    }
    instance_destroy(old);

    instance->memory.registered |= instance->present;
    dict_put(&table->instances, instance->id, instance);
    if (instance->pod_key) {
        instance->next_of_pod = dict_put(&table->pods, instance->pod_key, instance);
    }
}

void
instance_table_expect_list(struct instance_table *table)
{
    dict_clear(&table->written, NULL);
}

void
instance_table_note_write(struct instance_table *table, const char *id)
{
    struct instance *instance = instance_table_get(table, id);
    if (instance) {
        instance->digest = 0;
    }
    dict_put(&table->written, id, NULL);
    table->listed = 0;
}

/* Parsing a full node's list takes long enough to delay a health change, and it mostly repeats the
 * last one.  So each instance's text is hashed with its checks', and parsed only if that is new. */
struct agent_listing {
    const struct instance_table *table;
    bool consul_namespaces;

    struct dict check_digests; /* service ID -> uint64_t */
    struct dict instances;     /* ID -> struct instance, or NULL if it reads as it did. */
    bool malformed;
};

/* Returns NULL for an item past the limits, which is nothing of ours and is passed over. */
static json_object *
parse_member(struct agent_listing *listing, const struct json_stream_item *item)
{
    json_object *value = item->truncated ? NULL : js_parse(item->text, item->length, NULL);
    bool too_large = !value && (item->truncated || js_is_past_limits(item->text, item->length));
    listing->malformed |= !too_large && !js_object(value, "");
    return value;
}

static void
digest_check(void *aux, const struct json_stream_item *item)
{
    struct agent_listing *listing = aux;
    AUTO_FREE char *id = json_peek_string(item->text, item->length, "ServiceID");
    if (!id) {
        json_object_put(parse_member(listing, item));
        return;
    }
    uint64_t *digest = dict_get(&listing->check_digests, id);
    if (!digest) {
        digest = xcalloc(1, sizeof *digest);
        dict_put(&listing->check_digests, id, digest);
    }
    *digest += hash_bytes(HASH_BASIS, item->text, item->length);
}

static void
take_service(void *aux, const struct json_stream_item *item)
{
    struct agent_listing *listing = aux;
    const uint64_t *checks = dict_get(&listing->check_digests, item->name);
    uint64_t digest = hash_bytes(HASH_BASIS, item->text, item->length) + (checks ? *checks : 0);
    const struct instance *known = instance_table_get(listing->table, item->name);
    if (known && known->present && known->digest == digest) {
        instance_destroy(dict_put(&listing->instances, known->id, NULL));
        return;
    }

    AUTO_JSON json_object *service = parse_member(listing, item);
    if (!service) {
        service = json_object_new_object(); /* Its ID is taken all the same. */
        js_set_string(service, "ID", item->name);
    }
    struct instance *instance = instance_parse(service, listing->consul_namespaces);
    if (instance) {
        instance->present = true;
        instance->digest = digest;
        instance_destroy(dict_put(&listing->instances, instance->id, instance));
    } else {
        listing->malformed = true;
    }
}

static void
take_check(void *aux, const struct json_stream_item *item)
{
    struct agent_listing *listing = aux;
    AUTO_FREE char *id = json_peek_string(item->text, item->length, "ServiceID");
    if (id && !strchr(id, '\\') && !dict_get(&listing->instances, id)) {
        return;
    }
    AUTO_JSON json_object *check = parse_member(listing, item);
    struct instance *instance = dict_get(&listing->instances, js_string(check, "ServiceID"));
    if (instance) {
        instance_add_check(instance, check);
    }
}

static bool
read_map(const char *text, json_stream_fn *take, struct agent_listing *listing)
{
    return text[strspn(text, " \t\r\n")] == '{' &&
           json_stream_all(text, strlen(text), take, listing) && !listing->malformed;
}

static bool
mark_vanished(struct instance_table *table, const struct dict *listed)
{
    bool changed = false;
    DICT_FOR_EACH (entry, &table->instances) {
        struct instance *instance = entry->value;
        if (!instance->present || dict_has(listed, entry->key) ||
            dict_has(&table->written, entry->key)) {
            continue;
        }
        changed = true;
        if (instance->owner == OWNER_MESHLET) {
            instance->present = instance->checks.has_ttl = false;
        } else {
            instance_destroy(instance_table_take(table, instance->id));
        }
    }
    return changed;
}

static bool
take_differences(struct instance_table *table, struct dict *listed)
{
    bool changed = mark_vanished(table, listed);
    DICT_FOR_EACH (entry, listed) {
        struct instance *known = instance_table_get(table, entry->key), *instance = entry->value;
        if (!instance || dict_has(&table->written, entry->key)) {
            continue;
        }
        if (known && instance_equal(known, instance)) {
            known->digest = instance->digest;
        } else {
            instance_table_put(table, STEAL(entry->value));
            changed = true;
        }
    }
    return changed;
}

enum instance_table_change
instance_table_take_list(struct instance_table *table, const char *services, const char *checks,
                         bool consul_namespaces)
{
    uint64_t hash = hash_string(hash_string(HASH_BASIS, services), checks);
    if (hash == table->listed) {
        return INSTANCE_TABLE_SAME;
    }

    struct agent_listing listing = {.table = table, .consul_namespaces = consul_namespaces};
    enum instance_table_change change = INSTANCE_TABLE_MALFORMED;
    if (read_map(checks, digest_check, &listing) && read_map(services, take_service, &listing) &&
        read_map(checks, take_check, &listing)) {
        change = take_differences(table, &listing.instances) ? INSTANCE_TABLE_CHANGED
                                                             : INSTANCE_TABLE_SAME;
        table->listed = dict_count(&table->written) ? 0 : hash;
    }
    dict_clear(&listing.check_digests, free);
    dict_clear(&listing.instances, instance_destroy);
    return change;
}
