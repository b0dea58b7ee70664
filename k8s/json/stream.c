/* This only tracks strings and nesting, to find where items begin and end.  Whether each piece is
 * valid JSON is for whoever parses it. */
#include "k8s/json/stream.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#define MAX_REST 65536
#define MAX_NAME 4096

struct json_stream {
    char *opener; /* What the rest ends with just before the items' array; NULL at top level. */
    json_stream_fn *emit;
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

struct json_stream *
json_stream_create(const char *field, json_stream_fn *emit, void *aux)
{
    struct json_stream *stream = xcalloc(1, sizeof *stream);
    stream->opener = field ? xasprintf("\"%s\":", field) : NULL;
    stream->emit = emit;
    stream->aux = aux;
    return stream;
}

void
json_stream_destroy(struct json_stream *stream)
{
    if (stream) {
        free(stream->opener);
        text_destroy(&stream->rest);
        text_destroy(&stream->name);
        text_destroy(&stream->item);
        free(stream);
    }
}

static void
keep(struct json_stream *stream, const char *bytes, size_t length)
{
    if (!stream->item_depth) {
        stream->broken |= stream->rest.length + length > MAX_REST;
        text_put(&stream->rest, bytes, stream->broken ? 0 : length);
    } else {
        size_t room = JS_MAX_BYTES - stream->item.length;
        stream->truncated |= length > room;
        text_put(&stream->item, bytes, MIN(length, room));
    }
}

static void
end_name(struct json_stream *stream)
{
    const struct text *quoted = &stream->item;
    if (quoted->length < 2 || quoted->length > MAX_NAME) {
        stream->broken = true;
        return;
    }
    text_put(&stream->name, quoted->data + 1, quoted->length - 2);
    text_clear(&stream->item);
    stream->have_name = true;
}

static void
end_item(struct json_stream *stream)
{
    if (stream->item.length) {
        struct json_stream_item item = {stream->members ? text_cstr(&stream->name) : NULL,
                                        stream->item.data, stream->item.length, stream->truncated};
        stream->emit(stream->aux, &item);
    }
    text_clear(&stream->item);
    text_clear(&stream->name);
    stream->have_name = stream->truncated = false;
}

static bool
opens_items(const struct json_stream *stream, char c)
{
    if (!stream->opener) {
        return stream->depth == 0;
    }
    return c == '[' && stream->depth == 1 && str_ends(text_cstr(&stream->rest), stream->opener);
}

/* Takes one byte that is outside any string. */
static void
feed_structure(struct json_stream *stream, char c)
{
    bool between_items = stream->item_depth && stream->depth == stream->item_depth;
    if (stream->ended || (!stream->depth && c != '{' && c != '[')) {
        stream->broken = true;
    } else if (c == '{' || c == '[') {
        bool opens = !stream->item_depth && opens_items(stream, c);
        keep(stream, &c, 1);
        stream->depth++;
        if (opens) {
            stream->item_depth = stream->depth;
            stream->members = c == '{';
        }
    } else if (c == '}' || c == ']') {
        if (between_items) {
            end_item(stream);
            stream->item_depth = 0;
            stream->broken |= stream->members != (c == '}');
        }
        keep(stream, &c, 1);
        stream->ended = --stream->depth == 0;
    } else if (between_items && c == ',') {
        end_item(stream);
    } else if (between_items && c == ':' && stream->members && !stream->have_name) {
        end_name(stream);
    } else {
        stream->in_string = c == '"';
        keep(stream, &c, 1);
    }
}

/* Takes bytes up to the end of the current string.  Returns how many. */
static size_t
feed_string(struct json_stream *stream, const char *bytes, size_t length)
{
    size_t n = 0;
    while (n < length && stream->in_string) {
        char c = bytes[n++];
        stream->in_string = stream->escaped || c != '"';
        stream->escaped = !stream->escaped && c == '\\';
    }
    keep(stream, bytes, n);
    return n;
}

void
json_stream_feed(struct json_stream *stream, const char *bytes, size_t length)
{
    for (size_t i = 0; i < length && !stream->broken;) {
        if (stream->in_string) {
            i += feed_string(stream, bytes + i, length - i);
        } else if (isspace((unsigned char) bytes[i])) {
            i++;
        } else {
            feed_structure(stream, bytes[i++]);
        }
    }
}

const char *
json_stream_finish(struct json_stream *stream)
{
    return stream->ended && !stream->broken ? text_cstr(&stream->rest) : NULL;
}

bool
json_stream_all(const char *text, size_t length, json_stream_fn *emit, void *aux)
{
    struct json_stream *stream = json_stream_create(NULL, emit, aux);
    json_stream_feed(stream, text, length);
    bool whole = json_stream_finish(stream) != NULL;
    json_stream_destroy(stream);
    return whole;
}

json_object *
json_stream_item_parse(const struct json_stream_item *item)
{
    return item->truncated ? NULL : js_parse(item->text, item->length, NULL);
}

bool
json_stream_item_is_past_limits(const struct json_stream_item *item)
{
    return item->truncated || js_is_past_limits(item->text, item->length);
}
