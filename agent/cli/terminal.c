#include "agent/cli/terminal.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "k8s/json/js.h"

struct terminal
terminal_detect(void)
{
    if (!isatty(STDOUT_FILENO)) {
        return (struct terminal){0};
    }
    struct winsize size;
    return (struct terminal){
        .colour = str_empty(getenv("NO_COLOR")) && !str_eq(getenv("TERM"), "dumb"),
        .width =
            !ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) && size.ws_col ? size.ws_col : USUAL_WIDTH,
    };
}

void
terminal_progress(const char *format, ...)
{
    if (isatty(STDERR_FILENO) && !str_eq(getenv("TERM"), "dumb")) {
        va_list args;
        va_start(args, format);
        AUTO_FREE char *line = xvasprintf(format, args);
        va_end(args);
        fprintf(stderr, "\033[K%s\r", line);
    }
}

void
terminal_end_progress(void)
{
    terminal_progress("%s", "");
}

enum tone
terminal_tone(const char *state)
{
    static const struct {
        enum tone tone;
        const char *words;
    } tones[] = {
        {TONE_GOOD, " ok passing registered healthy synced accepted "},
        {TONE_NOTICE, " starting waiting pending held dry-run yielding unsynced skewed "
                      "unreported unknown unverified "},
        {TONE_BAD, " failing critical refused rejected unhealthy down missing stopped unready "},
    };
    AUTO_FREE char *word = xasprintf(" %s ", str_or(state, ""));
    for (size_t i = 0; i < ARRAY_SIZE(tones); i++) {
        if (strstr(tones[i].words, word)) {
            return tones[i].tone;
        }
    }
    return TONE_PLAIN;
}

size_t
terminal_columns(const char *string)
{
    AUTO_TEXT struct text printable = {0};
    text_put_printable(&printable, string);
    size_t characters = 0;
    for (size_t i = 0; i < printable.length; i++) {
        characters += ((unsigned char) printable.data[i] & 0xc0) != 0x80;
    }
    return characters;
}

void
terminal_put(struct text *out, const struct terminal *terminal, enum tone tone, const char *string)
{
    static const char *const codes[] = {
        [TONE_GOOD] = "32", [TONE_NOTICE] = "33", [TONE_BAD] = "31", [TONE_STRONG] = "1"};
    bool coloured = terminal->colour && tone != TONE_PLAIN;
    if (coloured) {
        text_format(out, "\033[%sm", codes[tone]);
    }
    text_put_printable(out, string);
    if (coloured) {
        text_puts(out, "\033[0m");
    }
}

void
terminal_put_label(struct text *out, const struct terminal *terminal, enum tone tone,
                   const char *label, const char *following)
{
    size_t columns = terminal_columns(label) + strlen(": ") + terminal_columns(following);
    terminal_put(out, terminal, tone, label);
    text_puts(out, terminal->width && columns > terminal->width ? ":\n  " : ": ");
}

static void
break_line(struct text *out, size_t indent)
{
    while (out->length && out->data[out->length - 1] == ' ') {
        out->length--;
    }
    bool fresh = !out->length || out->data[out->length - 1] == '\n';
    text_format(out, "%s%*s", fresh ? "" : "\n", (int) indent, "");
}

void
terminal_put_folded(struct text *out, const struct terminal *terminal, size_t indent,
                    const char *paragraph)
{
    size_t room =
        terminal->width >= indent + NARROWEST_PARAGRAPH ? terminal->width - indent : SIZE_MAX;
    size_t used = 0;
    for (const char *p = str_or(paragraph, ""); *p;) {
        size_t gap = strspn(p, " ");
        AUTO_FREE char *word = xmemdup0(p + gap, strcspn(p + gap, " "));
        p += gap + strlen(word);

        size_t columns = terminal_columns(word);
        if (columns > room) {
            /* A path or a URL stays whole, so that it can be copied, and starts further left. */
            break_line(out, terminal->width - MIN(terminal->width, columns));
            used = gap = 0;
        } else if (used && used + gap + columns > room) {
            break_line(out, indent);
            used = gap = 0;
        }
        text_format(out, "%*s", (int) gap, "");
        text_put_printable(out, word);
        used += gap + columns;
    }
    text_putc(out, '\n');
}

void
terminal_put_problems(struct text *out, const struct terminal *terminal, json_object *problems)
{
    JS_FOR_EACH (problem, problems) {
        terminal_put_label(out, terminal, TONE_STRONG, js_string(problem, "object"),
                           js_string(problem, "reason"));
        terminal_put(out, terminal, TONE_BAD, js_string(problem, "reason"));
        text_puts(out, "\n  ");
        terminal_put_folded(out, terminal, 2, js_string(problem, "message"));
    }
}
