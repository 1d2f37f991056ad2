#include "lib/rpc-peer.h"

#include <fcntl.h>
#include <poll.h>

#include "lib/message.h"
#include "lib/rpc-common.h"
#include "lib/rpc-queue.h"
#include "lib/socket.h"

struct rpc_peer {
    struct rpc_queue *queue;
    char *name, *path;
    grpc_channel *channel;
    /* The channel's socket once more, to see that the server has gone before a call is lost to it. */
    int probe;
    grpc_metadata header;
    size_t header_count;
};

struct step {
    struct rpc_batch batch;
    struct rpc_request *request;
};

struct rpc_request {
    struct rpc_peer *peer;
    grpc_call *call; /* NULL if the server could not be reached */
    const ProtobufCMessageDescriptor *output_type;
    struct rpc_request **handle;
    const struct rpc_listener *listener;
    rpc_answered *answered;
    void *owner;

    struct step sending, receiving, ending;
    struct rpc_outbox outbox;
    grpc_byte_buffer *incoming;
    void *last_answer;
    grpc_metadata_array headers, trailers;
    grpc_status_code status;
    grpc_slice details;
    struct err failure;
    bool close_due, closed, paused, received_all, over;
};

struct rpc_peer *rpc_peer_new(sd_event *loop, const char *name, const char *path, struct err *e)
{
    struct rpc_queue *queue = rpc_queue_of(loop, e);
    if (!queue)
        return NULL;
    struct rpc_peer peer = {.queue = queue, .name = xstrdup(name), .path = xstrdup(path), .probe = -1};
    return xmemdup(&peer, sizeof peer);
}

void rpc_peer_set_header(struct rpc_peer *peer, const char *key, const char *value)
{
    peer->header.key = grpc_slice_from_static_string(key);
    peer->header.value = grpc_slice_from_static_string(value);
    peer->header_count = 1;
}

static int peer_connect(struct rpc_peer *peer, struct err *e)
{
    if (peer->channel && poll(&(struct pollfd){.fd = peer->probe, .events = POLLRDHUP}, 1, 0) == 0)
        return 0;
    if (peer->channel)
        grpc_channel_destroy(pointer_take(peer->channel));
    fd_close(&peer->probe);
    int fd = socket_connect(peer->path, e);
    if (fd < 0) {
        e->code = EHOSTDOWN;
        return err_wrap(e, "%s is not running", peer->name);
    }
    peer->probe = fcntl(fd, F_DUPFD_CLOEXEC, 0);
    peer->channel = rpc_channel_from(fd);
    return 0;
}

static void begin(struct step *step, const grpc_op *ops, size_t count)
{
    rpc_batch_start(step->request->peer->queue, step->request->call, &step->batch, ops, count);
}

static void send_next(struct rpc_request *request, bool opening)
{
    grpc_byte_buffer *first = rpc_outbox_first(&request->outbox);
    if (request->sending.batch.pending || request->closed || (!first && !request->close_due))
        return;
    grpc_op ops[3] = {0};
    size_t count = 0;
    if (opening)
        ops[count++] = (grpc_op){.op = GRPC_OP_SEND_INITIAL_METADATA,
                                 .data.send_initial_metadata = {.count = request->peer->header_count,
                                                                .metadata = &request->peer->header}};
    if (first)
        ops[count++] = (grpc_op){.op = GRPC_OP_SEND_MESSAGE, .data.send_message.send_message = first};
    request->closed = request->close_due && (opening || !first);
    if (request->closed)
        ops[count++].op = GRPC_OP_SEND_CLOSE_FROM_CLIENT;
    begin(&request->sending, ops, count);
}

static grpc_op status_op(struct rpc_request *request)
{
    return (grpc_op){.op = GRPC_OP_RECV_STATUS_ON_CLIENT,
                     .data.recv_status_on_client = {&request->trailers, &request->status, &request->details}};
}

static grpc_op message_op(struct rpc_request *request)
{
    return (grpc_op){.op = GRPC_OP_RECV_MESSAGE, .data.recv_message.recv_message = &request->incoming};
}

static void receive_next(struct rpc_request *request)
{
    if (request->receiving.batch.pending || request->received_all || request->paused)
        return;
    grpc_op op = message_op(request);
    begin(&request->receiving, &op, 1);
}

static void stop_receiving(struct rpc_request *request)
{
    request->received_all = true;
    grpc_op op = status_op(request);
    begin(&request->ending, &op, 1);
}

