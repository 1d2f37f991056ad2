/* Reading a volume's source, watching it, and cutting it into messages. */
#include <stdio.h>
#include <sys/stat.h>

#include "daemon/volume/parcels.h"
#include "daemon/volume/watcher.h"
#include "idm/idm.h"
#include "lib/message.h"
#include "tests/unit/lib-testing.h"

static struct snapshot snapshot;
static struct err e;

static int set_up(void **state)
{
    (void)state;
    return mkdir("v", 0750);
}

static int tear_down(void **state)
{
    (void)state;
    snapshot_free(&snapshot);
    return tree_remove("v", &e);
}

static uint64_t take(const char *source)
{
    snapshot_free(&snapshot);
    if (snapshot_take(source, &snapshot, &e) < 0)
        fail_msg("%s", e.text);
    return snapshot.digest;
}

static void assert_refused(const char *source, const char *cause)
{
    snapshot_free(&snapshot);
    assert_int_equal(snapshot_take(source, &snapshot, &e), -1);
    assert_contains(e.text, cause);
}

static void assert_entry(size_t index, Hedge__Idm__Entry__Kind kind, const char *path, const char *data)
{
    assert_true(index < snapshot.count);
    assert_int_equal(snapshot.entries[index].kind, kind);
    assert_string_equal(snapshot.entries[index].path, path);
    assert_int_equal(snapshot.entries[index].size, strlen(data));
    assert_memory_equal(snapshot.entries[index].data, data, strlen(data));
}

static void content_comes_before_links_which_are_not_followed(void **state)
{
    (void)state;
    scratch_write("secret", "outside");
    assert_int_equal(mkdir("v/..z", 0755), 0);
    scratch_write("v/..z/key", "value");
    assert_int_equal(symlink("..z", "v/..data") | symlink("../secret", "v/out") | symlink("..", "v/up"), 0);
    take("v");
    assert_int_equal(snapshot.count, 5);
    assert_int_equal(snapshot.root.mode, 0750);
    assert_entry(0, ENTRY_KIND(DIRECTORY), "..z", "");
    assert_entry(1, ENTRY_KIND(FILE), "..z/key", "value");
    assert_entry(2, ENTRY_KIND(LINK), "..data", "..z");
    assert_entry(3, ENTRY_KIND(LINK), "out", "../secret");
    assert_entry(4, ENTRY_KIND(LINK), "up", "..");

    take("v/out");
    assert_true(snapshot.is_file);
    assert_entry(0, ENTRY_KIND(FILE), SNAPSHOT_FILE_NAME, "outside");
}

static void the_digest_tells_only_what_a_zone_would_see(void **state)
{
    (void)state;
    scratch_write("v/a", "1");
    uint64_t first = take("v");
    assert_int_equal(unlink("v/a"), 0);
    assert_int_not_equal(take("v"), first);
    scratch_write("v/a", "2");
    assert_int_not_equal(take("v"), first);
    scratch_write("v/a", "1");
    assert_int_equal(take("v"), first);
    assert_int_equal(chmod("v/a", 0400), 0);
    uint64_t second = take("v");
    assert_int_not_equal(second, first);
    assert_int_equal(rename("v/a", "v/b"), 0);
    assert_int_not_equal(take("v"), second);
}

static void make_many(const char *directory, int count, int name_length, bool directories)
{
    assert_int_equal(mkdir(directory, 0700), 0);
    scratch_write("linked", "");
    for (int i = 0; i < count; i++) {
        scoped_free char *path = xasprintf("%s/%0*d", directory, name_length, i);
        assert_int_equal(directories ? mkdir(path, 0700) : link("linked", path), 0);
    }
}

static void what_cannot_be_copied_is_named(void **state)
{
    (void)state;
    assert_refused("missing", "No such file");
    assert_int_equal(mkfifo("v/pipe", 0600), 0);
    assert_refused("v", "pipe is a socket, pipe or device");
    assert_refused("v/pipe", "it is a socket, pipe or device");
    assert_int_equal(snapshot_take_root("v/pipe", &snapshot, &e), -1);

    assert_int_equal(mkdir("v/large", 0700), 0);
    scratch_write("v/large/a", "");
    assert_int_equal(truncate("v/large/a", SNAPSHOT_DATA_MAX), 0);
    take("v/large");
    scratch_write("v/large/b", "1");
    assert_refused("v/large", "limit of 16 MiB");

    make_many("v/names", SNAPSHOT_NAMES_MAX + 1, 1, false);
    assert_refused("v/names", "limit of 16384 names");
    make_many("v/paths", 2100, 255, false);
    assert_refused("v/paths", "limit of 512 KiB");
    make_many("v/wide", SNAPSHOT_DIRECTORIES_MAX + 1, 1, true);
    assert_refused("v/wide", "limit of 512 directories");
    char deep[128] = "v", *end = deep + 1;
    for (int depth = 0; depth < SNAPSHOT_DEPTH_MAX + 2; depth++)
        end = mempcpy(end, "/d", 2);
    assert_int_equal(dir_make(deep, 0700, &e), 0);
    assert_refused("v/d", "deeper than the limit");
    take("v/d/d");
}

