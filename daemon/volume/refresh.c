#include "daemon/volume/refresh.h"

#include "daemon/job.h"
#include "daemon/process.h"
#include "daemon/records.h"
#include "daemon/volume/disk-file.h"
#include "daemon/volume/parcels.h"
#include "daemon/warden-link.h"
#include "lib/log.h"
#include "lib/message.h"
#include "lib/text.h"

enum {
    SETTLE_MS = 100, /* lets a writer finish, and bounds the rate of refreshes */
    POLL_MS = 5000,  /* for a source that cannot be read, or watched */
};

struct refresh {
    struct volume *volume; /* NULL if it was abandoned while its thread ran */
    unsigned serving;
    enum { REFRESH_READING, REFRESH_NEEDS_DISK, REFRESH_PLACING, REFRESH_SENDING } stage;
    char *source;
    bool has_entries;
    struct snapshot snapshot;
    struct parcels parcels;
    struct connection *call;
    struct timer *retry, *deadline;
};

static void refresh_free(struct refresh *refresh)
{
    connection_close(&refresh->call);
    timer_cancel(&refresh->retry);
    timer_cancel(&refresh->deadline);
    snapshot_free(&refresh->snapshot);
    free(refresh->source);
    free(refresh);
}

static void on_delay_over(void *owner)
{
    struct volume *volume = owner;
    volume->due = true;
    zone_changed(volume->zone);
}

static void repeat_in(struct volume *volume, uint64_t delay_ms)
{
    if (!volume->delay && volume->stage == VOLUME_IN_USE)
        timer_set(&volume->delay, volume->zone->zoned->loop, delay_ms, on_delay_over, volume);
}

static void on_source_changed(void *owner)
{
    repeat_in(owner, SETTLE_MS);
}

static void refresh_end(struct refresh *refresh, const struct err *failure)
{
    struct volume *volume = refresh->volume;
    bool is_awaited = volume->served != volume->asked;
    if (failure && !volume->failure && !is_awaited)
        log_warning("zone %s: volume %s cannot be kept up to date: %s", volume->zone->info->name,
                    refresh->source, failure->text);
    if (failure && volume->info->kind == VOLUME_KIND(MIRROR))
        repeat_in(volume, POLL_MS);
    volume_served(volume, refresh->serving, failure);
    refresh_free(pointer_take(volume->refresh));
}

static void send_next(struct refresh *refresh);

static void on_deadline(void *owner)
{
    static const struct err late = {ETIMEDOUT, "the zone did not take it within zones.start_timeout"};
    refresh_end(owner, &late);
}

static void send_all(void *owner)
{
    struct refresh *refresh = owner;
    struct zoned *zoned = refresh->volume->zone->zoned;
    if (!refresh->deadline)
        timer_set(&refresh->deadline, zoned->loop, zoned->settings->zones.start_timeout, on_deadline,
                  refresh);
    refresh->stage = REFRESH_SENDING;
    refresh->parcels = (struct parcels){.snapshot = &refresh->snapshot, .prunes = refresh->has_entries};
    send_next(refresh);
}

static void on_call_lost(void *owner)
{
    struct refresh *refresh = owner;
    connection_close(&refresh->call);
    timer_set(&refresh->retry, refresh->volume->zone->zoned->loop, CALL_RETRY_MS, send_all, refresh);
}

static void on_answer(void *owner, const void *message)
{
    struct refresh *refresh = owner;
    struct volume *volume = refresh->volume;
    const Hedge__Idm__FromZone *answer = warden_answer(message);
    if (answer->kind_case == FROM_ZONE(FAILURE)) {
        struct err e;
        err_record(&e, EIO, "%s", answer->failure->text);
        refresh_end(refresh, &e);
    } else if (refresh->parcels.done) {
        volume->digest = refresh->snapshot.digest;
        volume->is_file = refresh->snapshot.is_file;
        records_note_volume(volume);
        refresh_end(refresh, NULL);
    } else {
        connection_close(&refresh->call);
        send_next(refresh);
    }
}

static void send_next(struct refresh *refresh)
{
    static const struct connection_observer observer = {.received = on_answer, .lost = on_call_lost};
    const struct volume *volume = refresh->volume;
    Hedge__Idm__Extent disk = extent_for_zone(volume->extent);
    Hedge__Idm__Volume base = HEDGE__IDM__VOLUME__INIT;
    base.volume = volume->number;
    base.disk = volume->info->kind == VOLUME_KIND(DISK) ? &disk : NULL;
    base.image = volume->info->kind == VOLUME_KIND(IMAGE) ? &disk : NULL;
    if (volume->info->kind == VOLUME_KIND(MEMORY))
        base.size = volume->info->size_bytes ?: volume->zone->info->memory_bytes;
    scoped_message Hedge__Idm__Volume *parcel = parcels_next(&refresh->parcels, &base);
    Hedge__Idm__PutVolumes put = HEDGE__IDM__PUT_VOLUMES__INIT;
    put.volumes = &parcel, put.n_volumes = 1;
    struct err ignored;
    refresh->call =
        warden_call(volume->zone, to_zone(PUT_VOLUMES, .put_volumes = &put), &observer, refresh, &ignored);
    if (!refresh->call)
        on_call_lost(refresh);
}

