/* A container's /etc/hostname, /etc/hosts and /etc/resolv.conf. */
#pragma once

#include "zone-init/binds.h"
#include "zone-init/wire.h"

/* For containers that start from now on. A zone that has been restored or moved may hear other names than
 * before, and then the files of those that run are rewritten, unless they have changed them. */
void network_files_configure(const Configure *request);
void network_files_advance(void);
bool network_files_are_settled(void);

/* In a container's first process, once it has its root. */
int network_files_write(struct binds *binds, struct err *e);
