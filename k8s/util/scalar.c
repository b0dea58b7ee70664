#include "k8s/util/scalar.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "k8s/util/text.h"

/* Go's durations are 64-bit nanoseconds, so Consul takes little more than this. */
#define LONGEST_DURATION (2500000 * 3.6e6)

bool
scalar_bool(const char *string, bool *result)
{
    static const char *const words[] = {"0",     "1",    "f",     "t",    "F",     "T",
                                        "false", "true", "FALSE", "TRUE", "False", "True"};
    for (size_t i = 0; i < ARRAY_SIZE(words); i++) {
        if (str_eq(string, words[i])) {
            *result = i % 2;
            return true;
        }
    }
    return false;
}

bool
scalar_is_true(const char *string)
{
    bool value = false;
    return scalar_bool(string, &value) && value;
}

bool
scalar_int(const char *string, int64_t min, int64_t max, int64_t *result)
{
    if (!string || !isdigit((unsigned char) string[*string == '-'])) {
        return false;
    }
    char *end;
    errno = 0;
    int64_t value = strtoll(string, &end, 10);
    if (errno || *end || value < min || value > max) {
        return false;
    }
    *result = value;
    return true;
}

bool
scalar_port(const char *string, int *result)
{
    int64_t value;
    if (!scalar_int(string, 1, 65535, &value)) {
        return false;
    }
    *result = (int) value;
    return true;
}

/* Reads digits with an optional fraction.  Returns what follows, or NULL. */
static const char *
read_decimal(const char *p, double *value)
{
    bool any = false;
    for (*value = 0; isdigit((unsigned char) *p); p++, any = true) {
        *value = *value * 10 + (*p - '0');
    }
    if (*p == '.') {
        double scale = 1;
        for (p++; isdigit((unsigned char) *p); p++, any = true) {
            scale /= 10;
            *value += (*p - '0') * scale;
        }
    }
    return any ? p : NULL;
}

static const char *
read_unit(const char *p, double *ms)
{
    static const struct {
        const char *name;
        double ms;
    } units[] = {{"ns", 1e-6}, {"us", 1e-3}, {"ms", 1}, {"s", 1e3}, {"m", 6e4}, {"h", 3.6e6}};

    for (size_t i = 0; i < ARRAY_SIZE(units); i++) {
        if (str_starts(p, units[i].name)) {
            *ms = units[i].ms;
            return p + strlen(units[i].name);
        }
    }
    return NULL;
}

/* Returns milliseconds, or -1 if it is malformed. */
static double
read_duration(const char *string)
{
    if (str_empty(string)) {
        return -1;
    }
    double total = 0;
    for (const char *p = str_eq(string, "0") ? "" : string; *p;) {
        double count, unit;
        p = read_decimal(p, &count);
        p = p ? read_unit(p, &unit) : NULL;
        if (!p) {
            return -1;
        }
        total += count * unit;
    }
    return total;
}

bool
scalar_duration(const char *string, int64_t *ms)
{
    double total = read_duration(string);
    if (total < 0 || total > LONGEST_DURATION) {
        return false;
    }
    *ms = (int64_t) (total + 0.5);
    return true;
}

const char *
scalar_duration_wanted(const char *refused)
{
    return read_duration(refused) < 0 ? "a duration with its unit, such as 500ms, 10s or 1h30m"
                                      : "at most 2500000h";
}

bool
scalar_time(const char *string, int64_t *ms)
{
    struct tm tm = {0};
    const char *p = string ? strptime(string, "%Y-%m-%dT%H:%M:%S", &tm) : NULL;
    double fraction = 0;
    if (p && *p == '.') {
        p = read_decimal(p, &fraction);
    }

    struct tm zone = {0};
    p = p ? strptime(p, "%z", &zone) : NULL;
    if (!p || *p || fraction >= 1) {
        return false;
    }
    *ms = SECONDS(timegm(&tm) - zone.tm_gmtoff) + (int64_t) (fraction * 1000 + 1e-6);
    return true;
}

char *
scalar_format_duration(int64_t ms)
{
    if (ms < 1000) {
        return ms ? xasprintf("%" PRId64 "ms", ms) : xstrdup("0s");
    }
    struct text text = {0};
    if (ms >= SECONDS(3600)) {
        text_format(&text, "%" PRId64 "h", ms / SECONDS(3600));
    }
    if (ms / SECONDS(60) % 60) {
        text_format(&text, "%" PRId64 "m", ms / SECONDS(60) % 60);
    }
    if (ms % SECONDS(60)) {
        text_format(&text, "%gs", (double) (ms % SECONDS(60)) / 1000);
    }
    return text_steal(&text);
}

char *
scalar_format_time(int64_t ms)
{
    time_t seconds = (time_t) (ms / 1000);
    struct tm tm;
    char buffer[64];
    if (!gmtime_r(&seconds, &tm) || !strftime(buffer, sizeof buffer, "%Y-%m-%dT%H:%M:%SZ", &tm)) {
        return xstrdup("");
    }
    return xstrdup(buffer);
}

char *
scalar_format_host_port(const char *host, int port)
{
    return strchr(host, ':') ? xasprintf("[%s]:%d", host, port) : xasprintf("%s:%d", host, port);
}
