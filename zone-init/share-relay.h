/* Carries a FUSE connection's requests to a volume's server and its answers back. */
#pragma once

#include "idm/share-ring.h"

/* Takes over the process. Returns 0 once the filesystem is unmounted. */
int share_relay(int fuse, const struct share_ring *ring, struct err *e);
