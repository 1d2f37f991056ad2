#include <signal.h>
#include <stdio.h>
#include <sys/resource.h>

#include "cri/log-file.h"
#include "cri/pool.h"
#include "lib/message.h"
#include "tests/unit/lib-testing.h"

#define TIME 1000000000000000042
#define OUT "2001-09-09T01:46:40.000000042Z stdout "
#define ERR "2001-09-09T01:46:40.000000042Z stderr "

static struct err e;

static Hedge__V1__Output *piece(struct pool *pool, bool is_error, ProtobufCBinaryData data, uint64_t position)
{
    Hedge__V1__Output *made = hedge_new(pool, output);
    made->kind_case = is_error ? HEDGE__V1__OUTPUT__KIND_ERROR_OUTPUT : HEDGE__V1__OUTPUT__KIND_OUTPUT;
    made->output = data;
    made->position = position;
    made->time = TIME;
    return made;
}

static int append(struct log_file *log, Hedge__V1__Output **pieces, size_t count)
{
    Hedge__V1__OutputBatch batch = HEDGE__V1__OUTPUT_BATCH__INIT;
    batch.pieces = pieces;
    batch.n_pieces = count;
    return log_file_append(log, &batch, &e);
}

static int say(struct log_file *log, bool is_error, const char *text)
{
    scoped_pool pool = {0};
    Hedge__V1__Output *one = piece(&pool, is_error, message_bytes(text), log_file_position(log) + 1);
    return append(log, &one, 1);
}

static char *contents(const char *path)
{
    char *text = file_read(AT_FDCWD, path, 64 * MIB, NULL, &e);
    assert_non_null(text);
    return text;
}

static void assert_log(const char *path, const char *expected)
{
    scoped_free char *text = contents(path);
    assert_string_equal(text, expected);
    unlink(path);
}

static void lines_are_whole_for_each_stream(void **state)
{
    (void)state;
    scoped(log_file_close) struct log_file *log = log_file_open("0.log", NULL, &e);
    say(log, false, "one\ntw");
    say(log, true, "bad\r\n\n");
    say(log, false, "o\nabc");
    assert_int_equal(log_file_finish(log, TIME, &e), 0);
    assert_log("0.log", OUT "F one\n" ERR "F bad\n" ERR "F \n" OUT "F two\n" OUT "P abc\n");
}

static void only_a_line_past_the_limit_is_split(void **state)
{
    (void)state;
    scoped(log_file_close) struct log_file *log = log_file_open("0.log", NULL, &e);
    scoped_free char *line = xasprintf("%*s", (int)LOG_LINE_MAX, "x");
    say(log, false, line);
    say(log, false, "\n");
    say(log, false, line);
    say(log, false, "y\n");
    scoped_free char *expected = xasprintf(OUT "F %s\n" OUT "P %s\n" OUT "F y\n", line, line);
    assert_log("0.log", expected);
}

static void a_container_without_a_log_keeps_its_position(void **state)
{
    (void)state;
    scoped(log_file_close) struct log_file *log = log_file_open("", NULL, &e);
    assert_int_equal(say(log, false, "dropped\n") | log_file_reopen(log, &e) | log_file_finish(log, 0, &e),
                     0);
    assert_int_equal(log_file_position(log), 1);
}

static void a_log_that_could_not_be_opened_goes_on_once_it_can(void **state)
{
    (void)state;
    scoped(log_file_close) struct log_file *log = log_file_new("late/0.log", NULL);
    say(log, false, "dropped\n");
    assert_int_equal(log_file_reopen(log, &e), -1);
    assert_int_equal(dir_make("late", 0700, &e), 0);
    assert_int_equal(log_file_reopen(log, &e), 0);
    say(log, false, "kept\n");
    assert_log("late/0.log", OUT "F kept\n");
}

static void a_link_is_not_followed(void **state)
{
    (void)state;
    assert_int_equal(symlink("elsewhere", "link.log"), 0);
    assert_null(log_file_open("link.log", NULL, &e));
    assert_contains(e.text, "link.log");
    assert_int_equal(access("elsewhere", F_OK), -1);
}

