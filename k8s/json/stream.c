/* This only tracks strings and nesting, to find where items begin and end.  Whether each piece is
 * valid JSON is for whoever parses it. */
#include "k8s/json/stream.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "k8s/json/js.h"

#define MAX_REST 65536
#define MAX_NAME 4096

struct split {
    char *opener; /* What the rest ends with just before the items' array; NULL at top level. */
    split_fn *emit;
    void *aux;

    long depth;
    long item_depth; /* The depth between items; 0 while outside their container. */
    bool in_string, escaped;
    bool members;   /* The container is an object. */
    bool have_name; /* The member's colon has passed. */
    bool ended, broken;

    struct text rest, name, item;
    bool truncated;
};

struct split *
split_create(const char *field, split_fn *emit, void *aux)
{
    struct split *split = xcalloc(1, sizeof *split);
    split->opener = field ? xasprintf("\"%s\":", field) : NULL;
    split->emit = emit;
    split->aux = aux;
    return split;
}

void
split_destroy(struct split *split)
{
    if (split) {
        free(split->opener);
        text_destroy(&split->rest);
        text_destroy(&split->name);
        text_destroy(&split->item);
        free(split);
    }
}

static void
keep(struct split *split, const char *bytes, size_t length)
{
    if (!split->item_depth) {
        split->broken |= split->rest.length + length > MAX_REST;
        text_put(&split->rest, bytes, split->broken ? 0 : length);
    } else {
        size_t room = JS_MAX_BYTES - split->item.length;
        split->truncated |= length > room;
        text_put(&split->item, bytes, MIN(length, room));
    }
}

static void
end_name(struct split *split)
{
    const struct text *quoted = &split->item;
    if (quoted->length < 2 || quoted->length > MAX_NAME) {
        split->broken = true;
        return;
    }
    text_put(&split->name, quoted->data + 1, quoted->length - 2);
    text_clear(&split->item);
    split->have_name = true;
}

static void
end_item(struct split *split)
{
    if (split->item.length) {
        struct split_item item = {split->members ? text_cstr(&split->name) : NULL, split->item.data,
                                  split->item.length, split->truncated};
        split->emit(split->aux, &item);
    }
    text_clear(&split->item);
    text_clear(&split->name);
    split->have_name = split->truncated = false;
}

static bool
opens_items(const struct split *split, char c)
{
    if (!split->opener) {
        return split->depth == 0;
    }
    return c == '[' && split->depth == 1 && str_ends(text_cstr(&split->rest), split->opener);
}

/* Takes one byte that is outside any string. */
static void
feed_structure(struct split *split, char c)
{
    bool between_items = split->item_depth && split->depth == split->item_depth;
    if (split->ended || (!split->depth && c != '{' && c != '[')) {
        split->broken = true;
    } else if (c == '{' || c == '[') {
        bool opens = !split->item_depth && opens_items(split, c);
        keep(split, &c, 1);
        split->depth++;
        if (opens) {
            split->item_depth = split->depth;
            split->members = c == '{';
        }
    } else if (c == '}' || c == ']') {
        if (between_items) {
            end_item(split);
            split->item_depth = 0;
            split->broken |= split->members != (c == '}');
        }
        keep(split, &c, 1);
        split->ended = --split->depth == 0;
    } else if (between_items && c == ',') {
        end_item(split);
    } else if (between_items && c == ':' && split->members && !split->have_name) {
        end_name(split);
    } else {
        split->in_string = c == '"';
        keep(split, &c, 1);
    }
}

/* Takes bytes up to the end of the current string.  Returns how many. */
static size_t
feed_string(struct split *split, const char *bytes, size_t length)
{
    size_t n = 0;
    while (n < length && split->in_string) {
        char c = bytes[n++];
        split->in_string = split->escaped || c != '"';
        split->escaped = !split->escaped && c == '\\';
    }
    keep(split, bytes, n);
    return n;
}

void
split_feed(struct split *split, const char *bytes, size_t length)
{
    for (size_t i = 0; i < length && !split->broken;) {
        if (split->in_string) {
            i += feed_string(split, bytes + i, length - i);
        } else if (isspace((unsigned char) bytes[i])) {
            i++;
        } else {
            feed_structure(split, bytes[i++]);
        }
    }
}

const char *
split_finish(struct split *split)
{
    return split->ended && !split->broken ? text_cstr(&split->rest) : NULL;
}

bool
split_all(const char *text, size_t length, split_fn *emit, void *aux)
{
    struct split *split = split_create(NULL, emit, aux);
    split_feed(split, text, length);
    bool whole = split_finish(split) != NULL;
    split_destroy(split);
    return whole;
}
