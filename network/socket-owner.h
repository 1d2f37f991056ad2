/* Which cgroup of the root zone a connection comes from. */
#pragma once

#include "network/names/frame.h"

/* For sockets of the calling thread's network namespace. */
int socket_owner_open(struct err *e);

/* Whether the sender of this TCP frame is a socket that was made in that cgroup. */
bool socket_owner_is(int fd, const struct frame *frame, const char *cgroup);
