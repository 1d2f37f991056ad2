#include "tests/unit/lib-testing.h"
#include "tools/xen/kernel-file.h"

enum { BASE = 0x1000000, MEMORY = 16 };

struct file {
    Elf64_Ehdr header;
    Elf64_Phdr segments[3];
    char text[4], data[2];
};

static struct err e;

static struct file usual_file(void)
{
    return (struct file){
        .header = {.e_ident = ELFMAG "\2",
                   .e_phoff = offsetof(struct file, segments),
                   .e_phentsize = sizeof(Elf64_Phdr),
                   .e_phnum = 3},
        .segments =
            {
                {.p_type = PT_LOAD,
                 .p_flags = PF_W,
                 .p_offset = offsetof(struct file, data),
                 .p_paddr = BASE + 8,
                 .p_filesz = 2,
                 .p_memsz = 8},
                {.p_type = PT_NOTE, .p_flags = PF_R, .p_filesz = 4},
                {.p_type = PT_LOAD,
                 .p_flags = PF_X,
                 .p_offset = offsetof(struct file, text),
                 .p_paddr = BASE,
                 .p_filesz = 4,
                 .p_memsz = 4},
            },
        .text = {'t', 'e', 'x', 't'},
        .data = {'d', 'a'},
    };
}

/* Returns how many segments are left to libxenguest. */
static int load(const struct file *file, char memory[MEMORY])
{
    scratch_write_bytes("vmlinux", file, sizeof *file);
    scoped(kernel_file_close) struct kernel_file kernel = {.fd = -1};
    if (kernel_file_open(&kernel, "vmlinux", &e) < 0)
        return -1;
    kernel_file_hide_segments(&kernel);
    return kernel_file_read_segments(&kernel, memory, MEMORY, &e) < 0 ? -1
                                                                      : ((Elf64_Ehdr *)kernel.bytes)->e_phnum;
}

static void segments_land_at_their_physical_addresses(void **state)
{
    (void)state;
    char memory[MEMORY] = "";
    struct file file = usual_file();
    assert_int_equal(load(&file, memory), 0);
    assert_memory_equal(memory, "text\0\0\0\0da\0\0\0\0\0", MEMORY);
}

static void a_segment_must_fit_both_memory_and_file(void **state)
{
    (void)state;
    char memory[MEMORY];
    struct file file = usual_file();
    file.segments[0].p_filesz = 9;
    assert_int_equal(load(&file, memory), -1);
    assert_contains(e.text, "larger in the file than in memory");
    file = usual_file();
    file.segments[0].p_offset = sizeof file - 1;
    assert_int_equal(load(&file, memory), -1);
    assert_contains(e.text, "cut short");
}

static void unusual_files_are_left_alone(void **state)
{
    (void)state;
    struct file files[] = {usual_file(), usual_file(), usual_file()};
    files[0].header.e_ident[EI_CLASS] = ELFCLASS32;
    files[1].header.e_phoff = sizeof *files - 1;
    files[2].header.e_phnum = KERNEL_SEGMENTS_MAX + 1;
    for (size_t i = 0; i < COUNT_OF(files); i++) {
        char memory[MEMORY] = "";
        assert_int_equal(load(&files[i], memory), files[i].header.e_phnum);
        assert_string_equal(memory, "");
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(segments_land_at_their_physical_addresses),
        cmocka_unit_test(a_segment_must_fit_both_memory_and_file),
        cmocka_unit_test(unusual_files_are_left_alone),
    };
    return cmocka_run_group_tests_name("xen-kernel-file", tests, scratch_enter, scratch_leave);
}
