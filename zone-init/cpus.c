#include "zone-init/cpus.h"

#include <sched.h>
#include <string.h>

#include "lib/file.h"
#include "lib/zone-limits.h"
#include "zone-init/counters.h"

uint32_t cpus_online(void)
{
    cpu_set_t cpus;
    return sched_getaffinity(0, sizeof cpus, &cpus) == 0 ? (uint32_t)CPU_COUNT(&cpus) : 1;
}

uint64_t cpus_waited_for_us(void)
{
    struct counters pressure = counters_read_at(AT_FDCWD, "/proc/pressure/cpu");
    const char *total = strstr(pressure.text, "total=");
    return total ? strtoull(total + strlen("total="), NULL, 10) : 0;
}

int cpus_plug(uint32_t count, struct err *e)
{
    for (uint32_t cpu = 1; cpu < ZONE_CPUS_MAX; cpu++) {
        scoped_free char *path = xasprintf("/sys/devices/system/cpu/cpu%u/online", cpu);
        if (file_write_text(AT_FDCWD, path, cpu < count ? "1" : "0", e) < 0)
            return e->code == ENOENT && cpu >= count ? 0 : err_wrap(e, "give the zone %u CPUs", count);
    }
    return 0;
}
