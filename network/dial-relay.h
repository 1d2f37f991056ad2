/* Carries a dialled connection's bytes between zoned and the server, each side holding the other back. */
#pragma once

#include "lib/framed.h"
#include "network/zone-net.h"

struct dial_relay {
    struct framed *client;
    int server;
    bool (*is_allowed)(void *context); /* asked before any byte is passed on */
    void *context;
    uint64_t sent, received; /* by the zone */
};

/* Until zoned hangs up, or the server's breaks. Returns false if new rules have ended it. */
bool dial_relay_run(struct dial_relay *relay);
