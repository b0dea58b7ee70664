/* Between the files of the YAML reader. */
#pragma once

#include "k8s/util/text.h"
#include "k8s/yaml/yaml.h"

/* Records the fault unless one is there.  Always returns false. */
bool yaml_fail(struct yaml_fault *, size_t line, const char *format, ...) PRINTF_LIKE(3, 4);

/* yaml-text.c */

/* Appends 'text' to 'out' as UTF-8, with LF line ends and no byte-order marks. */
bool yaml_decode(const char *text, size_t length, struct text *out, struct yaml_fault *);

size_t yaml_count_lines(const char *text, size_t length);

/* True if 'text' is JSON objects or arrays, to be taken apart with yaml_next_json(). */
bool yaml_is_json(const char *text, size_t length);

/* Puts the first JSON value of 'text' in 'out', spelled so that libyaml reads it as JSON means it.
 * Returns the number of bytes used. */
size_t yaml_next_json(const char *text, size_t length, struct text *out);

/* yaml-events.c */

enum token_kind {
    TOKEN_DOCUMENT,
    TOKEN_MAPPING,
    TOKEN_SEQUENCE,
    TOKEN_END,    /* Of a mapping or a sequence. */
    TOKEN_PLAIN,  /* A scalar whose spelling gives its type. */
    TOKEN_STRING, /* Any other scalar. */
    TOKEN_ALIAS,  /* Never handed out. */
    TOKEN_FINISH,
};

struct token {
    enum token_kind kind;
    bool aliased; /* It comes from the expansion of an alias. */
    size_t line;
    char *text; /* Valid until the next token is read. */
    size_t length;
};

/* libyaml's events, with each alias replaced by the events of its anchor.  'text' must outlive
 * the result, and starts on line 'first_line'. */
struct tokens *tokens_create(const char *text, size_t length, size_t first_line,
                             struct yaml_fault *);
bool tokens_next(struct tokens *, struct token *);
void tokens_destroy(struct tokens *);