static int place_disk(const struct zone *zone, struct job *job, struct err *e)
{
    const struct volume *volume = job->volume;
    scoped_fd int file = disk_file_open(volume->info->source, zone->zoned->settings->zones.disk_size, e);
    if (file < 0)
        return -1;
    return disk_insert(zone->info->id, DISK_WRITES, volume->slot, file, &job->extents[DISK_WRITES], e);
}

static void on_disk_placed(struct job *job, const struct err *failure)
{
    struct volume *volume = job->volume;
    if (failure) {
        refresh_end(volume->refresh, failure);
        return;
    }
    volume->extent = job->extents[volume->image_path ? DISK_IMAGES : DISK_WRITES];
    records_note_volume(volume);
    send_all(volume->refresh);
}

void refresh_advance(struct refresh *refresh)
{
    struct volume *volume = refresh->volume;
    if (refresh->stage != REFRESH_NEEDS_DISK || volume->zone->working)
        return;
    refresh->stage = REFRESH_PLACING;
    job_start_for_volume(volume->zone, volume, volume->image_path ? job_place_image_volume : place_disk,
                         on_disk_placed);
}

static int read_source(void *argument, struct err *e)
{
    struct refresh *refresh = argument;
    return (refresh->has_entries ? snapshot_take : snapshot_take_root)(refresh->source, &refresh->snapshot,
                                                                       e);
}

static void take_snapshot(struct refresh *refresh)
{
    struct volume *volume = refresh->volume;
    /* A change in a directory that was not watched yet may have been missed. */
    if (volume->info->kind == VOLUME_KIND(MIRROR) && watcher_learn(&volume->watcher, &refresh->snapshot))
        repeat_in(volume, SETTLE_MS);
    if (volume->digest == refresh->snapshot.digest) {
        refresh_end(refresh, NULL);
    } else if (volume->slot && !volume->extent.size) {
        refresh->stage = REFRESH_NEEDS_DISK;
        zone_changed(volume->zone);
    } else {
        if (volume->digest) {
            volume->digest = 0;
            records_note_volume(volume);
        }
        send_all(refresh);
    }
}

static void on_source_read(void *argument, const struct err *failure)
{
    static const struct err other_kind = {EINVAL, "it has turned from a file to a directory, or the reverse"};
    struct refresh *refresh = argument;
    const struct volume *volume = refresh->volume;
    if (!volume)
        refresh_free(refresh);
    else if (failure)
        refresh_end(refresh, failure);
    else if (volume->digest && volume->is_file != refresh->snapshot.is_file)
        refresh_end(refresh, &other_kind);
    else
        take_snapshot(refresh);
}

static void watch_or_poll(struct volume *volume)
{
    struct err e;
    bool was_polled = volume->is_polled;
    volume->watcher.changed = on_source_changed;
    volume->watcher.owner = volume;
    volume->is_polled =
        watcher_renew(&volume->watcher, volume->zone->zoned->loop, volume->info->source, &e) < 0;
    if (volume->is_polled)
        repeat_in(volume, POLL_MS);
    if (volume->is_polled && !was_polled)
        log_warning("zone %s: volume %s is read every %d s instead of watched: %s", volume->zone->info->name,
                    volume->info->source, POLL_MS / 1000, e.text);
}

void refresh_start(struct volume *volume)
{
    const Hedge__V1__Volume *info = volume->info;
    struct zoned *zoned = volume->zone->zoned;
    struct refresh *refresh = volume->refresh = xcalloc(1, sizeof *refresh);
    *refresh = (struct refresh){
        .volume = volume,
        .serving = volume->asked,
        .source = xstrdup(info->source),
        .has_entries = info->kind == VOLUME_KIND(MIRROR) || info->kind == VOLUME_KIND(COPY),
    };
    volume->due = false;
    timer_cancel(&volume->delay);
    if (info->kind == VOLUME_KIND(MIRROR))
        watch_or_poll(volume);
    if (info->kind != VOLUME_KIND(IMAGE)) {
        mailbox_run(zoned->mailbox, read_source, on_source_read, refresh);
        return;
    }
    refresh->snapshot.digest = DIGEST_UNREAD;
    take_snapshot(refresh);
}

void refresh_abandon(struct volume *volume)
{
    struct refresh *refresh = pointer_take(volume->refresh);
    if (refresh && refresh->stage == REFRESH_READING)
        refresh->volume = NULL;
    else if (refresh)
        refresh_free(refresh);
    watcher_end(&volume->watcher);
    timer_cancel(&volume->delay);
}
