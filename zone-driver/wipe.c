#include "zone-driver/wipe.h"

#include <sys/mman.h>
#include <sys/stat.h>

#include "lib/file.h"
#include "lib/text.h"
#include "zone-driver/sysfs.h"

enum { REGIONS = 6, IS_PREFETCHABLE = 0x2000 };

static int clear_region(int card, int number, struct err *e)
{
    scoped_free char *name = xasprintf("resource%d", number);
    scoped_fd int fd = openat(card, name, O_RDWR | O_CLOEXEC);
    struct stat status;
    if (fd < 0 || fstat(fd, &status) < 0)
        return err_sys(e, "open region %d", number);
    size_t size = (size_t)status.st_size, count = size / sizeof(uint64_t), cleared = 0;
    void *mapped = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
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
    for (int i = 0; i < REGIONS && rest; i++) {
        const char *flags = strrchr(strsep(&rest, "\n"), ' ');
        if (!flags || !(strtoull(flags, NULL, 16) & IS_PREFETCHABLE))
            continue;
        if (clear_region(card, i, e) < 0)
            return -1;
        has_memory = true;
    }
    return has_memory ? 0 : err_set(e, ENOTSUP, "the card shows no memory; it needs a wiper of its own");
}
