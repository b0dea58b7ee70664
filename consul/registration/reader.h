/* Reads one object's annotations, and files what is wrong with them as its problems.  Reading goes
 * on after a fault, so that all are reported at once. */
#pragma once

#include "consul/api/version.h"
#include "k8s/objects/view.h"

#define AUTO_READER __attribute__((cleanup(reader_cleanup)))

/* It borrows the object and the problems.  'kind' is Pod or Service. */
struct reader *reader_create(const struct meta *, const char *kind, struct consul_version,
                             struct problems *);
void reader_cleanup(struct reader **);

const struct strmap *reader_annotations(const struct reader *);

/* An annotation, or NULL.  An empty one counts as absent. */
const char *reader_get(const struct reader *, const char *key);

/* Each files a problem and counts a fault.  reader_reject() puts the key and the quoted value
 * before the message. */
void reader_fail(struct reader *, enum reason, const char *format, ...) PRINTF_LIKE(3, 4);
void reader_reject(struct reader *, enum reason, const char *key, const char *value,
                   const char *format, ...) PRINTF_LIKE(5, 6);

size_t reader_faults(const struct reader *);

/* Takes the count back to 'faults': those since stay problems, but stop nothing. */
void reader_forgive(struct reader *, size_t faults);

/* The boolean 'value' of 'key', or 'fallback' if it is NULL or, which is a fault, malformed. */
bool reader_parse_bool(struct reader *, const char *key, const char *value, bool fallback);
bool reader_bool(struct reader *, const char *key, bool fallback);

/* A fault unless 'name', from the annotation 'key', can be a Consul service's. */
void reader_check_name(struct reader *, const char *key, const char *name);

/* A problem, but no fault, if Consul's DNS cannot serve the name. */
void reader_check_dns(struct reader *, const char *name);

/* A fault, saying that 'what' needs a newer Consul, unless this one has the feature. */
void reader_require(struct reader *, enum consul_feature, const char *what);

/* A container port's name, else a number from 'lowest' to 65535; or 0. */
int reader_port(const struct pod *, const char *text, int lowest);
