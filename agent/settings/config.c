#include "agent/settings/config.h"

#include <dirent.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "agent/net/file.h"
#include "agent/settings/checks.h"
#include "agent/settings/layer.h"
#include "agent/settings/redis-url.h"
#include "k8s/json/js.h"

#define MAX_FILE_SIZE ((size_t) 4 << 20)

enum layer_rank {
    LAYER_DEFAULTS,
    LAYER_FILE,
    LAYER_PROFILES,
    LAYER_DROP_INS,
    LAYER_PROCESS, /* The environment, then --set. */
    N_LAYERS
};

struct config {
    char *file;
    char *drop_in_folder;
    struct layer *layers[N_LAYERS];
    uint64_t last_read; /* The files' fingerprint then. */

    /* What the layers give, but for the keys that are not live: those stay as they were loaded. */
    struct layer *in_force;
    struct settings settings; /* Borrows from 'in_force'. */
    struct hooks hooks;
};

/* Appends the paths, sorted.  Returns 0 or an errno.  Editors' locks and a ConfigMap's ..data are
 * dotfiles, and backups end otherwise. */
static int
list_drop_ins(const struct config *config, struct strlist *paths)
{
    DIR *folder = opendir(config->drop_in_folder);
    if (!folder) {
        return errno == ENOENT || errno == ENOTDIR ? 0 : errno;
    }
    for (const struct dirent *entry; (entry = readdir(folder));) {
        if (!strchr(".#", entry->d_name[0]) && str_ends(entry->d_name, ".conf")) {
            strlist_take(paths, xasprintf("%s/%s", config->drop_in_folder, entry->d_name));
        }
    }
    closedir(folder);
    strlist_sort(paths);
    return 0;
}

static void
read_file(struct layer *layer, const char *path, bool required, struct strlist *errors)
{
    AUTO_TEXT struct text content = {0};
    AUTO_FREE char *error = file_read(path, MAX_FILE_SIZE, &content);
    if (!error) {
        layer_read_ini(layer, path, text_cstr(&content), content.length, errors);
    } else if (required || errno != ENOENT) {
        strlist_add(errors, error);
    }
}

/* Fills the two layers of files with all that is valid in them. */
static void
read_files(const struct config *config, struct layer *const layers[N_LAYERS],
           struct strlist *errors)
{
    bool required = !str_eq(config->file, CONFIG_DEFAULT_FILE);
    read_file(layers[LAYER_FILE], config->file, required, errors);

    AUTO_STRLIST struct strlist paths = {0};
    int error = list_drop_ins(config, &paths);
    if (error) {
        strlist_take(errors,
                     xasprintf("cannot read %s: %s", config->drop_in_folder, strerror(error)));
    }
    for (size_t i = 0; i < paths.count; i++) {
        read_file(layers[LAYER_DROP_INS], paths.items[i], false, errors);
    }
}

static const struct value *
strongest(struct layer *const layers[N_LAYERS], const struct key *key)
{
    size_t rank = N_LAYERS - 1;
    while (rank > LAYER_DEFAULTS && !layer_value(layers[rank], key)->text) {
        rank--;
    }
    return layer_value(layers[rank], key);
}

static void
apply_layers(struct config *config, struct strlist *changed)
{
    for (const struct key *key = keys; key < keys + n_keys; key++) {
        const struct value *wanted = strongest(config->layers, key);
        struct value *value = layer_value(config->in_force, key);
        if (!value->text || (key->live && !str_eq(value->text, wanted->text))) {
            xreplace(&value->text, xstrdup(wanted->text));
            key_store(key, value->text, &config->settings);
            strlist_add(changed, key->name);
        }
        if (str_eq(value->text, wanted->text)) {
            xreplace(&value->source, xstrdup(wanted->source));
        }
    }
}

