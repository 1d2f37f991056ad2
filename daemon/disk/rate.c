#include "daemon/disk/rate.h"

#include <stdio.h>
#include <sys/sysmacros.h>

#include "daemon/job.h"
#include "daemon/life.h"
#include "daemon/resident.h"
#include "lib/file.h"
#include "lib/text.h"
#include "lib/units.h"

/* A disk takes three to connect. Each further connection has a new thread, which is free until we find it. */
enum { CHANGES_MAX = 4 * XEN_DISKS_MAX, NEAR_PERCENT = 80 };

static bool is_limited(const struct settings *settings)
{
    return settings->zones.disk_rate || settings->zones.disk_operations;
}

#define GROUP "%s-disks"

static char *group_of(const struct zone *zone)
{
    return xasprintf(RESIDENT_GROUPS GROUP, zone->info->id);
}

static char *limit_text(uint64_t limit)
{
    return limit ? xasprintf("%ju", (uintmax_t)limit) : xstrdup("max");
}

/* Linux limits no partition by itself. The caller frees the "MAJOR:MINOR". */
static char *whole_disk_of(dev_t device)
{
    scoped_free char *path = xasprintf("/sys/dev/block/%u:%u/../dev", major(device), minor(device));
    scoped_free char *parent = file_read(AT_FDCWD, path, KIB, NULL, &(struct err){0});
    return parent ? xstrndup(parent, strcspn(parent, "\n"))
                  : xasprintf("%u:%u", major(device), minor(device));
}

static int set_limits(const struct zone *zone, int group, uint64_t bytes, uint64_t operations, struct err *e)
{
    dev_t devices[XEN_DISKS_MAX];
    size_t count = xen_list_disks(zone->zoned->xen, zone->info->domain, devices);
    scoped_free char *rate = limit_text(bytes), *requests = limit_text(operations);
    for (size_t i = 0; i < count; i++) {
        scoped_free char *disk = whole_disk_of(devices[i]);
        scoped_free char *line =
            xasprintf("%s rbps=%s wbps=%s riops=%s wiops=%s", disk, rate, rate, requests, requests);
        if (file_write_text(group, "io.max", line, e) < 0 && e->code != ENODEV)
            return -1;
    }
    return 0;
}

static int enlist(void *group, const char *thread, struct err *e)
{
    return file_write_text(*(int *)group, "cgroup.procs", thread, e) == 0 || e->code == ESRCH ? 0 : -1;
}

static int apply(const struct zone *zone, struct job *job, struct err *e)
{
    (void)job;
    const struct settings *settings = zone->zoned->settings;
    scoped_free char *path = group_of(zone);
    if (!is_limited(settings)) {
        disk_rate_lift(zone);
        return 0;
    }
    if (dir_make(path, 0755, e) < 0)
        return -1;
    scoped_fd int group = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (group < 0)
        return err_sys(e, "open %s", path);
    if (set_limits(zone, group, settings->zones.disk_rate, settings->zones.disk_operations, e) < 0)
        return -1;
    return xen_visit_disk_threads(zone->info->domain, enlist, &group, e);
}

static void on_applied(struct job *job, const struct err *failure)
{
    if (failure)
        zone_stop(job->zone, "the rate of its disks could not be limited: %s", failure->text);
}

void disk_rate_advance(struct zone *zone)
{
    if (!zone->disk_rate.is_outdated || zone->working || !zone->has_disks ||
        zone->info->state >= ZONE_STATE(STOPPING))
        return;
    zone->disk_rate.is_outdated = false;
    job_start(zone, NULL, apply, on_applied);
}

void disk_rate_lift(const struct zone *zone)
{
    scoped_free char *path = group_of(zone);
    scoped_fd int group = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (group >= 0)
        set_limits(zone, group, 0, 0, &(struct err){0});
}

int disk_rate_end(const struct zone *zone, struct err *e)
{
    scoped_free char *group = xasprintf(GROUP, zone->info->id);
    return residents_end(group, e);
}

static void note_change(struct zone *zone)
{
    if (++zone->disk_rate.changes > CHANGES_MAX)
        zone_stop(zone, "it keeps reconnecting its disks, which would get round the limit on their rate");
    disk_rate_renew(zone);
}

static int on_disks_changed(sd_event_source *source, int fd, uint32_t events, void *userdata)
{
    (void)source, (void)fd, (void)events;
    struct zoned *zoned = userdata;
    struct zone *zone = NULL;
    for (uint32_t domain; (domain = xen_next_disk_change(zoned->disk_watch));)
        TAILQ_FOREACH (zone, &zoned->zones, siblings)
            if (zone->info->domain == domain && is_limited(zoned->settings))
                note_change(zone);
    return 0;
}

static int start_watching(struct zoned *zoned, struct err *e)
{
    int fd = -1;
    if (dir_make(RESIDENT_GROUPS, 0755, e) < 0 ||
        file_write_text(AT_FDCWD, RESIDENT_GROUPS "../cgroup.subtree_control", "+io", e) < 0 ||
        file_write_text(AT_FDCWD, RESIDENT_GROUPS "cgroup.subtree_control", "+io", e) < 0 ||
        !(zoned->disk_watch = xen_watch_disks(&fd, e)))
        return -1;
    int result = sd_event_add_io(zoned->loop, NULL, fd, EPOLLIN, on_disks_changed, zoned);
    return result < 0 ? err_code(e, -result, "watch the disks") : 0;
}

int disk_rate_prepare(struct zoned *zoned, const struct settings *settings, struct err *e)
{
    if (is_limited(settings) && !zoned->disk_watch && start_watching(zoned, e) < 0)
        return err_wrap(e, "limit the rate of zones' disks");
    return 0;
}

void disk_rate_renew(struct zone *zone)
{
    zone->disk_rate.is_outdated = true;
    zone_changed(zone);
}

/* Of all its disks. */
static uint64_t sum_of(const char *statistics, const char *key)
{
    uint64_t sum = 0;
    for (const char *at = statistics; (at = strstr(at, key)); at++)
        sum += strtoull(at + strlen(key), NULL, 10);
    return sum;
}

bool disk_rate_was_reached(struct zone *zone)
{
    static const char *const keys[] = {"rbytes=", "wbytes=", "rios=", "wios="};
    const struct settings *settings = zone->zoned->settings;
    struct disk_rate *rate = &zone->disk_rate;
    scoped_free char *group = group_of(zone), *path = xasprintf("%s/io.stat", group);
    scoped_free char *statistics =
        is_limited(settings) ? file_read(AT_FDCWD, path, 64 * KIB, NULL, &(struct err){0}) : NULL;
    uint64_t now = monotonic_ns(), elapsed_ms = (now - rate->looked_at) / NS_PER_MS;
    bool was_reached = false;
    for (size_t i = 0; statistics && i < COUNT_OF(keys); i++) {
        uint64_t limit = i < 2 ? settings->zones.disk_rate : settings->zones.disk_operations;
        uint64_t done = sum_of(statistics, keys[i]);
        was_reached |=
            limit && done > rate->done[i] &&
            (double)(done - rate->done[i]) >= (double)limit * elapsed_ms / 1000 * NEAR_PERCENT / 100;
        rate->done[i] = done;
    }
    rate->looked_at = now;
    return was_reached;
}
