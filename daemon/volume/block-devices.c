#include "daemon/volume/block-devices.h"

#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <xxhash.h>

#include "daemon/volume/server.h"
#include "daemon/volume/volumes.h"
#include "lib/file.h"
#include "lib/message.h"
#include "lib/text.h"

#include <linux/fs.h>

/* Partition tables and the superblocks of the usual filesystems lie within this. */
#define HEAD_SIZE MIB

enum { DIRECT_ALIGNMENT = 4096 };

typedef Hedge__V1__BlockDevice Device;
typedef Hedge__V1__BlockDevices Devices;

static Devices *devices_new(void)
{
    return message_copy(&(Devices)HEDGE__V1__BLOCK_DEVICES__INIT);
}

static void append(Devices *devices, const Device *device)
{
    devices->items = xreallocarray(devices->items, devices->n_items + 1, sizeof(void *));
    devices->items[devices->n_items++] = message_copy(device);
}

Devices *block_devices_suspect(const struct zone *zone)
{
    Devices *suspects = devices_new();
    Device device = HEDGE__V1__BLOCK_DEVICE__INIT;
    const struct volume *volume = NULL;
    TAILQ_FOREACH (volume, &zone->volumes, siblings)
        if ((device.volume = volume->info)->kind == VOLUME_KIND(DEVICE))
            append(suspects, &device);
    return suspects;
}

static const struct zone *find_user(const struct zoned *zoned, const char *source)
{
    const struct zone *zone = NULL;
    const struct volume *volume = NULL;
    TAILQ_FOREACH (zone, &zoned->zones, siblings)
        TAILQ_FOREACH (volume, &zone->volumes, siblings)
            if (text_equal(volume->info->source, source))
                return zone;
    return NULL;
}

int block_devices_check_free(const struct zoned *zoned, const Devices *saved, struct err *e)
{
    for (size_t i = 0; saved && i < saved->n_items; i++) {
        const Device *device = saved->items[i];
        const struct zone *user =
            device->volume && device->is_writable ? find_user(zoned, device->volume->source) : NULL;
        if (user)
            return err_set(e, EBUSY, "it writes to the block device %.300s, which zone %s has",
                           device->volume->source, user->info->name);
    }
    return 0;
}

/* Flushing is for the node's own cache, which another node does not see. */
static int hash_head(int fd, Device *device)
{
    scoped_free uint8_t *head = aligned_alloc(DIRECT_ALIGNMENT, HEAD_SIZE);
    ssize_t count = head && fsync(fd) == 0 ? pread(fd, head, HEAD_SIZE, 0) : -1;
    device->head_hash = count < 0 ? 0 : XXH64(head, (size_t)count, 0);
    return count < 0 ? -1 : 0;
}

static int examine(Device *device, bool reads_head, struct err *e)
{
    struct stat status;
    scoped_fd int fd = open(device->volume->source, O_RDONLY | O_DIRECT | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0 || fstat(fd, &status) < 0 || ioctl(fd, BLKGETSIZE64, &device->size_bytes) < 0 ||
        ioctl(fd, BLKGETDISKSEQ, &device->sequence) < 0 || (reads_head && hash_head(fd, device) < 0))
        return err_sys(e, "examine the block device %.300s", device->volume->source);
    device->number = status.st_rdev;
    return 0;
}

/* Gives each of the domain's disks the volumes that lead to it. */
static int match(Devices *disks, const Hedge__V1__Volume *volume, struct err *e)
{
    struct stat status;
    if (stat(volume->source, &status) < 0)
        return err_sys(e, "examine the device %.300s", volume->source);
    bool is_known = !S_ISBLK(status.st_mode);
    for (size_t i = 0; S_ISBLK(status.st_mode) && i < disks->n_items; i++) {
        Device *disk = disks->items[i];
        if (disk->number != status.st_rdev || (disk->is_writable && volume->access != VOLUME_ACCESS(WRITE)))
            continue;
        is_known = true;
        disk->volume = disk->volume ?: message_copy(volume);
    }
    return is_known ? 0
                    : err_set(e, ESTALE, "%.300s is no longer the block device that the zone was given",
                              volume->source);
}

