#include "consul/registration/check.h"

#include "consul/registration/options.h"
#include "k8s/json/js.h"
#include "k8s/util/scalar.h"
#include "k8s/util/text.h"

#define PROXY_HEALTH_PORT 21000

char *
check_id(const char *ns, const char *service_id)
{
    return xasprintf("%s/%s/kubernetes-health-check", ns, service_id);
}

json_object *
check_ttl_body(const char *ns, const char *service_id, const char *ttl, bool passing)
{
    AUTO_FREE char *id = check_id(ns, service_id);
    json_object *check = json_object_new_object();
    js_set_string(check, "CheckID", id);
    js_set_string(check, "Name", CHECK_NAME);
    js_set_string(check, "TTL", str_or(ttl, DEFAULT_CHECK_TTL));
    js_set_string(check, "Status", passing ? "passing" : "critical");
    return check;
}

bool
check_is_passing(const struct pod *pod, const struct endpoint *endpoint)
{
    return !pod->meta.deleting && (endpoint ? endpoint->ready : pod->ready);
}

char *
check_output(const struct pod *pod, const struct endpoint *endpoint)
{
    if (check_is_passing(pod, endpoint)) {
        return xstrdup("Kubernetes health checks passing");
    }
    return xasprintf("Pod \"%s\" is %s", pod->meta.key,
                     pod->meta.deleting ? "terminating" : "not ready");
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
