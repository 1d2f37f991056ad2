/* A session's calls to zoned: Exec, Attach or Dial. */
#pragma once

#include <sys/queue.h>

#include "lib/rpc-peer.h"
#include "proto/zones.pb-c.h"

#define OUTPUT(kind) HEDGE__V1__OUTPUT__KIND_##kind

/* An Input message for the length of a statement: input_of(DIAL, .dial = &dial). */
#define input_of(kind, ...) \
    (&(Hedge__V1__Input){PROTOBUF_C_MESSAGE_INIT(&hedge__v1__input__descriptor), \
                         .kind_case = HEDGE__V1__INPUT__KIND_##kind, __VA_ARGS__})

struct relay;

struct relays {
    sd_event *loop;
    struct rpc_peer *zoned;
    void (*stirred)(void *owner); /* after any call's callback, and when one's backlog reaches 0 */
    void *owner;
    LIST_HEAD(, relay) all;
    bool paused;
};

/* What zoned has not taken yet. */
size_t relays_backlog(const struct relays *relays);
void relays_pause(struct relays *relays, bool paused);

/* Each may close the relay, and `ended` must. */
struct relay_observer {
    void (*received)(void *owner, const Hedge__V1__Output *output);
    void (*ended)(void *owner, const struct err *failure);
};

struct relay *relay_open(struct relays *relays, const char *method, const Hedge__V1__Input *first,
                         const struct relay_observer *observer, void *owner);
void relay_send(struct relay *relay, const uint8_t *data, size_t size);
void relay_end_input(struct relay *relay);
void relay_resize(struct relay *relay, uint32_t rows, uint32_t columns);

/* No callback follows either. Cancelling a call loses the input that is still on its way, so after
 * relay_release a call that has had input goes on for a little while. */
void relay_cancel(struct relay **relay);
void relay_release(struct relay **relay);
