/* Falling asleep, and sleeping. */
#include "daemon/events.h"
#include "daemon/life.h"
#include "daemon/lookup.h"
#include "daemon/migration/migration.h"
#include "daemon/network/network.h"
#include "daemon/records.h"
#include "daemon/resources/resources.h"
#include "daemon/sleep/internal.h"
#include "daemon/volume/volumes.h"
#include "daemon/warden-link.h"
#include "lib/boot-id.h"
#include "lib/log.h"
#include "lib/message.h"
#include "lib/text.h"
#include "lib/units.h"

enum { RETRY_MS = 2000 };

int sleep_check(const struct zone *zone, struct err *e)
{
    return migration_check_none(zone, e) < 0 ? -1 : sleep_check_savable(zone, e);
}

int sleep_check_savable(const struct zone *zone, struct err *e)
{
    if (zone->info->sleep && zone_is_live(zone))
        return 0;
    if (zone_check_running(zone, e) < 0)
        return -1;
    if (zone->closed || zone->winding_down)
        return err_set(e, ESRCH, "zone %s is being stopped", zone->info->name);
    if (zone->info->n_devices)
        return err_set(e, ENOTSUP, "zone %s cannot be saved, since it has the device %s", zone->info->name,
                       zone->info->devices[0]);
    if (zone->info->gpu_share)
        return err_set(e, ENOTSUP, "zone %s cannot be saved, since it has a share of a GPU",
                       zone->info->name);
    if (zone->is_sampled)
        return err_set(e, EBUSY, "zone %s is being profiled", zone->info->name);
    const struct volume *volume = NULL;
    TAILQ_FOREACH (volume, &zone->volumes, siblings)
        if (volume->info->kind == VOLUME_KIND(SHARED))
            return err_set(e, ENOTSUP, "zone %s cannot be saved, since it shares %.300s with the node",
                           zone->info->name, volume->info->source);
    return 0;
}

void sleep_request(struct zone *zone)
{
    Hedge__V1__Sleep *sleep = zone->info->sleep;
    zone->sleep.wishes++;
    if (sleep && sleep->is_brief) {
        sleep->is_brief = false;
        records_note_zone(zone);
    }
    zone_changed(zone);
}

void sleep_wake(struct zone *zone)
{
    zone->sleep.is_to_wake = zone->info->sleep != NULL;
    zone_changed(zone);
}

bool sleep_is_deep(const struct zone *zone)
{
    return zone_is_live(zone) && zone->info->sleep && zone->info->sleep->phase == SLEEP_PHASE(ASLEEP) &&
           !zone->sleep.has_remains;
}

void sleep_note_setback(struct zone *zone, const struct err *failure)
{
    zone->sleep.failure = *failure;
    zone->sleep.setbacks++;
    sleep_note_use(zone);
    zone_changed(zone);
}

void sleep_enter_phase(struct zone *zone, Hedge__V1__Sleep__Phase phase)
{
    zone->info->sleep->phase = phase;
    records_note_zone(zone);
    zone_changed(zone);
}

bool sleep_is_at_rest(const struct zone *zone)
{
    const struct container *container = NULL;
    TAILQ_FOREACH (container, &zone->containers, siblings)
        if (container->step != STEP_RELEASED &&
            (container->step != STEP_STARTED || container->kill_at || container->removing))
            return false;
    const struct volume *volume = NULL;
    TAILQ_FOREACH (volume, &zone->volumes, siblings)
        if (volume->stage != VOLUME_IN_USE || volume->refresh || volume->sharing)
            return false;
    return !zone->working && zone->warden.link == LINK_STATE(UP) && !zone->info->filter_is_pending;
}

/* The domain may go only once the next zoned would know of the file. */
static int record_as_asleep(struct zone *zone, uint64_t memory, struct err *e)
{
    Hedge__V1__Zone *info = zone->info;
    uint32_t domain = info->domain;
    info->sleep->memory_bytes = MAX(roundup(memory, MIB), info->elastic ? 0 : info->memory_bytes);
    info->sleep->phase = SLEEP_PHASE(ASLEEP);
    info->domain = 0;
    if (records_save_zone(zone, e) == 0)
        return 0;
    info->domain = domain;
    return -1;
}

