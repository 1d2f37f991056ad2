#include <sys/stat.h>

#include "daemon/warden/log-segment.h"
#include "daemon/warden/log-writer.h"
#include "lib/file.h"
#include "tests/unit/warden-rig.h"

enum { NUMBER = 7, LIMIT = 64 * 1024 };

static struct log_writer *writer;
static struct log_reader *reader;
static struct err e;

static int set_up(void **state)
{
    (void)state;
    rig_make_directory();
    assert_int_equal(log_create(rig.dir, NUMBER, getuid(), &e), 0);
    assert_non_null(writer = log_writer_open(rig.dir, NUMBER, LIMIT, &e));
    assert_non_null(reader = log_reader_open(rig.dir, NUMBER, 0, &e));
    return 0;
}

static int tear_down(void **state)
{
    (void)state;
    log_writer_close(writer);
    log_reader_close(reader);
    rig_remove_directory();
    return 0;
}

static size_t size_at(uint64_t position)
{
    return 1 + draw(&position, 3000);
}

static int append(uint64_t position, bool past_limit)
{
    struct log_record record = {position % 2 ? LOG_STDOUT : LOG_STDERR,
                                position * 3,
                                position,
                                pattern(position),
                                size_at(position),
                                {0}};
    return log_writer_append(writer, &record, past_limit, &e);
}

/* Returns the next record's position, or 0. */
static uint64_t read_next(void)
{
    struct log_record record;
    int found = log_reader_next(reader, &record, &e);
    if (found < 0)
        fail_msg("%s", e.text);
    if (found <= 0)
        return 0;
    assert_int_equal(record.kind, record.position % 2 ? LOG_STDOUT : LOG_STDERR);
    assert_int_equal(record.time_ns, record.position * 3);
    assert_int_equal(record.size, size_at(record.position));
    assert_memory_equal(record.data, pattern(record.position), record.size);
    return record.position;
}

static void replace_writer(void)
{
    log_writer_close(writer);
    assert_non_null(writer = log_writer_open(rig.dir, NUMBER, LIMIT, &e));
}

static void reopen_reader(uint64_t after)
{
    log_reader_close(reader);
    assert_non_null(reader = log_reader_open(rig.dir, NUMBER, after, &e));
}

static uint64_t size_on_disk(uint64_t *newest_size)
{
    struct segment_range range;
    struct stat status = {0};
    uint64_t total = 0;
    assert_int_equal(segments_find(rig.dir, NUMBER, 0, &range, &e), 0);
    for (uint64_t segment = range.oldest; segment <= range.newest; segment++, total += status.st_size)
        assert_int_equal(fstatat(rig.dir, segment_name(NUMBER, segment).text, &status, 0), 0);
    *newest_size = status.st_size;
    return total;
}

static void cut_short_writes_kills_and_holds_lose_nothing(void **state)
{
    for (uint64_t seed = 0; seed < 20; seed++) {
        uint64_t random = seed, written = 0, read = 0, newest_size = 0;
        for (int step = 0; step < 500; step++) {
            log_writer_hold(writer, log_reader_segment(reader));
            uint32_t action = draw(&random, 100);
            if (action < 8) {
                rig_limit_files(newest_size + draw(&random, action < 4 ? 30 : 1500));
                written += append(written + 1, false) == 1;
                rig_limit_files(RLIM_INFINITY);
                if (action % 2)
                    replace_writer();
            } else if (action < 55) {
                written += append(written + 1, false) == 1;
            } else if (action < 60 && written) {
                assert_int_equal(append(1 + draw(&random, (uint32_t)written), false), 1);
            } else if (action < 63) {
                reopen_reader(read);
            } else if (action < 70 + seed) {
                uint64_t position = read_next();
                assert_true(position == read + 1 || (position == 0 && read >= written));
                read = MAX(read, position);
            }
            assert_in_range(size_on_disk(&newest_size), 0, LIMIT);
        }
        while (read < written)
            assert_int_equal(read_next(), ++read);
        assert_true(written > 50);
        tear_down(state);
        set_up(state);
    }
}

static void a_reader_that_fell_behind_skips_to_the_oldest(void **state)
{
    (void)state;
    for (uint64_t position = 1; position <= 500; position++)
        assert_int_equal(append(position, false), 1);
    uint64_t newest_size, last = 0, gaps = 0;
    assert_in_range(size_on_disk(&newest_size), LIMIT * 3 / 4, LIMIT);
    for (uint64_t position; (position = read_next()); last = position)
        gaps += position != last + 1;
    assert_int_equal(gaps, 1);
    assert_int_equal(last, 500);
}

