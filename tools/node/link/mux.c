#include "tools/node/link/mux.h"

#include <assert.h>
#include <string.h>
#include <sys/socket.h>

enum {
    /* No socket is read while this much waits for the link, which bounds the delay that bulk causes others.
     */
    LINK_BACKLOG_MAX = 2 * WIRE_BODY_MAX,
    CREDIT_BATCH = MUX_WINDOW / 4,
};

struct channel {
    uint32_t id;
    int fd;                    /* -1 once finished */
    uint32_t credit;           /* bytes that we may still send */
    uint32_t delivered;        /* bytes written to fd that the peer has not been credited for */
    struct byte_queue pending; /* from the peer, for fd */
    bool read_ended, peer_ended, write_ended;
    bool peer_closed; /* what is pending is still delivered */
    bool hung_up;     /* nobody reads fd any more, but what they wrote is still sent */
};

struct mux {
    struct wire link;
    struct mux_handlers handlers;
    uint32_t next_id;
    size_t count, turn;
    struct channel channels[MUX_CHANNELS_MAX];
    struct pollfd polled[1 + MUX_CHANNELS_MAX + MUX_EXTRA_MAX];
    char chunk[WIRE_BODY_MAX];
};

struct mux *mux_new(int link, enum mux_side side, struct mux_handlers handlers)
{
    struct mux *mux = xcalloc(1, sizeof *mux);
    mux->link.fd = link;
    mux->handlers = handlers;
    mux->next_id = side;
    return mux;
}

static void channel_finish(struct channel *channel)
{
    fd_close(&channel->fd);
    byte_queue_clear(&channel->pending);
}

void mux_free(struct mux *mux)
{
    for (size_t i = 0; i < mux->count; i++)
        channel_finish(&mux->channels[i]);
    wire_close(&mux->link);
    free(mux);
}

size_t mux_channel_count(const struct mux *mux)
{
    return mux->count;
}

void mux_send_note(struct mux *mux, const void *body, size_t size)
{
    wire_put(&mux->link, MUX_NOTE, 0, body, size);
}

static struct channel *channel_find(struct mux *mux, uint32_t id)
{
    for (size_t i = 0; i < mux->count; i++)
        if (mux->channels[i].id == id)
            return &mux->channels[i];
    return NULL;
}

static void channel_add(struct mux *mux, uint32_t id, int fd)
{
    mux->channels[mux->count++] = (struct channel){.id = id, .fd = fd, .credit = MUX_WINDOW};
}

void mux_open(struct mux *mux, int fd, uint32_t service)
{
    if (mux->count == MUX_CHANNELS_MAX) {
        close(fd);
        return;
    }
    do
        mux->next_id += 2;
    while (channel_find(mux, mux->next_id));
    channel_add(mux, mux->next_id, fd);
    wire_put_number(&mux->link, MUX_OPEN, mux->next_id, service);
}

