#include "agent/cli/plan-input.h"

#include <dirent.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "agent/cli/command.h"
#include "agent/net/file.h"
#include "k8s/files/kustomization.h"
#include "k8s/json/js.h"

struct plan_input {
    struct manifests *manifests;
    bool recursive;
    size_t bytes;
    size_t n_files;
    struct strlist passed_over; /* The paths of kustomizations' patches and the like. */
};

/* These return NULL, or a message that the caller frees. */

static char *
read_file(struct plan_input *input, const char *path)
{
    struct manifests *manifests = input->manifests;
    bool is_stdin = str_eq(path, "-");
    const char *source = is_stdin ? "<stdin>" : path;
    AUTO_TEXT struct text text = {0};
    char *error = is_stdin ? file_read_stdin(MANIFESTS_MAX_BYTES, &text)
                           : file_read(path, MANIFESTS_MAX_BYTES, &text);
    if (!error && (input->bytes += text.length) > MANIFESTS_MAX_BYTES) {
        error = xasprintf("%s: with this file, the input is larger than %zu MiB", source,
                          MANIFESTS_MAX_BYTES >> 20);
    }
    size_t before = manifests->n_read;
    error = error ? error : manifests_add(manifests, source, text.data, text.length);
    for (size_t i = 0; i < manifests->warnings.count; i++) {
        command_error("warning: %s", manifests->warnings.items[i]);
    }
    strlist_clear(&manifests->warnings);
    if (!error && manifests->n_read == before) {
        command_error("warning: %s holds no objects", source); /* As a failed export leaves it. */
    }
    input->n_files++;
    return error;
}

static char *
join(const char *folder, const char *name)
{
    return xasprintf("%s%s%s", folder, str_ends(folder, "/") ? "" : "/", name);
}

static char *
read_kustomization(struct plan_input *input, const char *folder, const char *path)
{
    AUTO_TEXT struct text text = {0};
    AUTO_STRLIST struct strlist others = {0};
    bool transforms = false;
    char *error = file_read(path, JS_MAX_BYTES, &text);
    AUTO_FREE char *cause =
        error ? NULL : kustomization_read(text_cstr(&text), text.length, &others, &transforms);
    for (size_t i = 0; i < others.count; i++) {
        strlist_take(&input->passed_over, join(folder, others.items[i]));
    }
    if (transforms) {
        command_error(
            "warning: %s is not applied; for its result: kubectl kustomize %s | meshlet plan -f -",
            path, folder);
    }
    return cause ? xasprintf("%s: %s", path, cause) : error;
}

/* As for kubectl, a link to a folder is not followed. */
static bool
is_folder(const char *path)
{
    struct stat status;
    return !lstat(path, &status) && S_ISDIR(status.st_mode);
}

static int
is_visible(const struct dirent *entry)
{
    return *entry->d_name != '.';
}

/* Returns false if 'path' is no folder that can be read. */
static bool
list_folder(const char *path, struct strlist *names)
{
    struct dirent **entries;
    int count = str_eq(path, "-") ? -1 : scandir(path, &entries, is_visible, alphasort);
    for (int i = 0; i < count; i++) {
        strlist_add(names, entries[i]->d_name);
        free(entries[i]);
    }
    if (count >= 0) {
        free(entries);
    }
    return count >= 0;
}

/* A folder stands for the manifests directly in it, as for kubectl. */
static char *
read_path(struct plan_input *input, const char *path)
{
    AUTO_STRLIST struct strlist names = {0};
    if (!list_folder(path, &names)) {
        return read_file(input, path);
    }
    char *error = NULL;
    for (size_t i = 0; !error && i < names.count; i++) {
        AUTO_FREE char *file = join(path, names.items[i]);
        error =
            kustomization_is_name(names.items[i]) ? read_kustomization(input, path, file) : NULL;
    }

    AUTO_STRLIST struct strlist skipped = {0};
    for (size_t i = 0; !error && i < names.count; i++) {
        const char *name = names.items[i];
        AUTO_FREE char *file = join(path, name);
        if (is_folder(file) && !input->recursive) {
            strlist_add(&skipped, name);
        } else if (is_folder(file)) {
            error = read_path(input, file);
        } else if ((str_ends(name, ".yaml") || str_ends(name, ".yml") || str_ends(name, ".json")) &&
                   !kustomization_is_name(name) && !strlist_has(&input->passed_over, file)) {
            error = read_file(input, file);
        }
    }
    if (skipped.count) {
        AUTO_FREE char *list = strlist_join(&skipped, ", ");
        command_error("warning: skipped the sub-folders of %s, which -R would read: %s", path,
                      list);
    }
    return error;
}

bool
plan_input_read(struct manifests *manifests, const struct strlist *paths, bool recursive)
{
    struct plan_input input = {.manifests = manifests, .recursive = recursive};
    AUTO_FREE char *error = NULL;
    for (size_t i = 0; !error && i < paths->count; i++) {
        input.n_files = 0;
        error = read_path(&input, paths->items[i]);
        if (!error && !input.n_files) {
            error = xasprintf("%s: this folder has no .yaml, .yml or .json file of objects",
                              paths->items[i]);
        }
    }
    strlist_clear(&input.passed_over);
    if (error) {
        command_error("%s", error);
    }
    return !error;
}
