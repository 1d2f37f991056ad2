#include "lib/base.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static void *checked(void *allocation)
{
    if (!allocation) {
        fputs("out of memory\n", stderr);
        abort();
    }
    return allocation;
}

void *xcalloc(size_t count, size_t size)
{
    return checked(calloc(MAX(count, 1), MAX(size, 1)));
}

void *xreallocarray(void *old, size_t count, size_t size)
{
    return checked(reallocarray(old, MAX(count, 1), MAX(size, 1)));
}

void *xmemdup(const void *data, size_t size)
{
    void *copy = xreallocarray(NULL, 1, size);
    return size ? memcpy(copy, data, size) : copy;
}

char *xstrdup(const char *text)
{
    return checked(strdup(text));
}

char *xstrndup(const char *text, size_t size)
{
    return checked(strndup(text, size));
}

char *xasprintf(const char *format, ...)
{
    char *text = NULL;
    va_list args;
    va_start(args, format);
    int length = vasprintf(&text, format, args);
    va_end(args);
    return checked(length < 0 ? NULL : text);
}