/* What no single value can show. */
static void
check_together(struct layer *const layers[N_LAYERS], struct strlist *errors)
{
    const struct value *url = strongest(layers, key_find("redis.url"));
    AUTO_STRLIST struct strlist sentinels = {0};
    strlist_split(&sentinels, strongest(layers, key_find("redis.sentinels"))->text, ',');

    AUTO_FREE char *error = check_redis(url->text, &sentinels);
    if (!error && str_starts(url->text, "rediss://")) {
        error = xstrdup_or_null(redis_url_tls_unsupported());
    }
    if (error) {
        strlist_take(errors, xasprintf("%s: %s", url->source, error));
    }
}

/* Nothing is in force yet in the result. */
static struct config *
read_layers(const char *file, const struct strlist *sets, char *const *environment,
            struct strlist *errors)
{
    struct config *config = xcalloc(1, sizeof *config);
    config->file = xstrdup(file ? file : CONFIG_DEFAULT_FILE);
    const char *slash = strrchr(config->file, '/');
    config->drop_in_folder =
        xasprintf("%.*sconf.d", slash ? (int) (slash + 1 - config->file) : 0, config->file);
    config->in_force = layer_create();
    for (size_t i = 0; i < N_LAYERS; i++) {
        config->layers[i] = layer_create();
    }

    config->last_read = config_fingerprint(config);
    layer_read_defaults(config->layers[LAYER_DEFAULTS], environment, errors);
    read_files(config, config->layers, errors);
    layer_read_environment(config->layers[LAYER_PROCESS], environment, errors);
    layer_read_sets(config->layers[LAYER_PROCESS], sets, errors);
    return config;
}

struct config *
config_load(const char *file, const struct strlist *sets, char *const *environment,
            struct strlist *errors)
{
    size_t n_errors = errors->count;
    struct config *config = read_layers(file, sets, environment, errors);
    if (errors->count == n_errors) {
        check_together(config->layers, errors);
    }
    if (errors->count > n_errors) {
        config_destroy(config);
        return NULL;
    }
    AUTO_STRLIST struct strlist changed = {0};
    apply_layers(config, &changed);
    return config;
}

char *
config_find_socket(const char *file, const struct strlist *sets, char *const *environment)
{
    AUTO_STRLIST struct strlist ignored = {0};
    struct config *config = read_layers(file, sets, environment, &ignored);
    char *socket = xstrdup(strongest(config->layers, key_find("status.socket"))->text);
    config_destroy(config);
    return socket;
}

void
config_destroy(struct config *config)
{
    if (!config) {
        return;
    }
    for (size_t i = 0; i < n_keys; i++) {
        key_store(&keys[i], NULL, &config->settings);
    }
    for (size_t i = 0; i < N_LAYERS; i++) {
        layer_destroy(config->layers[i]);
    }
    layer_destroy(config->in_force);
    free(config->drop_in_folder);
    free(config->file);
    free(config);
}

const struct settings *
config_settings(const struct config *config)
{
    return &config->settings;
}

const char *
config_value(const struct config *config, const char *name)
{
    const struct key *key = key_find(name);
    return key ? layer_value(config->in_force, key)->text : NULL;
}

const char *
config_source(const struct config *config, const char *name)
{
    const struct key *key = key_find(name);
    return key ? layer_value(config->in_force, key)->source : NULL;
}

static json_object *
layers_to_json(const struct config *config, struct layer *const layers[N_LAYERS])
{
    json_object *all = json_object_new_object();
    for (const struct key *key = keys; key < keys + n_keys; key++) {
        const struct value *wanted = strongest(layers, key);
        const struct value *value = key->live ? wanted : layer_value(config->in_force, key);
        AUTO_FREE char *shown = key_masked(key, value->text);
        AUTO_FREE char *later =
            str_eq(value->text, wanted->text) ? NULL : key_masked(key, wanted->text);

        json_object *item = js_ensure_object(all, key->name);
        js_set_string(item, "value", shown);
        js_set_string(item, "source", value->source);
        js_set_bool(item, "live", key->live);
        js_set_string(item, "after_restart", later);
    }
    return all;
}

json_object *
config_to_json(const struct config *config)
{
    return layers_to_json(config, config->layers);
}

