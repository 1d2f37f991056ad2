/* Sends a container's log, or a zone's console, to a client at the pace that the client reads. */
#pragma once

#include "daemon/api/api.h"

struct feed;

struct feed_options {
    struct container *container; /* NULL for the console */
    uint64_t after_position;
    bool only_new; /* it starts at the log's end, and leaves what is before that unread */
    bool follow;
    bool lossless;              /* the container waits rather than have its log rotated past this client */
    void (*grown)(void *owner); /* there may be more to send */
    void *owner;
};

/* The caller keeps the zone and the container alive. */
struct feed *feed_open(struct zone *zone, const struct feed_options *options, struct err *e);
void feed_close(struct feed **feed);

/* Sends a batch, if the last has gone. Returns 1 when nothing more will come, else 0. */
int feed_pump(struct feed *feed, struct rpc_call *call, struct err *e);
