/* Frames on a byte stream, buffered both ways. Both ends run on one machine, so they share a byte order. */
#pragma once

#include "lib/byte-queue.h"

enum { WIRE_BODY_MAX = 128 * 1024 };

struct wire {
    int fd;
    struct byte_queue in, out;
};

struct wire_frame {
    uint32_t type, channel, size;
    const char *body; /* unaligned, and valid until the next wire_fill */
};

void wire_close(struct wire *wire);

/* Queues a frame; wire_flush sends it. */
void wire_put(struct wire *wire, uint32_t type, uint32_t channel, const void *body, size_t size);
void wire_put_number(struct wire *wire, uint32_t type, uint32_t channel, uint32_t number);
int wire_flush(struct wire *wire, struct err *e);

/* What to poll the descriptor for. */
short wire_events(const struct wire *wire);

/* Reads once. The end of the stream fails with ECONNRESET. */
int wire_fill(struct wire *wire, struct err *e);

/* Returns 1 and the next frame that has arrived whole, or 0 if there is none. */
int wire_next(struct wire *wire, struct wire_frame *frame, struct err *e);

/* Sends all that is queued, or waits for a frame, giving up after `timeout_ms` of silence (-1: never). */
int wire_drain(struct wire *wire, int timeout_ms, struct err *e);
int wire_await(struct wire *wire, struct wire_frame *frame, int timeout_ms, struct err *e);

/* Copies out a body that must have exactly this size. */
int wire_unpack(const struct wire_frame *frame, void *out, size_t size, struct err *e);
