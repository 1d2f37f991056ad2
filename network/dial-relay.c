#include "network/dial-relay.h"

#include <poll.h>
#include <sys/socket.h>

#include "lib/message.h"

enum { PIECE_SIZE = 32 * 1024 };

struct progress {
    Hedge__Net__Request *unwritten; /* or NULL */
    size_t written;
    bool server_has_ended, server_is_deaf, server_has_reset, client_has_ended, is_denied;
};

/* A server that has stopped reading may still have an answer for the zone. */
static void write_to_server(struct dial_relay *relay, struct progress *progress)
{
    const ProtobufCBinaryData *data = &progress->unwritten->data;
    ssize_t count =
        send(relay->server, data->data + progress->written, data->len - progress->written, MSG_NOSIGNAL);
    progress->server_is_deaf |= count < 0 && errno != EAGAIN;
    progress->server_has_reset |= count < 0 && errno == ECONNRESET;
    relay->sent += (size_t)MAX(count, 0);
    if ((progress->written += (size_t)MAX(count, 0)) == data->len || progress->server_is_deaf)
        message_free(pointer_take(progress->unwritten));
}

/* These return false when it is over. */
static bool read_client(struct dial_relay *relay, struct progress *progress)
{
    struct err ignored;
    scoped_message Hedge__Net__Request *request = NULL;
    if (framed_receive(relay->client, &hedge__net__request__descriptor, (ProtobufCMessage **)&request,
                       &ignored) < 0)
        return false;
    if (!request)
        return true;
    if (request->kind_case != NET_REQUEST(DATA))
        return request->kind_case == NET_REQUEST(RULES);
    progress->client_has_ended = request->data.len == 0;
    if (progress->client_has_ended)
        shutdown(relay->server, SHUT_WR);
    else
        progress->unwritten = pointer_take(request), progress->written = 0;
    return true;
}

static bool read_server(struct dial_relay *relay, struct progress *progress)
{
    uint8_t buffer[PIECE_SIZE];
    ssize_t count = read(relay->server, buffer, sizeof buffer);
    if (count < 0)
        return errno == EAGAIN;
    if (count == 0 && progress->server_has_reset)
        return false;
    relay->received += (size_t)count;
    progress->server_has_ended = count == 0;
    struct err ignored;
    return framed_send(relay->client, &net_answer(DATA, .data = {(size_t)count, buffer})->base, &ignored) ==
           0;
}

static bool take_turn(struct dial_relay *relay, struct progress *progress)
{
    bool has_backlog = framed_backlog(relay->client) > 0,
         reads_server = !has_backlog && !progress->server_has_ended;
    if (progress->server_is_deaf && progress->server_has_ended && !has_backlog)
        return false;
    short of_server = (short)((reads_server ? POLLIN : 0) | (progress->unwritten ? POLLOUT : 0));
    short of_client = (short)((progress->unwritten ? 0 : POLLIN) | (has_backlog ? POLLOUT : 0));
    /* A hang-up is reported whether or not it is asked for. */
    struct pollfd waits[] = {{of_server ? relay->server : -1, of_server, 0},
                             {relay->client->fd, of_client, 0}};
    if (poll(waits, COUNT_OF(waits), -1) <= 0 || waits[1].revents & POLLHUP ||
        (progress->is_denied = !relay->is_allowed(relay->context)))
        return false;
    if (waits[0].revents && progress->unwritten)
        write_to_server(relay, progress);
    struct err ignored;
    return (!waits[0].revents || !reads_server || read_server(relay, progress)) &&
           (!waits[1].revents || !has_backlog || framed_flush(relay->client, &ignored) == 0) &&
           (!(waits[1].revents & POLLIN) || read_client(relay, progress));
}

bool dial_relay_run(struct dial_relay *relay)
{
    struct progress progress = {0};
    while (take_turn(relay, &progress))
        continue;
    message_free(progress.unwritten);
    /* The server must not take a cut for the zone's end. */
    if (!progress.client_has_ended || progress.is_denied)
        setsockopt(relay->server, SOL_SOCKET, SO_LINGER, &(struct linger){.l_onoff = 1},
                   sizeof(struct linger));
    return !progress.is_denied;
}
