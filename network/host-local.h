/* The IPAM plugin host-local does not sync its leases. A loss of power leaves the newest empty, and then no
 * DEL finds them. */
#pragma once

#include <jansson.h>

/* Does nothing for a plugin with another IPAM. */
void host_local_drop_empty_leases(const json_t *plugin);
