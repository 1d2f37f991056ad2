/* Device-mapper disks that read as zeros except where a device is spliced in. The kernel's table is the
 * only record of what is where. These use the ioctls directly because libdevmapper is not thread-safe. */
#pragma once

#include <sys/types.h>

#include "lib/base.h"

/* `zeros` is 0, or a device of that size which stands in for the kernel's zero target. */
int mapper_create(const char *name, uint64_t size, bool writable, dev_t zeros, dev_t *device, struct err *e);

/* Puts `size` bytes of `device` at `offset`, in place of what began there. A size of 0 only takes out.
 * The offset is never 0. */
int mapper_splice(const char *name, uint64_t offset, dev_t device, uint64_t size, struct err *e);

/* Returns the disk's answer, of at most `limit` bytes, or NULL. */
char *mapper_message(const char *name, const char *message, size_t limit, struct err *e);

int mapper_find(const char *name, dev_t *device, bool *is_open, struct err *e);

/* Removes the disk now if it is unused, else when its last user lets go. A missing disk is no failure. */
int mapper_remove(const char *name, struct err *e);
int mapper_wait_removed(const char *name, int timeout_ms, struct err *e);
