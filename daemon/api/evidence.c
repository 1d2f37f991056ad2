/* Evidence: a thread reads a paused zone's memory and disks into a socket, and the loop passes that on. */
#include <fcntl.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "daemon/api/api.h"
#include "daemon/job.h"
#include "daemon/lookup.h"
#include "daemon/quarantine.h"
#include "daemon/volume/volumes.h"
#include "lib/framed-wait.h"
#include "lib/text.h"

enum { PIECE_SIZE = 256 * 1024, CLIENT_PATIENCE_MS = 600000 };

struct disk_file {
    char *name, *path;
};

struct gathering {
    struct rpc_call *call;
    struct zone *zone;
    struct watch watch;
    struct connection *pieces; /* NULL once it has all been passed on, or the client has gone */
    bool is_reading;
    struct err failure;

    /* The thread's. */
    uint32_t domain;
    struct disk_file *disks;
    size_t disk_count;
    struct framed socket;
    Hedge__V1__EvidencePiece piece;
};

static int send_piece(void *context, const void *data, size_t size, struct err *e)
{
    struct gathering *gathering = context;
    do {
        gathering->piece.data = (ProtobufCBinaryData){MIN(size, PIECE_SIZE), (uint8_t *)data};
        if (framed_send_wait(&gathering->socket, &gathering->piece, CLIENT_PATIENCE_MS, e) < 0)
            return -1;
        gathering->piece.offset += gathering->piece.data.len;
        data = (const uint8_t *)data + gathering->piece.data.len;
    } while (size -= gathering->piece.data.len);
    return 0;
}

