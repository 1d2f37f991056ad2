#include <stdarg.h>
#include <stdio.h>
#include <sys/random.h>

#include "daemon/console.h"
#include "daemon/events.h"
#include "daemon/job.h"
#include "daemon/life.h"
#include "daemon/liveness.h"
#include "daemon/network/network.h"
#include "daemon/process.h"
#include "daemon/records.h"
#include "daemon/volume/volumes.h"
#include "daemon/warden-link.h"
#include "lib/log.h"
#include "lib/message.h"
#include "lib/units.h"

enum {
    ENTROPY_BYTES = 64,
    TEARDOWN_RETRY_MS = 5000,
    /* How long the last container's execs get to deliver their output. */
    WIND_DOWN_MS = 3000,
    /* And how long a zone gets to write out its DISK volumes. */
    FLUSH_MS = 30000,
};

static void on_pause_over(void *owner)
{
    zone_changed(owner);
}

static void pause_for(struct zone *zone, uint64_t delay_ms)
{
    timer_set(&zone->pause, zone->zoned->loop, delay_ms, on_pause_over, zone);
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
    /* A zone that never came to run was never the user's to remove. */
    zone->removing |= zone->info->state == ZONE_STATE(STARTING);
    zone->info->state = ZONE_STATE(STOPPING);
    message_set_text(&zone->info->reason, reason);
    connection_close(&zone->configure_call);
    timer_cancel(&zone->pause);
    timer_cancel(&zone->deadline);
    records_note_zone(zone);
    zone_changed(zone);
}

void zone_fail(struct zone *zone, const struct err *failure)
{
    if (zone->info->state == ZONE_STATE(STARTING))
        zone->start_errno = failure->code;
    zone_stop(zone, "%s", failure->text);
}

void zone_remove(struct zone *zone)
{
    zone->removing = true;
    if (zone->info->state < ZONE_STATE(STOPPING))
        zone_stop(zone, "it was removed");
    else
        records_note_zone(zone);
    zone_changed(zone);
}

static void on_built(struct job *job, const struct err *failure)
{
    struct zone *zone = job->zone;
    if (failure) {
        zone_fail(zone, failure);
        return;
    }
    zone->info->domain = job->built.id;
    zone->console_port = job->built.console_port;
    zone_end_phase(zone, "build");
    /* It may have crashed before we knew it as this zone's. */
    liveness_check_domains(zone->zoned);
    struct err e;
    if (warden_prepare(zone, &e) < 0)
        zone_fail(zone, &e);
}

static void on_disks_created(struct job *job, const struct err *failure)
{
    job->zone->has_disks = true;
    job->zone->addons_extent = job->extents[DISK_IMAGES];
    if (failure)
        zone_fail(job->zone, failure);
}

static void on_configure_lost(void *owner)
{
    struct zone *zone = owner;
    connection_close(&zone->configure_call);
    pause_for(zone, CALL_RETRY_MS);
}

static void on_configured(void *owner, const void *message)
{
    struct zone *zone = owner;
    const Hedge__Idm__FromZone *answer = warden_answer(message);
    zone->configured = true;
    if (answer->kind_case == FROM_ZONE(FAILURE))
        zone_stop(zone, "it could not be set up: %s", answer->failure->text);
    connection_close(&zone->configure_call);
    zone_changed(zone);
}

static void configure(struct zone *zone)
{
    static const struct connection_observer observer = {.received = on_configured, .lost = on_configure_lost};
    uint8_t entropy[ENTROPY_BYTES];
    if (getrandom(entropy, sizeof entropy, 0) != sizeof entropy)
        abort();
    Hedge__Idm__Extent addons = extent_for_zone(zone->addons_extent);
    Hedge__Idm__Configure request = HEDGE__IDM__CONFIGURE__INIT;
    scoped_free char *resolver = network_resolver_text(zone), *hosts = network_hosts_text(zone);
    request.hostname = zone->info->hostname;
    request.resolver = message_bytes(resolver);
    request.hosts = message_bytes(hosts);
    request.sysctls = zone->info->sysctls, request.n_sysctls = zone->info->n_sysctls;
    request.entropy = (ProtobufCBinaryData){sizeof entropy, entropy};
    request.realtime_ns = realtime_ns();
    request.heartbeat_ms = zone->heartbeat_ms;
    request.kernel_addons = addons.size ? &addons : NULL;
    struct err ignored; /* a lost warden is restarted, which brings us here again */
    zone->configure_call =
        warden_call(zone, to_zone(CONFIGURE, .configure = &request), &observer, zone, &ignored);
}

