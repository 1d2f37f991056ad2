#include <stdio.h>

#include "lib/db.h"
#include "lib/file.h"
#include "tests/unit/lib-testing.h"

static const char *const first_format[] = {"CREATE TABLE notes (text TEXT)", NULL};
static const char *const second_format[] = {"CREATE TABLE notes (text TEXT)", "ALTER TABLE notes ADD size",
                                            NULL};
static const char *const broken_format[] = {"", "ALTER TABLE notes ADD size", "NONSENSE", NULL};
static const char awkward[] = "'); DROP TABLE notes; --";

static int make_database(void **state)
{
    (void)state;
    struct err e;
    unlink("db");
    sqlite3 *db = db_open("db", first_format, false, &e);
    assert_int_equal(db_run(db, &e, "INSERT INTO notes VALUES (?)", db_text(awkward)), 0);
    return sqlite3_close(db);
}

static void assert_opens_whole(const char *const *format)
{
    struct err e;
    sqlite3 *db = db_open("db", format, true, &e);
    assert_non_null(db);
    assert_int_equal(db_run(db, &e, "SELECT 1 FROM notes WHERE text = ?", db_text(awkward)), 1);
    sqlite3_close(db);
}

static void a_later_format_is_reached_by_migration_and_refused_by_an_earlier_release(void **state)
{
    (void)state;
    struct err e;
    assert_opens_whole(second_format);
    assert_null(db_open("db", first_format, false, &e));
    assert_contains(e.text, "format 2, from a later release");
    assert_opens_whole(second_format);
}

static void a_failed_migration_changes_nothing(void **state)
{
    (void)state;
    struct err e;
    assert_null(db_open("db", broken_format, false, &e));
    assert_opens_whole(first_format);
    assert_opens_whole(second_format);
}

static void a_damaged_file_is_named_and_left_alone(void **state)
{
    (void)state;
    struct err e;
    assert_int_equal(file_write_text(AT_FDCWD, "db", "This is no database.", &e), 0);
    assert_null(db_open("db", first_format, false, &e));
    assert_contains(e.text, "/db is damaged (file is not a database)");
    assert_int_equal(e.code, EBADMSG);
    scoped_free char *contents = file_read(AT_FDCWD, "db", MIB, NULL, &e);
    assert_memory_equal(contents, "This is no database.", 20);
}

static void an_emptied_or_inwardly_damaged_file_is_not_taken_for_sound(void **state)
{
    (void)state;
    struct err e;
    scoped_fd int fd = open("db", O_WRONLY | O_CLOEXEC);
    assert_int_equal(pwrite(fd, "nonsense", 8, 4096), 8); /* the table's page, which opening does not read */
    assert_null(db_open("db", first_format, false, &e));
    assert_int_equal(e.code, EBADMSG);
    assert_int_equal(ftruncate(fd, 0), 0);
    assert_null(db_open("db", first_format, false, &e));
    assert_contains(e.text, "is damaged (it is empty)");
}

static void a_migration_leaves_a_copy_for_the_earlier_release(void **state)
{
    (void)state;
    assert_opens_whole(second_format);
    assert_int_equal(rename("db" DB_COPY_SUFFIX, "db"), 0);
    assert_opens_whole(first_format);
}

#define with_database(test) cmocka_unit_test_setup(test, make_database)

int main(void)
{
    const struct CMUnitTest tests[] = {
        with_database(a_later_format_is_reached_by_migration_and_refused_by_an_earlier_release),
        with_database(a_failed_migration_changes_nothing),
        with_database(an_emptied_or_inwardly_damaged_file_is_not_taken_for_sound),
        with_database(a_migration_leaves_a_copy_for_the_earlier_release),
        with_database(a_damaged_file_is_named_and_left_alone),
    };
    return cmocka_run_group_tests_name("zoned-db", tests, scratch_enter, scratch_leave);
}
