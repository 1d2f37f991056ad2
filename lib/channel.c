#include "lib/channel.h"

#include "lib/message.h"
#include "lib/socket.h"

struct channel {
    struct framed framed;
    sd_event_source *source;
    const ProtobufCMessageDescriptor *type;
    const struct channel_observer *observer;
    void *owner;
    bool paused;
};

static void watch(struct channel *channel)
{
    uint32_t events = (channel->paused ? 0 : EPOLLIN) | (channel_backlog(channel) ? EPOLLOUT : 0);
    /* A hang-up is reported whatever was asked for, so wanting nothing means not watching. */
    if (events)
        sd_event_source_set_io_events(channel->source, events);
    sd_event_source_set_enabled(channel->source, events ? SD_EVENT_ON : SD_EVENT_OFF);
}

/* One callback a turn, and last, since it may free the channel. */
static int on_ready(sd_event_source *source, int fd, uint32_t events, void *userdata)
{
    (void)source, (void)fd, (void)events;
    struct channel *channel = userdata;
    struct err ignored;
    if (channel_backlog(channel)) {
        framed_flush(&channel->framed, &ignored);
        watch(channel);
        if (!channel_backlog(channel) && channel->observer->drained) {
            channel->observer->drained(channel->owner);
            return 0;
        }
    }
    scoped_message ProtobufCMessage *message = NULL;
    int result = channel->paused ? 0 : framed_receive(&channel->framed, channel->type, &message, &ignored);
    if (result > 0)
        channel->observer->received(channel->owner, message);
    else if (result < 0)
        channel->observer->lost(channel->owner);
    return 0;
}

struct channel *channel_connect(sd_event *loop, const char *path, const ProtobufCMessageDescriptor *type,
                                size_t limit, const struct channel_observer *observer, void *owner,
                                struct err *e)
{
    int fd = socket_connect(path, e);
    if (fd < 0)
        return NULL;
    struct channel *channel = xcalloc(1, sizeof *channel);
    *channel = (struct channel){
        .framed = framed_make(fd, limit), .type = type, .observer = observer, .owner = owner};
    int result = sd_event_add_io(loop, &channel->source, fd, EPOLLIN, on_ready, channel);
    if (result < 0) {
        err_record_errno(e, -result, "watch %s", path);
        channel_close(&channel);
    }
    return channel;
}

void channel_close(struct channel **channel)
{
    if (!*channel)
        return;
    sd_event_source_disable_unref((*channel)->source);
    framed_close(&(*channel)->framed);
    free(pointer_take(*channel));
}

void channel_send(struct channel *channel, const void *message)
{
    struct err ignored;
    framed_send(&channel->framed, message, &ignored);
    watch(channel);
}

size_t channel_backlog(const struct channel *channel)
{
    return framed_backlog(&channel->framed);
}

void channel_pause(struct channel *channel, bool paused)
{
    channel->paused = paused;
    watch(channel);
}
