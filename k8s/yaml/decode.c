/* Brings text into the one form that the parser is given: encodings, line ends, and the corners of
 * JSON that libyaml, which reads YAML 1.1, would refuse or change. */
#include "k8s/yaml/decode.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#define UTF8_BOM "\xef\xbb\xbf"

bool
yaml_fail(struct yaml_fault *fault, size_t line, const char *format, ...)
{
    if (!fault->cause) {
        va_list args;
        va_start(args, format);
        *fault = (struct yaml_fault){line, xvasprintf(format, args)};
        va_end(args);
    }
    return false;
}

size_t
yaml_count_lines(const char *text, size_t length)
{
    size_t count = 0;
    for (size_t i = 0; i < length; i++) {
        count += text[i] == '\n';
    }
    return count;
}

static bool
starts(const char *text, size_t length, const char *prefix)
{
    return length >= strlen(prefix) && memcmp(text, prefix, strlen(prefix)) == 0;
}

static bool
is_high_surrogate(uint32_t unit)
{
    return (unit & 0xfc00) == 0xd800;
}

static bool
is_low_surrogate(uint32_t unit)
{
    return (unit & 0xfc00) == 0xdc00;
}

static uint32_t
join_surrogates(uint32_t high, uint32_t low)
{
    return 0x10000 + ((high & 0x3ff) << 10) + (low & 0x3ff);
}

static void
put_utf8(struct text *out, uint32_t c)
{
    static const uint8_t lead[] = {0x00, 0xc0, 0xe0, 0xf0};
    int more = (c >= 0x80) + (c >= 0x800) + (c >= 0x10000);
    text_putc(out, (char) (lead[more] | c >> (6 * more)));
    while (more--) {
        text_putc(out, (char) (0x80 | ((c >> (6 * more)) & 0x3f)));
    }
}

/* Not iconv(), whose UTF-16 module a small container image lacks.  A lone surrogate passes, for
 * the parser to refuse.  'high' is the index of each unit's high byte. */
static bool
decode_utf16(const uint8_t *bytes, size_t length, size_t high, struct text *out)
{
    for (size_t i = 0; i + 1 < length; i += 2) {
        uint32_t c = (uint32_t) bytes[i + high] << 8 | bytes[i + 1 - high];
        uint32_t next =
            i + 3 < length ? (uint32_t) bytes[i + 2 + high] << 8 | bytes[i + 3 - high] : 0;
        if (is_high_surrogate(c) && is_low_surrogate(next)) {
            c = join_surrogates(c, next);
            i += 2;
        }
        put_utf8(out, c);
    }
    return length % 2 == 0;
}

/* In place.  Files joined with cat have a byte-order mark wherever one of them began. */
static void
normalize_lines(struct text *text)
{
    char *data = text->data;
    size_t kept = 0;
    for (size_t i = 0; i < text->length; i++) {
        if ((!kept || data[kept - 1] == '\n') && starts(data + i, text->length - i, UTF8_BOM)) {
            i += strlen(UTF8_BOM) - 1;
        } else if (data[i] != '\r') {
            data[kept++] = data[i];
        } else if (data[i + 1] != '\n') {
            data[kept++] = '\n';
        }
    }
    if (data) {
        data[text->length = kept] = '\0';
    }
}

bool
yaml_decode(const char *text, size_t length, struct text *out, struct yaml_fault *fault)
{
    if (starts(text, length, "\x1f\x8b")) {
        return yaml_fail(fault, 1, "this is compressed with gzip; unpack it first");
    }
    bool little = starts(text, length, "\xff\xfe") || (length >= 2 && text[0] && !text[1]);
    bool big = starts(text, length, "\xfe\xff") || (length >= 2 && !text[0] && text[1]);
    bool whole = true;
    if (little || big) {
        whole = decode_utf16((const uint8_t *) text, length, little, out);
    } else if (length) {
        text_put(out, text, length);
    }
    normalize_lines(out);
    return whole || yaml_fail(fault, 1 + yaml_count_lines(out->data, out->length),
                              "the UTF-16 text ends in the middle of a character");
}

