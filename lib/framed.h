/* Protobuf messages on a non-blocking stream socket, each behind its length (32 bits, little-endian).
 * Knows no event loop: the owner watches `fd` for input, and for output while framed_backlog is not 0. */
#pragma once

#include <protobuf-c/protobuf-c.h>

#include "lib/base.h"

struct framed {
    int fd;
    size_t limit; /* the largest message that is accepted */
    struct framed_buffer {
        uint8_t *data;
        size_t used, size;
    } in, out;
};

/* Takes over `fd`. */
struct framed framed_make(int fd, size_t limit);
void framed_close(struct framed *f);

/* Queues the message and writes what the socket takes. */
int framed_send(struct framed *f, const ProtobufCMessage *message, struct err *e);
int framed_flush(struct framed *f, struct err *e);
size_t framed_backlog(const struct framed *f);

/* Returns 1 with a message to free, or 0 if none is whole yet. The peer's close is the error ECONNRESET.
 * Never reads past one message, so a socket that is not readable has none waiting. */
int framed_receive(struct framed *f, const ProtobufCMessageDescriptor *type, ProtobufCMessage **message,
                   struct err *e);
