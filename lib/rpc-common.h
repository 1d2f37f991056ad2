/* What the gRPC server and client share. */
#pragma once

#include <grpc/grpc.h>
#include <protobuf-c/protobuf-c.h>

#include "lib/base.h"

#define RPC_MESSAGE_MAX (16 * MIB)

/* Errors cross the API as gRPC statuses; each status stands for one errno value on the way back. */
grpc_status_code rpc_status_from_errno(int code);
int rpc_status_to_errno(grpc_status_code status);

grpc_byte_buffer *rpc_buffer_pack(const void *message);

/* Destroys `buffer`. Returns NULL if it held no valid message of that type. */
void *rpc_buffer_unpack(grpc_byte_buffer *buffer, const ProtobufCMessageDescriptor *type);
