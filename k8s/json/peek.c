#include "k8s/json/peek.h"

#include <ctype.h>
#include <string.h>

#include "k8s/util/mem.h"

#define LONGEST_STRING 1024

/* 'p' is at an opening quote.  Returns the closing one, or NULL. */
static const char *
string_end(const char *p, const char *end)
{
    for (p++; p < end; p++) {
        if (*p == '"') {
            return p;
        }
        p += *p == '\\' && p + 1 < end;
    }
    return NULL;
}

static const char *
skip_space(const char *p, const char *end)
{
    while (p < end && isspace((unsigned char) *p)) {
        p++;
    }
    return p;
}

/* Returns where the value of the member 'name' starts, in the object at 'p'; or NULL. */
static const char *
find_member(const char *p, const char *end, const char *name, size_t length)
{
    if (p == end || *p != '{') {
        return NULL;
    }
    long depth = 1;
    for (p++; p < end && depth; p++) {
        depth += (*p == '{' || *p == '[') - (*p == '}' || *p == ']');
        if (*p == '"') {
            const char *start = p + 1;
            p = string_end(p, end);
            if (!p) {
                return NULL;
            }
            const char *colon = skip_space(p + 1, end);
            if (depth == 1 && colon < end && *colon == ':' && (size_t) (p - start) == length &&
                memcmp(start, name, length) == 0) {
                return skip_space(colon + 1, end);
            }
        }
    }
    return NULL;
}

static const char *
find_value(const char *text, const char *end, const char *path)
{
    const char *p = skip_space(text, end);
    while (p && *path) {
        size_t n = strcspn(path, ".");
        p = find_member(p, end, path, n);
        path += n + (path[n] == '.');
    }
    return p && p < end ? p : NULL;
}

char *
json_peek_string(const char *text, size_t length, const char *path)
{
    const char *end = text + length;
    const char *p = find_value(text, end, path);
    const char *close = p && *p == '"' ? string_end(p, end) : NULL;
    return close && close - p <= LONGEST_STRING ? xmemdup0(p + 1, (size_t) (close - p - 1)) : NULL;
}

/* 'p' is at an opening bracket.  Returns the closing one, or NULL. */
static const char *
array_end(const char *p, const char *end)
{
    for (long depth = 0; p < end; p++) {
        if (*p == '"') {
            p = string_end(p, end);
            if (!p) {
                return NULL;
            }
        } else if (*p == '[') {
            depth++;
        } else if (*p == ']' && !--depth) {
            return p;
        }
    }
    return NULL;
}

bool
json_peek_without_items(const char *text, size_t length, const char *path, struct text *rest)
{
    const char *end = text + length;
    const char *open = find_value(text, end, path);
    const char *close = open && *open == '[' ? array_end(open, end) : NULL;
    if (close) {
        text_put(rest, text, (size_t) (open + 1 - text));
        text_put(rest, close, (size_t) (end - close));
    }
    return close != NULL;
}
