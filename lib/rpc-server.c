#include "lib/rpc-server.h"

#include <grpc/grpc_posix.h>
#include <grpc/grpc_security.h>
#include <grpc/support/alloc.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/stat.h>

#include "lib/log.h"
#include "lib/message.h"
#include "lib/rpc-common.h"
#include "lib/rpc-queue.h"
#include "lib/socket.h"
#include "lib/text.h"

enum { CONGESTION_BYTES = 256 * 1024, SERVICES_MAX = 4 };

struct service {
    const ProtobufCServiceDescriptor *descriptor;
    const struct rpc_method *methods;
    void *state;
};

struct rpc_server {
    sd_event *loop;
    grpc_server *grpc;
    grpc_server_credentials *credentials;
    struct rpc_queue *queue;
    struct service services[SERVICES_MAX];
    size_t service_count;
};

struct operation {
    struct rpc_batch batch;
    struct rpc_call *call;
    void (*completed)(struct rpc_call *call, bool ok);
};

struct rpc_call {
    struct rpc_server *server;
    grpc_call *grpc;
    grpc_call_details details;
    grpc_metadata_array metadata;
    const struct service *service;
    const struct rpc_method *method;
    const ProtobufCMessageDescriptor *input_type;
    const struct rpc_observer *observer;
    void *owner;

    struct operation accepting, receiving, sending, closing;
    grpc_byte_buffer *incoming;
    struct rpc_outbox outbox;
    struct err outcome;
    int was_cancelled;
    bool handled, finished, headers_sent, status_sent;
};

static void accept_next(struct rpc_server *server);

static void operation_delivered(struct letter *letter)
{
    struct operation *operation = (struct operation *)letter;
    struct rpc_call *call = operation->call;
    operation->batch.pending = false;
    operation->completed(call, operation->batch.ok);
    if (!call->status_sent || call->receiving.batch.pending || call->sending.batch.pending ||
        call->closing.batch.pending)
        return;
    grpc_call_details_destroy(&call->details);
    grpc_metadata_array_destroy(&call->metadata);
    if (call->grpc)
        grpc_call_unref(call->grpc);
    free(call);
}

static struct operation *operation_begin(struct rpc_call *call, struct operation *operation,
                                         void (*completed)(struct rpc_call *, bool))
{
    *operation = (struct operation){.batch = {.letter.deliver = operation_delivered, .pending = true},
                                    .call = call,
                                    .completed = completed};
    return operation;
}

static void batch_start(struct operation *operation, const grpc_op *ops, size_t count)
{
    rpc_batch_start(operation->call->server->queue, operation->call->grpc, &operation->batch, ops, count);
}

static void send_next(struct rpc_call *call);

static void sent(struct rpc_call *call, bool ok)
{
    if (call->status_sent)
        return;
    rpc_outbox_drop(&call->outbox, !ok);
    send_next(call);
    if (ok && !call->finished && !call->outbox.first && call->observer && call->observer->drained)
        call->observer->drained(call->owner);
}

static void send_next(struct rpc_call *call)
{
    grpc_byte_buffer *first = rpc_outbox_first(&call->outbox);
    if (call->sending.batch.pending || (!first && !call->finished))
        return;
    grpc_op ops[2] = {0};
    size_t count = 0;
    if (!call->headers_sent)
        ops[count++].op = GRPC_OP_SEND_INITIAL_METADATA;
    call->headers_sent = true;
    grpc_slice details = grpc_slice_from_copied_string(call->outcome.text);
    if (first) {
        ops[count].op = GRPC_OP_SEND_MESSAGE;
        ops[count].data.send_message.send_message = first;
    } else {
        ops[count].op = GRPC_OP_SEND_STATUS_FROM_SERVER;
        ops[count].data.send_status_from_server.status = rpc_status_from_errno(call->outcome.code);
        ops[count].data.send_status_from_server.status_details = &details;
        call->status_sent = true;
    }
    batch_start(operation_begin(call, &call->sending, sent), ops, count + 1);
    grpc_slice_unref(details);
}

