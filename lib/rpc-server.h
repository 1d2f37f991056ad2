/* A gRPC server for protobuf-c services, on a unix socket. Every callback runs on the event loop, and
 * never from inside one of these functions. */
#pragma once

#include <protobuf-c/protobuf-c.h>
#include <systemd/sd-event.h>

#include "lib/base.h"

struct rpc_server;
struct rpc_call;

/* `handle` gets a call with its first message, which is freed when it returns. From then on it owns the
 * call, and must end it exactly once, now or later, with rpc_finish or rpc_reply. */
struct rpc_method {
    const char *name;
    void (*handle)(struct rpc_call *call, const void *request, void *service);
};

/* Any of these may be NULL. None is called after the call was ended. */
struct rpc_observer {
    void (*received)(void *owner, const void *message); /* after rpc_receive; NULL when the client is done */
    void (*drained)(void *owner);                       /* the backlog has reached 0 */
    void (*cancelled)(void *owner);                     /* the client has gone; what is sent is dropped */
};

never_null struct rpc_server *rpc_server_new(sd_event *loop);

/* `methods` ends with a NULL name. */
void rpc_server_add(struct rpc_server *server, const ProtobufCServiceDescriptor *descriptor,
                    const struct rpc_method *methods, void *service);

/* Only the server's own user may connect. */
int rpc_server_listen(struct rpc_server *server, const char *path, struct err *e);

/* And from now on that group's members. Connections that are open stay so. */
#define RPC_NO_GROUP ((gid_t)-1)
int rpc_server_admit(struct rpc_server *server, gid_t group, struct err *e);

const ProtobufCServiceDescriptor *rpc_call_service(const struct rpc_call *call);
const char *rpc_call_method(const struct rpc_call *call);

bool rpc_is_cancelled(const struct rpc_call *call);

void rpc_observe(struct rpc_call *call, const struct rpc_observer *observer, void *owner);

/* Asks for one more message. Not asking is what holds a client back. */
void rpc_receive(struct rpc_call *call);

/* Queues a copy. A sender with much to say waits for `drained` while rpc_is_congested. */
void rpc_send(struct rpc_call *call, const void *message);
size_t rpc_backlog(const struct rpc_call *call);
bool rpc_is_congested(const struct rpc_call *call);

/* Ends the call after what is queued: with `failure`, or well if that is NULL. */
void rpc_finish(struct rpc_call *call, const struct err *failure);
printf_like(3) void rpc_refuse(struct rpc_call *call, int code, const char *format, ...);
void rpc_reply(struct rpc_call *call, const void *message);
void rpc_reply_empty(struct rpc_call *call); /* with a message of any type, all of whose fields are unset */