static void a_hold_blocks_unless_overruled(void **state)
{
    (void)state;
    log_writer_hold(writer, LOG_FIRST_SEGMENT);
    uint64_t position = 1, newest_size;
    while (append(position, false) == 1)
        position++;
    assert_int_equal(append(position, false), 0);
    assert_int_equal(append(position, true), 1);
    assert_true(size_on_disk(&newest_size) > LIMIT);
    reopen_reader(0);
    assert_int_equal(read_next(), 1);
    log_writer_hold(writer, LOG_NO_HOLD);
    assert_int_equal(append(position + 1, false), 1);
    assert_true(size_on_disk(&newest_size) <= LIMIT);
}

static void the_exit_is_found_and_the_log_removed(void **state)
{
    (void)state;
    struct log_record record = {.kind = LOG_EXIT, .position = 9, .time_ns = 5, .exit = {9, true, false}},
                      found;
    assert_int_equal(append(1, false), 1);
    assert_int_equal(log_find_exit(rig.dir, NUMBER, &found, &e), 0);
    assert_int_equal(log_writer_append(writer, &record, false, &e), 1);
    assert_int_equal(log_create(rig.dir, NUMBER, getuid(), &e), 0);
    assert_int_equal(log_create(rig.dir, NUMBER * 11, getuid(), &e), 0);
    assert_int_equal(log_remove(rig.dir, NUMBER * 11, &e), 0);
    assert_int_equal(log_find_exit(rig.dir, NUMBER, &found, &e), 1);
    assert_true(found.time_ns == 5 && found.exit.wait_status == 9 && found.exit.oom_killed);
    replace_writer();
    assert_int_equal(log_writer_last(writer)->kind, LOG_EXIT);

    assert_int_equal(log_remove(rig.dir, NUMBER, &e), 0);
    assert_int_equal(log_find_exit(rig.dir, NUMBER, &found, &e), 0);
    assert_null(log_writer_open(rig.dir, NUMBER, LIMIT, &e));
    assert_int_equal(e.code, ENOENT);
}

static void a_reader_waits_for_its_log(void **state)
{
    (void)state;
    assert_int_equal(log_remove(rig.dir, NUMBER, &e), 0);
    reopen_reader(0);
    assert_int_equal(read_next(), 0);
    assert_int_equal(log_create(rig.dir, NUMBER, getuid(), &e), 0);
    replace_writer();
    assert_int_equal(append(1, false), 1);
    assert_int_equal(read_next(), 1);
}

static void strange_files_are_refused(void **state)
{
    (void)state;
    struct log_record record;
    assert_int_equal(symlinkat("7-1.log", rig.dir, "1-1.log"), 0);
    assert_int_equal(mkfifoat(rig.dir, "2-1.log", 0600), 0);
    assert_int_equal(mkdirat(rig.dir, "3-1.log", 0700), 0);
    for (uint32_t container = 1; container <= 3; container++) {
        assert_null(log_reader_open(rig.dir, container, 0, &e));
        assert_int_equal(log_find_exit(rig.dir, container, &record, &e), -1);
    }
    scoped_fd int fd = segment_open(rig.dir, NUMBER, LOG_FIRST_SEGMENT, O_WRONLY, &e);
    struct log_stored_header huge = {LOG_FORMAT_VERSION, LOG_STDOUT, 0, UINT32_MAX, 1, 1};
    assert_int_equal(write_all(fd, &huge, sizeof huge), 0);
    assert_int_equal(log_reader_next(reader, &record, &e), -1);
    assert_mentions(e.text, "7-1.log is damaged");
    replace_writer();
    assert_int_equal(append(1, false), 1);
    assert_int_equal(read_next(), 1);
}

#define TEST(function) cmocka_unit_test_setup_teardown(function, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(cut_short_writes_kills_and_holds_lose_nothing),
        TEST(a_reader_that_fell_behind_skips_to_the_oldest),
        TEST(a_hold_blocks_unless_overruled),
        TEST(the_exit_is_found_and_the_log_removed),
        TEST(a_reader_waits_for_its_log),
        TEST(strange_files_are_refused),
    };
    return cmocka_run_group_tests_name("warden-log", tests, NULL, NULL);
}
