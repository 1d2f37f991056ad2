#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "lib/file.h"
#include "zone-init/module-index.h"

#include <cmocka.h>

static const char dependencies[] = "kernel/fs/ext4.ko: kernel/lib/crc16.ko kernel/fs/jbd2.ko\n"
                                   "kernel/fs/ext.ko:\n"
                                   "no colon.ko\n"
                                   "xen-blkfront.ko.xz:\n"
                                   "crc-unfit.ko:\n"
                                   "needy.ko: crc-unfit.ko\n"
                                   "crc_generic.ko:";
static const char aliases[] = "# Aliases extracted from modules themselves.\n"
                              "alias fs-ext3 ext4\n"
                              "alias incomplete\n"
                              "alias block-major-20[1-3]-* xen_blkfront\n"
                              "alias crypto-crc crc_unfit\n"
                              "alias crypto-crc crc_generic\n"
                              "alias orphan gone\n";

enum { LOG_SIZE = 256 };
static struct err e;

static int record(int directory, const char *path, void *log, struct err *failure)
{
    (void)directory;
    size_t used = strlen(log);
    snprintf((char *)log + used, LOG_SIZE - used, "%s;", path);
    return strstr(path, "unfit") ? err_set(failure, ENODEV, "unfit") : 0;
}

/* `code` is 0 for success. */
static void expect(const char *name, const char *loaded, int code)
{
    char log[LOG_SIZE] = "";
    int result = module_index_load(AT_FDCWD, name, record, log, &e);
    assert_int_equal(result < 0 ? e.code : 0, code);
    assert_string_equal(log, loaded);
}

static int write_index(void **state)
{
    (void)state;
    return file_replace("modules.dep", dependencies, strlen(dependencies), 0644, &e) ||
           file_replace("modules.alias", aliases, strlen(aliases), 0644, &e);
}

static void dependencies_load_first_and_last_to_first(void **state)
{
    (void)state;
    expect("ext4", "kernel/fs/jbd2.ko;kernel/lib/crc16.ko;kernel/fs/ext4.ko;", 0);
    expect("ext", "kernel/fs/ext.ko;", 0);
    expect("needy", "crc-unfit.ko;", ENODEV);
}

static void dashes_and_underscores_are_the_same(void **state)
{
    (void)state;
    expect("xen_blkfront", "xen-blkfront.ko.xz;", 0);
    expect("crc-generic", "crc_generic.ko;", 0);
}

static void aliases_are_patterns_and_every_match_is_tried(void **state)
{
    (void)state;
    expect("fs-ext3", "kernel/fs/jbd2.ko;kernel/lib/crc16.ko;kernel/fs/ext4.ko;", 0);
    expect("block-major-202-0", "xen-blkfront.ko.xz;", 0);
    expect("crypto-crc", "crc-unfit.ko;crc_generic.ko;", 0);
}

static void other_names_load_nothing(void **state)
{
    (void)state;
    const char *const names[] = {"",       "ex",       "ext44",          "incomplete",
                                 "orphan", "no colon", "kernel/fs/ext4", "*"};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        expect(names[i], "", ENOENT);
}

int main(void)
{
    char directory[] = "/tmp/hedge-init-modules-XXXXXX";
    if (!mkdtemp(directory) || chdir(directory) < 0)
        return 1;
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(dependencies_load_first_and_last_to_first),
        cmocka_unit_test(dashes_and_underscores_are_the_same),
        cmocka_unit_test(aliases_are_patterns_and_every_match_is_tried),
        cmocka_unit_test(other_names_load_nothing),
    };
    int failures = cmocka_run_group_tests(tests, write_index, NULL);
    return tree_remove(directory, &e) < 0 || failures;
}
