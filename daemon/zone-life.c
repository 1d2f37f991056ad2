#include <stdarg.h>
#include <stdio.h>

#include "daemon/console.h"
#include "daemon/device/gpu-share.h"
#include "daemon/disk/rate.h"
#include "daemon/events.h"
#include "daemon/job.h"
#include "daemon/life.h"
#include "daemon/migration/migration.h"
#include "daemon/network/dialling.h"
#include "daemon/network/network.h"
#include "daemon/pool/pool.h"
#include "daemon/process.h"
#include "daemon/quarantine.h"
#include "daemon/records.h"
#include "daemon/resources/resources.h"
#include "daemon/restart.h"
#include "daemon/sleep/sleep.h"
#include "daemon/volume/volumes.h"
#include "daemon/warden-link.h"
#include "lib/log.h"
#include "lib/message.h"
#include "lib/tally.h"
#include "lib/units.h"

enum {
    TEARDOWN_RETRY_MS = 5000,
    /* How long the last container's execs get to deliver their output. */
    WIND_DOWN_MS = 3000,
    /* And how long a zone gets to write out its DISK volumes. */
    FLUSH_MS = 30000,
};

void zone_pause_for(struct zone *zone, uint64_t delay_ms)
{
    timer_set(&zone->pause, zone->zoned->loop, delay_ms, zone_on_timer, zone);
}

void zone_stop(struct zone *zone, const char *reason_format, ...)
{
    if (zone->info->state >= ZONE_STATE(STOPPING))
        return;
    char reason[sizeof zone->stuck.text];
    va_list args;
    va_start(args, reason_format);
    vsnprintf(reason, sizeof reason, reason_format, args);
    va_end(args);
    if (quarantine_defers_end(zone, reason))
        return;
    /* A zone that never came to run was never the user's to remove. */
    bool was_starting = zone->info->state == ZONE_STATE(STARTING);
    if (was_starting && !zone->removing && !zone->warmth.is_warm && *reason)
        tally_add("failure", "start", "", 0);
    zone->removing |= was_starting && !restart_is_under_way(zone);
    zone->info->state = ZONE_STATE(STOPPING);
    message_set_text(&zone->info->reason, reason);
    connection_close(&zone->configure_call);
    timer_cancel(&zone->pause);
    timer_cancel(&zone->deadline);
    resources_stop(zone);
    records_note_zone(zone);
    zone_changed(zone);
}

void zone_fail(struct zone *zone, const struct err *failure)
{
    if (zone->info->state == ZONE_STATE(STARTING))
        zone->start_errno = failure->code;
    zone_stop(zone, "%s", failure->text);
}

void zone_stop_gracefully(struct zone *zone, uint64_t grace_ms)
{
    if (zone->info->state == ZONE_STATE(STARTING))
        zone_stop(zone, "it was stopped while it was starting");
    struct container *container = NULL;
    TAILQ_FOREACH (container, &zone->containers, siblings)
        container_stop_or_abort(container, grace_ms);
    zone->closed = true;
    zone_changed(zone);
}

void zone_remove(struct zone *zone)
{
    if (quarantine_defers_end(zone, "it was removed"))
        return;
    zone->removing = true;
    if (zone->info->state < ZONE_STATE(STOPPING))
        zone_stop(zone, "it was removed");
    else
        records_note_zone(zone);
    zone_changed(zone);
}

static bool any_container(const struct zone *zone, bool (*test)(const struct container *container))
{
    const struct container *container = NULL;
    TAILQ_FOREACH (container, &zone->containers, siblings)
        if (test(container))
            return true;
    return false;
}

static bool is_unfinished(const struct container *container)
{
    return !container_has_exited(container);
}

static bool is_claimed(const struct container *container)
{
    return !container_is_unclaimed(container);
}

static void advance_containers(struct zone *zone)
{
    for (struct container *container = TAILQ_FIRST(&zone->containers), *next; container; container = next) {
        next = TAILQ_NEXT(container, siblings);
        container_advance(container);
    }
}

static void wind_down(struct zone *zone)
{
    bool flushes = volumes_close_disks(zone),
         lingers = flushes || zone->exec_count > 0 || dialling_is_busy(zone);
    if (lingers && !zone->winding_down) {
        zone->winding_down = true;
        zone_pause_for(zone, flushes ? FLUSH_MS : WIND_DOWN_MS);
    } else if (!lingers || !zone->pause) {
        zone_stop(zone, "%s", "");
    }
}

