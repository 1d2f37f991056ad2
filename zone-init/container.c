#include "zone-init/container.h"

#include <sched.h>
#include <signal.h>
#include <sys/pidfd.h>
#include <sys/socket.h>

#include "lib/message.h"
#include "zone-init/configure.h"
#include "zone-init/launch.h"

#define NAMESPACES (CLONE_NEWNS | CLONE_NEWPID | CLONE_NEWIPC | CLONE_NEWUTS | CLONE_NEWCGROUP)

struct container_list containers = TAILQ_HEAD_INITIALIZER(containers);
static size_t container_count;
static struct idm *zone_link;
static int own_pidfd = -1;

/* So that a start that is repeated late cannot bring a container back. */
static uint32_t recently_removed[256];
static size_t removed_count;

int containers_open(struct idm *link, struct err *e)
{
    zone_link = link;
    own_pidfd = pidfd_open(getpid(), 0);
    return own_pidfd < 0 ? err_sys(e, "open a pidfd") : 0;
}

struct container *container_find(uint32_t id)
{
    struct container *container;
    TAILQ_FOREACH (container, &containers, next)
        if (container->id == id)
            break;
    return container;
}

int container_start(const StartContainer *request, struct err *e)
{
    uint32_t id = request->container;
    if (id == IDM_REPORT_STREAM || id >= IDM_FIRST_CALL)
        return err_set(e, EINVAL, "%u is not a valid container number", id);
    if (container_find(id))
        return 0;
    for (size_t i = 0; i < COUNT_OF(recently_removed); i++)
        if (recently_removed[i] == id)
            return err_set(e, ENOENT, "container %u has been removed", id);
    if (!request->process)
        return err_set(e, EINVAL, "no command was given");
    if (container_count == CONTAINERS_MAX)
        return err_set(e, ENOSPC, "a zone holds at most %d containers", CONTAINERS_MAX);

    struct container *container = xcalloc(1, sizeof *container);
    container->id = id;
    container->request = message_copy(request);
    container->pidfd = container->anchor = container->cgroup.directory = container->cgroup.events = -1;
    TAILQ_INSERT_TAIL(&containers, container, next);
    container_count++;
    return 0;
}

struct entry {
    const struct container *container;
    const ProcessSpec *exec;
    int fd; /* the anchor for the main process, a pidfd of it for an exec */
};

static int run_main(const void *context, struct failure *failure)
{
    const struct entry *entry = context;
    if (rootfs_enter(&entry->container->rootfs, entry->fd, &failure->err) < 0)
        return -1;
    close(entry->fd);
    return launch(entry->container->request, NULL, failure);
}

static int spawn_main(struct container *container, struct err *e)
{
    const StartContainer *request = container->request;
    struct rootfs *rootfs = &container->rootfs;
    rootfs->privileged = request->privileged;
    rootfs->with_modules = request->privileged && configure_has_modules();
    if (!(rootfs->image = partition_claim(DISK_IMAGES, request->image, e)))
        return err_wrap(e, "open the image");
    if (!(rootfs->scratch = partition_claim(DISK_WRITES, request->scratch, e)))
        return err_wrap(e, "open the scratch space");
    if (cgroup_create(&container->cgroup, request, e) < 0)
        return -1;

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
        .new_namespaces = NAMESPACES,
        .pidfd = &container->pidfd,
    };
    return process_spawn(&container->main, request->process, plan, &container->cgroup, e);
}

static int run_exec(const void *context, struct failure *failure)
{
    const struct entry *entry = context;
    if (setns(entry->fd, NAMESPACES & ~CLONE_NEWPID) < 0)
        return errno == ESRCH ? err_set(&failure->err, ESRCH, "the container is not running")
                              : err_sys(&failure->err, "join the container");
    close(entry->fd);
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

int container_exec(struct container *container, const ProcessSpec *spec, struct process *process,
                   struct err *e)
{
    if (!spec)
        return err_set(e, EINVAL, "no command was given");
    /* This moves only our future children, and saves the second fork that joining from the child takes. */
    if (container->main.state != PROCESS_RUNNING || setns(container->pidfd, CLONE_NEWPID) < 0)
        return err_set(e, ESRCH, "the container is not running");
    int result = spawn_exec(container, spec, process, e);
    if (setns(own_pidfd, CLONE_NEWPID) < 0)
        abort(); /* every later child would be born in this container */
    return result;
}

static void remember_removed(uint32_t id)
{
    recently_removed[removed_count++ % COUNT_OF(recently_removed)] = id;
}

void container_remove(uint32_t id)
{
    struct container *container = container_find(id);
    if (!container) {
        remember_removed(id);
        return;
    }
    if (container->removal != REMOVAL_RUNNING)
        container->removal = REMOVAL_WANTED;
    struct err e;
    if (process_has_run(&container->main))
        process_signal(&container->main, SIGKILL, &e);
    else
        process_fail(&container->main, &(struct err){ECANCELED, "the container was removed before it ran"});
}

static int run_remover(const void *context, struct failure *failure)
{
    const struct container *container = context;
    if (rootfs_destroy(&container->rootfs, container->anchor, &failure->err) < 0)
        return -1;
    return cgroup_delete(container->id, &failure->err);
}

static void begin_removal(struct container *container)
{
    struct child_plan plan = {.run = run_remover, .context = container, .keep = MAX(container->anchor, 0)};
    bool begun = child_spawn(&container->remover, &plan, &container->removal_failure) == 0;
    container->removal = begun ? REMOVAL_RUNNING : REMOVAL_FAILED;
}

static void end_removal(struct container *container)
{
    if (child_result(&container->remover, &container->removal_failure) < 0) {
        container->removal = REMOVAL_FAILED;
        return;
    }
    remember_removed(container->id);
    partition_release(container->rootfs.image);
    partition_release(container->rootfs.scratch);
    cgroup_close(&container->cgroup);
    fd_close(&container->anchor);
    fd_close(&container->pidfd);
    message_free(container->request);
    TAILQ_REMOVE(&containers, container, next);
    container_count--;
    free(container);
}

/* The kernel kills the rest of a PID namespace with its first process, and lets that one be reaped last. */
static void advance_main(struct container *container)
{
    struct process *process = &container->main;
    cgroup_advance(&container->cgroup);
    process_advance(process, &container->cgroup);
    if (!process_has_run(process) || process->state == PROCESS_FINISHED)
        return;
    if (!container->stream)
        container->stream = idm_open_durable(zone_link, container->id, container);
    /* A removal does not wait for credit: the stream keeps the little that the pipes hold. */
    process_relay(process, container->stream, container->removal != REMOVAL_NONE && process->output.exited);
    if (process->state == PROCESS_FINISHED)
        idm_close(pointer_take(container->stream));
}

static struct container *container_being_removed(void)
{
    struct container *container;
    TAILQ_FOREACH (container, &containers, next)
        if (container->removal == REMOVAL_RUNNING)
            break;
    return container;
}

void containers_advance(void)
{
    struct container *container, *leaving = container_being_removed();
    if (leaving && !leaving->remover.alive)
        end_removal(pointer_take(leaving));

    TAILQ_FOREACH (container, &containers, next) {
        advance_main(container);
        /* A remover decides from the partition table as it was forked, so that must stand still. */
        if (leaving)
            continue;
        struct err e;
        if (container->main.state == PROCESS_UNBORN && configure_is_settled() &&
            spawn_main(container, &e) < 0)
            process_fail(&container->main, &e);
        if (container->removal == REMOVAL_WANTED && !container->main.child.alive)
            begin_removal(container);
        if (container->removal == REMOVAL_RUNNING)
            leaving = container;
    }
}
