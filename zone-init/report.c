#include "zone-init/report.h"

#include <fcntl.h>
#include <string.h>

#include "lib/units.h"
#include "zone-init/container.h"
#include "zone-init/counters.h"
#include "zone-init/cpus.h"
#include "zone-init/execs.h"
#include "zone-init/link.h"
#include "zone-init/loop.h"
#include "zone-init/size.h"

#define INTERVAL_MIN_MS 10U
#define NEVER UINT64_MAX

static struct idm_stream *stream;
static uint64_t interval_ns, stolen_in_pool_ns, next_heartbeat = NEVER;

void report_open(struct idm *link)
{
    stream = idm_open_durable(link, IDM_REPORT_STREAM, NULL);
    execs_open();
}

static uint64_t count_steal_ns(void)
{
    enum { STEAL_COLUMN = 8 };
    struct counters times = counters_read_at(AT_FDCWD, "/proc/stat");
    char *rest = strchrnul(times.text, ' ');
    uint64_t ticks = 0;
    for (int column = 1; column <= STEAL_COLUMN; column++)
        ticks = strtoull(rest, &rest, 10);
    return ticks * (NS_PER_S / (uint64_t)sysconf(_SC_CLK_TCK));
}

void report_set_interval(uint32_t interval_ms)
{
    interval_ns = interval_ms ? MAX(interval_ms, INTERVAL_MIN_MS) * NS_PER_MS : 0;
    next_heartbeat = 0;
    stolen_in_pool_ns = count_steal_ns(); /* to Linux, a pause is stolen time */
}

/* From the idle time, which the kernel measures exactly. It only samples the rest. */
static uint64_t count_busy_ns(void)
{
    static double busy, last_uptime, last_idle;
    static uint32_t last_cpus;
    struct counters times = counters_read_at(AT_FDCWD, "/proc/uptime");
    char *rest = NULL;
    double uptime = strtod(times.text, &rest), idle = strtod(rest, NULL);
    uint32_t cpus = cpus_online();
    busy += MAX((uptime - last_uptime) * MAX(cpus, last_cpus) - (idle - last_idle), 0);
    last_uptime = uptime, last_idle = idle, last_cpus = cpus;
    return (uint64_t)(busy * NS_PER_S);
}

static void send_heartbeat(void)
{
    ContainerUsage usages[CONTAINERS_MAX], *list[CONTAINERS_MAX];
    ContainerFigures figures[CONTAINERS_MAX];
    Hedge__V1__Traffic traffic = HEDGE__V1__TRAFFIC__INIT;
    struct zone_memory memory = zone_memory_read();
    Hedge__Idm__Heartbeat heartbeat = HEDGE__IDM__HEARTBEAT__INIT;
    heartbeat.memory_total = memory.total;
    heartbeat.memory_available = memory.available;
    heartbeat.busy_ns = count_busy_ns();
    heartbeat.steal_ns = count_steal_ns() - stolen_in_pool_ns;
    heartbeat.containers = list;
    heartbeat.traffic = link_read_traffic(&traffic) ? &traffic : NULL;

    const struct container *container;
    TAILQ_FOREACH (container, &containers, next) {
        if (container->main.state != PROCESS_RUNNING)
            continue;
        ContainerUsage *usage = &usages[heartbeat.n_containers];
        hedge__idm__container_usage__init(usage);
        usage->container = container->id;
        usage->figures = &figures[heartbeat.n_containers];
        hedge__v1__container_figures__init(usage->figures);
        cgroup_usage(&container->cgroup, usage);
        rootfs_usage(container->anchor, usage->figures);
        list[heartbeat.n_containers++] = usage;
    }
    struct err e;
    idm_send(stream, from_zone(HEARTBEAT, .heartbeat = &heartbeat), &e);
}

static void send_event(Hedge__Idm__Event__Kind kind, uint32_t container)
{
    Hedge__Idm__Event event = HEDGE__IDM__EVENT__INIT;
    event.kind = kind;
    event.container = container;
    struct err e;
    idm_send(stream, from_zone(EVENT, .event = &event), &e);
}

void report_hint(Hedge__Idm__Event__Kind kind)
{
    if (idm_can_send(stream))
        send_event(kind, 0);
}

static void send_oom_events(struct container *container)
{
    while (container->oom_kills_reported < container->cgroup.oom_kills && idm_can_send(stream)) {
        send_event(EVENT(OOM_KILL), container->id);
        container->oom_kills_reported++;
    }
}

static void send_process_events(bool with_untold)
{
    Hedge__Idm__Event event = HEDGE__IDM__EVENT__INIT, rest = event;
    event.kind = rest.kind = EVENT(PROCESS_STARTED);
    struct err e;
    while (execs_take(&event, idm_can_send(stream)))
        idm_send(stream, from_zone(EVENT, .event = &event), &e);
    if (with_untold && idm_can_send(stream) && (rest.untold = execs_take_untold()))
        idm_send(stream, from_zone(EVENT, .event = &rest), &e);
}

void report_advance(void)
{
    send_process_events(false);
    struct container *container;
    TAILQ_FOREACH (container, &containers, next)
        send_oom_events(container);

    /* Without credit nobody is listening. The heartbeat that is due goes out when that changes. */
    if (next_heartbeat == NEVER || !idm_can_send(stream))
        return;
    uint64_t now = monotonic_ns();
    if (now >= next_heartbeat) {
        send_heartbeat();
        send_process_events(true);
        size_follow_load();
        next_heartbeat = interval_ns ? now + interval_ns : NEVER;
    }
    loop_wake_at(next_heartbeat);
}
