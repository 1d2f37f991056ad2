/* Port-forward: each TCP connection is a pair of streams, for its data and its failure, joined to a Dial. */
#include <endian.h>

#include "cri/stream/session.h"
#include "lib/log.h"
#include "lib/text.h"

enum { CONNECTIONS_MAX = 256 };

enum role { DATA, FAILURE, ROLE_COUNT };

struct forward {
    struct forwarding *forwarding;
    LIST_ENTRY(forward) others;
    char request_id[sizeof((struct stream_headers *)NULL)->request_id];
    struct {
        bool known, ended; /* by us */
        uint32_t number;
    } streams[ROLE_COUNT];
    uint32_t port;
    struct relay *relay; /* NULL until both streams are known */
    bool connected;
};

struct forwarding {
    struct session *session;
    LIST_HEAD(, forward) all;
    size_t count;
};

static struct forward *forward_new(struct forwarding *forwarding)
{
    struct forward *forward = xcalloc(1, sizeof *forward);
    forward->forwarding = forwarding;
    LIST_INSERT_HEAD(&forwarding->all, forward, others);
    forwarding->count++;
    return forward;
}

static void forward_free(struct forward *forward)
{
    if (forward->relay)
        relay_end_input(forward->relay);
    relay_release(&forward->relay);
    LIST_REMOVE(forward, others);
    forward->forwarding->count--;
    free(forward);
}

static void end_stream(struct forward *forward, enum role role)
{
    struct mux *mux = forward->forwarding->session->mux;
    if (mux->end && forward->streams[role].known && !forward->streams[role].ended)
        mux->end(mux, forward->streams[role].number);
    forward->streams[role].ended = true;
}

static void finish(struct forward *forward, const char *failure)
{
    struct forwarding *forwarding = forward->forwarding;
    struct mux *mux = forwarding->session->mux;
    if (failure && forward->streams[FAILURE].known)
        mux->send(mux, forward->streams[FAILURE].number, failure, strlen(failure));
    end_stream(forward, DATA);
    end_stream(forward, FAILURE);
    forward_free(forward);
    if (mux->end_all && !forwarding->count)
        mux->end_all(mux);
}

static void on_output(void *owner, const Hedge__V1__Output *output)
{
    struct forward *forward = owner;
    struct mux *mux = forward->forwarding->session->mux;
    forward->connected = true;
    if (output->kind_case == OUTPUT(OUTPUT) && !forward->streams[DATA].ended)
        mux->send(mux, forward->streams[DATA].number, output->output.data, output->output.len);
    else if (output->kind_case == OUTPUT(OUTPUT_END) && mux->end)
        end_stream(forward, DATA);
    else if (output->kind_case == OUTPUT(OUTPUT_END))
        finish(forward, NULL); /* a WebSocket cannot be half closed */
}

/* At any failure kubectl drops all its connections, which one server's reset should not cause. */
static void on_call_ended(void *owner, const struct err *failure)
{
    struct forward *forward = owner;
    const struct session *session = forward->forwarding->session;
    bool tell = !forward->connected || session->protocol->carrier == OVER_WEBSOCKET;
    if (failure && !tell)
        log_info("a connection to port %u of %s broke: %s", forward->port, session->ticket->target,
                 failure->text);
    finish(forward, failure && tell ? failure->text : NULL);
}

static void dial(struct forward *forward)
{
    static const struct relay_observer observer = {on_output, on_call_ended};
    struct session *session = forward->forwarding->session;
    Hedge__V1__DialRequest request = HEDGE__V1__DIAL_REQUEST__INIT;
    request.zone = session->ticket->target;
    request.port = forward->port;
    forward->relay =
        relay_open(&session->relays, "Dial", input_of(DIAL, .dial = &request), &observer, forward);
}

/* The pair that a new stream belongs to, or NULL if it can have none. */
static struct forward *pair_for(struct forwarding *forwarding, const char *request_id, enum role role)
{
    struct forward *forward = NULL;
    LIST_FOREACH (forward, &forwarding->all, others)
        if (text_equal(forward->request_id, request_id))
            return forward->streams[role].known ? NULL : forward;
    if (forwarding->count >= CONNECTIONS_MAX) {
        log_warning("a port-forward to %s is at its limit of %d connections",
                    forwarding->session->ticket->target, CONNECTIONS_MAX);
        return NULL;
    }
    forward = forward_new(forwarding);
    memcpy(forward->request_id, request_id, sizeof forward->request_id);
    return forward;
}

static void on_opened(void *owner, uint32_t stream, const struct stream_headers *headers)
{
    struct forwarding *forwarding = owner;
    struct mux *mux = forwarding->session->mux;
    enum role role = text_equal(headers->type, "data") ? DATA : FAILURE;
    bool understood = *headers->request_id && (role == DATA || text_equal(headers->type, "error"));
    struct forward *forward = understood ? pair_for(forwarding, headers->request_id, role) : NULL;
    if (!forward) {
        mux->refuse(mux, stream);
        return;
    }
    mux->accept(mux, stream);
    forward->streams[role].known = true;
    forward->streams[role].number = stream;
    if (!forward->streams[DATA].known || !forward->streams[FAILURE].known)
        return;
    char *end = NULL;
    unsigned long port = strtoul(headers->port, &end, 10);
    forward->port = (uint32_t)port;
    if (*end || port < 1 || port > UINT16_MAX)
        finish(forward, "the header `port` is not a number from 1 to 65535");
    else
        dial(forward);
}

static struct forward *find(struct forwarding *forwarding, enum role role, uint32_t stream)
{
    struct forward *forward = NULL;
    LIST_FOREACH (forward, &forwarding->all, others)
        if (forward->streams[role].known && forward->streams[role].number == stream)
            break;
    return forward;
}

static void on_received(void *owner, uint32_t stream, const uint8_t *data, size_t size)
{
    struct forward *forward = find(owner, DATA, stream);
    if (forward && forward->relay)
        relay_send(forward->relay, data, size);
    else if (forward)
        finish(forward, NULL);
}

static void on_ended(void *owner, uint32_t stream, bool reset)
{
    enum role role = find(owner, DATA, stream) ? DATA : FAILURE;
    struct forward *forward = find(owner, role, stream);
    if (!forward || (role == FAILURE && !reset))
        return;
    forward->streams[role].ended |= reset;
    if (reset || !forward->relay)
        finish(forward, NULL);
    else
        relay_end_input(forward->relay);
}

static void on_closed(void *owner)
{
    struct forwarding *forwarding = owner;
    while (!LIST_EMPTY(&forwarding->all))
        forward_free(LIST_FIRST(&forwarding->all));
    free(forwarding);
}

void port_forward_start(struct session *session)
{
    static const struct session_job job = {{on_opened, on_received, on_ended}, on_closed};
    struct forwarding *forwarding = xcalloc(1, sizeof *forwarding);
    forwarding->session = session;
    session_employ(session, &job, forwarding);
    if (session->protocol->carrier != OVER_WEBSOCKET)
        return;

    /* One connection for each port of the request, whose channels start with the port. */
    const Runtime__V1__PortForwardRequest *request = session->ticket->port_forward;
    for (size_t i = 0; i < request->n_port; i++) {
        struct forward *forward = forward_new(forwarding);
        forward->port = (uint32_t)request->port[i];
        uint16_t port = htole16(forward->port);
        for (enum role role = DATA; role < ROLE_COUNT; role++) {
            forward->streams[role].known = true;
            forward->streams[role].number = ROLE_COUNT * i + role;
            session->mux->send(session->mux, forward->streams[role].number, &port, sizeof port);
        }
        dial(forward);
    }
}
