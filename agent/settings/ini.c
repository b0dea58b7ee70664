/* Settings files.  inih finds the sections and keys.  Its line buffer is short and it knows nothing
 * of quotes, so it is fed one line at a time and each value is taken from the whole line. */
#include <ini.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "agent/settings/layer.h"
#include "k8s/util/text.h"

#define BYTE_ORDER_MARK "\xef\xbb\xbf"
#define BLANKS " "

struct ini_reader {
    struct layer *layer;
    struct strlist *errors;
    const char *file_name;
    const char *rest;

    char *line; /* Trimmed. */
    int line_number;
    bool wants_pair; /* It is no comment or heading, and inih has not yet found a key in it. */
};

static void
complain(struct ini_reader *reader, const char *message)
{
    strlist_take(reader->errors,
                 xasprintf("%s:%d: %s", reader->file_name, reader->line_number, message));
}

static bool
is_blank_or_comment(const char *text)
{
    return strchr("#;", text[strspn(text, BLANKS)]) != NULL; /* The terminator matches too. */
}

static void
take_line(struct ini_reader *reader)
{
    size_t length = strcspn(reader->rest, "\r\n");
    AUTO_FREE char *raw = xmemdup0(reader->rest, length);
    reader->rest += length;
    reader->rest += *reader->rest == '\r';
    reader->rest += *reader->rest == '\n';
    reader->line_number++;

    /* Files that were joined have a mark in the middle.  Trimming also keeps inih from taking an
     * indented key for the rest of the value above it. */
    size_t mark = str_starts(raw, BYTE_ORDER_MARK) ? strlen(BYTE_ORDER_MARK) : 0;
    xreplace(&reader->line, key_tidy(raw + mark));
}

/* An fgets() for inih.  The lines are not quoted in messages, since they may hold secrets. */
static char *
next_line(char *buffer, int size, void *reader_)
{
    struct ini_reader *reader = reader_;
    if (reader->wants_pair) {
        complain(reader, "wants \"key = value\", \"[section]\" or a comment");
    }
    if (!*reader->rest) {
        return NULL;
    }

    take_line(reader);
    bool heading = *reader->line == '[';
    const char *bracket = strchr(reader->line, ']');
    if (heading && (!bracket || !is_blank_or_comment(bracket + 1))) {
        complain(reader, "wants \"[section]\" alone on its line");
    }
    reader->wants_pair = !heading && !is_blank_or_comment(reader->line);

    /* A pair is cut after its key, so that the separator always fits. */
    size_t length = reader->wants_pair ? strcspn(reader->line, "=:") : strlen(reader->line);
    snprintf(buffer, (size_t) size, "%.*s%s\n", (int) MIN(length, (size_t) size - 4), reader->line,
             reader->line[length] ? "=" : "");
    return buffer;
}

/* Cuts the quotes and the comment off 'text', in place.  Returns NULL if its quotes are wrong. */
static char *
bare_value(char *text)
{
    char *start = text + strspn(text, BLANKS);
    if (*start == '"' || *start == '\'') {
        char *end = strchr(start + 1, *start);
        if (!end || !is_blank_or_comment(end + 1)) {
            return NULL;
        }
        *end = '\0';
        return start + 1;
    }

    if (str_starts(start, "\u201c") || str_starts(start, "\u2018")) {
        return NULL;
    }

    for (char *p = text; *p; p++) {
        if (strchr(BLANKS, *p) && (p[1] == '#' || p[1] == ';')) {
            *p = '\0';
            break;
        }
    }
    return text;
}

static int
on_pair(void *reader_, const char *section, const char *name, const char *cut_value UNUSED)
{
    struct ini_reader *reader = reader_;
    char *separator = strpbrk(reader->line, "=:");
    if (!name || !separator) {
        return 1;
    }
    reader->wants_pair = false;

    const char *value = bare_value(separator + 1);
    if (!value) {
        complain(reader, "wants one pair of straight quotes around the whole value, or none");
        return 1;
    }

    AUTO_FREE char *heading = xstrdup(section);
    const char *prefix = str_trim(heading);
    AUTO_FREE char *key = xasprintf("%s%s%s", prefix, *prefix ? "." : "", name);
    AUTO_FREE char *source = xasprintf("%s:%d", reader->file_name, reader->line_number);
    layer_set(reader->layer, key, value, source, reader->errors);
    return 1;
}

void
layer_read_ini(struct layer *layer, const char *file_name, const char *content, size_t length,
               struct strlist *errors)
{
    AUTO_FREE char *text = xmemdup0(content, length);
    if (strlen(text) < length) {
        strlist_take(errors,
                     xasprintf("%s:1: has NUL bytes, as UTF-16 does; save it as UTF-8", file_name));
        return;
    }

    struct ini_reader reader = {
        .layer = layer, .errors = errors, .file_name = file_name, .rest = text};
    if (ini_parse_stream(next_line, &reader, on_pair, &reader) < 0) {
        mem_exhausted();
    }
    free(reader.line);
}
