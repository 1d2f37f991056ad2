#include "zone-init/volume-device.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include "lib/units.h"
#include "zone-init/retry.h"

enum { DEVICE_WAIT_S = 60 };

/* No event says when a new disk can be opened. */
static int wait_for_disk(const char *path, struct err *e)
{
    for (uint64_t deadline = monotonic_ns() + DEVICE_WAIT_S * NS_PER_S;; usleep(BUSY_RETRY_US)) {
        scoped_fd int disk = open(path, O_RDONLY | O_CLOEXEC);
        if (disk >= 0)
            return 0;
        if (errno != ENXIO && errno != ENODEV)
            return err_sys(e, "open the block device");
        if (monotonic_ns() >= deadline)
            return err_set(e, ETIMEDOUT, "the block device did not appear within %d s", DEVICE_WAIT_S);
    }
}

int volume_device_make(const Hedge__Idm__Device *device, const char *path, struct err *e)
{
    const Attributes *attributes = device->attributes;
    if (!attributes)
        return err_set(e, EINVAL, "a device needs an owner and a mode");
    mode_t mode = (device->is_block ? S_IFBLK : S_IFCHR) | (attributes->mode & ACCESSPERMS);
    if ((mknod(path, mode, makedev(device->major, device->minor)) < 0 && errno != EEXIST) ||
        chown(path, attributes->uid, attributes->gid) < 0)
        return err_sys(e, "make the device's node");
    return device->is_block ? wait_for_disk(path, e) : 0;
}
