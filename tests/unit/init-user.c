#include <setjmp.h>
#include <stdarg.h>
#include <string.h>
#include <sys/stat.h>

#include "lib/file.h"
#include "zone-init/user.h"

#include <cmocka.h>

static char etc[] = "/tmp/hedge-init-user-XXXXXX";
static struct err e;

static void write_table(const char *name, const char *text)
{
    assert_int_equal(file_replace(name, text, strlen(text), 0644, &e), 0);
}

static int write_tables(void **state)
{
    (void)state;
    write_table("passwd", "# a comment:x:7:7\n"
                          "+::::::\n"
                          "root:x:0:0:root:/root:/bin/sh\n"
                          "\n"
                          "app:x:1234:2345::/home/app\r\n"
                          "twin:x:1234:9::/twin:/bin/sh\n"
                          "broken:x:abc:0::/:/bin/sh\n"
                          "groupless:x:78::::\n"
                          "55:x:66:66::/digits:/bin/sh\n"
                          "homeless:x:77:77");
    write_table("group", "root:x:0:\n"
                         "wheel:x:10:root\n"
                         "own:x:2345:app\n"
                         "near:x:11:ap,apple\n"
                         "extra:x:3456:other,app\r\n");
    return 0;
}

/* `expected` is "UID:GID GROUPS HOME". */
static void expect_user(const char *spec, const char *expected)
{
    scoped(user_free) struct user user = {0};
    assert_int_equal(user_resolve(spec, etc, &user, &e), 0);
    scoped_free char *text = xasprintf("%u:%u", user.uid, user.gid);
    for (size_t i = 0; i < user.group_count; i++) {
        scoped_free char *before = text;
        text = xasprintf("%s%c%u", before, i ? ',' : ' ', user.groups[i]);
    }
    scoped_free char *whole = xasprintf("%s %s", text, user.home);
    assert_string_equal(whole, expected);
}

static void expect_error(const char *spec, const char *part)
{
    scoped(user_free) struct user user = {0};
    assert_int_equal(user_resolve(spec, etc, &user, &e), -1);
    assert_non_null(strstr(e.text, part));
}

static void names_and_numbers_give_the_same_user(void **state)
{
    (void)state;
    expect_user("", "0:0 0,10 /root");
    expect_user("app", "1234:2345 2345,3456 /home/app");
    expect_user("1234", "1234:2345 2345,3456 /home/app");
    expect_user("app:", "1234:2345 2345,3456 /home/app");
    expect_user("homeless", "77:77 77 /");
}

static void a_number_needs_no_entry_and_is_never_a_name(void **state)
{
    (void)state;
    expect_user("4242", "4242:0 0 /");
    expect_user("55", "55:0 0 /");
    expect_user("7", "7:0 0 /");
}

static void a_given_group_replaces_all_others(void **state)
{
    (void)state;
    expect_user("app:wheel", "1234:10 10 /home/app");
    expect_user("app:999", "1234:999 999 /home/app");
    expect_user(":extra", "0:3456 3456 /root");
}

static void what_cannot_be_resolved_is_named(void **state)
{
    (void)state;
    expect_error("ghost", "no user \"ghost\"");
    expect_error("app:ghosts", "no group \"ghosts\"");
    expect_error("broken", "no user \"broken\"");
    expect_error("groupless", "no valid group id");
    expect_error("-1", "from 0 to 2147483647");
    expect_error("4294967296", "from 0 to 2147483647");
    expect_error("0:99999999999999999999999", "from 0 to 2147483647");
}

static void missing_and_special_files_count_as_empty(void **state)
{
    (void)state;
    assert_int_equal(unlink("passwd"), 0);
    expect_user("", "0:0 0 /");
    expect_error("root", "no user");

    assert_int_equal(mkfifo("passwd", 0644), 0);
    expect_user("5:6", "5:6 6 /");

    assert_int_equal(unlink("passwd"), 0);
    assert_int_equal(symlink("/dev/zero", "passwd"), 0);
    expect_user("5", "5:0 0 /");
}

/* Asks for the extra groups 7 and 2345. */
static void expect_groups(const char *spec, bool only_extra, const gid_t *expected, size_t count)
{
    scoped(user_free) struct user user = {0};
    assert_int_equal(user_resolve(spec, etc, &user, &e), 0);
    assert_int_equal(user_add_groups(&user, etc, (uint32_t[]){7, 2345}, 2, only_extra, &e), 0);
    assert_int_equal(user.group_count, count);
    assert_memory_equal(user.groups, expected, count * sizeof *expected);
    assert_int_equal(user_add_groups(&user, etc, (uint32_t[]){UINT32_MAX}, 1, only_extra, &e), -1);
}

static void extra_groups_join_or_replace_those_of_the_image(void **state)
{
    (void)state;
    expect_groups("app", false, (gid_t[]){2345, 3456, 7}, 3);
    expect_groups("app:5", false, (gid_t[]){5, 2345, 3456, 7}, 4);
    expect_groups("app", true, (gid_t[]){2345, 7}, 2);
    expect_groups("99", false, (gid_t[]){0, 7, 2345}, 3);
}

static void a_huge_file_is_refused(void **state)
{
    (void)state;
    assert_int_equal(truncate("passwd", USER_FILE_MAX + 1), 0);
    expect_error("app", "larger than the limit");
}

int main(void)
{
    if (!mkdtemp(etc) || chdir(etc) < 0)
        return 1;
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(names_and_numbers_give_the_same_user, write_tables),
        cmocka_unit_test_setup(a_number_needs_no_entry_and_is_never_a_name, write_tables),
        cmocka_unit_test_setup(a_given_group_replaces_all_others, write_tables),
        cmocka_unit_test_setup(extra_groups_join_or_replace_those_of_the_image, write_tables),
        cmocka_unit_test_setup(what_cannot_be_resolved_is_named, write_tables),
        cmocka_unit_test_setup(missing_and_special_files_count_as_empty, write_tables),
        cmocka_unit_test_setup(a_huge_file_is_refused, write_tables),
    };
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    return tree_remove(etc, &e) < 0 || failures;
}
