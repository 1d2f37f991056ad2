/* Stacks and symbols, both of which come from the zone's side. */
#include <elf.h>

#include "daemon/symbols.h"
#include "tests/unit/lib-testing.h"

#define TEXT UINT64_C(0xffffffff81000000)
#define STACK UINT64_C(0xffffc90000004000)
enum { WORDS = GUEST_PAGE_SIZE / 8, STACK_PAGE = 4, PAGES };

static uint64_t pages[PAGES][WORDS];

static const uint64_t *page_of(void *context, uint64_t frame)
{
    (void)context;
    return frame < PAGES ? pages[frame] : NULL;
}

static const struct guest_memory memory = {page_of, NULL, 0};

static struct {
    Elf64_Ehdr header;
    Elf64_Shdr sections[2];
    Elf64_Sym symbols[3];
    char names[32];
} file;

static int set_up(void **state)
{
    (void)state;
    memset(pages, 0, sizeof pages);
    for (uint64_t table = 0; table < STACK_PAGE; table++)
        pages[table][STACK >> (39 - 9 * table) & (WORDS - 1)] = (table + 1) << GUEST_PAGE_SHIFT | 1;
    file = (__typeof__(file)){
        .header = {.e_shoff = sizeof file.header, .e_shnum = 2},
        .sections = {{.sh_type = SHT_SYMTAB,
                      .sh_link = 1,
                      .sh_offset = offsetof(__typeof__(file), symbols),
                      .sh_size = sizeof file.symbols},
                     {.sh_offset = offsetof(__typeof__(file), names), .sh_size = sizeof file.names}},
        .symbols = {{.st_name = 7, .st_info = STT_FUNC, .st_value = TEXT + 16, .st_size = 16},
                    {.st_name = 1, .st_info = STT_FUNC, .st_value = TEXT, .st_size = 16},
                    {.st_name = 13, .st_info = STT_FUNC, .st_value = TEXT + 32, .st_size = 16}},
        .names = "\0outer\0inner\0a;b 9\n"};
    return 0;
}

static char *fold(uint64_t instruction, uint64_t frame_pointer)
{
    scoped(symbols_free) struct symbols symbols = {0};
    struct err e;
    scratch_write_bytes("vmlinux", &file, sizeof file);
    if (symbols_read(&symbols, "vmlinux", &e) < 0)
        return xstrdup(e.text);
    struct stack stack = stack_walk(&memory, instruction, frame_pointer);
    return symbols_fold(&symbols, &stack);
}

static void a_stack_is_followed_through_an_interrupt(void **state)
{
    (void)state;
    uint64_t *words = pages[STACK_PAGE];
    /* A call that is the last instruction of `outer`, which had interrupted `inner`, which a program had
     * called. */
    words[0] = STACK + 80 + 1, words[1] = TEXT + 16;
    words[10 + 4] = STACK + 800, words[10 + 16] = TEXT + 16;
    words[101] = 0x401000;
    scoped_free char *folded = fold(TEXT + 20, STACK);
    assert_string_equal(folded, "[kernel];inner;outer;inner");
}

static void a_name_cannot_forge_a_line(void **state)
{
    (void)state;
    scoped_free char *folded = fold(TEXT + 32, 0);
    assert_string_equal(folded, "[kernel];0xffffffff81000020");
}

static void a_loop_of_frames_ends(void **state)
{
    (void)state;
    pages[STACK_PAGE][0] = STACK, pages[STACK_PAGE][1] = TEXT + 1;
    assert_int_equal(stack_walk(&memory, TEXT, STACK).depth, STACK_DEPTH_MAX);
    assert_int_equal(stack_walk(&memory, TEXT, STACK + GUEST_PAGE_SIZE - 4).depth, 1);
    pages[STACK_PAGE - 1][STACK >> GUEST_PAGE_SHIFT & (WORDS - 1)] = UINT64_MAX;
    assert_int_equal(stack_walk(&memory, TEXT, STACK).depth, 1);
}

static void a_stack_is_found_in_a_large_page(void **state)
{
    (void)state;
    enum { LARGE_AND_PRESENT = 0x81, CACHING_BIT = 1 << 12 };
    _Static_assert((STACK >> GUEST_PAGE_SHIFT & (WORDS - 1)) == STACK_PAGE, "where a large page at 0 has it");
    pages[2][STACK >> 21 & (WORDS - 1)] = CACHING_BIT | LARGE_AND_PRESENT;
    memset(pages[3], 0, sizeof pages[3]);
    pages[STACK_PAGE][1] = TEXT + 1;
    assert_int_equal(stack_walk(&memory, TEXT, STACK).depth, 2);
}

static void damaged_files_are_read_within_bounds(void **state)
{
    size_t refused = 0;
    for (int round = 0; round < 2000; round++) {
        set_up(state);
        for (int i = 0; i < 4; i++)
            ((uint8_t *)&file)[seeded_below(sizeof file)] = (uint8_t)seeded_below(256);
        scoped_free char *folded = fold(TEXT + seeded_below(48), 0);
        refused += strstr(folded, "damaged") != NULL;
        assert_null(strchr(folded, '\n'));
    }
    assert_in_range(refused, 100, 1900);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(a_stack_is_followed_through_an_interrupt, set_up),
        cmocka_unit_test_setup(a_name_cannot_forge_a_line, set_up),
        cmocka_unit_test_setup(a_loop_of_frames_ends, set_up),
        cmocka_unit_test_setup(a_stack_is_found_in_a_large_page, set_up),
        cmocka_unit_test(damaged_files_are_read_within_bounds),
    };
    return cmocka_run_group_tests_name("zoned-stacks", tests, scratch_enter, scratch_leave);
}
