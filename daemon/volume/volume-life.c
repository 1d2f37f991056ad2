/* Takes each of a zone's volumes to the zone, and away again. */
#include "daemon/job.h"
#include "daemon/records.h"
#include "daemon/volume/refresh.h"
#include "daemon/volume/server.h"
#include "daemon/volume/sharing.h"
#include "daemon/warden-link.h"
#include "lib/log.h"
#include "lib/message.h"

/* Each takes one of the zone's calls, and may hold a snapshot. */
enum { BUSY_VOLUMES_MAX = 4 };

static void volume_delete(struct volume *volume)
{
    struct err e;
    if (records_delete_volume(volume, &e) < 0)
        log_error("zone %s: %s", volume->zone->info->name, e.text);
    TAILQ_REMOVE(&volume->zone->volumes, volume, siblings);
    zone_changed(volume->zone);
    refresh_abandon(volume);
    sharing_abandon(volume);
    connection_close(&volume->drop_call);
    message_free(volume->info);
    free(volume->failure);
    free(volume->image_path);
    free(volume);
}

void volume_give_up(struct volume *volume)
{
    if (volume->stage != VOLUME_IN_USE)
        return;
    volume->stage = VOLUME_UNWANTED;
    timer_cancel(&volume->delay);
    /* A later zoned must not miss its server. */
    if (volume->info->kind == VOLUME_KIND(SHARED)) {
        volume->digest = 0;
        records_note_volume(volume);
    }
}

static void on_drop_lost(void *owner)
{
    struct volume *volume = owner;
    connection_close(&volume->drop_call);
    timer_set(&volume->delay, volume->zone->zoned->loop, CALL_RETRY_MS, zone_on_timer, volume->zone);
}

/* A zone that cannot unmount it harms only itself. */
static void on_dropped(void *owner, const void *message)
{
    struct volume *volume = owner;
    const Hedge__Idm__FromZone *answer = warden_answer(message);
    if (answer->kind_case == FROM_ZONE(FAILURE))
        log_warning("zone %s: unmount volume %s: %s", volume->zone->info->name, volume->info->source,
                    answer->failure->text);
    connection_close(&volume->drop_call);
    volume->stage = VOLUME_UNMOUNTED;
    zone_changed(volume->zone);
}

static void ask_drop(struct volume *volume)
{
    static const struct connection_observer observer = {.received = on_dropped, .lost = on_drop_lost};
    Hedge__Idm__DropVolume drop = HEDGE__IDM__DROP_VOLUME__INIT;
    drop.volume = volume->number;
    struct err ignored;
    volume->drop_call =
        warden_call(volume->zone, to_zone(DROP_VOLUME, .drop_volume = &drop), &observer, volume, &ignored);
    if (!volume->drop_call)
        on_drop_lost(volume);
}

static int clear_slot(const struct zone *zone, struct job *job, struct err *e)
{
    return disks_clear_slot(zone->info->id, job->volume->slot, e);
}

static void on_released(struct job *job, const struct err *failure)
{
    if (failure)
        log_error("zone %s: %s", job->zone->info->name, failure->text);
    volume_delete(job->volume);
}

static bool is_busy(const struct volume *volume)
{
    return volume->refresh || volume->sharing || volume->drop_call;
}

/* Returns true if it has become busy. */
static bool advance(struct volume *volume, bool may_begin)
{
    struct zone *zone = volume->zone;
    if (volume->refresh) {
        refresh_advance(volume->refresh);
    } else if (volume->sharing) {
        sharing_advance(volume->sharing);
    } else if (volume->stage == VOLUME_IN_USE && volume->due && may_begin) {
        (volume_is_shared(volume->info) ? sharing_start : refresh_start)(volume);
        return true;
    } else if (volume->stage == VOLUME_UNWANTED && !volume->drop_call && !volume->delay && may_begin) {
        refresh_abandon(volume);
        sharing_abandon(volume);
        ask_drop(volume);
        return true;
    } else if (volume->stage == VOLUME_UNMOUNTED && !volume->slot && !volume_is_shared(volume->info)) {
        volume_delete(volume);
    } else if (volume->stage == VOLUME_UNMOUNTED && !zone->working) {
        job_start_for_volume(zone, volume, volume->slot ? clear_slot : server_end, on_released);
    }
    return false;
}

void volumes_advance(struct zone *zone)
{
    if (!zone_takes_calls(zone))
        return;
    size_t busy = 0;
    struct volume *volume = NULL, *previous = NULL;
    TAILQ_FOREACH (volume, &zone->volumes, siblings)
        busy += is_busy(volume);
    /* Newest first: those are what a starting container waits for. */
    for (volume = TAILQ_LAST(&zone->volumes, volumes); volume; volume = previous) {
        previous = TAILQ_PREV(volume, volumes, siblings);
        busy += advance(volume, busy < BUSY_VOLUMES_MAX);
    }
}

bool volumes_close_disks(struct zone *zone)
{
    bool any_open = false;
    struct volume *volume = NULL;
    TAILQ_FOREACH (volume, &zone->volumes, siblings)
        if (volume->info->kind == VOLUME_KIND(DISK) && volume->extent.size &&
            volume->stage != VOLUME_UNMOUNTED) {
            volume_give_up(volume);
            any_open = true;
        }
    if (any_open)
        volumes_advance(zone);
    return any_open;
}

void volumes_end(struct zone *zone)
{
    for (struct volume *volume = TAILQ_FIRST(&zone->volumes), *next; volume; volume = next) {
        next = TAILQ_NEXT(volume, siblings);
        volume_delete(volume);
    }
}
