/* zones.disk_rate and zones.disk_operations. blkback's threads for a zone are put in a cgroup with io.max. */
#pragma once

#include "daemon/zone.h"

/* Before these settings are used. */
int disk_rate_prepare(struct zoned *zoned, const struct settings *settings, struct err *e);

/* Has the limits set again, by the second. */
void disk_rate_renew(struct zone *zone);
void disk_rate_advance(struct zone *zone);

/* Blocks. Lifts the limits, so that what waits does not hold up the zone's end. */
void disk_rate_lift(const struct zone *zone);

/* Blocks. Once the disks are gone. */
int disk_rate_end(const struct zone *zone, uint32_t domain, struct err *e);

/* Whether it has come near a limit since the last time that this was asked. */
bool disk_rate_was_reached(struct zone *zone);
