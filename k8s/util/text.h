/* Strings: a growing buffer, comparisons, and the escaping that keeps text text. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "k8s/util/mem.h"

/* A growing buffer.  All zeroes is empty. */
struct text {
    char *data; /* Terminated, or NULL before the first write. */
    size_t length;
    size_t capacity;
};

#define AUTO_TEXT __attribute__((cleanup(text_destroy)))

void text_put(struct text *, const void *bytes, size_t length);
void text_puts(struct text *, const char *);
void text_putc(struct text *, char);
void text_format(struct text *, const char *format, ...) PRINTF_LIKE(2, 3);

/* Appends 'string' as one URL path segment or query value. */
void text_put_url(struct text *, const char *string);

/* Appends 'string' with control characters and invalid UTF-8 spelled as \n, \x1b and so on, so
 * that it can neither drive a terminal nor split a log line. */
void text_put_printable(struct text *, const char *string);

const char *text_cstr(const struct text *) NEVER_NULL;

/* Returns the content, which the caller frees, and leaves the buffer empty. */
char *text_steal(struct text *) NEVER_NULL;

/* Empties the buffer, and gives its memory back if it had grown large. */
void text_clear(struct text *);
void text_destroy(struct text *);

/* In these, NULL is the same as "". */
bool str_empty(const char *);
bool str_eq(const char *, const char *);
int str_cmp(const char *, const char *);
bool str_starts(const char *string, const char *prefix);
bool str_ends(const char *string, const char *suffix);
const char *str_or(const char *string, const char *if_empty);

/* Returns what follows 'prefix' in 'string', or NULL if it does not start so. */
const char *str_after(const char *string, const char *prefix);

/* Cuts white space off both ends, in place.  Returns the new start. */
char *str_trim(char *);

/* Lowers ASCII letters, in place.  Returns its argument, which may be NULL. */
char *str_lower(char *);

/* Returns a printable copy in double quotes, shortened if long: a bad value, for a message. */
char *str_quote(const char *) NEVER_NULL;

/* The number of single-byte edits between two strings, for "did you mean". */
size_t str_distance(const char *, const char *);

/* FNV-1a, for names and for noticing change; not for secrets.  Its values end up in Consul and
 * Kubernetes, so it must never change.  Start from HASH_BASIS and chain. */
#define HASH_BASIS UINT64_C(0xcbf29ce484222325)
uint64_t hash_bytes(uint64_t basis, const void *, size_t length);
uint64_t hash_string(uint64_t basis, const char *); /* Includes the terminator. */
