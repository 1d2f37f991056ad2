/* Checkpoint: the zone falls asleep, a thread packs its files, and then it wakes or stops. */
#include <libgen.h>
#include <stdio.h>
#include <sys/socket.h>

#include "daemon/api/api.h"
#include "daemon/checkpoint/manifest.h"
#include "daemon/events.h"
#include "daemon/life.h"
#include "daemon/lookup.h"
#include "daemon/restart.h"
#include "daemon/sleep/sleep.h"
#include "lib/file.h"
#include "lib/framed-wait.h"

enum { CLIENT_PATIENCE_MS = 60000, PIECE_MAX = 512 * 1024 };

struct saving {
    struct rpc_call *call;
    struct zone *zone;
    struct watch watch;
    enum { FALLING_ASLEEP, PACKING, AWAITING_RECEIPT, ENDING } stage;
    unsigned setbacks; /* as they were */
    bool stops, is_packing, is_abandoned;
    struct connection *pieces;
    struct timer *deadline;
    struct err failure;

    /* The thread's. */
    struct contents contents;
    struct framed socket;
    char *path;
    int file;
};

static int send_piece(void *context, const void *data, size_t size, struct err *e)
{
    Hedge__V1__CheckpointPiece piece = HEDGE__V1__CHECKPOINT_PIECE__INIT;
    piece.data = (ProtobufCBinaryData){size, (uint8_t *)data};
    return framed_send_wait(&((struct saving *)context)->socket, &piece, CLIENT_PATIENCE_MS, e);
}

/* An empty piece finds out whether anybody still wants it. */
static int write_piece(void *context, const void *data, size_t size, struct err *e)
{
    struct saving *saving = context;
    return write_all(saving->file, data, size) < 0 ? err_sys(e, "write %s", saving->path)
                                                   : send_piece(saving, "", 0, e);
}

/* It has no name until it is whole. */
static int pack_into_file(struct saving *saving, struct err *e)
{
    scoped_free char *copy = xstrdup(saving->path);
    scoped_fd int file = saving->file = open(dirname(copy), O_TMPFILE | O_WRONLY | O_CLOEXEC, 0600);
    if (file < 0)
        return err_sys(e, "create %s", saving->path);
    if (archive_pack(saving->contents.manifest, saving->contents.paths, write_piece, saving, e) < 0)
        return -1;
    scoped_free char *unnamed = xasprintf("/proc/self/fd/%d", file);
    return fsync(file) < 0 || linkat(AT_FDCWD, unnamed, AT_FDCWD, saving->path, AT_SYMLINK_FOLLOW) < 0
               ? err_sys(e, "write %s", saving->path)
               : 0;
}

static int pack(void *context, struct err *e)
{
    struct saving *saving = context;
    int result = *saving->path
                     ? pack_into_file(saving, e)
                     : archive_pack(saving->contents.manifest, saving->contents.paths, send_piece, saving, e);
    framed_close(&saving->socket);
    return result;
}

static void let_go(struct saving *saving)
{
    struct zone *zone = saving->zone;
    saving->stage = ENDING;
    saving->setbacks = zone->sleep.setbacks;
    zone->sleep.readers--;
    if (!saving->failure.code && zone_is_live(zone))
        events_emit_zone(zone, "zone.checkpoint", "");
    if (!saving->failure.code && saving->stops) {
        restart_note_stop(zone, NULL);
        zone_stop(zone, "it was checkpointed");
    }
    zone_changed(zone);
}

static void abandon(struct saving *saving, const struct err *failure)
{
    if (!saving->failure.code)
        saving->failure = *failure;
    connection_close(&saving->pieces);
    timer_cancel(&saving->deadline);
    if (saving->stage != ENDING && !saving->is_packing)
        let_go(saving);
    zone_changed(saving->zone);
}

static void on_impatience(void *owner)
{
    abandon(owner, &(struct err){ETIMEDOUT, "the client did not say that it had stored the checkpoint"});
}

static void on_cancelled(void *owner)
{
    ((struct saving *)owner)->is_abandoned = true;
    abandon(owner, &(struct err){ECANCELED, "cancelled"});
}

static void on_receipt(void *owner, const void *message)
{
    const Hedge__V1__CheckpointRequest *request = message;
    if (((struct saving *)owner)->stage != AWAITING_RECEIPT)
        return;
    timer_cancel(&((struct saving *)owner)->deadline);
    if (request && request->is_stored)
        let_go(owner);
    else
        on_impatience(owner);
}

static void on_packed(void *owner, const struct err *failure)
{
    struct saving *saving = owner;
    saving->is_packing = false;
    if (failure || saving->failure.code)
        abandon(saving, failure ?: &saving->failure);
    zone_changed(saving->zone);
}

static void on_piece(void *owner, const void *piece)
{
    struct saving *saving = owner;
    if (!*saving->path)
        rpc_send(saving->call, piece);
    connection_pause(saving->pieces, rpc_is_congested(saving->call));
}

