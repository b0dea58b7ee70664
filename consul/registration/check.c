#include "consul/registration/check.h"

#include <string.h>

#include "consul/registration/definition.h"
#include "consul/registration/options.h"
#include "k8s/json/js.h"
#include "k8s/util/scalar.h"
#include "k8s/util/text.h"

#define PROXY_HEALTH_PORT 21000
#define LONGEST_TIMEOUT SECONDS(10)

char *
check_id(const char *ns, const char *service_id)
{
    return xasprintf("%s/%s/kubernetes-health-check", ns, service_id);
}

json_object *
check_ttl_body(const char *ns, const char *service_id, const char *ttl, const char *notes,
               bool passing, bool alone)
{
    AUTO_FREE char *id = check_id(ns, service_id);
    json_object *check = json_object_new_object();
    js_set_nonempty(check, "CheckID", alone ? NULL : id);
    js_set_string(check, "Name", CHECK_NAME);
    js_set_string(check, "TTL", str_or(ttl, DEFAULT_CHECK_TTL));
    js_set_string(check, "Status", passing ? "passing" : "critical");
    if (alone) {
        js_set_string(check, "ID", id);
        js_set_string(check, "ServiceID", service_id);
    }
    js_set_nonempty(check, "Notes", notes);
    return check;
}

char *
check_notes(const char *ttl, const char *token_hash)
{
    struct text notes = {0};
    if (!str_eq(ttl, DEFAULT_CHECK_TTL)) {
        text_format(&notes, "TTL %s", ttl);
    }
    if (token_hash) {
        text_format(&notes, "%s" META_SYNCED_WITH " %s", notes.length ? ", " : "", token_hash);
    }
    return text_steal(&notes);
}

char *
check_ttl_in_notes(const char *notes)
{
    const char *rest = str_or(str_after(notes, "TTL "), "");
    AUTO_FREE char *ttl = xmemdup0(rest, strcspn(rest, ","));
    int64_t ms;
    return xstrdup(scalar_duration(ttl, &ms) && ms ? ttl : DEFAULT_CHECK_TTL);
}

char *
check_tcp_id(const char *ns, const char *service_id)
{
    return xasprintf("%s/%s/tcp-check", ns, service_id);
}

/* Consul waits an interval after each try, so with this timeout even an address that is silent
 * turns critical within two. */
json_object *
check_tcp_body(const char *ns, const char *service_id, const char *ip, int port, int64_t interval,
               bool passing)
{
    AUTO_FREE char *id = check_tcp_id(ns, service_id);
    AUTO_FREE char *address = scalar_format_host_port(ip, port);
    AUTO_FREE char *every = scalar_format_duration(interval);
    AUTO_FREE char *timeout = scalar_format_duration(MIN(interval / 2, LONGEST_TIMEOUT));
    json_object *check = json_object_new_object();
    js_set_string(check, "CheckID", id);
    js_set_string(check, "Name", TCP_CHECK_NAME);
    js_set_string(check, "TCP", address);
    js_set_string(check, "Interval", every);
    js_set_string(check, "Timeout", timeout);
    js_set_string(check, "Status", passing ? "passing" : "critical");
    js_set_format(check, "Notes", "every %s", every);
    return check;
}

int64_t
check_interval_in_notes(const char *notes)
{
    int64_t interval = 0;
    return scalar_duration(str_after(notes, "every "), &interval) && interval ? interval : -1;
}

bool
check_is_passing(const struct pod *pod, const struct endpoint *endpoint)
{
    return !pod->meta.deleting && (endpoint ? endpoint->ready : pod->ready_but_for_gate);
}

char *
check_output(const char *pod_key, bool terminating, bool passing)
{
    return passing
               ? xstrdup("Kubernetes health checks passing")
               : xasprintf("Pod \"%s\" is %s", pod_key, terminating ? "terminating" : "not ready");
}

void
check_add_proxy(json_object *checks, const char *service_id, const char *ip, int port,
                bool over_http)
{
    json_object *listener = js_append_object(checks);
    js_set_string(listener, "Name", LISTENER_CHECK_NAME);
    AUTO_FREE char *address =
        scalar_format_host_port(ip, over_http ? port - PROXY_PORT + PROXY_HEALTH_PORT : port);
    if (over_http) {
        js_set_format(listener, "HTTP", "http://%s/ready", address);
        js_set_bool(listener, "TLSSkipVerify", true);
    } else {
        js_set_string(listener, "TCP", address);
    }
    js_set_string(listener, "Interval", "10s");
    js_set_string(listener, "DeregisterCriticalServiceAfter", "10m");

    json_object *alias = js_append_object(checks);
    js_set_string(alias, "Name", ALIAS_CHECK_NAME);
    js_set_string(alias, "AliasService", service_id);
}
