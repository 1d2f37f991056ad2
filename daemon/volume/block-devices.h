/* The node's block devices of a zone that is saved. Their contents stay where they are, so what is kept is
 * how to know them again: docs/checkpoints.md. */
#pragma once

#include "daemon/zone.h"

/* Names the zone's volumes that may be one. The caller frees each result here. */
never_null Hedge__V1__BlockDevices *block_devices_suspect(const struct zone *zone);

/* Refuses a restored copy that would write to a device beside another zone. */
int block_devices_check_free(const struct zoned *zoned, const Hedge__V1__BlockDevices *saved, struct err *e);

/* The rest block. This one says all but what is on them, unless the domain `is_suspended`. */
Hedge__V1__BlockDevices *block_devices_describe(struct xen *xen, uint32_t domain,
                                                const Hedge__V1__BlockDevices *suspects, bool is_suspended,
                                                struct err *e);

/* Those of a sleeping zone, for its next domain. */
int block_devices_offer(const struct zone *zone, uint32_t domain, struct err *e);

/* Whether this node finds on them what the other has left there. */
int block_devices_check_contents(const Hedge__V1__BlockDevices *saved, struct err *e);
