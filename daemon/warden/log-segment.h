/* The files of a log: their names, their format, and reading one of them. */
#pragma once

#include <assert.h>

#include "daemon/warden/log.h"

#define LOG_FORMAT_VERSION 1
#define LOG_FIRST_SEGMENT 1
#define LOG_SEGMENT_MAX (64 * MIB)
#define LOG_DIRECTORY_ENTRIES_MAX 262144

/* Little-endian. `size` bytes follow: output, or a log_stored_exit. */
struct log_stored_header {
    uint8_t version, kind;
    uint16_t reserved;
    uint32_t size;
    uint64_t time_ns, position;
};

struct log_stored_exit {
    uint32_t wait_status;
    uint8_t oom_killed, timed_out;
    uint16_t reserved;
};

static_assert(sizeof(struct log_stored_header) == 24 && sizeof(struct log_stored_exit) == 8, "file format");

struct segment_name {
    char text[40];
};
struct segment_name segment_name(uint32_t container, uint64_t segment);

/* Opens only a regular file, and never blocks. */
int segment_open(int dir, uint32_t container, uint64_t segment, int flags, struct err *e);

/* Calls `visit` for each segment of each container, in no order, until it returns -1. */
typedef int segment_visitor(void *context, uint32_t container, uint64_t segment, struct err *e);
int segments_visit(int dir, segment_visitor *visit, void *context, struct err *e);

struct segment_range {
    uint64_t oldest, newest; /* both 0 if there is none */
};
int segments_find(int dir, uint32_t container, uint64_t after, struct segment_range *range, struct err *e);

struct segment_cursor {
    int fd;
    uint64_t offset; /* of the next record in the file */
    uint8_t *buffer; /* holds that offset at `start` */
    size_t start, end;
};
void segment_cursor_close(struct segment_cursor *cursor);

enum segment_step {
    SEGMENT_RECORD,
    SEGMENT_END,
    SEGMENT_PARTIAL, /* a record is being written, or its writer was killed */
    SEGMENT_DAMAGED,
};

/* Returns a segment_step, or -1. */
int segment_next(struct segment_cursor *cursor, struct log_record *record, struct err *e);

struct log_tail {
    struct log_record last; /* without its data; position 0 if the log is empty */
    uint64_t last_segment;  /* which holds that record */
    bool torn;              /* the newest segment does not end with a whole record */
};
int log_find_tail(int dir, uint32_t container, struct segment_range range, struct log_tail *tail,
                  struct err *e);
