#include "zone-init/rootfs.h"

#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include "lib/file.h"
#include "zone-init/binds.h"
#include "zone-init/cgroup.h"
#include "zone-init/confine.h"
#include "zone-init/devices.h"
#include "zone-init/mounts.h"
#include "zone-init/network-files.h"
#include "zone-init/parcel.h"
#include "zone-init/size.h"
#include "zone-init/userns.h"

/* Linux 6.1 has no header for these. */
#define EXT4_SHUTDOWN _IOR('X', 125, uint32_t)
#define EXT4_SHUTDOWN_WITHOUT_FLUSH 2

/* Scratch space does not outlive the zone, so nothing is done for the sake of surviving a crash. */
#define SCRATCH_OPTIONS "noinit_itable,no_prefetch_block_bitmaps,nobarrier,noauto_da_alloc,discard"

/* redirect_dir lets the image's directories be renamed, xino gives all files one st_dev, and volatile drops
 * every sync. */
#define OVERLAY_OPTIONS \
    "lowerdir=" STAGE_IMAGE ",upperdir=" STAGE_SCRATCH "/upper,workdir=" STAGE_SCRATCH "/work," \
    "index=off,redirect_dir=on,xino=on,metacopy=off,volatile"

enum { ANCHORED_NAMESPACE, ANCHORED_SCRATCH };

