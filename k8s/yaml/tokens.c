/* libyaml's events as tokens.  The tokens under an anchor are logged, and an alias plays them
 * again, so an expansion is read one token at a time and can be cut off like any other input. */
#include "k8s/yaml/tokens.h"

#include <stdlib.h>
#include <string.h>
#include <yaml.h>

#include "k8s/json/js.h"
#include "k8s/util/dict.h"
#include "k8s/yaml/decode.h"

#define MAX_LOGGED 500000

struct anchor {
    size_t first, end; /* In the log.  'end' is 0 while the anchor's node is being read. */
    size_t depth;
};

struct logged {
    struct token token;
    struct anchor target; /* Of a TOKEN_ALIAS. */
};

struct tokens {
    yaml_parser_t parser;
    yaml_event_t event;
    const char *text;
    size_t first_line;
    struct yaml_fault *fault;
    size_t depth;

    struct logged *log;
    size_t n_logged;
    struct anchor *anchors;
    size_t n_anchors;
    struct dict names; /* name -> its index in 'anchors', a size_t */
    size_t open[JS_MAX_DEPTH * 2];
    size_t n_open;

    struct anchor playing[JS_MAX_DEPTH]; /* What is left of each alias under way. */
    size_t n_playing;
    size_t alias_line;
};

struct tokens *
tokens_create(const char *text, size_t length, size_t first_line, struct yaml_fault *fault)
{
    struct tokens *tokens = xcalloc(1, sizeof *tokens);
    if (!yaml_parser_initialize(&tokens->parser)) {
        mem_exhausted();
    }
    yaml_parser_set_encoding(&tokens->parser, YAML_UTF8_ENCODING);
    yaml_parser_set_input_string(&tokens->parser, (const unsigned char *) text, length);
    tokens->text = text;
    tokens->first_line = first_line;
    tokens->fault = fault;
    return tokens;
}

static void
forget_anchors(struct tokens *tokens)
{
    for (size_t i = 0; i < tokens->n_logged; i++) {
        free(tokens->log[i].token.text);
    }
    free(STEAL(tokens->log));
    free(STEAL(tokens->anchors));
    dict_clear(&tokens->names, free);
    tokens->n_logged = tokens->n_anchors = 0;
}

void
tokens_destroy(struct tokens *tokens)
{
    if (tokens) {
        forget_anchors(tokens);
        yaml_event_delete(&tokens->event);
        yaml_parser_delete(&tokens->parser);
        free(tokens);
    }
}

static const char *
line_start(const char *text, size_t index)
{
    for (const char *end; index && (end = strchr(text, '\n')); index--) {
        text = end + 1;
    }
    return text;
}

/* libyaml says what its grammar expected; these are the usual reasons behind that. */
static const char *
syntax_hint(const char *text, size_t index)
{
    const char *line = line_start(text, index);
    const char *content = line + strspn(line, " ");
    if (*content == '\t') {
        return "; indent with spaces, not tabs";
    }
    if (str_starts(content, "```")) {
        return "; remove the Markdown fence";
    }
    if (str_starts(content, "//") || str_starts(content, "/*")) {
        return "; JSON has no comments, and YAML's start with #";
    }
    if (memmem(line, strcspn(line, "\n"), "\xc2\xa0", 2)) {
        return "; this line has a no-break space";
    }

    /* These two turn a line into plain text, which goes wrong only at the next key. */
    const char *above = line_start(text, index ? index - 1 : 0);
    if (memmem(above, (size_t) (line - above), "\xc2\xa0", 2)) {
        return "; the line above has a no-break space";
    }
    return str_starts(text, "//") ? "; JSON has no comments, and YAML's start with #" : "";
}

static bool
fail_parse(struct tokens *tokens)
{
    const yaml_parser_t *parser = &tokens->parser;
    if (parser->error == YAML_MEMORY_ERROR) {
        mem_exhausted();
    }
    if (parser->error == YAML_READER_ERROR) {
        return yaml_fail(tokens->fault,
                         tokens->first_line +
                             yaml_count_lines(tokens->text, parser->problem_offset),
                         "%s; save the text as UTF-8", parser->problem);
    }
    size_t line = tokens->first_line + parser->problem_mark.line;
    const char *hint = syntax_hint(tokens->text, parser->problem_mark.line);
    if (!parser->context) {
        return yaml_fail(tokens->fault, line, "%s%s", parser->problem, hint);
    }
    return yaml_fail(tokens->fault, line, "%s (%s from line %zu)%s", parser->problem,
                     parser->context, tokens->first_line + parser->context_mark.line, hint);
}

static bool
is_typed(const yaml_event_t *event)
{
    const char *tag = (const char *) event->data.scalar.tag;
    return tag ? str_eq(tag, YAML_INT_TAG) || str_eq(tag, YAML_FLOAT_TAG) ||
                     str_eq(tag, YAML_BOOL_TAG) || str_eq(tag, YAML_NULL_TAG)
               : event->data.scalar.style == YAML_PLAIN_SCALAR_STYLE;
}

