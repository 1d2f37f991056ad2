#include "zone-init/mounts.h"

#include <fcntl.h>
#include <sys/syscall.h>

int mount_virtual(const char *type, const char *target, unsigned long flags, const char *options,
                  struct err *e)
{
    return mount(type, target, type, flags, options) < 0 ? err_sys(e, "mount %s on %s", type, target) : 0;
}

int mount_bind(const char *source, const char *target, struct err *e)
{
    return mount(source, target, NULL, MS_BIND, NULL) < 0 ? err_sys(e, "bind %s to %s", source, target) : 0;
}

int mount_set_flags(const char *target, unsigned long flags, struct err *e)
{
    if (mount(NULL, target, NULL, MS_REMOUNT | MS_BIND | flags, NULL) < 0)
        return err_sys(e, "restrict the mount on %s", target);
    return 0;
}

int mount_make_read_only(const char *target, struct err *e)
{
    struct mount_attr change = {.attr_set = MOUNT_ATTR_RDONLY};
    if (mount_setattr(AT_FDCWD, target, 0, &change, sizeof change) < 0)
        return err_sys(e, "make %s read-only", target);
    return 0;
}

int mount_copy(const char *source, struct err *e)
{
    int copy = open_tree(AT_FDCWD, source, OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_RECURSIVE);
    return copy < 0 ? err_sys(e, "copy the mount of %s", source) : copy;
}

int mount_attach(int copy, const char *target, struct err *e)
{
    if (move_mount(copy, "", AT_FDCWD, target, MOVE_MOUNT_F_EMPTY_PATH | MOVE_MOUNT_T_SYMLINKS) < 0)
        return err_sys(e, "mount %s", target);
    return 0;
}

int mount_change_root(struct err *e)
{
    if (chdir(STAGE_ROOT) < 0 || syscall(SYS_pivot_root, ".", ".") < 0 || umount2(".", MNT_DETACH) < 0)
        return err_sys(e, "change to the container's root");
    return 0;
}
