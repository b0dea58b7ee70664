#include "agent/cli/table.h"

#include <stdio.h>

#include "k8s/json/js.h"

#define GAP 2

static char *
text_of(json_object *value)
{
    if (js_array(value, "")) {
        AUTO_STRLIST struct strlist items = {0};
        JS_FOR_EACH (item, value) {
            strlist_add(&items, js_string(item, "") ? js_string(item, "") : js_dump(item));
        }
        return strlist_join(&items, ",");
    }
    if (js_string(value, "")) {
        return xstrdup(js_string(value, ""));
    }
    return value ? xstrdup(js_dump(value)) : NULL;
}

/* Appends the heading, then a cell for each row.  Returns the width. */
static size_t
fill_column(struct strlist *cells, const struct column *column, json_object *rows)
{
    strlist_add(cells, column->heading);
    size_t width = terminal_columns(column->heading);
    JS_FOR_EACH (row, rows) {
        AUTO_FREE char *cell =
            column->format ? column->format(row) : text_of(js_get(row, column->path));
        strlist_add(cells, str_or(cell, "-"));
        size_t columns = terminal_columns(str_or(cell, "-"));
        width = MAX(width, columns);
    }
    return width;
}

struct shown_column {
    const struct column *column;
    struct strlist cells;
    size_t width;
};

static void
put_line(struct text *out, const struct terminal *terminal, size_t indent,
         const struct shown_column *shown, size_t count, size_t line)
{
    text_format(out, "%*s", (int) indent, "");
    for (size_t i = 0; i < count; i++) {
        const char *cell = shown[i].cells.items[line];
        bool last = i + 1 == count;
        if (last && line && shown[i].column->wrap) {
            terminal_put_folded(out, terminal, indent, cell);
            return;
        }

        enum tone tone = shown[i].column->state ? terminal_tone(cell) : TONE_PLAIN;
        terminal_put(out, terminal, line ? tone : TONE_STRONG, cell);
        if (!last) {
            text_format(out, "%*s", (int) (shown[i].width + GAP - terminal_columns(cell)), "");
        }
        indent += shown[i].width + GAP;
    }
    text_putc(out, '\n');
}

static bool
overflows(const struct terminal *terminal, const struct shown_column *shown, size_t count)
{
    size_t width = 0;
    for (size_t i = 0; i < count; i++) {
        width += (i ? GAP : 0) + (shown[i].column->wrap ? MIN(shown[i].width, NARROWEST_PARAGRAPH)
                                                        : shown[i].width);
    }
    return terminal->width && width > terminal->width;
}

/* Generated names are long and must not be cut, so in a table that is too wide for the terminal
 * the first column heads its rows instead. */
static void
put_lines(struct text *out, const struct terminal *terminal, const struct shown_column *shown,
          size_t count)
{
    const struct strlist *first = &shown[0].cells;
    bool stacked = count > 1 && overflows(terminal, shown, count);
    for (size_t line = 0; line < first->count; line++) {
        if (!stacked) {
            put_line(out, terminal, 0, shown, count, line);
            continue;
        }
        if (line < 2 || !str_eq(first->items[line], first->items[line - 1])) {
            put_line(out, terminal, 0, shown, 1, line);
        }
        put_line(out, terminal, GAP, shown + 1, count - 1, line);
    }
}

void
table_render(struct text *out, const struct terminal *terminal, json_object *rows,
             const struct column *columns, size_t n_columns, bool wide)
{
    AUTO_FREE struct shown_column *shown = xcalloc(n_columns, sizeof *shown);
    size_t count = 0;
    for (const struct column *column = columns; column < columns + n_columns; column++) {
        if (wide || !column->wide) {
            shown[count].column = column;
            shown[count].width = fill_column(&shown[count].cells, column, rows);
            count++;
        }
    }
    put_lines(out, terminal, shown, count);
    for (size_t i = 0; i < count; i++) {
        strlist_clear(&shown[i].cells);
    }
}

void
table_print(json_object *rows, const struct column *columns, size_t n_columns, bool wide)
{
    struct terminal terminal = terminal_detect();
    AUTO_TEXT struct text out = {0};
    table_render(&out, &terminal, rows, columns, n_columns, wide);
    fputs(text_cstr(&out), stdout);
}
