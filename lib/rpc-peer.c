#include "lib/rpc-peer.h"

#include <poll.h>

#include "lib/message.h"
#include "lib/rpc-link.h"
#include "lib/socket.h"
#include "lib/timer.h"

struct rpc_peer {
    sd_event *loop;
    char *name, *path;
    struct rpc_link *link;
    struct rpc_header header;
};

struct rpc_request {
    struct rpc_peer *peer;
    struct rpc_exchange *exchange; /* NULL if the server could not be reached */
    const ProtobufCMessageDescriptor *output_type;
    struct rpc_request **handle;
    const struct rpc_listener *listener;
    rpc_answered *answered;
    void *owner;

    void *last_answer;
    struct timer *deadline;
    struct err failure;
    bool paused, calling_back, over;
};

struct rpc_peer *rpc_peer_new(sd_event *loop, const char *name, const char *path)
{
    struct rpc_peer peer = {.loop = loop, .name = xstrdup(name), .path = xstrdup(path)};
    return xmemdup(&peer, sizeof peer);
}

void rpc_peer_set_header(struct rpc_peer *peer, const char *key, const char *value)
{
    peer->header = (struct rpc_header){key, value};
}

static void mark_over(struct rpc_request *request)
{
    request->over = true;
    if (request->handle)
        *request->handle = NULL;
}

static void request_free(struct rpc_request *request)
{
    if (request->exchange)
        rpc_exchange_free(request->exchange);
    timer_cancel(&request->deadline);
    message_free(request->last_answer);
    free(request);
}

static void end(struct rpc_request *request)
{
    struct err *failure = &request->failure;
    if (!failure->code && !request->listener && !request->last_answer)
        err_record(failure, EPROTO, "%s gave no answer", request->peer->name);
    mark_over(request);
    if (request->listener)
        request->listener->ended(request->owner, failure->code ? failure : NULL);
    else
        request->answered(request->owner, failure->code ? NULL : request->last_answer,
                          failure->code ? failure : NULL);
}

/* Returns false if none was there. */
static bool pass_message(struct rpc_request *request)
{
    struct err *failure = &request->failure;
    scoped_message void *message = NULL;
    int taken = rpc_exchange_take(request->exchange, request->output_type, &message, failure);
    if (taken < 0) {
        err_record(failure, failure->code == EFBIG ? EFBIG : EPROTO, "the answer of %s: %s",
                   request->peer->name, failure->text);
        end(request);
    } else if (taken == 0 && request->exchange->closed) {
        if (rpc_status_check(&request->exchange->status, failure) < 0 && failure->code == ENOTCONN)
            err_record(failure, EHOSTDOWN, "the connection to %s was lost", request->peer->name);
        end(request);
    } else if (taken > 0 && request->listener) {
        request->listener->received(request->owner, message);
    } else if (taken > 0) {
        message_free(request->last_answer);
        request->last_answer = pointer_take(message);
    }
    return taken > 0;
}

static void advance(struct rpc_exchange *exchange, void *peer)
{
    (void)peer;
    struct rpc_request *request = exchange->owner;
    request->calling_back = true;
    /* Being paused does not hide an end that no message precedes. */
    while (!request->over && (!request->paused || !exchange->inbox.size) && pass_message(request))
        continue;
    if (!request->over && exchange->drained) {
        exchange->drained = false;
        if (request->listener && request->listener->drained)
            request->listener->drained(request->owner);
    }
    request->calling_back = false;
    if (request->over)
        request_free(request);
}

static void on_deadline(void *owner)
{
    struct rpc_request *request = owner;
    /* If the loop was held up, the answer may be waiting. Reading has stirred the exchange then. */
    while (request->exchange && rpc_wire_read(request->exchange->wire))
        continue;
    if (request->exchange && request->exchange->closed)
        return;
    if (!request->failure.code)
        err_record(&request->failure, ETIMEDOUT, "%s did not answer in time", request->peer->name);
    end(request);
    request_free(request);
}

/* The loop may not have seen yet that the server has gone, and the call would be lost to it. */
static bool takes_calls(const struct rpc_wire *wire)
{
    return wire->session && nghttp2_session_check_request_allowed(wire->session) &&
           poll(&(struct pollfd){.fd = wire->fd, .events = POLLRDHUP}, 1, 0) == 0;
}

static int peer_connect(struct rpc_peer *peer, struct err *e)
{
    if (peer->link && takes_calls(&peer->link->wire))
        return 0;
    if (peer->link)
        rpc_link_retire(peer->link);
    int fd = socket_connect(peer->path, e);
    if (fd < 0) {
        e->code = EHOSTDOWN;
        return err_wrap(e, "%s is not running", peer->name);
    }
    if (!(peer->link = rpc_link_open(peer->loop, fd, false, advance, peer, e)))
        return -1;
    peer->link->home = &peer->link;
    return 0;
}

static struct rpc_request *start(struct rpc_request **handle, struct rpc_target target, const void *first,
                                 bool more, void *owner)
{
    struct rpc_peer *peer = target.peer;
    struct rpc_request *request = xcalloc(1, sizeof *request);
    request->peer = peer;
    request->output_type =
        protobuf_c_service_descriptor_get_method_by_name(target.service, target.method)->output;
    request->handle = handle;
    request->owner = owner;
    if (handle)
        *handle = request;
    if (peer_connect(peer, &request->failure) < 0) {
        timer_set(&request->deadline, peer->loop, 0, on_deadline, request);
        return request;
    }
    if (target.timeout_ms)
        timer_set(&request->deadline, peer->loop, target.timeout_ms, on_deadline, request);
    request->exchange =
        rpc_exchange_call(&peer->link->wire, target.service, target.method, peer->header, target.timeout_ms);
    request->exchange->owner = request;
    rpc_exchange_send(request->exchange, first);
    if (!more)
        rpc_exchange_send(request->exchange, NULL);
    return request;
}

void rpc_ask(struct rpc_request **handle, struct rpc_target target, const void *request,
             rpc_answered *answered, void *owner)
{
    start(handle, target, request, false, owner)->answered = answered;
}

void rpc_open(struct rpc_request **handle, struct rpc_target target, const void *first, bool more,
              const struct rpc_listener *listener, void *owner)
{
    start(handle, target, first, more, owner)->listener = listener;
}

void rpc_request_send(struct rpc_request *request, const void *message)
{
    if (request->exchange)
        rpc_exchange_send(request->exchange, message);
}

size_t rpc_request_backlog(const struct rpc_request *request)
{
    return request->exchange ? request->exchange->outbox.size : 0;
}

void rpc_request_pause(struct rpc_request *request, bool paused)
{
    if (request->paused && !paused && request->exchange)
        rpc_exchange_stir(request->exchange);
    request->paused = paused;
}

void rpc_cancel(struct rpc_request **handle)
{
    struct rpc_request *request = *handle;
    if (!request)
        return;
    mark_over(request);
    if (!request->calling_back)
        request_free(request);
}
