#include "consul/import/preview.h"

#include "consul/import/request.h"
#include "k8s/json/js.h"
#include "k8s/util/text.h"

/* Manifests often come without their Namespace, whose grant is then taken for granted. */
static void
preview_import(const struct import_request *request, const struct node_cache *cache,
               json_object *imports, struct problems *problems, struct strlist *notes)
{
    const struct namespace_info *ns = node_cache_namespace(cache, request->meta.ns);
    if ((ns || request->flaw) && !import_request_admit(request, ns, problems)) {
        return;
    }
    js_append(imports, import_request_to_json(request));

    AUTO_TEXT struct text note = {0};
    text_format(&note, "Service %s gets EndpointSlices from the Consul service %s",
                request->meta.key, request->name);
    if (request->tag) {
        text_format(&note, " with the tag %s", request->tag);
    }
    if (request->datacenter) {
        text_format(&note, " in the datacenter %s", request->datacenter);
    }
    if (request->n_ports > 1) {
        text_puts(&note, ", for its first port only");
    }
    if (!ns) {
        text_puts(&note, ", if its Namespace lists that name in " IMPORT_GRANT_ANNOTATION);
    }
    strlist_add(notes, note.data);
}

void
preview_imports(json_object *objects, const struct node_cache *cache, bool enabled,
                json_object *imports, struct problems *problems, struct strlist *notes)
{
    JS_FOR_EACH (object, objects) {
        if (!js_is(object, "apiVersion", "v1") || !js_is(object, "kind", "Service") ||
            !import_is_requested(object)) {
            continue;
        }
        struct import_request *request = import_request_view.parse(object);
        if (enabled) {
            preview_import(request, cache, imports, problems, notes);
        } else {
            strlist_take(notes, xasprintf("Service %s is not filled, since import.enabled is false",
                                          request->meta.key));
        }
        import_request_view.destroy(request);
    }
}
