#include "network/names/launch.h"

#include <poll.h>
#include <signal.h>
#include <sys/pidfd.h>
#include <sys/stat.h>

#include "lib/file.h"
#include "lib/service.h"
#include "lib/spawn.h"
#include "network/filter/maps.h"
#include "network/filter/record.h"
#include "network/namespace.h"

enum { WAIT_MS = 60000 };

int names_open_reports(const struct settings *settings, struct err *e)
{
    scoped_free char *path = xasprintf("%s/" NAMES_REPORTS, settings->runtime_directory);
    /* Each holds both ends, so neither minds the other's absence. */
    int fd = mkfifo(path, 0600) < 0 && errno != EEXIST ? -1 : open(path, O_RDWR | O_NONBLOCK | O_CLOEXEC);
    return fd < 0 ? err_sys(e, "open %s", path) : fd;
}

/* A name filter locks the byte at its zone's index. */
static int open_locks(const struct settings *settings, struct err *e)
{
    scoped_free char *path = xasprintf("%s/zone-names.lock", settings->runtime_directory);
    int fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    return fd < 0 ? err_sys(e, "open %s", path) : fd;
}

static pid_t find_holder(const struct settings *settings, const Hedge__Net__Filter *filter)
{
    struct err ignored;
    scoped_fd int locks = open_locks(settings, &ignored);
    struct flock byte = {.l_type = F_WRLCK, .l_start = filter->index, .l_len = 1};
    return fcntl(locks, F_GETLK, &byte) == 0 && byte.l_type != F_UNLCK ? byte.l_pid : 0;
}

bool names_are_running(const struct settings *settings, const Hedge__Net__Filter *filter)
{
    return find_holder(settings, filter) > 0;
}

int names_stop(const struct settings *settings, const Hedge__Net__Filter *filter, struct err *e)
{
    pid_t pid = find_holder(settings, filter);
    scoped_fd int process = pid > 0 ? pidfd_open(pid, 0) : -1;
    if (process < 0 || find_holder(settings, filter) != pid)
        return 0;
    pidfd_send_signal(process, SIGTERM, NULL, 0);
    if (poll(&(struct pollfd){process, POLLIN, 0}, 1, WAIT_MS) != 1)
        return err_set(e, ETIMEDOUT, "the name filter, process %d, does not end", pid);
    return 0;
}

static int open_learnt(const struct settings *settings, uint32_t index, struct err *e)
{
    scoped_fd int map = maps_open_of_zone(settings, "learnt", index, e);
    if (map >= 0 || e->code != ENOENT)
        return fd_take(&map);
    map = maps_make(BPF_MAP_TYPE_HASH, "learnt", sizeof(struct address), sizeof(struct learnt),
                    LEARNT_ADDRESSES_MAX, e);
    return map < 0 || maps_put(settings, "learnt", index, &map, e) < 0 ? -1 : fd_take(&map);
}

int names_start(const struct settings *settings, const Hedge__Net__Filter *filter, struct err *e)
{
    scoped_fd int learnt = open_learnt(settings, filter->index, e);
    scoped_fd int reports = learnt < 0 ? -1 : names_open_reports(settings, e);
    scoped_fd int locks = reports < 0 ? -1 : open_locks(settings, e);
    scoped_free char *program = service_installed_path(NAMES_PROGRAM),
                     *record = filter_record_path(settings, filter->zone),
                     *user = xasprintf("%ju", (uintmax_t)settings->zones.first_uid);
    scoped(namespace_leave) int previous = locks < 0 ? -1 : namespace_enter(filter->zone, e);
    int ends[2];
    if (previous < 0 || (pipe2(ends, O_CLOEXEC) < 0 && err_sys(e, "make a pipe")))
        return -1;
    scoped_fd int ready = ends[0], theirs = ends[1];
    int fds[NAMES_FD_END - NAMES_FD_LEARNT] = {learnt, reports, locks, theirs};
    struct helper_launch launch = {program,
                                   (char *[]){program, record, user, NULL},
                                   environ,
                                   fds,
                                   .fd_count = COUNT_OF(fds),
                                   .first_fd = NAMES_FD_LEARNT};
    if (spawn_helper(&launch, e) < 0)
        return -1;
    fd_close(&theirs);
    poll(&(struct pollfd){ready, POLLIN, 0}, 1, WAIT_MS);
    return names_are_running(settings, filter)
               ? 0
               : err_set(e, EIO, "the name filter did not start; see zone-net's log");
}
