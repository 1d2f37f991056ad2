#include "lib/rpc-link.h"

#include "lib/timer.h"

/* One for what was read, and one for what writing the answers has ended. */
enum { ROUNDS_PER_TURN = 2 };

static void on_turn_due(void *link);

static void on_wake(struct rpc_wire *wire)
{
    struct rpc_link *link = (struct rpc_link *)wire;
    if (!link->in_turn && !link->next_turn)
        timer_set(&link->next_turn, link->loop, 0, on_turn_due, link);
}

void rpc_link_retire(struct rpc_link *link)
{
    if (link->home)
        *pointer_take(link->home) = NULL;
    link->retired = true;
    on_wake(&link->wire);
}

static void take_turn(struct rpc_link *link, bool is_readable)
{
    struct rpc_wire *wire = &link->wire;
    timer_cancel(&link->next_turn);
    link->in_turn = true;
    if (is_readable)
        rpc_wire_read(wire);
    for (int round = 0; round < ROUNDS_PER_TURN; round++) {
        for (size_t left = wire->stirred_count; left > 0 && wire->stirred_count > 0; left--)
            link->advance(rpc_wire_take_stirred(wire), link->owner);
        rpc_wire_write(wire);
    }
    if (!wire->session)
        rpc_link_retire(link);
    link->in_turn = false;

    bool is_done = link->retired && LIST_EMPTY(&wire->exchanges);
    if (is_done || !wire->session) {
        link->socket = sd_event_source_disable_unref(link->socket);
        fd_close(&wire->fd);
    } else {
        sd_event_source_set_io_events(link->socket, EPOLLIN | (wire->unwritten.size ? EPOLLOUT : 0));
    }
    if (is_done) {
        rpc_wire_close(wire);
        free(link);
    } else if (wire->stirred_count > 0) {
        on_wake(wire);
    }
}

static void on_turn_due(void *link)
{
    take_turn(link, false);
}

static int on_socket(sd_event_source *source, int fd, uint32_t events, void *link)
{
    (void)source, (void)fd;
    take_turn(link, events != EPOLLOUT);
    return 0;
}

struct rpc_link *rpc_link_open(sd_event *loop, int fd, bool is_server,
                               void (*advance)(struct rpc_exchange *stirred, void *owner), void *owner,
                               struct err *e)
{
    scoped_free struct rpc_link *link = xcalloc(1, sizeof *link);
    *link = (struct rpc_link){.loop = loop, .advance = advance, .owner = owner};
    int result = sd_event_add_io(loop, &link->socket, fd, EPOLLIN, on_socket, link);
    if (result < 0) {
        err_record_errno(e, -result, "watch a connection");
        close(fd);
        return NULL;
    }
    rpc_wire_open(&link->wire, fd, is_server);
    link->wire.wake = on_wake;
    /* Each end begins with its settings, and a client may wait for the server's. */
    on_wake(&link->wire);
    return pointer_take(link);
}
