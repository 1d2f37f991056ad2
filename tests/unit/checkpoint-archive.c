/* The file format of checkpoints, and what is checked of their manifests. */
#include <sys/stat.h>

#include "daemon/checkpoint/format.h"
#include "daemon/checkpoint/manifest.h"
#include "lib/message.h"
#include "tests/unit/lib-testing.h"

#define DISK_SIZE (3 * GIB)

struct bytes {
    uint8_t *data;
    size_t size, at, piece_size;
};

static struct bytes whole;
static struct err e;
static char memory[3 * ARCHIVE_RUN_MAX];

static int collect(void *context, const void *data, size_t size, struct err *error)
{
    (void)error;
    struct bytes *bytes = context;
    bytes->data = xreallocarray(bytes->data, bytes->size + size + 1, 1);
    memcpy(bytes->data + bytes->size, data, size);
    bytes->size += size;
    return 0;
}

static int hand_out(void *context, ProtobufCBinaryData *piece, struct err *error)
{
    (void)error;
    struct bytes *bytes = context;
    *piece = (ProtobufCBinaryData){MIN(bytes->size - bytes->at, bytes->piece_size), bytes->data + bytes->at};
    bytes->at += piece->len;
    return 0;
}

static bool unpacks(size_t size, size_t piece_size)
{
    assert_int_equal(tree_remove("zone", &e), 0);
    scoped_message Hedge__Checkpoint__Manifest *manifest =
        archive_unpack("zone", hand_out, &(struct bytes){whole.data, size, 0, piece_size}, &e);
    return manifest && manifest->last_container == 7;
}

static void assert_files_are_whole(void)
{
    size_t size = 0;
    scoped_free char *restored = file_read(AT_FDCWD, "zone/memory", MIB, &size, &e);
    assert_int_equal(size, sizeof memory);
    assert_memory_equal(restored, memory, size);
    struct stat status;
    char mark[5];
    scoped_fd int disk = open("zone/scratch/2", O_RDONLY | O_CLOEXEC);
    assert_int_equal(fstat(disk, &status), 0);
    assert_true(status.st_size == DISK_SIZE && status.st_blocks < 1000 && (status.st_mode & 0777) == 0600);
    assert_int_equal(pread(disk, mark, sizeof mark, 2 * GIB), sizeof mark);
    assert_string_equal(mark, "mark");
}

static int pack(void **state)
{
    if (scratch_enter(state) < 0)
        return -1;
    for (size_t i = 0; i < sizeof memory; i += 1 + seeded_below(4000))
        memory[i] = (char)seeded_below(256);
    scratch_write_bytes("memory", memory, sizeof memory);
    scoped_fd int disk = open("disk", O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    assert_true(pwrite(disk, "mark", 4, 2 * GIB) == 4 && ftruncate(disk, DISK_SIZE) == 0);
    Hedge__Checkpoint__File first = HEDGE__CHECKPOINT__FILE__INIT, second = first;
    second.kind = FILE_KIND(SCRATCH), second.number = 2;
    Hedge__Checkpoint__Manifest manifest = HEDGE__CHECKPOINT__MANIFEST__INIT;
    manifest.files = (Hedge__Checkpoint__File *[]){&first, &second}, manifest.n_files = 2;
    manifest.last_container = 7;
    return archive_pack(&manifest, (char *[]){"memory", "disk"}, collect, &whole, &e);
}

static void files_come_back_whatever_the_size_of_the_pieces(void **state)
{
    (void)state;
    assert_memory_equal(whole.data, "HEDGECKP\1\0\0\0", 12);
    for (size_t piece_size = 1; piece_size < 2 * whole.size; piece_size *= 3) {
        assert_true(unpacks(whole.size, piece_size));
        assert_files_are_whole();
    }
}

static void every_cut_is_refused_and_so_is_a_tail(void **state)
{
    (void)state;
    for (size_t size = 0; size < whole.size; size += size < 64 || size + 64 > whole.size ? 1 : 17) {
        assert_false(unpacks(size, KIB));
        assert_contains(e.text, "cut off");
    }
    assert_false(unpacks(whole.size + 1, KIB));
    assert_contains(e.text, "something follows its end");
}

/* A few bits say only how it is compressed. */
static void no_changed_bit_changes_a_file(void **state)
{
    (void)state;
    for (size_t round = 0; round < 1000; round++) {
        size_t bit = round < 256 ? round : seeded_below(8 * whole.size);
        whole.data[bit / 8] ^= 1 << bit % 8;
        if (unpacks(whole.size, KIB))
            assert_files_are_whole();
        whole.data[bit / 8] ^= 1 << bit % 8;
    }
    whole.data[8] = 2;
    assert_false(unpacks(whole.size, KIB));
    assert_contains(e.text, "has format 2");
    whole.data[8] = 1;
}

static void a_cpu_has_to_have_all_that_the_zone_had(void **state)
{
    (void)state;
    struct xen_cpu here = {"AuthenticAMD", {0x7, 0x10}, 2};
    Hedge__V1__CpuKind saved = HEDGE__V1__CPU_KIND__INIT;
    saved.vendor = "AuthenticAMD", saved.features = (uint32_t[]){0x5, 0x10, 0, 0x2}, saved.n_features = 3;
    assert_int_equal(manifest_check_cpu(&saved, &here, &e), 0);
    saved.n_features = 4;
    assert_int_equal(manifest_check_cpu(&saved, &here, &e), -1);
    assert_contains(e.text, "the zone had: CMP_LEGACY");
    saved.vendor = "GenuineIntel";
    assert_int_equal(manifest_check_cpu(&saved, &here, &e), -1);
    assert_contains(e.text, "from GenuineIntel");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(files_come_back_whatever_the_size_of_the_pieces),
        cmocka_unit_test(every_cut_is_refused_and_so_is_a_tail),
        cmocka_unit_test(no_changed_bit_changes_a_file),
        cmocka_unit_test(a_cpu_has_to_have_all_that_the_zone_had),
    };
    return cmocka_run_group_tests(tests, pack, scratch_leave);
}
