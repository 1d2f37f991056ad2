#include "daemon/warden-process.h"

#include <inttypes.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>

#include "daemon/warden/launch.h"
#include "lib/file.h"

#define WARDENS_CGROUP "/sys/fs/cgroup/hedge"

enum { DEATH_TIMEOUT_MS = 30000 };

struct number_text {
    char text[24];
};

static struct number_text number_text(uint64_t number)
{
    struct number_text result;
    snprintf(result.text, sizeof result.text, "%" PRIu64, number);
    return result;
}

static int cgroup_empty_out(const char *path, struct err *e)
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
    return err_set(e, ETIMEDOUT, "the zone's warden outlived SIGKILL");
}

static int spawn(const struct zone *zone, pid_t *pid, struct err *e)
{
    struct number_text domain = number_text(zone->info->domain), port = number_text(zone->console_port),
                       uid = number_text(zone->uid),
                       log_size = number_text(zone->zoned->settings.zones.log_size);
    char *argv[] = {WARDEN_PROGRAM, WARDEN_OPTION_ZONE,     zone->info->id, WARDEN_OPTION_DOMAIN,
                    domain.text,    WARDEN_OPTION_UID,      uid.text,       WARDEN_OPTION_CONSOLE_PORT,
                    port.text,      WARDEN_OPTION_LOG_SIZE, log_size.text,  NULL};
    /* zoned's own first descriptors stay open, so neither of these has a number that the other is given. */
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, zone->warden.listener, WARDEN_LISTEN_FD);
    posix_spawn_file_actions_adddup2(&actions, zone->log_directory, WARDEN_LOG_DIR_FD);
    posix_spawn_file_actions_addclosefrom_np(&actions, WARDEN_LOG_DIR_FD + 1);
    sigset_t no_signals;
    sigemptyset(&no_signals);
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &no_signals);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGMASK);
    char *environment[] = {getenv("JOURNAL_STREAM") ? "JOURNAL_STREAM=1" : NULL, NULL};
    int result = posix_spawn(pid, zone->zoned->warden_path, &actions, &attributes, argv, environment);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    return result == 0 ? 0 : err_code(e, result, "run %s", zone->zoned->warden_path);
}

int warden_process_start(const struct zone *zone, struct job *job, struct err *e)
{
    scoped_free char *cgroup = xasprintf(WARDENS_CGROUP "/%s", zone->info->id);
    scoped_free char *members = xasprintf("%s/cgroup.procs", cgroup);
    if (cgroup_empty_out(cgroup, e) < 0 || dir_make(cgroup, 0755, e) < 0 ||
        spawn(zone, &job->warden_pid, e) < 0)
        return -1;
    /* One that has exited already shows as a lost connection. */
    if (file_write_text(AT_FDCWD, members, number_text((uint64_t)job->warden_pid).text, e) == 0 ||
        e->code == ESRCH)
        return 0;
    kill(job->warden_pid, SIGKILL);
    waitpid(job->warden_pid, NULL, 0);
    return -1;
}

int warden_process_end(const struct zone *zone, struct err *e)
{
    scoped_free char *cgroup = xasprintf(WARDENS_CGROUP "/%s", zone->info->id);
    if (cgroup_empty_out(cgroup, e) < 0)
        return -1;
    return rmdir(cgroup) < 0 && errno != ENOENT ? err_sys(e, "remove %s", cgroup) : 0;
}
