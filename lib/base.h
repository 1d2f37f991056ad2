/* Scoped cleanup, and allocation that cannot fail: running out of memory ends the process. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/param.h>
#include <unistd.h>

#include "lib/err.h"

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define KIB ((uint64_t)1 << 10)
#define MIB ((uint64_t)1 << 20)
#define GIB ((uint64_t)1 << 30)

#define scoped(cleanup_function) __attribute__((cleanup(cleanup_function)))
#define scoped_fd scoped(fd_close)
#define scoped_free scoped(pointer_free)

/* Closes *fd unless it is negative, sets it to -1, and leaves errno alone. */
static inline void fd_close(int *fd)
{
    int saved = errno;
    if (*fd >= 0)
        close(*fd);
    *fd = -1;
    errno = saved;
}

/* Hands a scoped descriptor or pointer to a new owner. */
static inline int fd_take(int *fd)
{
    int taken = *fd;
    *fd = -1;
    return taken;
}

#define pointer_take(variable) \
    ({ \
        __typeof__(variable) taken_ = (variable); \
        (variable) = NULL; \
        taken_; \
    })

static inline void pointer_free(void *variable)
{
    free(*(void **)variable);
}

#define never_null __attribute__((returns_nonnull))
never_null void *xcalloc(size_t count, size_t size);
never_null void *xreallocarray(void *old, size_t count, size_t size);
never_null void *xmemdup(const void *data, size_t size);
never_null char *xstrdup(const char *text);
never_null char *xstrndup(const char *text, size_t size);
never_null printf_like(1) char *xasprintf(const char *format, ...);
