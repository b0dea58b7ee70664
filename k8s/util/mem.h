/* Allocation.  There is one out-of-memory policy: abort.  Every input has a size limit, so
 * running out is never something that a peer can ask for. */
#pragma once

#include <stdarg.h>
#include <stddef.h>

#define ARRAY_SIZE(array) (sizeof(array) / sizeof((array)[0]))
#define CONTAINER_OF(pointer, type, member)                                                        \
    ((type *) (void *) ((char *) (pointer) -offsetof(type, member)))
#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))
#define UNUSED __attribute__((unused))
#define PRINTF_LIKE(format_arg, first_arg) __attribute__((format(printf, format_arg, first_arg)))
#define NEVER_NULL __attribute__((returns_nonnull))

/* Frees a malloc()'d variable when it leaves scope:  AUTO_FREE char *s = xstrdup("x"); */
#define AUTO_FREE __attribute__((cleanup(mem_cleanup)))

/* Hands an AUTO_* variable's value to the caller, leaving NULL behind. */
#define STEAL(variable) mem_steal(&(variable))

void *xmalloc(size_t size) NEVER_NULL;
void *xcalloc(size_t count, size_t size) NEVER_NULL;
void *xrealloc(void *old, size_t size) NEVER_NULL;

/* Returns 'array', which holds 'count' items and has only ever been sized by this function, with
 * room for one more.  The new item is zeroed. */
void *xgrow(void *array, size_t count, size_t item_size) NEVER_NULL;

char *xstrdup(const char *) NEVER_NULL;
char *xstrdup_or_null(const char *);

/* Copies exactly 'length' bytes and terminates them. */
char *xmemdup0(const void *, size_t length) NEVER_NULL;

char *xasprintf(const char *format, ...) PRINTF_LIKE(1, 2) NEVER_NULL;
char *xvasprintf(const char *format, va_list) PRINTF_LIKE(1, 0) NEVER_NULL;

/* Frees '*slot' and stores 'value', which it takes over. */
void xreplace(char **slot, char *value);

/* How many bytes this thread has asked of the functions above so far, with the allocator's
 * overhead. It only grows: the difference across a call is at least what that call has kept. */
size_t mem_allocated(void);

_Noreturn void mem_exhausted(void);
void mem_cleanup(void *variable);

static inline void *
mem_steal(void *variable)
{
    void *value = *(void **) variable;
    *(void **) variable = NULL;
    return value;
}
