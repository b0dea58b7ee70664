#include "consul/sync/instance-table.h"

#include <stdlib.h>
#include <string.h>

#include "k8s/json/js.h"
#include "k8s/json/peek.h"
#include "k8s/json/stream.h"
#include "k8s/util/text.h"

struct instance_table {
    struct dict instances; /* ID -> struct instance */
    struct dict pods;      /* pod key -> its first instance */
    struct dict usage;     /* Kubernetes namespace -> struct instance_usage */

    struct dict written; /* IDs written since the current list was asked for. */
    uint64_t listed;     /* A hash of the last list, or 0 if there have been writes since. */
};

struct instance_table *
instance_table_create(void)
{
    return xcalloc(1, sizeof(struct instance_table));
}

void
instance_table_destroy(struct instance_table *table)
{
    dict_clear(&table->instances, instance_destroy);
    dict_clear(&table->pods, NULL);
    dict_clear(&table->usage, free);
    dict_clear(&table->written, NULL);
    free(table);
}

const struct dict *
instance_table_all(const struct instance_table *table)
{
    return &table->instances;
}

const struct dict *
instance_table_pods(const struct instance_table *table)
{
    return &table->pods;
}

struct instance *
instance_table_edit(struct instance_table *table, const char *id)
{
    return dict_get(&table->instances, id);
}

const struct instance *
instance_table_get(const struct instance_table *table, const char *id)
{
    return dict_get(&table->instances, id);
}

const struct instance *
instance_table_of_pod(const struct instance_table *table, const char *pod_key)
{
    return dict_get(&table->pods, pod_key);
}

struct instance_usage
instance_table_usage(const struct instance_table *table, const char *ns)
{
    const struct instance_usage *usage = dict_get(&table->usage, ns);
    return usage ? *usage : (struct instance_usage){0};
}

/* 'sign' is 1 or -1. */
static void
count_usage(struct instance_table *table, const struct instance *instance, int sign)
{
    struct instance_usage *usage = dict_get(&table->usage, instance->pod_ns);
    if (!usage) {
        usage = xcalloc(1, sizeof *usage);
        dict_put(&table->usage, instance->pod_ns, usage);
    }
    usage->count += (size_t) sign;
    usage->bytes += (size_t) sign * instance->size;
    if (!usage->count) {
        free(dict_remove(&table->usage, instance->pod_ns));
    }
}

struct instance *
instance_table_take(struct instance_table *table, const char *id)
{
    struct instance *instance = dict_remove(&table->instances, id);
    if (instance && instance->pod_key) {
        count_usage(table, instance, -1);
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
        instance->history = old->history;
        old->history = (struct instance_history){0};
    }
    instance_destroy(old);

    dict_put(&table->instances, instance->id, instance);
    if (instance->pod_key) {
        count_usage(table, instance, 1);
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
    struct instance *instance = instance_table_edit(table, id);
    if (instance) {
        instance->digest = 0;
    }
    dict_put(&table->written, id, NULL);
    table->listed = 0;
}

void
instance_table_retry_refused(struct instance_table *table)
{
    DICT_FOR_EACH (entry, &table->instances) {
        refusals_hasten(((struct instance *) entry->value)->history.refusals);
    }
}

/* Rights go by the service's name, so one instance of each is tried, and one at a time. */
struct token_access
instance_table_test_access(struct instance_table *table)
{
    const char *denial = NULL;
    int64_t denied_at = 0, accepted_at = 0;
    struct dict denied_names = {0};
    DICT_FOR_EACH (entry, &table->instances) {
        const struct instance *instance = entry->value;
        const char *words = refusals_denial(instance->history.refusals, &denied_at);
        accepted_at = MAX(accepted_at, instance->history.refreshed_at);
        if (words) {
            denial = words;
            dict_put(&denied_names, str_or(instance->definition->name, ""), NULL);
        }
    }

    struct token_access access = {.lockout = accepted_at > denied_at ? NULL : denial};
    DICT_FOR_EACH (entry, &table->instances) {
        struct instance *instance = entry->value;
        if (access.lockout && instance_is_present(instance) && instance->checks.ttl &&
            instance->owner != OWNER_CONSUL_K8S && !instance->history.probing &&
            !dict_has(&denied_names, instance->definition->name)) {
            instance->history.probing = true;
            access = (struct token_access){.probe_pod = instance->pod_key};
        }
    }
    dict_clear(&denied_names, NULL);
    return access;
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

/* Returns NULL for an item past the limits, which is not malformed. */
static json_object *
parse_member(struct agent_listing *listing, const struct json_stream_item *item)
{
    json_object *value = json_stream_item_parse(item);
    bool too_large = !value && json_stream_item_is_past_limits(item);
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
    if (known && instance_is_present(known) && known->digest == digest) {
        instance_destroy(dict_put(&listing->instances, known->id, NULL));
        return;
    }

    AUTO_JSON json_object *service = parse_member(listing, item);
    struct instance *instance = service ? instance_parse(service, listing->consul_namespaces)
                                        : instance_parse_partly(item, listing->consul_namespaces);
    if (instance) {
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
take_vanished(struct instance_table *table, const struct dict *listed)
{
    bool changed = false;
    DICT_FOR_EACH (entry, &table->instances) {
        struct instance *instance = entry->value;
        if (!instance_is_present(instance) || dict_has(listed, entry->key) ||
            dict_has(&table->written, entry->key)) {
            continue;
        }
        changed = true;
        if (instance->owner == OWNER_MESHLET && !instance->partial) {
            instance->state = INSTANCE_LOST;
        } else {
            instance_destroy(instance_table_take(table, instance->id));
        }
    }
    return changed;
}

static bool
take_differences(struct instance_table *table, struct dict *listed)
{
    bool changed = take_vanished(table, listed);
    DICT_FOR_EACH (entry, listed) {
        struct instance *known = instance_table_edit(table, entry->key), *instance = entry->value;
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
