#include "daemon/warden/log-segment.h"

#include <dirent.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/stat.h>

#include "lib/text.h"

enum { BUFFER_SIZE = sizeof(struct log_stored_header) + LOG_DATA_MAX };

/* Far from overflow, however many follow. */
#define SEGMENT_NUMBER_MAX ((uint64_t)1 << 62)

/* How many segments without a whole record may follow the last that has one. */
enum { EMPTY_SEGMENTS_MAX = 4096 };

struct segment_name segment_name(uint32_t container, uint64_t segment)
{
    struct segment_name name;
    snprintf(name.text, sizeof name.text, "%" PRIu32 "-%" PRIu64 ".log", container, segment);
    return name;
}

static bool parse_name(const char *name, uint32_t *container, uint64_t *segment)
{
    char *rest = NULL;
    *container = (uint32_t)strtoul(name, &rest, 10);
    if (*rest != '-')
        return false;
    *segment = strtoull(rest + 1, NULL, 10);
    return *segment >= LOG_FIRST_SEGMENT && *segment <= SEGMENT_NUMBER_MAX &&
           text_equal(name, segment_name(*container, *segment).text);
}

int segment_open(int dir, uint32_t container, uint64_t segment, int flags, struct err *e)
{
    struct segment_name name = segment_name(container, segment);
    scoped_fd int fd = openat(dir, name.text, flags | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY, 0600);
    struct stat status;
    if (fd < 0 || fstat(fd, &status) < 0)
        return err_sys(e, "open log file %s", name.text);
    if (!S_ISREG(status.st_mode))
        return err_set(e, EINVAL, "log file %s is not a regular file", name.text);
    return fd_take(&fd);
}

struct listing {
    int fd;
    size_t count, at, size;
    _Alignas(struct dirent64) char entries[4096];
};

