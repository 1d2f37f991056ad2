#include "daemon/share/submounts.h"

#include <linux/magic.h>
#include <sys/vfs.h>

/* linux/magic.h lacks these. */
enum {
    CONFIGFS_MAGIC = 0x62656570,
    FUSECTL_MAGIC = 0x65735543,
    MQUEUE_MAGIC = 0x19800202,
    NFSD_MAGIC = 0x6e667364
};

static const unsigned long interfaces[] = {
    PROC_SUPER_MAGIC,     SYSFS_MAGIC,      CGROUP_SUPER_MAGIC, CGROUP2_SUPER_MAGIC, DEBUGFS_MAGIC,
    TRACEFS_MAGIC,        SECURITYFS_MAGIC, SELINUX_MAGIC,      BPF_FS_MAGIC,        EFIVARFS_MAGIC,
    PSTOREFS_MAGIC,       BINFMTFS_MAGIC,   DEVPTS_SUPER_MAGIC, NSFS_MAGIC,          XENFS_SUPER_MAGIC,
    RDTGROUP_SUPER_MAGIC, CONFIGFS_MAGIC,   FUSECTL_MAGIC,      MQUEUE_MAGIC,        NFSD_MAGIC,
};

bool submount_may_be_served(struct place place, const struct statx *status)
{
    scoped_fd int fd = openat(place.directory, place.name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    struct statx opened;
    struct statfs filesystem;
    if (fd < 0 || place_status((struct place){fd, ""}, &opened) < 0 ||
        opened.stx_mnt_id != status->stx_mnt_id || fstatfs(fd, &filesystem) < 0)
        return false;
    for (size_t i = 0; i < COUNT_OF(interfaces); i++)
        if ((unsigned long)filesystem.f_type == interfaces[i])
            return false;
    return true;
}
