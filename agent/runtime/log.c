#include "agent/runtime/log.h"

#include <stdio.h>

#include "agent/runtime/clock.h"
#include "k8s/json/js.h"
#include "k8s/util/text.h"

/* A call site may say something of every instance on a full node at once. */
#define BURST 500
#define MS_PER_LINE 200

/* The one piece of process-wide state: there is only one stderr. */
static enum log_level least_level = LOG_LEVEL_INFO;
static enum log_format line_format = LOG_FORMAT_TEXT;

void
log_configure(enum log_level level, enum log_format format)
{
    least_level = level;
    line_format = format;
}

bool
log_site_admits(struct log_site *site, int64_t now)
{
    int64_t earned = (now - site->refilled) / MS_PER_LINE;
    site->spent -= (unsigned) MIN(earned, (int64_t) site->spent);
    site->refilled += earned * MS_PER_LINE;
    if (site->spent >= BURST) {
        site->dropped++;
        return false;
    }
    site->spent++;
    return true;
}

char *
log_format_line(enum log_format format, int64_t wall, enum log_level level, const char *message)
{
    static const char *const names[][2] = {
        {"DEBUG", "debug"}, {"INFO", "info"}, {"WARN", "warn"}, {"ERROR", "error"}};

    AUTO_FREE char *seconds = scalar_format_time(wall);
    AUTO_FREE char *time = xasprintf("%.19s.%03dZ", seconds, (int) (wall % 1000));
    AUTO_TEXT struct text printable = {0};
    text_put_printable(&printable, message);
    if (format == LOG_FORMAT_TEXT) {
        return xasprintf("%s %s %s\n", time, names[level][format], text_cstr(&printable));
    }

    AUTO_JSON json_object *record = json_object_new_object();
    js_set_string(record, "time", time);
    js_set_string(record, "level", names[level][format]);
    js_set_string(record, "message", text_cstr(&printable));
    return xasprintf("%s\n", js_dump(record));
}

void
log_write(struct log_site *site, enum log_level level, const char *format, ...)
{
    if (level < least_level || !log_site_admits(site, clock_now())) {
        return;
    }

    va_list args;
    va_start(args, format);
    AUTO_FREE char *message = xvasprintf(format, args);
    va_end(args);
    if (site->dropped) {
        xreplace(&message, xasprintf("%s (dropped %u lines like this)", message, site->dropped));
        site->dropped = 0;
    }

    AUTO_FREE char *line = log_format_line(line_format, clock_wall(), level, message);
    fputs(line, stderr);
}
