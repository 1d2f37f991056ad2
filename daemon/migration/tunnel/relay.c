#include "daemon/migration/tunnel/relay.h"

#include <poll.h>
#include <sys/socket.h>

#include "daemon/migration/tunnel/launch.h"
#include "lib/base.h"

/* After zoned has closed its end, for the rest to reach the peer. */
enum { LINGER_S = 10 };

struct buffer {
    uint8_t bytes[256 * KIB];
    size_t start, end;
    bool has_ended;
};

static struct {
    SSL *tls;
    struct buffer outward, inward;
    short wire_events, plain_events;
    bool is_lingering, has_said_goodbye;
} relay;

static void linger(void)
{
    if (!relay.is_lingering)
        alarm(LINGER_S);
    relay.is_lingering = true;
}

/* Returns false if the connection has ended or failed. */
static bool wait_for_wire(int result)
{
    int problem = SSL_get_error(relay.tls, result);
    relay.wire_events |= problem == SSL_ERROR_WANT_READ    ? POLLIN
                         : problem == SSL_ERROR_WANT_WRITE ? POLLOUT
                                                           : 0;
    return problem == SSL_ERROR_WANT_READ || problem == SSL_ERROR_WANT_WRITE;
}

/* These return whether anything has moved. */
static bool move_outward(struct buffer *buffer)
{
    if (buffer->start < buffer->end) {
        int count = SSL_write(relay.tls, buffer->bytes + buffer->start, (int)(buffer->end - buffer->start));
        if (count <= 0 && wait_for_wire(count))
            return false;
        buffer->start = buffer->end;
        buffer->has_ended |= count <= 0;
        return true;
    }
    if (buffer->has_ended) {
        /* Closing with input unread would reset the connection, and the peer might lose our last words. */
        if (!relay.has_said_goodbye)
            shutdown(TUNNEL_WIRE_FD, SHUT_WR);
        relay.has_said_goodbye = true;
        linger();
        return false;
    }
    ssize_t count = read(TUNNEL_PLAIN_FD, buffer->bytes, sizeof buffer->bytes);
    if (count < 0 && errno == EAGAIN) {
        relay.plain_events |= POLLIN;
        return false;
    }
    buffer->start = 0, buffer->end = (size_t)MAX(count, 0);
    buffer->has_ended = count <= 0;
    return true;
}

static bool move_inward(struct buffer *buffer)
{
    if (buffer->start < buffer->end) {
        ssize_t count =
            send(TUNNEL_PLAIN_FD, buffer->bytes + buffer->start, buffer->end - buffer->start, MSG_NOSIGNAL);
        if (count < 0 && errno == EAGAIN) {
            relay.plain_events |= POLLOUT;
            return false;
        }
        buffer->start = count < 0 ? buffer->end : buffer->start + (size_t)count;
        return true;
    }
    buffer->start = buffer->end = 0;
    while (!buffer->has_ended && buffer->end < sizeof buffer->bytes) {
        int count =
            SSL_read(relay.tls, buffer->bytes + buffer->end, (int)(sizeof buffer->bytes - buffer->end));
        if (count <= 0) {
            buffer->has_ended = !wait_for_wire(count);
            break;
        }
        buffer->end += (size_t)count;
    }
    return buffer->end > 0 || buffer->has_ended;
}

void relay_run(SSL *tls)
{
    relay.tls = tls;
    while (!relay.inward.has_ended || relay.inward.start < relay.inward.end) {
        relay.wire_events = relay.plain_events = 0;
        bool has_moved = move_outward(&relay.outward);
        if (move_inward(&relay.inward) || has_moved)
            continue;
        struct pollfd both[] = {
            {relay.wire_events ? TUNNEL_WIRE_FD : -1, relay.wire_events, 0},
            {relay.plain_events || !relay.is_lingering ? TUNNEL_PLAIN_FD : -1, relay.plain_events, 0}};
        if (poll(both, COUNT_OF(both), -1) > 0 && both[1].revents & POLLHUP)
            linger();
    }
}
