/* One match of an HTTPRoute's rule: its checks and its precedence. */
#pragma once

#include <json-c/json.h>
#include <stdbool.h>
#include <stdint.h>

/* In order of precedence. */
enum path_type {
    PATH_EXACT,
    PATH_PREFIX,
    PATH_REGEX
};

/* Of one header or query parameter. */
struct match_test {
    char *name;
    char *value;
    bool regex;
};

struct match_tests {
    struct match_test *items;
    size_t count;
};

struct match {
    enum path_type type;
    char *path;   /* A prefix has no trailing slash, so the root is "". */
    char *method; /* NULL for any. */
    struct match_tests headers, query;
    uint64_t hash; /* Equal for matches that say the same. */
};

/* Parses an HTTPRouteMatch; NULL is the prefix "/".  If Consul or Envoy would refuse it, returns
 * why, which the caller frees.  Call match_clear() either way. */
char *match_parse(struct match *, json_object *);
void match_clear(struct match *);

/* Negative if 'a' is tried before 'b'; 0 if only their routes can decide. */
int match_compare(const struct match *a, const struct match *b);

bool match_takes_everything(const struct match *);

/* True if 'wide' is sure to take every request that 'narrow' takes.  Of a regular expression it
 * understands only the literal text at the start, and ".*". */
bool match_covers(const struct match *wide, const struct match *narrow);

/* Such as "GET prefix /v2, header version=2".  The caller frees it. */
char *match_describe(const struct match *);

/* What HTTP allows as a header's name, and what is safe in any text that Envoy is given. */
bool http_is_token(const char *);
bool http_is_text(const char *);
