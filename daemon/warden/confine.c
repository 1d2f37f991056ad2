#include "daemon/warden/confine.h"

#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>

#include "lib/confine.h"

/* Linux's evtchn.h uses this type without declaring it. */
typedef uint16_t domid_t;
#include <xen/evtchn.h>

int confine_identity(int dir, uid_t uid, struct err *e)
{
    if (confine_limit(RLIMIT_NOFILE, 1024, e) < 0 || confine_limit(RLIMIT_CORE, 0, e) < 0 ||
        confine_limit(RLIMIT_DATA, 768 * MIB, e) < 0 || confine_limit(RLIMIT_NPROC, 0, e) < 0)
        return -1;
    if (fchdir(dir) < 0 || chroot(".") < 0)
        return err_sys(e, "enter the log directory");
    return confine_to_user(uid, e);
}

/* To map the rings and bind their port, which libxengnttab may wait for; and to load the last filter. */
static const struct sock_filter until_attached[] = {LOAD_NATIVE_CALL, ALLOW(ioctl), ALLOW(clock_nanosleep),
                                                    ALLOW(seccomp)};

static const struct sock_filter filter[] = {
    LOAD_NATIVE_CALL,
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

int confine_system_calls_loosely(struct err *e)
{
    struct sock_filter both[COUNT_OF(until_attached) + COUNT_OF(filter)];
    memcpy(mempcpy(both, until_attached, sizeof until_attached), filter, sizeof filter);
    return confine_calls(both, COUNT_OF(both), e);
}

int confine_system_calls(struct err *e)
{
    return confine_calls(filter, COUNT_OF(filter), e);
}
