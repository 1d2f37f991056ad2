/* Files that are copied while they change, and the rounds in which memory is. */
#include <sys/stat.h>

#include "daemon/checkpoint/archive.h"
#include "daemon/migration/copy.h"
#include "daemon/migration/rounds.h"
#include "lib/file.h"
#include "tests/unit/lib-testing.h"

#define FILE_SIZE (40 * COPY_BLOCK + 100)

static struct err e;
static struct copy_writer writer = {.directory = "there"};
static size_t sent_bytes;

static int deliver(void *unused, const Hedge__Migration__Piece *piece, struct err *failure)
{
    (void)unused;
    sent_bytes += piece->data.len;
    return copy_write(&writer, piece, failure);
}

static void assert_same_files(void)
{
    size_t size = 0, copied_size = 0;
    scoped_free char *original = file_read(AT_FDCWD, "disk", 2 * FILE_SIZE, &size, &e),
                     *copied = file_read(AT_FDCWD, "there/scratch/0", 2 * FILE_SIZE, &copied_size, &e);
    assert_true(original && copied && size == copied_size);
    assert_memory_equal(original, copied, size);
}

static void change_somehow(int fd)
{
    static uint8_t bytes[3 * COPY_BLOCK];
    off_t offset = (off_t)seeded_below(FILE_SIZE);
    size_t size = 1 + seeded_below(seeded_below(2) ? sizeof bytes : 10), how = seeded_below(8);
    memset(bytes, how == 2 ? 0 : (int)seeded_below(256), size);
    if (how == 0)
        assert_int_equal(ftruncate(fd, offset), 0);
    else if (how == 1)
        assert_int_equal(fallocate(fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, offset, (off_t)size * 3),
                         0);
    else
        assert_int_equal(pwrite(fd, bytes, size, offset), size);
}

static void a_copy_follows_writes_holes_and_sizes(void **state)
{
    (void)state;
    scoped_fd int fd = open("disk", O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    scoped(copy_free) struct copy copy = {.file = HEDGE__CHECKPOINT__FILE__INIT};
    copy.file.kind = FILE_KIND(SCRATCH);
    for (int pass = 0; pass < 300; pass++) {
        for (size_t changes = pass ? seeded_below(4) : 0; changes; changes--)
            change_somehow(fd);
        uint64_t middle = seeded_below(40) * COPY_BLOCK;
        assert_int_equal(copy_update(&copy, fd, middle, COPY_FILE_MAX, deliver, NULL, &e), 0);
        assert_int_equal(copy_update(&copy, fd, 0, middle, deliver, NULL, &e), 0);
        assert_same_files();
    }

    assert_int_equal(ftruncate(fd, FILE_SIZE), 0);
    assert_int_equal(copy_update(&copy, fd, 0, COPY_FILE_MAX, deliver, NULL, &e), 0);
    sent_bytes = 0;
    assert_int_equal(pwrite(fd, "new", 3, 5 * COPY_BLOCK + 7), 3);
    assert_int_equal(copy_update(&copy, fd, 0, COPY_FILE_MAX, deliver, NULL, &e), 0);
    assert_int_equal(sent_bytes, COPY_BLOCK);
    copy_writer_close(&writer);
}

static void a_piece_stays_within_its_file(void **state)
{
    (void)state;
    const struct {
        int kind;
        uint64_t file_size, offset, size, zeros;
    } cases[] = {{FILE_KIND(MEMORY), 9, 0, 1, 0},
                 {99, 9, 0, 1, 0},
                 {FILE_KIND(LOG), COPY_FILE_MAX + 1, 0, 1, 0},
                 {FILE_KIND(LOG), 9, 9, 1, 0},
                 {FILE_KIND(LOG), 9, UINT64_MAX, 1, 0},
                 {FILE_KIND(LOG), 9, 1, 0, UINT64_MAX}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        Hedge__Checkpoint__File file = HEDGE__CHECKPOINT__FILE__INIT;
        Hedge__Migration__Piece piece = HEDGE__MIGRATION__PIECE__INIT;
        file.kind = cases[i].kind;
        piece.file = &file, piece.file_size = cases[i].file_size, piece.offset = cases[i].offset;
        piece.data = (ProtobufCBinaryData){cases[i].size, (uint8_t *)"x"}, piece.zeros = cases[i].zeros;
        assert_true(copy_write(&writer, &piece, &e) < 0 && e.code == EBADMSG);
    }
}

static void a_zone_that_outruns_the_link_is_stopped_at_once(void **state)
{
    (void)state;
    struct rounds rounds = {0};
    assert_int_equal(rounds_judge(&rounds, 100 * MIB, 5000), ROUND_AGAIN);
    assert_int_equal(rounds_judge(&rounds, 90 * MIB, 4500), ROUND_PART_AND_STOP);
}

static void rounds_always_end_and_only_after_one_parting(void **state)
{
    (void)state;
    for (int trial = 0; trial < 10000; trial++) {
        struct rounds rounds = {0};
        unsigned partings = 0;
        uint64_t bytes = 1024 * GIB, shrinking = 1 + seeded_below(12);
        enum round_verdict verdict = ROUND_AGAIN;
        while (verdict == ROUND_AGAIN || verdict == ROUND_PART) {
            bytes = bytes * 2 / (1 + seeded_below(2) + shrinking);
            verdict = rounds_judge(&rounds, bytes, seeded_below(1000));
            partings += verdict == ROUND_PART || verdict == ROUND_PART_AND_STOP;
            assert_in_range(rounds.count, 1, 13);
        }
        assert_int_equal(partings, 1);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_copy_follows_writes_holes_and_sizes),
        cmocka_unit_test(a_piece_stays_within_its_file),
        cmocka_unit_test(a_zone_that_outruns_the_link_is_stopped_at_once),
        cmocka_unit_test(rounds_always_end_and_only_after_one_parting),
    };
    return cmocka_run_group_tests_name("migration-copy", tests, scratch_enter, scratch_leave);
}
