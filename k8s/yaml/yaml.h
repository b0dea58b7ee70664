/* YAML or JSON text to json-c, as kubectl would read it: UTF-8 or UTF-16, any line ending, anchors
 * and merge keys.  The limits of js.h hold for each value after its aliases are expanded.
 *
 * Errors read "line 3: <cause>", and the caller frees them. */
#pragma once

#include <json-c/json.h>
#include <stdbool.h>

/* Parses exactly one document that is not empty.  On failure returns NULL and, unless 'error' is
 * NULL, stores why. */
json_object *yaml_to_json(const char *text, size_t length, char **error);

/* True if an unquoted number or boolean under 'key', in the mapping under 'parent', is to stay the
 * text that it was written as.  Sequences are looked through. */
typedef bool yaml_is_text_fn(const char *parent, const char *key);

/* As yaml_to_json(), but an empty text gives NULL with no error. */
json_object *yaml_to_json_with(const char *text, size_t length, yaml_is_text_fn *, char **error);

struct yaml_handler {
    /* Takes each document that is not empty, borrowed.  Returns NULL to go on, or else a cause,
     * which the reader frees. */
    char *(*document)(void *aux, json_object *, size_t line);

    /* Optional.  Takes the entries of a document that is a sequence, or of its top-level "items",
     * one at a time and each under limits of its own.  They are left out of the document. */
    char *(*item)(void *aux, json_object *, size_t line);

    yaml_is_text_fn *is_text; /* Optional. */

    /* Optional.  With it a repeated key is no fault: the last counts, as for kubectl.  A document's
     * own "apiVersion" and "kind" still may not repeat, since a whole object would be lost. */
    void (*warn)(void *aux, size_t line, const char *what);

    void *aux;
};

struct yaml_fault {
    size_t line;
    char *cause; /* The caller frees it. */
};

/* Reads any number of YAML documents, or of JSON values one after another.  Stops at the first
 * fault, and then returns false. */
bool yaml_read(const char *text, size_t length, const struct yaml_handler *, struct yaml_fault *);
