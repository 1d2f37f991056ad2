/* Who in the root zone has made a connection. */
#pragma once

#include <netinet/in.h>

#include "lib/base.h"

/* Without padding, so that it can be compared. */
struct tcp_ends {
    struct in6_addr address, zone_address;
    uint16_t port, zone_port;
};

/* For sockets of the calling thread's network namespace. */
int socket_owner_open(struct err *e);

/* Whether the end that is not the zone's is a socket that was made in that cgroup, or by that user. */
bool socket_owner_is(int fd, const struct tcp_ends *ends, const char *cgroup, uid_t user);
