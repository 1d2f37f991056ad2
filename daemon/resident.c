#include "daemon/resident.h"

#include <dirent.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <string.h>
#include <sys/pidfd.h>
#include <sys/wait.h>

#include "lib/file.h"
#include "lib/log.h"

enum { DEATH_TIMEOUT_MS = 30000 };

static int empty_out(const char *path, struct err *e)
{
    scoped_fd int cgroup = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (cgroup < 0)
        return errno == ENOENT ? 0 : err_sys(e, "open %s", path);
    scoped_fd int events = openat(cgroup, "cgroup.events", O_RDONLY | O_CLOEXEC);
    if (file_write_text(cgroup, "cgroup.kill", "1", e) < 0)
        return err_wrap(e, "%s", path);
    do {
        char text[128] = "";
        if (pread(events, text, sizeof text - 1, 0) < 0)
            return err_sys(e, "read %s/cgroup.events", path);
        if (strstr(text, "populated 0"))
            return 0;
    } while (poll(&(struct pollfd){.fd = events, .events = POLLPRI}, 1, DEATH_TIMEOUT_MS) > 0);
    return err_set(e, ETIMEDOUT, "a process in %s outlived SIGKILL: is a filesystem hung?", path);
}

static int spawn(const struct resident *resident, pid_t *pid, struct err *e)
{
    /* zoned's own first descriptors stay open, so none of these has a number that another is given. */
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    for (int i = 0; i < resident->fd_count; i++)
        posix_spawn_file_actions_adddup2(&actions, resident->fds[i], RESIDENT_FIRST_FD + i);
    posix_spawn_file_actions_addclosefrom_np(&actions, RESIDENT_FIRST_FD + resident->fd_count);
    sigset_t no_signals;
    sigemptyset(&no_signals);
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &no_signals);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGMASK);
    char *environment[] = {getenv("JOURNAL_STREAM") ? "JOURNAL_STREAM=1" : NULL, NULL};
    int result = posix_spawn(pid, resident->path, &actions, &attributes, resident->argv, environment);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    return result == 0 ? 0 : err_code(e, result, "run %s", resident->path);
}

int resident_start(const struct resident *resident, pid_t *pid, struct err *e)
{
    scoped_free char *cgroup = xasprintf(RESIDENT_GROUPS "%s", resident->group);
    scoped_free char *members = xasprintf("%s/cgroup.procs", cgroup);
    if (empty_out(cgroup, e) < 0 || dir_make(cgroup, 0755, e) < 0 || spawn(resident, pid, e) < 0)
        return -1;
    scoped_free char *number = xasprintf("%d", *pid);
    /* One that has exited already shows as a lost connection. */
    if (file_write_text(AT_FDCWD, members, number, e) == 0 || e->code == ESRCH)
        return 0;
    kill(*pid, SIGKILL);
    waitpid(*pid, NULL, 0);
    return -1;
}

static int on_exited(sd_event_source *source, const siginfo_t *info, void *role)
{
    if (info->si_code != CLD_EXITED && info->si_status != SIGKILL)
        log_error("%s %d was ended by SIG%s", (char *)role, info->si_pid, sigabbrev_np(info->si_status));
    sd_event_source_unref(source);
    return 0;
}

void resident_reap(sd_event *loop, pid_t pid, const char *role)
{
    sd_event_source *reaper = NULL;
    sd_event_add_child(loop, &reaper, pid, WEXITED, on_exited, (void *)role);
}

pid_t resident_pid(const char *group, struct err *e)
{
    scoped_free char *path = xasprintf(RESIDENT_GROUPS "%s/cgroup.procs", group);
    scoped_free char *members = file_read(AT_FDCWD, path, 4 * KIB, NULL, e);
    if (!members)
        return -1;
    return (pid_t)strtol(members, NULL, 10) ?: err_set(e, ESRCH, "it has ended");
}

int resident_find(const char *group, struct err *e)
{
    pid_t pid = resident_pid(group, e);
    if (pid < 0)
        return -1;
    scoped_fd int pidfd = pidfd_open(pid, 0);
    if (pidfd < 0)
        return err_sys(e, "open a pidfd");
    /* The id may have passed to another process meanwhile. */
    return resident_pid(group, e) == pid ? fd_take(&pidfd) : err_set(e, ESRCH, "it has ended");
}

int residents_end(const char *group, struct err *e)
{
    scoped_free char *cgroup = xasprintf(RESIDENT_GROUPS "%s", group);
    if (empty_out(cgroup, e) < 0)
        return -1;
    if (rmdir(cgroup) == 0 || errno == ENOENT)
        return 0;
    DIR *below = opendir(cgroup);
    for (const struct dirent *entry; below && (entry = readdir(below));)
        if (entry->d_type == DT_DIR && entry->d_name[0] != '.')
            unlinkat(dirfd(below), entry->d_name, AT_REMOVEDIR);
    if (below)
        closedir(below);
    return rmdir(cgroup) < 0 ? err_sys(e, "remove %s", cgroup) : 0;
}
