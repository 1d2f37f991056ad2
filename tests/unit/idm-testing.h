/* What the tests of IDM and the warden share. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#include "idm/wire.h"

struct shared_pages {
    struct idm_header header;
    uint8_t rings[2 * IDM_RING_SIZE];
};

/* A number below `bound`, from a generator that any seed suits. */
static inline uint32_t draw(uint64_t *state, uint32_t bound)
{
    *state = *state * 6364136223846793005U + 1442695040888963407U;
    return (uint32_t)(*state >> 33) % bound;
}

/* 1 MiB of bytes that differ with `key`. */
static inline const uint8_t *pattern(uint64_t key)
{
    enum { SHIFTS = 65521 };
    static uint8_t bytes[MIB + SHIFTS];
    static uint64_t state;
    if (!state)
        for (size_t i = 0; i < sizeof bytes; i++)
            bytes[i] = (uint8_t)draw(&state, 256);
    return bytes + key % SHIFTS;
}

static inline void assert_mentions(const char *text, const char *part)
{
    if (!strstr(text, part))
        fail_msg("\"%s\" does not mention \"%s\"", text, part);
}

static inline int accept_any_stream(void *link_owner, struct idm_stream *stream, struct err *error)
{
    (void)link_owner, (void)stream, (void)error;
    return 0;
}

static inline void do_nothing(void *context)
{
    (void)context;
}
