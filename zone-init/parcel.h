/* One datagram on a unix socket, with descriptors. The functions are as sendmsg and recvmsg. */
#pragma once

#include "lib/base.h"

#define PARCEL_FDS_MAX 2

ssize_t parcel_send(int socket, const void *data, size_t size, const int *fds, size_t fd_count);

/* Never blocks. Descriptors that did not come are -1; those that did are close-on-exec. */
ssize_t parcel_receive(int socket, void *data, size_t size, int fds[PARCEL_FDS_MAX]);

/* Likewise, but the parcel stays, and the descriptors are copies. */
ssize_t parcel_peek(int socket, void *data, size_t size, int fds[PARCEL_FDS_MAX]);
