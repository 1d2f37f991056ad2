/* The life of streams. */
#include "idm/internal.h"

struct message *message_new(uint64_t offset, size_t size)
{
    struct message *message = xreallocarray(NULL, 1, sizeof *message + size);
    *message = (struct message){.offset = offset, .size = (uint32_t)size};
    return message;
}

static void queue_clear(struct message_queue *queue)
{
    for (struct message *message = STAILQ_FIRST(queue), *next; message; message = next) {
        next = STAILQ_NEXT(message, next);
        free(message);
    }
    STAILQ_INIT(queue);
}

static void drop_messages(struct idm_stream *stream)
{
    queue_clear(&stream->out.unacknowledged);
    queue_clear(&stream->in.unconsumed);
    stream->out.unsent = NULL;
    free(pointer_take(stream->in.partial));
}

static size_t *count_of_kind(struct idm *link, uint32_t id)
{
    return is_call(id) ? &link->call_count : &link->durable_count;
}

struct idm_stream *stream_new(struct idm *link, uint32_t id, void *owner)
{
    struct idm_stream *stream = xcalloc(1, sizeof *stream);
    *stream = (struct idm_stream){.link = link, .id = id, .owner = owner};
    STAILQ_INIT(&stream->out.unacknowledged);
    STAILQ_INIT(&stream->in.unconsumed);
    TAILQ_INSERT_TAIL(&link->streams, stream, in_link);
    ++*count_of_kind(link, id);
    return stream;
}

struct idm_stream *stream_find(const struct idm *link, uint32_t id)
{
    struct idm_stream *stream;
    TAILQ_FOREACH (stream, &link->streams, in_link)
        if (stream->id == id && stream->state != STREAM_GONE)
            return stream;
    return NULL;
}

void stream_forget(struct idm_stream *stream)
{
    drop_messages(stream);
    stream->state = STREAM_GONE;
    stream_schedule(stream);
    --*count_of_kind(stream->link, stream->id);
    stream->link->sweep_due = true;
}

void stream_lose(struct idm_stream *stream)
{
    bool owned = stream->state == STREAM_OPEN;
    stream_forget(stream);
    if (owned)
        stream->link->handlers->closed(stream->owner);
}

static void rewind_to_acknowledged(struct idm_stream *stream)
{
    struct message *message;
    STAILQ_FOREACH(message, &stream->out.unacknowledged, next)
    message->transferred = 0;
    stream->out.unsent = STAILQ_FIRST(&stream->out.unacknowledged);
    stream->out.sent = stream->out.acknowledged;
    stream->known_to_peer = false;
    stream_schedule(stream);
}

/* Frames may have been lost, so the two ends keep only what the zone can send again. */
void streams_restart(struct idm *link)
{
    struct idm_stream *stream;
    TAILQ_FOREACH (stream, &link->streams, in_link) {
        if (stream->state == STREAM_GONE || !stream->known_to_peer)
            continue;
        if (link->role == IDM_ZONE && !is_call(stream->id) && stream->state != STREAM_RESETTING)
            rewind_to_acknowledged(stream);
        else
            stream_lose(stream);
    }
}

void streams_sweep(struct idm *link)
{
    if (!link->sweep_due)
        return;
    link->sweep_due = false;
    for (struct idm_stream *stream = TAILQ_FIRST(&link->streams), *next; stream; stream = next) {
        next = TAILQ_NEXT(stream, in_link);
        if (stream->state == STREAM_GONE) {
            TAILQ_REMOVE(&link->streams, stream, in_link);
            free(stream);
        }
    }
}

struct idm_stream *idm_open_durable(struct idm *link, uint32_t id, void *owner)
{
    return stream_new(link, id, owner);
}

struct idm_stream *idm_open_call(struct idm *link, void *owner)
{
    if (link->call_count >= IDM_CALLS_MAX)
        return NULL;
    uint32_t id;
    do
        id = IDM_FIRST_CALL | link->calls_opened++;
    while (stream_find(link, id));
    return stream_new(link, id, owner);
}

uint32_t idm_stream_id(const struct idm_stream *stream)
{
    return stream->id;
}

void idm_set_owner(struct idm_stream *stream, void *owner)
{
    stream->owner = owner;
}

void idm_close(struct idm_stream *stream)
{
    if (STAILQ_EMPTY(&stream->out.unacknowledged)) {
        idm_reset(stream);
        return;
    }
    stream->state = STREAM_CLOSING;
    /* What was put off is now discarded and acknowledged, or a peer that also closes would wait for ever. */
    idm_retry(stream);
}

void idm_reset(struct idm_stream *stream)
{
    if (!stream->known_to_peer) {
        stream_forget(stream);
        return;
    }
    drop_messages(stream);
    stream->state = STREAM_RESETTING;
    stream_schedule(stream);
}
