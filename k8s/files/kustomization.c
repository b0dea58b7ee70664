#include "k8s/files/kustomization.h"

#include <string.h>

#include "k8s/json/js.h"
#include "k8s/util/text.h"
#include "k8s/yaml/yaml.h"

bool
kustomization_is_name(const char *name)
{
    return str_eq(name, "kustomization.yaml") || str_eq(name, "kustomization.yml") ||
           str_eq(name, "Kustomization");
}

static void
add_paths(json_object *value, struct strlist *paths)
{
    JS_FOR_EACH (item, value) {
        add_paths(item, paths);
    }
    JS_FOR_EACH_FIELD (field, value) {
        add_paths(field.value, paths);
    }
    const char *path = js_string(value, "");
    if (path) {
        path = strchr(path, '=') ? strchr(path, '=') + 1 : path; /* A generator's KEY=FILE. */
        strlist_add(paths, str_or(str_after(path, "./"), path));
    }
}

char *
kustomization_read(const char *text, size_t length, struct strlist *others, bool *transforms)
{
    char *error = NULL;
    AUTO_JSON json_object *kustomization = yaml_to_json_with(text, length, NULL, &error);
    JS_FOR_EACH_FIELD (field, kustomization) {
        if (!str_eq(field.name, "apiVersion") && !str_eq(field.name, "kind") &&
            !str_eq(field.name, "metadata") && !str_eq(field.name, "resources")) {
            add_paths(field.value, others);
            *transforms = true;
        }
    }
    JS_FOR_EACH (resource, js_array(kustomization, "resources")) {
        const char *path = str_or(js_string(resource, ""), "");
        *transforms |= strchr(str_or(str_after(path, "./"), path), '/') || !strchr(path, '.');
    }
    return error;
}
