#include "agent/runtime/hook.h"

#include <stddef.h>
#include <utlist.h>

void
hook_add(struct hook *hook, struct hooks *hooks, void (*run)(void *aux, const void *event),
         void *aux)
{
    *hook = (struct hook){.hooks = hooks, .run = run, .aux = aux};
    DL_APPEND(hooks->list, hook);
}

void
hook_remove(struct hook *hook)
{
    if (hook->hooks) {
        DL_DELETE(hook->hooks->list, hook);
        hook->hooks = NULL;
    }
}

void
hooks_run(struct hooks *hooks, const void *event)
{
    struct hook *hook, *next;
    DL_FOREACH_SAFE (hooks->list, hook, next) {
        hook->run(hook->aux, event);
    }
}
