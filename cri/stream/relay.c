#include "cri/stream/relay.h"

#include "lib/timer.h"

enum { INPUT_PIECE_MAX = 64 * 1024, PARTING_MS = 10000, PARTING_OUTPUT_MAX = 1024 * 1024 };

struct relay {
    struct relays *relays; /* NULL once released */
    LIST_ENTRY(relay) others;
    struct rpc_request *call;
    const struct relay_observer *observer;
    void *owner;
    bool had_input, input_ended;

    struct timer *parting;
    size_t dropped_output;
};

size_t relays_backlog(const struct relays *relays)
{
    size_t backlog = 0;
    const struct relay *relay = NULL;
    LIST_FOREACH (relay, &relays->all, others)
        backlog += rpc_request_backlog(relay->call);
    return backlog;
}

void relays_pause(struct relays *relays, bool paused)
{
    if (relays->paused == paused)
        return;
    relays->paused = paused;
    struct relay *relay = NULL;
    LIST_FOREACH (relay, &relays->all, others)
        rpc_request_pause(relay->call, paused);
}

static void relay_free(void *owner)
{
    struct relay *relay = owner;
    if (relay->relays)
        LIST_REMOVE(relay, others);
    rpc_cancel(&relay->call);
    timer_cancel(&relay->parting);
    free(relay);
}

static void on_received(void *owner, const void *message)
{
    struct relay *relay = owner;
    struct relays *relays = relay->relays;
    if (relays) {
        relay->observer->received(relay->owner, message);
        relays->stirred(relays->owner);
    } else if ((relay->dropped_output += protobuf_c_message_get_packed_size(message)) > PARTING_OUTPUT_MAX) {
        relay_free(relay);
    }
}

static void on_ended(void *owner, const struct err *failure)
{
    struct relay *relay = owner;
    struct relays *relays = relay->relays;
    if (relays) {
        relay->observer->ended(relay->owner, failure);
        relays->stirred(relays->owner);
    } else {
        relay_free(relay);
    }
}

static void on_drained(void *owner)
{
    struct relays *relays = ((struct relay *)owner)->relays;
    if (relays)
        relays->stirred(relays->owner);
}

struct relay *relay_open(struct relays *relays, const char *method, const Hedge__V1__Input *first,
                         const struct relay_observer *observer, void *owner)
{
    static const struct rpc_listener listener = {on_received, on_ended, on_drained};
    struct relay *relay = xcalloc(1, sizeof *relay);
    *relay = (struct relay){.relays = relays, .observer = observer, .owner = owner};
    LIST_INSERT_HEAD(&relays->all, relay, others);
    rpc_open(&relay->call, (struct rpc_target){relays->zoned, &hedge__v1__zones__descriptor, method, 0},
             first, true, &listener, relay);
    rpc_request_pause(relay->call, relays->paused);
    return relay;
}

void relay_send(struct relay *relay, const uint8_t *data, size_t size)
{
    relay->had_input = true;
    for (size_t done = 0; done < size && !relay->input_ended; done += INPUT_PIECE_MAX)
        rpc_request_send(relay->call,
                         input_of(DATA, .data = {MIN(size - done, INPUT_PIECE_MAX), (uint8_t *)data + done}));
}

void relay_end_input(struct relay *relay)
{
    Hedge__V1__Empty end = HEDGE__V1__EMPTY__INIT;
    if (relay->call && !relay->input_ended)
        rpc_request_send(relay->call, input_of(DATA_END, .data_end = &end));
    relay->had_input = relay->input_ended = true;
}

void relay_resize(struct relay *relay, uint32_t rows, uint32_t columns)
{
    Hedge__V1__TerminalSize size = HEDGE__V1__TERMINAL_SIZE__INIT;
    size.rows = rows;
    size.columns = columns;
    rpc_request_send(relay->call, input_of(RESIZE, .resize = &size));
}

void relay_cancel(struct relay **relay)
{
    if (*relay)
        relay_free(pointer_take(*relay));
}

void relay_release(struct relay **handle)
{
    if (!*handle || !(*handle)->call || !(*handle)->had_input) {
        relay_cancel(handle);
        return;
    }
    struct relay *relay = pointer_take(*handle);
    LIST_REMOVE(relay, others);
    timer_set(&relay->parting, pointer_take(relay->relays)->loop, PARTING_MS, relay_free, relay);
    rpc_request_pause(relay->call, false);
}
