/* One upgraded connection: its socket, its deadlines, and each side holding the other back. */
#pragma once

#include "cri/stream/protocols.h"
#include "cri/stream/relay.h"
#include "cri/stream/tickets.h"

struct session_job {
    struct mux_reader reader;
    void (*closed)(void *owner); /* the client has gone: let go of every relay */
};

struct session {
    const struct ticket *ticket;
    const struct protocol *protocol;
    struct mux *mux; /* what is sent leaves when the current callback has returned */
    struct relays relays;
    bool awaits_streams; /* which has a deadline */
};

struct session_start {
    sd_event *loop;
    struct rpc_peer *zoned;
    struct ticket *ticket; /* taken over */
    const struct protocol *protocol;
    int fd;
    const uint8_t *early; /* what was read from it already */
    size_t early_size;
    void (*release)(void *owner); /* closes `fd`, perhaps before session_run returns */
    void *owner;
};

void session_run(struct session_start start);

/* A job calls this first, to get the mux. */
void session_employ(struct session *session, const struct session_job *job, void *owner);

void command_start(struct session *session);
void port_forward_start(struct session *session);
