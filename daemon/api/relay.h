/* Joins a client to one call in a zone, each side holding the other back. */
#pragma once

#include "daemon/api/api.h"

struct relay;

struct relay_kind {
    const char *name; /* for errors */
    bool is_exec;     /* terminal sizes and signals are input too */
    /* Returns false if it has ended the relay. */
    bool (*answered)(struct relay *relay, const Hedge__Idm__FromZone *answer);
    /* The call was lost with its zone. Ends the relay. */
    void (*zone_stopped)(struct relay *relay);
};

struct relay {
    const struct relay_kind *kind;
    struct rpc_call *call;
    struct zone *zone;
    struct container *container; /* or NULL */
    bool is_probe;
    struct connection *to_zone; /* NULL once lost */
    struct watch watch;
    struct timer *deadline;
    bool input_ended, client_done;
    bool held_back; /* by the client, since this was last cleared */
};

/* Takes the members before `to_zone` from `start`. Returns NULL if the relay has ended already. */
struct relay *relay_start(struct relay start, const Hedge__Idm__ToZone *request);

void relay_end(struct relay *relay, const struct err *failure);
void relay_fail(struct relay *relay, int code, const char *why);
