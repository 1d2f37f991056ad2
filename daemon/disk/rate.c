#include "daemon/disk/rate.h"

#include <stdio.h>
#include <sys/sysmacros.h>

#include "daemon/job.h"
#include "daemon/life.h"
#include "daemon/resident.h"
#include "lib/file.h"
#include "lib/text.h"
#include "lib/units.h"

/* A disk takes six to connect. Each change lets a little through, so a zone gets only so many. */
enum { CHANGES_MAX = 8 * XEN_DISKS_MAX, NEAR_PERCENT = 80, PAUSE_MS = 20, PAUSES_MAX = 500 };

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
    scoped_free char *own = xasprintf("%u:%u", major(device), minor(device));
    scoped_free char *mark = xasprintf("/sys/dev/block/%s/partition", own),
                     *path = xasprintf("/sys/dev/block/%s/../dev", own);
    scoped_free char *parent =
        access(mark, F_OK) == 0 ? file_read(AT_FDCWD, path, KIB, NULL, &(struct err){0}) : NULL;
    return parent ? xstrndup(parent, strcspn(parent, "\n")) : pointer_take(own);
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

struct enlisting {
    int group;
    size_t count;
};

/* A thread that has not run yet cannot be moved. */
static int enlist(void *context, const char *thread, struct err *e)
{
    struct enlisting *enlisting = context;
    if (file_write_text(enlisting->group, "cgroup.procs", thread, e) == 0)
        enlisting->count++;
    else if (e->code != ESRCH && e->code != EINVAL)
        return -1;
    return 0;
}

/* blkback starts a disk's threads one by one, after it has said that the disk is connected. */
static int enlist_all(const struct zone *zone, int group, size_t disks, struct err *e)
{
    uint32_t domain = zone->info->domain;
    for (size_t pauses = 0, before = SIZE_MAX; pauses < PAUSES_MAX; pauses++) {
        struct enlisting enlisting = {group, 0};
        size_t connected = xen_count_connected_disks(zone->zoned->xen, domain, disks);
        if (connected && xen_visit_disk_threads(domain, enlist, &enlisting, e) < 0)
            return -1;
        if (enlisting.count >= connected && enlisting.count == before)
            return 0;
        before = enlisting.count;
        usleep(PAUSE_MS * 1000);
    }
    return err_set(e, ETIMEDOUT, "blkback has no thread for one of them");
}

static int apply(const struct zone *zone, struct job *job, struct err *e)
{
    (void)job;
    const struct settings *settings = zone->zoned->settings;
    scoped_free char *path = group_of(zone);
    /* A disk that is being closed waits for its queue, in the one thread that sets up all zones' devices. */
    disk_rate_lift(zone);
    if (!is_limited(settings))
        return 0;
    if (dir_make(path, 0755, e) < 0)
        return -1;
    scoped_fd int group = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (group < 0)
        return err_sys(e, "open %s", path);
    size_t disks = xen_list_disks(zone->zoned->xen, zone->info->domain, (dev_t[XEN_DISKS_MAX]){0});
    xen_watch_front_ends(zone->zoned->disk_watch, zone->info->domain, (uint32_t)disks);
    return enlist_all(zone, group, disks, e) < 0
               ? -1
               : set_limits(zone, group, settings->zones.disk_rate, settings->zones.disk_operations, e);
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

int disk_rate_end(const struct zone *zone, uint32_t domain, struct err *e)
{
    if (zone->zoned->disk_watch && domain)
        xen_watch_front_ends(zone->zoned->disk_watch, domain, 0);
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
        file_write_text(AT_FDCWD, RESIDENT_GROUPS "cgroup.subtree_control", "+io", e) < 0)
        return -1;
    struct xen_disk_watch *watch = xen_watch_disks(&fd, e);
    if (!watch)
        return -1;
    zoned->disk_watch = watch;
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

static uint64_t figure_after(const char *line, const char *key)
{
    const char *found = strstr(line, key);
    return found ? strtoull(found + strlen(key), NULL, 10) : 0;
}

static bool disk_was_near(const struct settings *settings, const char *line, uint64_t done[DISK_FIGURES],
                          uint64_t elapsed_ms)
{
    static const char *const keys[DISK_FIGURES] = {"rbytes=", "wbytes=", "rios=", "wios="};
    bool was_near = false;
    for (size_t i = 0; i < DISK_FIGURES; i++) {
        uint64_t limit = i < 2 ? settings->zones.disk_rate : settings->zones.disk_operations;
        uint64_t now = figure_after(line, keys[i]);
        was_near |= limit && now > done[i] &&
                    (double)(now - done[i]) >= (double)limit * elapsed_ms / 1000 * NEAR_PERCENT / 100;
        done[i] = now;
    }
    return was_near;
}

bool disk_rate_was_reached(struct zone *zone)
{
    const struct settings *settings = zone->zoned->settings;
    if (!is_limited(settings))
        return false;
    scoped_free char *group = group_of(zone), *path = xasprintf("%s/io.stat", group);
    scoped_free char *statistics = file_read(AT_FDCWD, path, 64 * KIB, NULL, &(struct err){0});
    scoped_free char *lines = xasprintf("\n%s", statistics ?: "");
    dev_t devices[XEN_DISKS_MAX];
    size_t count = xen_list_disks(zone->zoned->xen, zone->info->domain, devices);
    struct disk_rate *rate = &zone->disk_rate;
    uint64_t now = monotonic_ns();
    bool was_reached = false;
    for (size_t i = 0; i < count; i++) {
        scoped_free char *disk = whole_disk_of(devices[i]), *start = xasprintf("\n%s rbytes=", disk);
        const char *line = strstr(lines, start);
        was_reached |=
            line && disk_was_near(settings, line, rate->done[i], (now - rate->looked_at) / NS_PER_MS);
    }
    rate->looked_at = now;
    return was_reached;
}
