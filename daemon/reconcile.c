#include "daemon/reconcile.h"

#include <dirent.h>

#include "daemon/disk/rate.h"
#include "daemon/job.h"
#include "daemon/life.h"
#include "daemon/liveness.h"
#include "daemon/lookup.h"
#include "daemon/migration/migration.h"
#include "daemon/pool/pool.h"
#include "daemon/quarantine.h"
#include "daemon/resources/resources.h"
#include "daemon/restart.h"
#include "daemon/sleep/sleep.h"
#include "daemon/volume/volumes.h"
#include "daemon/warden-link.h"
#include "lib/log.h"
#include "lib/message.h"

/* How long automatic removal waits for the clients of the last zoned to come back for their output. */
enum { CLIENT_GRACE_MS = 10000 };

/* A zone's directory is made before anything else of it and deleted last, so it finds what has no record. */
static int list_unrecorded(struct zoned *zoned, struct err *e)
{
    scoped_free char *path = xasprintf("%s/zones", zoned->settings->state_directory);
    DIR *directory = opendir(path);
    if (!directory)
        return err_sys(e, "open %s", path);
    for (const struct dirent *entry; (entry = readdir(directory));) {
        struct uuid uuid;
        if (!uuid_read(entry->d_name, &uuid) || lookup_by_id(zoned, entry->d_name))
            continue;
        log_warning("zone %s has no record, and is removed", entry->d_name);
        Hedge__V1__Zone info = HEDGE__V1__ZONE__INIT;
        info.id = info.name = (char *)entry->d_name;
        zone_new(zoned, message_copy(&info));
    }
    closedir(directory);
    return 0;
}

static void adopt(struct zone *zone, const struct xen_domain *domain)
{
    struct err e;
    /* The last zoned may have ended in the middle of a sample. */
    scoped_free char *mark = zone_sampling_mark(zone);
    if (unlink(mark) == 0 && domain && domain->state == DOMAIN_PAUSED && zone_is_live(zone) &&
        !quarantine_has_paused(zone))
        xen_unpause_domain(zone->zoned->xen, domain->id, &e);
    zone->has_disks = true;
    zone->has_card = zone->warmth.is_warm;
    zone->configured = !zone->warmth.is_warm;
    zone->filter.throttle = zone->warmth.is_warm ? 0 : THROTTLE_UNKNOWN;
    if (zone_is_live(zone))
        resources_adopt(zone, domain);
    if (warden_adopt(zone, &e) < 0)
        zone_stop(zone, "its warden could not be restarted: %s", e.text);
    liveness_link_changed(zone);
    volumes_adopt(zone);
    disk_rate_renew(zone);
    struct container *container = NULL;
    TAILQ_FOREACH (container, &zone->containers, siblings)
        if (container->step < STEP_STARTED) {
            /* Its client was told that the start failed. */
            container->removing = true;
            container_set_deadline(container);
        }
}

static void reconcile_zone(struct zone *zone, const struct xen_domain *domain)
{
    struct err e;
    restart_adopt(zone);
    migration_adopt(zone, domain);
    if (zone->info->state == ZONE_STATE(UNRESPONSIVE))
        zone->info->state = ZONE_STATE(RUNNING);
    if (zone->info->state == ZONE_STATE(STARTING) && !(zone->warmth.is_warm && pool_adopt(zone, domain)))
        zone_stop(zone, "%s", zone->warmth.is_warm ? "" : "zoned ended while it was starting");
    if (zone_open_directory(zone, &e) < 0 && !zone->removing)
        log_error("zone %s: %s", zone->info->name, e.text);
    bool sleeps = zone->info->sleep && zone_is_live(zone) && !zone->removing;
    if (!sleeps && (!domain || zone->removing))
        zone->info->domain = 0;
    if (sleeps)
        sleep_adopt(zone, domain);
    else if (zone_has_domain(zone))
        adopt(zone, domain);
    else
        zone_stop(zone, "its domain ended while zoned was down, as it does when the node restarts");
    timer_set(&zone->client_grace, zone->zoned->loop, CLIENT_GRACE_MS, zone_on_timer, zone);
    zone_changed(zone);
}

int reconcile(struct zoned *zoned, struct err *e)
{
    struct xen_domains domains;
    if (list_unrecorded(zoned, e) < 0 || xen_list_domains(zoned->xen, &domains, e) < 0)
        return -1;
    struct zone *zone = NULL;
    TAILQ_FOREACH (zone, &zoned->zones, siblings)
        reconcile_zone(zone, xen_domains_find(&domains, &zone->uuid));
    free(domains.items);
    liveness_check_domains(zoned);
    return 0;
}
