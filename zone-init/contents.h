/* What a volume holds. `root` is its top directory, below which containers may have changed anything. */
#pragma once

#include "lib/base.h"
#include "zone-init/wire.h"

/* Applies the entries, and then prunes. */
int contents_put(int root, const Volume *volume, struct err *e);

/* Changes only what differs. Accepts NULL. */
int contents_set_attributes(int fd, const Attributes *attributes, struct err *e);

/* Reads the last `size` bytes of a regular file, and returns how many there were. */
ssize_t contents_read_end(int root, const char *path, void *data, size_t size, struct err *e);

/* Returns an O_PATH descriptor for a mount's sub_path. */
int contents_open_part(int root, const char *sub_path, struct err *e);
