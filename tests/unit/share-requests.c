/* What a volume's file server does with the requests of a working kernel, while the node changes files. */
#include <stdio.h>
#include <sys/file.h>

#include "daemon/share/locks.h"
#include "daemon/share/ranges.h"
#include "daemon/share/submounts.h"
#include "tests/unit/share-rig.h"

#define LOCK(handle, who, kind) \
    IN(lk, .fh = (handle), .owner = (who), .lk = {.start = 10, .end = 19, .type = (kind)})
#define FLOCK(handle) IN(lk, .fh = (handle), .lk = {.type = F_WRLCK}, .lk_flags = FUSE_LK_FLOCK)

static uint64_t known_file(const char *text)
{
    scratch_write("volume/file", text);
    return rig_look_up(ROOT, "file");
}

static int getattr(uint64_t node)
{
    return MIN(ASK(GETATTR, node, IN(getattr, 0)), 0);
}

static void a_name_that_became_another_file_is_stale(void **state)
{
    (void)state;
    uint64_t old = known_file("old");
    scratch_write("volume/new", "newer");
    assert_int_equal(rename("volume/new", "volume/file"), 0);
    assert_int_equal(ASK(OPEN, old, IN(open, .flags = O_WRONLY | O_TRUNC)), -ESTALE);
    assert_int_equal(ASK(SETATTR, old, IN(setattr, .valid = FATTR_SIZE)), -ESTALE);
    assert_int_equal(ASK(CREATE, ROOT, IN(create, .flags = O_WRONLY | O_TRUNC), TEXT("file")), -ESTALE);
    uint64_t new = rig_look_up(ROOT, "file");
    assert_int_equal(rig.out.entry.attr.size, 5);

    /* Nor does a pipe in its place make the server wait. */
    assert_true(mkfifo("volume/pipe", 0600) == 0 && rename("volume/pipe", "volume/file") == 0);
    assert_int_equal(ASK(OPEN, new, IN(open, .flags = O_RDONLY)), -ESTALE);
    assert_int_equal(ASK(OPEN, new, IN(open, .flags = O_WRONLY)), -ESTALE);
}

static void an_open_file_outlives_its_name_and_its_lookups(void **state)
{
    (void)state;
    uint64_t node = known_file("text"), handle = rig_open(node, O_RDWR);
    assert_int_equal(ASK(UNLINK, ROOT, TEXT("file")), 0);
    assert_int_equal(ASK(FORGET, node, IN(forget, .nlookup = 1)), UNANSWERED);
    assert_int_equal(getattr(node), 0);
    assert_int_equal(rig.out.attr.attr.nlink, 0);
    assert_int_equal(ASK(READ, node, IN(read, .fh = handle, .size = 100)), 4);
    assert_int_equal(ASK(RELEASE, node, IN(release, .fh = handle)), UNANSWERED);
    assert_int_equal(getattr(node), -ESTALE);
    assert_int_equal(ASK(READ, node, IN(read, .fh = handle, .size = 100)), -EBADF);
}

static void an_append_goes_to_the_nodes_end_but_a_mapped_page_does_not(void **state)
{
    (void)state;
    uint64_t node = known_file("ab"), handle = rig_open(node, O_RDWR | O_APPEND);
    ASK(WRITE, node, IN(write, .fh = handle, .size = 1, .flags = O_APPEND), TEXT("c"));
    ASK(WRITE, node, IN(write, .fh = handle, .size = 1, .flags = O_APPEND, .write_flags = FUSE_WRITE_CACHE),
        TEXT("A"));
    assert_int_equal(ASK(FSYNC, node, IN(fsync, .fh = handle)), UNANSWERED);
    struct share_late_answer synced = rig_await_late_answer();
    assert_true(synced.unique == rig.unique && synced.error == 0);
    assert_int_equal(ASK(READ, node, IN(read, .fh = handle, .size = 100)), 3);
    assert_memory_equal(rig.out.bytes, "Abc", 3);
}

static void the_zone_is_told_what_the_node_has_changed(void **state)
{
    (void)state;
    uint64_t node = known_file("short");
    scratch_write("volume/file", "much longer");
    uint64_t handle = rig_open(node, O_RDONLY);
    assert_int_equal(rig.stale_node, node);
    assert_false(rig.out.open.open_flags & FOPEN_KEEP_CACHE);

    /* Also when the size is the same, and perhaps the time. */
    for (int i = 0; i < 100; i++) {
        scratch_write("volume/file", "one");
        assert_int_equal(getattr(node), 0);
        struct fuse_attr before = rig.out.attr.attr;
        scratch_write("volume/file", "two");
        assert_int_equal(ASK(SETLK, node, FLOCK(handle)), 0);
        assert_int_equal(rig.stale_node, node);
        assert_int_equal(getattr(node), 0);
        assert_true(rig.out.attr.attr.mtimensec != before.mtimensec ||
                    rig.out.attr.attr.mtime != before.mtime);
    }
}

