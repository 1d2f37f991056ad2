/* A volume's file server and requests that no kernel sends. Built twice: sanitized, with all the test's
 * privileges, so that only its own checks stand in the way; and under its system call filter. */
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "daemon/share/confine.h"
#include "lib/confine.h"
#include "tests/unit/share-rig.h"

static void names_stay_in_their_directory(void **state)
{
    (void)state;
    const char *names[] = {"", ".", "..", "../outside", "a/b", "/"};
    scratch_write("volume/file", "");
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        assert_int_equal(ASK(LOOKUP, ROOT, TEXT(names[i])), -EINVAL);
        assert_int_equal(ASK(RENAME, ROOT, IN(rename, .newdir = ROOT), TEXT("file"), TEXT(names[i])),
                         -EINVAL);
    }
    scoped_free char *too_long = xasprintf("%0256d", 0);
    assert_int_equal(ASK(LOOKUP, ROOT, TEXT(too_long)), -ENAMETOOLONG);
}

static void links_are_not_followed(void **state)
{
    (void)state;
    assert_true(ASK(SYMLINK, ROOT, TEXT("up"), TEXT("../outside")) > 0);
    uint64_t link = rig.out.entry.nodeid;
    assert_int_equal(ASK(LOOKUP, link, TEXT("secret")), -ENOTDIR);
    assert_int_equal(ASK(OPENDIR, link, IN(open, 0)), -EPERM);
    assert_int_equal(ASK(SETATTR, link, IN(setattr, .valid = FATTR_MODE, .mode = 0777)), -EOPNOTSUPP);

    assert_int_equal(mkdir("volume/directory", 0755), 0);
    uint64_t directory = rig_look_up(ROOT, "directory");
    assert_true(rmdir("volume/directory") == 0 && rename("volume/up", "volume/directory") == 0);
    assert_int_equal(ASK(LOOKUP, directory, TEXT("secret")), -ESTALE);
}

static void nothing_is_made_that_has_power_on_the_node(void **state)
{
    (void)state;
    const uint32_t modes[] = {S_IFCHR, S_IFBLK, S_IFREG | S_ISUID, S_IFREG | S_ISGID};
    for (size_t i = 0; i < COUNT_OF(modes); i++)
        assert_int_equal(ASK(MKNOD, ROOT, IN(mknod, .mode = modes[i]), TEXT("new")), -EPERM);
    assert_int_equal(ASK(CREATE, ROOT, IN(create, .mode = S_ISUID), TEXT("new")), -EPERM);
    scratch_write("volume/file", "");
    uint64_t file = rig_look_up(ROOT, "file");
    assert_int_equal(ASK(SETATTR, file, IN(setattr, .valid = FATTR_MODE, .mode = 02755)), -EPERM);
    assert_true(ASK(SETATTR, ROOT, IN(setattr, .valid = FATTR_MODE, .mode = 02755)) > 0);
    assert_int_equal(rig.out.attr.attr.mode, S_IFDIR | 02755);
    assert_int_equal(ASK(RENAME2, ROOT, IN(rename2, ROOT, RENAME_WHITEOUT, 0), TEXT("file"), TEXT("new")),
                     -EINVAL);
    assert_int_equal(ASK(SETXATTR, file, {(uint32_t[]){0, 0}, 8}, TEXT("security.capability")), -EOPNOTSUPP);
}

static void too_many_requests_end_the_server(void **state)
{
    (void)state;
    assert_int_equal(rig_publish(SHARE_SLOTS + 1), SERVER_ENDED);
}

static void a_request_longer_than_its_slot_ends_the_server(void **state)
{
    (void)state;
    *(struct fuse_in_header *)rig_next_slot() = (struct fuse_in_header){.len = SHARE_SLOT_SIZE + 1};
    assert_int_equal(rig_publish(1), SERVER_ENDED);
}

static void missing_arguments_end_the_server(void **state)
{
    (void)state;
    assert_int_equal(ASK(WRITE, ROOT, TEXT("short")), SERVER_ENDED);
}

static void a_name_without_an_end_ends_the_server(void **state)
{
    (void)state;
    assert_int_equal(ASK(LOOKUP, ROOT, {"name", 4}), SERVER_ENDED);
}

