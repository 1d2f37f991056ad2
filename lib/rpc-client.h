/* A blocking gRPC client for protobuf-c services, on a unix socket. A failed call has the server's text
 * and the errno value that its status stands for; a server that has gone is ENOTCONN. */
#pragma once

#include <protobuf-c/protobuf-c.h>

#include "lib/base.h"

struct rpc_client;
struct rpc_stream;

/* One connection, which is never made again. It may be closed before its streams are freed. */
struct rpc_client *rpc_client_connect(const char *path, struct err *e);
void rpc_client_close(struct rpc_client *client);

/* A call with one answer, which the caller frees. Returns NULL on failure. */
void *rpc_client_call(struct rpc_client *client, const ProtobufCServiceDescriptor *service,
                      const char *method, const void *request, struct err *e);

/* Starts a call without waiting. With `more`, the caller may send further messages. */
never_null struct rpc_stream *rpc_stream_open(struct rpc_client *client,
                                              const ProtobufCServiceDescriptor *service, const char *method,
                                              const void *request, bool more);

/* One thread may send while another receives. Waits while the server holds back; NULL ends the messages.
 * Returns false once the call is over, and rpc_stream_receive tells why. */
bool rpc_stream_send(struct rpc_stream *stream, const void *message);

/* Returns 1 with a message to free, 0 when the call has ended well, and -1 when it has failed. */
int rpc_stream_receive(struct rpc_stream *stream, void *message_pointer, struct err *e);

/* Fails the call with ETIMEDOUT if a receive is still waiting this long from now. */
void rpc_stream_set_timeout(struct rpc_stream *stream, uint64_t milliseconds);

/* Receives to the end, and returns the last message or NULL. */
void *rpc_stream_result(struct rpc_stream *stream, struct err *e);

/* From any thread. Wakes the sender and the receiver, which gets ECANCELED. */
void rpc_stream_cancel(struct rpc_stream *stream);

/* Cancels the call if it is not over. No other thread may still use it. */
void rpc_stream_free(struct rpc_stream *stream);
void rpc_stream_pointer_free(struct rpc_stream **variable);
#define scoped_stream scoped(rpc_stream_pointer_free)
