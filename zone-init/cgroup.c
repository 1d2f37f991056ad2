#include "zone-init/cgroup.h"

#include <ftw.h>
#include <inttypes.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "lib/file.h"
#include "lib/units.h"
#include "zone-init/counters.h"
#include "zone-init/loop.h"
#include "zone-init/mounts.h"
#include "zone-init/retry.h"

#define PARENT_NAME "/containers"
#define PARENT ZONE_CGROUPS PARENT_NAME
#define CONTROLLERS "+cpu +memory +pids"
#define CPU_PERIOD_US 100000
#define CPU_QUOTA_MIN_US 1000
#define CPU_WEIGHT_MAX 10000
#define EMPTYING_WAIT_S 30

/* A small process costs 113 KiB. With room for its files too, a fork bomb is refused before the zone
 * thrashes. */
#define MEMORY_PER_TASK (160 * KIB)
#define TASKS_MAX 16384

int cgroups_freeze(bool is_frozen, struct err *e)
{
    return file_write_number(AT_FDCWD, PARENT "/cgroup.freeze", is_frozen, e);
}

int cgroups_open(struct err *e)
{
    if (file_write_text(AT_FDCWD, ZONE_CGROUPS "/cgroup.subtree_control", CONTROLLERS, e) < 0)
        return err_wrap(e, "enable the cpu, memory and pids controllers");
    if (dir_make(PARENT, 0755, e) < 0)
        return -1;
    return file_write_text(AT_FDCWD, PARENT "/cgroup.subtree_control", CONTROLLERS, e);
}

/* What the containers hold, but for the page cache, which counts as spare. */
static uint64_t parent_footprint(void)
{
    struct counters current = counters_read_at(AT_FDCWD, PARENT "/memory.current");
    struct counters kinds = counters_read_at(AT_FDCWD, PARENT "/memory.stat");
    uint64_t cache = counters_get(&kinds, "active_file ") + counters_get(&kinds, "inactive_file ");
    uint64_t all = counters_get(&current, "");
    return all - MIN(cache, all);
}

/* MemFree leaves these out, and just after a kill they can be an eighth of all memory. */
static uint64_t free_in_cpus_lists(void)
{
    static const char label[] = " count:";
    struct err ignored;
    scoped_free char *text = file_read(AT_FDCWD, "/proc/zoneinfo", MIB, NULL, &ignored);
    uint64_t pages = 0;
    for (char *rest = text; rest && (rest = strstr(rest, label));)
        pages += strtoull(rest + strlen(label), &rest, 10);
    return pages * (uint64_t)getpagesize();
}

int cgroups_limit_parent(uint64_t ceiling, bool again, struct err *e)
{
    struct counters current = counters_read_at(AT_FDCWD, PARENT "/memory.max");
    if ((counters_get(&current, "") != 0) != again)
        return 0;
    struct zone_memory memory = zone_memory_read();
    uint64_t room = memory.spare;
    if (again) {
        struct counters balloon = counters_read_at(AT_FDCWD, BALLOON "/info/current_kb");
        uint64_t excess = MAX(counters_get(&balloon, "") * KIB, ceiling) - ceiling;
        room = MAX(room + free_in_cpus_lists() + parent_footprint(), excess + 2 * MIB) - excess;
    }
    uint64_t limit = room - MIN(3 * MIB + MIN(memory.total, ceiling ?: UINT64_MAX) / 32, room / 2);
    if (file_write_number(AT_FDCWD, PARENT "/pids.max", MIN(limit / MEMORY_PER_TASK, TASKS_MAX), e) < 0)
        return -1;
    return file_write_number(AT_FDCWD, PARENT "/memory.max", limit, e);
}

static int set_cpu_limit(int directory, uint32_t millis, struct err *e)
{
    uint64_t quota = MAX((uint64_t)millis * CPU_PERIOD_US / 1000, CPU_QUOTA_MIN_US);
    scoped_free char *text = xasprintf("%" PRIu64 " %d", quota, CPU_PERIOD_US);
    return file_write_text(directory, "cpu.max", text, e);
}

static int apply_setting(int directory, const Hedge__V1__CgroupSetting *setting, struct err *e)
{
    if (file_write_text(directory, setting->name, setting->value, e) == 0)
        return 0;
    if (e->code == ENOENT)
        return err_set(e, ENOENT, "the zone's kernel has no cgroup setting %.256s", setting->name);
    return err_code(e, e->code, "set the cgroup's %.256s to \"%.256s\"", setting->name, setting->value);
}

int cgroup_set_limits(int directory, const UpdateContainer *limits, struct err *e)
{
    if (limits->cpu_weight > CPU_WEIGHT_MAX)
        return err_set(e, EINVAL, "a CPU weight is from 1 to %d, not %u", CPU_WEIGHT_MAX, limits->cpu_weight);
    if ((limits->memory_limit && file_write_number(directory, "memory.max", limits->memory_limit, e) < 0) ||
        (limits->cpu_weight && file_write_number(directory, "cpu.weight", limits->cpu_weight, e) < 0) ||
        (limits->cpu_limit_millis && set_cpu_limit(directory, limits->cpu_limit_millis, e) < 0))
        return -1;
    for (size_t i = 0; i < limits->n_cgroup_settings; i++)
        if (apply_setting(directory, limits->cgroup_settings[i], e) < 0)
            return -1;
    return 0;
}

