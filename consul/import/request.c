#include "consul/import/request.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "consul/names/names.h"
#include "k8s/json/js.h"
#include "k8s/util/text.h"

#define MAX_WORD 256

static const char *
annotation(json_object *service, const char *key)
{
    return js_string(js_field(js_object(service, "metadata.annotations"), key), "");
}

bool
import_is_requested(json_object *service)
{
    return annotation(service, IMPORT_ANNOTATION) != NULL;
}

/* Returns the annotation, trimmed and cut just past what is valid; or NULL if it is empty. */
static char *
take_word(json_object *service, const char *key)
{
    AUTO_FREE char *copy = xstrdup(str_or(annotation(service, key), ""));
    const char *word = str_trim(copy);
    return *word ? xmemdup0(word, strnlen(word, MAX_WORD + 1)) : NULL;
}

/* It goes into URLs. */
static char *
check_name(const char *key, const char *word, const char *wanted)
{
    size_t length = strspn(word, "abcdefghijklmnopqrstuvwxyz0123456789-_.");
    if (isalnum((unsigned char) word[0]) && !word[length] && length <= MAX_WORD) {
        return NULL;
    }
    AUTO_FREE char *quoted = str_quote(word);
    return xasprintf("%s is %s, but must be one %s of letters, digits, '-', '_' and '.'", key,
                     quoted, wanted);
}

static char *
find_flaw(const struct import_request *request, json_object *spec)
{
    char *flaw = check_name(IMPORT_ANNOTATION, request->name, "Consul name");
    if (!flaw && request->datacenter) {
        flaw = check_name(IMPORT_DATACENTER_ANNOTATION, request->datacenter, "datacenter");
    }
    AUTO_STRMAP struct strmap selector = {0};
    strmap_from_json(&selector, js_object(spec, "selector"), NULL);

    if (flaw) {
        return flaw;
    } else if (request->tag && strlen(request->tag) > MAX_WORD) {
        return xasprintf(IMPORT_TAG_ANNOTATION " is longer than %d bytes", MAX_WORD);
    } else if (selector.count) {
        return xstrdup("the Service has a selector, so Kubernetes fills it; remove either that or "
                       "the annotation " IMPORT_ANNOTATION);
    } else if (js_is(spec, "type", "ExternalName")) {
        return xstrdup("a Service of the type ExternalName has no endpoints; change its type");
    }
    return request->target_port ? NULL : xstrdup("the Service needs a port for instances to serve");
}

static bool
keep_none(const char *key UNUSED, const char *value UNUSED)
{
    return false;
}

/* Cluster DNS gives out all the addresses of a headless Service, whatever its ipFamilies.  Only a
 * manifest can lack those. */
static void
read_serving(struct import_request *request, json_object *spec)
{
    json_object *families = js_array(spec, "ipFamilies");
    bool headless = js_is(spec, "clusterIP", "None");
    if (js_is(spec, "type", "ExternalName")) {
        return;
    }
    JS_FOR_EACH (family, families) {
        request->serves[ip_family_parse(js_string(family, ""))] = true;
    }
    request->serves[IP_UNUSABLE] = false;
    if (headless || !js_length(families)) {
        request->serves[IP_V4] = request->serves[IP_V6] = true;
    }
    request->internal_local = !headless && js_is(spec, "internalTrafficPolicy", "Local");
    request->external_local = !headless && js_is(spec, "externalTrafficPolicy", "Local");
}

static void *
parse(json_object *service)
{
    struct import_request *request = xcalloc(1, sizeof *request);
    meta_parse(&request->meta, service, keep_none, keep_none);
    request->name = str_lower(take_word(service, IMPORT_ANNOTATION));
    request->name = request->name ? request->name : xstrdup("");
    request->tag = take_word(service, IMPORT_TAG_ANNOTATION);
    request->datacenter = str_lower(take_word(service, IMPORT_DATACENTER_ANNOTATION));

    json_object *spec = js_object(service, "spec");
    json_object *port = js_at(js_array(spec, "ports"), 0);
    request->publish_not_ready = js_bool(spec, "publishNotReadyAddresses", false);
    request->port_name = xstrdup(str_or(js_string(port, "name"), ""));
    request->protocol = xstrdup(str_or(js_string(port, "protocol"), "TCP"));
    request->app_protocol = xstrdup_or_null(js_string(port, "appProtocol"));
    int64_t target = js_int(port, "targetPort", 0);
    target = target ? target : js_int(port, "port", 0);
    request->target_port = target > 0 && target <= UINT16_MAX ? (int) target : 0;
    request->n_ports = js_length(js_array(spec, "ports"));
    read_serving(request, spec);
    request->flaw = find_flaw(request, spec);
    return request;
}

static void
destroy(void *view)
{
    struct import_request *request = view;
    if (request) {
        meta_clear(&request->meta);
        free(request->name);
        free(request->tag);
        free(request->datacenter);
        free(request->port_name);
        free(request->protocol);
        free(request->app_protocol);
        free(request->flaw);
        free(request);
    }
}

const struct view_class import_request_view = {.parse = parse, .destroy = destroy};

struct object_ref
import_request_ref(const struct import_request *request)
{
    return meta_ref(&request->meta, "v1", "Service");
}

json_object *
import_request_to_json(const struct import_request *request)
{
    json_object *row = json_object_new_object();
    js_set_string(row, "namespace", request->meta.ns);
    js_set_string(row, "name", request->meta.name);
    js_set_string(row, "consul_name", request->name);
    js_set_string(row, "tag", request->tag);
    js_set_string(row, "datacenter", request->datacenter);
    return row;
}

char *
import_consul_namespace(const struct import_request *request, const struct sync_options *options)
{
    return !options->namespaces ? NULL
           : options->namespace_mirroring
               ? xasprintf("%s%s", options->mirroring_prefix, request->meta.ns)
               : xstrdup(options->destination_namespace);
}

bool
import_is_granted(const char *name, const struct namespace_info *object)
{
    return name_is_listed(name, object, IMPORT_GRANT_ANNOTATION);
}

bool
import_request_admit(const struct import_request *request, const struct namespace_info *object,
                     struct problems *problems)
{
    if (request->flaw) {
        problems_file(problems, import_request_ref(request), REASON_INVALID_IMPORT, "%s",
                      request->flaw);
        return false;
    } else if (!import_is_granted(request->name, object)) {
        problems_file(problems, import_request_ref(request), REASON_IMPORT_NOT_GRANTED,
                      "Namespace %s does not list the Consul name \"%s\" in its "
                      "annotation " IMPORT_GRANT_ANNOTATION,
                      request->meta.ns, request->name);
        return false;
    } else if (request->internal_local || request->external_local) {
        problems_file(problems, import_request_ref(request), REASON_IMPORT_NOT_SERVED,
                      "its %sTrafficPolicy is Local, but imported endpoints are on no node, so "
                      "kube-proxy drops that traffic",
                      request->internal_local ? "internal" : "external");
    }
    return true;
}
