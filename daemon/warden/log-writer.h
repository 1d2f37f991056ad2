/* Appending to one container's log. Files only grow or go, so a reader never sees bytes change. */
#pragma once

#include "daemon/warden/log.h"

#define LOG_NO_HOLD UINT64_MAX

struct log_writer;

/* Goes on where the last writer stopped, however it did. ENOENT if the log was not created. */
struct log_writer *log_writer_open(int dir, uint32_t container, uint64_t limit, struct err *e);
void log_writer_close(struct log_writer *writer); /* accepts NULL */

/* The last whole record, without its data. Its position is 0 if there is none. */
const struct log_record *log_writer_last(const struct log_writer *writer);

/* Keeps the segments from this one on. */
void log_writer_hold(struct log_writer *writer, uint64_t segment);

/* Returns 1 once the record is in the file, which it may have been before. Returns 0 if a hold leaves no
 * room, unless `past_limit`. After 0 or -1 it may be offered again. */
int log_writer_append(struct log_writer *writer, const struct log_record *record, bool past_limit,
                      struct err *e);
