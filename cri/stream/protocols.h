/* The protocols that a client can choose from. */
#pragma once

#include "cri/stream/mux.h"

struct protocol {
    const char *name; /* empty for a WebSocket client that names none */
    enum carrier { OVER_SPDY, OVER_WEBSOCKET, OVER_TUNNEL } carrier;
    enum { FOR_COMMANDS = 1, FOR_PORTS = 2, FOR_BOTH = 3 } use;
    enum websocket_form form;
    bool plain_status; /* a failure is told in plain text, and success not at all */
};

/* The first of the client's `offers`, which commas separate, that we speak. */
const struct protocol *protocol_choose(const char *offers, bool websocket, bool for_ports, struct err *e);

struct mux *protocol_mux(const struct protocol *protocol, struct mux_ends ends);

/* Whether a header's list has this item, in any case. */
bool header_lists(const char *list, const char *item);

/* What proves to a WebSocket client that its key was understood. */
struct websocket_proof {
    char text[29];
};
struct websocket_proof websocket_prove(const char *key);