static void record_locks_are_the_nodes_own(void **state)
{
    (void)state;
    uint64_t node = known_file(""), handle = rig_open(node, O_RDWR);
    scoped_fd int ours = open("volume/file", O_RDWR);
    assert_int_equal(ASK(SETLK, node, LOCK(handle, 1, F_WRLCK)), 0);
    assert_int_equal(ASK(SETLK, node, LOCK(handle, 2, F_RDLCK)), -EAGAIN);
    assert_int_equal(ASK(GETLK, node, LOCK(handle, 3, F_RDLCK)), sizeof rig.out.lock);
    assert_true(rig.out.lock.lk.type == F_WRLCK && rig.out.lock.lk.start == 10 && rig.out.lock.lk.end == 19);
    assert_int_equal(fcntl(ours, F_SETLK, &(struct flock){.l_type = F_WRLCK, .l_len = 10}), 0);
    assert_int_equal(fcntl(ours, F_SETLK, &(struct flock){.l_type = F_WRLCK, .l_len = 11}), -1);
    assert_int_equal(ASK(FLUSH, node, IN(flush, .fh = handle, .lock_owner = 1)), 0);
    assert_int_equal(fcntl(ours, F_SETLK, &(struct flock){.l_type = F_WRLCK, .l_len = 11}), 0);

    /* Without a name, the file cannot be opened for a third owner. The handle itself serves one. */
    fd_close(&ours);
    assert_int_equal(unlink("volume/file"), 0);
    assert_int_equal(ASK(SETLK, node, LOCK(handle, 4, F_RDLCK)), 0);
    assert_int_equal(ASK(SETLK, node, LOCK(handle, 5, F_RDLCK)), -ENOLCK);
}

static void ranges_are_counted_as_runs_of_bytes(void **state)
{
    (void)state;
    uint32_t bytes[40];
    for (size_t i = 0; i < COUNT_OF(bytes); i++)
        bytes[i] = F_UNLCK;
    struct ranges held = {0};
    for (int round = 0; round < 10000; round++) {
        struct fuse_file_lock change = {.start = seeded_below(32), .type = seeded_below(3)};
        change.end = change.start + seeded_below(8);
        struct ranges after = ranges_after(held, change);
        free(held.locks);
        held = after;
        size_t runs = 0;
        for (size_t i = 0; i < COUNT_OF(bytes); i++) {
            if (i >= change.start && i <= change.end)
                bytes[i] = change.type;
            runs += bytes[i] != F_UNLCK && (i == 0 || bytes[i] != bytes[i - 1]);
        }
        assert_int_equal(held.count, runs);
    }
    free(held.locks);
}

static void record_locks_are_limited(void **state)
{
    (void)state;
    uint64_t node = known_file(""), handle = rig_open(node, O_RDWR);
    for (uint64_t i = 0; i <= LOCK_RANGES_MAX; i++) {
        struct fuse_file_lock byte = {2 * i, 2 * i, F_RDLCK, 0};
        assert_int_equal(ASK(SETLK, node, IN(lk, .fh = handle, .owner = i % 64, .lk = byte)),
                         i < LOCK_RANGES_MAX ? 0 : -ENOLCK);
    }
    assert_int_equal(ASK(FLUSH, node, IN(flush, .fh = handle, .lock_owner = 1)), 0);
    assert_int_equal(ASK(SETLK, node, LOCK(handle, 1, F_RDLCK)), 0);
}

static void waiters_are_limited_interrupted_and_served(void **state)
{
    (void)state;
    uint64_t node = known_file(""), handle = rig_open(node, O_RDONLY), first = rig.unique + 2;
    scoped_fd int ours = open("volume/file", O_RDONLY);
    assert_int_equal(flock(ours, LOCK_SH), 0);
    for (int i = 0; i < SHARE_LATE_ANSWERS; i++)
        assert_int_equal(ASK(SETLKW, node, FLOCK(handle)), UNANSWERED);
    assert_int_equal(ASK(SETLKW, node, FLOCK(handle)), -ENOLCK);
    assert_int_equal(ASK(FSYNC, node, IN(fsync, .fh = handle)), 0);

    assert_int_equal(ASK(INTERRUPT, 0, IN(interrupt, .unique = first)), UNANSWERED);
    struct share_late_answer answer = rig_await_late_answer();
    assert_true(answer.unique == first && answer.error == -EINTR);
    assert_int_equal(flock(ours, LOCK_UN), 0);
    for (int i = 1; i < SHARE_LATE_ANSWERS; i++)
        assert_int_equal(rig_await_late_answer().error, 0);
    assert_int_equal(flock(ours, LOCK_SH | LOCK_NB), -1);
    ASK(RELEASE, node, IN(release, .fh = handle));
    assert_int_equal(flock(ours, LOCK_SH | LOCK_NB), 0);
}

