/* Logging to stderr, one line each, with control characters escaped.  Each call site is
 * rate-limited, and says how many lines it dropped. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "k8s/util/mem.h"

enum log_level {
    LOG_LEVEL_DEBUG,
    LOG_LEVEL_INFO,
    LOG_LEVEL_WARN,
    LOG_LEVEL_ERROR
};

enum log_format {
    LOG_FORMAT_TEXT,
    LOG_FORMAT_JSON
};

#define log_debug(...) LOG_AT(LOG_LEVEL_DEBUG, __VA_ARGS__)
#define log_info(...) LOG_AT(LOG_LEVEL_INFO, __VA_ARGS__)
#define log_warn(...) LOG_AT(LOG_LEVEL_WARN, __VA_ARGS__)
#define log_error(...) LOG_AT(LOG_LEVEL_ERROR, __VA_ARGS__)

void log_configure(enum log_level, enum log_format);

struct log_site {
    int64_t refilled;
    unsigned spent;
    unsigned dropped;
};

#define LOG_AT(level, ...)                                                                         \
    do {                                                                                           \
        static struct log_site site_;                                                              \
        log_write(&site_, level, __VA_ARGS__);                                                     \
    } while (0)

void log_write(struct log_site *, enum log_level, const char *format, ...) PRINTF_LIKE(3, 4);

/* Counts a line against the site's allowance, or as dropped. */
bool log_site_admits(struct log_site *, int64_t now);

/* Returns a whole line, which the caller frees. */
char *log_format_line(enum log_format, int64_t wall, enum log_level, const char *message);