Devices *block_devices_describe(struct xen *xen, uint32_t domain, const Devices *suspects, bool is_suspended,
                                struct err *e)
{
    scoped_message Devices *devices = devices_new();
    for (struct xen_disk disk = {.index = XEN_FIRST_ADDED_DISK}; xen_look_up_disk(xen, domain, &disk);
         disk.index++) {
        Device device = HEDGE__V1__BLOCK_DEVICE__INIT;
        device.number = disk.device, device.is_writable = disk.writable;
        append(devices, &device);
    }
    if (!devices->n_items)
        return pointer_take(devices);
    /* The zone asks again for a write that is still under way, which must not land after its later ones. */
    if (is_suspended && xen_await_idle_disks(xen, domain, e) < 0)
        return NULL;
    for (size_t i = 0; i < suspects->n_items; i++)
        if (match(devices, suspects->items[i]->volume, e) < 0)
            return NULL;
    for (size_t i = 0; i < devices->n_items; i++)
        if (devices->items[i]->volume && examine(devices->items[i], is_suspended, e) < 0)
            return NULL;
    return pointer_take(devices);
}

/* A device that has grown is as good as it was. */
static int check_likeness(const Device *saved, const Device *found, bool compares_heads, struct err *e)
{
    if (found->size_bytes < saved->size_bytes)
        return err_set(e, ESTALE, "the block device %.300s is smaller than the zone knows it",
                       saved->volume->source);
    if (compares_heads && found->head_hash != saved->head_hash)
        return err_set(e, ESTALE, "the block device %.300s does not hold what the zone left on it",
                       saved->volume->source);
    return 0;
}

int block_devices_check_contents(const Devices *saved, struct err *e)
{
    for (size_t i = 0; saved && i < saved->n_items; i++) {
        Device found = *saved->items[i];
        if (found.volume &&
            (examine(&found, true, e) < 0 || check_likeness(saved->items[i], &found, true, e) < 0))
            return -1;
    }
    return 0;
}

/* The policy may have changed, or be another node's. One that is on its way here is still being written. */
static int find_again(const struct zone *zone, const Device *saved, struct xen_disk *disk, struct err *e)
{
    const Hedge__V1__Sleep *sleep = zone->info->sleep;
    const char *source = saved->volume->source;
    scoped_message Hedge__Share__Opened *opened = server_open_device(zone, saved->volume, e);
    if (!opened)
        return err_wrap(e, "the block device %.300s", source);
    if (opened->kind != HEDGE__SHARE__OPENED__KIND__BLOCK_DEVICE)
        return err_set(e, ENOTBLK, "%.300s is no block device", source);
    if (saved->is_writable && opened->is_read_only)
        return err_set(e, EROFS, "the block device %.300s is read-only, and the zone writes to it", source);
    Device found = *saved;
    /* Partitions have their disk's sequence number, also after they have been made anew. */
    bool compares_heads = sleep->is_restored ? !sleep->is_moving : saved->is_writable;
    if (examine(&found, compares_heads, e) < 0)
        return -1;
    disk->device = makedev(opened->major, opened->minor), disk->writable = saved->is_writable;
    if (found.number != disk->device ||
        (!sleep->is_restored && (found.number != saved->number || found.sequence != saved->sequence)))
        return err_set(e, ESTALE, "%.300s is no longer the block device that the zone was given", source);
    return check_likeness(saved, &found, compares_heads, e);
}

int block_devices_offer(const struct zone *zone, uint32_t domain, struct err *e)
{
    struct xen *xen = zone->zoned->xen;
    const Devices *saved = zone->info->sleep->block_devices;
    for (uint32_t i = 0; saved && i < saved->n_items; i++) {
        /* Its kernel still expects a disk where no volume is left, and gets one that it has anyway. */
        struct xen_disk disk = {.index = DISK_IMAGES};
        if (!xen_look_up_disk(xen, domain, &disk))
            return err_set(e, ENOENT, "the domain has lost its image disk");
        disk.index = XEN_FIRST_ADDED_DISK + i;
        if ((saved->items[i]->volume && find_again(zone, saved->items[i], &disk, e) < 0) ||
            xen_attach_disk(xen, domain, &disk, e) < 0)
            return -1;
    }
    return 0;
}
