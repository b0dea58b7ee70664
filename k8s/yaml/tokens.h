/* A YAML text as a flat stream of tokens. */
#pragma once

#include "k8s/yaml/yaml.h"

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
