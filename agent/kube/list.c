#include "agent/kube/list.h"

#include <stdlib.h>
#include <string.h>

#include "agent/kube/conn.h"
#include "k8s/json/js.h"
#include "k8s/json/peek.h"
#include "k8s/json/stream.h"

#define PAGE_ITEMS 500

struct list_page {
    struct kube *kube;
    struct calls *calls;
    struct kube_list_spec spec; /* Its strings are not kept. */
    char *path;                 /* Of the first page. */
    struct json_stream *stream;
};

static void send_page(struct list_page, const char *token);

static void
page_destroy(void *aux)
{
    struct list_page *page = aux;
    json_stream_destroy(page->stream);
    free(page->path);
    free(page);
}

static void
on_item(void *aux, const struct json_stream_item *item)
{
    const struct list_page *page = aux;
    AUTO_JSON json_object *object = json_stream_item_parse(item);
    bool whole = js_object(object, "") != NULL;
    if (!whole) {
        AUTO_FREE char *name = json_peek_string(item->text, item->length, "metadata.name");
        AUTO_FREE char *ns = json_peek_string(item->text, item->length, "metadata.namespace");
        json_object_put(object);
        object = json_object_new_object();
        js_set_nonempty(js_ensure_object(object, "metadata"), "name", name);
        js_set_nonempty(js_ensure_object(object, "metadata"), "namespace", ns);
    }
    js_set_string(object, "kind", page->spec.kind->kind);
    page->spec.item(page->spec.aux, object, whole);
}

static void
on_bytes(void *aux, const char *bytes, size_t length)
{
    const struct list_page *page = aux;
    json_stream_feed(page->stream, bytes, length);
}

static void
on_page(void *aux, const struct http_reply *reply)
{
    const struct list_page *page = aux;
    kube_conn_replied(page->kube, reply);
    if (reply->status != 200) {
        AUTO_FREE char *error = kube_conn_describe(page->kube, reply);
        page->spec.done(page->spec.aux, reply->status, error);
        return;
    }
    const char *rest = json_stream_finish(page->stream);
    AUTO_JSON json_object *list = rest ? js_parse(rest, strlen(rest), NULL) : NULL;
    if (!str_ends(js_string(list, "kind"), "List")) {
        page->spec.done(page->spec.aux, 0, "the API server's reply is not a list");
    } else if (str_empty(js_string(list, "metadata.continue"))) {
        page->spec.done(page->spec.aux, 200, NULL);
    } else {
        send_page(*page, js_string(list, "metadata.continue"));
    }
}

static void
send_page(struct list_page like, const char *token)
{
    struct list_page *page = xmalloc(sizeof *page);
    *page = like;
    page->path = xstrdup(like.path);
    page->stream = json_stream_create("items", on_item, page);

    AUTO_TEXT struct text path = {0};
    text_format(&path, "%s%s", page->path, token ? "&continue=" : "");
    text_put_url(&path, str_or(token, ""));
    kube_conn_send(page->kube, page->calls,
                   (struct http_request){.path = path.data,
                                         .timeout = page->spec.timeout,
                                         .receive = on_bytes,
                                         .done = on_page,
                                         .release = page_destroy,
                                         .aux = page});
}

void
kube_list(struct kube *kube, struct calls *calls, const struct kube_list_spec *spec)
{
    AUTO_TEXT struct text path = {0};
    kube_conn_put_path(&path, spec->kind, spec->ns, NULL);
    text_format(&path, "?limit=%d%s", PAGE_ITEMS, spec->label_selector ? "&labelSelector=" : "");
    text_put_url(&path, str_or(spec->label_selector, ""));
    send_page((struct list_page){.kube = kube, .calls = calls, .spec = *spec, .path = path.data},
              NULL);
}
