#include "k8s/gateway/finding.h"

#include <stdlib.h>

#include "k8s/util/text.h"

#define MAX_WARNINGS 8

void
finding_set(struct finding *finding, enum reason reason, const char *format, ...)
{
    if (!finding->reason) {
        va_list args;
        va_start(args, format);
        *finding = (struct finding){reason, xvasprintf(format, args)};
        va_end(args);
    }
}

void
finding_copy(struct finding *to, const struct finding *from)
{
    if (from->reason) {
        finding_set(to, from->reason, "%s", from->message);
    }
}

void
warnings_add(struct warnings *warnings, enum reason reason, const char *format, ...)
{
    if (warnings->count == MAX_WARNINGS) {
        return;
    }
    va_list args;
    va_start(args, format);
    AUTO_FREE char *message = xvasprintf(format, args);
    va_end(args);
    for (size_t i = 0; i < warnings->count; i++) {
        if (str_eq(warnings->items[i].message, message)) {
            return;
        }
    }
    warnings->items = xgrow(warnings->items, warnings->count, sizeof *warnings->items);
    warnings->items[warnings->count++] = (struct finding){reason, STEAL(message)};
}

void
warnings_clear(struct warnings *warnings)
{
    for (size_t i = 0; i < warnings->count; i++) {
        free(warnings->items[i].message);
    }
    free(warnings->items);
}
