/* A gRPC client on the event loop, for protobuf-c services on a unix socket. Every callback runs on the loop,
 * and never from inside one of these functions. A failure has the server's text and the errno value that its
 * status stands for; a server that cannot be reached, or has gone, is EHOSTDOWN. */
#pragma once

#include <protobuf-c/protobuf-c.h>
#include <systemd/sd-event.h>

#include "lib/base.h"

struct rpc_peer;
struct rpc_request;

/* Connects when a call needs it, also after the server has restarted. `name` is for error texts. */
never_null struct rpc_peer *rpc_peer_new(sd_event *loop, const char *name, const char *path);

/* Sent with every later call, in place of an earlier header. The texts must last. */
void rpc_peer_set_header(struct rpc_peer *peer, const char *key, const char *value);

struct rpc_target {
    struct rpc_peer *peer;
    const ProtobufCServiceDescriptor *service;
    const char *method;
    uint64_t timeout_ms; /* for the whole call, which then fails with ETIMEDOUT; 0 is never */
};

/* Exactly one of `answer` and `failure` is NULL. The answer is freed on return, and may be changed. */
typedef void rpc_answered(void *owner, void *answer, const struct err *failure);

/* A call with one request. Of a stream of answers, the last counts. Unless `handle` is NULL, it holds the
 * request for rpc_cancel, and is NULL again by the time `answered` runs. */
void rpc_ask(struct rpc_request **handle, struct rpc_target target, const void *request,
             rpc_answered *answered, void *owner);

/* Each may cancel the request. */
struct rpc_listener {
    void (*received)(void *owner, const void *message);
    void (*ended)(void *owner, const struct err *failure); /* NULL if it ended well */
    void (*drained)(void *owner);                          /* the backlog has reached 0; may be NULL */
};

/* A call that streams. With `more`, further messages may follow `first`. `handle` is as for rpc_ask. */
void rpc_open(struct rpc_request **handle, struct rpc_target target, const void *first, bool more,
              const struct rpc_listener *listener, void *owner);

/* Queues a copy; NULL ends the messages. A sender with much to say waits for `drained`. */
void rpc_request_send(struct rpc_request *request, const void *message);
size_t rpc_request_backlog(const struct rpc_request *request);

/* A paused request receives no message, which holds the server back. */
void rpc_request_pause(struct rpc_request *request, bool paused);

/* No callback follows. Does nothing if the handle is NULL. */
void rpc_cancel(struct rpc_request **handle);
