/* PoCL's server for one share. On a CPU device its user's programs run inside it, so it is confined as they
 * would be. */
#pragma once

#include "lib/base.h"

struct server_terms {
    uint64_t shares;
    uint64_t quota, memory; /* of the card's, and of the zone's */
    char **files;           /* shell patterns, up to a NULL */
};

/* Fails unless a server would find a device, and be held to its quota. */
int servers_prepare(const struct server_terms *terms, struct err *e);

pid_t server_start(const struct server_terms *terms, unsigned share, struct err *e);
