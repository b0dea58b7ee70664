/* Booleans, numbers, durations and timestamps as Kubernetes and Consul spell them.  Each parser
 * takes NULL, wants the whole string, and leaves its result alone when it returns false.
 *
 * Throughout meshlet, times and durations are int64_t milliseconds. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define SECONDS(n) ((int64_t) (n) *1000)
#define NEVER INT64_MAX

/* Go's spellings: 1 t T true TRUE True, 0 f F false FALSE False. */
bool scalar_bool(const char *, bool *);

/* True only for a valid spelling of true. */
bool scalar_is_true(const char *);

/* Decimal digits with an optional minus sign, from 'min' to 'max'. */
bool scalar_int(const char *, int64_t min, int64_t max, int64_t *);

/* 1 to 65535. */
bool scalar_port(const char *, int *);

/* Go's durations, such as 500ms, 1.5s, 1h30m or 0; never negative. */
bool scalar_duration(const char *, int64_t *ms);

/* What to ask for in place of a string that scalar_duration() has refused. */
const char *scalar_duration_wanted(const char *refused);

/* RFC 3339, to milliseconds since 1970. */
bool scalar_time(const char *, int64_t *ms);

/* These return strings that the caller frees. */
char *scalar_format_duration(int64_t ms);                  /* 1h30m, 1.5s, 500ms */
char *scalar_format_time(int64_t ms);                      /* 2026-01-02T03:04:05Z */
char *scalar_format_host_port(const char *host, int port); /* Brackets an IPv6 address. */
