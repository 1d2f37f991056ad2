/* Each filter is loaded into a child of this test, and judged by this machine's kernel. */
#include <linux/capability.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "cri/seccomp/seccomp.h"
#include "tests/unit/lib-testing.h"

enum { KILLED = 200 };

static struct err e;
static ProtobufCBinaryData program;
static bool logs;

/* The errno of that call under the program, or KILLED. */
static int outcome(long number, long argument)
{
    pid_t child = fork();
    if (child == 0) {
        struct sock_fprog filter = {(unsigned short)(program.len / sizeof(struct sock_filter)),
                                    (struct sock_filter *)program.data};
        if (prctl(PR_SET_DUMPABLE, 0) < 0 || prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0 ||
            prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) < 0)
            abort();
        syscall(SYS_exit_group, syscall(number, argument, 0, 0, 0, 0) < 0 ? errno : 0);
    }
    int status = 0;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_true(WIFEXITED(status) || WTERMSIG(status) == SIGSYS);
    return WIFEXITED(status) ? WEXITSTATUS(status) : KILLED;
}

static void use_default(uint64_t capabilities)
{
    free(program.data);
    assert_int_equal(seccomp_default_program(capabilities, &program, &e), 0);
}

/* With ' for ". */
static int use_profile(const char *text)
{
    scoped_free char *json = xstrdup(text);
    for (char *quote = json; (quote = strchr(quote, '\''));)
        *quote = '"';
    scratch_write("profile.json", json);
    scoped_free char *path = realpath("profile.json", NULL);
    free(pointer_take(program.data));
    return seccomp_file_program(path, &program, &logs, &e);
}

static void the_default_follows_capabilities_and_arguments(void **state)
{
    (void)state;
    for (int round = 0; round < 2; round++) {
        use_default(0);
        assert_int_equal(outcome(SYS_getpid, 0), 0);
        assert_int_equal(outcome(SYS_unshare, 0), EPERM);
        assert_int_equal(outcome(SYS_keyctl, -1), EPERM);
        assert_int_equal(outcome(SYS_chroot, 0), EPERM);
        assert_int_equal(outcome(SYS_clone, CLONE_NEWUSER | CLONE_THREAD), EPERM);
        assert_int_equal(outcome(SYS_clone, CLONE_THREAD), EINVAL);
        assert_int_equal(outcome(SYS_clone3, 0), ENOSYS);
        assert_int_equal(outcome(SYS_personality, UINT32_MAX), 0);
        assert_int_equal(outcome(SYS_personality, 0x40000), EPERM);
        assert_int_equal(outcome(SYS_socket, AF_VSOCK), EPERM);
        assert_int_equal(outcome(SYS_socket, AF_VSOCK | 1L << 32), EPERM);
        assert_int_equal(outcome(SYS_socket, AF_INET), ESOCKTNOSUPPORT);
        assert_int_equal(outcome(451, 0), ENOSYS);
        use_default(1 << CAP_SYS_ADMIN | 1 << CAP_SYS_CHROOT);
        assert_int_equal(outcome(SYS_unshare, 0), 0);
        assert_int_equal(outcome(SYS_chroot, 0), EFAULT);
        assert_int_equal(outcome(SYS_keyctl, -1), EPERM);
    }
}

