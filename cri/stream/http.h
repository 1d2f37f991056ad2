/* The HTTP server that turns a ticket into a session. */
#pragma once

#include "cri/stream/tickets.h"
#include "lib/rpc-peer.h"

struct streams {
    sd_event *loop;
    struct rpc_peer *zoned;
    struct tickets tickets;

    uint16_t port;
    struct MHD_Daemon *server;
    struct timer *server_due;
    size_t session_count;
};

int http_listen(struct streams *streams, struct err *e);