static int listing_open(struct listing *listing, int dir, struct err *e)
{
    /* Opened anew, since `dir` may share its offset with another process. */
    listing->fd = openat(dir, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return listing->fd < 0 ? err_sys(e, "open the log directory") : 0;
}

static void listing_close(struct listing *listing)
{
    fd_close(&listing->fd);
}

/* Returns 1 with the next segment, or 0 at the end. */
static int listing_next(struct listing *listing, uint32_t *container, uint64_t *segment, struct err *e)
{
    for (;;) {
        if (listing->at == listing->size) {
            ssize_t size = getdents64(listing->fd, listing->entries, sizeof listing->entries);
            /* ENOENT: the directory itself was removed. */
            if (size <= 0)
                return size < 0 && errno != ENOENT ? err_sys(e, "list the log directory") : 0;
            listing->at = 0, listing->size = (size_t)size;
        }
        const struct dirent64 *entry = (const struct dirent64 *)(listing->entries + listing->at);
        listing->at += entry->d_reclen;
        if (++listing->count > LOG_DIRECTORY_ENTRIES_MAX)
            return err_set(e, EFBIG, "the log directory has over %d files", LOG_DIRECTORY_ENTRIES_MAX);
        if (parse_name(entry->d_name, container, segment))
            return 1;
    }
}

int segments_visit(int dir, segment_visitor *visit, void *context, struct err *e)
{
    scoped(listing_close) struct listing listing = {.fd = -1};
    if (listing_open(&listing, dir, e) < 0)
        return -1;
    uint32_t container;
    uint64_t segment;
    int found;
    while ((found = listing_next(&listing, &container, &segment, e)) > 0)
        if (visit(context, container, segment, e) < 0)
            return -1;
    return found;
}

/* Not through segments_visit, whose visitors call this. */
int segments_find(int dir, uint32_t container, uint64_t after, struct segment_range *range, struct err *e)
{
    *range = (struct segment_range){0};
    scoped(listing_close) struct listing listing = {.fd = -1};
    if (listing_open(&listing, dir, e) < 0)
        return -1;
    uint32_t owner;
    uint64_t segment;
    int found;
    while ((found = listing_next(&listing, &owner, &segment, e)) > 0)
        if (owner == container && segment > after) {
            range->oldest = range->oldest ? MIN(range->oldest, segment) : segment;
            range->newest = MAX(range->newest, segment);
        }
    return found;
}

static void drop_buffer(struct segment_cursor *cursor)
{
    free(pointer_take(cursor->buffer));
    cursor->start = cursor->end = 0;
}

void segment_cursor_close(struct segment_cursor *cursor)
{
    drop_buffer(cursor);
    fd_close(&cursor->fd);
    cursor->offset = 0;
}

static bool header_is_valid(const struct log_stored_header *header)
{
    if (header->version != LOG_FORMAT_VERSION || header->position == 0)
        return false;
    if (header->kind == LOG_EXIT)
        return header->size == sizeof(struct log_stored_exit);
    return (header->kind == LOG_STDOUT || header->kind == LOG_STDERR) && header->size <= LOG_DATA_MAX;
}

static enum segment_step take_buffered(struct segment_cursor *cursor, struct log_record *record)
{
    struct log_stored_header header;
    size_t available = cursor->end - cursor->start;
    if (!cursor->buffer || available < sizeof header)
        return available ? SEGMENT_PARTIAL : SEGMENT_END;
    memcpy(&header, cursor->buffer + cursor->start, sizeof header);
    size_t size = sizeof header + header.size;
    if (!header_is_valid(&header) || cursor->offset + size > LOG_SEGMENT_MAX)
        return SEGMENT_DAMAGED;
    if (available < size)
        return SEGMENT_PARTIAL;

    const uint8_t *body = cursor->buffer + cursor->start + sizeof header;
    *record =
        (struct log_record){.kind = header.kind, .time_ns = header.time_ns, .position = header.position};
    if (header.kind == LOG_EXIT) {
        struct log_stored_exit stored;
        memcpy(&stored, body, sizeof stored);
        record->exit = (struct log_exit){stored.wait_status, stored.oom_killed != 0, stored.timed_out != 0};
    } else {
        record->data = body;
        record->size = header.size;
    }
    cursor->start += size;
    cursor->offset += size;
    return SEGMENT_RECORD;
}

int segment_next(struct segment_cursor *cursor, struct log_record *record, struct err *e)
{
    if (take_buffered(cursor, record) == SEGMENT_RECORD)
        return SEGMENT_RECORD;
    if (!cursor->buffer)
        cursor->buffer = xreallocarray(NULL, 1, BUFFER_SIZE);
    ssize_t count = pread(cursor->fd, cursor->buffer, BUFFER_SIZE, (off_t)cursor->offset);
    cursor->start = 0;
    cursor->end = (size_t)MAX(count, 0);
    if (count < 0)
        return err_sys(e, "read a log file");
    enum segment_step step = take_buffered(cursor, record);
    if (step != SEGMENT_RECORD)
        drop_buffer(cursor);
    return (int)step;
}

/* Returns the step that the segment ends with. */
static int read_to_end(int dir, uint32_t container, uint64_t segment, struct log_tail *tail, struct err *e)
{
    scoped(segment_cursor_close) struct segment_cursor cursor = {
        .fd = segment_open(dir, container, segment, O_RDONLY, e)};
    if (cursor.fd < 0)
        return e->code == ENOENT ? SEGMENT_END : -1;
    struct log_record record;
    int step;
    while ((step = segment_next(&cursor, &record, e)) == SEGMENT_RECORD) {
        tail->last = record;
        tail->last.data = NULL;
        tail->last_segment = segment;
    }
    return step;
}

int log_find_tail(int dir, uint32_t container, struct segment_range range, struct log_tail *tail,
                  struct err *e)
{
    *tail = (struct log_tail){0};
    for (uint64_t segment = range.newest; segment && segment >= range.oldest && !tail->last_segment;
         segment--) {
        if (range.newest - segment > EMPTY_SEGMENTS_MAX)
            return err_set(e, EBADMSG, "the log ends with over %d empty files", EMPTY_SEGMENTS_MAX);
        int step = read_to_end(dir, container, segment, tail, e);
        if (step < 0)
            return -1;
        if (segment == range.newest)
            tail->torn = step != SEGMENT_END;
    }
    return 0;
}
