/* A framed connection (lib/framed.h) on sd-event. */
#pragma once

#include <systemd/sd-event.h>

#include "lib/framed.h"

struct channel;

/* Called from the loop only. Each may close the channel, and `lost` must. */
struct channel_observer {
    void (*received)(void *owner, const void *message);
    void (*lost)(void *owner);
    void (*drained)(void *owner); /* the backlog has reached 0; may be NULL */
};

struct channel *channel_connect(sd_event *loop, const char *path, const ProtobufCMessageDescriptor *type,
                                size_t limit, const struct channel_observer *observer, void *owner,
                                struct err *e);
void channel_close(struct channel **channel);

/* A failure shows as `lost`, after whatever the peer had sent. */
void channel_send(struct channel *channel, const void *message);
size_t channel_backlog(const struct channel *channel);

/* A paused channel receives nothing, which holds the peer back. */
void channel_pause(struct channel *channel, bool paused);