/* Returns the index of the quote that closes the string opened at 'i', or 'length'. */
static size_t
string_end(const char *text, size_t length, size_t i)
{
    for (i++; i < length && text[i] != '"'; i++) {
        i += text[i] == '\\';
    }
    return MIN(i, length);
}

bool
yaml_is_json(const char *text, size_t length)
{
    size_t depth = 0;
    for (size_t i = 0; i < length; i++) {
        char c = text[i];
        if (c == '{' || c == '[') {
            depth++;
        } else if (isspace((unsigned char) c)) {
            continue;
        } else if (!depth) {
            if (!starts(text + i, length - i, "---")) {
                return false;
            }
            i += 2;
        } else if (c == '}' || c == ']') {
            depth--;
        } else if (c == '"') {
            i = string_end(text, length, i);
        } else if (!c || (!isalnum((unsigned char) c) && !strchr(",:.+-", c))) {
            return false;
        }
    }
    return true;
}

/* The value of a \uXXXX at the start of 'text', or 0. */
static uint32_t
escaped_unit(const char *text, size_t length)
{
    if (length < 6 || !starts(text, length, "\\u")) {
        return 0;
    }
    char digits[5] = {text[2], text[3], text[4], text[5]};
    return (uint32_t) strtoul(digits, NULL, 16);
}

/* Copies one character or escape of a string, and returns its length.  YAML has no surrogate
 * pairs, forbids DEL and the C1 controls, and takes U+2028 and U+2029 for line ends. */
static size_t
put_string_piece(const char *text, size_t length, struct text *out)
{
    const uint8_t *bytes = (const uint8_t *) text;
    if (*text == '\\' && length > 1) {
        uint32_t high = escaped_unit(text, length);
        uint32_t low = is_high_surrogate(high) ? escaped_unit(text + 6, length - 6) : 0;
        if (is_low_surrogate(low)) {
            text_format(out, "\\U%08x", join_surrogates(high, low));
            return 12;
        }
        text_put(out, text, 2);
        return 2;
    }
    if (bytes[0] == 0x7f) {
        text_puts(out, "\\x7f");
        return 1;
    }
    if (bytes[0] == 0xc2 && length > 1 && (bytes[1] & 0xe0) == 0x80) {
        text_format(out, "\\x%02x", bytes[1]);
        return 2;
    }
    if (bytes[0] == 0xe2 && length > 2 && bytes[1] == 0x80 && (bytes[2] & 0xfe) == 0xa8) {
        text_puts(out, bytes[2] == 0xa8 ? "\\L" : "\\P");
        return 3;
    }
    text_putc(out, *text);
    return 1;
}

/* YAML wants a key and its colon on one line.  Returns the index of the last byte used. */
static size_t
put_string(const char *text, size_t length, size_t i, struct text *out)
{
    size_t end = MIN(string_end(text, length, i) + 1, length);
    while (i < end) {
        i += put_string_piece(text + i, end - i, out);
    }
    while (i < length && isspace((unsigned char) text[i])) {
        i++;
    }
    if (i == length || text[i] != ':') {
        return end - 1;
    }
    text_puts(out, ": ");
    text_put(out, text + end, i - end);
    return i;
}

size_t
yaml_next_json(const char *text, size_t length, struct text *out)
{
    size_t depth = 0;
    for (size_t i = 0; i < length; i++) {
        char c = text[i];
        if (c == '"') {
            i = put_string(text, length, i, out);
            continue;
        }
        depth += c == '{' || c == '[';
        text_putc(out, depth || c == '\n' ? c : ' ');
        if ((c == '}' || c == ']') && !--depth) {
            return i + 1;
        }
    }
    return length;
}
