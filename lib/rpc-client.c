#include "lib/rpc-client.h"

#include <limits.h>
#include <poll.h>
#include <pthread.h>
#include <sys/eventfd.h>

#include "lib/message.h"
#include "lib/rpc-wire.h"
#include "lib/socket.h"
#include "lib/units.h"

#define NEVER UINT64_MAX

/* It has no thread of its own: of those that wait, one watches the socket for all. */
struct rpc_client {
    pthread_mutex_t lock;
    pthread_cond_t changed;
    struct rpc_wire wire;
    int bell; /* makes the watcher look again */
    size_t references;
    bool is_watched;
};

struct rpc_stream {
    struct rpc_client *client;
    struct rpc_exchange *exchange; /* NULL once it was broken off at this end, with `failure` */
    const ProtobufCMessageDescriptor *output_type;
    uint64_t deadline_ns;
    struct err failure;
};

struct rpc_client *rpc_client_connect(const char *path, struct err *e)
{
    scoped_fd int fd = socket_connect(path, e);
    if (fd < 0)
        return NULL;
    int bell = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (bell < 0) {
        err_record_errno(e, errno, "connect to %s", path);
        return NULL;
    }
    struct rpc_client *client = xcalloc(1, sizeof *client);
    *client = (struct rpc_client){.lock = PTHREAD_MUTEX_INITIALIZER,
                                  .changed = PTHREAD_COND_INITIALIZER,
                                  .bell = bell,
                                  .references = 1};
    rpc_wire_open(&client->wire, fd_take(&fd), false);
    return client;
}

void rpc_client_close(struct rpc_client *client)
{
    if (!client)
        return;
    pthread_mutex_lock(&client->lock);
    bool was_last = --client->references == 0;
    pthread_mutex_unlock(&client->lock);
    if (!was_last)
        return;
    rpc_wire_close(&client->wire);
    close(client->bell);
    free(client);
}

static struct rpc_client *lock(struct rpc_client *client)
{
    pthread_mutex_lock(&client->lock);
    return client;
}

static void flush(struct rpc_client *client)
{
    bool was_blocked = client->wire.unwritten.size > 0;
    rpc_wire_write(&client->wire);
    if (client->is_watched && (was_blocked || client->wire.unwritten.size || !client->wire.session))
        eventfd_write(client->bell, 1);
}

static void unlock(struct rpc_client **client)
{
    flush(*client);
    pthread_mutex_unlock(&(*client)->lock);
}

static int milliseconds_until(uint64_t deadline_ns)
{
    if (deadline_ns == NEVER)
        return -1;
    uint64_t now = monotonic_ns();
    return deadline_ns <= now ? 0 : (int)MIN(howmany(deadline_ns - now, NS_PER_MS), INT_MAX);
}

/* Returns when anything may have changed. The caller has flushed. */
static void await_change(struct rpc_client *client, uint64_t deadline_ns)
{
    if (client->is_watched) {
        struct timespec until = {(time_t)(deadline_ns / NS_PER_S), (long)(deadline_ns % NS_PER_S)};
        pthread_cond_clockwait(&client->changed, &client->lock, CLOCK_MONOTONIC, &until);
        return;
    }
    struct rpc_wire *wire = &client->wire;
    struct pollfd watched[] = {{.fd = wire->fd, .events = POLLIN | (wire->unwritten.size ? POLLOUT : 0)},
                               {.fd = client->bell, .events = POLLIN}};
    client->is_watched = true;
    pthread_mutex_unlock(&client->lock);
    poll(watched, COUNT_OF(watched), milliseconds_until(deadline_ns));
    pthread_mutex_lock(&client->lock);
    client->is_watched = false;
    if (watched[1].revents)
        eventfd_read(client->bell, &(eventfd_t){0});
    if (watched[0].revents & ~POLLOUT)
        rpc_wire_read(wire);
    rpc_wire_write(wire);
    pthread_cond_broadcast(&client->changed);
}