static void on_last_piece(void *owner)
{
    struct saving *saving = owner;
    connection_close(&saving->pieces);
    zone_changed(saving->zone);
}

static void on_drained(void *owner)
{
    const struct saving *saving = owner;
    if (saving->pieces)
        connection_pause(saving->pieces, false);
}

static int begin_packing(struct saving *saving, struct err *e)
{
    static const struct connection_observer source = {.received = on_piece, .lost = on_last_piece};
    struct zoned *zoned = saving->zone->zoned;
    int ends[2];
    if (manifest_describe(saving->zone, &saving->contents, e) < 0)
        return -1;
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends) < 0)
        return err_sys(e, "make a socket");
    saving->socket = framed_make(ends[1], 0);
    /* Without it the thread's first write fails, and says so. */
    saving->pieces = connection_adopt(zoned->loop, ends[0], &hedge__v1__checkpoint_piece__descriptor,
                                      PIECE_MAX, &source, saving, e);
    saving->stage = PACKING;
    saving->is_packing = true;
    mailbox_run(zoned->mailbox, pack, on_packed, saving);
    return 0;
}

static void advance_falling(struct saving *saving)
{
    struct zone *zone = saving->zone;
    struct err e;
    if (!zone_is_live(zone))
        err_record(&e, ESRCH, "it has stopped%s%s", *zone->info->reason ? ": " : "", zone->info->reason);
    else if (zone->sleep.setbacks != saving->setbacks)
        e = zone->sleep.failure;
    else if (!sleep_is_deep(zone) || begin_packing(saving, &e) == 0)
        return;
    abandon(saving, &e);
}

static void say_that_it_is_whole(struct saving *saving)
{
    Hedge__V1__CheckpointPiece last = HEDGE__V1__CHECKPOINT_PIECE__INIT;
    last.is_last = true;
    rpc_send(saving->call, &last);
    if (*saving->path || !saving->stops) {
        let_go(saving);
        return;
    }
    saving->stage = AWAITING_RECEIPT;
    timer_set(&saving->deadline, saving->zone->zoned->loop, 10 * CLIENT_PATIENCE_MS, on_impatience, saving);
    rpc_receive(saving->call);
}

/* The client is answered once the zone is as it will stay. */
static bool has_settled(const struct saving *saving)
{
    const struct zone *zone = saving->zone;
    if (saving->is_abandoned || zone->gone || zone->stuck.code || zone->sleep.setbacks != saving->setbacks)
        return true;
    if (!zone_is_live(zone))
        return zone->info->state == ZONE_STATE(STOPPED) && !zone_holds_network(zone);
    return !zone->info->sleep || !zone->info->sleep->is_brief;
}

static void end(struct saving *saving)
{
    const struct zone *zone = saving->zone;
    struct err *e = &saving->failure;
    if (e->code)
        err_prepend(e, "checkpoint zone %s", zone->info->name);
    else if (!saving->stops && (!zone_is_live(zone) || zone->sleep.setbacks != saving->setbacks))
        err_record(e, EIO, "the checkpoint is whole, but zone %s has not gone on: %s", zone->info->name,
                   zone_is_live(zone) ? zone->sleep.failure.text : zone->info->reason);
    rpc_finish(saving->call, e->code ? e : NULL);
    zone_unwatch(saving->zone, &saving->watch);
    contents_free(&saving->contents);
    free(saving->path);
    free(saving);
}

static void advance(void *owner)
{
    struct saving *saving = owner;
    if (saving->stage == FALLING_ASLEEP)
        advance_falling(saving);
    else if (saving->stage == PACKING && !saving->is_packing && !saving->pieces)
        say_that_it_is_whole(saving);
    else if (saving->stage == ENDING && has_settled(saving))
        end(saving);
}

static int check_path(const char *path, struct err *e)
{
    if (*path && *path != '/')
        return err_set(e, EINVAL, "the path of a checkpoint has to be absolute");
    return *path && access(path, F_OK) == 0 ? err_set(e, EEXIST, "%.300s exists already", path) : 0;
}

void api_checkpoint(struct rpc_call *call, const void *message, void *service)
{
    static const struct rpc_observer client = {on_receipt, on_drained, on_cancelled};
    const Hedge__V1__CheckpointRequest *request = message;
    struct err e;
    struct zone *zone = lookup_whole_zone(service, request->zone, &e);
    if (!zone || check_path(request->path, &e) < 0 || sleep_check(zone, &e) < 0) {
        rpc_finish(call, &e);
        return;
    }
    struct saving *saving = xcalloc(1, sizeof *saving);
    *saving = (struct saving){.call = call,
                              .zone = zone,
                              .setbacks = zone->sleep.setbacks,
                              .stops = request->stop,
                              .path = xstrdup(request->path)};
    zone->sleep.readers++;
    zone_watch(zone, &saving->watch, advance, saving);
    rpc_observe(call, &client, saving);
    zone_changed(zone);
}
