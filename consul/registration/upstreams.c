/* The annotation connect-service-upstreams, in its unlabelled and labelled forms. */
#include <string.h>

#include "consul/registration/builder.h"
#include "k8s/json/js.h"
#include "k8s/util/text.h"

#define UPSTREAMS_KEY CONSUL_KEY("connect-service-upstreams")
#define MAX_PIECES 6

/* An annotation may hold thousands of bad entries; the first few say enough. */
#define MAX_REPORTED 5

/* Its strings point into a copy of the entry.  Those not named are NULL. */
struct upstream {
    const char *name, *ns, *partition, *datacenter, *peer;
    const char *port;
    bool prepared_query;
    bool needs_gateway;
};

struct pieces {
    char *at[MAX_PIECES];
    size_t count;
};

/* Cuts 'text' in place.  Fails on too many pieces, an empty one, or one with a space inside. */
static bool
cut(char *text, char separator, struct pieces *pieces)
{
    *pieces = (struct pieces){0};
    for (char *next; text; text = next) {
        next = strchr(text, separator);
        if (next) {
            *next++ = '\0';
        }
        text = str_trim(text);
        if (!*text || strpbrk(text, " \t\r\n") || pieces->count == MAX_PIECES) {
            return false;
        }
        pieces->at[pieces->count++] = text;
    }
    return true;
}

static bool
is_labelled(const char *destination)
{
    const char *rest = str_after(strchr(destination, '.'), ".svc");
    return rest && (!*rest || *rest == '.');
}

/* n.svc[.X.dc|peer], or where there are namespaces, n.svc[.N.ns[.X.dc|peer|ap]]. */
static bool
parse_labelled(char *destination, bool scoped, struct upstream *upstream)
{
    struct pieces pieces;
    if (!cut(destination, '.', &pieces) || pieces.count % 2) {
        return false;
    }
    upstream->name = pieces.at[0];
    size_t next = 2;
    if (scoped && pieces.count > next) {
        if (!str_eq(pieces.at[next + 1], "ns")) {
            return false;
        }
        upstream->ns = pieces.at[next];
        next += 2;
    }
    if (pieces.count != next + 2) {
        return pieces.count == next;
    }

    const char *label = pieces.at[next + 1];
    const char **field = str_eq(label, "dc")             ? &upstream->datacenter
                         : str_eq(label, "peer")         ? &upstream->peer
                         : str_eq(label, "ap") && scoped ? &upstream->partition
                                                         : NULL;
    if (field) {
        *field = pieces.at[next];
    }
    return field != NULL;
}

static bool
parse_entry(char *entry, bool scoped, struct upstream *upstream)
{
    struct pieces parts, dotted;
    if (!cut(entry, ':', &parts) || parts.count < 2 || parts.count > 3) {
        return false;
    }
    if (str_eq(parts.at[0], "prepared_query")) {
        *upstream = (struct upstream){parts.at[1], .port = parts.at[2], .prepared_query = true};
        return parts.count == 3;
    }
    upstream->port = parts.at[1];
    if (is_labelled(parts.at[0])) {
        return parts.count == 2 && parse_labelled(parts.at[0], scoped, upstream);
    }

    upstream->name = parts.at[0];
    upstream->datacenter = parts.at[2];
    upstream->needs_gateway = parts.count == 3;
    if (!scoped) {
        return true;
    }
    bool ok = cut(parts.at[0], '.', &dotted) && dotted.count <= 3;
    upstream->ns = dotted.at[1];
    upstream->partition = dotted.at[2];
    return ok;
}

static const char *
forms_wanted(const char *entry, bool scoped)
{
    if (is_labelled(entry)) {
        return scoped ? "NAME.svc[.NAMESPACE.ns[.X.dc|peer|ap]]:PORT"
                      : "NAME.svc[.X.dc|peer]:PORT (Consul namespaces are off)";
    }
    return scoped ? "NAME[.NAMESPACE[.PARTITION]]:PORT[:DATACENTER] or prepared_query:NAME:PORT"
                  : "NAME:PORT[:DATACENTER] or prepared_query:NAME:PORT";
}