static void mark_over(struct rpc_request *request)
{
    request->over = true;
    if (request->handle)
        *request->handle = NULL;
}

static void on_sent(struct rpc_request *request)
{
    bool ok = request->sending.batch.ok;
    rpc_outbox_drop(&request->outbox, !ok);
    request->closed |= !ok;
    if (request->over)
        return;
    send_next(request, false);
    if (ok && !request->outbox.backlog && request->listener && request->listener->drained)
        request->listener->drained(request->owner);
}

static void on_received(struct rpc_request *request)
{
    grpc_byte_buffer *buffer = pointer_take(request->incoming);
    scoped_message void *message = buffer ? rpc_buffer_unpack(buffer, request->output_type) : NULL;
    if (buffer && !message) {
        err_record(&request->failure, EPROTO, "the answer of %s is not a valid %s", request->peer->name,
                   request->output_type->short_name);
        grpc_call_cancel(request->call, NULL);
    }
    if (request->over)
        return;
    if (!message) {
        stop_receiving(request);
        return;
    }
    if (request->listener) {
        request->listener->received(request->owner, message);
    } else {
        message_free(request->last_answer);
        request->last_answer = pointer_take(message);
    }
    receive_next(request);
}

static void on_ended(struct rpc_request *request)
{
    if (request->over)
        return;
    struct err *failure = &request->failure;
    if (!failure->code && rpc_status_check(request->status, request->details, failure) < 0 &&
        failure->code == ENOTCONN)
        err_record(failure, EHOSTDOWN, "the connection to %s was lost", request->peer->name);
    if (!failure->code && !request->listener && !request->last_answer)
        err_record(failure, EPROTO, "%s gave no answer", request->peer->name);
    mark_over(request);
    if (request->listener)
        request->listener->ended(request->owner, failure->code ? failure : NULL);
    else
        request->answered(request->owner, failure->code ? NULL : request->last_answer,
                          failure->code ? failure : NULL);
}

static void on_delivered(struct letter *letter)
{
    struct step *step = (struct step *)letter;
    struct rpc_request *request = step->request;
    step->batch.pending = false;
    if (step == &request->sending)
        on_sent(request);
    else if (step == &request->receiving)
        on_received(request);
    else
        on_ended(request);
    if (!request->over || request->sending.batch.pending || request->receiving.batch.pending ||
        request->ending.batch.pending)
        return;
    rpc_outbox_drop(&request->outbox, true);
    message_free(request->last_answer);
    grpc_metadata_array_destroy(&request->headers);
    grpc_metadata_array_destroy(&request->trailers);
    grpc_slice_unref(request->details);
    if (request->call)
        grpc_call_unref(request->call);
    free(request);
}

static struct rpc_request *start(struct rpc_request **handle, struct rpc_target target, const void *first,
                                 bool more, void *owner)
{
    struct rpc_request *request = xcalloc(1, sizeof *request);
    struct step step = {.batch.letter.deliver = on_delivered, .request = request};
    request->sending = request->receiving = request->ending = step;
    request->peer = target.peer;
    request->output_type =
        protobuf_c_service_descriptor_get_method_by_name(target.service, target.method)->output;
    request->handle = handle;
    request->owner = owner;
    request->close_due = !more;
    if (handle)
        *handle = request;
    if (peer_connect(target.peer, &request->failure) == 0)
        request->call = rpc_call_create(target.peer->channel, target.peer->queue->grpc, target.service,
                                        target.method, target.timeout_ms);
    rpc_outbox_add(&request->outbox, first);
    send_next(request, true);
    grpc_op ops[] = {{.op = GRPC_OP_RECV_INITIAL_METADATA, .data.recv_initial_metadata = {&request->headers}},
                     message_op(request)};
    begin(&request->receiving, ops, COUNT_OF(ops));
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
    if (request->close_due || request->closed)
        return;
    if (message)
        rpc_outbox_add(&request->outbox, message);
    request->close_due = !message;
    send_next(request, false);
}

size_t rpc_request_backlog(const struct rpc_request *request)
{
    return request->outbox.backlog;
}

void rpc_request_pause(struct rpc_request *request, bool paused)
{
    request->paused = paused;
    receive_next(request);
}

void rpc_cancel(struct rpc_request **handle)
{
    struct rpc_request *request = *handle;
    if (!request)
        return;
    mark_over(request);
    if (request->call)
        grpc_call_cancel(request->call, NULL);
    /* Its completion frees the request. */
    if (!request->received_all)
        stop_receiving(request);
}
