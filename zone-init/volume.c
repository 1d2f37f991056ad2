#include "zone-init/volume.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/queue.h>
#include <sys/stat.h>

#include "zone-init/contents.h"
#include "zone-init/disk.h"
#include "zone-init/mounts.h"
#include "zone-init/share.h"
#include "zone-init/volume-device.h"

#define DISK_OPTIONS "noinit_itable,no_prefetch_block_bitmaps,discard"
#define SINGLE_FILE "file"

/* Whether it is mounted is asked of the kernel, since a child may fail or be killed at any point. */
struct volume {
    uint32_t id;
    struct partition *partition; /* of a disk or an image */
    struct share *share;
    Hedge__Share__Pages pages;
    bool taken;
    LIST_ENTRY(volume) next;
};

static LIST_HEAD(, volume) volumes;
static size_t volume_count;
static bool has_mount_points;

static struct volume *find(uint32_t id)
{
    struct volume *volume;
    LIST_FOREACH (volume, &volumes, next)
        if (volume->id == id)
            break;
    return volume;
}

static char *mount_point(uint32_t id)
{
    return xasprintf(ZONE_VOLUMES "/%u", id);
}

static bool is_mounted(const char *path)
{
    struct statx status;
    return statx(AT_FDCWD, path, 0, 0, &status) == 0 && status.stx_attributes & STATX_ATTR_MOUNT_ROOT;
}

bool volume_is_taken(uint32_t id)
{
    const struct volume *volume = find(id);
    return volume && volume->taken;
}

bool volume_is_disk(uint32_t id)
{
    const struct volume *volume = find(id);
    return volume && volume->partition;
}

bool volume_is_tmpfs(uint32_t id)
{
    const struct volume *volume = find(id);
    return !volume || (!volume->partition && !volume->share);
}

static int add(const Volume *wanted, struct err *e)
{
    if (wanted->volume == 0)
        return err_set(e, EINVAL, "volumes are numbered from 1");
    if (volume_count == VOLUMES_MAX)
        return err_set(e, ENOSPC, "a zone holds at most %d volumes", VOLUMES_MAX);
    if (!has_mount_points && mount_virtual("tmpfs", ZONE_VOLUMES, MS_INERT, "mode=700", e) < 0)
        return -1;
    has_mount_points = true;
    struct partition *partition = NULL;
    const Extent *extent = wanted->disk ?: wanted->image;
    if (extent && !(partition = partition_claim(wanted->disk ? DISK_WRITES : DISK_IMAGES, extent, e)))
        return err_wrap(e, "volume %u", wanted->volume);
    struct volume *volume = xcalloc(1, sizeof *volume);
    volume->id = wanted->volume;
    volume->partition = partition;
    LIST_INSERT_HEAD(&volumes, volume, next);
    volume_count++;
    return 0;
}

static void set_taken(const PutVolumes *request, bool taken)
{
    for (size_t i = 0; i < request->n_volumes; i++)
        find(request->volumes[i]->volume)->taken = taken;
}

int volumes_take(const PutVolumes *request, struct err *e)
{
    for (size_t i = 0; i < request->n_volumes; i++) {
        const struct volume *volume = find(request->volumes[i]->volume);
        if (volume && volume->taken)
            return 0;
        if (!volume && add(request->volumes[i], e) < 0)
            return -1;
    }
    set_taken(request, true);
    return 1;
}

void volumes_give_back(const PutVolumes *request)
{
    set_taken(request, false);
}

const Hedge__Share__Pages *volume_put_share(const Volume *wanted, struct err *e)
{
    if (!find(wanted->volume) && add(wanted, e) < 0)
        return NULL;
    struct volume *volume = find(wanted->volume);
    if (volume->share)
        return &volume->pages;
    bool is_file = wanted->share->is_file;
    scoped_free char *path = mount_point(wanted->volume), *file = xasprintf("%s/" SINGLE_FILE, path);
    if ((mkdir(path, 0700) < 0 && errno != EEXIST) ||
        (is_file && mknod(file, S_IFREG, 0) < 0 && errno != EEXIST)) {
        err_record_errno(e, errno, "make %s", path);
        return NULL;
    }
    hedge__share__pages__init(&volume->pages);
    volume->share = share_create(&volume->pages.header_grant, &volume->pages.port, e);
    if (volume->share && share_mount(volume->share, is_file ? file : path, is_file, e) < 0)
        share_destroy(pointer_take(volume->share));
    return volume->share ? &volume->pages : NULL;
}

