/* Only the client closes a connection whose work is done. kubelet's proxy answers a close by closing its
 * other socket too, and if input is unread there, the reset destroys the output that is still on its way. */
#include "cri/stream/session.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <string.h>

#include "lib/log.h"
#include "lib/timer.h"

enum { STREAMS_DUE_MS = 30000, IDLE_MS = 4 * 60 * 60 * 1000, PROBE_MS = 10000 };
enum { READ_SIZE = 64 * 1024, BACKLOG_MAX = 256 * 1024, UNREAD_REPLIES_MAX = 1024 * 1024 };

struct client {
    struct session session;
    struct session_start start;
    const struct session_job *job;
    void *job_owner;

    sd_event_source *source;
    uint8_t *out;
    size_t out_sent, out_size, out_room;
    struct timer *deadline, *probe;
    uint64_t active_ms;
};

static void queue(void *sink, const void *data, size_t size)
{
    struct client *client = sink;
    if (client->out_size + size > client->out_room && client->out_sent) {
        client->out_size -= client->out_sent;
        memmove(client->out, client->out + client->out_sent, client->out_size);
        client->out_sent = 0;
    }
    if (client->out_size + size > client->out_room) {
        client->out_room = 2 * (client->out_size + size);
        client->out = xreallocarray(client->out, client->out_room, 1);
    }
    memcpy(client->out + client->out_size, data, size);
    client->out_size += size;
}

/* A socket that has failed reports it to the loop as well. */
static void flush(struct client *client)
{
    size_t waiting = client->out_size - client->out_sent;
    if (!waiting)
        return;
    ssize_t count =
        send(client->start.fd, client->out + client->out_sent, waiting, MSG_NOSIGNAL | MSG_DONTWAIT);
    if (count >= 0)
        client->out_sent += (size_t)count;
    if (client->out_sent < client->out_size && (count >= 0 || errno == EAGAIN))
        return;
    free(pointer_take(client->out));
    client->out_sent = client->out_size = client->out_room = 0;
}

static void client_close(struct client *client, const struct err *why)
{
    if (why->code != ECONNRESET)
        log_warning("closed a stream to %s: %s", client->start.ticket->target, why->text);
    client->job->closed(client->job_owner);
    flush(client);
    client->session.mux->free(client->session.mux);
    sd_event_source_disable_unref(client->source);
    timer_cancel(&client->deadline);
    timer_cancel(&client->probe);
    client->start.release(client->start.owner);
    ticket_free(&client->start.ticket);
    free(client->out);
    free(client);
}

static void on_probe(void *owner);

static void settle(struct client *client)
{
    flush(client);
    struct relays *relays = &client->session.relays;
    size_t waiting = client->out_size - client->out_sent;
    bool held_back = relays_backlog(relays) > BACKLOG_MAX || waiting > UNREAD_REPLIES_MAX;
    relays_pause(relays, waiting > BACKLOG_MAX);
    sd_event_source_set_io_events(client->source, (held_back ? 0 : EPOLLIN) | (waiting ? EPOLLOUT : 0));
    if (!held_back)
        timer_cancel(&client->probe);
    else if (!client->probe)
        timer_set(&client->probe, client->start.loop, PROBE_MS, on_probe, client);
}

/* The end of a connection waits behind the input that we do not read. Only writing to it shows it. */
static void on_probe(void *owner)
{
    struct client *client = owner;
    client->session.mux->ping(client->session.mux);
    settle(client);
}

static void on_activity(void *owner)
{
    struct client *client = owner;
    client->active_ms = loop_now_ms(client->start.loop);
    settle(client);
}

static void on_deadline(void *owner)
{
    struct client *client = owner;
    uint64_t idle_ms = loop_now_ms(client->start.loop) - client->active_ms;
    if (!client->session.awaits_streams && idle_ms < IDLE_MS) {
        timer_set(&client->deadline, client->start.loop, IDLE_MS - idle_ms, on_deadline, client);
        return;
    }
    struct err e;
    if (client->session.awaits_streams)
        err_record(&e, ETIMEDOUT, "the client did not open its streams within %d s", STREAMS_DUE_MS / 1000);
    else
        err_record(&e, ETIMEDOUT, "it was idle for %d hours", IDLE_MS / 3600000);
    client_close(client, &e);
}

static int receive(struct client *client, struct err *e)
{
    uint8_t data[READ_SIZE];
    ssize_t count = recv(client->start.fd, data, sizeof data, MSG_DONTWAIT);
    if (count < 0 && errno == EAGAIN)
        return 0;
    if (count <= 0)
        return err_set(e, ECONNRESET, "the client has left");
    return client->session.mux->feed(client->session.mux, data, (size_t)count, e);
}

/* What a client sent before it hung up is read even if it was held back: the socket's buffer bounds that. */
static int on_ready(sd_event_source *source, int fd, uint32_t events, void *owner)
{
    (void)source, (void)fd;
    struct err e;
    if (events & ~EPOLLOUT && receive(owner, &e) < 0)
        client_close(owner, &e);
    else
        on_activity(owner);
    return 0;
}

void session_employ(struct session *session, const struct session_job *job, void *owner)
{
    struct client *client = (struct client *)session;
    client->job = job;
    client->job_owner = owner;
    session->mux = protocol_mux(session->protocol, (struct mux_ends){&job->reader, owner, queue, client});
}

void session_run(struct session_start start)
{
    struct client *client = xcalloc(1, sizeof *client);
    struct session *session = &client->session;
    client->start = start;
    *session = (struct session){
        .ticket = start.ticket,
        .protocol = start.protocol,
        .relays = {.loop = start.loop, .zoned = start.zoned, .stirred = on_activity, .owner = client}};
    setsockopt(start.fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    timer_set(&client->deadline, start.loop, STREAMS_DUE_MS, on_deadline, client);
    (start.ticket->port_forward ? port_forward_start : command_start)(session);

    struct err e;
    int result = sd_event_add_io(start.loop, &client->source, start.fd, EPOLLIN, on_ready, client);
    if (result < 0)
        err_record_errno(&e, -result, "watch its socket");
    if (result < 0 ||
        (start.early_size && session->mux->feed(session->mux, start.early, start.early_size, &e) < 0))
        client_close(client, &e);
    else
        on_activity(client);
}
