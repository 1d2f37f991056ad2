#include <dirent.h>
#include <limits.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/inotify.h>
#include <sys/stat.h>

#include "lib/file.h"
#include "lib/message.h"
#include "lib/text.h"
#include "zone-init/contents.h"
#include "zone-init/path.h"

#include <cmocka.h>

/* Holds "volume", the working directory, and "outside", which nothing may touch. */
static char top[] = "/tmp/hedge-init-volumes-XXXXXX";
static int root = -1;
static struct err e;

#define entry(type, name, bits, text) \
    (&(Entry){.kind = HEDGE__IDM__ENTRY__KIND__##type, \
              .path = (name), \
              .attributes = &(Attributes){.mode = (bits), .uid = getuid(), .gid = getgid()}, \
              .data = message_bytes(text), \
              .size = strlen(text)})
#define directory(name) entry(DIRECTORY, name, 0755, "")
#define file(name, text) entry(FILE, name, 0644, text)
#define link_to(name, target) entry(LINK, name, 0777, target)
#define put(...) put_entries((Entry *[]){__VA_ARGS__, NULL}, false)
#define mirror(...) put_entries((Entry *[]){__VA_ARGS__, NULL}, true)

static int put_entries(Entry **entries, bool prune)
{
    char *kept[16];
    Volume volume = {.entries = entries, .prune = prune, .kept = kept};
    for (; entries[volume.n_entries]; volume.n_entries++)
        kept[volume.n_kept++] = entries[volume.n_entries]->path;
    return contents_put(root, &volume, &e);
}

