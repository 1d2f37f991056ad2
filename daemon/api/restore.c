/* Restore: a thread unpacks the archive into a new zone's directory. Only then is the zone made, and woken.
 */
#include <sys/socket.h>

#include "daemon/api/api.h"
#include "daemon/checkpoint/manifest.h"
#include "daemon/life.h"
#include "daemon/lookup.h"
#include "lib/file.h"
#include "lib/framed-wait.h"
#include "lib/log.h"
#include "lib/message.h"

enum { CLIENT_PATIENCE_MS = 600000, PIECE_MAX = 1024 * 1024 };

struct restoring {
    struct rpc_call *call;
    struct zoned *zoned;
    struct uuid_text id;
    char *name, *directory;
    struct connection *pieces;
    struct err failure;
    struct zone *zone; /* once it is made */
    struct watch watch;

    /* The thread's. */
    struct framed socket;
    Hedge__V1__RestoreRequest *piece;
    Hedge__Checkpoint__Manifest *manifest;
};

static void end(struct restoring *restoring)
{
    if (restoring->zone)
        zone_unwatch(restoring->zone, &restoring->watch);
    message_free(restoring->manifest);
    free(restoring->name);
    free(restoring->directory);
    free(restoring);
}

static void fail(struct restoring *restoring)
{
    rpc_finish(restoring->call, &restoring->failure);
    end(restoring);
}

/* A failure is told only once the zone has gone, so that the client can use its name again. */
static void on_changed(void *owner)
{
    struct restoring *restoring = owner;
    struct zone *zone = restoring->zone;
    if (zone->info->state < ZONE_STATE(STOPPING) ? !zone->info->sleep : !*zone->info->reason) {
        rpc_reply(restoring->call, zone->info);
        end(restoring);
    } else if (zone->gone || zone->stuck.code) {
        err_record(&restoring->failure, EIO, "restore zone %s: %s", zone->info->name, zone->info->reason);
        fail(restoring);
    } else if (!zone_is_live(zone) && !zone->removing) {
        zone_remove(zone);
    }
}

static int receive_piece(void *context, ProtobufCBinaryData *data, struct err *e)
{
    struct restoring *restoring = context;
    message_free(restoring->piece);
    restoring->piece = framed_receive_wait(&restoring->socket, &hedge__v1__restore_request__descriptor,
                                           CLIENT_PATIENCE_MS, e);
    if (restoring->piece)
        *data = restoring->piece->data;
    return restoring->piece ? 0 : -1;
}

static int unpack(void *context, struct err *e)
{
    struct restoring *restoring = context;
    restoring->manifest = archive_unpack(restoring->directory, receive_piece, restoring, e);
    message_free(restoring->piece);
    framed_close(&restoring->socket);
    return restoring->manifest ? 0 : -1;
}

static int remove_files(void *context, struct err *e)
{
    return tree_remove(((struct restoring *)context)->directory, e);
}

static void on_files_removed(void *owner, const struct err *failure)
{
    struct restoring *restoring = owner;
    if (failure)
        log_error("%s", failure->text);
    fail(restoring);
}

static void on_unpacked(void *owner, const struct err *failure)
{
    struct restoring *restoring = owner;
    struct err *e = &restoring->failure;
    connection_close(&restoring->pieces);
    if (failure && !e->code)
        *e = *failure;
    if (!e->code)
        restoring->zone =
            manifest_revive(restoring->zoned, restoring->manifest,
                            &(struct revival){.id = restoring->id.text, .name = restoring->name}, e);
    if (restoring->zone)
        zone_watch(restoring->zone, &restoring->watch, on_changed, restoring);
    else
        mailbox_run(restoring->zoned->mailbox, remove_files, on_files_removed, restoring);
}

static void on_cancelled(void *owner)
{
    struct restoring *restoring = owner;
    connection_close(&restoring->pieces);
    err_record(&restoring->failure, ECANCELED, "cancelled");
    if (restoring->zone && !restoring->zone->gone)
        zone_remove(restoring->zone);
}

static void want_more(void *owner)
{
    const struct restoring *restoring = owner;
    if (restoring->pieces && !connection_backlog(restoring->pieces))
        rpc_receive(restoring->call);
}

/* For the thread, an empty piece is the end. */
static void on_piece(void *owner, const void *message)
{
    struct restoring *restoring = owner;
    Hedge__V1__RestoreRequest piece = HEDGE__V1__RESTORE_REQUEST__INIT;
    if (message)
        piece.data = ((const Hedge__V1__RestoreRequest *)message)->data;
    if (piece.data.len > PIECE_MAX) {
        err_record(&restoring->failure, E2BIG, "a piece is over the limit of 1 MiB");
        connection_close(&restoring->pieces);
    }
    if (restoring->pieces && (piece.data.len || !message))
        connection_send(restoring->pieces, &piece);
    if (message)
        want_more(restoring);
}

static void on_thread_done(void *owner)
{
    connection_close(&((struct restoring *)owner)->pieces);
}

static void on_thread_message(void *owner, const void *message)
{
    (void)message;
    on_thread_done(owner);
}

void api_restore(struct rpc_call *call, const void *message, void *service)
{
    static const struct rpc_observer client = {.received = on_piece, .cancelled = on_cancelled};
    static const struct connection_observer thread = {on_thread_message, on_thread_done, want_more};
    const Hedge__V1__RestoreRequest *request = message;
    struct zoned *zoned = service;
    struct err e;
    int ends[2];
    if ((*request->name && name_check(request->name, &e) < 0) ||
        (socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends) < 0 &&
         err_sys(&e, "make a socket"))) {
        rpc_finish(call, &e);
        return;
    }
    struct uuid uuid = uuid_random();
    struct restoring *restoring = xcalloc(1, sizeof *restoring);
    *restoring = (struct restoring){.call = call,
                                    .zoned = zoned,
                                    .id = uuid_format(&uuid),
                                    .name = xstrdup(request->name),
                                    .socket = framed_make(ends[1], PIECE_MAX + KIB)};
    /* The next zoned removes a directory there that has no record. */
    restoring->directory = xasprintf("%s/zones/%s", zoned->settings->state_directory, restoring->id.text);
    restoring->pieces = connection_adopt(zoned->loop, ends[0], &hedge__v1__empty__descriptor, 0, &thread,
                                         restoring, &restoring->failure);
    rpc_observe(call, &client, restoring);
    mailbox_run(zoned->mailbox, unpack, on_unpacked, restoring);
    on_piece(restoring, request);
}
