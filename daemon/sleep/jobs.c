/* The slow steps of falling asleep and of waking. */
#include "daemon/disk/rate.h"
#include "daemon/sleep/internal.h"
#include "daemon/volume/block-devices.h"
#include "daemon/volume/volumes.h"
#include "daemon/warden-process.h"
#include "daemon/warden/log-segment.h"
#include "idm/wire.h"
#include "lib/file.h"
#include "lib/message.h"
#include "lib/units.h"

int sleep_loosen_cap(const struct zone *zone, struct err *e)
{
    uint32_t cpus = howmany(zone->info->cpu_millis, 1000);
    return xen_schedule_domain(zone->zoned->xen, zone->info->domain, XEN_USUAL_WEIGHT,
                               cpus < zone->info->possible_cpus ? (uint16_t)(cpus * 100) : 0, e);
}

int sleep_close_link(const struct zone *zone, const char *order, struct err *e)
{
    struct xen *xen = zone->zoned->xen;
    uint32_t domain = zone->info->domain;
    uint64_t timeout_ms = zone->zoned->settings->zones.start_timeout;
    uint32_t disks = (uint32_t)xen_list_disks(xen, domain, (dev_t[XEN_DISKS_MAX]){0});
    if (!zone->sleep.is_unasked)
        disk_rate_lift(zone);
    /* Linux does not survive the restoring of a device that had not connected. */
    if (sleep_loosen_cap(zone, e) < 0 ||
        xen_await_disks(xen, domain, MAX(disks, DISK_COUNT), timeout_ms, e) < 0 ||
        warden_process_end(zone, e) < 0 || xen_write_node(xen, domain, IDM_CONTROL_NODE, order, e) < 0)
        return -1;
    if (xen_await_removal(xen, domain, IDM_XENSTORE_NODE, timeout_ms, e) < 0)
        return err_wrap(e, "wait for zone-init to close its link");
    return 0;
}

static int suspend(const struct zone *zone, struct job *job, struct err *e)
{
    struct zoned *zoned = zone->zoned;
    if (sleep_close_link(zone, IDM_CONTROL_CLOSE, e) < 0 ||
        xen_suspend_domain(zoned->xen, zone->info->domain, zoned->settings->zones.start_timeout, &job->memory,
                           e) < 0)
        return -1;
    job->suspended_at = monotonic_ns();
    disk_rate_lift(zone);
    return 0;
}

int job_save_domain(const struct zone *zone, struct job *job, struct err *e)
{
    scoped_free char *path = zone_memory_path(zone);
    scoped_fd int file = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    if (file < 0)
        return err_sys(e, "create %s", path);
    scoped_message Hedge__V1__BlockDevices *suspects = block_devices_suspect(zone);
    if (suspend(zone, job, e) == 0 &&
        (job->block_devices =
             block_devices_describe(zone->zoned->xen, zone->info->domain, suspects, true, e)) &&
        xen_save_domain(zone->zoned->xen, zone->info->domain, job->memory, file, e) == 0)
        return 0;
    unlink(path);
    return -1;
}

int job_put_domain_away(const struct zone *zone, struct job *job, struct err *e)
{
    (void)job;
    uint32_t domain = 0;
    struct xen *xen = zone->zoned->xen;
    /* A write that is still under way must not land after the next domain's. */
    return xen_destroy_domain(xen, &zone->uuid, &domain, e) < 0 || disks_wait_unused(zone->info->id, e) < 0 ||
                   disk_rate_end(zone, domain, e) < 0 || tree_remove(zone->socket_path, e) < 0
               ? -1
               : xen_forget_domain(xen, &zone->uuid, domain, e);
}

static int make_empty_domain(const struct zone *zone, struct xen_built_domain *built, struct err *e)
{
    const Hedge__V1__Zone *info = zone->info;
    struct xen_domain_spec spec = {.uuid = zone->uuid,
                                   .memory = info->sleep->memory_bytes,
                                   .paging_memory = info->sleep->paging_bytes,
                                   .is_pvh = info->mode == ZONE_MODE(PVH),
                                   .vcpus = info->possible_cpus,
                                   .node = info->n_numa_node ? info->numa_node[0] : XEN_ANY_NODE};
    return xen_prepare_domain(zone->zoned->xen, &spec, built, e);
}

