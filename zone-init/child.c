#include "zone-init/child.h"

#include <linux/sched.h>
#include <signal.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "zone-init/loop.h"
#include "zone-init/parcel.h"

static LIST_HEAD(, child) children;
static int child_signals = -1;
static int own_report = -1; /* in a child */

int children_open(struct err *e)
{
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGCHLD);
    if (sigprocmask(SIG_BLOCK, &signals, NULL) < 0 ||
        (child_signals = signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK)) < 0)
        return err_sys(e, "watch for children");
    return loop_watch(child_signals, EPOLLIN, e);
}

static void settle(struct child *child)
{
    child->settled = true;
    loop_close(&child->report);
}

static void read_report(struct child *child)
{
    while (!child->settled) {
        union {
            struct failure failure;
            struct identity identity;
        } parcel;
        _Static_assert(sizeof parcel.failure != sizeof parcel.identity, "their sizes tell them apart");
        int fds[PARCEL_FDS_MAX];
        ssize_t size = parcel_receive(child->report, &parcel, sizeof parcel, fds);
        if (size < 0 && errno == EAGAIN) {
            loop_clear(child->report);
            return;
        }
        if (fds[0] >= 0) {
            child->terminal = fds[0];
            continue;
        }
        if (size == sizeof parcel.identity) {
            child->identity = parcel.identity;
            continue;
        }
        if (size == sizeof parcel.failure)
            child->failure = parcel.failure;
        settle(child);
    }
}

static void note_exit(pid_t pid, int wait_status)
{
    struct child *child;
    LIST_FOREACH (child, &children, next) {
        if (child->pid != pid)
            continue;
        read_report(child);
        settle(child);
        child->alive = false;
        child->wait_status = wait_status;
        LIST_REMOVE(child, next);
        return;
    }
}

void children_advance(void)
{
    struct child *child;
    LIST_FOREACH (child, &children, next)
        if (loop_ready(child->report))
            read_report(child);

    if (!loop_ready(child_signals))
        return;
    loop_clear(child_signals);
    struct signalfd_siginfo signal;
    if (read(child_signals, &signal, sizeof signal) < 0)
        return;
    int wait_status;
    for (pid_t pid; (pid = waitpid(-1, &wait_status, WNOHANG | __WALL)) > 0;)
        note_exit(pid, wait_status);
}

static int arrange_descriptors(const struct child_plan *plan, struct err *e)
{
    for (int fd = 0; plan->stdio && fd <= STDERR_FILENO; fd++)
        if (dup2(plan->stdio[fd], fd) < 0)
            return err_sys(e, "set up the standard streams");
    unsigned first = STDERR_FILENO + 1;
    const unsigned kept[] = {MIN(own_report, plan->keep), MAX(own_report, plan->keep), INT_MAX};
    for (size_t i = 0; i < COUNT_OF(kept); i++) {
        if (kept[i] > first && close_range(first, kept[i] - 1, 0) < 0)
            return err_sys(e, "close descriptors");
        first = MAX(first, kept[i] + 1);
    }
    return 0;
}

static _Noreturn void child_main(const struct child_plan *plan)
{
    struct failure failure = {0};
    if (arrange_descriptors(plan, &failure.err) == 0 && plan->run(plan->context, &failure) == 0)
        _exit(EXIT_SUCCESS);
    parcel_send(own_report, &failure, sizeof failure, NULL, 0);
    _exit(EXIT_FAILURE);
}

int child_spawn(struct child *child, const struct child_plan *plan, struct err *e)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return err_sys(e, "make a report socket");
    scoped(loop_close) int ours = ends[0];
    scoped_fd int theirs = ends[1];
    if (loop_watch(ours, EPOLLIN, e) < 0)
        return -1;

    int pidfd = -1;
    struct clone_args args = {
        .flags =
            plan->new_namespaces | (plan->cgroup ? CLONE_INTO_CGROUP : 0) | (plan->pidfd ? CLONE_PIDFD : 0),
        .pidfd = (uintptr_t)&pidfd,
        .cgroup = plan->cgroup,
        .exit_signal = SIGCHLD,
    };
    pid_t pid = (pid_t)syscall(SYS_clone3, &args, sizeof args);
    if (pid < 0)
        return err_sys(e, "create a process");
    if (pid == 0) {
        own_report = theirs;
        child_main(plan);
    }
    if (plan->pidfd)
        *plan->pidfd = pidfd;
    *child = (struct child){.alive = true, .pid = pid, .report = fd_take(&ours), .terminal = -1};
    LIST_INSERT_HEAD(&children, child, next);
    return 0;
}

int child_result(const struct child *child, struct err *e)
{
    if (child->failure.err.code) {
        *e = child->failure.err;
        return -1;
    }
    if (child->wait_status)
        return err_set(e, EIO, "a helper process ended with wait status %#x", child->wait_status);
    return 0;
}

int child_send_terminal(int master, struct err *e)
{
    return parcel_send(own_report, "", 1, &master, 1) < 0 ? err_sys(e, "hand over the terminal") : 0;
}

int child_send_identity(const struct identity *identity, struct err *e)
{
    return parcel_send(own_report, identity, sizeof *identity, NULL, 0) < 0 ? err_sys(e, "report the user")
                                                                            : 0;
}
