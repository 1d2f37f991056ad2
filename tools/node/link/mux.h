/* Many connections over one byte stream. Each has credit of its own, so a stalled reader stalls nobody else.
 * Both ends run this code. The process must ignore SIGPIPE. */
#pragma once

#include <poll.h>

#include "tools/node/link/wire.h"

enum {
    MUX_CHANNELS_MAX = 1000,  /* further connections are closed at once */
    MUX_WINDOW = 1024 * 1024, /* bytes that one connection may have under way in one direction */
    MUX_EXTRA_MAX = 32,       /* of the caller's own descriptors in mux_step */
};

enum mux_frame_type {
    MUX_OPEN,   /* body: the service, a number */
    MUX_DATA,   /* uses credit */
    MUX_CREDIT, /* body: how many more bytes have been delivered */
    MUX_END,    /* no more data in this direction */
    MUX_CLOSE,  /* the sender has forgotten the channel */
    MUX_NOTE,   /* outside any channel */
};

/* Channels opened by the two ends are told apart by their lowest bit. */
enum mux_side { MUX_OUTSIDE, MUX_INSIDE };

struct mux_handlers {
    /* Returns a non-blocking stream socket for a service that the peer asks for, or -1 to refuse it. */
    int (*connect)(void *context, uint32_t service);
    void (*note)(void *context, const struct wire_frame *frame);
    void *context;
};

struct mux;

/* Takes `link`, which must be non-blocking. */
struct mux *mux_new(int link, enum mux_side side, struct mux_handlers handlers);
void mux_free(struct mux *mux);

/* Takes the non-blocking socket `fd` and joins it to one of the peer's services. */
void mux_open(struct mux *mux, int fd, uint32_t service);

/* The same for a connection that waits on `listener`, if there is one. */
void mux_accept(struct mux *mux, int listener, uint32_t service);

void mux_send_note(struct mux *mux, const void *body, size_t size);
size_t mux_channel_count(const struct mux *mux);

/* Polls once, with `extra` beside the multiplexer's own descriptors, and moves what can be moved.
 * Fails when the link closes or the peer breaks the protocol. */
int mux_step(struct mux *mux, struct pollfd *extra, size_t extra_count, int timeout_ms, struct err *e);
