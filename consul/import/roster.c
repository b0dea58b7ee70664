#include "consul/import/roster.h"

#include <arpa/inet.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "k8s/json/js.h"
#include "k8s/json/stream.h"
#include "k8s/util/text.h"

const char *
ip_family_name(enum ip_family family)
{
    return family == IP_V4 ? "IPv4" : family == IP_V6 ? "IPv6" : "";
}

enum ip_family
ip_family_parse(const char *name)
{
    return str_eq(name, "IPv4") ? IP_V4 : str_eq(name, "IPv6") ? IP_V6 : IP_UNUSABLE;
}

static bool
starts_with(const char *reply, char bracket)
{
    return reply[strspn(reply, " \t\r\n")] == bracket;
}

/* Kubernetes refuses the unspecified address, loopback, and link-local unicast and multicast. */
static bool
is_usable_v4(const uint8_t *a)
{
    return (a[0] || a[1] || a[2] || a[3]) && a[0] != 127 && !(a[0] == 169 && a[1] == 254) &&
           !(a[0] == 224 && !a[1] && !a[2]);
}

static bool
is_usable_v6(const struct in6_addr *a)
{
    return !IN6_IS_ADDR_UNSPECIFIED(a) && !IN6_IS_ADDR_LOOPBACK(a) && !IN6_IS_ADDR_LINKLOCAL(a) &&
           !IN6_IS_ADDR_MC_LINKLOCAL(a);
}

static void
set_address(struct roster_entry *entry, const char *address)
{
    char text[INET6_ADDRSTRLEN];
    struct in6_addr ip = {0};
    uint8_t *v4 = &ip.s6_addr[12];
    bool is_v6 = inet_pton(AF_INET6, address, &ip) == 1;
    if (is_v6 ? IN6_IS_ADDR_V4MAPPED(&ip) : inet_pton(AF_INET, address, v4) == 1) {
        entry->family = is_usable_v4(v4) ? IP_V4 : IP_UNUSABLE;
        address = inet_ntop(AF_INET, v4, text, sizeof text);
    } else if (is_v6) {
        entry->family = is_usable_v6(&ip) ? IP_V6 : IP_UNUSABLE;
        address = inet_ntop(AF_INET6, &ip, text, sizeof text);
    }
    entry->address = xstrdup(address);
}

struct roster_reader {
    struct roster *roster;
    bool malformed;
};

static void
read_entry(void *aux, const struct json_stream_item *item)
{
    struct roster_reader *reader = aux;
    struct roster *roster = reader->roster;
    AUTO_JSON json_object *instance = json_stream_item_parse(item);
    if (!js_object(instance, "Service")) {
        bool too_large = json_stream_item_is_past_limits(item);
        roster->partial |= too_large;
        reader->malformed |= !too_large;
        return;
    }

    roster->entries = xgrow(roster->entries, roster->count, sizeof *roster->entries);
    struct roster_entry *entry = &roster->entries[roster->count++];
    entry->id = xstrdup(str_or(js_string(instance, "Service.ID"), ""));
    entry->node = xstrdup(str_or(js_string(instance, "Node.Node"), ""));
    set_address(entry, str_or(js_string(instance, "Service.Address"),
                              str_or(js_string(instance, "Node.Address"), "")));
    int64_t port = js_int(instance, "Service.Port", 0);
    entry->port = port > 0 && port <= UINT16_MAX ? (int) port : 0;
    entry->healthy = !js_find(js_array(instance, "Checks"), "Status", "critical");
    js_strings(instance, "Service.Tags", &entry->tags);
}

static uint64_t
digest_of(const struct roster *roster)
{
    uint64_t hash = HASH_BASIS + roster->partial;
    for (size_t i = 0; i < roster->count; i++) {
        const struct roster_entry *entry = &roster->entries[i];
        const int numbers[] = {entry->port, entry->healthy, (int) entry->tags.count};
        hash = hash_string(hash_string(hash_string(hash, entry->id), entry->node), entry->address);
        hash = hash_bytes(hash, numbers, sizeof numbers);
        for (size_t j = 0; j < entry->tags.count; j++) {
            hash = hash_string(hash, entry->tags.items[j]);
        }
    }
    return hash;
}

bool
roster_read(struct roster *roster, const char *reply, size_t length, bool filtered)
{
    struct roster_reader reader = {.roster = roster};
    roster->partial = filtered;
    if (!starts_with(reply, '[') || !json_stream_all(reply, length, read_entry, &reader) ||
        reader.malformed) {
        roster_clear(roster);
        return false;
    }
    roster->digest = roster->count ? digest_of(roster) : 0;
    return true;
}

void
roster_clear(struct roster *roster)
{
    for (size_t i = 0; i < roster->count; i++) {
        free(roster->entries[i].id);
        free(roster->entries[i].node);
        free(roster->entries[i].address);
        strlist_clear(&roster->entries[i].tags);
    }
    free(roster->entries);
    *roster = (struct roster){0};
}

/* Consul ignores the case of tags. */
bool
roster_entry_has_tag(const struct roster_entry *entry, const char *tag)
{
    for (size_t i = 0; tag && i < entry->tags.count; i++) {
        if (strcasecmp(entry->tags.items[i], tag) == 0) {
            return true;
        }
    }
    return !tag;
}

static void
read_check(void *checks, const struct json_stream_item *item)
{
    AUTO_JSON json_object *check = json_stream_item_parse(item);
    AUTO_FREE char *service = str_lower(xstrdup(str_or(js_string(check, "ServiceName"), "")));
    AUTO_FREE char *key = xasprintf("%s\n%s\n%s", str_or(js_string(check, "Node"), ""),
                                    str_or(js_string(check, "CheckID"), ""), service);
    dict_put(checks, key, NULL);
}

bool
roster_read_critical(struct dict *checks, const char *reply, size_t length)
{
    return starts_with(reply, '[') && json_stream_all(reply, length, read_check, checks);
}

static void
add_missing(const struct dict *from, const struct dict *in, struct dict *services,
            struct dict *nodes)
{
    DICT_FOR_EACH (check, from) {
        if (!dict_has(in, check->key)) {
            const char *service = strrchr(check->key, '\n') + 1;
            AUTO_FREE char *node = xmemdup0(check->key, strcspn(check->key, "\n"));
            dict_put(*service ? services : nodes, *service ? service : node, NULL);
        }
    }
}

void
roster_diff_critical(const struct dict *before, const struct dict *after, struct dict *services,
                     struct dict *nodes)
{
    add_missing(before, after, services, nodes);
    add_missing(after, before, services, nodes);
}

struct roster_search {
    const char *name;
    bool found;
};

static void
match_name(void *aux, const struct json_stream_item *item)
{
    struct roster_search *search = aux;
    search->found |= item->name && strcasecmp(item->name, search->name) == 0;
}

bool
roster_is_listed(const char *reply, size_t length, const char *name, bool *listed)
{
    struct roster_search search = {.name = name};
    bool whole = starts_with(reply, '{') && json_stream_all(reply, length, match_name, &search);
    *listed = search.found;
    return whole;
}
