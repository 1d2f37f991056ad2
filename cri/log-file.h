/* A container's log in the format that kubelet reads. The same output always gives the same bytes, so after a
 * crash the log is written again from its last mark, and what the file already has is passed over. */
#pragma once

#include "lib/base.h"
#include "proto/cri-store.pb-c.h"
#include "proto/zones.pb-c.h"

/* A longer line is split. */
#define LOG_LINE_MAX (16 * KIB)

struct log_file;

/* `mark` is NULL for a log that begins. An empty `path` drops the output. */
struct log_file *log_file_open(const char *path, const Hedge__Cri__LogMark *mark, struct err *e);

/* For a log that cannot be opened: it drops the output until it is reopened. */
never_null struct log_file *log_file_new(const char *path, const Hedge__Cri__LogMark *mark);

void log_file_close(struct log_file **log);

/* After a failure these lines are lost, the file holds no part of them, and a mark is due. */
int log_file_append(struct log_file *log, const Hedge__V1__OutputBatch *batch, struct err *e);

/* Writes out the lines that have begun. */
int log_file_finish(struct log_file *log, uint64_t time, struct err *e);

/* Goes on in a new file at the path. The caller stores a mark before and after. A failure creates nothing. */
int log_file_reopen(struct log_file *log, struct err *e);

uint64_t log_file_position(const struct log_file *log);
bool log_file_is_mark_due(const struct log_file *log);

/* The caller frees it. */
never_null Hedge__Cri__LogMark *log_file_mark(struct log_file *log);
