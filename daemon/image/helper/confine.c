#include <grp.h>
#include <sched.h>
#include <seccomp.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "daemon/image/helper/helper.h"
#include "lib/file.h"

enum { NICENESS = 10, OPEN_FILES_MAX = 256 };

/* Nothing here makes a process, a link or a socket, or reaches another process. */
static const int file_calls[] = {
    SCMP_SYS(read),
    SCMP_SYS(pread64),
    SCMP_SYS(write),
    SCMP_SYS(pwrite64),
    SCMP_SYS(writev),
    SCMP_SYS(lseek),
    SCMP_SYS(openat),
    SCMP_SYS(close),
    SCMP_SYS(fstat),
    SCMP_SYS(newfstatat),
    SCMP_SYS(access),
    SCMP_SYS(ftruncate),
    SCMP_SYS(rename),
    SCMP_SYS(unlink),
    SCMP_SYS(brk),
    SCMP_SYS(mmap),
    SCMP_SYS(mremap),
    SCMP_SYS(munmap),
    SCMP_SYS(madvise),
    SCMP_SYS(futex),
    SCMP_SYS(poll),
    SCMP_SYS(sendto),
    SCMP_SYS(recvfrom),
    SCMP_SYS(clock_gettime),
    SCMP_SYS(gettimeofday),
    SCMP_SYS(time),
    SCMP_SYS(getrandom),
    SCMP_SYS(getpid),
    SCMP_SYS(sysinfo),
    SCMP_SYS(rt_sigreturn),
    SCMP_SYS(restart_syscall),
    SCMP_SYS(exit_group),
};

/* For libcurl, TLS and the resolver, which runs on a thread. */
static const int network_calls[] = {
    SCMP_SYS(socket),       SCMP_SYS(socketpair),     SCMP_SYS(connect),
    SCMP_SYS(bind),         SCMP_SYS(shutdown),       SCMP_SYS(getsockopt),
    SCMP_SYS(setsockopt),   SCMP_SYS(getsockname),    SCMP_SYS(getpeername),
    SCMP_SYS(sendmsg),      SCMP_SYS(sendmmsg),       SCMP_SYS(recvmsg),
    SCMP_SYS(ppoll),        SCMP_SYS(pipe2),          SCMP_SYS(eventfd2),
    SCMP_SYS(fcntl),        SCMP_SYS(getdents64),     SCMP_SYS(uname),
    SCMP_SYS(getuid),       SCMP_SYS(geteuid),        SCMP_SYS(getgid),
    SCMP_SYS(getegid),      SCMP_SYS(gettid),         SCMP_SYS(mprotect),
    SCMP_SYS(rt_sigaction), SCMP_SYS(rt_sigprocmask), SCMP_SYS(set_robust_list),
    SCMP_SYS(rseq),         SCMP_SYS(sched_yield),    SCMP_SYS(clock_nanosleep),
    SCMP_SYS(exit),
};

static int allow(scmp_filter_ctx filter, const int *calls, size_t count)
{
    int result = 0;
    for (size_t i = 0; result == 0 && i < count; i++)
        result = seccomp_rule_add(filter, SCMP_ACT_ALLOW, calls[i], 0);
    return result;
}

static int allow_network(scmp_filter_ctx filter)
{
    return allow(filter, network_calls, COUNT_OF(network_calls))
               ?: seccomp_rule_add(filter, SCMP_ACT_ALLOW, SCMP_SYS(ioctl), 1, SCMP_A1(SCMP_CMP_EQ, FIONREAD))
               ?: seccomp_rule_add(filter, SCMP_ACT_ALLOW, SCMP_SYS(clone), 1,
                                   SCMP_A0(SCMP_CMP_MASKED_EQ, CLONE_THREAD, CLONE_THREAD));
}

static int filter_system_calls(bool network, struct err *e)
{
    /* ENOSYS makes libraries fall back, as from clone3, whose flags a filter cannot see. */
    scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ERRNO(ENOSYS));
    if (!filter)
        return err_set(e, ENOMEM, "make a seccomp filter");
    int result = allow(filter, file_calls, COUNT_OF(file_calls));
    if (result == 0 && network)
        result = allow_network(filter);
    if (result == 0)
        result = seccomp_load(filter);
    seccomp_release(filter);
    return result < 0 ? err_code(e, -result, "load a seccomp filter") : 0;
}

static int lower_limit(int resource, rlim_t most)
{
    struct rlimit limit;
    if (getrlimit(resource, &limit) < 0)
        return -1;
    limit.rlim_cur = limit.rlim_max = MIN(most, limit.rlim_max);
    return setrlimit(resource, &limit);
}

int confine(const Hedge__Image__Request *request, bool network, struct err *e)
{
    /* When the root zone runs short, zones matter more than this does. Neither setting is vital. */
    struct err ignored;
    file_write_text(AT_FDCWD, "/proc/self/oom_score_adj", "1000", &ignored);
    setpriority(PRIO_PROCESS, 0, NICENESS);
    umask(0077);

    pid_t parent = getppid();
    uid_t id = request->uid;
    if (id == 0)
        return err_set(e, EINVAL, "the image helper must not run as root; see zones.first_uid");
    if (chdir(request->directory) < 0 || (!network && chroot(".") < 0))
        return err_sys(e, "enter %s", request->directory);
    if (lower_limit(RLIMIT_CORE, 0) < 0 || lower_limit(RLIMIT_NOFILE, OPEN_FILES_MAX) < 0 ||
        lower_limit(RLIMIT_AS, 4 * GIB) < 0 || lower_limit(RLIMIT_FSIZE, request->max_size + GIB) < 0)
        return err_sys(e, "set the image helper's limits");
    /* Changing user clears the capabilities, and the signal at the parent's death, so that comes after. */
    if (setgroups(0, NULL) < 0 || setresgid(id, id, id) < 0 || setresuid(id, id, id) < 0 ||
        prctl(PR_SET_DUMPABLE, 0) < 0 || prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0 ||
        prctl(PR_SET_PDEATHSIG, SIGKILL) < 0)
        return err_sys(e, "become user %u", id);
    if (getppid() != parent)
        return err_set(e, ECANCELED, "zoned has gone");
    return filter_system_calls(network, e);
}
