#include "k8s/profiles/spec.h"

#include <inttypes.h>
#include <string.h>
#include <strings.h>

#include "k8s/objects/strmap.h"
#include "k8s/util/text.h"

/* Two of these and the hash fit in 63 bytes. */
#define NAME_PART 24

static const char *
earlier_spelling(json_object *settings, const char *key)
{
    JS_FOR_EACH_FIELD (field, settings) {
        if (!strcasecmp(field.name, key)) {
            return str_eq(field.name, key) ? NULL : field.name;
        }
    }
    return NULL;
}

static char *
check_setting(json_object *settings, const char *key, const char *value, profile_check_fn *check)
{
    AUTO_FREE char *quoted = str_quote(key);
    if (!value) {
        return xasprintf("the value of %s must be a string", quoted);
    }
    if (earlier_spelling(settings, key)) {
        return xasprintf("%s is set twice: keys ignore case", quoted);
    }
    return check(key, value);
}

char *
profile_check_settings(json_object *holder, profile_check_fn *check)
{
    json_object *settings = js_object(holder, "settings");
    AUTO_STRLIST struct strlist faults = {0};
    JS_FOR_EACH_FIELD (field, settings) {
        char *fault = check_setting(settings, field.name, js_string(field.value, ""), check);
        if (fault) {
            strlist_take(&faults, fault);
        }
    }
    return faults.count ? strlist_join(&faults, "; ") : NULL;
}

json_object *
profile_owner(json_object *object)
{
    JS_FOR_EACH (owner, js_array(object, "metadata.ownerReferences")) {
        if (js_is(owner, "kind", "NodeProfile") && js_is(owner, "apiVersion", PROFILE_API)) {
            return owner;
        }
    }
    return NULL;
}

json_object *
profile_owner_create(const char *name, const char *uid)
{
    json_object *owner = json_object_new_object();
    js_set_string(owner, "apiVersion", PROFILE_API);
    js_set_string(owner, "kind", "NodeProfile");
    js_set_string(owner, "name", name);
    js_set_string(owner, "uid", uid);
    return owner;
}

static int
shortened(const char *name)
{
    size_t length = strnlen(name, NAME_PART);
    while (length && strchr(".-", name[length - 1])) {
        length--;
    }
    return (int) length;
}

char *
profile_summary_name(const char *profile, const char *node)
{
    uint64_t hash = hash_string(hash_string(HASH_BASIS, profile), node);
    return xasprintf("%.*s-%.*s-%012" PRIx64, shortened(profile), profile, shortened(node), node,
                     (hash ^ hash >> 48) & UINT64_C(0xffffffffffff));
}

uint64_t
profile_hash_applied(json_object *holder)
{
    if (!holder) {
        return 0;
    }
    AUTO_STRMAP struct strmap settings = {0};
    strmap_from_json(&settings, js_object(holder, "settings"), NULL);

    int64_t tier = js_int(holder, "tier", PROFILE_DEFAULT_TIER);
    uint64_t hash = hash_bytes(HASH_BASIS, &tier, sizeof tier);
    for (size_t i = 0; i < settings.count; i++) {
        hash = hash_string(hash_string(hash, settings.pairs[i].key), settings.pairs[i].value);
    }
    return hash ? hash : 1;
}

uint64_t
profile_hash_spec(json_object *spec, const char *created)
{
    if (!spec) {
        return 0;
    }
    json_object *max_update = js_get(spec, "maxUpdate");
    uint64_t hash = hash_string(profile_hash_applied(spec), str_or(created, ""));
    hash = hash_string(hash, str_or(js_string(spec, "nodeSelector"), ""));
    hash = hash_string(hash, str_or(js_string(spec, "syncMode"), "Continuous"));
    hash = hash_string(hash, max_update ? js_dump(max_update) : "");
    return hash ? hash : 1;
}
