#include "k8s/gateway/hostname.h"

#include <string.h>

#include "k8s/util/text.h"

bool
hostname_is_valid(const char *hostname)
{
    const char *label = str_starts(hostname, "*.") ? hostname + 2 : hostname;
    for (;;) {
        size_t length = strspn(label, "abcdefghijklmnopqrstuvwxyz0123456789-");
        if (!length || length > HOSTNAME_MAX_LABEL || label[0] == '-' || label[length - 1] == '-') {
            return false;
        } else if (label[length] != '.') {
            return !label[length] && strlen(hostname) <= HOSTNAME_MAX;
        }
        label += length + 1;
    }
}

bool
hostname_covers(const char *wide, const char *narrow)
{
    return wide[0] == '*' ? str_ends(narrow, wide + 1) : str_eq(wide, narrow);
}

const char *
hostname_intersect(const char *a, const char *b)
{
    return hostname_covers(a, b) ? b : hostname_covers(b, a) ? a : NULL;
}

const char *
hostname_wider_suffix(const char *hostname)
{
    if (!*hostname || str_eq(hostname, HOSTNAME_ANY)) {
        return NULL;
    }
    return str_or(strchr(hostname + (hostname[0] == '*' ? 2 : 1), '.'), "");
}

char *
hostname_widen(const char *hostname)
{
    const char *suffix = hostname_wider_suffix(hostname);
    return suffix ? xasprintf("*%s", suffix) : NULL;
}