static uint64_t nodes[16], handles[8];

static uint64_t any_number(void)
{
    const uint64_t numbers[] = {0,    0,         0,         1, 2, seeded_below(64), seeded_below(4096),
                                4096, INT64_MAX, UINT64_MAX};
    return numbers[seeded_below(COUNT_OF(numbers))];
}

static const char *any_name(void)
{
    const char *names[] = {
        "a", "a", "b", "b", "c", "d", "secret", "user.a", "..", "../outside", "../outside/secret"};
    return names[seeded_below(COUNT_OF(names))];
}

/* One that lets a test without privileges clean up. */
static uint32_t any_mode(void)
{
    return seeded_below(ALLPERMS + 1) | S_IRWXU;
}

static uint64_t any_node(void)
{
    return seeded_below(3) ? nodes[seeded_below(COUNT_OF(nodes))] : ROOT;
}

/* Arguments of the right size, which are plausible often enough to get somewhere. */
static size_t make_arguments(uint32_t opcode, uint32_t words[32])
{
    for (size_t i = 0; i < 32; i++)
        words[i] = seeded_below(2) ? (uint32_t)any_number() : 0;
    uint64_t first = handles[seeded_below(COUNT_OF(handles))];
    switch (opcode) {
    case FUSE_LOOKUP:
    case FUSE_SYMLINK:
    case FUSE_UNLINK:
    case FUSE_RMDIR:
    case FUSE_REMOVEXATTR:
        return 0;
    case FUSE_MKNOD:
        words[0] = seeded_below(16) << 12 | any_mode();
        return sizeof(struct fuse_mknod_in);
    case FUSE_CREATE:
        words[1] = any_mode();
        return sizeof(struct fuse_create_in);
    case FUSE_MKDIR:
        words[0] = any_mode();
        return sizeof(struct fuse_mkdir_in);
    case FUSE_OPEN:
    case FUSE_OPENDIR:
    case FUSE_SETXATTR:
    case FUSE_GETXATTR:
    case FUSE_LISTXATTR:
        return 2 * sizeof *words;
    case FUSE_LINK:
    case FUSE_RENAME:
    case FUSE_RENAME2:
        memcpy(words, &(uint64_t){any_node()}, sizeof first);
        return opcode == FUSE_RENAME2 ? sizeof(struct fuse_rename2_in) : sizeof first;
    case FUSE_SETATTR:
        words[0] = seeded_below(4096);
        words[offsetof(struct fuse_setattr_in, mode) / sizeof *words] = any_mode();
        return sizeof(struct fuse_setattr_in);
    case FUSE_FALLOCATE:
        memcpy(words + offsetof(struct fuse_fallocate_in, length) / sizeof *words, &(uint64_t){4096},
               sizeof first);
        break;
    default:
        break;
    }
    memcpy(words, &first, sizeof first);
    return 32 * sizeof *words;
}

static void note_what_came_back(uint32_t opcode, int result)
{
    if (result == sizeof rig.out.entry || (result > 0 && opcode == FUSE_CREATE))
        nodes[seeded_below(COUNT_OF(nodes))] = rig.out.entry.nodeid;
    if (result > 0 && (opcode == FUSE_CREATE || opcode == FUSE_OPEN || opcode == FUSE_OPENDIR))
        handles[seeded_below(COUNT_OF(handles))] =
            opcode == FUSE_CREATE ? rig.out.created.fh : rig.out.open.fh;
}

static void assert_harmless(const struct fuse_attr *attr)
{
    assert_false(S_ISCHR(attr->mode) || S_ISBLK(attr->mode));
    assert_true(S_ISDIR(attr->mode) || !(attr->mode & (S_ISUID | S_ISGID)));
}

