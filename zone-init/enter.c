#include "zone-init/enter.h"

#include <sched.h>
#include <sys/pidfd.h>
#include <sys/socket.h>

#include "zone-init/confine.h"
#include "zone-init/launch.h"
#include "zone-init/userns.h"

#define NAMESPACES (CLONE_NEWNS | CLONE_NEWPID | CLONE_NEWIPC | CLONE_NEWUTS | CLONE_NEWCGROUP)

static int own_pidfd = -1;

int enter_open(struct err *e)
{
    own_pidfd = pidfd_open(getpid(), 0);
    return own_pidfd < 0 ? err_sys(e, "open a pidfd") : 0;
}

/* Joining one moves only our future children, and saves the second fork that joining from the child takes. */
static void leave_pid_namespace(void)
{
    if (setns(own_pidfd, CLONE_NEWPID) < 0)
        abort(); /* every later child would be born in that container */
}

struct entry {
    const struct container *container;
    const ProcessSpec *exec;
    int fd; /* the anchor for the main process, a pidfd of it for an exec */
};

/* Those that containers share are the zone's own. */
static int own_namespaces(const Confinement *confinement)
{
    int shared = 0;
    if (confinement && confinement->share_ipc)
        shared |= CLONE_NEWIPC | CLONE_NEWUTS;
    if (confinement && confinement->share_cgroups)
        shared |= CLONE_NEWCGROUP;
    return NAMESPACES & ~shared;
}

static int run_main(const void *context, struct failure *failure)
{
    const struct entry *entry = context;
    const StartContainer *request = entry->container->request;
    if (confine_oom_score(request->confinement, &failure->err) < 0 ||
        rootfs_enter(&entry->container->rootfs, request, entry->fd, &failure->err) < 0 ||
        userns_enter(own_namespaces(request->confinement) & (CLONE_NEWNS | CLONE_NEWCGROUP), &failure->err) <
            0)
        return -1;
    close(entry->fd);
    return launch(request, NULL, failure);
}

static int spawn_main(struct container *container, uint64_t namespaces, struct err *e)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return err_sys(e, "make a socket");
    container->anchor = ends[0];
    scoped_fd int theirs = ends[1];
    struct child_plan plan = {
        .run = run_main,
        .context = &(struct entry){container, NULL, theirs},
        .keep = theirs,
        .cgroup = container->cgroup.directory,
        .new_namespaces = namespaces,
        .pidfd = &container->pidfd,
    };
    return process_spawn(&container->main, container->request->process, plan, &container->cgroup, e);
}

int enter_main(struct container *container, int pid_namespace, struct err *e)
{
    uint64_t namespaces = (unsigned)own_namespaces(container->request->confinement);
    if (pid_namespace < 0)
        return spawn_main(container, namespaces, e);
    if (setns(pid_namespace, CLONE_NEWPID) < 0)
        return err_sys(e, "join the PID namespace");
    int result = spawn_main(container, namespaces & ~(uint64_t)CLONE_NEWPID, e);
    leave_pid_namespace();
    return result;
}

static int run_exec(const void *context, struct failure *failure)
{
    const struct entry *entry = context;
    if (confine_oom_score(entry->container->request->confinement, &failure->err) < 0)
        return -1;
    if (setns(entry->fd, NAMESPACES & ~CLONE_NEWPID) < 0)
        return errno == ESRCH ? err_set(&failure->err, ESRCH, "the container is not running")
                              : err_sys(&failure->err, "join the container");
    close(entry->fd);
    if (userns_enter(0, &failure->err) < 0)
        return -1;
    return launch(entry->container->request, entry->exec, failure);
}

static int spawn_exec(struct container *container, const ProcessSpec *spec, struct process *process,
                      struct err *e)
{
    struct child_plan plan = {
        .run = run_exec,
        .context = &(struct entry){container, spec, container->pidfd},
        .keep = container->pidfd,
        .cgroup = container->cgroup.directory,
    };
    if (process_spawn(process, spec, plan, &container->cgroup, e) == 0)
        return 0;
    if (e->code == EAGAIN)
        return err_set(e, EAGAIN, "the zone has reached its limit of processes");
    if (e->code != EBUSY)
        return -1;
    /* A cgroup that hands controllers down, as under systemd, can hold no process itself. */
    scoped_fd int inner = cgroup_open_of(container->main.child.pid, e);
    plan.cgroup = inner;
    return inner < 0 ? -1 : process_spawn(process, spec, plan, &container->cgroup, e);
}

int enter_exec(struct container *container, const ProcessSpec *spec, struct process *process, struct err *e)
{
    if (!spec)
        return err_set(e, EINVAL, "no command was given");
    if (container->main.state != PROCESS_RUNNING || setns(container->pidfd, CLONE_NEWPID) < 0)
        return err_set(e, ESRCH, "the container is not running");
    int result = spawn_exec(container, spec, process, e);
    leave_pid_namespace();
    return result;
}
