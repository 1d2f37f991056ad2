#include "zone-init/container.h"

#include <signal.h>

#include "lib/message.h"
#include "lib/units.h"
#include "zone-init/configure.h"
#include "zone-init/confine.h"
#include "zone-init/enter.h"
#include "zone-init/pause.h"
#include "zone-init/size.h"

struct container_list containers = TAILQ_HEAD_INITIALIZER(containers);
static size_t container_count;
static struct idm *zone_link;

/* So that a start that is repeated late cannot bring a container back. */
static uint32_t recently_removed[256];
static size_t removed_count;

int containers_open(struct idm *link, struct err *e)
{
    zone_link = link;
    return enter_open(e);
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
    if (confine_check(request->confinement, e) < 0)
        return -1;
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

static bool has_own_processes(const struct container *container)
{
    const Confinement *confinement = container->request->confinement;
    return !confinement || confinement->processes == PROCESSES(OWN);
}

/* Returns 0 while it is not there yet, and 1 with a process of the PID namespace to join, or -1 for none. */
static int find_pid_namespace(const struct container *container, int *pidfd, struct err *e)
{
    const Confinement *confinement = container->request->confinement;
    *pidfd = -1;
    if (has_own_processes(container))
        return 1;
    if (confinement->processes == PROCESSES(SHARED))
        return pause_require(pidfd, e);
    uint64_t id;
    const struct container *target = number_parse(confinement->process_target, 1, UINT32_MAX, &id, e) < 0
                                         ? NULL
                                         : container_find((uint32_t)id);
    if (target && target->main.state == PROCESS_STARTING)
        return 0;
    if (!target || target->main.state != PROCESS_RUNNING)
        return err_set(e, ESRCH, "the container whose processes it is to see is not running");
    *pidfd = target->pidfd;
    return 1;
}

/* Leaves the main process unborn if it has to wait. */
static int try_start(struct container *container, struct err *e)
{
    if (!size_has_usual_cpus())
        return 0;
    int pid_namespace, found = find_pid_namespace(container, &pid_namespace, e);
    if (found <= 0)
        return found;
    const StartContainer *request = container->request;
    struct rootfs *rootfs = &container->rootfs;
    rootfs->with_modules = request->privileged && configure_has_modules();
    if (!(rootfs->image = partition_claim(DISK_IMAGES, request->image, e)))
        return err_wrap(e, "open the image");
    if (!(rootfs->scratch = partition_claim(DISK_WRITES, request->scratch, e)))
        return err_wrap(e, "open the scratch space");
    return cgroup_create(&container->cgroup, request, e) < 0 ? -1 : enter_main(container, pid_namespace, e);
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
    if ((!has_own_processes(container) && cgroup_wait_until_empty(container->id, &failure->err) < 0) ||
        rootfs_destroy(&container->rootfs, container->anchor, &failure->err) < 0)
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

/* The kernel kills the rest of a PID namespace with its first process, and lets that one be reaped last. In
 * another's namespace that is left to us. */
static void kill_leftovers(struct container *container)
{
    if (container->leftovers_killed || container->main.state < PROCESS_EXITED || has_own_processes(container))
        return;
    struct err e;
    container->leftovers_killed = cgroup_kill(&container->cgroup, &e) == 0;
}

static void advance_main(struct container *container)
{
    struct process *process = &container->main;
    cgroup_advance(&container->cgroup);
    process_advance(process, &container->cgroup);
    kill_leftovers(container);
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
        if (container->main.state == PROCESS_UNBORN && configure_is_settled() && try_start(container, &e) < 0)
            process_fail(&container->main, &e);
        if (container->removal == REMOVAL_WANTED && !container->main.child.alive)
            begin_removal(container);
        if (container->removal == REMOVAL_RUNNING)
            leaving = container;
    }
}
