#include "daemon/volume/sharing.h"

#include <sys/sysmacros.h>

#include "daemon/life.h"
#include "daemon/records.h"
#include "daemon/resident.h"
#include "daemon/volume/server.h"
#include "daemon/warden-link.h"
#include "lib/message.h"
#include "lib/text.h"

#define ANSWER(name) HEDGE__SHARE__ANSWER__KIND_##name
#define OPENED(name) HEDGE__SHARE__OPENED__KIND__##name

_Static_assert((int)DISK_COUNT == (int)XEN_FIRST_ADDED_DISK, "devices come after the zone's own disks");

struct sharing {
    struct volume *volume;
    unsigned serving;
    job_work *work; /* waits for the zone's turn */
    void (*done)(struct job *job, const struct err *failure);
    Hedge__Share__Opened *opened;
    struct connection *server, *call;
    bool has_sent_pages;
    struct timer *retry, *deadline;
};

static void sharing_free(struct sharing *sharing)
{
    connection_close(&sharing->server);
    connection_close(&sharing->call);
    timer_cancel(&sharing->retry);
    timer_cancel(&sharing->deadline);
    message_free(sharing->opened);
    free(sharing);
}

static void sharing_end(struct sharing *sharing, const struct err *failure)
{
    struct volume *volume = sharing->volume;
    if (!failure && volume->stage == VOLUME_IN_USE) {
        volume->digest = DIGEST_UNREAD;
        records_note_volume(volume);
    }
    volume_served(volume, sharing->serving, failure);
    sharing_free(pointer_take(volume->sharing));
}

static void sharing_fail(struct sharing *sharing, int code, const char *text)
{
    struct err e;
    err_record(&e, code, "%s", text);
    text_make_printable(e.text);
    sharing_end(sharing, &e);
}

static void on_deadline(void *owner)
{
    struct sharing *sharing = owner;
    sharing_fail(sharing, ETIMEDOUT,
                 sharing->opened
                     ? "the zone did not take it within half of zones.start_timeout"
                     : "it did not open within half of zones.start_timeout: is its filesystem hung?");
}

/* Ahead of the container's own, which would end the whole zone. It does not run during a job. */
static void set_deadline(struct sharing *sharing)
{
    struct zoned *zoned = sharing->volume->zone->zoned;
    timer_set(&sharing->deadline, zoned->loop, zoned->settings->zones.start_timeout / 2, on_deadline,
              sharing);
}

static void plan_job(struct sharing *sharing, job_work *work, void (*done)(struct job *, const struct err *))
{
    timer_cancel(&sharing->deadline);
    sharing->work = work;
    sharing->done = done;
    zone_changed(sharing->volume->zone);
}

void sharing_advance(struct sharing *sharing)
{
    struct volume *volume = sharing->volume;
    if (sharing->work && !volume->zone->working)
        job_start_for_volume(volume->zone, volume, pointer_take(sharing->work), sharing->done);
}

static bool is_device(const Hedge__Share__Opened *opened)
{
    return opened->kind == OPENED(BLOCK_DEVICE) || opened->kind == OPENED(CHARACTER_DEVICE);
}

static void on_zone_answer(void *owner, const void *message)
{
    struct sharing *sharing = owner;
    const Hedge__Idm__FromZone *answer = warden_answer(message);
    if (answer->kind_case == FROM_ZONE(FAILURE)) {
        sharing_fail(sharing, EIO, answer->failure->text);
    } else if (is_device(sharing->opened)) {
        sharing_end(sharing, NULL);
    } else if (answer->kind_case != FROM_ZONE(SHARED)) {
        sharing_fail(sharing, EPROTO, "the zone offered no pages for it");
    } else {
        connection_send(sharing->server, answer->shared);
        sharing->has_sent_pages = true;
        connection_close(&sharing->call);
    }
}

static void ask_zone(void *owner);

static void on_call_lost(void *owner)
{
    struct sharing *sharing = owner;
    connection_close(&sharing->call);
    timer_set(&sharing->retry, sharing->volume->zone->zoned->loop, CALL_RETRY_MS, ask_zone, sharing);
}

static void ask_zone(void *owner)
{
    static const struct connection_observer observer = {.received = on_zone_answer, .lost = on_call_lost};
    struct sharing *sharing = owner;
    const Hedge__Share__Opened *opened = sharing->opened;
    Hedge__Idm__Attributes attributes = HEDGE__IDM__ATTRIBUTES__INIT;
    attributes.mode = opened->mode, attributes.uid = opened->uid, attributes.gid = opened->gid;
    Hedge__Idm__Device device = HEDGE__IDM__DEVICE__INIT;
    device.is_block = opened->kind == OPENED(BLOCK_DEVICE);
    device.major = opened->major, device.minor = opened->minor;
    device.attributes = &attributes;
    Hedge__Idm__Share share = HEDGE__IDM__SHARE__INIT;
    share.is_file = sharing->volume->is_file;
    Hedge__Idm__Volume volume = HEDGE__IDM__VOLUME__INIT;
    volume.volume = sharing->volume->number;
    volume.device = is_device(opened) ? &device : NULL;
    volume.share = is_device(opened) ? NULL : &share;
    Hedge__Idm__PutVolumes put = HEDGE__IDM__PUT_VOLUMES__INIT;
    put.volumes = (Hedge__Idm__Volume *[]){&volume}, put.n_volumes = 1;
    struct err ignored;
    sharing->call = warden_call(sharing->volume->zone, to_zone(PUT_VOLUMES, .put_volumes = &put), &observer,
                                sharing, &ignored);
    if (!sharing->call)
        on_call_lost(sharing);
}

