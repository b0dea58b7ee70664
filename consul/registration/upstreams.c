#include "consul/registration/upstreams.h"

#include <string.h>

#include "k8s/util/text.h"

#define UPSTREAMS_KEY CONSUL_KEY("connect-service-upstreams")
#define MAX_PIECES 6

/* An annotation may hold thousands of bad entries; the first few say enough. */
#define MAX_REPORTED 5

/* One entry.  Its strings point into a copy of the text; those not named are NULL. */
struct upstream_entry {
    struct upstream upstream;
    const char *port;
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
    char **field = str_eq(label, "dc")             ? &upstream->datacenter
                   : str_eq(label, "peer")         ? &upstream->peer
                   : str_eq(label, "ap") && scoped ? &upstream->partition
                                                   : NULL;
    if (field) {
        *field = pieces.at[next];
    }
    return field != NULL;
}

static bool
parse_entry(char *entry, bool scoped, struct upstream_entry *parsed)
{
    struct upstream *upstream = &parsed->upstream;
    struct pieces parts, dotted;
    if (!cut(entry, ':', &parts) || parts.count < 2 || parts.count > 3) {
        return false;
    }
    if (str_eq(parts.at[0], "prepared_query")) {
        *upstream = (struct upstream){parts.at[1], .prepared_query = true};
        parsed->port = parts.at[2];
        return parts.count == 3;
    }
    parsed->port = parts.at[1];
    if (is_labelled(parts.at[0])) {
        return parts.count == 2 && parse_labelled(parts.at[0], scoped, upstream);
    }

    upstream->name = parts.at[0];
    upstream->datacenter = parts.at[2];
    parsed->needs_gateway = parts.count == 3;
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
check_repeats(struct reader *reader, const struct registration_input *input,
              const struct definition *proxy, char *entry, const struct upstream *upstream,
              struct dict *seen)
{
    AUTO_FREE char *port_key = xasprintf("%d", upstream->port);
    AUTO_FREE char *destination =
        xasprintf("%d:%s:%s:%s:%s:%s", upstream->prepared_query, upstream->name,
                  str_or(upstream->ns, str_or(proxy->consul_ns, "")),
                  str_or(upstream->partition, str_or(input->options->partition, "")),
                  str_or(upstream->datacenter, ""), str_or(upstream->peer, ""));
    const char *same_port = dict_put(seen, port_key, entry);
    const char *same_destination = dict_put(seen, destination, entry);
    if (same_port || same_destination) {
        AUTO_FREE char *earlier = str_quote(same_port ? same_port : same_destination);
        reader_reject(reader, REASON_INVALID_UPSTREAM, UPSTREAMS_KEY, entry,
                      "repeats the %s of %s; each upstream needs its own",
                      same_port ? "port" : "destination", earlier);
    }
}

static void
check_version(struct reader *reader, const char *entry, const struct upstream *upstream)
{
    if (upstream->peer || upstream->partition) {
        AUTO_FREE char *quoted = str_quote(entry);
        AUTO_FREE char *what = xasprintf(UPSTREAMS_KEY ": the %s in %s",
                                         upstream->peer ? "peer" : "partition", quoted);
        reader_require(reader, upstream->peer ? CONSUL_PEERS : CONSUL_PARTITIONS, what);
    }
}

static void
add_entry(struct registration *registration, const struct registration_input *input,
          struct reader *reader, char *entry, struct dict *seen)
{
    bool scoped = input->options->namespaces || !str_empty(input->options->partition);
    AUTO_FREE char *copy = xstrdup(entry);
    struct upstream_entry parsed = {0};
    if (!parse_entry(copy, scoped, &parsed)) {
        reader_reject(reader, REASON_INVALID_UPSTREAM, UPSTREAMS_KEY, entry,
                      "is not of the form %s", forms_wanted(entry, scoped));
        return;
    }
    parsed.upstream.port = reader_port(input->pod, parsed.port, 1);
    if (!parsed.upstream.port) {
        reader_reject(reader, REASON_INVALID_UPSTREAM, UPSTREAMS_KEY, entry,
                      "has a port that is neither the name of a container port nor a number from 1 "
                      "to 65535");
        return;
    }
    check_repeats(reader, input, registration->proxy, entry, &parsed.upstream, seen);
    check_version(reader, entry, &parsed.upstream);
    definition_add_upstream(registration->proxy, &parsed.upstream);
    if (parsed.needs_gateway && !registration->gateway_upstream) {
        registration->gateway_upstream = xstrdup(entry);
    }
}

void
upstreams_add(struct registration *registration, const struct registration_input *input,
              struct reader *reader)
{
    AUTO_STRLIST struct strlist entries = {0};
    strlist_split(&entries, reader_get(reader, UPSTREAMS_KEY), ',');
    struct dict seen = {0};
    for (size_t i = 0, bad = 0; i < entries.count && bad < MAX_REPORTED; i++) {
        size_t faults = reader_faults(reader);
        add_entry(registration, input, reader, entries.items[i], &seen);
        bad += reader_faults(reader) > faults;
    }
    dict_clear(&seen, NULL);
}
