#include "zone-init/size.h"

#include "lib/file.h"
#include "lib/units.h"
#include "zone-init/balloon.h"
#include "zone-init/cgroup.h"
#include "zone-init/child.h"
#include "zone-init/counters.h"
#include "zone-init/cpus.h"
#include "zone-init/kernel-limits.h"
#include "zone-init/load.h"
#include "zone-init/loop.h"
#include "zone-init/mounts.h"
#include "zone-init/report.h"

#define LOOK_INTERVAL_LEAST_NS (2 * NS_PER_S)

struct chores {
    bool limit_containers, drop_caches;
    uint32_t cpus; /* 0 leaves them */
};

static Size size;
static struct chores due, under_way;
static struct child worker;
static bool is_working, cpus_were_unplugged;
static struct load_history history;

static bool is_any(const struct chores *chores)
{
    return chores->limit_containers || chores->drop_caches || chores->cpus;
}

int size_open(struct err *e)
{
    return balloon_open(e);
}

static void want_cpus(uint32_t count)
{
    due.cpus = count != (under_way.cpus ?: cpus_online()) ? count : 0;
    cpus_were_unplugged = count < size.usual_cpus;
    loop_again();
}

int size_apply(const Size *wanted, bool give_back, struct err *e)
{
    if (!wanted)
        return 0;
    Size before = size;
    size = *wanted;
    due.drop_caches |= give_back;
    if (size.usual_cpus != before.usual_cpus || size.most_cpus != before.most_cpus)
        want_cpus(size.usual_cpus);
    if (size.memory_limit != before.memory_limit)
        kernel_limits_follow(size.memory_limit);
    if (size.holds_still != before.holds_still && balloon_hold_still(size.holds_still, e) < 0)
        return -1;
    if (size.memory_ceiling == before.memory_ceiling)
        return 0;
    due.limit_containers |= before.memory_ceiling != 0;
    /* At once, since a child might itself be waiting for memory that will not come. */
    return balloon_set_ceiling(size.memory_ceiling, e);
}

uint64_t size_memory_ceiling(void)
{
    return size.memory_ceiling;
}

bool size_is_settled(void)
{
    return !is_working && !is_any(&due);
}

int size_result(struct err *e)
{
    return child_result(&worker, e);
}

bool size_has_usual_cpus(void)
{
    history.calm_ns = 0;
    if (cpus_were_unplugged)
        want_cpus(size.usual_cpus);
    return !due.cpus && !under_way.cpus;
}

static struct load measure_load(uint64_t elapsed_ns)
{
    static uint64_t last_used_us, last_waited_us;
    struct counters counters = counters_read_at(AT_FDCWD, ZONE_CGROUPS "/cpu.stat");
    uint64_t used_us = counters_get(&counters, "usage_usec ");
    uint64_t waited_us = size.most_cpus > 1 ? cpus_waited_for_us() : last_waited_us;
    uint64_t elapsed_ms = elapsed_ns / NS_PER_MS;
    struct load load = {.elapsed_ns = elapsed_ns,
                        .used_millis = (uint32_t)((used_us - MIN(last_used_us, used_us)) / elapsed_ms),
                        .waiting_millis = (uint32_t)((waited_us - last_waited_us) / elapsed_ms),
                        .cpus = cpus_online()};
    last_used_us = used_us;
    last_waited_us = waited_us;
    return load;
}

void size_follow_load(void)
{
    static uint64_t looked_at;
    uint64_t now = monotonic_ns();
    if (!size.memory_limit || (looked_at && now - looked_at < LOOK_INTERVAL_LEAST_NS))
        return;
    struct load load = measure_load(MAX(now - looked_at, NS_PER_MS));
    bool was_the_boot = !looked_at;
    looked_at = now;
    if (was_the_boot)
        return;
    struct load_advice advice = load_judge(&history, &load, size.least_cpus, size.most_cpus);
    if (advice.cpus != load.cpus && !due.cpus && !under_way.cpus)
        want_cpus(advice.cpus);
    if (advice.is_busy)
        report_hint(EVENT(BUSY));
    due.drop_caches |= balloon_shrink(size.memory_ceiling, false) > size.memory_request && advice.drop_caches;
    if (is_any(&due))
        loop_again();
}

static int run_worker(const void *context, struct failure *failure)
{
    const struct chores *chores = context;
    struct err *e = &failure->err;
    if ((chores->limit_containers && cgroups_limit_parent(size.memory_ceiling, true, e) < 0) ||
        (chores->drop_caches && file_write_text(AT_FDCWD, "/proc/sys/vm/drop_caches", "3", e) < 0))
        return -1;
    return chores->cpus ? cpus_plug(chores->cpus, e) : 0;
}

void size_advance(void)
{
    balloon_advance(size.memory_ceiling);
    if (is_working && !worker.alive) {
        if (under_way.drop_caches)
            balloon_shrink(size.memory_ceiling, true);
        is_working = false;
        under_way = (struct chores){0};
    }
    if (is_working || !is_any(&due))
        return;
    struct err e;
    is_working = child_spawn(&worker, &(struct child_plan){.run = run_worker, .context = &due}, &e) == 0;
    if (is_working)
        under_way = due;
    else
        worker.failure.err = e;
    due = (struct chores){0};
}
