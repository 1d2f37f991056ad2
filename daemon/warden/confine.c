#include "daemon/warden/confine.h"

#include <grp.h>
#include <linux/audit.h>
#include <linux/capability.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>

/* Linux's evtchn.h uses this type without declaring it. */
typedef uint16_t domid_t;
#include <xen/evtchn.h>

static int set_limit(int resource, rlim_t value, struct err *e)
{
    if (setrlimit(resource, &(struct rlimit){value, value}) < 0)
        return err_sys(e, "set resource limit %d", resource);
    return 0;
}

int confine_identity(int dir, uid_t uid, struct err *e)
{
    if (set_limit(RLIMIT_NOFILE, 1024, e) < 0 || set_limit(RLIMIT_CORE, 0, e) < 0 ||
        set_limit(RLIMIT_DATA, 768 * MIB, e) < 0 || set_limit(RLIMIT_NPROC, 0, e) < 0)
        return -1;
    if (fchdir(dir) < 0 || chroot(".") < 0)
        return err_sys(e, "enter the log directory");
    if (setgroups(0, NULL) < 0 || setresgid(uid, uid, uid) < 0 || setresuid(uid, uid, uid) < 0)
        return err_sys(e, "become user %u", uid);
    /* Leaving root has done this already, unless a secure bit was inherited. */
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3] = {0};
    if (syscall(SYS_capset, &header, none) < 0 || prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0 ||
        prctl(PR_SET_DUMPABLE, 0, 0, 0, 0) < 0)
        return err_sys(e, "drop privileges");
    return 0;
}

#define LOAD(field) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, field))
#define SKIP_UNLESS(value, count) BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, value, 0, count)
#define PERMIT BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)
#define KILL BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS)
#define ALLOW(call) SKIP_UNLESS(SYS_##call, 1), PERMIT
/* Compares the low 32 bits, which are all that the kernel uses of these arguments. */
#define ALLOW_WITH(call, argument, value) \
    SKIP_UNLESS(SYS_##call, 4), LOAD(args[argument]), SKIP_UNLESS(value, 1), PERMIT, KILL

/* A constant rather than libseccomp's work, which would be repeated at every zone's start. */
static const struct sock_filter filter[] = {
    LOAD(arch),
    BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, AUDIT_ARCH_X86_64, 1, 0),
    KILL,
    LOAD(nr),
    /* The loop, event channels, SIGTERM and the journal */
    ALLOW(epoll_wait),
    ALLOW(epoll_ctl),
    ALLOW(clock_gettime),
    ALLOW(read),
    ALLOW(write),
    ALLOW_WITH(ioctl, 1, IOCTL_EVTCHN_NOTIFY),
    ALLOW(restart_syscall),
    ALLOW(exit_group),
    /* zoned's connections */
    ALLOW(accept4),
    ALLOW(recvfrom),
    ALLOW(sendto),
    ALLOW(shutdown),
    ALLOW(close),
    /* Logs */
    ALLOW(writev),
    ALLOW(pread64),
    ALLOW(openat),
    ALLOW(unlinkat),
    ALLOW(getdents64),
    ALLOW(fstat),
    ALLOW(newfstatat),
    /* malloc */
    ALLOW(brk),
    ALLOW_WITH(mmap, 2, PROT_READ | PROT_WRITE),
    ALLOW(mremap),
    ALLOW(munmap),
    ALLOW_WITH(madvise, 2, MADV_DONTNEED),
    KILL,
};

int confine_system_calls(struct err *e)
{
    struct sock_fprog program = {.len = COUNT_OF(filter), .filter = (struct sock_filter *)filter};
    if (prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program, 0, 0) < 0)
        return err_sys(e, "install the system call filter");
    return 0;
}