static void received(struct rpc_call *call, bool ok)
{
    grpc_byte_buffer *buffer = pointer_take(call->incoming);
    scoped_message void *message = buffer ? rpc_buffer_unpack(buffer, call->input_type) : NULL;
    if (call->finished)
        return;
    if (!call->handled) {
        call->handled = true;
        if (message && !call->was_cancelled)
            call->method->handle(call, message, call->service->state);
        else
            rpc_refuse(call, EINVAL, "the request is missing or malformed");
    } else if (buffer && !message) {
        grpc_call_cancel_with_status(call->grpc, GRPC_STATUS_INVALID_ARGUMENT, "malformed message", NULL);
    } else if (!buffer && grpc_call_failed_before_recv_message(call->grpc)) {
        /* A client that has gone has not finished sending; `closed` reports it. */
    } else if (ok && call->observer && call->observer->received) {
        call->observer->received(call->owner, message);
    }
}

static void closed(struct rpc_call *call, bool ok)
{
    (void)ok;
    if (!call->finished && call->observer && call->observer->cancelled)
        call->observer->cancelled(call->owner);
}

static bool route(struct rpc_call *call)
{
    char *path = grpc_slice_to_c_string(call->details.method);
    for (size_t i = 0; i < call->server->service_count; i++) {
        const struct service *service = &call->server->services[i];
        const char *rest = path[0] == '/' ? text_after(path + 1, service->descriptor->name) : NULL;
        for (const struct rpc_method *method = service->methods; rest && method->name; method++)
            if (rest[0] == '/' && text_equal(rest + 1, method->name)) {
                call->service = service;
                call->method = method;
                call->input_type =
                    protobuf_c_service_descriptor_get_method_by_name(service->descriptor, method->name)
                        ->input;
            }
    }
    gpr_free(path);
    return call->method != NULL;
}

static void accepted(struct rpc_call *call, bool ok)
{
    if (!ok) {
        call->status_sent = true;
        return;
    }
    accept_next(call->server);
    grpc_op op = {.op = GRPC_OP_RECV_CLOSE_ON_SERVER};
    op.data.recv_close_on_server.cancelled = &call->was_cancelled;
    batch_start(operation_begin(call, &call->closing, closed), &op, 1);
    if (route(call))
        rpc_receive(call);
    else
        rpc_refuse(call, ENOSYS, "this version of the server has no such call");
}

static void accept_next(struct rpc_server *server)
{
    struct rpc_call *call = xcalloc(1, sizeof *call);
    call->server = server;
    grpc_call_details_init(&call->details);
    grpc_metadata_array_init(&call->metadata);
    grpc_server_request_call(server->grpc, &call->grpc, &call->details, &call->metadata, server->queue->grpc,
                             server->queue->grpc, operation_begin(call, &call->accepting, accepted));
}

struct rpc_server *rpc_server_new(sd_event *loop, struct err *e)
{
    struct rpc_queue *queue = rpc_queue_of(loop, e);
    if (!queue)
        return NULL;
    grpc_arg settings[] = {
        {GRPC_ARG_INTEGER, GRPC_ARG_MAX_RECEIVE_MESSAGE_LENGTH, {.integer = RPC_MESSAGE_MAX}},
        {GRPC_ARG_INTEGER, GRPC_ARG_ENABLE_CHANNELZ, {.integer = 0}},
        /* Probing a local socket's bandwidth only wakes idle processes and widens buffers. */
        {GRPC_ARG_INTEGER, GRPC_ARG_HTTP2_BDP_PROBE, {.integer = 0}},
        {GRPC_ARG_INTEGER, GRPC_ARG_HTTP2_STREAM_LOOKAHEAD_BYTES, {.integer = MIB}},
    };
    struct rpc_server *server = xcalloc(1, sizeof *server);
    server->loop = loop;
    server->credentials = grpc_insecure_server_credentials_create();
    server->queue = queue;
    server->grpc = grpc_server_create(&(grpc_channel_args){COUNT_OF(settings), settings}, NULL);
    grpc_server_register_completion_queue(server->grpc, queue->grpc, NULL);
    grpc_server_start(server->grpc);
    accept_next(server);
    return server;
}

