/* A wire on the event loop. It frees itself once it is lost or retired and its last exchange has gone. */
#pragma once

#include <systemd/sd-event.h>

#include "lib/rpc-wire.h"

struct rpc_link {
    struct rpc_wire wire;
    sd_event *loop;
    sd_event_source *socket;
    struct timer *next_turn;
    void (*advance)(struct rpc_exchange *stirred, void *owner);
    void *owner;
    struct rpc_link **home; /* if set, it is cleared when the link is lost or retired */
    bool in_turn, retired;
};

/* Takes over `fd`, also if it fails. `advance` runs on the loop, and may free any exchange. */
struct rpc_link *rpc_link_open(sd_event *loop, int fd, bool is_server,
                               void (*advance)(struct rpc_exchange *stirred, void *owner), void *owner,
                               struct err *e);

/* No call will be added. */
void rpc_link_retire(struct rpc_link *link);
