/* What the gRPC server and clients share: the limit of a message, and how errors and timeouts cross. */
#pragma once

#include "lib/base.h"

#define RPC_MESSAGE_MAX (16 * MIB)

/* The values of the trailers grpc-status and grpc-message. */
struct rpc_status {
    char number[4];
    char *text; /* percent-encoded; the holder frees it */
};

/* `failure` is NULL for success. Each status stands for one errno value on the way back. */
struct rpc_status rpc_status_from(const struct err *failure);
const char *rpc_status_name(const struct err *failure);

/* Fails unless the status is OK. With none at all, the server was lost, which is ENOTCONN. */
int rpc_status_check(const struct rpc_status *status, struct err *e);

/* The header grpc-timeout. Parsing gives milliseconds, rounded up, or 0 for a text that is no timeout. */
never_null char *rpc_timeout_format(uint64_t milliseconds);
uint64_t rpc_timeout_parse(const char *text);
