/* Laying text out for people.  What goes through here is made printable first. */
#pragma once

#include "k8s/util/text.h"

#define USUAL_WIDTH 80

/* With less room than this, a paragraph is not folded. */
#define NARROWEST_PARAGRAPH 20

/* All zeroes is a pipe: no colour, and no line is folded. */
struct terminal {
    bool colour;
    size_t width;
};

enum tone {
    TONE_PLAIN,
    TONE_GOOD,
    TONE_NOTICE,
    TONE_BAD,
    TONE_STRONG,
};

/* Describes stdout.  Colour needs a terminal, and NO_COLOR unset or empty. */
struct terminal terminal_detect(void);

/* If stderr is a terminal, shows a short line there in place of the last such. */
void terminal_progress(const char *format, ...) PRINTF_LIKE(1, 2);
void terminal_end_progress(void);

/* The tone of a word such as "ok", "pending" or "critical". */
enum tone terminal_tone(const char *state);

/* How many columns the string takes once it is printable. */
size_t terminal_columns(const char *);

void terminal_put(struct text *, const struct terminal *, enum tone, const char *);

/* Starts a line with "LABEL: ", and breaks it there if what is to follow would not fit. */
void terminal_put_label(struct text *, const struct terminal *, enum tone, const char *label,
                        const char *following);

/* Appends a paragraph and a newline.  The caller has filled the first 'indent' columns of the
 * line; further lines are indented as far. */
void terminal_put_folded(struct text *, const struct terminal *, size_t indent, const char *);

/* Appends each of [{"object", "reason", "message"}] as a heading and a paragraph. */
struct json_object;
void terminal_put_problems(struct text *, const struct terminal *, struct json_object *problems);
