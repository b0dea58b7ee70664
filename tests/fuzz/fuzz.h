/* What the fuzz targets share.  Each target is one file that defines LLVMFuzzerTestOneInput(). */
#pragma once

#include <stdlib.h>
#include <string.h>

#include "k8s/json/js.h"
#include "k8s/objects/node-cache.h"
#include "k8s/util/text.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* A property.  If it does not hold the target aborts, and libFuzzer saves the input. */
#define HOLDS(condition)                                                                           \
    ((condition) ? (void) 0 : fuzz_fail(__FILE__, __LINE__, #condition, "", ""))
#define SAME_TEXT(a, b) fuzz_same_text(__FILE__, __LINE__, a, b)
#define SAME_JSON(a, b) fuzz_same_json(__FILE__, __LINE__, a, b)

/* The input as a JSON object, or NULL. */
json_object *fuzz_object(const uint8_t *data, size_t size);

/* A new array of those objects whose names and labels an API server would take, each name once. */
json_object *fuzz_served(json_object *objects, bool backwards);

/* A new cache of those that it takes. */
struct node_cache *fuzz_cache(json_object *objects);

/* The body of a server's reply: a string as it is, and any other value as JSON. */
const char *fuzz_reply(json_object *);

#define FUZZ_LABEL "abcdefghijklmnopqrstuvwxyz0123456789-"
bool fuzz_is_made_of(const char *, const char *alphabet, size_t longest); /* And not empty. */

/* True if the text is valid UTF-8 that can neither drive a terminal nor split a line. */
bool fuzz_is_printable(const char *);

/* Each problem names its object and reason, and says something. */
void fuzz_check_problems(const struct problems *);

/* It has a summary, and each of its steps says something. */
void fuzz_check_explanation(json_object *);

_Noreturn void fuzz_fail(const char *file, int line, const char *what, const char *a,
                         const char *b);
void fuzz_same_text(const char *file, int line, const char *a, const char *b);
void fuzz_same_json(const char *file, int line, json_object *a, json_object *b);
