/* A framed connection (lib/framed.h) on sd-event. */
#pragma once

#include <systemd/sd-event.h>

#include "lib/framed.h"

struct connection;

/* Called from the loop only. Each may close the connection, and `lost` must. */
struct connection_observer {
    void (*received)(void *owner, const void *message);
    void (*lost)(void *owner);
    void (*drained)(void *owner); /* the backlog has reached 0; may be NULL */
};

struct connection *connection_open(sd_event *loop, const char *path, const ProtobufCMessageDescriptor *type,
                                   size_t limit, const struct connection_observer *observer, void *owner,
                                   struct err *e);
/* Takes over a connected, non-blocking socket. */
struct connection *connection_adopt(sd_event *loop, int fd, const ProtobufCMessageDescriptor *type,
                                    size_t limit, const struct connection_observer *observer, void *owner,
                                    struct err *e);
void connection_close(struct connection **connection);

/* A failure shows as `lost`, after whatever the peer had sent. */
void connection_send(struct connection *connection, const void *message);
size_t connection_backlog(const struct connection *connection);

/* A paused connection receives nothing, which holds the peer back. */
void connection_pause(struct connection *connection, bool paused);