void rpc_server_add(struct rpc_server *server, const ProtobufCServiceDescriptor *descriptor,
                    const struct rpc_method *methods, void *service)
{
    if (server->service_count == SERVICES_MAX)
        abort();
    server->services[server->service_count++] = (struct service){descriptor, methods, service};
}

/* We accept connections ourselves because gRPC does not tell who is calling. */
static int on_connection(sd_event_source *source, int listener, uint32_t events, void *userdata)
{
    (void)source, (void)events;
    struct rpc_server *server = userdata;
    scoped_fd int fd = accept4(listener, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
    struct ucred peer;
    socklen_t size = sizeof peer;
    if (fd < 0 || getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &size) < 0)
        return 0;
    if (peer.uid == geteuid())
        grpc_server_add_channel_from_fd(server->grpc, fd_take(&fd), server->credentials);
    else
        log_warning("refused a connection from user %u", peer.uid);
    return 0;
}

int rpc_server_listen(struct rpc_server *server, const char *path, struct err *e)
{
    scoped_fd int listener = socket_listen(path, e);
    if (listener < 0)
        return -1;
    int result = sd_event_add_io(server->loop, NULL, listener, EPOLLIN, on_connection, server);
    if (result < 0)
        return err_code(e, -result, "watch %s", path);
    fd_take(&listener);
    return 0;
}

const ProtobufCServiceDescriptor *rpc_call_service(const struct rpc_call *call)
{
    return call->service->descriptor;
}

const char *rpc_call_method(const struct rpc_call *call)
{
    return call->method->name;
}

bool rpc_is_cancelled(const struct rpc_call *call)
{
    return !call->closing.batch.pending;
}

void rpc_observe(struct rpc_call *call, const struct rpc_observer *observer, void *owner)
{
    call->observer = observer;
    call->owner = owner;
}

void rpc_receive(struct rpc_call *call)
{
    if (call->receiving.batch.pending)
        return;
    grpc_op op = {.op = GRPC_OP_RECV_MESSAGE, .data.recv_message.recv_message = &call->incoming};
    batch_start(operation_begin(call, &call->receiving, received), &op, 1);
}

void rpc_send(struct rpc_call *call, const void *message)
{
    rpc_outbox_add(&call->outbox, message);
    send_next(call);
}

size_t rpc_backlog(const struct rpc_call *call)
{
    return call->outbox.backlog;
}

bool rpc_is_congested(const struct rpc_call *call)
{
    return call->outbox.backlog >= CONGESTION_BYTES;
}

void rpc_finish(struct rpc_call *call, const struct err *failure)
{
    call->finished = true;
    if (failure)
        call->outcome = *failure;
    send_next(call);
}

void rpc_refuse(struct rpc_call *call, int code, const char *format, ...)
{
    struct err e = {.code = code};
    va_list args;
    va_start(args, format);
    vsnprintf(e.text, sizeof e.text, format, args);
    va_end(args);
    rpc_finish(call, &e);
}

void rpc_reply(struct rpc_call *call, const void *message)
{
    rpc_send(call, message);
    rpc_finish(call, NULL);
}

void rpc_reply_empty(struct rpc_call *call)
{
    static const ProtobufCMessageDescriptor no_fields = {.magic = PROTOBUF_C__MESSAGE_DESCRIPTOR_MAGIC};
    rpc_reply(call, &(ProtobufCMessage)PROTOBUF_C_MESSAGE_INIT(&no_fields));
}
