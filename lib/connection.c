#include "lib/connection.h"

#include "lib/message.h"
#include "lib/socket.h"

struct connection {
    struct framed framed;
    sd_event_source *source;
    const ProtobufCMessageDescriptor *type;
    const struct connection_observer *observer;
    void *owner;
    bool paused;
};

static void watch(struct connection *connection)
{
    uint32_t events = (connection->paused ? 0 : EPOLLIN) | (connection_backlog(connection) ? EPOLLOUT : 0);
    /* A hang-up is reported whatever was asked for, so wanting nothing means not watching. */
    if (events)
        sd_event_source_set_io_events(connection->source, events);
    sd_event_source_set_enabled(connection->source, events ? SD_EVENT_ON : SD_EVENT_OFF);
}

/* One callback a turn, and last, since it may free the connection. */
static int on_ready(sd_event_source *source, int fd, uint32_t events, void *userdata)
{
    (void)source, (void)fd, (void)events;
    struct connection *connection = userdata;
    struct err ignored;
    if (connection_backlog(connection)) {
        framed_flush(&connection->framed, &ignored);
        watch(connection);
        if (!connection_backlog(connection) && connection->observer->drained) {
            connection->observer->drained(connection->owner);
            return 0;
        }
    }
    scoped_message ProtobufCMessage *message = NULL;
    int result =
        connection->paused ? 0 : framed_receive(&connection->framed, connection->type, &message, &ignored);
    if (result > 0)
        connection->observer->received(connection->owner, message);
    else if (result < 0)
        connection->observer->lost(connection->owner);
    return 0;
}

struct connection *connection_open(sd_event *loop, const char *path, const ProtobufCMessageDescriptor *type,
                                   size_t limit, const struct connection_observer *observer, void *owner,
                                   struct err *e)
{
    int fd = socket_connect(path, e);
    return fd < 0 ? NULL : connection_adopt(loop, fd, type, limit, observer, owner, e);
}

struct connection *connection_adopt(sd_event *loop, int fd, const ProtobufCMessageDescriptor *type,
                                    size_t limit, const struct connection_observer *observer, void *owner,
                                    struct err *e)
{
    struct connection *connection = xcalloc(1, sizeof *connection);
    *connection = (struct connection){
        .framed = framed_make(fd, limit), .type = type, .observer = observer, .owner = owner};
    int result = sd_event_add_io(loop, &connection->source, fd, EPOLLIN, on_ready, connection);
    if (result < 0) {
        err_record_errno(e, -result, "watch a socket");
        connection_close(&connection);
    }
    return connection;
}

void connection_close(struct connection **connection)
{
    if (!*connection)
        return;
    sd_event_source_disable_unref((*connection)->source);
    framed_close(&(*connection)->framed);
    free(pointer_take(*connection));
}

void connection_send(struct connection *connection, const void *message)
{
    struct err ignored;
    framed_send(&connection->framed, message, &ignored);
    watch(connection);
}

size_t connection_backlog(const struct connection *connection)
{
    return framed_backlog(&connection->framed);
}

void connection_pause(struct connection *connection, bool paused)
{
    connection->paused = paused;
    watch(connection);
}