static void advance_start(struct zone *zone)
{
    if (!zone->working && !zone_has_domain(zone))
        job_start(zone, NULL, job_build_domain, on_built);
    else if (!zone->working && !zone->has_disks)
        job_start(zone, NULL, job_create_disks, on_disks_created);
    bool has_network = network_advance(zone);
    if (zone->info->state != ZONE_STATE(STARTING) || !zone_has_booted(zone))
        return;
    if (zone->info->n_start_phases == 1)
        zone_end_phase(zone, "boot");
    if (!has_network || zone->configured || zone->configure_call || zone->pause)
        return;
    if (zone->info->network && zone->info->n_start_phases == 2)
        zone_end_phase(zone, "network");
    configure(zone);
}

static void mark_running(struct zone *zone, const char *last_phase)
{
    zone_end_phase(zone, last_phase);
    timer_cancel(&zone->deadline);
    zone->info->state = ZONE_STATE(RUNNING);
    records_note_zone(zone);
    events_emit_zone(zone, "zone.start", "");
    liveness_link_changed(zone);
}

void zone_container_started(struct zone *zone)
{
    if (zone->info->state >= ZONE_STATE(STOPPING))
        return;
    /* Not before, or a small share of a CPU would make the boot take minutes. */
    uint32_t millis = zone->info->cpu_millis;
    struct err e;
    if (millis % 1000 && xen_cap_domain(zone->zoned->xen, zone->info->domain, howmany(millis, 10), &e) < 0)
        zone_fail(zone, &e);
    else if (zone->info->state == ZONE_STATE(STARTING))
        mark_running(zone, "container");
}

static void on_deadline(void *owner)
{
    struct zone *zone = owner;
    const char *missed = !zone_has_booted(zone)   ? "boot"
                         : zone_takes_calls(zone) ? "take its settings"
                                                  : "get its network";
    struct err e;
    err_record(&e, ETIMEDOUT, "it did not %s within %g s (zones.start_timeout)", missed,
               (double)zone->zoned->settings.zones.start_timeout / 1000);
    zone->wants_last_words = true;
    zone_fail(zone, &e);
}

void zone_set_deadline(struct zone *zone)
{
    timer_set(&zone->deadline, zone->zoned->loop, zone->zoned->settings.zones.start_timeout, on_deadline,
              zone);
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
    bool flushes = volumes_close_disks(zone), lingers = flushes || zone->exec_count > 0;
    if (lingers && !zone->winding_down) {
        zone->winding_down = true;
        pause_for(zone, flushes ? FLUSH_MS : WIND_DOWN_MS);
    } else if (!lingers || !zone->pause) {
        zone_stop(zone, "%s", "");
    }
}

static void advance_running(struct zone *zone)
{
    bool wanted = any_container(zone, is_unfinished) || (zone->info->kept_open && !zone->closed);
    if (zone->info->state == ZONE_STATE(STARTING) && wanted)
        advance_start(zone);
    if (zone->info->state == ZONE_STATE(STARTING) && zone->info->kept_open && zone->configured)
        mark_running(zone, "configure");
    if (zone->has_disks)
        warden_advance(zone);
    if (!wanted) {
        wind_down(zone);
    } else if (zone->has_disks) {
        advance_containers(zone);
        volumes_advance(zone);
    }
}

static bool is_stuck(struct zone *zone, const struct err *failure)
{
    zone->stuck = failure ? *failure : (struct err){0};
    if (failure) {
        log_error("clean up after zone %s, to be tried again: %s", zone->info->name, failure->text);
        pause_for(zone, TEARDOWN_RETRY_MS);
    }
    return failure != NULL;
}

static void on_torn_down(struct job *job, const struct err *failure)
{
    struct zone *zone = job->zone;
    zone->info->domain = 0;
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
}

void zone_advance(struct zone *zone)
{
    if (zone->info->state < ZONE_STATE(STOPPING))
        advance_running(zone);
    if (zone->info->state == ZONE_STATE(STOPPING))
        network_abandon(zone);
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
