#include "daemon/warden/log-writer.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/uio.h>

#include "daemon/warden/log-segment.h"

enum { SEGMENTS_PER_LOG = 8 };

struct log_writer {
    int dir, fd;
    uint32_t container;
    uint64_t limit, hold;
    struct segment_range range;
    struct log_tail tail;
    uint64_t newest_size, total_size;
    /* A record that a full disk cut short. It is completed before anything else is written. */
    struct {
        struct log_record record;
        uint8_t *bytes;
        size_t written, size;
    } unfinished;
};

static uint64_t segment_size(const struct log_writer *writer, uint64_t segment)
{
    struct stat status;
    if (fstatat(writer->dir, segment_name(writer->container, segment).text, &status, AT_SYMLINK_NOFOLLOW) < 0)
        return 0;
    return (uint64_t)status.st_size;
}

static int recover(struct log_writer *writer, struct err *e)
{
    struct segment_range *range = &writer->range;
    if (segments_find(writer->dir, writer->container, 0, range, e) < 0)
        return -1;
    if (!range->newest)
        return err_set(e, ENOENT, "container %u has no log", writer->container);
    if (range->newest - range->oldest > LOG_DIRECTORY_ENTRIES_MAX)
        return err_set(e, EBADMSG, "the log files of container %u are not consecutive", writer->container);
    for (uint64_t segment = range->oldest; segment <= range->newest; segment++) {
        writer->newest_size = segment_size(writer, segment);
        writer->total_size += writer->newest_size;
    }
    return writer->total_size ? log_find_tail(writer->dir, writer->container, *range, &writer->tail, e) : 0;
}

struct log_writer *log_writer_open(int dir, uint32_t container, uint64_t limit, struct err *e)
{
    struct log_writer *writer = xcalloc(1, sizeof *writer);
    *writer = (struct log_writer){
        .dir = dir, .fd = -1, .container = container, .limit = limit, .hold = LOG_NO_HOLD};
    if (recover(writer, e) == 0)
        return writer;
    log_writer_close(writer);
    return NULL;
}

void log_writer_close(struct log_writer *writer)
{
    if (!writer)
        return;
    fd_close(&writer->fd);
    free(writer->unfinished.bytes);
    free(writer);
}

const struct log_record *log_writer_last(const struct log_writer *writer)
{
    return &writer->tail.last;
}

void log_writer_hold(struct log_writer *writer, uint64_t segment)
{
    writer->hold = segment;
}

/* The segment with the last record stays, since it tells the next writer its position. */
static int make_room(struct log_writer *writer, size_t size, struct err *e)
{
    struct segment_range *range = &writer->range;
    while (writer->total_size + size > writer->limit && range->oldest < writer->tail.last_segment) {
        if (range->oldest >= writer->hold)
            return 0;
        uint64_t freed = segment_size(writer, range->oldest);
        struct segment_name name = segment_name(writer->container, range->oldest);
        if (unlinkat(writer->dir, name.text, 0) < 0 && errno != ENOENT)
            return err_sys(e, "remove log file %s", name.text);
        writer->total_size -= MIN(freed, writer->total_size);
        range->oldest++;
    }
    return 1;
}

/* A torn segment is left as it is: cutting it could change bytes under a reader. */
static int open_segment_for(struct log_writer *writer, size_t size, struct err *e)
{
    uint64_t most = MIN(writer->limit / SEGMENTS_PER_LOG, LOG_SEGMENT_MAX);
    bool rotate = writer->tail.torn || (writer->newest_size && writer->newest_size + size > most);
    if (writer->fd >= 0 && !rotate)
        return 0;
    int fd = segment_open(writer->dir, writer->container, writer->range.newest + rotate,
                          O_WRONLY | O_APPEND | (rotate ? O_CREAT | O_EXCL : 0), e);
    if (fd < 0)
        return -1;
    fd_close(&writer->fd);
    writer->fd = fd;
    if (rotate) {
        writer->range.newest++;
        writer->newest_size = 0;
        writer->tail.torn = false;
    }
    return 0;
}

static void commit(struct log_writer *writer, const struct log_record *record)
{
    writer->tail.last = *record;
    writer->tail.last.data = NULL;
    writer->tail.last_segment = writer->range.newest;
}

static int write_failed(const struct log_writer *writer, struct err *e)
{
    int cause = errno;
    return err_code(e, cause, "write log file %s",
                    segment_name(writer->container, writer->range.newest).text);
}

static int complete_unfinished(struct log_writer *writer, struct err *e)
{
    if (!writer->unfinished.bytes)
        return 0;
    while (writer->unfinished.written < writer->unfinished.size) {
        ssize_t count = write(writer->fd, writer->unfinished.bytes + writer->unfinished.written,
                              writer->unfinished.size - writer->unfinished.written);
        if (count < 0)
            return write_failed(writer, e);
        writer->unfinished.written += (size_t)count;
    }
    free(pointer_take(writer->unfinished.bytes));
    commit(writer, &writer->unfinished.record);
    return 0;
}

static int write_record(struct log_writer *writer, const struct log_record *record, struct iovec body,
                        struct err *e)
{
    struct log_stored_header header = {
        .version = LOG_FORMAT_VERSION,
        .kind = record->kind,
        .size = (uint32_t)body.iov_len,
        .time_ns = record->time_ns,
        .position = record->position,
    };
    size_t size = sizeof header + body.iov_len;
    ssize_t count = writev(writer->fd, (struct iovec[]){{&header, sizeof header}, body}, 2);
    if (count < 0)
        return write_failed(writer, e);
    writer->newest_size += size;
    writer->total_size += size;
    if ((size_t)count == size) {
        commit(writer, record);
        return 0;
    }
    writer->unfinished.record = *record;
    writer->unfinished.bytes = xreallocarray(NULL, 1, size);
    writer->unfinished.written = (size_t)count;
    writer->unfinished.size = size;
    memcpy(mempcpy(writer->unfinished.bytes, &header, sizeof header), body.iov_base, body.iov_len);
    return complete_unfinished(writer, e);
}

int log_writer_append(struct log_writer *writer, const struct log_record *record, bool past_limit,
                      struct err *e)
{
    if (complete_unfinished(writer, e) < 0)
        return -1;
    if (record->position <= writer->tail.last.position)
        return 1;
    struct log_stored_exit ending = {.wait_status = record->exit.wait_status,
                                     .oom_killed = record->exit.oom_killed,
                                     .timed_out = record->exit.timed_out};
    struct iovec body = record->kind == LOG_EXIT ? (struct iovec){&ending, sizeof ending}
                                                 : (struct iovec){(void *)record->data, record->size};
    if (body.iov_len > LOG_DATA_MAX)
        return err_set(e, EMSGSIZE, "a log record of %zu bytes is too large", body.iov_len);
    size_t size = sizeof(struct log_stored_header) + body.iov_len;
    int room = make_room(writer, size, e);
    if (room < 0 || (room == 0 && !past_limit))
        return room;
    return open_segment_for(writer, size, e) < 0 || write_record(writer, record, body, e) < 0 ? -1 : 1;
}
