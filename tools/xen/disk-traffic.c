#include <glob.h>

#include "lib/file.h"
#include "tools/xen/xen.h"

static uint64_t count_bytes(const char *device, const char *counter)
{
    struct err ignored; /* one that is not connected has no counters */
    scoped_free char *path = xasprintf("%s/statistics/%s", device, counter);
    scoped_free char *sectors = file_read(AT_FDCWD, path, KIB, NULL, &ignored);
    return sectors ? strtoull(sectors, NULL, 10) * DEV_BSIZE : 0;
}

void xen_count_disk_traffic(uint32_t domain, uint64_t *read_bytes, uint64_t *written_bytes)
{
    scoped_free char *pattern = xasprintf("/sys/bus/xen-backend/devices/vbd-%u-*", domain);
    scoped(globfree) glob_t devices = {0};
    glob(pattern, GLOB_NOSORT, NULL, &devices);
    for (size_t i = 0; i < devices.gl_pathc; i++) {
        *read_bytes += count_bytes(devices.gl_pathv[i], "rd_sect");
        *written_bytes += count_bytes(devices.gl_pathv[i], "wr_sect");
    }
}
