#include "lib/rpc-common.h"

#include <grpc/byte_buffer_reader.h>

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
};

grpc_status_code rpc_status_from_errno(int code)
{
    for (size_t i = 0; i < COUNT_OF(statuses); i++)
        if (statuses[i].code == code)
            return statuses[i].status;
    return GRPC_STATUS_UNKNOWN;
}

int rpc_status_to_errno(grpc_status_code status)
{
    for (size_t i = 0; i < COUNT_OF(statuses); i++)
        if (statuses[i].status == status)
            return abs(statuses[i].code);
    return EIO;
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
