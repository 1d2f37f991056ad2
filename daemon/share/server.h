/* The server's life once it has a volume and a ring. */
#pragma once

#include "idm/share-ring.h"

/* `path` and `ring` must last. Starts threads, so capabilities are to be dropped before. */
int server_open(const char *path, const struct share_ring *ring, struct err *e);

/* Returns only when the zone has broken the protocol. */
int server_run(struct err *e);
