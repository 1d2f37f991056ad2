/* From a file of memory, or a domain that could not be saved, to a zone that runs. */
#include "daemon/disk/rate.h"
#include "daemon/events.h"
#include "daemon/life.h"
#include "daemon/liveness.h"
#include "daemon/network/network.h"
#include "daemon/records.h"
#include "daemon/resources/resources.h"
#include "daemon/sleep/internal.h"
#include "daemon/warden-link.h"
#include "lib/log.h"
#include "lib/message.h"
#include "lib/units.h"

/* Linux corrects a clock for 500 parts in a million, and measures its counter to about that. */
enum { COUNTER_TOLERANCE_ONE_IN = 2000 };

enum { CARD_FIRST_MS = 1000 };

static void on_deadline(void *owner)
{
    struct zone *zone = owner;
    zone->wants_last_words = true;
    zone_stop(zone, "it did not wake within %g s (zones.start_timeout)",
              (double)zone->zoned->settings->zones.start_timeout / 1000);
}

void waking_take_up_domain(struct zone *zone)
{
    struct xen_domain domain;
    struct err e;
    zone->warden = (struct warden){.listener = -1};
    zone->has_card = true;
    zone->sleep.is_roused = false;
    zone->sleep.uncapped_since = monotonic_ns();
    zone->filter.throttle = THROTTLE_UNKNOWN;
    zone->resources = (struct zone_resources){0};
    zone->disk_rate = (struct disk_rate){0};
    timer_set(&zone->deadline, zone->zoned->loop, zone->zoned->settings->zones.start_timeout, on_deadline,
              zone);
    if (xen_find_domain(zone->zoned->xen, zone->info->domain, &domain, &e) < 0 ||
        sleep_loosen_cap(zone, &e) < 0 || warden_prepare(zone, &e) < 0) {
        zone_fail(zone, &e);
        return;
    }
    resources_adopt(zone, &domain);
    resources_review(zone->zoned);
}

void waking_begin(struct zone *zone)
{
    connection_close(&zone->sleep.packet_watch);
    sleep_enter_phase(zone, SLEEP_PHASE(WAKING));
    if (zone->info->n_addresses)
        network_resume(zone);
    if (zone_has_domain(zone))
        waking_take_up_domain(zone);
}

static void on_placed(struct job *job, const struct err *failure)
{
    job->zone->has_disks = true;
    if (failure)
        zone_fail(job->zone, failure);
}

void waking_place_disks(struct zone *zone)
{
    job_start(zone, NULL, job_place_saved_disks, on_placed);
}

/* It has not run, so its file is still good. */
static void sleep_on(struct zone *zone, const struct err *failure)
{
    log_warning("zone %s could not be woken: %s", zone->info->name, failure->text);
    network_abandon(zone);
    zone->info->domain = 0;
    zone->info->sleep->is_brief = false;
    zone->sleep.has_remains = true;
    sleep_enter_phase(zone, SLEEP_PHASE(ASLEEP));
    sleep_note_setback(zone, failure);
    sleep_retry_later(zone);
}

static void on_restored(struct job *job, const struct err *failure)
{
    struct zone *zone = job->zone;
    struct err e;
    if (!zone_is_live(zone))
        return;
    if (!failure) {
        zone->info->domain = job->built.id;
        zone->console_port = job->built.console_port;
    }
    /* Unless this is on record, the next zoned would restore memory that is older than the disks. */
    if (!failure && records_save_zone(zone, &e) < 0)
        failure = &e;
    if (failure && (zone->info->sleep->is_restored || zone->closed)) {
        zone_fail(zone, failure);
    } else if (failure) {
        sleep_on(zone, failure);
    } else {
        waking_take_up_domain(zone);
    }
}

static void on_roused(struct job *job, const struct err *failure)
{
    if (failure)
        zone_fail(job->zone, failure);
    else
        disk_rate_renew(job->zone);
}

static bool counter_has_changed(const struct zone *zone)
{
    uint32_t before = zone->info->sleep->counter_khz, now = xen_counter_khz(zone->zoned->xen);
    return !now || MAX(before, now) - MIN(before, now) > before / COUNTER_TOLERANCE_ONE_IN;
}

static void finish(struct zone *zone)
{
    scoped_message Hedge__V1__Sleep *was = pointer_take(zone->info->sleep);
    scoped_free char *path = zone_memory_path(zone);
    timer_cancel(&zone->deadline);
    zone->sleep.is_to_wake = false;
    if (zone->info->dialling)
        network_note_new_rules(zone);
    records_note_zone(zone);
    unlink(path);
    idle_charge_uncapped_time(zone, monotonic_ns());
    liveness_link_changed(zone);
    zone_changed(zone); /* or its idle time would begin only with its next change */
    if (!was->is_moving)
        events_emit_zone(zone, was->is_restored ? "zone.start" : "zone.wake", "");
}

void waking_advance(struct zone *zone)
{
    bool has_network = network_advance(zone);
    if (zone->sleep.is_roused)
        disk_rate_advance(zone);
    if (!zone_is_live(zone) || zone->working)
        return;
    if (zone->info->sleep->is_moving && has_network && zone->warden.listener >= 0)
        timer_cancel(&zone->pause);
    /* Its containers run already, whatever else it waits for. */
    if (zone->info->sleep->is_moving && zone_has_booted(zone) && !has_network)
        timer_cancel(&zone->deadline);
    if (!zone->has_disks) {
        waking_place_disks(zone);
    } else if (!zone_has_domain(zone)) {
        /* Its card has to come with the address that the plugins chose. */
        if ((!zone->info->network || *zone->info->mac) && !zone->zoned->pool.is_yielding)
            job_start(zone, NULL, job_restore_domain, on_restored);
    } else if (!zone->sleep.is_roused) {
        zone->sleep.is_roused = true;
        if (zone->info->sleep->is_moving && !has_network)
            zone_pause_for(zone, CARD_FIRST_MS);
        job_start(zone, NULL, job_rouse_domain, on_roused);
    } else if (zone->configured && has_network) {
        finish(zone);
    } else if (zone->configured) {
        /* It runs, and only waits for zone-net, which is no reason to end it. */
        timer_cancel(&zone->deadline);
        warden_advance(zone);
        resources_advance(zone);
        idle_charge_uncapped_time(zone, monotonic_ns());
    } else if (zone->info->sleep->is_moving && zone->pause) {
        /* Its containers need no warden to run, and its card comes up sooner with the CPUs to itself. */
    } else if (!warden_advance(zone) && (has_network || zone->info->n_addresses) && zone_has_booted(zone) &&
               !zone->configure_call && !zone->pause) {
        zone_configure(zone, counter_has_changed(zone));
    }
}
