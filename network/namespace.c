#include "network/namespace.h"

#include <sched.h>
#include <stdio.h>
#include <sys/mount.h>
#include <sys/vfs.h>

#include "lib/file.h"
#include "lib/netlink.h"

#include <linux/if.h>
#include <linux/magic.h>

#define OWN_NAMESPACE "/proc/self/ns/net"

static bool share_mount(void)
{
    return mount("", NAMESPACES, "none", MS_SHARED | MS_REC, NULL) == 0;
}

int namespaces_prepare(struct err *e)
{
    if (dir_make(NAMESPACES, 0755, e) < 0)
        return -1;
    if (share_mount() ||
        (mount(NAMESPACES, NAMESPACES, "none", MS_BIND | MS_REC, NULL) == 0 && share_mount()))
        return 0;
    return err_sys(e, "share " NAMESPACES);
}

struct namespace_path namespace_path(const char *zone)
{
    struct namespace_path path;
    snprintf(path.text, sizeof path.text, NAMESPACES "/hedge-%s", zone);
    return path;
}

bool namespace_exists(const char *zone)
{
    /* The file alone is what a process leaves if it is killed while it makes or removes one. */
    struct statfs filesystem;
    return statfs(namespace_path(zone).text, &filesystem) == 0 && filesystem.f_type == NSFS_MAGIC;
}

void namespace_leave(int *previous)
{
    if (*previous >= 0 && setns(*previous, CLONE_NEWNET) < 0)
        abort();
    fd_close(previous);
}

int namespace_enter(const char *zone, struct err *e)
{
    scoped_fd int previous = open(OWN_NAMESPACE, O_RDONLY | O_CLOEXEC);
    scoped_fd int target = open(namespace_path(zone).text, O_RDONLY | O_CLOEXEC);
    if (previous < 0 || target < 0 || setns(target, CLONE_NEWNET) < 0)
        return err_sys(e, "enter %s", namespace_path(zone).text);
    return fd_take(&previous);
}

int namespace_make(const char *zone, struct err *e)
{
    struct namespace_path path = namespace_path(zone);
    scoped(namespace_leave) int previous = open(OWN_NAMESPACE, O_RDONLY | O_CLOEXEC);
    scoped_fd int pin = open(path.text, O_RDONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0444);
    if (previous < 0 || pin < 0 || unshare(CLONE_NEWNET) < 0 ||
        mount(OWN_NAMESPACE, path.text, "none", MS_BIND, NULL) < 0)
        return err_sys(e, "make the network namespace %s", path.text);
    struct netlink_request loopback;
    netlink_begin_link(&loopback, LOOPBACK_INDEX, IFF_UP);
    scoped_fd int fd = netlink_open(e);
    return fd < 0 || netlink_change(fd, &loopback.header, 0, e) < 0 ? err_wrap(e, "bring up loopback") : 0;
}

int namespace_remove(const char *zone, struct err *e)
{
    struct namespace_path path = namespace_path(zone);
    while (umount2(path.text, MNT_DETACH | UMOUNT_NOFOLLOW) == 0)
        continue;
    return unlink(path.text) < 0 && errno != ENOENT ? err_sys(e, "remove %s", path.text) : 0;
}
