#include "daemon/share/confine.h"

#include <grp.h>
#include <linux/capability.h>
#include <linux/securebits.h>
#include <malloc.h>
#include <stdio.h>
#include <sys/fsuid.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>

#include "daemon/share/files.h"
#include "lib/confine.h"

/* Linux's evtchn.h uses this type without declaring it. */
typedef uint16_t domid_t;
#include <xen/evtchn.h>

#define CAPABILITIES \
    (1U << CAP_CHOWN | 1U << CAP_DAC_OVERRIDE | 1U << CAP_FOWNER | 1U << CAP_SETUID | 1U << CAP_SETGID)
#define SET_ID (S_ISUID | S_ISGID)

/* Only a directory has this name. The filter knows its address, and permits no call that could change what
 * is there. */
static const char itself[] = ".";

void act_as_user(uid_t uid)
{
    static uid_t current;
    if (uid != current)
        setfsuid(current = uid);
}

void act_as_group(gid_t gid)
{
    static gid_t current;
    if (gid != current)
        setfsgid(current = gid);
}

int directory_set_mode(int directory, gid_t group, mode_t mode)
{
    /* Without CAP_FSETID, only a member of its group can. */
    act_as_group(group);
    return fchmodat(directory, itself, mode, 0);
}

int share_confine_privileges(struct err *e)
{
    struct rlimit descriptors = {0};
    getrlimit(RLIMIT_NOFILE, &descriptors);
    if (confine_limit(RLIMIT_NOFILE, MIN(descriptors.rlim_max, DESCRIPTORS_MAX), e) < 0 ||
        confine_limit(RLIMIT_CORE, 0, e) < 0 || confine_limit(RLIMIT_DATA, 128 * MIB, e) < 0)
        return -1;
    if (setgroups(0, NULL) < 0 ||
        prctl(PR_SET_SECUREBITS, SECBIT_NO_SETUID_FIXUP | SECBIT_NO_SETUID_FIXUP_LOCKED, 0, 0, 0) < 0)
        return err_sys(e, "prepare to act as any user");
    for (unsigned capability = 0; capability <= CAP_LAST_CAP; capability++)
        if (!(CAPABILITIES & 1ULL << capability) && prctl(PR_CAPBSET_DROP, capability, 0, 0, 0) < 0)
            return err_sys(e, "drop capability %u", capability);
    return confine_capabilities(CAPABILITIES, e);
}

#define REFUSE BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM)
#define SKIP_UNLESS_ANY(bits, count) BPF_JUMP(BPF_JMP | BPF_JSET | BPF_K, bits, 0, count)
#define ALLOW_WITHOUT(call, argument, bits) \
    SKIP_UNLESS(SYS_##call, 4), LOAD(args[argument]), SKIP_UNLESS_ANY(bits, 1), REFUSE, PERMIT
#define PERMIT_IF(value) SKIP_UNLESS(value, 1), PERMIT
#define LOAD_HIGH_HALF(field) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, field) + 4)

int share_confine_system_calls(struct err *e)
{
    uint64_t address = (uintptr_t)itself;
    const struct sock_filter filter[] = {
        LOAD_NATIVE_CALL,
        /* The ring, the journal and the threads, which may still be starting */
        ALLOW(getppid),
        ALLOW(read),
        ALLOW(write),
        ALLOW(writev),
        ALLOW(poll),
        ALLOW_WITH(ioctl, 1, IOCTL_EVTCHN_NOTIFY),
        ALLOW(futex),
        ALLOW(rseq),
        ALLOW(set_robust_list),
        ALLOW(rt_sigprocmask),
        ALLOW(clock_gettime),
        ALLOW(restart_syscall),
        ALLOW(brk),
        ALLOW(exit_group),
        /* zoned's connection, for the last answer */
        ALLOW(sendto),
        /* Data */
        ALLOW(close),
        ALLOW(pread64),
        ALLOW(pwritev2),
        ALLOW(lseek),
        ALLOW(ftruncate),
        ALLOW(fallocate),
        ALLOW(fsync),
        ALLOW(fdatasync),
        ALLOW(flock),
        SKIP_UNLESS(SYS_fcntl, 8),
        LOAD(args[1]),
        PERMIT_IF(F_DUPFD_CLOEXEC),
        PERMIT_IF(F_OFD_SETLK),
        PERMIT_IF(F_OFD_GETLK),
        KILL,
        /* Names. S_IFCHR's bit is also one of S_IFBLK's, and a whiteout is a device. */
        ALLOW(getdents64),
        ALLOW(readlinkat),
        ALLOW(symlinkat),
        ALLOW(linkat),
        ALLOW(unlinkat),
        ALLOW(renameat),
        ALLOW(mkdirat),
        ALLOW_WITHOUT(renameat2, 4, RENAME_WHITEOUT),
        ALLOW_WITHOUT(openat, 3, SET_ID),
        ALLOW_WITHOUT(mknodat, 2, SET_ID | S_IFCHR),
        /* Attributes */
        ALLOW(statx),
        ALLOW(fstatfs),
        ALLOW(setfsuid),
        ALLOW(setfsgid),
        ALLOW(fchownat),
        ALLOW(utimensat),
        ALLOW(fgetxattr),
        ALLOW(fsetxattr),
        ALLOW(flistxattr),
        ALLOW(fremovexattr),
        ALLOW_WITHOUT(fchmod, 1, SET_ID),
        SKIP_UNLESS(SYS_fchmodat, 8),
        LOAD(args[2]),
        SKIP_UNLESS_ANY(SET_ID, 4),
        LOAD(args[1]),
        SKIP_UNLESS((uint32_t)address, 3),
        LOAD_HIGH_HALF(args[1]),
        SKIP_UNLESS(address >> 32, 1),
        PERMIT,
        REFUSE,
        KILL,
    };
    /* The heap grows only through brk. */
    mallopt(M_MMAP_MAX, 0);
    return confine_calls(filter, COUNT_OF(filter), e);
}
