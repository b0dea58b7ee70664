#include "consul/api/version.h"

#include <ctype.h>
#include <string.h>

#include "k8s/util/mem.h"

/* Only 1.7.3 and 1.8.7 have been run, so the later versions here are as Consul documents them. */
static const char *const since[] = {
    [CONSUL_ROUTES] = "1.8.4",
    [CONSUL_TRANSPARENT_PROXY] = "1.10",
    [CONSUL_REPEATED_EXPOSE_PATHS] = "1.10",
    [CONSUL_PARTITIONS] = "1.11",
    [CONSUL_HEADER_MODIFIERS] = "1.11",
    [CONSUL_PEERS] = "1.13",
    [CONSUL_MANUAL_VIRTUAL_IPS] = "1.16",
};

/* Returns what follows the number, or NULL. */
static const char *
read_number(const char *p, int *number)
{
    const char *start = p;
    for (*number = 0; isdigit((unsigned char) *p) && p - start < 6; p++) {
        *number = *number * 10 + (*p - '0');
    }
    return p == start ? NULL : p;
}

bool
consul_version_parse(const char *string, struct consul_version *result)
{
    struct consul_version version = {0};
    const char *p = string ? read_number(string + (*string == 'v'), &version.major) : NULL;
    p = p && *p == '.' ? read_number(p + 1, &version.minor) : NULL;
    if (p && *p == '.') {
        p = read_number(p + 1, &version.patch);
    }
    if (!p || (*p && !strchr("+-", *p) && !isalpha((unsigned char) *p))) {
        return false;
    }
    *result = version;
    return true;
}

char *
consul_version_format(struct consul_version version)
{
    return version.major || version.minor
               ? xasprintf("%d.%d.%d", version.major, version.minor, version.patch)
               : xstrdup("unknown");
}

bool
consul_supports(struct consul_version have, enum consul_feature feature)
{
    struct consul_version need = {0};
    consul_version_parse(since[feature], &need);
    if (!have.major && !have.minor) {
        return true;
    }
    if (have.major != need.major) {
        return have.major > need.major;
    }
    return have.minor != need.minor ? have.minor > need.minor : have.patch >= need.patch;
}

const char *
consul_feature_since(enum consul_feature feature)
{
    return since[feature];
}