static void break_off(struct rpc_stream *stream, int code, const char *text)
{
    if (!stream->exchange)
        return;
    rpc_exchange_free(pointer_take(stream->exchange));
    err_record(&stream->failure, code, "%s", text);
    if (stream->client->is_watched)
        eventfd_write(stream->client->bell, 1);
}

struct rpc_stream *rpc_stream_open(struct rpc_client *client, const ProtobufCServiceDescriptor *service,
                                   const char *method, const void *request, bool more)
{
    scoped(unlock) struct rpc_client *locked = lock(client);
    struct rpc_stream *stream = xcalloc(1, sizeof *stream);
    stream->client = locked;
    locked->references++;
    stream->output_type = protobuf_c_service_descriptor_get_method_by_name(service, method)->output;
    stream->deadline_ns = NEVER;
    stream->exchange = rpc_exchange_call(&locked->wire, service, method, (struct rpc_header){0}, 0);
    rpc_exchange_send(stream->exchange, request);
    if (!more)
        rpc_exchange_send(stream->exchange, NULL);
    return stream;
}

void rpc_stream_set_timeout(struct rpc_stream *stream, uint64_t milliseconds)
{
    stream->deadline_ns = monotonic_ns() + milliseconds * NS_PER_MS;
}

static bool is_open(const struct rpc_stream *stream)
{
    return stream->exchange && !stream->exchange->closed;
}

bool rpc_stream_send(struct rpc_stream *stream, const void *message)
{
    scoped(unlock) struct rpc_client *client = lock(stream->client);
    if (is_open(stream))
        rpc_exchange_send(stream->exchange, message);
    flush(client);
    while (is_open(stream) && (stream->exchange->outbox.size || client->wire.unwritten.size))
        await_change(client, NEVER);
    return is_open(stream);
}

int rpc_stream_receive(struct rpc_stream *stream, void *message_pointer, struct err *e)
{
    scoped(unlock) struct rpc_client *client = lock(stream->client);
    void **message = message_pointer;
    *message = NULL;
    while (stream->exchange) {
        int taken = rpc_exchange_take(stream->exchange, stream->output_type, message, e);
        if (taken > 0)
            return 1;
        if (taken == 0 && stream->exchange->closed)
            return rpc_status_check(&stream->exchange->status, e);
        flush(client);
        if (taken < 0)
            break_off(stream, e->code == EFBIG ? EFBIG : EPROTO, e->text);
        else if (milliseconds_until(stream->deadline_ns) == 0)
            break_off(stream, ETIMEDOUT, "no answer in time");
        else if (is_open(stream))
            await_change(client, stream->deadline_ns);
    }
    *e = stream->failure;
    return -1;
}

void *rpc_stream_result(struct rpc_stream *stream, struct err *e)
{
    scoped_message void *last = NULL;
    void *next = NULL;
    int received = 0;
    while ((received = rpc_stream_receive(stream, &next, e)) > 0) {
        message_free(last);
        last = next;
    }
    if (received == 0 && !last)
        err_record(e, EPROTO, "the server gave no answer");
    return received == 0 ? pointer_take(last) : NULL;
}

void *rpc_client_call(struct rpc_client *client, const ProtobufCServiceDescriptor *service,
                      const char *method, const void *request, struct err *e)
{
    scoped_stream struct rpc_stream *stream = rpc_stream_open(client, service, method, request, false);
    return rpc_stream_result(stream, e);
}

void rpc_stream_cancel(struct rpc_stream *stream)
{
    scoped(unlock) struct rpc_client *client = lock(stream->client);
    break_off(stream, ECANCELED, "cancelled");
    pthread_cond_broadcast(&client->changed);
}

void rpc_stream_free(struct rpc_stream *stream)
{
    if (!stream)
        return;
    rpc_stream_cancel(stream);
    rpc_client_close(stream->client);
    free(stream);
}

void rpc_stream_pointer_free(struct rpc_stream **variable)
{
    rpc_stream_free(*variable);
}