static void advance_running(struct zone *zone)
{
    bool wanted = any_container(zone, is_unfinished) || (zone->info->kept_open && !zone->closed);
    if (sleep_advance(zone) || zone->info->state >= ZONE_STATE(STOPPING))
        return;
    disk_rate_advance(zone);
    if (zone->info->state == ZONE_STATE(STARTING) && wanted)
        zone_advance_start(zone);
    if (zone->has_disks)
        warden_advance(zone);
    /* Either may have stopped it. */
    if (zone->info->state >= ZONE_STATE(STOPPING))
        return;
    quarantine_advance(zone);
    if (zone_is_live(zone)) {
        network_throttle(zone);
        network_send_rules(zone);
        dialling_advance(zone);
        gpu_channel_advance(zone);
    }
    if (zone->info->quarantine) {
        /* Even the disks of containers that have ended stay. */
    } else if (!wanted) {
        wind_down(zone);
    } else if (zone->has_disks) {
        advance_containers(zone);
        volumes_advance(zone);
    }
    resources_advance(zone);
}

static bool is_stuck(struct zone *zone, const struct err *failure)
{
    zone->stuck = failure ? *failure : (struct err){0};
    if (failure) {
        log_error("clean up after zone %s, to be tried again: %s", zone->info->name, failure->text);
        zone_pause_for(zone, TEARDOWN_RETRY_MS);
    }
    return failure != NULL;
}

static void on_torn_down(struct job *job, const struct err *failure)
{
    struct zone *zone = job->zone;
    zone->info->domain = 0;
    if (zone->warmth.is_warm)
        pool_note_teardown(zone);
    if (is_stuck(zone, failure))
        return;
    volumes_end(zone);
    if (zone->wants_last_words)
        console_add_last_words(zone);
    struct container *container = NULL;
    TAILQ_FOREACH (container, &zone->containers, siblings)
        container_outlived_zone(container);
    zone->info->state = ZONE_STATE(STOPPED);
    zone->info->stopped_at = realtime_ns();
    records_note_zone(zone);
    events_emit_zone(zone, "zone.stop", zone->info->reason);
}

/* Output and exit statuses may still be in the rings, and the cause of a crash in the console. */
static bool drain(struct zone *zone)
{
    if (!zone_has_domain(zone) || !(any_container(zone, is_unfinished) || zone->wants_last_words))
        return true;
    if (!zone->warden.finishing) {
        if (warden_advance(zone) || zone->warden.timer)
            return false;
        struct err ignored; /* the domain may be gone */
        xen_pause_domain(zone->zoned->xen, zone->info->domain, &ignored);
        warden_finish(zone);
    }
    return !zone->warden.control;
}

static void on_files_deleted(struct job *job, const struct err *failure)
{
    struct zone *zone = job->zone;
    struct err e;
    if (is_stuck(zone, failure) || is_stuck(zone, records_delete_zone(zone, &e) < 0 ? &e : NULL))
        return;
    restart_make_durable(zone);
    events_emit_zone(zone, "zone.remove", "");
    struct images *images = zone->zoned->images;
    zone_unlist(zone);
    images_sweep(images);
}

static void on_network_released(struct job *job, const struct err *failure)
{
    struct zone *zone = job->zone;
    if (is_stuck(zone, failure))
        return;
    zone->network_released = true;
    if (!zone->info->address_is_elsewhere)
        message_free(pointer_take(zone->info->kept_address));
    while (zone->info->n_addresses)
        free(zone->info->addresses[--zone->info->n_addresses]);
    records_note_zone(zone);
}

/* The network goes only now: its addresses must not serve another zone while the domain may use them, and
 * a slow plugin must not hide that the containers have ended. */
static void advance_stopped(struct zone *zone)
{
    if (!zone->removing && !zone->info->kept_open &&
        (TAILQ_EMPTY(&zone->containers) || (zone->info->auto_remove && !any_container(zone, is_claimed))))
        zone_remove(zone);
    if (zone_holds_network(zone))
        job_start(zone, NULL, job_release_network, on_network_released);
    else if (zone->removing)
        job_start(zone, NULL, job_delete_files, on_files_deleted);
    else if (!zone->info->migration)
        restart_advance(zone);
}

void zone_advance(struct zone *zone)
{
    if (!migration_advance(zone) && zone->info->state < ZONE_STATE(STOPPING))
        advance_running(zone);
    if (zone->info->state == ZONE_STATE(STOPPING)) {
        network_abandon(zone);
        gpu_channel_stop(zone);
        sleep_abandon(zone);
    }
    if (zone->info->state == ZONE_STATE(STOPPED))
        advance_containers(zone);
    if (zone->working || zone->pause)
        return;
    if (zone->info->state == ZONE_STATE(STOPPING) && drain(zone)) {
        warden_disconnect(zone);
        job_start(zone, NULL, job_tear_down, on_torn_down);
    } else if (zone->info->state == ZONE_STATE(STOPPED)) {
        advance_stopped(zone);
    }
}
