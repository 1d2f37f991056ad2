/* What the files of idm/ share. */
#pragma once

#include <sys/queue.h>

#include "idm/ring.h"

/* What one idm_pump reads or writes at most, in bytes, and what each frame counts on top. */
enum { PUMP_BUDGET = 128 * 1024, FRAME_WORK = 1024 };

struct message {
    STAILQ_ENTRY(message) next;
    uint64_t offset;
    uint32_t size;
    uint32_t transferred;
    uint8_t data[];
};
STAILQ_HEAD(message_queue, message);

enum stream_state {
    STREAM_OPEN,
    STREAM_CLOSING,   /* given up, and waits for its messages to be acknowledged */
    STREAM_RESETTING, /* only the RESET frame is left to send */
    STREAM_GONE,      /* freed at the end of idm_pump, when no handler can refer to it */
};

struct idm_stream {
    struct idm *link;
    void *owner;
    uint32_t id;
    enum stream_state state;
    bool known_to_peer;
    TAILQ_ENTRY(idm_stream) in_link, in_turns;
    bool has_turn;
    struct {
        struct message_queue unacknowledged;
        struct message *unsent;
        uint64_t acknowledged, sent, queued;
    } out;
    struct {
        struct message_queue unconsumed;
        struct message *partial;
        uint64_t consumed, received, skip_to;
        bool ack_due, put_off, retry_due;
    } in;
};
TAILQ_HEAD(stream_list, idm_stream);

enum link_phase {
    LINK_DETACHED,
    LINK_AWAITING_EPOCH,
    LINK_AWAITING_HELLO,
    LINK_UP,
    LINK_SALVAGING,
    LINK_BROKEN,
};

struct idm {
    enum idm_role role;
    uint64_t instance, peer_instance;
    const struct idm_handlers *handlers;
    void *owner;

    struct idm_memory memory;
    struct ring in, out;
    uint32_t epoch;
    enum link_phase phase;
    bool quiesce_asked, quiesce_sent, quiesce_received;
    bool resumable; /* the last connection ended with both ends quiesced */

    struct stream_list streams;
    struct stream_list turns; /* the streams with a frame to send, served round-robin */
    size_t call_count, durable_count;
    uint32_t calls_opened;
    bool retry_due, sweep_due;
};

static inline bool is_call(uint32_t id)
{
    return id >= IDM_FIRST_CALL;
}

static inline uint64_t message_end(const struct message *message)
{
    return message->offset + message->size + IDM_MESSAGE_COST;
}

/* stream.c */
never_null struct message *message_new(uint64_t offset, size_t size);
never_null struct idm_stream *stream_new(struct idm *link, uint32_t id, void *owner);
struct idm_stream *stream_find(const struct idm *link, uint32_t id);
void stream_forget(struct idm_stream *stream);
void stream_lose(struct idm_stream *stream); /* forgets it and tells its owner */
void streams_restart(struct idm *link);
void streams_sweep(struct idm *link);

/* send.c */
void stream_schedule(struct idm_stream *stream);
int stream_take_ack(struct idm_stream *stream, uint64_t untrusted_offset, struct err *e);
int streams_send(struct idm *link, struct err *e); /* returns 1 if it stopped for its budget */

/* receive.c */
int streams_take_frame(struct idm *link, const struct idm_frame *untrusted_frame, struct err *e);
int streams_retry(struct idm *link, struct err *e);
