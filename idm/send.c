/* Queueing, credit, and taking turns on the outgoing ring. */
#include <string.h>

#include "idm/internal.h"

enum { WORTH_SENDING_AT_ONCE = 4096 };

static bool has_data_to_send(const struct idm_stream *stream)
{
    return stream->out.unsent && stream->out.unsent->offset - stream->out.acknowledged < IDM_WINDOW;
}

static bool has_frame_to_send(const struct idm_stream *stream)
{
    if (stream->state == STREAM_GONE)
        return false;
    return stream->state == STREAM_RESETTING || stream->in.ack_due || has_data_to_send(stream);
}

static void leave_turns(struct idm_stream *stream)
{
    if (stream->has_turn)
        TAILQ_REMOVE(&stream->link->turns, stream, in_turns);
    stream->has_turn = false;
}

void stream_schedule(struct idm_stream *stream)
{
    if (!has_frame_to_send(stream)) {
        leave_turns(stream);
    } else if (!stream->has_turn) {
        TAILQ_INSERT_TAIL(&stream->link->turns, stream, in_turns);
        stream->has_turn = true;
    }
}

static uint8_t *enqueue(struct idm_stream *stream, size_t size, struct err *e)
{
    size_t limit = stream->link->role == IDM_ZONE ? IDM_FROM_ZONE_MAX : IDM_TO_ZONE_MAX;
    if (size > limit) {
        err_record(e, EMSGSIZE, "a message of %zu bytes is over the limit of %zu", size, limit);
        return NULL;
    }
    struct message *message = message_new(stream->out.queued, size);
    STAILQ_INSERT_TAIL(&stream->out.unacknowledged, message, next);
    stream->out.queued = message_end(message);
    if (!stream->out.unsent)
        stream->out.unsent = message;
    stream_schedule(stream);
    return message->data;
}

/* A call is never sent again, so a large message that has nothing before it needs no copy in the queue. */
static bool begin_in_ring(struct idm_stream *stream, size_t size)
{
    struct idm *link = stream->link;
    if (size < WORTH_SENDING_AT_ONCE || size > IDM_PAYLOAD_MAX || !is_call(stream->id) ||
        !stream->known_to_peer || !idm_can_send(stream) || idm_state(link) != IDM_UP)
        return false;
    struct err found_by_the_pump;
    struct idm_frame frame = {IDM_FRAME_DATA, stream->id, (uint32_t)size, (uint32_t)size, stream->out.queued};
    if (streams_send(link, &found_by_the_pump) < 0 || !TAILQ_EMPTY(&link->turns) ||
        ring_begin(&link->out, &frame, &found_by_the_pump) <= 0)
        return false;
    struct message *receipt = message_new(stream->out.queued, 0);
    receipt->size = receipt->transferred = frame.size;
    STAILQ_INSERT_TAIL(&stream->out.unacknowledged, receipt, next);
    stream->out.sent = stream->out.queued = message_end(receipt);
    return true;
}

struct ring_buffer {
    ProtobufCBuffer base;
    struct ring *ring;
};

static void append_packed(ProtobufCBuffer *buffer, size_t size, const uint8_t *data)
{
    if (size)
        ring_append(((struct ring_buffer *)buffer)->ring, data, size);
}

int idm_send(struct idm_stream *stream, const void *protobuf_message, struct err *e)
{
    size_t size = protobuf_c_message_get_packed_size(protobuf_message);
    if (begin_in_ring(stream, size)) {
        struct ring_buffer buffer = {{append_packed}, &stream->link->out};
        protobuf_c_message_pack_to_buffer(protobuf_message, &buffer.base);
        ring_commit(buffer.ring);
        return 0;
    }
    uint8_t *room = enqueue(stream, size, e);
    if (!room)
        return -1;
    protobuf_c_message_pack(protobuf_message, room);
    return 0;
}

