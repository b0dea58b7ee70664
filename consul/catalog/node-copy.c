#include "consul/catalog/node-copy.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "consul/registration/check.h"
#include "k8s/json/js.h"
#include "k8s/json/stream.h"

struct catalog_check {
    char *name, *service_id;
    bool passing, critical;
    enum {
        CATALOG_CHECK_OTHER,
        CATALOG_CHECK_OWN,
        CATALOG_CHECK_ALIAS,
        CATALOG_CHECK_MAINTENANCE
    } kind;
};

/* Each reply repeats the whole node, so items are kept by a digest of their text, and only new ones
 * are parsed. */
struct node_copy {
    bool consul_namespaces;
    struct dict checks;    /* digest -> struct catalog_check */
    struct dict summaries; /* service ID -> struct check_summary */
    struct dict instances; /* digest -> struct instance */
    struct dict listed;    /* ID -> the same */
    struct dict vanished, hidden;
};

/* One reply, on its way in. */
struct list_intake {
    const struct node_copy *copy;
    const struct dict *known;
    void *(*parse)(const struct node_copy *, const struct json_stream_item *);
    struct dict items; /* digest -> what was parsed, or NULL if it is known. */
    bool malformed;
};

static void *
parse_check(const struct node_copy *copy UNUSED, const struct json_stream_item *text)
{
    AUTO_JSON json_object *item = js_parse(text->text, text->length, NULL);
    const char *id = js_string(item, "CheckID");
    if (str_empty(id) || !js_string(item, "Status")) {
        return NULL;
    }
    struct catalog_check *check = xcalloc(1, sizeof *check);
    check->name = xstrdup(str_or(js_string(item, "Name"), id));
    check->service_id = xstrdup(str_or(js_string(item, "ServiceID"), ""));
    check->passing = js_is(item, "Status", "passing");
    check->critical = js_is(item, "Status", "critical");
    if (*check->service_id ? str_eq(check->name, CHECK_NAME) : str_eq(id, "serfHealth")) {
        check->kind = CATALOG_CHECK_OWN;
    } else if (str_eq(id, "_node_maintenance") || str_starts(id, "_service_maintenance:")) {
        check->kind = CATALOG_CHECK_MAINTENANCE;
    } else if (js_is(item, "Type", "alias") || str_eq(check->name, ALIAS_CHECK_NAME)) {
        check->kind = CATALOG_CHECK_ALIAS;
    }
    return check;
}

static void
check_destroy(void *value)
{
    struct catalog_check *check = value;
    if (check) {
        free(check->name);
        free(check->service_id);
        free(check);
    }
}

static void *
parse_instance(const struct node_copy *copy, const struct json_stream_item *item)
{
    AUTO_JSON json_object *service = json_stream_item_parse(item);
    return !service && json_stream_item_is_past_limits(item)
               ? instance_parse_partly(item, copy->consul_namespaces)
               : instance_parse(service, copy->consul_namespaces);
}

static void
on_item(void *aux, const struct json_stream_item *item)
{
    struct list_intake *intake = aux;
    char digest[17];
    snprintf(digest, sizeof digest, "%" PRIx64, hash_bytes(HASH_BASIS, item->text, item->length));
    if (dict_has(&intake->items, digest)) {
        return;
    }
    void *parsed = NULL;
    if (!dict_has(intake->known, digest)) {
        parsed = intake->parse(intake->copy, item);
        intake->malformed |= !parsed || item->name;
    }
    dict_put(&intake->items, digest, parsed);
}

/* Returns what is left of the reply without its items, for the caller to own; or NULL. */
static json_object *
read_list(struct list_intake *intake, const char *field, const char *body, size_t length)
{
    struct json_stream *stream = json_stream_create(field, on_item, intake);
    json_stream_feed(stream, body, length);
    const char *rest = json_stream_finish(stream);
    json_object *shell = rest && !intake->malformed ? js_parse(rest, strlen(rest), NULL) : NULL;
    json_stream_destroy(stream);
    return shell;
}

/* Makes 'known' what the reply had, and leaves in the intake the items that it no longer has. */
static void
exchange_items(struct list_intake *intake, struct dict *known)
{
    DICT_FOR_EACH (entry, &intake->items) {
        entry->value = entry->value ? entry->value : dict_remove(known, entry->key);
    }
    struct dict dropped = *known;
    *known = intake->items;
    intake->items = dropped;
}

