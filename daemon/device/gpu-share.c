#include "daemon/device/gpu-share.h"

#include "daemon/lookup.h"
#include "lib/driver-settings.h"
#include "lib/driver.h"
#include "lib/text.h"

struct zone *gpu_share_find_server(struct zoned *zoned, const char *driver)
{
    scoped_free char *name = xasprintf(DRIVER_ZONE_PREFIX "%s", driver);
    struct zone *zone = lookup_by_name(zoned, name);
    return zone && zone->info->serves_gpu && zone->info->state < ZONE_STATE(STOPPING) ? zone : NULL;
}

static bool is_taken(const struct zoned *zoned, const Hedge__V1__GpuShare *share)
{
    const struct zone *zone = NULL;
    TAILQ_FOREACH (zone, &zoned->zones, siblings) {
        const Hedge__V1__GpuShare *its = zone->info->gpu_share;
        if (its && zone->info->state != ZONE_STATE(STOPPED) && its->number == share->number &&
            text_equal(its->driver, share->driver))
            return true;
    }
    return false;
}

int gpu_share_admit(struct zoned *zoned, const char *driver, Hedge__V1__GpuShare *share,
                    Hedge__V1__Zone *info, struct err *e)
{
    if (!*driver)
        return 0;
    const struct driver_settings *declared = driver_find(zoned->settings, driver);
    if (!declared || !declared->shares)
        return err_set(e, ENOENT, "hedge.yaml has no driver \"%.40s\" of the kind " DRIVER_GPU, driver);
    if (info->sleep_after_ms || info->user_namespace)
        return err_set(e, ENOTSUP, "a zone with a share of a GPU cannot %s",
                       info->sleep_after_ms ? "sleep" : "have a user namespace");
    if (!gpu_share_find_server(zoned, declared->name))
        return err_set(e, EBUSY, "the driver %s has no zone; see journalctl HEDGE_EVENT=driver.down", driver);
    hedge__v1__gpu_share__init(share);
    share->driver = declared->name;
    while (is_taken(zoned, share))
        share->number++;
    if (share->number >= declared->shares)
        return err_set(e, EBUSY, "every share of the GPU %s is taken", driver);
    info->gpu_share = share;
    return 0;
}