static void a_profile_is_read_as_runc_reads_it(void **state)
{
    (void)state;
    assert_int_equal(
        use_profile(
            "\xef\xbb\xbf{'DefaultAction': 'SCMP_ACT_ERRNO', 'defaultErrnoRet': 33,\r\n"
            "'architectures': ['SCMP_ARCH_X86', 'SCMP_ARCH_ARM'], 'flags': ['SECCOMP_FILTER_FLAG_LOG'],"
            "'syscalls': [{'names': ['exit_group', 'of_another_machine'], 'action': 'SCMP_ACT_ALLOW'},"
            "{'names': ['getuid'], 'action': 'SCMP_ACT_ERRNO', 'args': null},"
            "{'names': ['getgid'], 'action': 'scmp_act_kill_process'},"
            "{'names': ['getpid'], 'action': 'SCMP_ACT_ERRNO', 'errnoRet': 33},"
            "{'names': ['umask'], 'action': 'SCMP_ACT_ALLOW', 'args': [{'value': 1, 'op': 'SCMP_CMP_EQ'},"
            "  {'index': 0, 'value': 6, 'valueTwo': 4, 'op': 'SCMP_CMP_MASKED_EQ'}]}]}"),
        0);
    assert_true(logs);
    assert_int_equal(outcome(SYS_getuid, 0), EPERM);
    assert_int_equal(outcome(SYS_getgid, 0), KILLED);
    assert_int_equal(outcome(SYS_getpid, 0), 33);
    assert_int_equal(outcome(SYS_getppid, 0), 33);
    assert_int_equal(outcome(SYS_umask, 1) | outcome(SYS_umask, 5), 0);
    assert_int_equal(outcome(SYS_umask, 6), 33);
    assert_int_equal(outcome(SYS_faccessat2, 0), ENOSYS);

    assert_int_equal(use_profile("{'defaultAction': 'SCMP_ACT_ALLOW',"
                                 "'syscalls': [{'names': ['getpid'], 'action': 'SCMP_ACT_ERRNO'}]}"),
                     0);
    assert_int_equal(outcome(SYS_getpid, 0), EPERM);
    assert_int_equal(outcome(SYS_getppid, 0), 0);
}

#define WITH_ENTRY(entry) "{'defaultAction': 'SCMP_ACT_LOG', 'syscalls': [" entry "]}"

static void a_bad_profile_is_refused_with_its_cause(void **state)
{
    (void)state;
    static const char *const bad[][2] = {
        {"", "profile.json: line 1"},
        {"{\n'defaultAction': 'SCMP_ACT_ALLOW',\n}", "line 3"},
        {"[]", "\"defaultAction\" is missing"},
        {"{'defaultAction': 'DENY'}", "defaultAction \"DENY\" is unknown"},
        {"{'defaultAction': 'SCMP_ACT_LOG', 'syscalls': {}}", "\"syscalls\" is not a list"},
        {"{'defaultAction': 'SCMP_ACT_LOG', 'flags': ['FAST']}", "flag \"FAST\" is unknown"},
        {WITH_ENTRY("{'name': 'read', 'action': 'SCMP_ACT_ERRNO'}"), "syscalls[0]: \"names\" is missing"},
        {WITH_ENTRY("{'names': [1], 'action': 'SCMP_ACT_ERRNO'}"), "names[0] is no text"},
        {WITH_ENTRY("{'names': ['read'], 'action': 'SCMP_ACT_NOTIFY'}"), "cannot have SCMP_ACT_NOTIFY"},
        {WITH_ENTRY("{'names': ['read'], 'action': 'SCMP_ACT_ERRNO', 'errnoRet': -1}"), "from 0 to 4095"},
        {WITH_ENTRY("{'names': ['read'], 'action': 'SCMP_ACT_ERRNO', 'args': [{'index': 6}]}"),
         "args[0]: \"index\" is not a whole number from 0 to 5"},
    };
    for (size_t i = 0; i < COUNT_OF(bad); i++) {
        assert_int_equal(use_profile(bad[i][0]), -1);
        assert_contains(e.text, bad[i][1]);
    }
    assert_int_equal(seccomp_file_program("/absent.json", &program, &logs, &e), -1);
    assert_contains(e.text, "No such file");
    assert_int_equal(seccomp_file_program("/dev/null", &program, &logs, &e), -1);
    assert_contains(e.text, "not the absolute path of a file");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_default_follows_capabilities_and_arguments),
        cmocka_unit_test(a_profile_is_read_as_runc_reads_it),
        cmocka_unit_test(a_bad_profile_is_refused_with_its_cause),
    };
    return cmocka_run_group_tests_name("cri-seccomp", tests, scratch_enter, scratch_leave);
}