static void on_saved(struct job *job, const struct err *failure)
{
    struct zone *zone = job->zone;
    struct err e;
    scoped_message Hedge__V1__BlockDevices *block_devices = job->block_devices;
    if (!zone_is_live(zone))
        return;
    idle_charge_uncapped_time(zone, job->suspended_at ?: monotonic_ns());
    zone->info->sleep->block_devices = pointer_take(block_devices);
    if (!failure && record_as_asleep(zone, job->memory, &e) == 0) {
        zone->has_card = false;
        zone->sleep.has_remains = true;
        return;
    }
    failure = failure ?: &e;
    log_warning("zone %s goes on, since it could not be saved: %s", zone->info->name, failure->text);
    sleep_note_setback(zone, failure);
    waking_begin(zone);
}

/* Its CPUs are free for others meanwhile. */
static void release_cpus(struct zone *zone)
{
    const Hedge__V1__Pin *pin = zone->info->pin;
    Hedge__V1__Pin *kept = pin && pin->reason == HEDGE__V1__PIN__REASON__MANUAL ? message_copy(pin) : NULL;
    resources_stop(zone);
    zone->info->pin = kept;
}

int sleep_begin_falling(struct zone *zone, struct err *e)
{
    Hedge__V1__Sleep sleep = HEDGE__V1__SLEEP__INIT;
    sleep.since = realtime_ns();
    sleep.boot_id = (char *)boot_id();
    sleep.counter_khz = xen_counter_khz(zone->zoned->xen);
    sleep.paging_bytes = xen_paging_memory(zone->zoned->xen, zone->info->domain);
    sleep.is_brief = !zone->sleep.wishes && !zone->sleep.idle.is_reached;
    sleep.is_moving = zone->info->migration != NULL;
    zone->sleep.is_unasked = !zone->sleep.wishes && !zone->sleep.readers && !sleep.is_moving;
    zone->sleep.uncapped_since = monotonic_ns();
    zone->sleep.debt_ms = 0;
    sleep_note_use(zone);
    zone->info->sleep = message_copy(&sleep);
    /* Or the next zoned would take the suspended domain for one that has ended. */
    if (records_save_zone(zone, e) < 0) {
        message_free(pointer_take(zone->info->sleep));
        return -1;
    }
    release_cpus(zone);
    network_abandon(zone);
    warden_disconnect(zone);
    zone->configured = false;
    return 0;
}

static void fall(struct zone *zone)
{
    struct err e;
    if (sleep_check(zone, &e) < 0 || sleep_begin_falling(zone, &e) < 0) {
        log_warning("zone %s stays awake: %s", zone->info->name, e.text);
        sleep_note_setback(zone, &e);
        return;
    }
    job_start(zone, NULL, job_save_domain, on_saved);
}

void sleep_retry_later(struct zone *zone)
{
    timer_set(&zone->sleep.retry, zone->zoned->loop, RETRY_MS, zone_on_timer, zone);
}

static void on_put_away(struct job *job, const struct err *failure)
{
    struct zone *zone = job->zone;
    if (failure) {
        log_error("zone %s sleeps, but its domain is still there: %s", zone->info->name, failure->text);
        sleep_note_setback(zone, failure);
        sleep_retry_later(zone);
        return;
    }
    zone->sleep.has_remains = false;
    zone->sleep.falls++;
    resources_review(zone->zoned);
    events_emit_zone(zone, "zone.sleep", "");
}

static void on_watch_lost(void *owner)
{
    struct zone *zone = owner;
    connection_close(&zone->sleep.packet_watch);
    timer_set(&zone->sleep.watch_retry, zone->zoned->loop, RETRY_MS, zone_on_timer, zone);
}

static void on_packet(void *owner, const void *message)
{
    struct zone *zone = owner;
    const Hedge__Net__Answer *answer = message;
    if (answer->kind_case == NET_ANSWER(PROBE)) {
        idle_note_probe(zone, answer->probe);
    } else if (answer->kind_case != NET_ANSWER(DONE)) {
        on_watch_lost(zone);
        return;
    }
    connection_close(&zone->sleep.packet_watch);
    sleep_wake(zone);
}

static void watch_for_packets(struct zone *zone)
{
    static const struct connection_observer observer = {.received = on_packet, .lost = on_watch_lost};
    Hedge__Net__Empty empty = HEDGE__NET__EMPTY__INIT;
    Hedge__Net__Probes probes = idle_probes_to_answer(zone);
    zone->sleep.packet_watch = network_ask(
        zone->zoned, net_request(STAND_IN, .stand_in = &empty, .probes = &probes, .zone = zone->info->id),
        &observer, zone, &(struct err){0});
    if (!zone->sleep.packet_watch)
        on_watch_lost(zone);
}

