/* The little of xenstore's wire protocol that the two ends need to find each other. libxenstore would
 * bring a thread, which neither a zone's PID 1 nor a process under seccomp wants. */
#pragma once

#include "lib/base.h"

#include <xen/io/xs_wire.h>

struct xenstore_message {
    struct xsd_sockmsg header;
    char text[XENSTORE_PAYLOAD_MAX + 1]; /* header.len bytes, then a NUL */
};

/* `fd` is xenstored's socket or /dev/xen/xenbus, and all these functions block on it. */
int xenstore_receive(int fd, struct xenstore_message *message, struct err *e);

/* Sends `path`, a NUL and `argument`, and waits for the reply, dropping watch events before it. A missing
 * node is ENOENT. */
int xenstore_request(int fd, enum xsd_sockmsg_type type, const char *path, const char *argument,
                     size_t argument_size, struct xenstore_message *reply, struct err *e);

/* Reads a node that `fd` watches. After ENOENT, an event is sure to come once the node is written. */
int xenstore_read_watched(int fd, const char *path, struct xenstore_message *reply, struct err *e);
