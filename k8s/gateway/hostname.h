/* Hostnames as the Gateway API has them.  "*.x" stands for one or more labels before ".x", and
 * here "*" stands for having no hostname, which takes every request. */
#pragma once

#include <stdbool.h>

#define HOSTNAME_ANY "*"
#define HOSTNAME_MAX 253
#define HOSTNAME_MAX_LABEL 63

/* Stricter than the CRDs, which let through labels that are too long for Consul. */
bool hostname_is_valid(const char *);

/* True if every host that 'narrow' takes, 'wide' takes too. */
bool hostname_covers(const char *wide, const char *narrow);

/* Returns whichever of the two takes just the hosts that both take, or NULL if there are none. */
const char *hostname_intersect(const char *, const char *);

/* The next less specific hostname: a.b.c, *.b.c, *.c, *, then NULL.  The caller frees it. */
char *hostname_widen(const char *);

/* The same without its star, and borrowed: .b.c, .c, "", then NULL.  It takes its own results. */
const char *hostname_wider_suffix(const char *);
