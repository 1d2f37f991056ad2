/* systemd's ProtectSystem= would hide the zones' network namespaces from a CNI's own daemon, since it lets no
 * mount out. */
#include "network/view.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/mount.h>

#include "lib/file.h"
#include "network/namespace.h"

static const char *const protected_paths[] = {"/usr",  "/etc",  "/boot", "/efi",
                                              "/home", "/root", "/sys",  "/proc/sys"};

static int copy_mounts(const char *path)
{
    return open_tree(AT_FDCWD, path, OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_RECURSIVE);
}

static bool place_mounts(int copy, const char *path)
{
    return move_mount(copy, "", AT_FDCWD, path, MOVE_MOUNT_F_EMPTY_PATH | MOVE_MOUNT_T_SYMLINKS) == 0;
}

static int cover(const char *path, bool is_writable, struct err *e)
{
    struct mount_attr change = {0};
    *(is_writable ? &change.attr_clr : &change.attr_set) = MOUNT_ATTR_RDONLY;
    scoped_fd int copy = copy_mounts(path);
    if (copy < 0 && errno == ENOENT)
        return 0;
    if (copy < 0 || mount_setattr(copy, "", AT_EMPTY_PATH | AT_RECURSIVE, &change, sizeof change) < 0 ||
        !place_mounts(copy, path))
        return err_sys(e, "make %s %s", path, is_writable ? "writable" : "read-only");
    return 0;
}

int view_protect_system(const struct settings *settings, struct err *e)
{
    /* A copy that is made first stays a peer of the node's mount. */
    scoped_fd int namespaces = copy_mounts(NAMESPACES);
    if (namespaces < 0 || unshare(CLONE_NEWNS) < 0 || mount("", "/", "none", MS_SLAVE | MS_REC, NULL) < 0 ||
        umount2(NAMESPACES, MNT_DETACH) < 0 || !place_mounts(namespaces, NAMESPACES))
        return err_sys(e, "take a view of its own of the node's files");
    for (size_t i = 0; i < COUNT_OF(protected_paths); i++)
        if (cover(protected_paths[i], false, e) < 0)
            return -1;
    /* Plugins set up links, and some pin eBPF maps. A storage driver's disks get a timer. */
    const char *own_paths[] = {"/proc/sys/net", "/sys/fs/bpf", "/sys/devices/virtual/block",
                               settings->state_directory};
    for (size_t i = 0; i < COUNT_OF(own_paths); i++)
        if (faccessat(AT_FDCWD, own_paths[i], W_OK, 0) < 0 && cover(own_paths[i], true, e) < 0)
            return -1;
    return 0;
}
