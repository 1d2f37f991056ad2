#include "daemon/share/view.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "daemon/share/view-source.h"

/* A copy of the mounts at the source. They cannot be swapped for others after the policy has seen them. */
static int copy_mounts(const Hedge__Share__Order *order, int source, struct err *e)
{
    scoped_fd int copy =
        open_tree(source, "", OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_EMPTY_PATH | AT_RECURSIVE);
    struct mount_attr top = {.attr_set = order->read_only ? MOUNT_ATTR_RDONLY : 0};
    struct mount_attr all = {.attr_set = MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV | MOUNT_ATTR_NOSYMFOLLOW |
                                         (order->only_top_read_only ? 0 : top.attr_set),
                             .propagation = order->follows_mounts ? MS_SLAVE : MS_PRIVATE};
    if (copy < 0 || mount_setattr(copy, "", AT_EMPTY_PATH | AT_RECURSIVE, &all, sizeof all) < 0 ||
        mount_setattr(copy, "", AT_EMPTY_PATH, &top, sizeof top) < 0)
        return err_sys(e, "copy its mounts");
    return fd_take(&copy);
}

static int make_empty_root(bool is_file, struct err *e)
{
    scoped_fd int context = fsopen("tmpfs", FSOPEN_CLOEXEC);
    if (context < 0 || fsconfig(context, FSCONFIG_SET_STRING, "mode", "755", 0) < 0 ||
        fsconfig(context, FSCONFIG_CMD_CREATE, NULL, NULL, 0) < 0)
        return err_sys(e, "make a tmpfs");
    scoped_fd int root = fsmount(context, FSMOUNT_CLOEXEC, MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV);
    const char *name = &VIEW_PATH[1];
    struct mount_attr sealed = {.attr_set = MOUNT_ATTR_RDONLY};
    if (root < 0 || (is_file ? mknodat(root, name, S_IFREG, 0) : mkdirat(root, name, 0)) < 0 ||
        mount_setattr(root, "", AT_EMPTY_PATH, &sealed, sizeof sealed) < 0)
        return err_sys(e, "make an empty root");
    return fd_take(&root);
}

/* The node's other mounts are let go of at once, so that none is kept busy. */
static int leave_node(int root, struct err *e)
{
    if (unshare(CLONE_NEWNS) < 0 || mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) < 0 ||
        move_mount(root, "", AT_FDCWD, "/", MOVE_MOUNT_F_EMPTY_PATH) < 0 || fchdir(root) < 0 ||
        syscall(SYS_pivot_root, ".", ".") < 0 || umount2(".", MNT_DETACH) < 0 || chdir("/") < 0)
        return err_sys(e, "leave the node's mounts");
    return 0;
}

int view_enter(const Hedge__Share__Order *order, Hedge__Share__Opened *opened, struct err *e)
{
    scoped_fd int source = view_source_open(order, opened, e);
    if (source < 0)
        return -1;
    bool is_file = opened->kind == OPENED_KIND(FILE);
    if (!is_file && opened->kind != OPENED_KIND(DIRECTORY))
        return 0;
    scoped_fd int copy = copy_mounts(order, source, e);
    scoped_fd int root = copy < 0 ? -1 : make_empty_root(is_file, e);
    if (root < 0 || leave_node(root, e) < 0)
        return -1;
    if (move_mount(copy, "", AT_FDCWD, VIEW_PATH, MOVE_MOUNT_F_EMPTY_PATH) < 0)
        return err_sys(e, "attach its mounts");
    return 0;
}
