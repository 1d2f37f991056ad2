/* A connection to or from a port on the zone's loopback. It buffers nothing: the socket is read only while
 * the stream has credit, and a message is not consumed until the socket has taken all of it. */
#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include "zone-init/call.h"
#include "zone-init/listeners.h"
#include "zone-init/loop.h"

struct dial {
    int reader, writer; /* the one socket twice, so that the loop keeps a note for each direction */
    bool connected, output_ended, input_ended;
    int ipv4_refusal; /* an errno value, once it is IPv6's turn */
    int breakage;     /* an errno value; what the server had sent before is still passed on */
    size_t written;   /* of the message that is put off */
};

/* Returns an errno value, or 0 if it is under way. */
static int begin_connecting(struct dial *dial, uint16_t port)
{
    struct sockaddr_in ipv4 = {
        .sin_family = AF_INET, .sin_port = htons(port), .sin_addr = {htonl(INADDR_LOOPBACK)}};
    struct sockaddr_in6 ipv6 = {
        .sin6_family = AF_INET6, .sin6_port = htons(port), .sin6_addr = in6addr_loopback};
    struct sockaddr *address = dial->ipv4_refusal ? (struct sockaddr *)&ipv6 : (struct sockaddr *)&ipv4;
    dial->writer = socket(address->sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (dial->writer < 0 || setsockopt(dial->writer, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int)) < 0 ||
        (connect(dial->writer, address, dial->ipv4_refusal ? sizeof ipv6 : sizeof ipv4) < 0 &&
         errno != EINPROGRESS))
        return errno;
    struct err e;
    return loop_watch(dial->writer, EPOLLOUT, &e) < 0 ? e.code : 0;
}

/* Returns an errno value, or 0 if it is under way or made. */
static int check_connecting(struct dial *dial)
{
    if (!loop_ready(dial->writer))
        return 0;
    int cause = 0;
    if (getsockopt(dial->writer, SOL_SOCKET, SO_ERROR, &cause, &(socklen_t){sizeof cause}) < 0)
        return errno;
    /* These two come only after the server has accepted. */
    if (cause == ECONNRESET || cause == EPIPE)
        dial->breakage = cause;
    else if (cause)
        return cause;
    dial->connected = true;
    return 0;
}

static int advance_connecting(struct call *call, struct err *e)
{
    struct dial *dial = call->dial;
    uint32_t port = call->request->dial->port;
    if (port == 0 || port > UINT16_MAX)
        return err_set(e, EINVAL, "a port is from 1 to %d, not %u", UINT16_MAX, port);
    int cause = dial->writer < 0 ? begin_connecting(dial, (uint16_t)port) : check_connecting(dial);
    if (cause && dial->ipv4_refusal)
        return err_code(e, dial->ipv4_refusal, "connect to port %u on the zone's 127.0.0.1 or ::1", port);
    if (cause) {
        dial->ipv4_refusal = cause;
        loop_close(&dial->writer);
        loop_again();
    }
    return 0;
}

static int advance_accepting(struct dial *dial, uint32_t listener, struct err *e)
{
    if (listeners_accept(listener, &dial->writer, e) < 0)
        return -1;
    dial->connected = dial->writer >= 0;
    return dial->connected ? loop_watch(dial->writer, EPOLLOUT, e) : 0;
}

static int advance_opening(struct call *call, struct err *e)
{
    struct dial *dial = call->dial;
    uint32_t listener = call->request->dial->listener;
    if ((listener ? advance_accepting(dial, listener, e) : advance_connecting(call, e)) < 0)
        return -1;
    if (!dial->connected)
        return 0;
    if ((dial->reader = fcntl(dial->writer, F_DUPFD_CLOEXEC, 0)) < 0)
        return err_sys(e, "take up the connection");
    call_send(call, from_zone(CONNECTED, .connected = &empty_message));
    return loop_watch(dial->reader, EPOLLIN, e);
}

