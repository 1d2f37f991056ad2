/* The small text and binary formats that the image helper reads. */
#include <elf.h>

#include "daemon/image/helper/kernel.h"
#include "daemon/image/helper/registry.h"
#include "tests/unit/lib-testing.h"

static void metadata_is_read_leniently(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"KEY=1", "1"},
        {"\xef\xbb\xbfKEY=1\r\nB=2\r\n", "1"},
        {"A=0\n\n KEY = \"a b\" \n", "a b"},
        {"KEY='1'\n", "1"},
        {"KEY=\"\n", "\""},
        {"KEYS=1\n#KEY=2\nKEY\n", ""},
        {"KEY=1\nKEY=2", "2"},
        {"", ""},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        scoped_free char *value = metadata_value(cases[i][0], "KEY");
        assert_string_equal(value, cases[i][1]);
    }
}

static void modules_come_after_what_they_need(void **state)
{
    (void)state;
    char dependencies[] = "fs/ext4.ko: fs/jbd2.ko lib/crc16.ko\r\nfs/ext4-test.ko: fs/ext4.ko\nbroken\n"
                          "fs/squashfs.ko.xz: lib/crc16.ko\nblock/xen-blkfront.ko:\n";
    static const char *const expected[] = {"block/xen-blkfront.ko", "lib/crc16.ko", "fs/squashfs.ko.xz",
                                           "fs/jbd2.ko", "fs/ext4.ko"};
    scoped_free const char **paths = modules_for_boot(dependencies);
    for (size_t i = 0; i < COUNT_OF(expected); i++)
        assert_string_equal(paths[i], expected[i]);
    assert_null(paths[COUNT_OF(expected)]);
}

static void damaged_kernels_are_never_read_past_their_end(void **state)
{
    (void)state;
    struct {
        Elf64_Ehdr header;
        Elf64_Phdr segment;
        Elf64_Nhdr note;
        char name[4];
    } kernel = {
        .header =
            {.e_ident = ELFMAG "\2", .e_machine = EM_X86_64, .e_phoff = 64, .e_phentsize = 56, .e_phnum = 1},
        .segment = {.p_type = PT_NOTE, .p_offset = 120, .p_filesz = 16},
        .note = {.n_namesz = 4, .n_type = 1},
        .name = "Xen",
    };
    struct err e;
    bool has_pvh = true;
    assert_int_equal(elf_check_pv((struct span){(uint8_t *)&kernel, sizeof kernel}, &has_pvh, &e), 0);
    assert_false(has_pvh);
    for (int round = 0; round < 20000; round++) {
        size_t size = sizeof kernel - (round % 2 ? seeded_below(sizeof kernel) : 0);
        scoped_free uint8_t *copy = xmemdup(&kernel, size);
        copy[seeded_below(size)] = seeded_below(256);
        if (elf_check_pv((struct span){copy, size}, &has_pvh, &e) < 0)
            assert_true(e.code == EINVAL || e.code == ENOTSUP);
    }
}

static void challenges_are_taken_apart(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"Bearer realm=\"r\",scope=\"a:pull,push\"", "a:pull,push"},
        {"Bearer realm=\"scope=no\", SCOPE = bare, x=1", "bare"},
        {"Bearer scope=\"a\\\"b\"", "a\"b"},
        {"Bearer scope=\"open\\", "open\\"},
        {"Bearer scopes=1,=,scope", "none"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        scoped_free char *value = challenge_parameter(cases[i][0], "scope");
        assert_string_equal(value ?: "none", cases[i][1]);
    }
}

static void tls_is_given_up_only_within_this_machine(void **state)
{
    (void)state;
    struct err e;
    assert_int_equal(url_check_step("https://a.test/", "https://b.test/", &e), 0);
    assert_int_equal(url_check_step("http://a.test/", "http://b.test/", &e), 0);
    assert_int_equal(url_check_step("https://[::1]:1/", "http://127.0.0.2/", &e), 0);
    assert_int_equal(url_check_step("https://a.test/", "http://localhost/", &e), -1);
    assert_int_equal(url_check_step("https://localhost/", "http://u:secret@127.0.0.1.b.test/?secret", &e),
                     -1);
    assert_string_equal(e.text, "the registry refers to 127.0.0.1.b.test without TLS");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(metadata_is_read_leniently),
        cmocka_unit_test(modules_come_after_what_they_need),
        cmocka_unit_test(damaged_kernels_are_never_read_past_their_end),
        cmocka_unit_test(challenges_are_taken_apart),
        cmocka_unit_test(tls_is_given_up_only_within_this_machine),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