static void random_requests_change_nothing_outside(void **state)
{
    (void)state;
    const char *watched[] = {".", "outside", "outside/secret"};
    struct stat before[COUNT_OF(watched)], after;
    for (size_t i = 0; i < COUNT_OF(watched); i++)
        assert_int_equal(stat(watched[i], &before[i]), 0);

    bool worked[FUSE_LSEEK + 4] = {false};
    for (int i = 0; i < 100000; i++) {
        _Alignas(uint64_t) uint32_t words[32];
        uint32_t opcode = seeded_below(COUNT_OF(worked));
        const char *name = any_name(), *second = any_name();
        size_t size = make_arguments(opcode, words);
        int result = rig_ask(opcode, any_node(),
                             (const struct part[]){{words, size}, TEXT(name), TEXT(second), {NULL, 0}});
        assert_int_not_equal(result, SERVER_ENDED);
        worked[opcode] |= result >= 0 || result == UNANSWERED;
        note_what_came_back(opcode, result);
        if (result > 0 && (opcode == FUSE_LOOKUP || opcode == FUSE_SETATTR)) {
            const struct fuse_attr *attr = opcode == FUSE_LOOKUP ? &rig.out.entry.attr : &rig.out.attr.attr;
            assert_harmless(attr);
            for (size_t j = 0; j < COUNT_OF(watched); j++)
                assert_int_not_equal(attr->ino, before[j].st_ino);
        }
        rig_discard_late_answers();
    }

    const uint32_t reached[] = {FUSE_SETATTR, FUSE_READLINK, FUSE_MKNOD, FUSE_RMDIR,
                                FUSE_RENAME2, FUSE_LINK,     FUSE_WRITE, FUSE_READDIR,
                                FUSE_STATFS,  FUSE_FSYNC,    FUSE_SETLK, FUSE_LISTXATTR};
    for (size_t i = 0; i < COUNT_OF(reached); i++)
        if (!worked[reached[i]])
            fail_msg("no request of type %u succeeded", reached[i]);
    for (size_t i = 0; i < COUNT_OF(watched); i++) {
        assert_int_equal(stat(watched[i], &after), 0);
        assert_memory_equal(&after.st_ctim, &before[i].st_ctim, sizeof after.st_ctim);
    }
}

#ifndef __SANITIZE_ADDRESS__
static int attempt(int number, int file)
{
    switch (number) {
    case 0:
        return fchmod(file, 02755);
    case 1:
        return fchmodat(AT_FDCWD, "outside/secret", 04755, 0);
    case 2:
        return open("volume/new", O_CREAT | O_WRONLY, 04755);
    case 3:
        return mknodat(AT_FDCWD, "volume/new", S_IFBLK, 0);
    case 4:
        return renameat2(AT_FDCWD, "outside/secret", AT_FDCWD, "volume/new", RENAME_WHITEOUT);
    case 5:
        return socket(AF_UNIX, SOCK_STREAM, 0);
    default:
        return fork();
    }
}

static void the_filter_stands_without_the_servers_checks(void **state)
{
    (void)state;
    enum { REFUSED = 5, ATTEMPTS = 7 };
    scoped_fd int file = open("outside/secret", O_RDONLY);
    for (int number = 0; number < ATTEMPTS; number++) {
        pid_t pid = fork();
        if (pid == 0) {
            struct err e;
            if (confine_limit(RLIMIT_CORE, 0, &e) < 0 || prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0 ||
                share_confine_system_calls(&e) < 0)
                _exit(0);
            _exit(attempt(number, file) < 0 ? errno : 0);
        }
        int status = 0;
        assert_int_equal(waitpid(pid, &status, 0), pid);
        assert_int_equal(status & ~WCOREFLAG, number < REFUSED ? W_EXITCODE(EPERM, 0) : SIGSYS);
    }
}
#endif

#define TEST(function) cmocka_unit_test_setup_teardown(function, rig_set_up, rig_tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(names_stay_in_their_directory),
        TEST(links_are_not_followed),
        TEST(nothing_is_made_that_has_power_on_the_node),
        TEST(too_many_requests_end_the_server),
        TEST(a_request_longer_than_its_slot_ends_the_server),
        TEST(missing_arguments_end_the_server),
        TEST(a_name_without_an_end_ends_the_server),
        TEST(random_requests_change_nothing_outside),
#ifndef __SANITIZE_ADDRESS__
        TEST(the_filter_stands_without_the_servers_checks),
#endif
    };
    return cmocka_run_group_tests_name(program_invocation_short_name, tests, scratch_enter, scratch_leave);
}