static int offer_devices(const void *context, uint32_t domain, struct err *e)
{
    const struct zone *zone = context;
    struct xen *xen = zone->zoned->xen;
    if (disks_offer(xen, zone->info->id, domain, e) < 0 || block_devices_offer(zone, domain, e) < 0)
        return -1;
    return zone->info->network ? xen_attach_interface(xen, domain, zone->info->mac, e) : 0;
}

int job_prepare_domain(const struct zone *zone, struct job *job, struct err *e)
{
    return make_empty_domain(zone, &job->built, e) < 0 ? -1 : offer_devices(zone, job->built.id, e);
}

int job_restore_domain(const struct zone *zone, struct job *job, struct err *e)
{
    uint64_t memory = zone->info->sleep->memory_bytes;
    scoped_free char *path = zone_memory_path(zone);
    scoped_fd int file = open(path, O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return err_sys(e, "open %s", path);
    return make_empty_domain(zone, &job->built, e) < 0
               ? -1
               : xen_restore_domain(zone->zoned->xen, &job->built, file, xen_stream_limit_s(memory),
                                    offer_devices, zone, e);
}

int job_rouse_domain(const struct zone *zone, struct job *job, struct err *e)
{
    (void)job;
    struct xen *xen = zone->zoned->xen;
    /* In this order, a zone that was about to suspend does so before it hears of the second. */
    return xen_rouse_domain(xen, zone->info->domain, e) < 0
               ? -1
               : xen_write_node(xen, zone->info->domain, IDM_CONTROL_NODE, IDM_CONTROL_OPEN, e);
}

static int place_file(const struct zone *zone, enum disk disk, uint32_t slot, const char *path,
                      struct extent expected, struct err *e)
{
    struct extent extent;
    scoped_fd int file = open(path, (disk == DISK_WRITES ? O_RDWR : O_RDONLY) | O_CLOEXEC);
    if (file < 0)
        return err_sys(e, "open %s", path);
    if (disk_insert(zone->info->id, disk, slot, file, &extent, e) < 0)
        return -1;
    return !expected.size || (extent.offset == expected.offset && extent.size == expected.size)
               ? 0
               : err_set(e, EBADMSG, "%s is not of the size that the zone knows", path);
}

static int place_volume(const struct zone *zone, const struct volume *volume, struct err *e)
{
    scoped_free char *path = volume_disk_path(volume);
    return place_file(zone, volume->image_path ? DISK_IMAGES : DISK_WRITES, volume->slot,
                      volume->image_path ?: path, volume->extent, e);
}

static int give_to_warden(void *context, uint32_t container, uint64_t segment, struct err *e)
{
    const struct zone *zone = context;
    return fchownat(zone->log_directory, segment_name(container, segment).text, zone->uid, zone->uid, 0) < 0
               ? err_sys(e, "give a log to the warden")
               : 0;
}

int job_place_saved_disks(const struct zone *zone, struct job *job, struct err *e)
{
    (void)job;
    const char *addons = zone->kernel.addons_path;
    if (segments_visit(zone->log_directory, give_to_warden, (void *)zone, e) < 0 ||
        disks_create(zone->zoned->xen, zone->info->id, 0, zone->info->kept_open, e) < 0 ||
        (addons && place_file(zone, DISK_IMAGES, SLOT_KERNEL_ADDONS, addons, (struct extent){0}, e) < 0))
        return -1;
    const struct container *each = NULL;
    TAILQ_FOREACH (each, &zone->containers, siblings) {
        scoped_free char *scratch = zone_scratch_path(zone, each->slot);
        if (container_has_disk(each) &&
            (place_file(zone, DISK_IMAGES, each->slot, each->image_path, each->image_extent, e) < 0 ||
             place_file(zone, DISK_WRITES, each->slot, scratch, each->scratch_extent, e) < 0))
            return -1;
    }
    const struct volume *volume = NULL;
    TAILQ_FOREACH (volume, &zone->volumes, siblings)
        if (volume->extent.size && place_volume(zone, volume, e) < 0)
            return -1;
    return 0;
}
