#include "daemon/quarantine.h"

#include "daemon/events.h"
#include "daemon/job.h"
#include "daemon/life.h"
#include "daemon/liveness.h"
#include "daemon/migration/migration.h"
#include "daemon/network/network.h"
#include "daemon/records.h"
#include "daemon/warden-link.h"
#include "lib/file.h"
#include "lib/log.h"
#include "lib/message.h"
#include "lib/text.h"
#include "lib/units.h"

static int pause_domain(struct zone *zone, struct err *e)
{
    if (!zone->quarantine.has_paused && xen_pause_domain(zone->zoned->xen, zone->info->domain, e) < 0)
        return -1;
    zone->quarantine.has_paused = true;
    return 0;
}

int quarantine_begin(struct zone *zone, const char *reason, bool pause, struct err *e)
{
    Hedge__V1__Zone *info = zone->info;
    if (!zone_is_live(zone))
        return err_set(e, ESRCH, "zone %s is not running", info->name);
    if (info->is_driver)
        return err_set(e, ENOTSUP, "zone %s is a driver zone, whose link no quarantine cuts", info->name);
    if (!info->quarantine) {
        Hedge__V1__Quarantined quarantine = HEDGE__V1__QUARANTINED__INIT;
        quarantine.began_at = realtime_ns();
        quarantine.reason = (char *)reason;
        info->quarantine = message_copy(&quarantine);
        network_note_new_rules(zone);
        events_emit_zone(zone, "zone.quarantine", reason);
    }
    info->quarantine->paused |= pause;
    zone_changed(zone);
    /* It holds even if it cannot be saved. */
    int result = records_save_zone(zone, e);
    return pause && pause_domain(zone, e) < 0 ? -1 : result;
}

void quarantine_trigger(struct zone *zone, const char *reason)
{
    struct err e;
    migration_yield_to_quarantine(zone);
    if (zone->info->state == ZONE_STATE(STARTING) || zone->info->sleep)
        zone->quarantine.trigger = zone->quarantine.trigger ?: xstrdup(reason);
    else if (zone_is_live(zone) &&
             quarantine_begin(zone, reason, zone->zoned->settings->quarantine.pause, &e) < 0)
        log_error("quarantine zone %s: %s", zone->info->name, e.text);
}

static void audit_zone(struct zone *zone, const struct xen_domain *domain)
{
    const Hedge__Idm__Heartbeat *heard = zone->warden.usage;
    /* A new warden has heard none yet. */
    if (heard && heard->heard_at &&
        audit_finds_fault(&zone->quarantine.audit, &(struct audit_reading){realtime_ns(), domain->cpu_ns,
                                                                           heard->heard_at, heard->busy_ns}))
        quarantine_trigger(
            zone, "it reported less than half of the CPU time that it used (quarantine.on_false_report)");
    warden_ask_usage(zone);
}

static void on_audit_due(void *owner)
{
    struct zoned *zoned = owner;
    struct xen_domains domains = {0};
    struct err ignored; /* the next round tries again */
    xen_list_domains(zoned->xen, &domains, &ignored);
    struct zone *zone = NULL;
    TAILQ_FOREACH (zone, &zoned->zones, siblings) {
        const struct xen_domain *domain = xen_domains_find(&domains, &zone->uuid);
        if (domain && zone_is_live(zone) && !zone->info->quarantine)
            audit_zone(zone, domain);
        else
            zone->quarantine.audit = (struct audit){0};
    }
    free(domains.items);
    quarantine_start_audits(zoned);
}

void quarantine_start_audits(struct zoned *zoned)
{
    enum { HEARTBEATS_IN_A_ROUND = 4 };
    timer_cancel(&zoned->next_audit);
    if (zoned->settings->quarantine.on_false_report)
        timer_set(&zoned->next_audit, zoned->loop,
                  HEARTBEATS_IN_A_ROUND * zoned->settings->heartbeat.interval, on_audit_due, zoned);
}

void quarantine_advance(struct zone *zone)
{
    if (!zone_is_live(zone))
        return;
    scoped_free char *trigger = pointer_take(zone->quarantine.trigger);
    if (trigger)
        quarantine_trigger(zone, trigger);
    /* An earlier zoned may have ended between the record and the pause. */
    struct err ignored; /* the domain has gone, which is noticed elsewhere */
    if (quarantine_has_paused(zone))
        pause_domain(zone, &ignored);
}

bool quarantine_defers_end(struct zone *zone, const char *reason)
{
    Hedge__V1__Quarantined *quarantine = zone->info->quarantine;
    if (quarantine && !zone_has_domain(zone))
        quarantine_lapse(zone);
    if (!zone->info->quarantine)
        return false;
    if (*quarantine->deferred_end)
        return true;
    message_set_text(&quarantine->deferred_end, *reason ? reason : "it had ended");
    log_warning("zone %s is paused, and ends when it is released: %s", zone->info->name,
                quarantine->deferred_end);
    struct err e;
    if (quarantine_begin(zone, "", true, &e) < 0)
        log_error("zone %s: %s", zone->info->name, e.text);
    return true;
}

static int keep_disk(const struct container *container, const char *directory, struct err *e)
{
    scoped_free char *from = zone_scratch_path(container->zone, container->slot),
                     *to = xasprintf("%s/%s.ext4", directory, container->info->name);
    if (dir_make(directory, 0700, e) < 0)
        return -1;
    return link(from, to) < 0 && errno != EEXIST ? err_sys(e, "link %s", from) : 0;
}

void quarantine_lapse(struct zone *zone)
{
    if (!zone->info->quarantine)
        return;
    scoped_free char *directory =
        xasprintf("%s/evidence/%s", zone->zoned->settings->state_directory, zone->info->id);
    const struct container *container = NULL;
    struct err e;
    TAILQ_FOREACH (container, &zone->containers, siblings)
        if (container_has_disk(container) && keep_disk(container, directory, &e) < 0)
            log_error("keep a disk of zone %s: %s", zone->info->name, e.text);
    log_warning("zone %s was in quarantine, and has lost its memory; its disks are kept in %s",
                zone->info->name, directory);
    message_free(pointer_take(zone->info->quarantine));
}

int quarantine_release(struct zone *zone, struct err *e)
{
    if (!zone->info->quarantine)
        return err_set(e, EINVAL, "zone %s is not in quarantine", zone->info->name);
    if (zone->quarantine.gatherers)
        return err_set(e, EBUSY, "the evidence of zone %s is being read", zone->info->name);
    scoped_message Hedge__V1__Quarantined *former = pointer_take(zone->info->quarantine);
    if (*former->deferred_end) {
        zone_stop(zone, "%s", former->deferred_end);
        return 0;
    }
    /* Xen counts pauses, and each zoned has added one. */
    while (former->paused && xen_unpause_domain(zone->zoned->xen, zone->info->domain, e) == 0)
        continue;
    zone->quarantine.has_paused = false;
    zone->quarantine.spared_until = monotonic_ns() + zone->zoned->settings->heartbeat.deadline * NS_PER_MS;
    events_emit_change(zone, "zone.release", "");
    network_note_new_rules(zone);
    liveness_link_changed(zone);
    zone_changed(zone);
    return records_save_zone(zone, e);
}

int quarantine_check(const struct zone *zone, struct err *e)
{
    if (!zone->info->quarantine)
        return 0;
    return err_set(e, EBUSY, "zone %s is in quarantine, until zonectl release: %s", zone->info->name,
                   zone->info->quarantine->reason);
}
