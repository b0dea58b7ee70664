#include "k8s/gateway/finding.h"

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
