/* The text under the YAML reader: encodings, line numbers, and JSON. */
#pragma once

#include "k8s/util/text.h"
#include "k8s/yaml/yaml.h"

/* Records the fault unless one is there.  Always returns false. */
bool yaml_fail(struct yaml_fault *, size_t line, const char *format, ...) PRINTF_LIKE(3, 4);

/* Appends 'text' to 'out' as UTF-8, with LF line ends and no byte-order marks. */
bool yaml_decode(const char *text, size_t length, struct text *out, struct yaml_fault *);

size_t yaml_count_lines(const char *text, size_t length);

/* True if 'text' is JSON objects or arrays, to be taken apart with yaml_next_json(). */
bool yaml_is_json(const char *text, size_t length);

/* Puts the first JSON value of 'text' in 'out', spelled so that libyaml reads it as JSON means it.
 * Returns the number of bytes used. */
size_t yaml_next_json(const char *text, size_t length, struct text *out);
