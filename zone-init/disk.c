#include "zone-init/disk.h"

#include <fcntl.h>
#include <inttypes.h>
#include <linux/blkpg.h>
#include <poll.h>
#include <sys/inotify.h>
#include <sys/ioctl.h>
#include <sys/mount.h>

#include "lib/units.h"
#include "zone-init/retry.h"

#define PARTITIONS_MAX 128
#define SECTOR_SIZE 512
#define DISK_WAIT_S 60
#define READ_AHEAD_SIZE (2 * MIB)

struct partition {
    enum disk disk;
    int number;
    uint64_t offset, size;
    unsigned users;
};

static const char *const disk_paths[DISKS] = {"/dev/xvda", "/dev/xvdb"};
static struct partition partitions[DISKS][PARTITIONS_MAX];

static int extent_check(const Extent *extent, struct err *e)
{
    if (!extent || extent->size == 0)
        return err_set(e, EINVAL, "the extent is empty");
    if ((extent->offset | extent->size) % SECTOR_SIZE || MAX(extent->offset, extent->size) > INT64_MAX / 2)
        return err_set(e, EINVAL, "%" PRIu64 " bytes at %" PRIu64 " are not a range of sectors", extent->size,
                       extent->offset);
    return 0;
}

struct partition *partition_claim(enum disk disk, const Extent *extent, struct err *e)
{
    if (extent_check(extent, e) < 0)
        return NULL;
    struct partition *unused = NULL;
    for (struct partition *other = partitions[disk]; other < partitions[disk] + PARTITIONS_MAX; other++) {
        if (!other->users) {
            unused = unused ? unused : other;
        } else if (disk == DISK_IMAGES && other->offset == extent->offset && other->size == extent->size) {
            other->users++;
            return other;
        } else if (other->offset < extent->offset + extent->size &&
                   extent->offset < other->offset + other->size) {
            err_record(e, EBUSY, "the extent at %" PRIu64 " overlaps one that is in use", extent->offset);
            return NULL;
        }
    }
    if (!unused) {
        err_record(e, ENOSPC, "all %d partitions of %s are in use", PARTITIONS_MAX, disk_paths[disk]);
        return NULL;
    }
    *unused = (struct partition){disk, (int)(unused - partitions[disk]) + 1, extent->offset, extent->size, 1};
    return unused;
}

void partition_release(struct partition *partition)
{
    if (partition)
        partition->users--;
}

static int change_table(const struct partition *partition, int operation)
{
    scoped_fd int disk = open(disk_paths[partition->disk], O_RDONLY | O_CLOEXEC);
    struct blkpg_partition range = {.start = (long long)partition->offset,
                                    .length = (long long)partition->size,
                                    .pno = partition->number};
    struct blkpg_ioctl_arg request = {.op = operation, .datalen = sizeof range, .data = &range};
    return disk < 0 ? -1 : ioctl(disk, BLKPG, &request);
}

/* EBUSY means that another user has added it. */
static int add_and_open(const struct partition *partition, const char *path)
{
    if (change_table(partition, BLKPG_ADD_PARTITION) < 0 && errno != EBUSY)
        return -1;
    return open(path, O_RDONLY | O_CLOEXEC);
}

static bool is_absent(int cause)
{
    return cause == ENOENT || cause == ENXIO;
}

/* A new disk's node appears a moment before it can be opened (ENXIO), with no second event. Then the kernel
 * looks for a partition table, and drops every partition unless one is open. */
static int wait_add_and_open(const struct partition *partition, const char *path)
{
    scoped_fd int changes = inotify_init1(IN_CLOEXEC | IN_NONBLOCK);
    if (changes < 0 || inotify_add_watch(changes, "/dev", IN_CREATE | IN_DELETE) < 0)
        return -1;
    for (uint64_t deadline = monotonic_ns() + DISK_WAIT_S * NS_PER_S;;) {
        int fd = add_and_open(partition, path), cause = errno;
        if (fd >= 0 || !is_absent(cause))
            return fd;
        uint64_t now = monotonic_ns();
        if (now >= deadline) {
            errno = ETIMEDOUT;
            return -1;
        }
        int timeout_ms = cause == ENXIO ? BUSY_RETRY_US / 1000 : (int)howmany(deadline - now, NS_PER_MS);
        char events[4096];
        if (poll(&(struct pollfd){.fd = changes, .events = POLLIN}, 1, timeout_ms) > 0 &&
            read(changes, events, sizeof events) < 0)
            return -1;
    }
}

int partition_mount(const struct partition *partition, const char *target, const char *type,
                    unsigned long flags, const char *options, struct err *e)
{
    const char *disk = disk_paths[partition->disk];
    scoped_free char *path = xasprintf("%s%d", disk, partition->number);
    scoped_fd int held = add_and_open(partition, path);
    if (held < 0 && is_absent(errno))
        held = wait_add_and_open(partition, path);
    if (held < 0 && errno == ETIMEDOUT)
        return err_set(e, ETIMEDOUT, "%s did not appear within %d s: does the kernel have xen-blkfront?",
                       disk, DISK_WAIT_S);
    if (held < 0)
        return err_sys(e, "add the partition %s", path);
    /* Keeps several requests under way, which hides their trips to the root zone. */
    if (partition->disk == DISK_WRITES && ioctl(held, BLKRASET, READ_AHEAD_SIZE / SECTOR_SIZE) < 0)
        return err_sys(e, "set the read-ahead of %s", path);
    if (mount(path, target, type, flags, options) == 0)
        return 0;
    if (errno == ENODEV)
        return err_set(e, ENODEV, "the zone's kernel does not support %s", type);
    return err_sys(e, "mount %s as %s", path, type);
}

int partition_delete(const struct partition *partition, struct err *e)
{
    if (!partition || partition->users > 1)
        return 0;
    if (retry_while_busy(change_table(partition, BLKPG_DEL_PARTITION)) < 0 && !is_absent(errno))
        return err_sys(e, "delete the partition %s%d", disk_paths[partition->disk], partition->number);
    return 0;
}
