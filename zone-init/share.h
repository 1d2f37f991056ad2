/* A volume that the root zone serves: a FUSE mount, and the process that relays its requests over pages
 * shared with the volume's server. docs/sharing.md. All of this is for PID 1. */
#pragma once

#include "lib/base.h"

enum { SHARES_MAX = 32 };

struct share;

/* Grants the pages and allocates the port, which the server is then to be told. */
struct share *share_create(uint32_t *header_grant, uint32_t *port, struct err *e);

/* Mounts it on `target`, an existing directory or file, and starts the relay. Does nothing the second time.
 * If FUSE is a module, the kernel's modules must be in place, and the first call waits for it to load.
 * From here on, whatever looks into `target` waits for the server, so PID 1 must not: it may use only
 * umount2 with MNT_DETACH, and statx with AT_STATX_DONT_SYNC. */
int share_mount(struct share *share, const char *target, bool is_file, struct err *e);

/* Ends the relay, so that whatever still uses the mount gets errors, and frees the rest. The caller
 * unmounts. Accepts NULL. */
void share_destroy(struct share *share);