bool
config_reload(struct config *config, struct strlist *changed, struct strlist *errors)
{
    struct layer *layers[N_LAYERS];
    memcpy(layers, config->layers, sizeof layers);
    layers[LAYER_FILE] = layer_create();
    layers[LAYER_DROP_INS] = layer_create();

    size_t n_errors = errors->count;
    config->last_read = config_fingerprint(config);
    read_files(config, layers, errors);
    if (errors->count == n_errors) {
        check_together(layers, errors);
    }

    bool ok = errors->count == n_errors;
    struct layer **losers = ok ? config->layers : layers;
    layer_destroy(losers[LAYER_FILE]);
    layer_destroy(losers[LAYER_DROP_INS]);
    if (ok) {
        memcpy(config->layers, layers, sizeof layers);
        apply_layers(config, changed);
    }
    return ok;
}

void
config_awaiting_restart(const struct config *config, struct strlist *names)
{
    for (const struct key *key = keys; key < keys + n_keys; key++) {
        if (!str_eq(layer_value(config->in_force, key)->text,
                    strongest(config->layers, key)->text)) {
            strlist_add(names, key->name);
        }
    }
}

uint64_t
config_fingerprint(const struct config *config)
{
    AUTO_STRLIST struct strlist paths = {0};
    int error = list_drop_ins(config, &paths);
    strlist_add(&paths, config->file);

    /* stat() follows links, so a ConfigMap's swap of ..data shows as a new inode. */
    uint64_t hash = hash_bytes(HASH_BASIS, &error, sizeof error);
    for (size_t i = 0; i < paths.count; i++) {
        struct stat s;
        if (!stat(paths.items[i], &s)) {
            const int64_t facts[] = {(int64_t) s.st_ino, s.st_size, s.st_ctim.tv_sec,
                                     s.st_ctim.tv_nsec};
            hash = hash_bytes(hash_string(hash, paths.items[i]), facts, sizeof facts);
        }
    }
    return hash;
}

uint64_t
config_last_read(const struct config *config)
{
    return config->last_read;
}

char *
config_check_live(const char *name, const char *value)
{
    const struct key *key = key_find(name);
    if (!key) {
        return key_unknown(str_or(name, ""));
    }
    if (!key->live) {
        return xasprintf("%s is not a live key, so a profile may not set it", key->name);
    }
    AUTO_FREE char *normal = NULL;
    return key_parse(key, str_or(value, ""), &normal);
}

const char *
config_canonical_key(const char *name)
{
    const struct key *key = key_find(name);
    return key ? key->name : NULL;
}

static struct layer *
profile_layer(const struct profile_value *values, size_t count)
{
    struct layer *layer = layer_create();
    AUTO_STRLIST struct strlist skipped = {0};
    for (size_t i = 0; i < count; i++) {
        const struct key *key = key_find(values[i].key);
        if (key && key->live && !layer_value(layer, key)->text) {
            AUTO_FREE char *source = xasprintf("profile %s", values[i].profile);
            layer_set(layer, key->name, str_or(values[i].value, ""), source, &skipped);
        }
    }
    return layer;
}

bool
config_set_profiles(struct config *config, const struct profile_value *values, size_t count)
{
    layer_destroy(config->layers[LAYER_PROFILES]);
    config->layers[LAYER_PROFILES] = profile_layer(values, count);

    AUTO_STRLIST struct strlist changed = {0};
    apply_layers(config, &changed);
    return changed.count > 0;
}

json_object *
config_preview(const struct config *config, const struct profile_value *values, size_t count)
{
    struct layer *layers[N_LAYERS];
    memcpy(layers, config->layers, sizeof layers);
    layers[LAYER_PROFILES] = profile_layer(values, count);

    json_object *preview = layers_to_json(config, layers);
    layer_destroy(layers[LAYER_PROFILES]);
    return preview;
}

void
config_set_profiles_state(struct config *config, enum profiles_state state)
{
    config->settings.profiles.state = state;
}

struct hooks *
config_hooks(struct config *config)
{
    return &config->hooks;
}