/* The parcel says how much was free at the start. */
static int drop_anchor(int anchor, struct err *e)
{
    scoped_fd int namespace = open("/proc/self/ns/mnt", O_RDONLY | O_CLOEXEC);
    scoped_fd int scratch = open(STAGE_SCRATCH, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    const int fds[] = {[ANCHORED_NAMESPACE] = namespace, [ANCHORED_SCRATCH] = scratch};
    struct statfs empty;
    if (namespace < 0 || scratch < 0 || fstatfs(scratch, &empty) < 0 ||
        parcel_send(anchor, &empty, sizeof empty, fds, COUNT_OF(fds)) < 0)
        return err_sys(e, "hold the container's mounts");
    return 0;
}

/* An overlay's root has the owner and mode of its upper directory. */
static int make_layers(struct err *e)
{
    struct stat root;
    if (stat(STAGE_IMAGE, &root) < 0 || mkdir(STAGE_SCRATCH "/work", 0700) < 0 ||
        mkdir(STAGE_SCRATCH "/upper", 0700) < 0 ||
        chown(STAGE_SCRATCH "/upper", root.st_uid, root.st_gid) < 0 ||
        chmod(STAGE_SCRATCH "/upper", root.st_mode & ALLPERMS) < 0)
        return err_sys(e, "prepare the scratch space");
    return 0;
}

/* The written layer needs no mapping: it only ever holds what the namespace's users made. */
static int map_image(struct err *e)
{
    scoped_fd int copy = mount_copy(STAGE_IMAGE, e);
    return copy < 0 || userns_map_mount(copy, e) < 0 ? -1 : mount_attach(copy, STAGE_IMAGE, e);
}

static int mount_root(const struct rootfs *rootfs, bool with_devices, int anchor, struct err *e)
{
    if (partition_mount(rootfs->image, STAGE_IMAGE, "squashfs", MS_RDONLY, NULL, e) < 0 ||
        (userns_exists() && map_image(e) < 0))
        return err_wrap(e, "open the image");
    if (partition_mount(rootfs->scratch, STAGE_SCRATCH, "ext4", 0, SCRATCH_OPTIONS, e) < 0)
        return err_wrap(e, "open the scratch space");
    if (drop_anchor(anchor, e) < 0 || make_layers(e) < 0)
        return -1;
    return mount_virtual("overlay", STAGE_ROOT, with_devices ? 0 : MS_NODEV, OVERLAY_OPTIONS, e);
}

/* Replaces whatever else the image has there. `look` is stat to accept a link to a directory, or lstat. */
static int ensure_directory(const char *path, int (*look)(const char *, struct stat *), struct err *e)
{
    struct stat status;
    if (look(path, &status) == 0 && S_ISDIR(status.st_mode))
        return 0;
    if (mkdir(path, 0755) < 0 && (errno != EEXIST || unlink(path) < 0 || mkdir(path, 0755) < 0))
        return err_sys(e, "make the directory %s", path);
    return 0;
}

static int attach_modules(int modules, struct err *e)
{
    if (ensure_directory("/lib", stat, e) < 0 || ensure_directory("/lib/modules", stat, e) < 0)
        return -1;
    return mount_attach(modules, "/lib/modules", e);
}

static int mount_kernel_views(bool privileged, struct err *e)
{
    unsigned long flags = MS_INERT | (privileged ? 0 : MS_RDONLY);
    if (mount_virtual("sysfs", "/sys", flags, NULL, e) < 0 ||
        mount_virtual("cgroup2", "/sys/fs/cgroup", flags, CGROUP_OPTIONS, e) < 0)
        return -1;
    return mount_virtual("proc", "/proc", MS_INERT, NULL, e);
}

int rootfs_enter(const struct rootfs *rootfs, const StartContainer *container, int anchor, struct err *e)
{
    umask(0);
    bool privileged = container->privileged;
    /* A node in the image or a volume would belong to the user namespace's root, and open the zone's disks.
     */
    bool with_devices = privileged && !userns_exists();
    scoped(binds_free) struct binds binds = {0};
    if (mount_root(rootfs, with_devices, anchor, e) < 0 ||
        cgroups_limit_parent(size_memory_ceiling(), false, e) < 0 ||
        binds_collect(&binds, container, e) < 0 || userns_lend_files(e) < 0)
        return -1;

    scoped_fd int shm = mount_copy(ZONE_SHM, e), modules = -1, zone_devices = -1;
    if (shm < 0 || (rootfs->with_modules && (modules = mount_copy(ZONE_MODULES, e)) < 0))
        return -1;
    if (privileged && (zone_devices = open("/dev", O_PATH | O_CLOEXEC)) < 0)
        return err_sys(e, "open the zone's /dev");
    scoped(device_files_free) struct device_files files = {0};
    const Hedge__V1__Confinement *wishes = privileged ? NULL : container->confinement;
    if (wishes && device_files_find(&files, wishes->device_files, wishes->n_device_files, e) < 0)
        return -1;

    /* From here on the image's links can only lead to its own files. /proc, whose links could lead out
     * through the descriptors above, comes after the last path that the image has a say in, but for the
     * volumes' destinations, which follow no such link. */
    if (mount_change_root(e) < 0 || ensure_directory("/dev", lstat, e) < 0 ||
        ensure_directory("/sys", lstat, e) < 0 || ensure_directory("/proc", lstat, e) < 0 ||
        ensure_directory("/etc", stat, e) < 0 || network_files_write(&binds, e) < 0 ||
        (modules >= 0 && attach_modules(modules, e) < 0) || devices_mount(shm, zone_devices, &files, e) < 0 ||
        mount_kernel_views(privileged, e) < 0)
        return -1;
    return binds_attach(&binds, with_devices, e) < 0 ? -1 : confine_paths(container, e);
}

void rootfs_usage(int anchor, ContainerFigures *figures)
{
    struct statfs empty, now;
    int fds[PARCEL_FDS_MAX];
    if (parcel_peek(anchor, &empty, sizeof empty, fds) == sizeof empty &&
        fstatfs(fds[ANCHORED_SCRATCH], &now) == 0) {
        figures->written_bytes = (empty.f_bfree - MIN(now.f_bfree, empty.f_bfree)) * (uint64_t)now.f_bsize;
        figures->written_files = empty.f_ffree - MIN(now.f_ffree, empty.f_ffree);
    }
    fd_close(&fds[ANCHORED_SCRATCH]);
    fd_close(&fds[ANCHORED_NAMESPACE]);
}

int rootfs_open_written(int anchor)
{
    char byte;
    int fds[PARCEL_FDS_MAX];
    parcel_peek(anchor, &byte, 1, fds);
    int layer = openat(fds[ANCHORED_SCRATCH], "upper", O_PATH | O_DIRECTORY | O_CLOEXEC);
    fd_close(&fds[ANCHORED_SCRATCH]);
    fd_close(&fds[ANCHORED_NAMESPACE]);
    return layer;
}

int rootfs_destroy(const struct rootfs *rootfs, int anchor, struct err *e)
{
    char byte;
    int fds[PARCEL_FDS_MAX];
    if (parcel_receive(anchor, &byte, 1, fds) > 0) {
        /* Otherwise unmounting first writes out all that the container left in the cache. */
        ioctl(fds[ANCHORED_SCRATCH], EXT4_SHUTDOWN, &(uint32_t){EXT4_SHUTDOWN_WITHOUT_FLUSH});
        fd_close(&fds[ANCHORED_SCRATCH]);
        fd_close(&fds[ANCHORED_NAMESPACE]);
    }
    return partition_delete(rootfs->scratch, e) < 0 ? -1 : partition_delete(rootfs->image, e);
}
