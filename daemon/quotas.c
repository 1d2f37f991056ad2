#include "daemon/quotas.h"

#include <sys/stat.h>

#include "daemon/disk/rate.h"
#include "daemon/job.h"
#include "daemon/volume/server.h"
#include "daemon/volume/volumes.h"

/* ext4 keeps the rest for itself. */
enum { FULL_PERCENT = 90 };

static bool is_full(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 && status.st_blocks * DEV_BSIZE >= status.st_size / 100 * FULL_PERCENT;
}

static bool has_full_disk(const struct zone *zone)
{
    const struct container *container = NULL;
    TAILQ_FOREACH (container, &zone->containers, siblings) {
        scoped_free char *path = zone_scratch_path(zone, container->slot);
        if (container->step == STEP_STARTED && is_full(path))
            return true;
    }
    const struct volume *volume = NULL;
    TAILQ_FOREACH (volume, &zone->volumes, siblings) {
        scoped_free char *path = volume_disk_path(volume);
        if (volume->info->kind == VOLUME_KIND(DISK) && is_full(path))
            return true;
    }
    return false;
}

static uint64_t count_new_refusals(struct volume *volume)
{
    uint64_t known = volume->refusals;
    if (volume->info->kind == VOLUME_KIND(SHARED))
        volume->refusals = MAX(known, server_count_refusals(volume));
    return volume->refusals - known;
}

void quotas_look(struct zone *zone)
{
    Hedge__V1__QuotaHits *hits = &zone->quota_hits;
    struct xen_full_quotas full = xen_find_full_quotas(zone->zoned->xen, zone->info->domain);
    hits->event_channels += full.event_channels;
    hits->grants += full.grants;
    hits->xenstore_nodes += full.store_nodes;
    hits->xenstore_watches += full.store_watches;
    hits->disk_size += has_full_disk(zone);
    hits->disk_rate += disk_rate_was_reached(zone);
    struct volume *volume = NULL;
    TAILQ_FOREACH (volume, &zone->volumes, siblings)
        hits->open_files += count_new_refusals(volume);
}

Hedge__V1__QuotaHits quotas_hits(const struct zone *zone)
{
    Hedge__V1__QuotaHits hits = zone->quota_hits;
    hits.base = (ProtobufCMessage)PROTOBUF_C_MESSAGE_INIT(&hedge__v1__quota_hits__descriptor);
    const Hedge__V1__QuotaHits *wardens = zone->warden.usage ? zone->warden.usage->quota_hits : NULL;
    if (wardens) {
        hits.log_rate = wardens->log_rate;
        hits.console_rate = wardens->console_rate;
        hits.event_rate = wardens->event_rate;
    }
    return hits;
}
