/* A zone's logs, as zoned sees them; docs/idm.md gives the format. `dir` is the zone's log directory, whose
 * contents are the warden's and so are not trusted.
 *
 * Link $(wildcard daemon/warden/log*.c): log.c, log-segment.c, log-reader.c and log-writer.c. They need
 * only lib/. */
#pragma once

#include <sys/types.h>

#include "lib/base.h"

/* The console is logged as this container's stdout. The warden creates that log if it is missing. */
#define LOG_CONSOLE 0U
#define LOG_CONSOLE_LIMIT MIB

#define LOG_DATA_MAX (64 * KIB)

enum log_kind { LOG_STDOUT = 1, LOG_STDERR = 2, LOG_EXIT = 3 };

struct log_exit {
    uint32_t wait_status;
    bool oom_killed;
    bool timed_out;
};

struct log_record {
    enum log_kind kind;
    uint64_t time_ns;    /* the root zone's real time */
    uint64_t position;   /* above 0, and grows from record to record */
    const uint8_t *data; /* for output; valid until the reader is next used */
    size_t size;
    struct log_exit exit; /* for LOG_EXIT, which is a log's last record */
};

/* Makes the container's empty log, unless it has one. A warden accepts output only for such a container. */
int log_create(int dir, uint32_t container, uid_t uid, struct err *e);

/* A missing log is no failure. Send the warden forget_container too. */
int log_remove(int dir, uint32_t container, struct err *e);

/* Returns 1 with the exit record, or 0 if there is none or no log. */
int log_find_exit(int dir, uint32_t container, struct log_record *record, struct err *e);

/* The position of the last record, or 0. */
int log_find_end(int dir, uint32_t container, uint64_t *position, struct err *e);

struct log_reader;

/* Reads the records past `after_position`; 0 is all that are kept. `dir` must stay open. A log that does
 * not exist yet reads as empty until it does. */
struct log_reader *log_reader_open(int dir, uint32_t container, uint64_t after_position, struct err *e);
void log_reader_close(struct log_reader *reader); /* accepts NULL */

/* Returns 1 with a record, or 0 if there is none for now: wait for IN_MODIFY or IN_CREATE on the directory.
 * A reader that fell behind goes on with the oldest record that is kept. */
int log_reader_next(struct log_reader *reader, struct log_record *record, struct err *e);

/* For Hold.segment. Send a new Hold whenever it has changed, also after log_reader_next returned 0. */
uint64_t log_reader_segment(const struct log_reader *reader);
