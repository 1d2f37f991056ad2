/* Follows a PV kernel's frame pointers from outside. All that it reads is the guest's work. */
#pragma once

#include "lib/base.h"

enum { STACK_DEPTH_MAX = 64, GUEST_PAGE_SHIFT = 12, GUEST_PAGE_SIZE = 1 << GUEST_PAGE_SHIFT };

struct stack {
    enum { STACK_IDLE, STACK_USER, STACK_KERNEL } kind;
    uint32_t depth;
    uint64_t addresses[STACK_DEPTH_MAX]; /* innermost first; the rest are 0 */
};

struct guest_memory {
    /* Returns NULL unless the guest owns that machine page. The result holds until the next call. */
    const uint64_t *(*page)(void *context, uint64_t frame);
    void *context;
    uint64_t top_table; /* its frame */
};

struct stack stack_walk(const struct guest_memory *memory, uint64_t instruction, uint64_t frame_pointer);
