#include "lib/rpc-server.h"

#include <stdarg.h>
#include <stdio.h>
#include <sys/stat.h>

#include "lib/log.h"
#include "lib/message.h"
#include "lib/rpc-link.h"
#include "lib/socket.h"
#include "lib/tally.h"
#include "lib/text.h"
#include "lib/timer.h"
#include "lib/units.h"

enum { CONGESTION_BYTES = 256 * 1024, SERVICES_MAX = 4 };

struct service {
    const ProtobufCServiceDescriptor *descriptor;
    const struct rpc_method *methods;
    void *state;
};

struct rpc_server {
    sd_event *loop;
    struct service services[SERVICES_MAX];
    size_t service_count;
    char *path;
    gid_t group;
};

struct rpc_call {
    struct rpc_exchange *exchange;
    const struct service *service;
    const struct rpc_method *method;
    const ProtobufCMessageDescriptor *input_type;
    const struct rpc_observer *observer;
    void *owner;
    struct timer *deadline;
    uint64_t began_at;
    bool wants_message, handled, told_cancelled, finished;
};

static bool route(struct rpc_call *call, const struct rpc_server *server, const char *path)
{
    for (size_t i = 0; i < server->service_count; i++) {
        const struct service *service = &server->services[i];
        const char *rest = path[0] == '/' ? text_after(path + 1, service->descriptor->name) : NULL;
        for (const struct rpc_method *method = service->methods; rest && method->name; method++)
            if (rest[0] == '/' && text_equal(rest + 1, method->name)) {
                call->service = service;
                call->method = method;
                call->input_type =
                    protobuf_c_service_descriptor_get_method_by_name(service->descriptor, method->name)
                        ->input;
                return true;
            }
    }
    return false;
}

static struct rpc_call *call_new(struct rpc_exchange *exchange, const struct rpc_server *server)
{
    struct rpc_call *call = exchange->owner = xcalloc(1, sizeof *call);
    *call = (struct rpc_call){.exchange = exchange, .began_at = monotonic_ns(), .wants_message = true};
    if (!route(call, server, exchange->path ?: ""))
        rpc_refuse(call, ENOSYS, "this version of the server has no such call");
    return call;
}

/* Only the first outcome reaches the client. */
static void conclude(struct rpc_exchange *exchange, const struct err *failure)
{
    if (exchange->sent_all || exchange->closed)
        return;
    exchange->status = rpc_status_from(failure);
    rpc_exchange_send(exchange, NULL);
}

/* Returns false if there is nothing to pass on. */
static bool pass_message(struct rpc_call *call)
{
    struct err e;
    scoped_message void *message = NULL;
    int taken = rpc_exchange_take(call->exchange, call->input_type, &message, &e);
    if (taken == 0 && !call->exchange->received_all)
        return false;
    call->wants_message = false;
    if (taken == 0 && !call->handled)
        taken = err_set(&e, EINVAL, "the request is missing");
    if (taken < 0) {
        conclude(call->exchange, &e);
    } else if (!call->handled) {
        call->handled = true;
        call->method->handle(call, message, call->service->state);
    } else if (call->observer && call->observer->received) {
        call->observer->received(call->owner, message);
    }
    return taken > 0;
}

static void on_deadline(void *exchange)
{
    conclude(exchange, &(struct err){ETIMEDOUT, "the call did not end in time"});
    rpc_exchange_stir(exchange);
}

static void advance(struct rpc_exchange *exchange, void *owner)
{
    const struct rpc_server *server = owner;
    struct rpc_call *call = exchange->owner ?: call_new(exchange, server);
    /* A client that has gone has not finished sending: it is only reported as cancelled. */
    while (call->wants_message && !rpc_is_cancelled(call) && pass_message(call))
        continue;
    if (!rpc_is_cancelled(call) && exchange->drained) {
        exchange->drained = false;
        if (call->observer && call->observer->drained)
            call->observer->drained(call->owner);
    }
    if (rpc_is_cancelled(call) && !call->finished && !call->told_cancelled) {
        call->told_cancelled = true;
        if (call->observer && call->observer->cancelled)
            call->observer->cancelled(call->owner);
    }
    /* Only now, since most calls are over by now and setting a timer costs a system call. */
    if (!rpc_is_cancelled(call) && exchange->timeout_ms && !call->deadline)
        timer_set(&call->deadline, server->loop, exchange->timeout_ms, on_deadline, exchange);
    if (exchange->closed && (call->finished || !call->handled)) {
        timer_cancel(&call->deadline);
        rpc_exchange_free(exchange);
        free(call);
    }
}

struct rpc_server *rpc_server_new(sd_event *loop)
{
    return xmemdup(&(struct rpc_server){.loop = loop, .group = RPC_NO_GROUP}, sizeof(struct rpc_server));
}

