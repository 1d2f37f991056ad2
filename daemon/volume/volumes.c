#include "daemon/volume/volumes.h"

#include "daemon/job.h"
#include "daemon/records.h"
#include "daemon/volume/refresh.h"
#include "daemon/warden-link.h"
#include "lib/log.h"
#include "lib/message.h"
#include "lib/text.h"

/* Each takes one of the zone's calls, and may hold a snapshot. */
enum { BUSY_VOLUMES_MAX = 4 };

struct volume *volume_new(struct zone *zone, Hedge__V1__Volume *info, uint32_t number)
{
    struct volume *volume = xcalloc(1, sizeof *volume);
    *volume = (struct volume){.zone = zone, .info = info, .number = number};
    TAILQ_INSERT_TAIL(&zone->volumes, volume, siblings);
    return volume;
}

static void volume_delete(struct volume *volume)
{
    struct err e;
    if (records_delete_volume(volume, &e) < 0)
        log_error("zone %s: %s", volume->zone->info->name, e.text);
    TAILQ_REMOVE(&volume->zone->volumes, volume, siblings);
    zone_changed(volume->zone);
    refresh_abandon(volume);
    connection_close(&volume->drop_call);
    message_free(volume->info);
    free(volume->failure);
    free(volume);
}

static bool is_same(const Hedge__V1__Volume *a, const Hedge__V1__Volume *b)
{
    return a->kind == b->kind && text_equal(a->source, b->source);
}

static struct volume *find(struct zone *zone, const Hedge__V1__Volume *wanted)
{
    struct volume *volume = NULL;
    TAILQ_FOREACH_REVERSE(volume, &zone->volumes, volumes, siblings)
    if (volume->stage == VOLUME_IN_USE && is_same(volume->info, wanted))
        break;
    return volume;
}

static bool names(const struct container *container, const struct volume *volume)
{
    for (size_t i = 0; i < container->info->n_mounts; i++)
        if (is_same(container->info->mounts[i]->volume, volume->info))
            return true;
    return false;
}

static bool is_named(const struct volume *volume)
{
    const struct container *container = NULL;
    TAILQ_FOREACH (container, &volume->zone->containers, siblings)
        if (names(container, volume))
            return true;
    return false;
}

static bool is_used_beside(const struct volume *volume, const struct container *newcomer)
{
    const struct container *container = NULL;
    TAILQ_FOREACH (container, &volume->zone->containers, siblings)
        if (container != newcomer && !container_has_exited(container) && names(container, volume))
            return true;
    return false;
}

static struct volume *add(struct zone *zone, const Hedge__V1__Volume *info, struct err *e)
{
    bool taken[SLOT_COUNT] = {false};
    size_t count = 0;
    struct volume *volume = NULL;
    TAILQ_FOREACH (volume, &zone->volumes, siblings) {
        count++;
        taken[volume->slot % SLOT_COUNT] = true;
    }
    uint32_t slot = info->kind == VOLUME_KIND(DISK) ? SLOT_FIRST_VOLUME : 0;
    while (slot && slot < SLOT_COUNT && taken[slot])
        slot++;
    if (count >= VOLUMES_MAX || slot == SLOT_COUNT) {
        err_record(e, ENOSPC, "zone %s can have at most %d volumes, and %d that are disks", zone->info->name,
                   VOLUMES_MAX, ZONE_DISK_VOLUMES_MAX);
        return NULL;
    }
    volume = volume_new(zone, message_copy(info), ++zone->last_volume);
    volume->slot = slot;
    return records_save_volume(volume, e) < 0 ? NULL : volume;
}

int volumes_claim(struct container *container, struct err *e)
{
    for (size_t i = 0; i < container->info->n_mounts; i++) {
        const Hedge__V1__Volume *wanted = container->info->mounts[i]->volume;
        struct volume *volume = find(container->zone, wanted) ?: add(container->zone, wanted, e);
        if (!volume)
            return -1;
        if (wanted->kind == VOLUME_KIND(COPY) && !is_used_beside(volume, container))
            volume->digest = 0;
        if (wanted->kind == VOLUME_KIND(MIRROR) || !volume->digest) {
            volume->asked++;
            volume->due = true;
        }
    }
    return 0;
}

