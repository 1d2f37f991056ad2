#include "daemon/checkpoint/manifest.h"
#include "daemon/create.h"
#include "daemon/events.h"
#include "daemon/job.h"
#include "daemon/kernels.h"
#include "daemon/records.h"
#include "daemon/volume/block-devices.h"
#include "daemon/volume/disk-file.h"
#include "daemon/volume/volumes.h"
#include "lib/db.h"
#include "lib/message.h"
#include "lib/text.h"

/* The zone has that disk mounted, so no other will do. The caller frees its path. */
static char *find_disk(struct zoned *zoned, const char *name, const char *id, const char *digest,
                       struct err *e)
{
    scoped(image_free) struct image image = {0};
    if (images_find(zoned->images, id, &image, e) < 0) {
        if (e->code == ENOENT)
            err_record(e, ENOENT, "it needs the image %.200s (%.80s): pull or import that first", name, id);
        return NULL;
    }
    if (text_equal(image.disk_digest, digest))
        return pointer_take(image.disk_path);
    err_record(e, ENOTSUP, "this node has unpacked the image %.200s into another disk than the zone had",
               name);
    return NULL;
}

static int find_kernel(struct zone *zone, bool is_needed, struct err *e)
{
    const Hedge__V1__Zone *info = zone->info;
    if (kernel_is_revoked(zone))
        return err_set(e, EPERM, "its kernel %.100s is revoked (zones.revoked_kernels)",
                       info->kernel_version);
    if (!is_needed || images_find_kernel(zone->zoned->images, info->kernel_id, &zone->kernel, e) == 0)
        return 0;
    return e->code != ENOENT
               ? -1
               : err_set(e, ENOENT, "it needs the kernel image %.200s (%.80s): pull or import that first",
                         info->kernel, info->kernel_id);
}

static struct extent extent_of(const Hedge__Checkpoint__Range *range)
{
    return (struct extent){range->offset, range->size};
}

static int add_container(struct zone *zone, const Hedge__Checkpoint__Container *saved, struct err *e)
{
    struct container *container = container_new(zone, message_copy(saved->info), saved->number);
    container->info->keep_unread_output = false;
    container->step = saved->slot ? STEP_STARTED : STEP_RELEASED;
    if (!(container->slot = saved->slot))
        return 0;
    container->image_extent = extent_of(saved->image);
    container->scratch_extent = extent_of(saved->scratch);
    container->image_path =
        find_disk(zone->zoned, saved->info->image, saved->info->image_id, saved->disk_digest, e);
    return container->image_path ? 0 : -1;
}

/* The file at the old source has gone on without the zone, or is not on this node. */
static void move_disk(struct volume *volume)
{
    scoped_free char *source = xasprintf(DISK_OWN_DIRECTORY, volume->zone->directory, volume->number);
    volume_change_source(volume, source);
}

static int add_volume(struct zone *zone, const Hedge__Checkpoint__Volume *saved, struct err *e)
{
    struct volume *volume = volume_new(zone, message_copy(saved->info), saved->number);
    volume->slot = saved->slot;
    volume->extent = extent_of(saved->range);
    volume->is_file = saved->is_file;
    volume->digest = saved->digest;
    if (volume->info->kind == VOLUME_KIND(DISK))
        move_disk(volume);
    if (volume->info->kind != VOLUME_KIND(IMAGE))
        return 0;
    volume->image_path =
        find_disk(zone->zoned, saved->info->source, saved->info->source, saved->disk_digest, e);
    return volume->image_path ? 0 : -1;
}

static int fill(struct zone *zone, const Hedge__Checkpoint__Manifest *manifest, struct err *e)
{
    zone->info->first_cpu = message_copy(manifest->cpu);
    zone->last_container = manifest->last_container;
    zone->last_volume = manifest->last_volume;
    zone->warden.finishing = true;
    for (size_t i = 0; i < manifest->n_containers; i++)
        if (add_container(zone, manifest->containers[i], e) < 0)
            return -1;
    for (size_t i = 0; i < manifest->n_volumes; i++)
        if (add_volume(zone, manifest->volumes[i], e) < 0)
            return -1;
    return find_kernel(zone, manifest->uses_kernel_image, e);
}

static int record(const struct zone *zone, struct err *e)
{
    if (db_run(zone->zoned->db, e, "BEGIN") < 0)
        return -1;
    int result = records_save_zone(zone, e);
    const struct container *container = NULL;
    TAILQ_FOREACH (container, &zone->containers, siblings)
        result = result ?: records_save_container(container, e);
    const struct volume *volume = NULL;
    TAILQ_FOREACH (volume, &zone->volumes, siblings)
        result = result ?: records_save_volume(volume, e);
    return db_end(zone->zoned->db, result, e);
}

int manifest_check_here(struct zoned *zoned, const Hedge__Checkpoint__Manifest *manifest, struct err *e)
{
    struct xen_cpu cpu;
    if (manifest_check(manifest, e) < 0)
        return -1;
    bool is_pvh = manifest->zone->mode == ZONE_MODE(PVH);
    return (is_pvh && xen_check_pvh(zoned->xen, e) < 0) || xen_describe_cpu(zoned->xen, is_pvh, &cpu, e) < 0
               ? -1
               : manifest_check_cpu(manifest->cpu, &cpu, e);
}

struct zone *manifest_revive(struct zoned *zoned, const Hedge__Checkpoint__Manifest *manifest,
                             const struct revival *revival, struct err *e)
{
    if (manifest_check_here(zoned, manifest, e) < 0 ||
        (!revival->migration && block_devices_check_free(zoned, manifest->zone->sleep->block_devices, e) < 0))
        return NULL;
    struct zone *zone = create_restored(zoned, manifest->zone, revival, e);
    if (!zone)
        return NULL;
    if (fill(zone, manifest, e) < 0 || zone_open_directory(zone, e) < 0 || record(zone, e) < 0) {
        zone_unlist(zone);
        return NULL;
    }
    volumes_adopt(zone);
    events_emit_zone(zone, "zone.create", "");
    zone_changed(zone);
    return zone;
}
