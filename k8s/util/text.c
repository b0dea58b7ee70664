#include "k8s/util/text.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define KEPT_CAPACITY 16384
#define QUOTE_LIMIT 120

static void
reserve(struct text *text, size_t more)
{
    size_t needed = text->length + more + 1;
    if (!text->data || needed > text->capacity) {
        text->capacity = MAX(needed, MAX(text->capacity * 2, 64));
        text->data = xrealloc(text->data, text->capacity);
    }
}

void
text_put(struct text *text, const void *bytes, size_t length)
{
    reserve(text, length);
    if (length) {
        memcpy(text->data + text->length, bytes, length);
    }
    text->length += length;
    text->data[text->length] = '\0';
}

void
text_puts(struct text *text, const char *string)
{
    text_put(text, string, string ? strlen(string) : 0);
}

void
text_putc(struct text *text, char c)
{
    text_put(text, &c, 1);
}

void
text_format(struct text *text, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    AUTO_FREE char *string = xvasprintf(format, args);
    va_end(args);
    text_puts(text, string);
}

void
text_put_url(struct text *text, const char *string)
{
    /* A segment of dots alone would be resolved as a relative path. */
    bool only_dots = str_eq(string, ".") || str_eq(string, "..");
    reserve(text, 0);
    text->data[text->length] = '\0';
    for (const char *p = str_or(string, ""); *p; p++) {
        if (!only_dots && (isalnum((unsigned char) *p) || strchr("-._~", *p))) {
            text_putc(text, *p);
        } else {
            text_format(text, "%%%02X", (unsigned char) *p);
        }
    }
}

/* The length of the printable character at 'p', or 0. */
static size_t
printable_length(const unsigned char *p)
{
    if (*p < 0x80) {
        return *p >= 0x20 && *p != 0x7f;
    }
    if (*p < 0xc2 || *p > 0xf4) {
        return 0;
    }

    size_t length = *p < 0xe0 ? 2 : *p < 0xf0 ? 3 : 4;
    uint32_t code = *p & (0x7fU >> length);
    for (size_t i = 1; i < length; i++) {
        if ((p[i] & 0xc0) != 0x80) {
            return 0;
        }
        code = code << 6 | (p[i] & 0x3fU);
    }

    static const uint32_t lowest[] = {[2] = 0xa0, [3] = 0x800, [4] = 0x10000};
    bool valid = code >= lowest[length] && code <= 0x10ffff && (code < 0xd800 || code > 0xdfff);
    bool breaks_or_reorders =
        (code >= 0x2028 && code <= 0x202e) || (code >= 0x2066 && code <= 0x2069);
    return valid && !breaks_or_reorders ? length : 0;
}

static void
put_printable(struct text *text, const char *string, size_t limit)
{
    const unsigned char *start = (const unsigned char *) str_or(string, "");
    for (const unsigned char *p = start; *p;) {
        if ((size_t) (p - start) >= limit) {
            text_puts(text, "...");
            break;
        }
        size_t length = printable_length(p);
        if (length) {
            text_put(text, p, length);
        } else if (*p == '\n' || *p == '\r' || *p == '\t') {
            text_puts(text, *p == '\n' ? "\\n" : *p == '\r' ? "\\r" : "\\t");
        } else {
            text_format(text, "\\x%02x", *p);
        }
        p += MAX(length, 1);
    }
}

void
text_put_printable(struct text *text, const char *string)
{
    put_printable(text, string, SIZE_MAX);
}

const char *
text_cstr(const struct text *text)
{
    return text->data ? text->data : "";
}

char *
text_steal(struct text *text)
{
    char *string = xrealloc(text->data, text->length + 1);
    string[text->length] = '\0';
    *text = (struct text){0};
    return string;
}

void
text_clear(struct text *text)
{
    if (text->capacity > KEPT_CAPACITY) {
        text_destroy(text);
    } else if (text->data) {
        text->length = 0;
        text->data[0] = '\0';
    }
}

void
text_destroy(struct text *text)
{
    free(text->data);
    *text = (struct text){0};
}

bool
str_empty(const char *string)
{
    return !string || !*string;
}

int
str_cmp(const char *a, const char *b)
{
    return strcmp(a ? a : "", b ? b : "");
}

bool
str_eq(const char *a, const char *b)
{
    return str_cmp(a, b) == 0;
}

bool
str_starts(const char *string, const char *prefix)
{
    return str_after(string, prefix) != NULL;
}

bool
str_ends(const char *string, const char *suffix)
{
    size_t length = strlen(str_or(string, ""));
    size_t tail = strlen(str_or(suffix, ""));
    return !tail || (length >= tail && str_eq(string + length - tail, suffix));
}

const char *
str_or(const char *string, const char *if_empty)
{
    return str_empty(string) ? if_empty : string;
}

const char *
str_after(const char *string, const char *prefix)
{
    string = string ? string : "";
    prefix = prefix ? prefix : "";
    size_t length = strlen(prefix);
    return strncmp(string, prefix, length) == 0 ? string + length : NULL;
}

char *
str_trim(char *string)
{
    while (isspace((unsigned char) *string)) {
        string++;
    }
    for (size_t n = strlen(string); n && isspace((unsigned char) string[n - 1]); n--) {
        string[n - 1] = '\0';
    }
    return string;
}

char *
str_lower(char *string)
{
    for (char *p = string; p && *p; p++) {
        *p = (char) tolower((unsigned char) *p);
    }
    return string;
}

char *
str_quote(const char *string)
{
    struct text text = {0};
    text_putc(&text, '"');
    put_printable(&text, string, QUOTE_LIMIT);
    text_putc(&text, '"');
    return text_steal(&text);
}

size_t
str_distance(const char *a, const char *b)
{
    size_t n = strlen(b);
    AUTO_FREE size_t *row = xcalloc(n + 1, sizeof *row);
    for (size_t j = 0; j <= n; j++) {
        row[j] = j;
    }
    for (; *a; a++) {
        size_t diagonal = row[0]++;
        for (size_t j = 1; j <= n; j++) {
            size_t replaced = diagonal + (*a != b[j - 1]);
            diagonal = row[j];
            row[j] = MIN(replaced, MIN(row[j], row[j - 1]) + 1);
        }
    }
    return row[n];
}

uint64_t
hash_bytes(uint64_t basis, const void *bytes, size_t length)
{
    const unsigned char *p = bytes;
    for (size_t i = 0; i < length; i++) {
        basis = (basis ^ p[i]) * UINT64_C(0x100000001b3);
    }
    return basis;
}

uint64_t
hash_string(uint64_t basis, const char *string)
{
    string = string ? string : "";
    return hash_bytes(basis, string, strlen(string) + 1);
}