/* Fills in 'token' from the current event, and returns the anchor that it defines or names. */
static const char *
translate(const yaml_event_t *event, struct token *token)
{
    switch (event->type) {
    case YAML_SCALAR_EVENT:
        token->kind = is_typed(event) ? TOKEN_PLAIN : TOKEN_STRING;
        token->text = (char *) event->data.scalar.value;
        token->length = event->data.scalar.length;
        return (const char *) event->data.scalar.anchor;
    case YAML_MAPPING_START_EVENT:
        token->kind = TOKEN_MAPPING;
        return (const char *) event->data.mapping_start.anchor;
    case YAML_SEQUENCE_START_EVENT:
        token->kind = TOKEN_SEQUENCE;
        return (const char *) event->data.sequence_start.anchor;
    case YAML_ALIAS_EVENT:
        token->kind = TOKEN_ALIAS;
        return (const char *) event->data.alias.anchor;
    case YAML_MAPPING_END_EVENT:
    case YAML_SEQUENCE_END_EVENT:
        token->kind = TOKEN_END;
        return NULL;
    case YAML_DOCUMENT_START_EVENT:
        token->kind = TOKEN_DOCUMENT;
        return NULL;
    default:
        token->kind = TOKEN_FINISH;
        return NULL;
    }
}

static bool
open_anchor(struct tokens *tokens, const char *name, size_t line)
{
    if (tokens->n_open == ARRAY_SIZE(tokens->open)) {
        return yaml_fail(tokens->fault, line, "anchors are nested too deep");
    }
    size_t *index = xmalloc(sizeof *index);
    *index = tokens->open[tokens->n_open++] = tokens->n_anchors;
    tokens->anchors = xgrow(tokens->anchors, tokens->n_anchors, sizeof *tokens->anchors);
    tokens->anchors[tokens->n_anchors++] = (struct anchor){tokens->n_logged, 0, tokens->depth};
    free(dict_put(&tokens->names, name, index));
    return true;
}

static bool
find_anchor(struct tokens *tokens, const char *name, size_t line, struct anchor *anchor)
{
    const size_t *index = dict_get(&tokens->names, name);
    if (!index || !tokens->anchors[*index].end) {
        AUTO_FREE char *quoted = str_quote(name);
        return yaml_fail(tokens->fault, line, "the alias %s %s", quoted,
                         index ? "is inside its own anchor, so it would expand without end"
                               : "has no anchor before it in this document");
    }
    *anchor = tokens->anchors[*index];
    return true;
}

static bool
log_token(struct tokens *tokens, const struct logged *entry)
{
    if (tokens->n_logged == MAX_LOGGED) {
        return yaml_fail(tokens->fault, entry->token.line,
                         "anchors cover more than %d values in one document", MAX_LOGGED);
    }
    tokens->log = xgrow(tokens->log, tokens->n_logged, sizeof *tokens->log);
    struct logged *copy = &tokens->log[tokens->n_logged++];
    *copy = *entry;
    if (entry->token.text) {
        copy->token.text = xmemdup0(entry->token.text, entry->token.length);
    }

    struct anchor *innermost = &tokens->anchors[tokens->open[tokens->n_open - 1]];
    if (innermost->depth == tokens->depth) {
        innermost->end = tokens->n_logged;
        tokens->n_open--;
    }
    return true;
}

static bool
read_fresh(struct tokens *tokens, struct logged *entry)
{
    yaml_event_t *event = &tokens->event;
    do {
        yaml_event_delete(event);
        if (!yaml_parser_parse(&tokens->parser, event)) {
            return fail_parse(tokens);
        }
    } while (event->type == YAML_STREAM_START_EVENT || event->type == YAML_DOCUMENT_END_EVENT);

    struct token *token = &entry->token;
    *entry = (struct logged){.token.line = tokens->first_line + event->start_mark.line};
    const char *name = translate(event, token);
    if (token->kind == TOKEN_DOCUMENT) {
        forget_anchors(tokens);
    } else if (token->kind == TOKEN_ALIAS) {
        if (!find_anchor(tokens, name, token->line, &entry->target)) {
            return false;
        }
        tokens->alias_line = token->line;
    } else if (name && !open_anchor(tokens, name, token->line)) {
        return false;
    }
    tokens->depth += token->kind == TOKEN_MAPPING || token->kind == TOKEN_SEQUENCE;
    tokens->depth -= token->kind == TOKEN_END;
    return !tokens->n_open || log_token(tokens, entry);
}

static bool
read_logged(struct tokens *tokens, struct logged *entry)
{
    while (tokens->n_playing) {
        struct anchor *rest = &tokens->playing[tokens->n_playing - 1];
        if (rest->first < rest->end) {
            *entry = tokens->log[rest->first++];
            entry->token.line = tokens->alias_line;
            entry->token.aliased = true;
            return true;
        }
        tokens->n_playing--;
    }
    return false;
}

bool
tokens_next(struct tokens *tokens, struct token *token)
{
    struct logged entry = {0};
    while (read_logged(tokens, &entry) || read_fresh(tokens, &entry)) {
        if (entry.token.kind != TOKEN_ALIAS) {
            *token = entry.token;
            return true;
        }
        if (tokens->n_playing == ARRAY_SIZE(tokens->playing)) {
            return yaml_fail(tokens->fault, entry.token.line, "aliases are nested too deep");
        }
        tokens->playing[tokens->n_playing++] = entry.target;
    }
    return false;
}
