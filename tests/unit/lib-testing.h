/* cmocka, and a scratch directory for the tests of lib/, the settings and zonectl. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "lib/file.h"
#include "lib/text.h"

#define assert_contains(text, part) \
    do { \
        if (!strstr(text, part)) \
            fail_msg("\"%s\" lacks \"%s\"", text, part); \
    } while (0)

/* Group set-up and teardown: the tests run in a new directory. */
static inline int scratch_enter(void **state)
{
    static char path[] = "/tmp/hedge-test-XXXXXX";
    *state = mkdtemp(path);
    return *state ? chdir(path) : -1;
}

static inline int scratch_leave(void **state)
{
    struct err e;
    return chdir("/") < 0 ? -1 : tree_remove(*state, &e);
}

static inline void scratch_write_bytes(const char *name, const void *data, size_t size)
{
    scoped_fd int fd = open(name, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0700);
    assert_int_equal(write_all(fd, data, size), 0);
}

static inline void scratch_write(const char *name, const char *text)
{
    scratch_write_bytes(name, text, strlen(text));
}

/* The same numbers on every run. */
static inline uint32_t seeded_below(uint32_t bound)
{
    static uint64_t state = 1;
    state = state * 6364136223846793005U + 1442695040888963407U;
    return (uint32_t)(state >> 33) % bound;
}