/* A slot that the zone may have been shown is not used for another disk. */
static bool lasts_with_zone(const struct volume *volume)
{
    return volume->extent.size || (volume->slot && volume->refresh) ||
           (volume->info->kind == VOLUME_KIND(MEMORY) && volume->digest);
}

static void give_up(struct volume *volume)
{
    if (volume->stage != VOLUME_IN_USE)
        return;
    volume->stage = VOLUME_UNWANTED;
    timer_cancel(&volume->delay);
}

void volumes_sweep(struct zone *zone)
{
    struct volume *volume = NULL;
    TAILQ_FOREACH (volume, &zone->volumes, siblings)
        if (!lasts_with_zone(volume) && (!is_named(volume) || find(zone, volume->info) != volume))
            give_up(volume);
}

void volumes_adopt(struct zone *zone)
{
    struct volume *volume = NULL;
    TAILQ_FOREACH (volume, &zone->volumes, siblings)
        volume->due = volume->info->kind == VOLUME_KIND(MIRROR);
    volumes_sweep(zone);
}

static void on_retry(void *owner)
{
    zone_changed(owner);
}

static void on_drop_lost(void *owner)
{
    struct volume *volume = owner;
    connection_close(&volume->drop_call);
    timer_set(&volume->delay, volume->zone->zoned->loop, CALL_RETRY_MS, on_retry, volume->zone);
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

static void on_slot_cleared(struct job *job, const struct err *failure)
{
    if (failure)
        log_error("zone %s: %s", job->zone->info->name, failure->text);
    volume_delete(job->volume);
}

static bool is_busy(const struct volume *volume)
{
    return volume->refresh || volume->drop_call;
}

/* Returns true if it has become busy. */
static bool advance(struct volume *volume, bool may_begin)
{
    struct zone *zone = volume->zone;
    if (volume->refresh) {
        refresh_advance(volume->refresh);
    } else if (volume->stage == VOLUME_IN_USE && volume->due && may_begin) {
        refresh_start(volume);
        return true;
    } else if (volume->stage == VOLUME_UNWANTED && !volume->drop_call && !volume->delay && may_begin) {
        refresh_abandon(volume);
        ask_drop(volume);
        return true;
    } else if (volume->stage == VOLUME_UNMOUNTED && !volume->slot) {
        volume_delete(volume);
    } else if (volume->stage == VOLUME_UNMOUNTED && !zone->working) {
        job_start_for_volume(zone, volume, clear_slot, on_slot_cleared);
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

static int is_ready(const struct volume *volume, const Hedge__V1__Mount *mount, struct err *e)
{
    if (!volume)
        return err_set(e, ESRCH, "the zone has let go of it");
    if (volume->served != volume->asked)
        return 0;
    if (volume->failure)
        return err_set(e, volume->failure->code, "%s", volume->failure->text);
    return volume->is_file && *mount->sub_path ? err_set(e, ENOTDIR, "a file has no sub-path") : 1;
}

int volumes_are_ready(const struct container *container, struct err *e)
{
    int all_ready = 1;
    for (size_t i = 0; i < container->info->n_mounts; i++) {
        const Hedge__V1__Mount *mount = container->info->mounts[i];
        int ready = is_ready(find(container->zone, mount->volume), mount, e);
        if (ready < 0)
            return err_wrap(e, "mount %.300s at %.200s", mount->volume->source, mount->destination);
        all_ready &= ready;
    }
    return all_ready;
}

Hedge__Idm__Mount *volumes_mount_for_zone(struct zone *zone, const Hedge__V1__Mount *mount)
{
    const struct volume *volume = find(zone, mount->volume);
    Hedge__Idm__Mount converted = HEDGE__IDM__MOUNT__INIT;
    converted.volume = volume ? volume->number : 0;
    converted.sub_path = volume && volume->is_file ? SNAPSHOT_FILE_NAME : mount->sub_path;
    converted.destination = mount->destination;
    converted.read_only = mount->read_only;
    return message_copy(&converted);
}

bool volumes_close_disks(struct zone *zone)
{
    bool any_open = false;
    struct volume *volume = NULL;
    TAILQ_FOREACH (volume, &zone->volumes, siblings)
        if (volume->extent.size && volume->stage != VOLUME_UNMOUNTED) {
            give_up(volume);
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
