/* A log's pieces seen as lines: the last few of them, and the time of each. */
#pragma once

#include <sys/queue.h>

#include "lib/base.h"
#include "proto/zones.pb-c.h"

struct log_tail {
    uint64_t wanted, newlines;
    bool ends_mid_line;
    STAILQ_HEAD(, kept_output) kept;
};

void log_tail_init(struct log_tail *tail, uint64_t lines);

/* Keeps a copy for as long as it may be part of the last lines. */
void log_tail_add(const Hedge__V1__Output *output, void *tail);

/* Hands the last lines to `take`, and frees them. */
void log_tail_drain(struct log_tail *tail, void (*take)(const Hedge__V1__Output *, void *), void *context);

/* Returns `data` with the time before each line that starts in it. The caller frees the result. */
ProtobufCBinaryData log_stamp(ProtobufCBinaryData data, uint64_t time, bool *mid_line);

/* Of either stream. */
ProtobufCBinaryData *log_bytes(const Hedge__V1__Output *output);
