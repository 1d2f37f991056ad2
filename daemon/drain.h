/* A drained node runs no zones, but for those in quarantine. It lasts until it is undone, or the next boot.
 */
#pragma once

#include "daemon/zone.h"

bool drain_is_recorded(const struct zoned *zoned);
int drain_begin(struct zoned *zoned, uint64_t grace_ms, struct err *e);
int drain_undo(struct zoned *zoned, struct err *e);

/* Returns 1 when it is over, and fails for a zone that cannot be cleaned up. */
int drain_check(const struct zoned *zoned, struct err *e);
