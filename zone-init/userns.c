#include "zone-init/userns.h"

#include <linux/nsfs.h>
#include <linux/securebits.h>
#include <linux/sockios.h>
#include <sched.h>
#include <signal.h>
#include <sys/fsuid.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "lib/file.h"
#include "zone-init/child.h"
#include "zone-init/mounts.h"

#define OWNED (CLONE_NEWNET | CLONE_NEWIPC | CLONE_NEWUTS)

/* Empty without the namespace. */
static struct range {
    uint32_t first, count;
} uids, gids;

static int run_founder(const void *context, struct failure *failure)
{
    (void)context, (void)failure;
    return pause();
}

static int write_map(pid_t pid, const char *name, struct range range, struct err *e)
{
    scoped_free char *path = xasprintf("/proc/%d/%s", pid, name);
    scoped_free char *line = xasprintf("0 %u %u", range.first, range.count);
    return file_write_text(AT_FDCWD, path, line, e);
}

static int adopt(pid_t founder, int pidfd, struct range users, struct range groups, struct err *e)
{
    if (write_map(founder, "uid_map", users, e) < 0 || write_map(founder, "gid_map", groups, e) < 0)
        return -1;
    if (setns(pidfd, OWNED) < 0 || chown(ZONE_SHM, users.first, groups.first) < 0)
        return err_sys(e, "join the namespaces that it owns");
    uids = users;
    gids = groups;
    return 0;
}

/* Only a process can found one, and PID 1 could never leave it again. */
int userns_make(const Hedge__V1__UserNamespace *wanted, struct err *e)
{
    static struct child founder;
    if (access("/proc/self/uid_map", F_OK) < 0)
        return err_set(e, ENOTSUP, "the zone's kernel was built without CONFIG_USER_NS");
    if (founder.alive)
        return err_set(e, EBUSY, "an earlier try has not ended");
    scoped_fd int pidfd = -1;
    struct child_plan plan = {.run = run_founder, .new_namespaces = CLONE_NEWUSER | OWNED, .pidfd = &pidfd};
    if (child_spawn(&founder, &plan, e) < 0)
        return -1;
    int result = adopt(founder.pid, pidfd, (struct range){wanted->first_uid, wanted->uid_count},
                       (struct range){wanted->first_gid, wanted->gid_count}, e);
    kill(founder.pid, SIGKILL);
    return result;
}

bool userns_exists(void)
{
    return uids.count > 0;
}

uid_t userns_outer_uid(uid_t uid)
{
    return uid < uids.count ? uids.first + uid : uid;
}

gid_t userns_outer_gid(gid_t gid)
{
    return gid < gids.count ? gids.first + gid : gid;
}

static int check_id(uint32_t id, struct range range, const char *kind, struct err *e)
{
    if (userns_exists() && id >= range.count)
        return err_set(e, EINVAL, "%s %u is outside the user namespace, whose last is %u", kind, id,
                       range.count - 1);
    return 0;
}

int userns_check_user(const struct user *user, struct err *e)
{
    for (size_t i = 0; i < user->group_count; i++)
        if (check_id(user->groups[i], gids, "group", e) < 0)
            return -1;
    return check_id(user->uid, uids, "user", e);
}

/* As the owner of our network namespace, since a child has neither PID 1's descriptors nor always its /proc.
 */
static int open_namespace(struct err *e)
{
    scoped_fd int any = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    scoped_fd int network = any < 0 ? -1 : ioctl(any, SIOCGSKNS);
    int owner = network < 0 ? -1 : ioctl(network, NS_GET_USERNS);
    return owner < 0 ? err_sys(e, "open the user namespace") : owner;
}

int userns_map_mount(int copy, struct err *e)
{
    if (!userns_exists())
        return 0;
    scoped_fd int namespace = open_namespace(e);
    if (namespace < 0)
        return -1;
    /* A shared volume allows it only once its server has answered. */
    if (statx(copy, "", AT_EMPTY_PATH | AT_STATX_FORCE_SYNC, STATX_TYPE, &(struct statx){0}) < 0)
        return err_sys(e, "look at the volume");
    struct mount_attr change = {.attr_set = MOUNT_ATTR_IDMAP, .userns_fd = (unsigned)namespace};
    if (mount_setattr(copy, "", AT_EMPTY_PATH | AT_RECURSIVE, &change, sizeof change) == 0)
        return 0;
    if (errno == EINVAL)
        return err_set(e, ENOTSUP,
                       "a user namespace needs id-mapped mounts, which the zone's kernel lacks for this "
                       "filesystem");
    return err_sys(e, "map its owners into the user namespace");
}

int userns_lend_files(struct err *e)
{
    if (!userns_exists())
        return 0;
    /* Entering the namespace clears this again. */
    if (prctl(PR_SET_SECUREBITS, SECBIT_NO_SETUID_FIXUP, 0, 0, 0) < 0)
        return err_sys(e, "act for the root of the user namespace");
    setfsuid(uids.first);
    setfsgid(gids.first);
    return 0;
}

int userns_enter(int renewed, struct err *e)
{
    if (!userns_exists())
        return 0;
    for (int fd = 0; fd <= STDERR_FILENO; fd++) {
        struct stat status;
        if (fstat(fd, &status) < 0 || (S_ISFIFO(status.st_mode) && fchown(fd, uids.first, gids.first) < 0))
            return err_sys(e, "give the standard streams to the user namespace");
    }
    scoped_fd int namespace = open_namespace(e);
    if (namespace < 0)
        return -1;
    if (setns(namespace, CLONE_NEWUSER) < 0 || setgid(0) < 0 || setuid(0) < 0 || unshare(renewed) < 0)
        return err_sys(e, "enter the user namespace");
    return 0;
}
