#include <fcntl.h>
#include <sys/stat.h>

#include "daemon/warden/log-segment.h"

/* How often in a row a file may be gone between listing and opening it. */
enum { OPEN_ATTEMPTS = 16 };

/* What one call passes over at most. Finding the starting place takes one segment. */
#define SKIP_MAX (2 * LOG_SEGMENT_MAX)
#define SKIP_PER_SEGMENT (16 * KIB)

struct log_reader {
    int dir;
    uint32_t container;
    uint64_t position;
    uint64_t segment; /* 0 until the log exists */
    struct segment_cursor cursor;
    int successor; /* once it exists, the current segment can grow no more */
    uint64_t successor_segment;
};

/* Returns 0 if the segment is missing. */
static int open_successor(struct log_reader *reader, uint64_t segment, struct err *e)
{
    reader->successor = segment_open(reader->dir, reader->container, segment, O_RDONLY, e);
    reader->successor_segment = segment;
    if (reader->successor >= 0)
        return 1;
    return e->code == ENOENT ? 0 : -1;
}

/* Segments are deleted oldest first, so while ours is there, none after it is missing. */
static bool fell_behind(const struct log_reader *reader)
{
    struct stat status;
    return reader->cursor.fd < 0 || fstat(reader->cursor.fd, &status) < 0 || status.st_nlink == 0;
}

static int find_successor(struct log_reader *reader, struct err *e)
{
    int found = open_successor(reader, reader->segment + 1, e);
    if (found != 0 || !fell_behind(reader))
        return found;
    for (int attempt = 0; found == 0 && attempt < OPEN_ATTEMPTS; attempt++) {
        struct segment_range range;
        if (segments_find(reader->dir, reader->container, reader->segment, &range, e) < 0)
            return -1;
        if (!range.oldest)
            break;
        found = open_successor(reader, range.oldest, e);
    }
    return found;
}

static void enter_successor(struct log_reader *reader)
{
    segment_cursor_close(&reader->cursor);
    reader->cursor.fd = fd_take(&reader->successor);
    reader->segment = reader->successor_segment;
}

static bool begins_by(int fd, uint64_t position)
{
    struct log_stored_header first;
    return pread(fd, &first, sizeof first, 0) == sizeof first && first.position <= position;
}

/* Goes back from the newest segment to the one that holds the reader's position, or to the oldest. */
static int find_start(struct log_reader *reader, struct err *e)
{
    struct segment_range range;
    if (segments_find(reader->dir, reader->container, 0, &range, e) < 0)
        return -1;
    for (uint64_t segment = reader->position ? range.newest : range.oldest; segment; segment--) {
        int found = open_successor(reader, segment, e);
        if (found <= 0)
            return found;
        enter_successor(reader);
        if (segment == range.oldest || begins_by(reader->cursor.fd, reader->position))
            break;
    }
    return 0;
}

struct log_reader *log_reader_open(int dir, uint32_t container, uint64_t after_position, struct err *e)
{
    struct log_reader *reader = xcalloc(1, sizeof *reader);
    *reader = (struct log_reader){
        .dir = dir, .container = container, .position = after_position, .cursor.fd = -1, .successor = -1};
    if (find_start(reader, e) == 0)
        return reader;
    log_reader_close(reader);
    return NULL;
}

void log_reader_close(struct log_reader *reader)
{
    if (!reader)
        return;
    segment_cursor_close(&reader->cursor);
    fd_close(&reader->successor);
    free(reader);
}

int log_reader_next(struct log_reader *reader, struct log_record *record, struct err *e)
{
    for (uint64_t skipped = 0; skipped <= SKIP_MAX;) {
        int step = reader->cursor.fd < 0 ? SEGMENT_END : segment_next(&reader->cursor, record, e);
        if (step < 0)
            return -1;
        if (step == SEGMENT_RECORD && record->position > reader->position) {
            reader->position = record->position;
            return 1;
        }
        if (step == SEGMENT_RECORD) {
            skipped += sizeof(struct log_stored_header) + record->size;
        } else if (reader->successor >= 0) {
            /* This look came after the successor existed, so whatever is not whole by now never will be. */
            enter_successor(reader);
            skipped += SKIP_PER_SEGMENT;
        } else {
            int found = find_successor(reader, e);
            if (found == 0 && step == SEGMENT_DAMAGED)
                return err_set(e, EBADMSG, "log file %s is damaged at byte %ju",
                               segment_name(reader->container, reader->segment).text,
                               (uintmax_t)reader->cursor.offset);
            if (found <= 0)
                return found;
        }
    }
    return err_set(e, EBADMSG, "the log of container %u is not in order", reader->container);
}

uint64_t log_reader_segment(const struct log_reader *reader)
{
    return reader->segment;
}