void rpc_server_add(struct rpc_server *server, const ProtobufCServiceDescriptor *descriptor,
                    const struct rpc_method *methods, void *service)
{
    if (server->service_count == SERVICES_MAX)
        abort();
    server->services[server->service_count++] = (struct service){descriptor, methods, service};
}

static bool is_member(int fd, const struct ucred *peer, gid_t group)
{
    if (group == RPC_NO_GROUP)
        return false;
    socklen_t size = 0;
    getsockopt(fd, SOL_SOCKET, SO_PEERGROUPS, NULL, &size); /* it fails, and tells the size */
    scoped_free gid_t *groups = xcalloc(1, size + sizeof(gid_t));
    if (getsockopt(fd, SOL_SOCKET, SO_PEERGROUPS, groups, &size) < 0)
        return false;
    for (size_t i = 0; i < size / sizeof(gid_t); i++)
        if (groups[i] == group)
            return true;
    return peer->gid == group;
}

static int on_connection(sd_event_source *source, int listener, uint32_t events, void *userdata)
{
    (void)source, (void)events;
    struct rpc_server *server = userdata;
    scoped_fd int fd = accept4(listener, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
    struct ucred peer;
    socklen_t size = sizeof peer;
    if (fd < 0 || getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &size) < 0)
        return 0;
    struct err e;
    if (peer.uid != geteuid() && !is_member(fd, &peer, server->group))
        log_warning("refused a connection from user %u", peer.uid);
    else if (!rpc_link_open(server->loop, fd_take(&fd), true, advance, server, &e))
        log_error("%s", e.text);
    return 0;
}

int rpc_server_listen(struct rpc_server *server, const char *path, struct err *e)
{
    server->path = xstrdup(path);
    scoped_fd int listener = socket_listen(path, e);
    if (listener < 0)
        return -1;
    int result = sd_event_add_io(server->loop, NULL, listener, EPOLLIN, on_connection, server);
    if (result < 0)
        return err_code(e, -result, "watch %s", path);
    fd_take(&listener);
    return 0;
}

int rpc_server_admit(struct rpc_server *server, gid_t group, struct err *e)
{
    const char *path = server->path;
    if (group == server->group)
        return 0;
    if (chown(path, (uid_t)-1, group) < 0 || chmod(path, group == RPC_NO_GROUP ? 0600 : 0660) < 0)
        return err_sys(e, "set who may use %s", path);
    server->group = group;
    return 0;
}

const ProtobufCServiceDescriptor *rpc_call_service(const struct rpc_call *call)
{
    return call->service->descriptor;
}

const char *rpc_call_method(const struct rpc_call *call)
{
    return call->method->name;
}

bool rpc_is_cancelled(const struct rpc_call *call)
{
    return call->exchange->closed || call->exchange->sent_all;
}

void rpc_observe(struct rpc_call *call, const struct rpc_observer *observer, void *owner)
{
    call->observer = observer;
    call->owner = owner;
}

void rpc_receive(struct rpc_call *call)
{
    call->wants_message = true;
    if (call->exchange->inbox.size || call->exchange->received_all)
        rpc_exchange_stir(call->exchange);
}

void rpc_send(struct rpc_call *call, const void *message)
{
    rpc_exchange_send(call->exchange, message);
}

size_t rpc_backlog(const struct rpc_call *call)
{
    return call->exchange->outbox.size;
}

bool rpc_is_congested(const struct rpc_call *call)
{
    return rpc_backlog(call) >= CONGESTION_BYTES;
}

void rpc_finish(struct rpc_call *call, const struct err *failure)
{
    static const struct err cancelled = {.code = ECANCELED};
    if (call->method)
        tally_add(call->service->descriptor->short_name, call->method->name,
                  rpc_status_name(rpc_is_cancelled(call) ? &cancelled : failure),
                  monotonic_ns() - call->began_at);
    call->finished = true;
    conclude(call->exchange, failure);
    if (call->exchange->closed)
        rpc_exchange_stir(call->exchange);
}

void rpc_refuse(struct rpc_call *call, int code, const char *format, ...)
{
    struct err e = {.code = code};
    va_list args;
    va_start(args, format);
    vsnprintf(e.text, sizeof e.text, format, args);
    va_end(args);
    rpc_finish(call, &e);
}

void rpc_reply(struct rpc_call *call, const void *message)
{
    rpc_send(call, message);
    rpc_finish(call, NULL);
}

void rpc_reply_empty(struct rpc_call *call)
{
    static const ProtobufCMessageDescriptor no_fields = {.magic = PROTOBUF_C__MESSAGE_DESCRIPTOR_MAGIC};
    rpc_reply(call, &(ProtobufCMessage)PROTOBUF_C_MESSAGE_INIT(&no_fields));
}