/* Consul refuses a proxy that repeats a port or a destination.  'seen' maps each to its entry. */
static void
check_repeats(struct registration_builder *builder, const struct registration *registration,
              char *entry, const struct upstream *upstream, int port, struct dict *seen)
{
    AUTO_FREE char *port_key = xasprintf("%d", port);
    AUTO_FREE char *destination =
        xasprintf("%d:%s:%s:%s:%s:%s", upstream->prepared_query, upstream->name,
                  str_or(upstream->ns, str_or(registration->consul_namespace, "")),
                  str_or(upstream->partition, str_or(builder->options->partition, "")),
                  str_or(upstream->datacenter, ""), str_or(upstream->peer, ""));
    const char *same_port = dict_put(seen, port_key, entry);
    const char *same_destination = dict_put(seen, destination, entry);
    if (same_port || same_destination) {
        AUTO_FREE char *earlier = str_quote(same_port ? same_port : same_destination);
        builder_reject(builder, "InvalidUpstream", UPSTREAMS_KEY, entry,
                       "repeats the %s of %s; each upstream needs its own",
                       same_port ? "port" : "destination", earlier);
    }
}

static void
check_version(struct registration_builder *builder, const char *entry,
              const struct upstream *upstream)
{
    if (upstream->peer || upstream->partition) {
        AUTO_FREE char *quoted = str_quote(entry);
        AUTO_FREE char *what = xasprintf(UPSTREAMS_KEY ": the %s in %s",
                                         upstream->peer ? "peer" : "partition", quoted);
        builder_require(builder, upstream->peer ? CONSUL_PEERS : CONSUL_PARTITIONS, what);
    }
}

static void
append(json_object *upstreams, const struct upstream *upstream, int port)
{
    json_object *item = js_append_object(upstreams);
    js_set_string(item, "DestinationType", upstream->prepared_query ? "prepared_query" : "service");
    js_set_string(item, "DestinationName", upstream->name);
    js_set_nonempty(item, "DestinationNamespace", upstream->ns);
    js_set_nonempty(item, "DestinationPartition", upstream->partition);
    js_set_nonempty(item, "DestinationPeer", upstream->peer);
    js_set_nonempty(item, "Datacenter", upstream->datacenter);
    js_set_int(item, "LocalBindPort", port);
}

static void
add_entry(struct registration_builder *builder, struct registration *registration, char *entry,
          json_object *proxy, struct dict *seen)
{
    bool scoped = builder->options->namespaces || !str_empty(builder->options->partition);
    AUTO_FREE char *copy = xstrdup(entry);
    struct upstream upstream = {0};
    if (!parse_entry(copy, scoped, &upstream)) {
        builder_reject(builder, "InvalidUpstream", UPSTREAMS_KEY, entry, "is not of the form %s",
                       forms_wanted(entry, scoped));
        return;
    }
    int port = builder_port(builder, upstream.port, 1);
    if (!port) {
        builder_reject(
            builder, "InvalidUpstream", UPSTREAMS_KEY, entry,
            "has a port that is neither the name of a container port nor a number from 1 "
            "to 65535");
        return;
    }
    check_repeats(builder, registration, entry, &upstream, port, seen);
    check_version(builder, entry, &upstream);
    append(js_ensure_array(proxy, "Upstreams"), &upstream, port);
    if (upstream.needs_gateway && !registration->gateway_upstream) {
        registration->gateway_upstream = xstrdup(entry);
    }
}

void
upstreams_add(struct registration_builder *builder, struct registration *registration,
              json_object *proxy)
{
    AUTO_STRLIST struct strlist entries = {0};
    strlist_split(&entries, builder_get(builder, UPSTREAMS_KEY), ',');
    struct dict seen = {0};
    for (size_t i = 0, bad = 0; i < entries.count && bad < MAX_REPORTED; i++) {
        struct registration_builder attempt = *builder;
        attempt.failed = false;
        add_entry(&attempt, registration, entries.items[i], proxy, &seen);
        bad += attempt.failed;
        builder->failed |= attempt.failed;
    }
    dict_clear(&seen, NULL);
}
