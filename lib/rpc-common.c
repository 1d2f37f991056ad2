#include "lib/rpc-common.h"

#include <grpc/byte_buffer_reader.h>
#include <grpc/grpc_posix.h>
#include <grpc/grpc_security.h>

struct rpc_outgoing {
    struct rpc_outgoing *next;
    grpc_byte_buffer *buffer;
    size_t size; /* gRPC empties the buffer as it sends it */
};

/* The first row of a status gives its errno. */
static const struct {
    int code;
    grpc_status_code status;
} statuses[] = {
    {0, GRPC_STATUS_OK},
    {ECANCELED, GRPC_STATUS_CANCELLED},
    {EINVAL, GRPC_STATUS_INVALID_ARGUMENT},
    {E2BIG, GRPC_STATUS_INVALID_ARGUMENT},
    {ETIMEDOUT, GRPC_STATUS_DEADLINE_EXCEEDED},
    {ENOENT, GRPC_STATUS_NOT_FOUND},
    {EEXIST, GRPC_STATUS_ALREADY_EXISTS},
    {EACCES, GRPC_STATUS_PERMISSION_DENIED},
    {EPERM, GRPC_STATUS_PERMISSION_DENIED},
    {ENOSPC, GRPC_STATUS_RESOURCE_EXHAUSTED},
    {ENOMEM, GRPC_STATUS_RESOURCE_EXHAUSTED},
    {EFBIG, GRPC_STATUS_RESOURCE_EXHAUSTED},
    {EBUSY, GRPC_STATUS_FAILED_PRECONDITION},
    {ESRCH, GRPC_STATUS_FAILED_PRECONDITION},
    {ENOSYS, GRPC_STATUS_UNIMPLEMENTED},
    {EBADMSG, GRPC_STATUS_DATA_LOSS},
    /* Only gRPC itself reports this one, so a client can tell a lost server from a failed call. */
    {-ENOTCONN, GRPC_STATUS_UNAVAILABLE},
    /* But a server may pass on that it has lost one of its own. */
    {EHOSTDOWN, GRPC_STATUS_UNAVAILABLE},
};

grpc_status_code rpc_status_from_errno(int code)
{
    for (size_t i = 0; i < COUNT_OF(statuses); i++)
        if (statuses[i].code == code)
            return statuses[i].status;
    return GRPC_STATUS_UNKNOWN;
}

static int status_to_errno(grpc_status_code status)
{
    for (size_t i = 0; i < COUNT_OF(statuses); i++)
        if (statuses[i].status == status)
            return abs(statuses[i].code);
    return EIO;
}

int rpc_status_check(grpc_status_code status, grpc_slice details, struct err *e)
{
    int code = status_to_errno(status);
    if (code == 0)
        return 0;
    if (code == ENOTCONN)
        return err_set(e, code, "the connection to the server was lost");
    if (GRPC_SLICE_IS_EMPTY(details))
        return err_code(e, code, "the call failed");
    return err_set(e, code, "%.*s", (int)GRPC_SLICE_LENGTH(details), GRPC_SLICE_START_PTR(details));
}

grpc_channel *rpc_channel_from(int fd)
{
    grpc_arg settings[] = {
        {GRPC_ARG_STRING, GRPC_ARG_DEFAULT_AUTHORITY, {.string = "localhost"}},
        {GRPC_ARG_INTEGER, GRPC_ARG_MINIMAL_STACK, {.integer = 1}},
        {GRPC_ARG_INTEGER, GRPC_ARG_MAX_RECEIVE_MESSAGE_LENGTH, {.integer = RPC_MESSAGE_MAX}},
        {GRPC_ARG_INTEGER, GRPC_ARG_ENABLE_CHANNELZ, {.integer = 0}},
        {GRPC_ARG_INTEGER, GRPC_ARG_HTTP2_BDP_PROBE, {.integer = 0}},
        {GRPC_ARG_INTEGER, GRPC_ARG_HTTP2_STREAM_LOOKAHEAD_BYTES, {.integer = MIB}},
        /* The minimal stack would leave it out. */
        {GRPC_ARG_INTEGER, GRPC_ARG_ENABLE_DEADLINE_CHECKS, {.integer = 1}},
    };
    grpc_channel_credentials *credentials = grpc_insecure_credentials_create();
    grpc_channel *channel = grpc_channel_create_from_fd("local", fd, credentials,
                                                        &(grpc_channel_args){COUNT_OF(settings), settings});
    grpc_channel_credentials_release(credentials);
    return channel;
}

grpc_call *rpc_call_create(grpc_channel *channel, grpc_completion_queue *queue,
                           const ProtobufCServiceDescriptor *service, const char *method, uint64_t timeout_ms)
{
    gpr_timespec deadline = gpr_inf_future(GPR_CLOCK_MONOTONIC);
    if (timeout_ms)
        deadline = gpr_time_add(gpr_now(GPR_CLOCK_MONOTONIC),
                                gpr_time_from_millis((int64_t)timeout_ms, GPR_TIMESPAN));
    scoped_free char *path = xasprintf("/%s/%s", service->name, method);
    grpc_slice path_slice = grpc_slice_from_copied_string(path);
    grpc_call *call = grpc_channel_create_call(channel, NULL, GRPC_PROPAGATE_DEFAULTS, queue, path_slice,
                                               NULL, deadline, NULL);
    grpc_slice_unref(path_slice);
    return call;
}

void rpc_outbox_add(struct rpc_outbox *outbox, const void *message)
{
    struct rpc_outgoing *outgoing = xcalloc(1, sizeof *outgoing);
    outgoing->buffer = rpc_buffer_pack(message);
    outgoing->size = grpc_byte_buffer_length(outgoing->buffer);
    outbox->backlog += outgoing->size;
    *(outbox->first ? &outbox->last->next : &outbox->first) = outgoing;
    outbox->last = outgoing;
}

grpc_byte_buffer *rpc_outbox_first(const struct rpc_outbox *outbox)
{
    return outbox->first ? outbox->first->buffer : NULL;
}

void rpc_outbox_drop(struct rpc_outbox *outbox, bool all)
{
    while (outbox->first) {
        scoped_free struct rpc_outgoing *first = outbox->first;
        outbox->first = first->next;
        outbox->backlog -= first->size;
        grpc_byte_buffer_destroy(first->buffer);
        if (!all)
            break;
    }
}

grpc_byte_buffer *rpc_buffer_pack(const void *message)
{
    grpc_slice slice = grpc_slice_malloc(protobuf_c_message_get_packed_size(message));
    protobuf_c_message_pack(message, GRPC_SLICE_START_PTR(slice));
    grpc_byte_buffer *buffer = grpc_raw_byte_buffer_create(&slice, 1);
    grpc_slice_unref(slice);
    return buffer;
}

void *rpc_buffer_unpack(grpc_byte_buffer *buffer, const ProtobufCMessageDescriptor *type)
{
    void *message = NULL;
    grpc_byte_buffer_reader reader;
    if (grpc_byte_buffer_reader_init(&reader, buffer)) {
        grpc_slice slice = grpc_byte_buffer_reader_readall(&reader);
        message =
            protobuf_c_message_unpack(type, NULL, GRPC_SLICE_LENGTH(slice), GRPC_SLICE_START_PTR(slice));
        grpc_slice_unref(slice);
        grpc_byte_buffer_reader_destroy(&reader);
    }
    grpc_byte_buffer_destroy(buffer);
    return message;
}