static void a_listing_has_each_name_once(void **state)
{
    (void)state;
    enum { FILES = 300 };
    int seen[FILES] = {0};
    for (int i = 0; i < FILES; i++) {
        scoped_free char *path = xasprintf("volume/%0*d", 1 + i % NAME_MAX, i);
        scratch_write(path, "");
    }
    uint64_t handle = rig_open(ROOT, O_DIRECTORY), offset = 0;
    for (int size; (size = ASK(READDIRPLUS, ROOT, IN(read, .fh = handle, .offset = offset, .size = 4096)));) {
        assert_in_range(size, 1, 4096);
        for (int at = 0; at < size;) {
            const struct fuse_direntplus *record = (const void *)(rig.out.bytes + at);
            scoped_free char *name = xstrndup(record->dirent.name, record->dirent.namelen);
            assert_int_equal(record->entry_out.attr.ino, *name == '.' ? 0 : record->dirent.ino);
            if (*name != '.')
                seen[strtoul(name, NULL, 10)]++;
            offset = record->dirent.off;
            at += FUSE_DIRENTPLUS_SIZE(record);
        }
    }
    for (int i = 0; i < FILES; i++)
        assert_int_equal(seen[i], 1);
}

static void a_deep_tree_is_followed_through_renames(void **state)
{
    (void)state;
    uint64_t way[100] = {ROOT};
    for (size_t i = 1; i < COUNT_OF(way); i++) {
        assert_true(ASK(MKDIR, way[i - 1], IN(mkdir, .mode = 0755), TEXT("d")) > 0);
        way[i] = rig.out.entry.nodeid;
    }
    assert_int_equal(ASK(RENAME, way[98], IN(rename, .newdir = way[50]), TEXT("d"), TEXT("moved")), 0);
    assert_int_equal(ASK(RENAME, ROOT, IN(rename, .newdir = ROOT), TEXT("d"), TEXT("top")), 0);
    for (size_t i = 0; i < COUNT_OF(way); i++)
        assert_int_equal(getattr(way[i]), 0);
    assert_int_equal(rig_look_up(way[50], "moved"), way[99]);
}

static bool may_be_served(const char *path)
{
    struct statx status;
    assert_int_equal(place_status((struct place){AT_FDCWD, path}, &status), 0);
    return submount_may_be_served((struct place){AT_FDCWD, path}, &status);
}

static void the_kernels_own_filesystems_are_not_entered(void **state)
{
    (void)state;
    assert_true(may_be_served("."));
    assert_false(may_be_served("/proc"));
}

static void the_oldest_file_makes_room_and_comes_back_the_same(void **state)
{
    (void)state;
    uint64_t oldest = known_file("");
    assert_int_equal(mkdir("volume/directory", 0755), 0);
    uint64_t directory = rig_look_up(ROOT, "directory");
    for (int i = 0; i < FILE_NODES_MAX; i++) {
        scoped_free char *name = xasprintf("%d", i);
        assert_true(ASK(SYMLINK, ROOT, TEXT(name), TEXT("x")) > 0);
    }
    assert_int_equal(getattr(directory), 0);
    assert_int_equal(getattr(oldest), -ESTALE);
    assert_int_equal(rig_look_up(ROOT, "file"), oldest);
}

#define TEST(function) cmocka_unit_test_setup_teardown(function, rig_set_up, rig_tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_name_that_became_another_file_is_stale),
        TEST(an_open_file_outlives_its_name_and_its_lookups),
        TEST(an_append_goes_to_the_nodes_end_but_a_mapped_page_does_not),
        TEST(the_zone_is_told_what_the_node_has_changed),
        TEST(record_locks_are_the_nodes_own),
        cmocka_unit_test(ranges_are_counted_as_runs_of_bytes),
        TEST(record_locks_are_limited),
        TEST(waiters_are_limited_interrupted_and_served),
        TEST(a_listing_has_each_name_once),
        TEST(a_deep_tree_is_followed_through_renames),
        cmocka_unit_test(the_kernels_own_filesystems_are_not_entered),
        TEST(the_oldest_file_makes_room_and_comes_back_the_same),
    };
    return cmocka_run_group_tests_name("share-requests", tests, scratch_enter, scratch_leave);
}
