/* A syntax check for RE2, the dialect of Envoy's regular expressions.  Neither the API server nor
 * Consul checks them, and one that Envoy cannot compile makes it reject a whole route table.
 * regcomp() is no help: it takes backreferences, and refuses \d and (?i). */
#pragma once

/* Returns NULL if RE2 takes the pattern; otherwise what is wrong, as a constant string. */
const char *re2_check(const char *pattern);
