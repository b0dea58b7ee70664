#include "k8s/util/mem.h"

#include <malloc.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

void
mem_exhausted(void)
{
    fputs("meshlet: out of memory\n", stderr);
    abort();
}

#define MALLOC_OVERHEAD 16

static _Thread_local size_t allocated;

size_t
mem_allocated(void)
{
    return allocated;
}

static void *
checked(void *memory, size_t size)
{
    allocated += size + MALLOC_OVERHEAD;
    if (!memory) {
        mem_exhausted();
    }
    return memory;
}

void *
xmalloc(size_t size)
{
    return checked(malloc(size ? size : 1), size);
}

void *
xcalloc(size_t count, size_t size)
{
    return checked(calloc(count ? count : 1, size ? size : 1), count * size);
}

void *
xrealloc(void *old, size_t size)
{
    size_t had = old ? malloc_usable_size(old) : 0;
    return checked(realloc(old, size ? size : 1), size - MIN(size, had));
}

void *
xgrow(void *array, size_t count, size_t item_size)
{
    /* The capacity is implied: the next power of two. */
    if (!(count & (count - 1))) {
        if (count > SIZE_MAX / 2 / item_size) {
            mem_exhausted();
        }
        array = xrealloc(array, (count ? 2 * count : 1) * item_size);
    }
    memset((char *) array + count * item_size, 0, item_size);
    return array;
}

char *
xstrdup(const char *s)
{
    return xmemdup0(s, strlen(s));
}

char *
xstrdup_or_null(const char *s)
{
    return s ? xstrdup(s) : NULL;
}

char *
xmemdup0(const void *bytes, size_t length)
{
    char *copy = xmalloc(length + 1);
    if (length) {
        memcpy(copy, bytes, length);
    }
    copy[length] = '\0';
    return copy;
}

char *
xvasprintf(const char *format, va_list args)
{
    char *s;
    int length = vasprintf(&s, format, args);
    return checked(length < 0 ? NULL : s, (size_t) length + 1);
}

char *
xasprintf(const char *format, ...)
{
    va_list args;
    va_start(args, format);
    char *s = xvasprintf(format, args);
    va_end(args);
    return s;
}

void
xreplace(char **slot, char *value)
{
    free(*slot);
    *slot = value;
}

void
mem_cleanup(void *variable)
{
    free(*(void **) variable);
}
