#include "daemon/migration/luggage.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "daemon/disk/writes.h"
#include "daemon/job.h"
#include "daemon/volume/volumes.h"
#include "daemon/warden/log-segment.h"

enum { LOGS_MAX = 8192 };

struct disk_file {
    struct copy copy;
    char *path;
    int fd;
    struct extent extent;
    struct write_watch watch;
};

struct log_file {
    struct copy copy;
    struct timespec changed_at;
    bool is_listed;
};

struct luggage {
    char *zone_id;
    int log_directory;
    piece_sink *sink;
    void *context;
    struct disk_file disks[SLOT_COUNT];
    size_t disk_count, log_count;
    struct log_file *logs;
};

static struct copy copy_of(Hedge__Checkpoint__File__Kind kind, uint32_t number, uint64_t segment)
{
    struct copy copy = {.file = HEDGE__CHECKPOINT__FILE__INIT};
    copy.file.kind = kind, copy.file.number = number, copy.file.segment = segment;
    return copy;
}

struct luggage *luggage_new(const struct zone *zone, piece_sink *sink, void *context)
{
    struct luggage *luggage = xcalloc(1, sizeof *luggage);
    luggage->zone_id = xstrdup(zone->info->id), luggage->log_directory = zone->log_directory;
    luggage->sink = sink, luggage->context = context;
    const struct container *container = NULL;
    TAILQ_FOREACH (container, &zone->containers, siblings)
        if (container_has_disk(container))
            luggage->disks[luggage->disk_count++] = (struct disk_file){
                copy_of(FILE_KIND(SCRATCH), container->slot, 0), zone_scratch_path(zone, container->slot), -1,
                .extent = container->scratch_extent};
    const struct volume *volume = NULL;
    TAILQ_FOREACH (volume, &zone->volumes, siblings)
        if (volume->info->kind == VOLUME_KIND(DISK) && volume->extent.size)
            luggage->disks[luggage->disk_count++] =
                (struct disk_file){copy_of(FILE_KIND(VOLUME), volume->number, 0), volume_disk_path(volume),
                                   -1, .extent = volume->extent};
    return luggage;
}

void luggage_free(struct luggage *luggage)
{
    if (!luggage)
        return;
    writes_unwatch_all(luggage->zone_id);
    for (size_t i = 0; i < luggage->disk_count; i++) {
        copy_free(&luggage->disks[i].copy);
        free(luggage->disks[i].path);
        fd_close(&luggage->disks[i].fd);
    }
    for (size_t i = 0; i < luggage->log_count; i++)
        copy_free(&luggage->logs[i].copy);
    free(luggage->logs);
    free(luggage->zone_id);
    free(luggage);
}

static int send_whole_disk(struct luggage *luggage, struct disk_file *disk, struct err *e)
{
    if ((disk->fd = open(disk->path, O_RDONLY | O_NOFOLLOW | O_CLOEXEC)) < 0)
        return err_sys(e, "open it");
    /* As its loop device does, where the filesystem can. */
    fcntl(disk->fd, F_SETFL, O_DIRECT);
    return writes_watch(luggage->zone_id, disk->extent, &disk->watch, e) < 0
               ? -1
               : copy_update(&disk->copy, disk->fd, 0, COPY_FILE_MAX, luggage->sink, luggage->context, e);
}

/* A write that ends after the counts were taken is counted for the next pass. */
static int send_written_areas(struct luggage *luggage, struct disk_file *disk, struct err *e)
{
    bool written[WRITE_AREAS_MAX] = {false};
    if (writes_collect(&disk->watch, written, e) < 0)
        return -1;
    for (uint64_t area = 0, size = disk->watch.area_size; area < WRITE_AREAS_MAX; area++)
        if (written[area] && copy_update(&disk->copy, disk->fd, area * size, (area + 1) * size, luggage->sink,
                                         luggage->context, e) < 0)
            return -1;
    return 0;
}

int luggage_send_disks(struct luggage *luggage, struct err *e)
{
    for (struct disk_file *disk = luggage->disks; disk < luggage->disks + luggage->disk_count; disk++)
        if ((disk->fd < 0 ? send_whole_disk : send_written_areas)(luggage, disk, e) < 0)
            return err_wrap(e, "send a disk");
    return 0;
}

static struct log_file *find_log(struct luggage *luggage, uint32_t container, uint64_t segment)
{
    for (struct log_file *log = luggage->logs; log < luggage->logs + luggage->log_count; log++)
        if (log->copy.file.number == container && log->copy.file.segment == segment)
            return log;
    if (luggage->log_count == LOGS_MAX)
        return NULL;
    luggage->logs = xreallocarray(luggage->logs, luggage->log_count + 1, sizeof *luggage->logs);
    luggage->logs[luggage->log_count] =
        (struct log_file){.copy = copy_of(FILE_KIND(LOG), container, segment)};
    return &luggage->logs[luggage->log_count++];
}

/* A log's name is its warden's to play with. */
static int send_log(void *context, uint32_t container, uint64_t segment, struct err *e)
{
    struct luggage *luggage = context;
    struct stat status;
    scoped_fd int fd = openat(luggage->log_directory, segment_name(container, segment).text,
                              O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0 || fstat(fd, &status) < 0)
        return errno == ENOENT ? 0 : err_sys(e, "open it");
    struct log_file *log = find_log(luggage, container, segment);
    if (!log)
        return err_set(e, E2BIG, "the zone has more than %d", LOGS_MAX);
    bool is_same = log->copy.exists && log->copy.size == (uint64_t)status.st_size &&
                   log->changed_at.tv_sec == status.st_ctim.tv_sec &&
                   log->changed_at.tv_nsec == status.st_ctim.tv_nsec;
    log->is_listed = true, log->changed_at = status.st_ctim;
    return is_same ? 0 : copy_update(&log->copy, fd, 0, COPY_FILE_MAX, luggage->sink, luggage->context, e);
}

int luggage_send_logs(struct luggage *luggage, struct err *e)
{
    if (segments_visit(luggage->log_directory, send_log, luggage, e) < 0)
        return err_wrap(e, "send a log");
    for (size_t i = luggage->log_count; i-- > 0;) {
        struct log_file *log = &luggage->logs[i];
        Hedge__Migration__Piece removal = HEDGE__MIGRATION__PIECE__INIT;
        removal.file = &log->copy.file, removal.is_removed = true;
        if (log->is_listed) {
            log->is_listed = false;
            continue;
        }
        if (luggage->sink(luggage->context, &removal, e) < 0)
            return -1;
        copy_free(&log->copy);
        *log = luggage->logs[--luggage->log_count];
    }
    return 0;
}
