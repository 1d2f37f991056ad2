/* Limits on bandwidth, as a queue on each side of the zone's namespace. Dropping the excess at once would
 * leave TCP far below its limit. */
#pragma once

#include "network/zone-net.h"

/* `replaces` also removes the queues of limits that have gone. */
int shaping_apply(const Hedge__Net__Filter *filter, bool replaces, struct err *e);
