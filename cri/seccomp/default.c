/* RuntimeDefault. It refuses what containerd's does, and is written as the exceptions. */
#include <linux/capability.h>
#include <sched.h>
#include <sys/personality.h>
#include <sys/socket.h>

#include "cri/seccomp/filter.h"
#include "lib/text.h"

#define WITH(name) ((uint64_t)1 << CAP_##name)

/* The last call of Linux 6.1. Later ones give ENOSYS until they have been judged here. */
enum { NEWEST_CALL = 450 };

/* Calls that are allowed only with one of some capabilities. */
static const struct {
    uint64_t capabilities;
    const char *names;
} guarded[] = {
    {0, " add_key keyctl request_key io_uring_setup io_uring_enter io_uring_register userfaultfd kexec_load"
        " kexec_file_load pivot_root swapon swapoff migrate_pages move_pages sysfs _sysctl uselib ustat vm86"
        " vm86old bdflush nfsservctl create_module get_kernel_syms query_module "},
    {WITH(SYS_ADMIN),
     " clone clone3 unshare setns mount umount umount2 fsopen fsconfig fsmount fspick open_tree"
     " move_mount mount_setattr sethostname setdomainname quotactl quotactl_fd fanotify_init"
     " lookup_dcookie "},
    {WITH(SYS_ADMIN) | WITH(BPF), " bpf "},
    {WITH(SYS_ADMIN) | WITH(PERFMON), " perf_event_open "},
    {WITH(SYS_ADMIN) | WITH(SYSLOG), " syslog "},
    {WITH(DAC_READ_SEARCH), " open_by_handle_at "},
    {WITH(SYS_BOOT), " reboot "},
    {WITH(SYS_CHROOT), " chroot "},
    {WITH(SYS_MODULE), " init_module finit_module delete_module "},
    {WITH(SYS_NICE), " get_mempolicy set_mempolicy set_mempolicy_home_node mbind "},
    {WITH(SYS_PACCT), " acct "},
    {WITH(SYS_PTRACE), " kcmp pidfd_getfd process_madvise "},
    {WITH(SYS_RAWIO), " iopl ioperm "},
    {WITH(SYS_TIME), " settimeofday stime clock_settime clock_settime64 "},
    {WITH(SYS_TTY_CONFIG), " vhangup "},
    {0, " personality socket "}, /* see add_conditional */
};

static bool is_allowed(const char *name, uint64_t capabilities)
{
    scoped_free char *word = xasprintf(" %s ", name);
    for (size_t i = 0; i < COUNT_OF(guarded); i++)
        if (strstr(guarded[i].names, word))
            return guarded[i].capabilities & capabilities;
    return true;
}

static int add_unconditional(struct filter *filter, uint64_t capabilities, struct err *e)
{
    for (int number = 0; number <= NEWEST_CALL; number++) {
        scoped_free char *name = seccomp_syscall_resolve_num_arch(SCMP_ARCH_X86_64, number);
        scoped_free char *name_32 = seccomp_syscall_resolve_num_arch(SCMP_ARCH_X86, number);
        const char *names[] = {name, name_32 && seccomp_syscall_resolve_name(name_32) < 0 ? name_32 : NULL};
        for (size_t i = 0; i < COUNT_OF(names); i++)
            if (names[i] &&
                filter_add(filter, names[i],
                           is_allowed(names[i], capabilities) ? SCMP_ACT_ALLOW : filter->default_action, NULL,
                           0, e) < 0)
                return -1;
    }
    return 0;
}

static int add_conditional(struct filter *filter, uint64_t capabilities, struct err *e)
{
    const struct scmp_arg_cmp personalities[] = {
        SCMP_A0(SCMP_CMP_EQ, PER_LINUX),  SCMP_A0(SCMP_CMP_EQ, PER_LINUX32),
        SCMP_A0(SCMP_CMP_EQ, UNAME26),    SCMP_A0(SCMP_CMP_EQ, UNAME26 | PER_LINUX32),
        SCMP_A0(SCMP_CMP_EQ, UINT32_MAX),
    };
    /* All but AF_ALG and AF_VSOCK. The kernel reads 32 bits, so there is no open range above them. */
    struct scmp_arg_cmp families[AF_MAX] = {SCMP_A0(SCMP_CMP_LT, AF_ALG)};
    unsigned family_count = 1;
    for (unsigned family = AF_ALG + 1; family < AF_MAX; family++)
        if (family != AF_VSOCK)
            families[family_count++] = SCMP_A0(SCMP_CMP_EQ, family);
    if (filter_add(filter, "personality", SCMP_ACT_ALLOW, personalities, COUNT_OF(personalities), e) < 0 ||
        filter_add(filter, "socket", SCMP_ACT_ALLOW, families, family_count, e) < 0)
        return -1;
    if (capabilities & WITH(SYS_ADMIN))
        return 0;
    /* A filter cannot see the flags of clone3, so callers are sent back to clone. */
    const struct scmp_arg_cmp no_namespace =
        SCMP_A0(SCMP_CMP_MASKED_EQ,
                CLONE_NEWNS | CLONE_NEWCGROUP | CLONE_NEWUTS | CLONE_NEWIPC | CLONE_NEWUSER | CLONE_NEWPID |
                    CLONE_NEWNET,
                0);
    if (filter_add(filter, "clone", SCMP_ACT_ALLOW, &no_namespace, 1, e) < 0)
        return -1;
    return filter_add(filter, "clone3", SCMP_ACT_ERRNO(ENOSYS), NULL, 0, e);
}

int seccomp_default_program(uint64_t capabilities, ProtobufCBinaryData *program, struct err *e)
{
    /* Compiling it costs more than all else in CreateContainer, and most containers ask for the same. */
    static struct {
        uint64_t capabilities;
        ProtobufCBinaryData program;
    } recent[8];
    static size_t compiled;
    size_t at = 0;
    while (at < COUNT_OF(recent) && !(recent[at].program.len && recent[at].capabilities == capabilities))
        at++;
    if (at == COUNT_OF(recent)) {
        scoped_filter filter = {0};
        ProtobufCBinaryData made;
        if (filter_begin(&filter, SCMP_ACT_ERRNO(EPERM), true, e) < 0 ||
            add_unconditional(&filter, capabilities, e) < 0 ||
            add_conditional(&filter, capabilities, e) < 0 || filter_compile(&filter, &made, e) < 0)
            return err_wrap(e, "the default seccomp profile");
        at = compiled++ % COUNT_OF(recent);
        free(recent[at].program.data);
        recent[at].program = made;
        recent[at].capabilities = capabilities;
    }
    *program = recent[at].program;
    program->data = xmemdup(program->data, program->len);
    return 0;
}
