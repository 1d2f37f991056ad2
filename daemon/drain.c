#include "daemon/drain.h"

#include "daemon/life.h"
#include "daemon/pool/pool.h"
#include "lib/file.h"

static char *mark_of(const struct zoned *zoned)
{
    return xasprintf("%s/drained", zoned->settings->runtime_directory);
}

bool drain_is_recorded(const struct zoned *zoned)
{
    scoped_free char *mark = mark_of(zoned);
    return access(mark, F_OK) == 0;
}

/* The node's own network and disks may depend on a driver zone. */
static bool is_spared(const struct zone *zone)
{
    return zone->info->quarantine || zone->info->is_driver;
}

int drain_begin(struct zoned *zoned, uint64_t grace_ms, struct err *e)
{
    scoped_free char *mark = mark_of(zoned);
    if (file_replace(mark, "", 0, 0600, e) < 0)
        return -1;
    zoned->is_drained = true;
    struct zone *zone = NULL;
    TAILQ_FOREACH (zone, &zoned->zones, siblings)
        if (zone->warmth.is_warm)
            zone_stop(zone, "%s", "");
        else if (!is_spared(zone))
            zone_stop_gracefully(zone, grace_ms);
    return 0;
}

int drain_undo(struct zoned *zoned, struct err *e)
{
    scoped_free char *mark = mark_of(zoned);
    if (tree_remove(mark, e) < 0)
        return -1;
    zoned->is_drained = false;
    struct zone *zone = NULL;
    TAILQ_FOREACH (zone, &zoned->zones, siblings)
        zone_changed(zone);
    pool_review_soon(zoned);
    return 0;
}

int drain_check(const struct zoned *zoned, struct err *e)
{
    if (!zoned->is_drained)
        return err_set(e, ECANCELED, "the drain was undone");
    const struct zone *zone = NULL, *stuck = NULL;
    TAILQ_FOREACH (zone, &zoned->zones, siblings)
        if (zone->stuck.code)
            stuck = zone;
        else if (!is_spared(zone) &&
                 (zone->info->state != ZONE_STATE(STOPPED) || zone_holds_network(zone) || zone->removing))
            return 0;
    return stuck ? err_set(e, stuck->stuck.code, "zone %s: %s", stuck->info->name, stuck->stuck.text) : 1;
}
