/* zoned's connections: accepting, reading, and knowing when to wait for what. */
#include <sys/epoll.h>
#include <sys/socket.h>

#include "daemon/warden/launch.h"
#include "daemon/warden/warden.h"
#include "lib/log.h"
#include "lib/message.h"

enum { CONNECTIONS_MAX = 2 * IDM_CALLS_MAX, REQUESTS_PER_TURN = 8 };

/* The memory goes in connections_settle, since this turn's events may still refer to it. */
void connection_close(struct connection *c)
{
    struct warden *w = c->warden;
    if (c->stream)
        idm_reset(pointer_take(c->stream));
    if (w->control == c) {
        w->control = NULL;
        containers_orphan_holds(w);
    }
    c->state = PEER_CLOSED;
    epoll_ctl(w->epoll, EPOLL_CTL_DEL, c->socket.fd, NULL);
    framed_close(&c->socket);
}

/* If zoned has closed, what it sent before is still read; the end of that closes the connection. */
void connection_send(struct connection *c, const Hedge__Warden__FromWarden *message)
{
    struct err e;
    if (c->state != PEER_CLOSED && framed_send(&c->socket, &message->base, &e) < 0 && e.code != EPIPE)
        connection_close(c);
}

static bool wants_input(const struct connection *c)
{
    if (c->state == PEER_CALL)
        return idm_can_send(c->stream);
    if (c->state == PEER_CONTROL)
        return framed_backlog(&c->socket) < WARDEN_ANSWER_MAX;
    return c->state != PEER_CLOSED;
}

static int take_request(struct connection *c, const Hedge__Warden__ToWarden *request, struct err *e)
{
    bool is_call = request->kind_case == HEDGE__WARDEN__TO_WARDEN__KIND_CALL;
    if (c->state == PEER_ENDING || c->state == PEER_ENDED)
        return 0;
    if (is_call && c->state != PEER_CONTROL) {
        warden_note_bulk(c->warden);
        return call_take(c, request->call, e);
    }
    if (c->state == PEER_CALL)
        return err_set(e, EPROTO, "a control message in a call");
    return control_take(c, request, e);
}

/* A new warden must know all the holds before it rotates any log. */
static int requests_per_turn(const struct connection *c)
{
    return c->state == PEER_CONTROL ? IDM_CONTAINERS_MAX + 1 : REQUESTS_PER_TURN;
}

static void read_requests(struct connection *c)
{
    for (int i = 0; i < requests_per_turn(c) && wants_input(c); i++) {
        struct err e;
        scoped_message ProtobufCMessage *request = NULL;
        int found = framed_receive(&c->socket, &hedge__warden__to_warden__descriptor, &request, &e);
        if (found == 0)
            return;
        if (found > 0 && take_request(c, (const Hedge__Warden__ToWarden *)request, &e) == 0)
            continue;
        if (e.code == EMSGSIZE && c->state == PEER_NEW)
            call_fail(c, e.text);
        if (e.code != ECONNRESET)
            log_warning("zone %s: a connection was dropped: %s", c->warden->config.zone, e.text);
        connection_close(c);
    }
}

static void ready(void *owner, uint32_t events)
{
    struct connection *c = owner;
    struct err e;
    if (c->state == PEER_CLOSED)
        return;
    if ((events & EPOLLOUT) && framed_flush(&c->socket, &e) < 0 && e.code != EPIPE) {
        connection_close(c);
        return;
    }
    if (c->stream && !framed_backlog(&c->socket))
        idm_retry(c->stream);
    if ((events & (EPOLLHUP | EPOLLERR)) && !wants_input(c))
        connection_close(c);
    else if (events & ~(uint32_t)EPOLLOUT)
        read_requests(c);
}

void connections_accept(void *warden, uint32_t events)
{
    (void)events;
    struct warden *w = warden;
    scoped_fd int fd = accept4(w->listener.fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (fd < 0 || w->connection_count >= CONNECTIONS_MAX)
        return;
    struct connection *c = xcalloc(1, sizeof *c);
    c->warden = w;
    c->watch = (struct watch){.fd = fd, .events = EPOLLIN, .ready = ready, .owner = c};
    c->socket = framed_make(fd_take(&fd), WARDEN_REQUEST_MAX);
    LIST_INSERT_HEAD(&w->connections, c, next);
    w->connection_count++;
    struct err e;
    if (warden_watch(w, &c->watch, &e) < 0)
        connection_close(c);
    else
        read_requests(c);
}

static void settle(struct connection *c)
{
    /* Only our half: were the other closed too, zoned might fail to send before it has read the answer. */
    if (c->state == PEER_ENDING && !framed_backlog(&c->socket)) {
        shutdown(c->socket.fd, SHUT_WR);
        c->state = PEER_ENDED;
    }
    uint32_t events = (wants_input(c) ? EPOLLIN : 0) | (framed_backlog(&c->socket) ? EPOLLOUT : 0);
    if (events == c->watch.events)
        return;
    c->watch.events = events;
    epoll_ctl(c->warden->epoll, EPOLL_CTL_MOD, c->watch.fd,
              &(struct epoll_event){.events = events, .data.ptr = &c->watch});
}

void connections_settle(struct warden *w)
{
    for (struct connection *c = LIST_FIRST(&w->connections), *next; c; c = next) {
        next = LIST_NEXT(c, next);
        if (c->state != PEER_CLOSED) {
            settle(c);
            continue;
        }
        LIST_REMOVE(c, next);
        w->connection_count--;
        free(c);
    }
}
