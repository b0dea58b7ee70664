#include "k8s/gateway/attach.h"

#include "k8s/gateway/hostname.h"
#include "k8s/util/text.h"

/* Far more than the CRDs allow.  Without a limit, one route could make compiling slow. */
#define MAX_HOSTNAMES 256

static bool
listener_allows(const struct gateway *gateway, const struct listener *listener,
                const char *route_ns, const struct dict *namespaces)
{
    if (listener->refusal || !listener->takes_routes) {
        return false;
    } else if (listener->from == FROM_SELECTOR) {
        const struct namespace_info *ns = dict_get(namespaces, route_ns);
        return ns && selector_matches(listener->selector, &ns->meta.labels);
    }
    return listener->from == FROM_ALL || str_eq(route_ns, gateway->object.meta.ns);
}

static void
land(struct landings *landings, const struct listener *listener, const char *hostname)
{
    for (size_t i = landings->count; i-- && landings->items[i].listener == listener;) {
        if (str_eq(landings->items[i].hostname, hostname)) {
            return;
        }
    }
    landings->items = xgrow(landings->items, landings->count, sizeof *landings->items);
    landings->items[landings->count++] = (struct landing){listener, hostname, false};
}

static void
land_on_listener(struct landings *landings, const struct listener *listener,
                 const struct strlist *hostnames)
{
    if (!hostnames->count) {
        land(landings, listener, listener->hostname);
    }
    for (size_t i = 0; i < hostnames->count; i++) {
        const char *hostname = hostname_intersect(listener->hostname, hostnames->items[i]);
        if (hostname) {
            land(landings, listener, hostname);
        }
    }
}

struct landings
attach_route(const struct httproute *route, const struct parent_ref *ref,
             const struct gateway *gateway, const struct dict *namespaces, struct finding *accepted)
{
    const char *ns = route->object.meta.ns;
    struct landings landings = {0};
    if (route->bad_hostname) {
        finding_set(accepted, REASON_UNSUPPORTED_VALUE, "the hostname %s is not a valid DNS name",
                    route->bad_hostname);
        return landings;
    } else if (route->hostnames.count > MAX_HOSTNAMES) {
        finding_set(accepted, REASON_UNSUPPORTED_VALUE, "a route may have at most %d hostnames",
                    MAX_HOSTNAMES);
        return landings;
    }

    const struct listener *selected = NULL;
    bool any_valid = false, allowed = false;
    for (size_t i = 0; i < gateway->n_listeners; i++) {
        const struct listener *listener = &gateway->listeners[i];
        if ((!ref->section || str_eq(ref->section, listener->name)) &&
            (!ref->port || ref->port == listener->port)) {
            selected = listener;
            any_valid |= !listener->refusal && listener->takes_routes;
            if (listener_allows(gateway, listener, ns, namespaces)) {
                allowed = true;
                land_on_listener(&landings, listener, &route->hostnames);
            }
        }
    }
    if (!selected) {
        finding_set(accepted, REASON_NO_MATCHING_PARENT,
                    "Gateway %s has no listener with that sectionName and port", ref->key);
    } else if (!any_valid) {
        finding_set(accepted, REASON_NOT_ALLOWED_BY_LISTENERS,
                    "listener %s of Gateway %s takes no HTTPRoutes: %s", selected->name, ref->key,
                    str_or(selected->refusal, "its allowedRoutes list only other kinds"));
    } else if (!allowed) {
        finding_set(
            accepted, REASON_NOT_ALLOWED_BY_LISTENERS,
            "no such listener of Gateway %s takes HTTPRoutes from namespace %s%s", ref->key, ns,
            dict_has(namespaces, ns) ? ""
                                     : " (no selector can match, since that Namespace is unknown)");
    } else if (!landings.count) {
        finding_set(accepted, REASON_NO_MATCHING_LISTENER_HOSTNAME,
                    "no such listener of Gateway %s takes any of the route's hostnames", ref->key);
    }
    return landings;
}

static bool
is_shadowed(const struct gateway *gateway, const struct landing *landing)
{
    const struct listener *own = landing->listener;
    for (size_t i = 0; i < gateway->n_listeners; i++) {
        const struct listener *other = &gateway->listeners[i];
        if (other != own && !other->refusal && other->port == own->port &&
            hostname_covers(own->hostname, other->hostname) &&
            hostname_covers(other->hostname, landing->hostname)) {
            return true;
        }
    }
    return false;
}

void
attach_find_shadows(const struct gateway *gateway, struct landings *landings)
{
    for (size_t i = 0; i < landings->count; i++) {
        landings->items[i].shadowed = is_shadowed(gateway, &landings->items[i]);
    }
}
