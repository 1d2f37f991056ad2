/* What the gRPC server and clients share. */
#pragma once

#include <grpc/grpc.h>
#include <protobuf-c/protobuf-c.h>

#include "lib/base.h"

#define RPC_MESSAGE_MAX (16 * MIB)

/* Errors cross the API as gRPC statuses; each status stands for one errno value on the way back. */
grpc_status_code rpc_status_from_errno(int code);

/* Fails unless the status is OK. */
int rpc_status_check(grpc_status_code status, grpc_slice details, struct err *e);

/* A client's end of a connected socket, which it takes over. */
grpc_channel *rpc_channel_from(int fd);

/* A timeout of 0 is never. */
grpc_call *rpc_call_create(grpc_channel *channel, grpc_completion_queue *queue,
                           const ProtobufCServiceDescriptor *service, const char *method,
                           uint64_t timeout_ms);

/* Messages that wait to be sent. It starts zeroed. */
struct rpc_outbox {
    struct rpc_outgoing *first, *last;
    size_t backlog;
};
void rpc_outbox_add(struct rpc_outbox *outbox, const void *message);
grpc_byte_buffer *rpc_outbox_first(const struct rpc_outbox *outbox); /* or NULL */
void rpc_outbox_drop(struct rpc_outbox *outbox, bool all);           /* else only the first */

grpc_byte_buffer *rpc_buffer_pack(const void *message);

/* Destroys `buffer`. Returns NULL if it held no valid message of that type. */
void *rpc_buffer_unpack(grpc_byte_buffer *buffer, const ProtobufCMessageDescriptor *type);
