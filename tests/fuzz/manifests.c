/* Manifests, as "meshlet plan" reads them.  The input is a file of YAML or JSON. */
#include "k8s/files/manifests.h"

#include "k8s/objects/node-cache.h"
#include "tests/fuzz/fuzz.h"

/* Returns the objects, or NULL if the text is refused. */
static json_object *
read_text(const char *text, size_t size)
{
    AUTO_MANIFESTS struct manifests manifests = {0};
    AUTO_FREE char *error = manifests_add(&manifests, "FILE", text, size);
    if (!error) {
        return manifests_to_array(&manifests);
    }
    HOLDS(str_starts(error, "FILE:") && fuzz_is_printable(error));
    unsigned long line = strtoul(error + strlen("FILE:"), NULL, 10);
    HOLDS(line >= 1 && line <= size + 1);
    return NULL;
}

static bool
is_unix_ascii(const uint8_t *data, size_t size)
{
    for (size_t i = 0; i < size; i++) {
        if (data[i] > '~' || (data[i] < ' ' && data[i] != '\n' && data[i] != '\t')) {
            return false;
        }
    }
    return true;
}

/* As PowerShell saves it: UTF-16, with a mark and CRLF. */
static json_object *
read_as_from_windows(const uint8_t *data, size_t size)
{
    AUTO_TEXT struct text wide = {0};
    text_puts(&wide, "\xff\xfe");
    for (size_t i = 0; i < size; i++) {
        text_put(&wide, "\r", data[i] == '\n' ? 2 : 0);
        text_put(&wide, (uint8_t[]){data[i], 0}, 2);
    }
    return read_text(wide.data, wide.length);
}

int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO_JSON json_object *objects = read_text((const char *) data, size);
    if (is_unix_ascii(data, size)) {
        AUTO_JSON json_object *saved = read_as_from_windows(data, size);
        SAME_JSON(objects, saved);
    }
    if (!objects) {
        return 0;
    }

    struct node_cache *cache = node_cache_create();
    JS_FOR_EACH (object, objects) {
        struct object_ref ref = object_ref_from_json(object);
        HOLDS(!str_empty(ref.api_version) && !str_empty(ref.kind) && !str_empty(ref.name));
        node_cache_load(cache, object);
    }
    node_cache_destroy(cache);

    /* What was read, written out as JSON, reads back the same.  Aliases may make it too large. */
    const char *json = js_dump(objects);
    if (!js_is_past_limits(json, strlen(json))) {
        AUTO_JSON json_object *again = read_text(json, strlen(json));
        SAME_JSON(objects, again);
    }
    return 0;
}
