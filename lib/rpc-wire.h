/* gRPC on one HTTP/2 connection, for both ends. nghttp2 does the framing and the flow control. Knows no event
 * loop and calls nobody back: an exchange that has news is "stirred", and its owner looks at it afterwards.
 */
#pragma once

#include <nghttp2/nghttp2.h>
#include <protobuf-c/protobuf-c.h>
#include <sys/queue.h>

#include "lib/byte-queue.h"
#include "lib/rpc-common.h"

/* One call. It may outlive its connection, but not its wire. */
struct rpc_exchange {
    struct rpc_wire *wire;
    LIST_ENTRY(rpc_exchange) siblings;
    TAILQ_ENTRY(rpc_exchange) in_line;
    void *owner; /* NULL in a server's exchange that is new */
    int32_t stream;
    char *path;               /* as a server received it */
    uint64_t timeout_ms;      /* likewise; 0 is never */
    struct rpc_status status; /* what a client received, or a server will send */
    struct byte_queue inbox, outbox;
    size_t credited; /* the bytes at the inbox's front that no longer hold the sender back */
    bool stirred, began_sending, sent_all, received_all;
    bool drained; /* the outbox has become empty; the owner resets this */
    bool closed;  /* nothing more comes or goes */
};

struct rpc_wire {
    int fd;
    nghttp2_session *session; /* NULL once the connection is lost */
    bool is_server;
    struct byte_queue unwritten;
    LIST_HEAD(, rpc_exchange) exchanges;
    TAILQ_HEAD(, rpc_exchange) stirred;
    size_t stirred_count;
    /* If set, told that something is stirred or has to be written. It may only take note. */
    void (*wake)(struct rpc_wire *wire);
};

/* Takes over the socket `fd`. */
void rpc_wire_open(struct rpc_wire *wire, int fd, bool is_server);

/* Closes every exchange, but not yet the socket, which its owner may be watching. */
void rpc_wire_lose(struct rpc_wire *wire);

/* Once no exchange is left. */
void rpc_wire_close(struct rpc_wire *wire);

/* Neither waits. The owner watches `fd` for input, and for output while something is `unwritten`. */
bool rpc_wire_read(struct rpc_wire *wire); /* returns whether more may be waiting */
void rpc_wire_write(struct rpc_wire *wire);

/* Returns NULL if no exchange is stirred. */
struct rpc_exchange *rpc_wire_take_stirred(struct rpc_wire *wire);

never_null struct rpc_exchange *rpc_exchange_new(struct rpc_wire *wire);

/* Resets its stream if that is still open. */
void rpc_exchange_free(struct rpc_exchange *exchange);

void rpc_exchange_stir(struct rpc_exchange *exchange);
void rpc_exchange_mark_closed(struct rpc_exchange *exchange);

struct rpc_header {
    const char *key, *value;
};

/* Begins a client's call, with `extra` unless its key is NULL. The server is told the timeout, unless that is
 * 0. */
never_null struct rpc_exchange *rpc_exchange_call(struct rpc_wire *wire,
                                                  const ProtobufCServiceDescriptor *service,
                                                  const char *method, struct rpc_header extra,
                                                  uint64_t timeout_ms);

/* Queues a copy. NULL ends the messages, and a server's are followed by its `status`. Whatever comes after
 * that, or after the exchange has closed, is dropped. */
void rpc_exchange_send(struct rpc_exchange *exchange, const void *message);

/* Returns 1 with a message to free, or 0 if none is whole yet. Not taking is what holds the sender back. */
int rpc_exchange_take(struct rpc_exchange *exchange, const ProtobufCMessageDescriptor *type, void **message,
                      struct err *e);
