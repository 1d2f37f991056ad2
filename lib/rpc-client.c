#include "lib/rpc-client.h"

#include <pthread.h>

#include "lib/message.h"
#include "lib/rpc-common.h"
#include "lib/socket.h"

struct rpc_client {
    grpc_channel *channel;
};

/* A batch that gRPC works on. Its address is its tag on the queue. */
struct batch {
    bool pending;
};

struct rpc_stream {
    grpc_call *call;
    grpc_completion_queue *queue;
    const ProtobufCMessageDescriptor *output_type;
    struct batch sending, receiving, greeting, ending;
    grpc_byte_buffer *outgoing;
    grpc_metadata_array headers, trailers;
    grpc_status_code status;
    grpc_slice details;
    gpr_timespec deadline;
    bool over;
};

struct rpc_client *rpc_client_connect(const char *path, struct err *e)
{
    int fd = socket_connect(path, e);
    if (fd < 0)
        return NULL;
    /* gRPC is never shut down: that costs more than most calls, and the exit does as well. */
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, grpc_init);
    struct rpc_client *client = xcalloc(1, sizeof *client);
    client->channel = rpc_channel_from(fd);
    return client;
}

void rpc_client_close(struct rpc_client *client)
{
    if (client)
        grpc_channel_destroy(client->channel);
    free(client);
}

static void batch_start(struct rpc_stream *stream, struct batch *batch, const grpc_op *ops, size_t count)
{
    batch->pending = grpc_call_start_batch(stream->call, ops, count, batch, NULL) == GRPC_CALL_OK;
}

static bool batch_wait(struct rpc_stream *stream, struct batch *batch)
{
    if (!batch->pending)
        return false;
    batch->pending = false;
    gpr_timespec never = gpr_inf_future(GPR_CLOCK_MONOTONIC);
    grpc_event event = grpc_completion_queue_pluck(
        stream->queue, batch, batch == &stream->receiving ? stream->deadline : never, NULL);
    if (event.type == GRPC_QUEUE_TIMEOUT) {
        grpc_call_cancel_with_status(stream->call, GRPC_STATUS_DEADLINE_EXCEEDED, "no answer in time", NULL);
        event = grpc_completion_queue_pluck(stream->queue, batch, never, NULL);
    }
    return event.success;
}

static bool sending_wait(struct rpc_stream *stream)
{
    bool sent = batch_wait(stream, &stream->sending);
    grpc_byte_buffer_destroy(pointer_take(stream->outgoing));
    return sent;
}

static grpc_op send_op(struct rpc_stream *stream, const void *message)
{
    if (!message)
        return (grpc_op){.op = GRPC_OP_SEND_CLOSE_FROM_CLIENT};
    stream->outgoing = rpc_buffer_pack(message);
    return (grpc_op){.op = GRPC_OP_SEND_MESSAGE, .data.send_message.send_message = stream->outgoing};
}

struct rpc_stream *rpc_stream_open(struct rpc_client *client, const ProtobufCServiceDescriptor *service,
                                   const char *method, const void *request, bool more)
{
    struct rpc_stream *stream = xcalloc(1, sizeof *stream);
    stream->output_type = protobuf_c_service_descriptor_get_method_by_name(service, method)->output;
    stream->deadline = gpr_inf_future(GPR_CLOCK_MONOTONIC);
    stream->queue = grpc_completion_queue_create_for_pluck(NULL);
    stream->call = rpc_call_create(client->channel, stream->queue, service, method, 0);

    grpc_op opening[] = {
        {.op = GRPC_OP_SEND_INITIAL_METADATA}, send_op(stream, request), send_op(stream, NULL)};
    batch_start(stream, &stream->sending, opening, more ? 2 : 3);
    grpc_op greeting = {.op = GRPC_OP_RECV_INITIAL_METADATA,
                        .data.recv_initial_metadata = {&stream->headers}};
    batch_start(stream, &stream->greeting, &greeting, 1);
    return stream;
}

void rpc_stream_set_timeout(struct rpc_stream *stream, uint64_t milliseconds)
{
    stream->deadline =
        gpr_time_add(gpr_now(GPR_CLOCK_MONOTONIC), gpr_time_from_millis((int64_t)milliseconds, GPR_TIMESPAN));
}

bool rpc_stream_send(struct rpc_stream *stream, const void *message)
{
    if (stream->sending.pending && !sending_wait(stream))
        return false;
    grpc_op op = send_op(stream, message);
    batch_start(stream, &stream->sending, &op, 1);
    return sending_wait(stream);
}

static int outcome(struct rpc_stream *stream, struct err *e)
{
    if (!stream->over) {
        grpc_op op = {.op = GRPC_OP_RECV_STATUS_ON_CLIENT,
                      .data.recv_status_on_client = {&stream->trailers, &stream->status, &stream->details}};
        batch_start(stream, &stream->ending, &op, 1);
        batch_wait(stream, &stream->ending);
        stream->over = true;
    }
    return rpc_status_check(stream->status, stream->details, e);
}

int rpc_stream_receive(struct rpc_stream *stream, void *message_pointer, struct err *e)
{
    void **message = message_pointer;
    *message = NULL;
    if (stream->over)
        return outcome(stream, e);
    grpc_byte_buffer *buffer = NULL;
    grpc_op op = {.op = GRPC_OP_RECV_MESSAGE, .data.recv_message.recv_message = &buffer};
    batch_start(stream, &stream->receiving, &op, 1);
    batch_wait(stream, &stream->receiving);
    if (!buffer)
        return outcome(stream, e);
    *message = rpc_buffer_unpack(buffer, stream->output_type);
    return *message ? 1 : err_set(e, EPROTO, "the answer is not a valid %s", stream->output_type->short_name);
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
    grpc_call_cancel_with_status(stream->call, GRPC_STATUS_CANCELLED, "cancelled", NULL);
}

void rpc_stream_free(struct rpc_stream *stream)
{
    if (!stream)
        return;
    if (!stream->over)
        rpc_stream_cancel(stream);
    sending_wait(stream);
    batch_wait(stream, &stream->greeting);
    grpc_metadata_array_destroy(&stream->headers);
    grpc_metadata_array_destroy(&stream->trailers);
    grpc_slice_unref(stream->details);
    grpc_call_unref(stream->call);
    grpc_completion_queue_destroy(stream->queue);
    free(stream);
}

void rpc_stream_pointer_free(struct rpc_stream **variable)
{
    rpc_stream_free(*variable);
}