void mux_accept(struct mux *mux, int listener, uint32_t service)
{
    int fd = accept4(listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (fd >= 0)
        mux_open(mux, fd, service);
}

static int handle_open(struct mux *mux, const struct wire_frame *frame, struct err *e)
{
    uint32_t service;
    if (wire_unpack(frame, &service, sizeof service, e) < 0)
        return -1;
    if (frame->channel % 2 == mux->next_id % 2 || channel_find(mux, frame->channel))
        return err_set(e, EPROTO, "the peer may not open channel %u", frame->channel);
    int fd = mux->count < MUX_CHANNELS_MAX ? mux->handlers.connect(mux->handlers.context, service) : -1;
    if (fd < 0)
        wire_put(&mux->link, MUX_CLOSE, frame->channel, NULL, 0);
    else
        channel_add(mux, frame->channel, fd);
    return 0;
}

static int handle_channel_frame(struct channel *channel, const struct wire_frame *frame, struct err *e)
{
    uint32_t credit;
    switch (frame->type) {
    case MUX_DATA:
        if (channel->pending.size + channel->delivered + frame->size > MUX_WINDOW)
            return err_set(e, EPROTO, "channel %u sent more than its credit", channel->id);
        if (!channel->write_ended)
            byte_queue_add(&channel->pending, frame->body, frame->size);
        return 0;
    case MUX_CREDIT:
        if (wire_unpack(frame, &credit, sizeof credit, e) < 0)
            return -1;
        if (credit > MUX_WINDOW - channel->credit)
            return err_set(e, EPROTO, "channel %u got credit for more than it sent", channel->id);
        channel->credit += credit;
        return 0;
    case MUX_CLOSE:
        channel->peer_closed = channel->read_ended = channel->peer_ended = true;
        return 0;
    default:
        channel->peer_ended = true;
        return 0;
    }
}

static int handle_frame(struct mux *mux, const struct wire_frame *frame, struct err *e)
{
    if (frame->type > MUX_NOTE)
        return err_set(e, EPROTO, "unknown frame type %u", frame->type);
    if (frame->type == MUX_OPEN)
        return handle_open(mux, frame, e);
    if (frame->type == MUX_NOTE) {
        mux->handlers.note(mux->handlers.context, frame);
        return 0;
    }
    /* Frames may have been under way when we closed their channel. */
    struct channel *channel = channel_find(mux, frame->channel);
    return channel ? handle_channel_frame(channel, frame, e) : 0;
}

static int receive(struct mux *mux, struct err *e)
{
    if (wire_fill(&mux->link, e) < 0)
        return -1;
    struct wire_frame frame;
    int found;
    while ((found = wire_next(&mux->link, &frame, e)) > 0)
        if (handle_frame(mux, &frame, e) < 0)
            return -1;
    return found;
}

static bool channel_may_read(const struct mux *mux, const struct channel *channel)
{
    return !channel->read_ended && channel->credit > 0 && mux->link.out.size < LINK_BACKLOG_MAX;
}

static void channel_read(struct mux *mux, struct channel *channel)
{
    ssize_t count = read(channel->fd, mux->chunk, MIN(sizeof mux->chunk, channel->credit));
    if (count > 0) {
        channel->credit -= (uint32_t)count;
        wire_put(&mux->link, MUX_DATA, channel->id, mux->chunk, (size_t)count);
    } else if (count == 0 || (errno != EAGAIN && errno != EINTR)) {
        channel->read_ended = true;
        wire_put(&mux->link, MUX_END, channel->id, NULL, 0);
    }
}

static void channel_write(struct mux *mux, struct channel *channel)
{
    size_t before = channel->pending.size;
    if (byte_queue_flush(&channel->pending, channel->fd) < 0) {
        byte_queue_clear(&channel->pending);
        channel->write_ended = true;
        return;
    }
    channel->delivered += before - channel->pending.size;
    if (channel->delivered >= CREDIT_BATCH) {
        wire_put_number(&mux->link, MUX_CREDIT, channel->id, channel->delivered);
        channel->delivered = 0;
    }
}

static void channel_serve(struct mux *mux, struct channel *channel, short events)
{
    if (events & (POLLHUP | POLLERR))
        channel->hung_up = true;
    if ((events & (POLLIN | POLLHUP | POLLERR)) && channel_may_read(mux, channel))
        channel_read(mux, channel);
    channel_write(mux, channel);
    if (channel->pending.size == 0 && channel->peer_ended && !channel->write_ended) {
        shutdown(channel->fd, SHUT_WR);
        channel->write_ended = true;
    }
    if (channel->read_ended && (channel->write_ended || channel->hung_up)) {
        if (!channel->peer_closed)
            wire_put(&mux->link, MUX_CLOSE, channel->id, NULL, 0);
        channel_finish(channel);
    }
}

static struct pollfd channel_interest(const struct mux *mux, const struct channel *channel)
{
    short events = (channel_may_read(mux, channel) ? POLLIN : 0) | (channel->pending.size ? POLLOUT : 0);
    /* poll always reports a hang-up, which would spin while we wait for credit. */
    return (struct pollfd){.fd = events || !channel->hung_up ? channel->fd : -1, .events = events};
}

static void forget_finished(struct mux *mux)
{
    size_t kept = 0;
    for (size_t i = 0; i < mux->count; i++)
        if (mux->channels[i].fd >= 0)
            mux->channels[kept++] = mux->channels[i];
    mux->count = kept;
}

int mux_step(struct mux *mux, struct pollfd *extra, size_t extra_count, int timeout_ms, struct err *e)
{
    assert(extra_count <= MUX_EXTRA_MAX);
    size_t watched = mux->count;
    struct pollfd *of_link = mux->polled, *of_channels = of_link + 1, *of_caller = of_channels + watched;
    *of_link = (struct pollfd){.fd = mux->link.fd, .events = wire_events(&mux->link)};
    for (size_t i = 0; i < watched; i++)
        of_channels[i] = channel_interest(mux, &mux->channels[i]);
    for (size_t i = 0; i < extra_count; i++)
        of_caller[i] = extra[i];
    if (TEMP_FAILURE_RETRY(poll(mux->polled, 1 + watched + extra_count, timeout_ms)) < 0)
        return err_sys(e, "poll");
    for (size_t i = 0; i < extra_count; i++)
        extra[i].revents = of_caller[i].revents;

    if ((of_link->revents & ~POLLOUT) && receive(mux, e) < 0)
        return -1;
    /* The first in line changes, so that a busy channel cannot take all of the link. */
    mux->turn++;
    for (size_t step = 0; step < mux->count; step++) {
        size_t i = (mux->turn + step) % mux->count;
        channel_serve(mux, &mux->channels[i], i < watched ? of_channels[i].revents : 0);
    }
    forget_finished(mux);
    return wire_flush(&mux->link, e);
}
