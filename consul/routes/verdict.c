#include "consul/routes/verdict.h"

#include <stdlib.h>

void
route_verdict_destroy(void *pointer)
{
    struct route_verdict *verdict = pointer;
    for (size_t i = 0; i < verdict->count; i++) {
        struct attachment *attachment = &verdict->attachments[i];
        free(attachment->ref);
        free(attachment->label);
        free(attachment->accepted.message);
        free(attachment->resolved.message);
        free(attachment->rules.message);
        httproute_view.destroy(attachment->served);
        warnings_clear(&attachment->warnings);
        strlist_clear(&attachment->hosts);
        strlist_clear(&attachment->trace);
    }
    free(verdict->attachments);
    free(verdict);
}
