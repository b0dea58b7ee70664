#include "consul/registration/reader.h"

#include <stdlib.h>
#include <string.h>

#include "k8s/util/scalar.h"
#include "k8s/util/text.h"

#define MAX_NAME 256
#define MAX_DNS_LABEL 63
#define DNS_ALPHABET "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_-"

/* For one pod.  Thousands of annotations may be wrong, in each of its Services. */
#define MOST_PROBLEMS 20

struct reader {
    const struct meta *object;
    const char *kind;
    struct consul_version version;
    struct problems *problems;
    size_t faults;
};

struct reader *
reader_create(const struct meta *object, const char *kind, struct consul_version version,
              struct problems *problems)
{
    struct reader *reader = xmalloc(sizeof *reader);
    *reader = (struct reader){object, kind, version, problems, 0};
    return reader;
}

void
reader_cleanup(struct reader **variable)
{
    free(*variable);
}

const struct strmap *
reader_annotations(const struct reader *reader)
{
    return &reader->object->annotations;
}

size_t
reader_faults(const struct reader *reader)
{
    return reader->faults;
}

void
reader_forgive(struct reader *reader, size_t faults)
{
    reader->faults = faults;
}

const char *
reader_get(const struct reader *reader, const char *key)
{
    return str_or(strmap_get(&reader->object->annotations, key), NULL);
}

void
reader_fail(struct reader *reader, enum reason reason, const char *format, ...)
{
    reader->faults++;
    if (reader->problems->count >= MOST_PROBLEMS) {
        return;
    }
    va_list args;
    va_start(args, format);
    AUTO_FREE char *message = xvasprintf(format, args);
    va_end(args);
    problems_file(reader->problems, meta_ref(reader->object, "v1", reader->kind), reason, "%s",
                  message);
}

void
reader_reject(struct reader *reader, enum reason reason, const char *key, const char *value,
              const char *format, ...)
{
    va_list args;
    va_start(args, format);
    AUTO_FREE char *why = xvasprintf(format, args);
    va_end(args);
    AUTO_FREE char *quoted = str_quote(value);
    reader_fail(reader, reason, "%s: %s %s", key, quoted, why);
}

bool
reader_parse_bool(struct reader *reader, const char *key, const char *value, bool fallback)
{
    bool result = fallback;
    if (value && !scalar_bool(value, &result)) {
        reader_reject(reader, REASON_INVALID_BOOLEAN, key, value,
                      "is not a boolean; write true or false");
    }
    return result;
}

bool
reader_bool(struct reader *reader, const char *key, bool fallback)
{
    return reader_parse_bool(reader, key, reader_get(reader, key), fallback);
}

int
reader_port(const struct pod *pod, const char *text, int lowest)
{
    AUTO_FREE char *copy = xstrdup(text);
    const char *trimmed = str_trim(copy);
    int port = containers_port(&pod->containers, trimmed, 0);
    return port || (scalar_port(trimmed, &port) && port >= lowest) ? port : 0;
}

/* Names and IDs end up in the paths of Consul's API, which redirects these however they are
 * escaped: such an instance could be registered but never removed. */
static bool
survives_in_path(const char *name)
{
    AUTO_FREE char *path = xasprintf("/%s/", name);
    return !strstr(path, "//") && !strstr(path, "/./") && !strstr(path, "/../");
}

void
reader_check_name(struct reader *reader, const char *key, const char *name)
{
    AUTO_TEXT struct text printable = {0};
    text_put_printable(&printable, name);
    if (strlen(name) > MAX_NAME) {
        reader_reject(reader, REASON_INVALID_NAME, key, name, "is longer than %d bytes", MAX_NAME);
    } else if (!str_eq(printable.data, name) || !survives_in_path(name)) {
        reader_reject(reader, REASON_INVALID_NAME, key, name,
                      "cannot be a Consul name; use letters, digits and dashes");
    }
}

/* Consul also warns of an underscore, but serves such a name. */
void
reader_check_dns(struct reader *reader, const char *name)
{
    if (!reader->faults && (strlen(name) > MAX_DNS_LABEL || name[strspn(name, DNS_ALPHABET)])) {
        AUTO_FREE char *quoted = str_quote(name);
        reader_fail(reader, REASON_NAME_NOT_IN_DNS,
                    "%s is registered, but Consul's DNS cannot serve that name; use at most %d "
                    "letters, digits and dashes",
                    quoted, MAX_DNS_LABEL);
        reader->faults = 0;
    }
}

void
reader_require(struct reader *reader, enum consul_feature feature, const char *what)
{
    if (!consul_supports(reader->version, feature)) {
        AUTO_FREE char *found = consul_version_format(reader->version);
        reader_fail(reader, REASON_CONSUL_TOO_OLD,
                    "%s needs Consul %s or later, and this Consul is %s", what,
                    consul_feature_since(feature), found);
    }
}