static void relay_output(struct call *call)
{
    static uint8_t buffer[IDM_OUTPUT_MAX];
    struct dial *dial = call->dial;
    while (!dial->output_ended && loop_ready(dial->reader) && idm_can_send(call->stream)) {
        ssize_t count = read(dial->reader, buffer, sizeof buffer);
        if (count > 0) {
            call_send(call, from_zone(OUTPUT, .output = {(size_t)count, buffer}));
        } else if (count < 0 && errno == EAGAIN) {
            loop_clear(dial->reader);
        } else {
            dial->output_ended = true;
            if (count < 0)
                dial->breakage = errno;
            if (!dial->breakage)
                call_send(call, from_zone(OUTPUT_END, .output_end = &empty_message));
        }
    }
}

static int advance(struct call *call, struct err *e)
{
    struct dial *dial = call->dial;
    if (!dial->connected && advance_opening(call, e) < 0)
        return -1;
    if (!dial->connected)
        return 0;
    relay_output(call);
    /* A client that has closed for good would hold one of the zone's few lines to a server that hangs. */
    if (call->request->dial->listener && dial->output_ended && !dial->input_ended && !dial->breakage)
        getsockopt(dial->reader, SOL_SOCKET, SO_ERROR, &dial->breakage, &(socklen_t){sizeof dial->breakage});
    if (dial->output_ended && dial->breakage)
        return err_code(e, dial->breakage, "the connection to port %u broke", call->request->dial->port);
    if (dial->output_ended && dial->input_ended) {
        call_succeed(call);
    } else if (call->put_off && loop_ready(dial->writer)) {
        call->put_off = false;
        idm_retry(call->stream);
    }
    return 0;
}

void dial_call_advance(struct call *call)
{
    if (!call->dial) {
        call->dial = xcalloc(1, sizeof *call->dial);
        call->dial->reader = call->dial->writer = -1;
    }
    struct err e;
    if (call->stream && advance(call, &e) < 0)
        call_fail(call, &e);
    if (call->stream)
        return;
    /* The client of an endpoint must not take a refusal or a cut for the server's end. */
    if (call->request->dial->listener && !call->dial->input_ended)
        setsockopt(call->dial->writer, SOL_SOCKET, SO_LINGER, &(struct linger){.l_onoff = 1},
                   sizeof(struct linger));
    loop_close(&call->dial->reader);
    loop_close(&call->dial->writer);
    free(pointer_take(call->dial));
}

/* Returns false if the socket is full. */
static bool write_input(struct dial *dial, const ProtobufCBinaryData *input)
{
    while (dial->written < input->len && !dial->breakage) {
        ssize_t count =
            send(dial->writer, input->data + dial->written, input->len - dial->written, MSG_NOSIGNAL);
        if (count >= 0) {
            dial->written += (size_t)count;
        } else if (errno == EAGAIN) {
            loop_clear(dial->writer);
            return false;
        } else {
            dial->breakage = errno;
            loop_again();
        }
    }
    dial->written = 0;
    return true;
}

static void end_input(struct dial *dial)
{
    dial->input_ended = true;
    if (shutdown(dial->writer, SHUT_WR) < 0 && !dial->breakage)
        dial->breakage = errno == ENOTCONN ? ECONNRESET : errno;
    loop_again();
}

enum idm_verdict dial_call_receive(struct call *call, const ToZone *message)
{
    struct dial *dial = call->dial;
    call->put_off = !dial || !dial->connected;
    if (call->put_off)
        return IDM_LATER;
    if (message->kind_case == TO_ZONE(INPUT) && !dial->input_ended)
        call->put_off = !write_input(dial, &message->input);
    else if (message->kind_case == TO_ZONE(INPUT_END) && !dial->input_ended)
        end_input(dial);
    return call->put_off ? IDM_LATER : IDM_CONSUMED;
}
