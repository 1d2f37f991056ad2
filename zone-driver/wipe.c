#include "zone-driver/wipe.h"

#include <sys/mman.h>

#include "lib/file.h"
#include "lib/text.h"
#include "zone-driver/sysfs.h"

enum { REGIONS = 6, IS_PREFETCHABLE = 0x2000 };

/* Linux loses a region's own file in sysfs if pcifront finds the card late in the boot. */
static int clear_region(int number, uint64_t start, size_t size, struct err *e)
{
    scoped_fd int fd = open("/dev/mem", O_RDWR | O_SYNC | O_CLOEXEC);
    if (fd < 0)
        return err_sys(e, "open /dev/mem");
    size_t count = size / sizeof(uint64_t), cleared = 0;
    void *mapped = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, (off_t)start);
    if (mapped == MAP_FAILED)
        return err_sys(e, "map region %d", number);
    volatile uint64_t *words = mapped;
    for (size_t i = 0; i < count; i++)
        words[i] = 0;
    while (cleared < count && !words[cleared])
        cleared++;
    munmap(mapped, size);
    return cleared == count ? 0
                            : err_set(e, EIO, "region %d does not stay clear at byte %zu", number,
                                      cleared * sizeof(uint64_t));
}

int wipe_card(struct err *e)
{
    scoped_free char *address = sysfs_find("/sys/bus/pci/devices/*");
    if (!address)
        return err_set(e, ENODEV, "this zone has no card to wipe");
    scoped_free char *path = xasprintf("/sys/bus/pci/devices/%s", address);
    scoped_fd int card = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    scoped_free char *regions = file_read(card, "resource", 4 * KIB, NULL, e);
    if (!regions ||
        (faccessat(card, "driver", F_OK, 0) == 0 && file_write_text(card, "driver/unbind", address, e) < 0) ||
        file_write_text(card, "enable", "1", e) < 0)
        return -1;
    bool has_memory = false;
    char *rest = regions;
    for (int i = 0; i < REGIONS; i++) {
        uint64_t first = strtoull(rest, &rest, 16), last = strtoull(rest, &rest, 16),
                 flags = strtoull(rest, &rest, 16);
        if (!(flags & IS_PREFETCHABLE))
            continue;
        if (!first)
            return err_set(e, ENXIO, "region %d has no address", i);
        if (clear_region(i, first, last - first + 1, e) < 0)
            return -1;
        has_memory = true;
    }
    return has_memory ? 0 : err_set(e, ENOTSUP, "the card shows no memory; it needs a wiper of its own");
}