int idm_send_bytes(struct idm_stream *stream, const void *data, size_t size, struct err *e)
{
    if (begin_in_ring(stream, size)) {
        ring_append(&stream->link->out, data, size);
        ring_commit(&stream->link->out);
        return 0;
    }
    uint8_t *room = enqueue(stream, size, e);
    if (!room)
        return -1;
    if (size)
        memcpy(room, data, size);
    return 0;
}

bool idm_can_send(const struct idm_stream *stream)
{
    return stream->out.queued - stream->out.acknowledged < IDM_WINDOW;
}

int stream_take_ack(struct idm_stream *stream, uint64_t untrusted_offset, struct err *e)
{
    bool could_send = idm_can_send(stream);
    struct message_queue *queue = &stream->out.unacknowledged;
    uint64_t reach = MIN(untrusted_offset, stream->out.sent);
    for (struct message *first; (first = STAILQ_FIRST(queue)) && message_end(first) <= reach;) {
        stream->out.acknowledged = message_end(first);
        STAILQ_REMOVE_HEAD(queue, next);
        free(first);
    }
    stream_schedule(stream);
    if (stream->out.acknowledged != untrusted_offset)
        return err_set(e, EPROTO, "stream %#x: no message in flight ends at the acknowledged offset %ju",
                       stream->id, (uintmax_t)untrusted_offset);
    if (stream->state == STREAM_CLOSING && STAILQ_EMPTY(queue))
        idm_reset(stream);
    else if (stream->state == STREAM_OPEN && !could_send && idm_can_send(stream) &&
             stream->link->handlers->writable)
        stream->link->handlers->writable(stream->owner);
    return 0;
}

static int send_data(struct idm_stream *stream, struct err *e)
{
    struct message *message = stream->out.unsent;
    struct idm_frame frame = {
        .type = message->transferred ? IDM_FRAME_MORE : IDM_FRAME_DATA,
        .stream = stream->id,
        .size = MIN(message->size - message->transferred, (uint32_t)IDM_PAYLOAD_MAX),
        .message_size = message->size,
        .offset = message->offset,
    };
    int written = ring_write(&stream->link->out, &frame, message->data + message->transferred, e);
    if (written <= 0)
        return written;
    stream->known_to_peer = true;
    message->transferred += frame.size;
    if (message->transferred == message->size) {
        stream->out.sent = message_end(message);
        stream->out.unsent = STAILQ_NEXT(message, next);
    }
    return 1;
}

static int send_ack(struct idm_stream *stream, struct err *e)
{
    struct idm_frame frame = {.type = IDM_FRAME_ACK, .stream = stream->id, .offset = stream->in.consumed};
    int written = ring_write(&stream->link->out, &frame, NULL, e);
    if (written > 0)
        stream->in.ack_due = false;
    return written;
}

static int send_reset(struct idm_stream *stream, struct err *e)
{
    struct idm_frame frame = {.type = IDM_FRAME_RESET, .stream = stream->id};
    int written = ring_write(&stream->link->out, &frame, NULL, e);
    if (written > 0)
        stream_forget(stream);
    return written;
}

/* Returns 0 if the ring is too full. The stream then stays first, so small frames cannot starve it. */
static int take_turn(struct idm_stream *stream, struct err *e)
{
    if (stream->state == STREAM_RESETTING)
        return send_reset(stream, e);
    int written = stream->in.ack_due ? send_ack(stream, e) : 1;
    return written > 0 && has_data_to_send(stream) ? send_data(stream, e) : written;
}

int streams_send(struct idm *link, struct err *e)
{
    for (size_t work = 0; !TAILQ_EMPTY(&link->turns);) {
        if (work >= PUMP_BUDGET)
            return 1;
        struct idm_stream *stream = TAILQ_FIRST(&link->turns);
        uint32_t before = link->out.index;
        int written = take_turn(stream, e);
        if (written <= 0)
            return written;
        work += link->out.index - before + FRAME_WORK;
        leave_turns(stream);
        stream_schedule(stream);
    }
    return 0;
}