static int make_volume(void **state)
{
    (void)state;
    if (chdir(top) < 0 || mkdir("outside", 0755) < 0 || mkdir("volume", 0755) < 0 ||
        file_replace("outside/secret", "secret", 6, 0600, &e) < 0 || chdir("volume") < 0)
        return -1;
    root = open(".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return 0;
}

static void expect_text(const char *path, const char *expected)
{
    scoped_free char *text = file_read(AT_FDCWD, path, MIB, NULL, &e);
    assert_string_equal(text ?: e.text, expected);
}

static void expect_names(const char *path, const char *expected)
{
    struct dirent **list;
    int count = scandir(path, &list, NULL, alphasort);
    assert_true(count >= 2);
    char names[1024] = "";
    for (int i = 0; i < count; i++) {
        if (i >= 2)
            snprintf(names + strlen(names), sizeof names - strlen(names), " %s", list[i]->d_name);
        free(list[i]);
    }
    free(list);
    assert_string_equal(names + (*names == ' '), expected);
}

static void expect_failure(ssize_t result, const char *cause)
{
    assert_int_equal(result, -1);
    if (!strstr(e.text, cause))
        fail_msg("\"%s\" lacks \"%s\"", e.text, cause);
}

static int remove_volume(void **state)
{
    (void)state;
    expect_names("../outside", "secret");
    expect_text("../outside/secret", "secret");
    fd_close(&root);
    return chdir(top) < 0 || tree_remove("volume", &e) < 0 ? -1 : tree_remove("outside", &e);
}

static mode_t mode_of(const char *path)
{
    struct stat status;
    assert_int_equal(lstat(path, &status), 0);
    return status.st_mode;
}

static int put_config_map(void)
{
    return mirror(directory("..1"), file("..1/key", "one"), link_to("..data", "..1"),
                  link_to("key", "..data/key"));
}

static void entries_get_their_contents_and_modes(void **state)
{
    (void)state;
    assert_int_equal(put(entry(DIRECTORY, "", 01777, ""), entry(DIRECTORY, "d", 02750, ""),
                         entry(FILE, "d/f", 04711, "text"), file("empty", ""), link_to("l", "d/f")),
                     0);
    assert_int_equal(mode_of("."), S_IFDIR | 01777);
    assert_int_equal(mode_of("d"), S_IFDIR | 02750);
    assert_int_equal(mode_of("d/f"), S_IFREG | 04711);
    expect_text("l", "text");
    expect_names(".", "d empty l");
}

static void a_file_is_written_in_place_and_in_pieces(void **state)
{
    (void)state;
    assert_int_equal(put(file("f", "a longer text")), 0);
    assert_int_equal(link("f", "same"), 0);
    Entry *first = file("f", "abc"), *second = file("f", "de");
    first->size = second->size = 5;
    second->offset = 3;
    assert_int_equal(put(first, second), 0);
    expect_text("same", "abcde");
    second->size = 4;
    expect_failure(put(second), "does not lie within its size");
}

static void a_watcher_sees_nothing_but_a_change(void **state)
{
    (void)state;
    assert_int_equal(put_config_map(), 0);
    scoped_fd int watch = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
    uint32_t changes = IN_MODIFY | IN_ATTRIB | IN_CLOSE_WRITE | IN_CREATE | IN_DELETE | IN_MOVED_TO;
    assert_true(inotify_add_watch(watch, ".", changes) > 0 && inotify_add_watch(watch, "..1", changes) > 0);
    _Alignas(struct inotify_event) char events[4096];
    assert_int_equal(put_config_map(), 0);
    assert_int_equal(read(watch, events, sizeof events), -1);

    assert_int_equal(mirror(directory("..2"), file("..2/key", "two"), link_to("..data", "..2"),
                            link_to("key", "..data/key")),
                     0);
    ssize_t size = read(watch, events, sizeof events);
    int swaps = 0;
    for (const char *at = events; at < events + size;) {
        const struct inotify_event *event = (const void *)at;
        if (event->len && text_equal(event->name, "..data")) {
            assert_int_equal(event->mask, IN_MOVED_TO);
            swaps++;
        }
        at += sizeof *event + event->len;
    }
    assert_int_equal(swaps, 1);
    expect_text("key", "two");
    expect_names(".", "..2 ..data key");
}

static void any_kind_replaces_any_other(void **state)
{
    (void)state;
    Entry *kinds[] = {directory("x"), file("x", "text"), link_to("x", "../outside/secret"),
                      link_to("x", "../outside")};
    const mode_t types[] = {S_IFDIR, S_IFREG, S_IFLNK, S_IFLNK};
    assert_int_equal(mkfifo("x", 0644), 0);
    for (size_t pair = 0; pair < 2 * COUNT_OF(kinds) * COUNT_OF(kinds); pair++) {
        size_t kind = (pair % 2 ? pair / 2 : pair / 2 / COUNT_OF(kinds)) % COUNT_OF(kinds);
        assert_int_equal(put(kinds[kind]), 0);
        assert_int_equal(mode_of("x") & S_IFMT, types[kind]);
        if (types[kind] == S_IFDIR)
            assert_int_equal(put(directory("x/d"), link_to("x/d/l", "../../../outside")), 0);
    }
    expect_names(".", "x");
}

static void a_link_spares_its_namesake_and_may_have_the_longest_name(void **state)
{
    (void)state;
    char longest[NAME_MAX + 1] = "";
    memset(longest, 'n', NAME_MAX);
    assert_int_equal(put(file("a_tmp", "mine"), link_to("a", "a_tmp"), link_to(longest, "a")), 0);
    expect_text(longest, "mine");
}

static void an_entry_stays_in_the_volume(void **state)
{
    (void)state;
    char *paths[] = {"", ".", "..", "../outside/secret", "/etc", "d/../f", "d/", "d//f"};
    for (size_t i = 0; i < COUNT_OF(paths); i++)
        expect_failure(put(file(paths[i], "x")), "not a plain path");
    assert_int_equal(put(directory("d"), link_to("in", "d"), link_to("out", "../outside")), 0);
    expect_failure(put(file("in/f", "x")), "through a link");
    expect_failure(put(file("out/secret", "x")), "through a link");
    expect_failure(put(file("missing/f", "x")), "No such file");
}

static void pruning_leaves_only_what_is_kept(void **state)
{
    (void)state;
    assert_int_equal(put(directory("a"), file("a/f", ""), file("a/g", ""), directory("b"), file("b/f", ""),
                         file("f", ""), link_to("out", "../outside")),
                     0);
    assert_int_equal(mirror(file("a/f", "")), 0);
    expect_names(".", "a");
    expect_names("a", "f");
}

static void pruning_has_a_depth(void **state)
{
    (void)state;
    char path[2 * (PATH_DEPTH_MAX + 1) + 1] = "";
    for (size_t i = 0; i < sizeof path - 1; i++)
        path[i] = i % 2 ? '/' : 'd';
    assert_int_equal(dir_make(path, 0755, &e), 0);
    expect_failure(mirror(file("f", "")), "directories deep");
}

static void the_end_of_a_regular_file_is_read(void **state)
{
    (void)state;
    assert_int_equal(put(file("f", "abcdef"), link_to("out", "../outside/secret")), 0);
    assert_int_equal(mkfifo("fifo", 0644), 0);
    char data[16];
    assert_int_equal(contents_read_end(root, "f", data, 4, &e), 4);
    assert_memory_equal(data, "cdef", 4);
    assert_int_equal(contents_read_end(root, "f", data, sizeof data, &e), 6);
    expect_failure(contents_read_end(root, "fifo", data, 4, &e), "not a regular file");
    expect_failure(contents_read_end(root, "out", data, 4, &e), "leads out");
}

/* Closes `fd`. */
static void expect_opened(int fd, const char *path)
{
    struct stat opened, expected;
    if (fd < 0)
        fail_msg("%s", e.text);
    assert_int_equal(fstat(fd, &opened), 0);
    assert_int_equal(lstat(path, &expected), 0);
    assert_int_equal(opened.st_ino, expected.st_ino);
    close(fd);
}

static void a_sub_path_follows_links_only_within(void **state)
{
    (void)state;
    scoped_free char *absolute = xasprintf("%s/outside", top);
    assert_int_equal(put_config_map(), 0);
    assert_int_equal(put(link_to("up", "../outside"), link_to("absolute", absolute),
                         link_to("dangling", "../outside/new"), link_to("loop", "loop")),
                     0);
    expect_opened(contents_open_part(root, "", &e), ".");
    expect_opened(contents_open_part(root, "key", &e), "..1/key");
    const char *escapes[] = {"..", "up", "up/new", "absolute", absolute, "dangling", "new/../../outside"};
    for (size_t i = 0; i < COUNT_OF(escapes); i++)
        expect_failure(contents_open_part(root, escapes[i], &e), "leads out of the volume");
    expect_failure(contents_open_part(root, "loop", &e), "Too many levels");
    expect_failure(contents_open_part(root, "key/below", &e), "Not a directory");
}

static void a_missing_sub_path_is_made_like_the_root(void **state)
{
    (void)state;
    assert_int_equal(chmod(".", 02777), 0);
    expect_opened(contents_open_part(root, "a/b/", &e), "a/b");
    assert_int_equal(mode_of("a"), S_IFDIR | 02777);
    assert_int_equal(mode_of("a/b"), S_IFDIR | 02777);
}

static int open_destination(const char *path, mode_t mode)
{
    return path_open_or_make(root, path, PATH_LINKS_ROOTED, mode, 0755, &e);
}

static void a_destination_is_made_behind_the_images_links(void **state)
{
    (void)state;
    assert_int_equal(put(directory("var"), link_to("var/run", "/run"), link_to("conf", "../../outside/stub")),
                     0);
    expect_opened(open_destination("var/run/secrets/a", S_IFDIR | 0755), "run/secrets/a");
    expect_opened(open_destination("conf", S_IFREG | 0644), "outside/stub");
    assert_true(S_ISREG(mode_of("outside/stub")));
}

static char *random_path(unsigned *seed)
{
    static const char *const names[] = {"a", "b", "c", "..", ".", "", "outside"};
    char *path = xstrdup(names[rand_r(seed) % COUNT_OF(names)]);
    for (int more = rand_r(seed) % 4; more > 0; more--) {
        scoped_free char *shorter = path;
        path = xasprintf("%s/%s", shorter, names[rand_r(seed) % COUNT_OF(names)]);
    }
    return path;
}

static void no_tangle_of_links_leads_out(void **state)
{
    (void)state;
    scoped_free char *inside = realpath(".", NULL);
    int opened = 0;
    for (unsigned round = 1; round <= 500; round++) {
        unsigned seed = round;
        for (char name[] = "a"; *name <= 'c'; name[0]++) {
            scoped_free char *target = random_path(&seed);
            assert_int_equal(put(*target && rand_r(&seed) % 3 ? link_to(name, target) : directory(name)), 0);
        }
        scoped_free char *path = random_path(&seed);
        scoped_fd int fd =
            round % 2 ? contents_open_part(root, path, &e) : open_destination(path, S_IFDIR | 0755);
        scoped_free char *descriptor = xasprintf("/proc/self/fd/%d", fd);
        scoped_free char *reached = realpath(descriptor, NULL);
        if (fd >= 0 && !text_after(reached, inside))
            fail_msg("round %u: %s leads to %s", round, path, reached);
        opened += fd >= 0;
    }
    assert_true(opened > 100);
    expect_names("..", "outside volume");
}

static void paths_are_cleaned_by_their_text(void **state)
{
    (void)state;
    const char *cases[][2] = {
        {"/", ""}, {"//a/./b/", "a/b"}, {"/a/b/../../../c", "c"}, {"..a/.b/...", "..a/.b/..."}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        scoped_free char *clean = path_clean(cases[i][0]);
        assert_string_equal(clean, cases[i][1]);
    }
}

#define volume_test(name) cmocka_unit_test_setup_teardown(name, make_volume, remove_volume)

int main(void)
{
    if (!mkdtemp(top))
        return 1;
    umask(0);
    const struct CMUnitTest tests[] = {
        volume_test(entries_get_their_contents_and_modes),
        volume_test(a_file_is_written_in_place_and_in_pieces),
        volume_test(a_watcher_sees_nothing_but_a_change),
        volume_test(any_kind_replaces_any_other),
        volume_test(a_link_spares_its_namesake_and_may_have_the_longest_name),
        volume_test(an_entry_stays_in_the_volume),
        volume_test(pruning_leaves_only_what_is_kept),
        volume_test(pruning_has_a_depth),
        volume_test(the_end_of_a_regular_file_is_read),
        volume_test(a_sub_path_follows_links_only_within),
        volume_test(a_missing_sub_path_is_made_like_the_root),
        volume_test(a_destination_is_made_behind_the_images_links),
        volume_test(no_tangle_of_links_leads_out),
        cmocka_unit_test(paths_are_cleaned_by_their_text),
    };
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    return tree_remove(top, &e) < 0 || failures;
}