int volume_open(uint32_t id, struct err *e)
{
    scoped_free char *path = mount_point(id);
    const struct volume *volume = find(id);
    bool is_shared = volume && volume->share;
    if (!is_shared && !is_mounted(path))
        return err_set(e, ENOENT, "the zone has no volume %u", id);
    int root = open(path, (is_shared ? O_PATH : O_RDONLY) | O_DIRECTORY | O_CLOEXEC);
    return root < 0 ? err_sys(e, "open volume %u", id) : root;
}

static int prepare_root(const Volume *wanted, struct err *e)
{
    scoped_fd int root = volume_open(wanted->volume, e);
    if (root < 0)
        return -1;
    if (wanted->disk)
        unlinkat(root, "lost+found", AT_REMOVEDIR);
    return contents_set_attributes(root, wanted->root, e);
}

static int ensure_mounted(const Volume *wanted, struct err *e)
{
    scoped_free char *path = mount_point(wanted->volume);
    if (is_mounted(path))
        return 0;
    if (mkdir(path, 0700) < 0 && errno != EEXIST)
        return err_sys(e, "make %s", path);
    const struct partition *partition = find(wanted->volume)->partition;
    if (wanted->image)
        return partition_mount(partition, path, "squashfs", MS_RDONLY | MS_NODEV, NULL, e);
    scoped_free char *options =
        wanted->size ? xasprintf("mode=755,size=%" PRIu64, wanted->size) : xstrdup("mode=755");
    if ((partition ? partition_mount(partition, path, "ext4", MS_NODEV, DISK_OPTIONS, e)
                   : mount_virtual("tmpfs", path, wanted->device ? MS_NOSUID : MS_NODEV, options, e)) < 0)
        return -1;
    int result = prepare_root(wanted, e);
    if (result < 0)
        umount2(path, MNT_DETACH);
    return result;
}

static int put(const Volume *wanted, struct err *e)
{
    scoped_fd int root = ensure_mounted(wanted, e) < 0 ? -1 : volume_open(wanted->volume, e);
    if (root < 0 || wanted->image)
        return root < 0 ? -1 : 0;
    if (!wanted->device)
        return contents_put(root, wanted, e);
    scoped_free char *node = xasprintf(ZONE_VOLUMES "/%u/" SINGLE_FILE, wanted->volume);
    return volume_device_make(wanted->device, node, e);
}

int volumes_put(const PutVolumes *request, struct err *e)
{
    umask(0);
    for (size_t i = 0; i < request->n_volumes; i++)
        if (put(request->volumes[i], e) < 0)
            return err_wrap(e, "volume %u", request->volumes[i]->volume);
    return 0;
}

int volume_drop_disk(uint32_t id, struct err *e)
{
    scoped_fd int root = volume_open(id, e);
    if (root < 0)
        return e->code == ENOENT ? 0 : -1;
    scoped_free char *path = mount_point(id);
    if (syncfs(root) < 0 || umount2(path, MNT_DETACH) < 0)
        return err_sys(e, "write volume %u to its disk", id);
    return 0;
}

int volume_drop(uint32_t id, struct err *e)
{
    struct volume *volume = find(id);
    if (!volume)
        return 0;
    scoped_free char *path = mount_point(id);
    scoped_free char *file = xasprintf("%s/" SINGLE_FILE, path);
    /* First, so that nothing below waits for its server. */
    share_destroy(pointer_take(volume->share));
    if (umount2(path, MNT_DETACH) < 0) {
        if (errno != EINVAL && errno != ENOENT)
            return err_sys(e, "unmount volume %u", id);
        umount2(file, MNT_DETACH);
        unlink(file);
    }
    rmdir(path);
    LIST_REMOVE(volume, next);
    volume_count--;
    free(volume);
    return 0;
}
