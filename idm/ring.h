/* One end of one ring of frames, shared with a peer that may write anything at any time. */
#pragma once

#include "idm/wire.h"

struct ring {
    struct idm_ring_state *shared;
    uint8_t *bytes;
    uint32_t index; /* ours; its shared copy is never read back */
    bool moved;     /* since the peer was last considered for waking */
};

/* Returns 1 with a private copy of the next frame's header, whose payload is all there, or 0. */
int ring_peek(const struct ring *ring, struct idm_frame *untrusted_frame, struct err *e);
void ring_copy_payload(const struct ring *ring, void *out, size_t size);
void ring_consume(struct ring *ring, const struct idm_frame *frame);

/* Returns 1 if the frame was written, or 0 if there is no room and the peer will notify once there is. */
int ring_write(struct ring *ring, const struct idm_frame *frame, const void *payload, struct err *e);

/* The same in steps. Once ring_begin has returned 1, exactly the frame's payload has to be appended. */
int ring_begin(struct ring *ring, const struct idm_frame *frame, struct err *e);
void ring_append(struct ring *ring, const void *data, size_t size);
void ring_commit(struct ring *ring);

/* Asks to be woken by the next frame. Returns false if one has come already. */
bool ring_reader_may_sleep(struct ring *ring);

/* Whether the other end waits for what we have done since the last call. */
bool ring_must_wake_reader(struct ring *ring);
bool ring_must_wake_writer(struct ring *ring);