static void
summarize(struct node_copy *copy, const struct catalog_check *check)
{
    struct check_summary *summary = dict_get(&copy->summaries, check->service_id);
    if (!summary) {
        summary = xcalloc(1, sizeof *summary);
        dict_put(&copy->summaries, check->service_id, summary);
    }
    summary->count++;
    if (check->kind == CATALOG_CHECK_OWN) {
        summary->has_own = true;
        summary->own_passing = check->passing;
    } else if (check->kind == CATALOG_CHECK_OTHER && check->critical) {
        summary->critical = str_or(summary->critical, check->name);
    }
    if (check->kind == CATALOG_CHECK_MAINTENANCE) {
        summary->maintenance = true;
    } else if (!check->passing && check->kind == CATALOG_CHECK_ALIAS) {
        summary->failing_alias = check->name;
    } else if (!check->passing) {
        summary->failing = str_or(summary->failing, check->name);
    }
}

bool
node_copy_take_checks(struct node_copy *copy, const char *body, size_t length)
{
    struct list_intake intake = {.copy = copy, .known = &copy->checks, .parse = parse_check};
    AUTO_JSON json_object *shell = read_list(&intake, NULL, body, length);
    bool whole = js_array(shell, "") != NULL;
    if (whole) {
        exchange_items(&intake, &copy->checks);
        dict_clear(&copy->summaries, free);
        DICT_FOR_EACH (entry, &copy->checks) {
            summarize(copy, entry->value);
        }
    }
    dict_clear(&intake.items, check_destroy);
    return whole;
}

static void
index_instances(struct node_copy *copy)
{
    dict_clear(&copy->listed, NULL);
    DICT_FOR_EACH (entry, &copy->instances) {
        struct instance *instance = entry->value;

        /* Another Consul namespace may have the same ID. */
        if (instance->owner != OWNER_OTHER || !dict_has(&copy->listed, instance->id)) {
            dict_put(&copy->listed, instance->id, instance);
        }
        instance_destroy(dict_remove(&copy->vanished, instance->id));
        instance_destroy(dict_remove(&copy->hidden, instance->id));
    }
}

/* Of a node that it does not have, or may not show, Consul says null in one way or another. */
static bool
is_null(const char *body, size_t length)
{
    return length >= 4 && length <= 5 && !strncmp(body, "null\n", length);
}

bool
node_copy_take_services(struct node_copy *copy, const char *body, size_t length, bool acls)
{
    struct list_intake intake = {.copy = copy, .known = &copy->instances, .parse = parse_instance};
    AUTO_JSON json_object *shell = read_list(&intake, "Services", body, length);
    bool whole = is_null(body, length) || js_array(shell, "Services") ||
                 (js_object(shell, "") && !js_get(shell, "Services"));
    if (whole) {
        exchange_items(&intake, &copy->instances);
        index_instances(copy);
        DICT_FOR_EACH (entry, &intake.items) {
            const struct instance *old = entry->value;
            if (acls && old->owner != OWNER_OTHER && !dict_has(&copy->listed, old->id)) {
                instance_destroy(dict_put(&copy->vanished, old->id, STEAL(entry->value)));
            }
        }
    }
    dict_clear(&intake.items, instance_destroy);
    return whole;
}

const struct dict *
node_copy_listed(const struct node_copy *copy)
{
    return &copy->listed;
}

const struct dict *
node_copy_vanished(const struct node_copy *copy)
{
    return &copy->vanished;
}

const struct dict *
node_copy_hidden(const struct node_copy *copy)
{
    return &copy->hidden;
}

void
node_copy_settle(struct node_copy *copy, const char *consul_ns, const char *name, bool readable)
{
    DICT_FOR_EACH (entry, &copy->vanished) {
        struct instance *instance = entry->value;
        if (str_eq(instance->definition->name, name) &&
            str_eq(instance->definition->consul_ns, consul_ns)) {
            dict_remove(&copy->vanished, instance->id);
            instance_destroy(readable ? instance : dict_put(&copy->hidden, instance->id, instance));
        }
    }
}

void
node_copy_forget(struct node_copy *copy, const char *id)
{
    instance_destroy(dict_remove(&copy->hidden, id));
}

struct check_summary
node_copy_checks(const struct node_copy *copy, const char *id)
{
    const struct check_summary *summary = dict_get(&copy->summaries, id);
    return summary ? *summary : (struct check_summary){0};
}

struct node_copy *
node_copy_create(bool consul_namespaces)
{
    struct node_copy *copy = xcalloc(1, sizeof *copy);
    copy->consul_namespaces = consul_namespaces;
    return copy;
}

void
node_copy_destroy(struct node_copy *copy)
{
    if (copy) {
        dict_clear(&copy->checks, check_destroy);
        dict_clear(&copy->summaries, free);
        dict_clear(&copy->listed, NULL);
        dict_clear(&copy->instances, instance_destroy);
        dict_clear(&copy->vanished, instance_destroy);
        dict_clear(&copy->hidden, instance_destroy);
        free(copy);
    }
}