static int attach_device(const struct zone *zone, struct job *job, struct err *e)
{
    const Hedge__Share__Opened *opened = job->volume->sharing->opened;
    struct xen_disk disk = {.device = makedev(opened->major, opened->minor),
                            .writable =
                                job->volume->info->access == VOLUME_ACCESS(WRITE) && !opened->is_read_only};
    return xen_add_disk(zone->zoned->xen, zone->info->domain, disk, &job->device, e);
}

static void on_device_attached(struct job *job, const struct err *failure)
{
    struct sharing *sharing = job->volume->sharing;
    if (failure) {
        sharing_end(sharing, failure);
        return;
    }
    sharing->opened->major = major(job->device), sharing->opened->minor = minor(job->device);
    set_deadline(sharing);
    ask_zone(sharing);
}

static void take_opened(struct sharing *sharing, const Hedge__Share__Opened *opened)
{
    struct volume *volume = sharing->volume;
    sharing->opened = message_copy(opened);
    volume->is_file = opened->kind != OPENED(DIRECTORY);
    if (is_device(opened)) {
        volume->info->kind = VOLUME_KIND(DEVICE);
        connection_close(&sharing->server);
    } else {
        volume->has_mounts = opened->has_mounts;
        volume->can_be_written = !opened->is_read_only;
    }
    if (opened->kind == OPENED(BLOCK_DEVICE))
        plan_job(sharing, attach_device, on_device_attached);
    else
        ask_zone(sharing);
}

static void on_server_answer(void *owner, const void *message)
{
    struct sharing *sharing = owner;
    struct volume *volume = sharing->volume;
    const Hedge__Share__Answer *answer = message;
    if (answer->kind_case == ANSWER(FAILURE)) {
        sharing_fail(sharing, answer->failure->code > 0 ? answer->failure->code : EIO, answer->failure->text);
    } else if (answer->kind_case == ANSWER(OPENED) && !sharing->opened) {
        take_opened(sharing, answer->opened);
    } else if (answer->kind_case == ANSWER(SERVING) && sharing->has_sent_pages) {
        sharing_end(sharing, NULL);
        sharing_watch_server(volume);
    } else {
        sharing_fail(sharing, EPROTO, "its file server answered out of turn");
    }
}

static void on_server_lost(void *owner)
{
    sharing_fail(owner, EIO, "its file server ended as it started");
}

static void on_server_started(struct job *job, const struct err *failure)
{
    static const struct connection_observer observer = {.received = on_server_answer, .lost = on_server_lost};
    struct sharing *sharing = job->volume->sharing;
    sd_event *loop = job->zone->zoned->loop;
    struct err e;
    if (!failure) {
        resident_reap(loop, job->pid, "file server");
        sharing->server = connection_adopt(loop, job->socket, &hedge__share__answer__descriptor,
                                           SERVER_ANSWER_MAX, &observer, sharing, &e);
    }
    if (!sharing->server) {
        sharing_end(sharing, failure ?: &e);
        return;
    }
    scoped_message Hedge__Share__Order *order = server_order(job->volume);
    connection_send(sharing->server, order);
    set_deadline(sharing);
}

static void on_made_writable(struct job *job, const struct err *failure)
{
    job->volume->is_to_be_written = failure != NULL;
    sharing_end(job->volume->sharing, failure);
}

void sharing_start(struct volume *volume)
{
    struct sharing *sharing = volume->sharing = xcalloc(1, sizeof *sharing);
    *sharing = (struct sharing){.volume = volume, .serving = volume->asked};
    volume->due = false;
    if (!volume->digest)
        plan_job(sharing, server_start, on_server_started);
    else if (volume->is_to_be_written)
        plan_job(sharing, server_make_writable, on_made_writable);
    else
        sharing_end(sharing, NULL);
}

static int on_server_ended(sd_event_source *source, int fd, uint32_t events, void *owner)
{
    (void)source, (void)fd, (void)events;
    struct volume *volume = owner;
    volume->server_watch = sd_event_source_disable_unref(volume->server_watch);
    zone_stop(volume->zone, "the file server of its volume %.300s ended", volume->info->source);
    return 0;
}

void sharing_watch_server(struct volume *volume)
{
    struct err e;
    scoped_fd int pidfd = server_find(volume, &e);
    if (pidfd < 0 || sd_event_add_io(volume->zone->zoned->loop, &volume->server_watch, pidfd, EPOLLIN,
                                     on_server_ended, volume) < 0) {
        on_server_ended(NULL, -1, 0, volume);
        return;
    }
    sd_event_source_set_io_fd_own(volume->server_watch, true);
    fd_take(&pidfd);
}

void sharing_abandon(struct volume *volume)
{
    if (volume->sharing)
        sharing_free(pointer_take(volume->sharing));
    volume->server_watch = sd_event_source_disable_unref(volume->server_watch);
}