static void a_full_disk_leaves_no_half_line(void **state)
{
    (void)state;
    scoped(log_file_close) struct log_file *log = log_file_open("0.log", NULL, &e);
    struct rlimit before;
    getrlimit(RLIMIT_FSIZE, &before);
    (void)signal(SIGXFSZ, SIG_IGN);
    say(log, false, "kept\n");
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){60, before.rlim_max});
    int result = say(log, false, "lost\n");
    setrlimit(RLIMIT_FSIZE, &before);
    assert_int_equal(result, -1);
    assert_true(log_file_is_mark_due(log));
    say(log, false, "next\n");
    assert_log("0.log", OUT "F kept\n" OUT "F next\n");
}

enum { PIECES = 300 };

static void make_output(struct pool *pool, Hedge__V1__Output **pieces)
{
    for (size_t i = 0; i < PIECES; i++) {
        size_t size = 1 + seeded_below(seeded_below(20) ? 200 : 30000), line = seeded_below(4) ? 40 : 30000;
        uint8_t *data = pool_keep(pool, xcalloc(1, size));
        for (size_t at = 0; at < size; at++)
            data[at] = seeded_below((uint32_t)line) ? (uint8_t)('a' + seeded_below(26)) : '\n';
        pieces[i] = piece(pool, seeded_below(3) == 0, (ProtobufCBinaryData){size, data}, i + 1);
    }
}

struct writer {
    struct log_file *log;
    Hedge__Cri__LogMark *stored;
    unsigned rotations;
};

static void store_mark(struct writer *writer)
{
    message_free(writer->stored);
    writer->stored = log_file_mark(writer->log);
}

static void crash(struct writer *writer)
{
    log_file_close(&writer->log);
    writer->log = log_file_open("0.log", writer->stored, &e);
    assert_non_null(writer->log);
}

/* As kubelet and follow.c do it, with a crash before any step. kubelet takes its rename back after one. */
static void rotate(struct writer *writer)
{
    scoped_free char *name = xasprintf("0.log.%u", writer->rotations);
    assert_int_equal(rename("0.log", name), 0);
    if (seeded_below(4) == 0)
        crash(writer);
    store_mark(writer);
    assert_int_equal(log_file_reopen(writer->log, &e), 0);
    if (seeded_below(4) == 0) {
        crash(writer);
        assert_int_equal(rename(name, "0.log"), 0);
        return;
    }
    store_mark(writer);
    writer->rotations++;
}

static void assert_files_hold(unsigned rotations, const char *expected)
{
    for (unsigned i = 0; i < rotations; i++) {
        scoped_free char *name = xasprintf("0.log.%u", i);
        scoped_free char *text = contents(name);
        expected = text_after(expected, text);
        assert_non_null(expected);
        unlink(name);
    }
    assert_log("0.log", expected);
}

static void crashes_and_rotations_lose_and_repeat_nothing(void **state)
{
    (void)state;
    for (int round = 0; round < 30; round++) {
        scoped_pool pool = {0};
        Hedge__V1__Output *pieces[PIECES];
        make_output(&pool, pieces);
        struct log_file *calm = log_file_open("calm.log", NULL, &e);
        assert_int_equal(append(calm, pieces, PIECES) | log_file_finish(calm, TIME, &e), 0);
        log_file_close(&calm);
        scoped_free char *expected = contents("calm.log");
        unlink("calm.log");

        struct writer writer = {.log = log_file_open("0.log", NULL, &e)};
        store_mark(&writer);
        for (size_t next; (next = log_file_position(writer.log)) < PIECES;) {
            size_t count = 1 + seeded_below(8);
            assert_int_equal(append(writer.log, pieces + next, MIN(count, PIECES - next)), 0);
            uint32_t luck = seeded_below(10);
            if (luck < 2)
                store_mark(&writer);
            else if (luck < 4)
                crash(&writer);
            else if (luck < 5)
                rotate(&writer);
        }
        assert_int_equal(log_file_finish(writer.log, TIME, &e), 0);
        log_file_close(&writer.log);
        message_free(writer.stored);
        assert_files_hold(writer.rotations, expected);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(lines_are_whole_for_each_stream),
        cmocka_unit_test(only_a_line_past_the_limit_is_split),
        cmocka_unit_test(a_container_without_a_log_keeps_its_position),
        cmocka_unit_test(a_log_that_could_not_be_opened_goes_on_once_it_can),
        cmocka_unit_test(a_link_is_not_followed),
        cmocka_unit_test(a_full_disk_leaves_no_half_line),
        cmocka_unit_test(crashes_and_rotations_lose_and_repeat_nothing),
    };
    return cmocka_run_group_tests_name("cri-log-file", tests, scratch_enter, scratch_leave);
}