/* Returns how many parcels it took. */
static size_t assert_parcels_carry_all(void)
{
    struct parcels parcels = {.snapshot = &snapshot, .prunes = true};
    Hedge__Idm__Volume base = HEDGE__IDM__VOLUME__INIT;
    base.volume = 7;
    size_t count = 0, index = 0, offset = 0;
    for (; !parcels.done; count++) {
        scoped_message Hedge__Idm__Volume *parcel = parcels_next(&parcels, &base);
        assert_int_equal(parcel->volume, 7);
        assert_true(protobuf_c_message_get_packed_size(&parcel->base) < IDM_TO_ZONE_MAX - KIB);
        for (size_t i = 0; i < parcel->n_entries; i++) {
            const Hedge__Idm__Entry *piece = parcel->entries[i];
            const struct snapshot_entry *entry = &snapshot.entries[index];
            assert_string_equal(piece->path, entry->path);
            assert_int_equal(piece->offset, offset);
            if (piece->data.len)
                assert_memory_equal(piece->data.data, entry->data + offset, piece->data.len);
            assert_int_equal(entry->size, piece->kind == ENTRY_KIND(FILE) ? piece->size : piece->data.len);
            if ((offset += piece->data.len) == entry->size)
                index++, offset = 0;
        }
        assert_int_equal(parcel->prune, parcels.done);
        assert_int_equal(parcel->n_kept, parcels.done ? snapshot.count : 0);
    }
    assert_int_equal(index, snapshot.count);
    return count;
}

static void any_tree_arrives_whole_in_messages_that_fit(void **state)
{
    (void)state;
    take("v");
    assert_int_equal(assert_parcels_carry_all(), 1);
    scratch_write("v/small", "needs one call");
    take("v");
    assert_int_equal(assert_parcels_carry_all(), 1);

    static char data[600000];
    for (size_t i = 0; i < sizeof data; i++)
        data[i] = (char)('a' + seeded_below(26));
    for (int round = 0; round < 60; round++) {
        scoped_free char *path = xasprintf("v/%0*d", 1 + (int)seeded_below(200), round);
        scoped_free char *target = xstrndup(data, 1 + seeded_below(1000));
        if (seeded_below(3))
            scratch_write_bytes(path, data, seeded_below(seeded_below(4) ? 3000 : sizeof data));
        else
            assert_int_equal(symlink(target, path), 0);
        take("v");
        assert_parcels_carry_all();
    }
    make_many("v/many", 16000, 24, false);
    take("v");
    assert_parcels_carry_all();
}

static void on_changed(void *owner)
{
    *(bool *)owner = true;
}

static bool has_noticed(struct watcher *watcher, sd_event *loop)
{
    *(bool *)watcher->owner = false;
    while (sd_event_run(loop, 0) > 0)
        continue;
    return *(bool *)watcher->owner;
}

static void changes_are_noticed_at_any_depth(void **state)
{
    (void)state;
    bool changed = false;
    struct watcher watcher = {.changed = on_changed, .owner = &changed};
    sd_event *loop = NULL;
    assert_true(sd_event_new(&loop) >= 0);
    assert_int_equal(dir_make("v/a/b", 0700, &e), 0);
    take("v");
    assert_true(watcher_learn(&watcher, &snapshot));
    assert_int_equal(watcher_renew(&watcher, loop, "v", &e), 0);
    take("v");
    assert_false(watcher_learn(&watcher, &snapshot));
    assert_false(has_noticed(&watcher, loop));
    scratch_write("v/a/b/file", "1");
    assert_true(has_noticed(&watcher, loop));
    watcher_end(&watcher);

    for (int round = 0; round < 3; round++) {
        assert_int_equal(watcher_renew(&watcher, loop, "v/a/b/file", &e), 0);
        scratch_write("v/next", "2");
        assert_false(has_noticed(&watcher, loop));
        assert_int_equal(rename("v/next", "v/a/b/file"), 0);
        assert_true(has_noticed(&watcher, loop));
    }
    watcher_end(&watcher);
    sd_event_unref(loop);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(content_comes_before_links_which_are_not_followed),
        TEST(the_digest_tells_only_what_a_zone_would_see),
        TEST(what_cannot_be_copied_is_named),
        TEST(any_tree_arrives_whole_in_messages_that_fit),
        TEST(changes_are_noticed_at_any_depth),
    };
    return cmocka_run_group_tests_name("zoned-volume", tests, scratch_enter, scratch_leave);
}