/* Whatever stops a container needs the zone's help. */
static bool is_needed(const struct zone *zone)
{
    const struct container *container = NULL;
    TAILQ_FOREACH (container, &zone->containers, siblings)
        if (container->step == STEP_STARTED && container->kill_at)
            return true;
    return zone->sleep.is_to_wake || zone->info->sleep->is_brief || zone->closed;
}

/* One that has exited goes now. One that runs is killed, which wakes the zone or in the end stops it. */
static void remove_containers(struct zone *zone)
{
    for (struct container *container = TAILQ_FIRST(&zone->containers), *next; container; container = next) {
        next = TAILQ_NEXT(container, siblings);
        if (container->removing)
            container_advance(container);
    }
}

static void begin_waking(struct zone *zone)
{
    struct err e;
    zone->sleep.is_to_wake = false;
    if (resources_find_memory(zone->zoned, zone->info->sleep->memory_bytes, &e) == 0) {
        waking_begin(zone);
    } else if (zone->closed) {
        zone_stop(zone, "it could not be woken to be stopped: %s", e.text);
    } else {
        sleep_note_setback(zone, &e);
        sleep_retry_later(zone);
    }
}

static void advance_asleep(struct zone *zone)
{
    struct zone_sleep *state = &zone->sleep;
    if (zone->info->n_addresses && !state->packet_watch && !state->is_to_wake && !state->watch_retry)
        watch_for_packets(zone);
    if (zone->working)
        return;
    if (!state->readers)
        remove_containers(zone);
    if (state->retry)
        return;
    if (state->has_remains)
        job_start(zone, NULL, job_put_domain_away, on_put_away);
    else if (is_needed(zone) && !state->readers)
        begin_waking(zone);
}

static void on_restless(void *zone)
{
    sleep_note_setback(
        zone, &(struct err){EBUSY, "its containers, volumes or rules kept changing for zones.start_timeout"});
}

bool sleep_advance(struct zone *zone)
{
    struct zone_sleep *state = &zone->sleep;
    if (!zone->info->sleep && !zone->info->migration)
        idle_advance(zone);
    bool is_wanted = !zone->info->sleep && (state->wishes || state->readers || state->idle.is_reached);
    if (!is_wanted || sleep_is_at_rest(zone))
        timer_cancel(&state->patience);
    else if (!state->patience)
        timer_set(&state->patience, zone->zoned->loop, zone->zoned->settings->zones.start_timeout,
                  on_restless, zone);
    if (is_wanted && !state->patience)
        fall(zone);
    if (zone->info->sleep && zone->info->sleep->phase != SLEEP_PHASE(WAKING))
        advance_asleep(zone);
    if (zone->info->sleep && zone->info->sleep->phase == SLEEP_PHASE(WAKING))
        waking_advance(zone);
    return zone->info->sleep != NULL;
}

void sleep_abandon(struct zone *zone)
{
    idle_abandon(zone);
    connection_close(&zone->sleep.packet_watch);
    timer_cancel(&zone->sleep.retry);
    timer_cancel(&zone->sleep.watch_retry);
    timer_cancel(&zone->sleep.patience);
    zone->sleep.is_to_wake = zone->sleep.has_remains = false;
    if (zone->info->sleep && !zone->working)
        message_free(pointer_take(zone->info->sleep));
}

void sleep_adopt(struct zone *zone, const struct xen_domain *domain)
{
    Hedge__V1__Zone *info = zone->info;
    zone->has_disks = true;
    zone->warden.finishing = true;
    if (info->sleep->is_restored) {
        /* Its client was told that the restore failed. */
        zone_remove(zone);
    } else if (!text_equal(info->sleep->boot_id, boot_id())) {
        zone_stop(zone, "it was asleep when the node restarted");
    } else if (!zone_has_domain(zone)) {
        /* No domain runs before it is on record. */
        zone->sleep.is_to_wake = info->sleep->phase == SLEEP_PHASE(WAKING);
        zone->sleep.has_remains = true;
        info->sleep->phase = SLEEP_PHASE(ASLEEP);
    } else if (domain) {
        zone->has_card = true;
        if (!migration_holds(zone))
            waking_begin(zone);
    }
    if (zone_has_domain(zone) && !domain) {
        info->domain = 0;
        zone_stop(zone, "its domain ended while zoned was down");
    }
    volumes_adopt(zone);
}

bool sleep_expects_suspension(struct zone *zone)
{
    zone->sleep.is_roused = false;
    zone_changed(zone);
    return zone->info->sleep != NULL;
}
