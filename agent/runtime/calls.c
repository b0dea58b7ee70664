#include "agent/runtime/calls.h"

#include <stddef.h>
#include <utlist.h>

void
call_join(struct call *call, struct calls *set, void (*cancel)(struct call *))
{
    *call = (struct call){.set = set, .cancel = cancel};
    DL_APPEND(set->list, call);
}

void
call_leave(struct call *call)
{
    if (call->set) {
        DL_DELETE(call->set->list, call);
        call->set = NULL;
    }
}

void
calls_cancel(struct calls *set)
{
    while (set->list) {
        struct call *call = set->list;
        call_leave(call);
        call->cancel(call);
    }
}

bool
calls_busy(const struct calls *set)
{
    return set->list != NULL;
}