/* Its filesystem is the zone's work, so it is only copied. */
static int send_disk(struct gathering *gathering, const struct disk_file *disk, struct err *e)
{
    scoped_fd int fd = open(disk->path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    struct stat status;
    if (fd < 0 || fstat(fd, &status) < 0)
        return err_sys(e, "open %s", disk->path);
    gathering->piece.disk_size = (uint64_t)status.st_size;
    scoped_free uint8_t *buffer = xcalloc(1, PIECE_SIZE);
    for (off_t at = 0, hole = 0;
         (at = lseek(fd, at, SEEK_DATA)) >= 0 && (hole = lseek(fd, at, SEEK_HOLE)) >= 0;) {
        ssize_t size = pread(fd, buffer, (size_t)MIN(hole - at, PIECE_SIZE), at);
        if (size <= 0)
            return err_code(e, size ? errno : EIO, "read %s", disk->path);
        gathering->piece.offset = (uint64_t)at;
        if (send_piece(gathering, buffer, (size_t)size, e) < 0)
            return -1;
        at += size;
    }
    return errno == ENXIO ? 0 : err_sys(e, "read %s", disk->path);
}

static int send_memory(struct gathering *gathering, struct err *e)
{
    gathering->piece.offset = gathering->piece.disk_size = 0;
    return xen_dump_domain(gathering->zone->zoned->xen, gathering->domain, send_piece, gathering, e);
}

/* The zone may be able to spoil one part, which must not cost the others. */
static int read_all(void *context, struct err *e)
{
    struct gathering *gathering = context;
    hedge__v1__evidence_piece__init(&gathering->piece);
    int result = 0;
    for (size_t i = 0; result == 0 && i <= gathering->disk_count; i++) {
        bool is_disk = i < gathering->disk_count;
        gathering->piece.file = is_disk ? gathering->disks[i].name : "memory";
        if ((is_disk ? send_disk(gathering, &gathering->disks[i], e) : send_memory(gathering, e)) == 0)
            continue;
        Hedge__V1__EvidencePiece notice = HEDGE__V1__EVIDENCE_PIECE__INIT;
        notice.file = gathering->piece.file, notice.problem = text_make_printable(e->text);
        result =
            e->code == ETIMEDOUT ? -1 : framed_send_wait(&gathering->socket, &notice, CLIENT_PATIENCE_MS, e);
    }
    framed_close(&gathering->socket);
    return result;
}

static void end_if_done(void *owner)
{
    struct gathering *gathering = owner;
    if (gathering->is_reading || gathering->pieces)
        return;
    rpc_finish(gathering->call, gathering->failure.code ? &gathering->failure : NULL);
    gathering->zone->quarantine.gatherers--;
    zone_unwatch(gathering->zone, &gathering->watch);
    for (size_t i = 0; i < gathering->disk_count; i++)
        free(gathering->disks[i].name), free(gathering->disks[i].path);
    free(gathering->disks);
    free(gathering);
}

static void on_read(void *owner, const struct err *failure)
{
    struct gathering *gathering = owner;
    gathering->is_reading = false;
    if (failure) {
        gathering->failure = *failure;
        connection_close(&gathering->pieces);
    }
    end_if_done(gathering);
}

static void on_piece(void *owner, const void *piece)
{
    struct gathering *gathering = owner;
    rpc_send(gathering->call, piece);
    connection_pause(gathering->pieces, rpc_is_congested(gathering->call));
}

static void on_closed(void *owner)
{
    connection_close(&((struct gathering *)owner)->pieces);
    end_if_done(owner);
}

static void on_drained(void *owner)
{
    const struct gathering *gathering = owner;
    if (gathering->pieces)
        connection_pause(gathering->pieces, false);
}

static void add_disk(struct gathering *gathering, char *name, char *path)
{
    gathering->disks = xreallocarray(gathering->disks, gathering->disk_count + 1, sizeof *gathering->disks);
    gathering->disks[gathering->disk_count++] = (struct disk_file){name, path};
}

static void list_disks(struct gathering *gathering, const struct zone *zone)
{
    const struct container *container = NULL;
    TAILQ_FOREACH (container, &zone->containers, siblings)
        if (container_has_disk(container))
            add_disk(gathering, xasprintf("container-%s", container->info->name),
                     zone_scratch_path(zone, container->slot));
    const struct volume *volume = NULL;
    TAILQ_FOREACH (volume, &zone->volumes, siblings)
        if (volume->info->kind == VOLUME_KIND(DISK) && volume->extent.size)
            add_disk(gathering, xasprintf("volume-%u", volume->number), volume_disk_path(volume));
}

static int prepare(struct zone *zone, int ends[2], struct err *e)
{
    if (!zone->info->quarantine)
        return err_set(e, EINVAL, "zone %s is not in quarantine, and could change while it is read",
                       zone->info->name);
    if (zone->quarantine.gatherers)
        return err_set(e, EBUSY, "the evidence of zone %s is being read already", zone->info->name);
    if (quarantine_begin(zone, "", true, e) < 0)
        return -1;
    return socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends) < 0
               ? err_sys(e, "make a socket")
               : 0;
}

void api_evidence(struct rpc_call *call, const void *message, void *service)
{
    static const struct connection_observer source = {.received = on_piece, .lost = on_closed};
    static const struct rpc_observer client = {.drained = on_drained, .cancelled = on_closed};
    struct err e;
    int ends[2];
    struct zone *zone = lookup_whole_zone(service, ((const Hedge__V1__Target *)message)->target, &e);
    if (!zone || prepare(zone, ends, &e) < 0) {
        rpc_finish(call, &e);
        return;
    }
    struct gathering *gathering = xcalloc(1, sizeof *gathering);
    *gathering = (struct gathering){.call = call,
                                    .zone = zone,
                                    .is_reading = true,
                                    .domain = zone->info->domain,
                                    .socket = framed_make(ends[1], 0)};
    list_disks(gathering, zone);
    zone->quarantine.gatherers++;
    zone_watch(zone, &gathering->watch, end_if_done, gathering);
    rpc_observe(call, &client, gathering);
    /* Without it the thread's first write fails, and says so. */
    gathering->pieces = connection_adopt(zone->zoned->loop, ends[0], &hedge__v1__evidence_piece__descriptor,
                                         2 * PIECE_SIZE, &source, gathering, &e);
    mailbox_run(zone->zoned->mailbox, read_all, on_read, gathering);
}
