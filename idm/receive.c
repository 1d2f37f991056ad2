/* Checks the frames of streams, puts messages together and offers them. */
#include "idm/internal.h"

/* Above IDM_CONTAINERS_MAX, since the streams of removed containers may still be ending. */
enum { DURABLE_STREAMS_MAX = 4 * IDM_CONTAINERS_MAX };

void idm_skip_to(struct idm_stream *stream, uint64_t offset)
{
    stream->in.skip_to = offset;
}

void idm_retry(struct idm_stream *stream)
{
    if (stream->in.put_off)
        stream->in.retry_due = stream->link->retry_due = true;
}

static int offer(struct idm_stream *stream, const struct message *message, struct err *e)
{
    struct idm_message view = {message->data, message->size, message_end(message)};
    if (stream->state != STREAM_OPEN || view.end <= stream->in.skip_to)
        return IDM_CONSUMED;
    int verdict = stream->link->handlers->received(stream->owner, &view, e);
    return verdict == IDM_LATER && stream->state != STREAM_OPEN ? IDM_CONSUMED : verdict;
}

static int deliver(struct idm_stream *stream, struct err *e)
{
    struct message_queue *queue = &stream->in.unconsumed;
    while (!stream->in.put_off && !STAILQ_EMPTY(queue)) {
        /* Out of the queue meanwhile, because the handler may reset the stream. */
        struct message *message = STAILQ_FIRST(queue);
        STAILQ_REMOVE_HEAD(queue, next);
        int verdict = offer(stream, message, e);
        if (verdict == IDM_LATER) {
            STAILQ_INSERT_HEAD(queue, message, next);
            stream->in.put_off = true;
            break;
        }
        stream->in.consumed = message_end(message);
        free(message);
        if (verdict < 0)
            return -1;
        stream->in.ack_due = true;
        stream_schedule(stream);
    }
    return 0;
}

int streams_retry(struct idm *link, struct err *e)
{
    if (!link->retry_due)
        return 0;
    link->retry_due = false;
    struct idm_stream *stream;
    TAILQ_FOREACH (stream, &link->streams, in_link) {
        if (!stream->in.retry_due)
            continue;
        stream->in.retry_due = stream->in.put_off = false;
        if (deliver(stream, e) < 0)
            return -1;
    }
    return 0;
}

static int begin_message(struct idm_stream *stream, const struct idm_frame *untrusted_frame, struct err *e)
{
    uint32_t size = untrusted_frame->message_size;
    bool from_zone = stream->link->role == IDM_WARDEN;
    if (!from_zone && !is_call(stream->id))
        return err_set(e, EPROTO, "data against the flow of stream %#x", stream->id);
    if (from_zone ? size != untrusted_frame->size : size > IDM_TO_ZONE_MAX)
        return err_set(e, EPROTO, "stream %#x: a message of %u bytes is too large or split", stream->id,
                       size);
    if (stream->in.partial || untrusted_frame->offset != stream->in.received ||
        untrusted_frame->offset > IDM_OFFSET_MAX)
        return err_set(e, EPROTO, "stream %#x: a message at offset %ju is out of order", stream->id,
                       (uintmax_t)untrusted_frame->offset);
    if (stream->in.received - stream->in.consumed >= IDM_WINDOW)
        return err_set(e, EPROTO, "stream %#x: a message without credit", stream->id);
    stream->in.partial = message_new(stream->in.received, size);
    return 0;
}

static int take_data(struct idm_stream *stream, const struct idm_frame *untrusted_frame, struct err *e)
{
    if (untrusted_frame->type == IDM_FRAME_DATA && begin_message(stream, untrusted_frame, e) < 0)
        return -1;
    struct message *message = stream->in.partial;
    if (!message || untrusted_frame->size > message->size - message->transferred)
        return err_set(e, EPROTO, "stream %#x: bytes that belong to no message", stream->id);
    ring_copy_payload(&stream->link->in, message->data + message->transferred, untrusted_frame->size);
    message->transferred += untrusted_frame->size;
    if (message->transferred < message->size)
        return 0;
    stream->in.partial = NULL;
    stream->in.received = message_end(message);
    STAILQ_INSERT_TAIL(&stream->in.unconsumed, message, next);
    return deliver(stream, e);
}

/* Other frames for an unknown stream crossed our RESET on the way, and are dropped. */
static bool opens_stream(const struct idm *link, const struct idm_frame *frame)
{
    if (frame->type != IDM_FRAME_DATA)
        return false;
    return link->role == IDM_ZONE ? is_call(frame->stream) && frame->offset == 0 : !is_call(frame->stream);
}

static struct idm_stream *accept_stream(struct idm *link, const struct idm_frame *frame, struct err *e)
{
    if (link->role == IDM_ZONE ? link->call_count >= IDM_CALLS_MAX
                               : link->durable_count >= DURABLE_STREAMS_MAX) {
        err_record(e, EPROTO, "the peer opened too many streams");
        return NULL;
    }
    struct idm_stream *stream = stream_new(link, frame->stream, NULL);
    stream->known_to_peer = true;
    stream->in.received = stream->in.consumed = frame->offset;
    if (link->handlers->opened(link->owner, stream, e) == 0)
        return stream;
    stream_forget(stream);
    return NULL;
}

int streams_take_frame(struct idm *link, const struct idm_frame *untrusted_frame, struct err *e)
{
    struct idm_stream *stream = stream_find(link, untrusted_frame->stream);
    if (!stream && !opens_stream(link, untrusted_frame))
        return 0;
    if (!stream && !(stream = accept_stream(link, untrusted_frame, e)))
        return -1;
    if (!stream->known_to_peer)
        return err_set(e, EPROTO, "a frame for stream %#x, which has not begun", stream->id);
    if (untrusted_frame->type == IDM_FRAME_RESET) {
        if (link->role == IDM_ZONE && !is_call(stream->id))
            return err_set(e, EPROTO, "the warden reset the durable stream %#x", stream->id);
        stream_lose(stream);
        return 0;
    }
    if (stream->state == STREAM_RESETTING)
        return 0;
    if (untrusted_frame->type == IDM_FRAME_ACK)
        return stream_take_ack(stream, untrusted_frame->offset, e);
    return take_data(stream, untrusted_frame, e);
}
