#include "tools/xen/stack.h"

#define KERNEL_START UINT64_C(0xffff880000000000) /* above Xen's own range */
#define ENTRY_FRAME_MASK ((UINT64_C(1) << 40) - 1)

enum {
    ENTRY_PRESENT = 1,
    ENTRY_IS_LARGE = 1 << 7,
    TABLE_BITS = 9,
    TABLE_LEVELS = 4,
    /* An interrupt leaves the address of the saved registers as the frame pointer, with this bit set. */
    POINTS_TO_REGISTERS = 1,
    SAVED_FRAME_POINTER = 4 * 8,
    SAVED_INSTRUCTION = 16 * 8,
};

static bool read_word(const struct guest_memory *memory, uint64_t address, uint64_t *word)
{
    if (address < KERNEL_START || address % sizeof *word)
        return false;
    const uint64_t *page = memory->page(memory->context, memory->top_table);
    for (int level = TABLE_LEVELS - 1; page && level >= 0; level--) {
        uint64_t entry = page[address >> (GUEST_PAGE_SHIFT + level * TABLE_BITS) & ((1 << TABLE_BITS) - 1)];
        uint64_t frame = entry >> GUEST_PAGE_SHIFT & ENTRY_FRAME_MASK;
        if (level > 0 && entry & ENTRY_IS_LARGE) {
            uint64_t within = (UINT64_C(1) << level * TABLE_BITS) - 1;
            frame = (frame & ~within) | (address >> GUEST_PAGE_SHIFT & within);
            level = 0;
        }
        page = entry & ENTRY_PRESENT ? memory->page(memory->context, frame) : NULL;
    }
    if (page)
        *word = page[address % GUEST_PAGE_SIZE / sizeof *word];
    return page != NULL;
}

struct stack stack_walk(const struct guest_memory *memory, uint64_t instruction, uint64_t frame_pointer)
{
    struct stack stack = {.kind = STACK_KERNEL, .depth = 1, .addresses = {instruction}};
    while (stack.depth < STACK_DEPTH_MAX) {
        bool was_interrupted = frame_pointer & POINTS_TO_REGISTERS;
        uint64_t frame = frame_pointer - was_interrupted, caller = 0;
        if (!read_word(memory, frame + (was_interrupted ? SAVED_INSTRUCTION : sizeof frame), &caller) ||
            caller < KERNEL_START ||
            !read_word(memory, frame + (was_interrupted ? SAVED_FRAME_POINTER : 0), &frame_pointer))
            break;
        /* A return address may lie past the end of the function that called. */
        stack.addresses[stack.depth++] = caller - !was_interrupted;
    }
    return stack;
}