static int set_limits(int directory, const StartContainer *container, struct err *e)
{
    const Confinement *confinement = container->confinement;
    UpdateContainer limits = {.memory_limit = container->memory_limit,
                              .cpu_limit_millis = container->cpu_limit_millis};
    if (confinement) {
        limits.cpu_weight = confinement->cpu_weight;
        limits.cgroup_settings = confinement->cgroup_settings;
        limits.n_cgroup_settings = confinement->n_cgroup_settings;
    }
    return cgroup_set_limits(directory, &limits, e);
}

int cgroup_create(struct cgroup *cgroup, const StartContainer *container, struct err *e)
{
    scoped_free char *path = xasprintf(PARENT "/%u", container->container);
    if (mkdir(path, 0755) < 0 || (cgroup->directory = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC)) < 0 ||
        (cgroup->events = openat(cgroup->directory, "memory.events", O_RDONLY | O_CLOEXEC)) < 0)
        return err_sys(e, "create the cgroup %s", path);
    return loop_watch(cgroup->events, EPOLLPRI, e) < 0 ? -1 : set_limits(cgroup->directory, container, e);
}

void cgroup_close(struct cgroup *cgroup)
{
    loop_close(&cgroup->events);
    fd_close(&cgroup->directory);
}

int cgroup_kill(const struct cgroup *cgroup, struct err *e)
{
    return file_write_number(cgroup->directory, "cgroup.kill", 1, e);
}

int cgroup_wait_until_empty(uint32_t container, struct err *e)
{
    scoped_free char *path = xasprintf(PARENT "/%u/cgroup.events", container);
    scoped_fd int events = open(path, O_RDONLY | O_CLOEXEC);
    for (;;) {
        struct counters counters = counters_read(events);
        if (!counters_get(&counters, "populated "))
            return 0;
        if (poll(&(struct pollfd){.fd = events, .events = POLLPRI}, 1, EMPTYING_WAIT_S * 1000) <= 0)
            return err_set(e, EBUSY, "the container's processes outlived SIGKILL by %d s", EMPTYING_WAIT_S);
    }
}

static int delete_directory(const char *path, const struct stat *status, int kind, struct FTW *position)
{
    (void)status, (void)position;
    return kind == FTW_DP ? retry_while_busy(rmdir(path)) : 0;
}

int cgroup_delete(uint32_t container, struct err *e)
{
    scoped_free char *path = xasprintf(PARENT "/%u", container);
    if (rmdir(path) == 0 || errno == ENOENT || nftw(path, delete_directory, 16, FTW_DEPTH | FTW_PHYS) == 0)
        return 0;
    return err_sys(e, "delete the cgroup %s", path);
}

static void count_oom_kills(struct cgroup *cgroup)
{
    struct counters events = counters_read(cgroup->events);
    uint64_t kills = counters_get(&events, "oom_kill ");
    cgroup->oom_kills = MAX(cgroup->oom_kills, kills);
}

void cgroup_advance(struct cgroup *cgroup)
{
    if (loop_ready(cgroup->events)) {
        loop_clear(cgroup->events);
        count_oom_kills(cgroup);
    }
}

bool cgroup_blame_oom(struct cgroup *cgroup, uint64_t kills_before)
{
    /* The kernel counts before it kills, but may announce it later. */
    count_oom_kills(cgroup);
    if (cgroup->oom_kills <= MAX(kills_before, cgroup->oom_kills_blamed))
        return false;
    cgroup->oom_kills_blamed++;
    return true;
}

void cgroup_usage(const struct cgroup *cgroup, ContainerUsage *usage)
{
    struct counters counters = counters_read_at(cgroup->directory, "cpu.stat");
    usage->cpu_ns = counters_get(&counters, "usage_usec ") * NS_PER_US;
    counters = counters_read_at(cgroup->directory, "memory.current");
    usage->memory_bytes = counters_get(&counters, "");
    counters = counters_read_at(cgroup->directory, "pids.current");
    usage->processes = (uint32_t)counters_get(&counters, "");

    ContainerFigures *figures = usage->figures;
    counters = counters_read_at(cgroup->directory, "memory.stat");
    uint64_t idle_cache = counters_get(&counters, "inactive_file ");
    figures->working_set_bytes = usage->memory_bytes - MIN(idle_cache, usage->memory_bytes);
    figures->anonymous_bytes = counters_get(&counters, "anon ");
    figures->page_faults = counters_get(&counters, "pgfault ");
    figures->major_page_faults = counters_get(&counters, "pgmajfault ");
}

uint32_t cgroup_container_of(pid_t pid)
{
    scoped_free char *file = xasprintf("/proc/%d/cgroup", pid);
    struct counters lines = counters_read_at(AT_FDCWD, file);
    return (uint32_t)counters_get(&lines, "0::" PARENT_NAME "/");
}

int cgroup_open_of(pid_t pid, struct err *e)
{
    scoped_free char *file = xasprintf("/proc/%d/cgroup", pid);
    scoped_free char *text = file_read(AT_FDCWD, file, 16 * KIB, NULL, e);
    if (!text)
        return -1;
    const char *unified = strstr(text, "0::/");
    if (!unified)
        return err_set(e, ENOENT, "%s names no cgroup", file);
    unified += strlen("0::");
    scoped_free char *path = xasprintf(ZONE_CGROUPS "%.*s", (int)strcspn(unified, "\n"), unified);
    int directory = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return directory < 0 ? err_sys(e, "open %s", path) : directory;
}
