/* A sleeping zone has its memory in a file, and no domain or warden. All else of it stays, and it counts as
 * running. Checkpoints are read from one, and restored as one: docs/checkpoints.md. */
#pragma once

#include "daemon/zone.h"

/* Says what it has that cannot be saved. */
int sleep_check(const struct zone *zone, struct err *e);

/* Watches hear when `falls` or `setbacks` has grown. After a brief sleep it wakes by itself, once nobody
 * reads it. The second undoes a request that has not been acted on. */
void sleep_request(struct zone *zone, bool is_brief);
void sleep_withdraw(struct zone *zone);

/* Likewise, until `info->sleep` is NULL. */
void sleep_wake(struct zone *zone);

/* Its files are whole, and nothing writes to them. */
bool sleep_is_deep(const struct zone *zone);

/* The steps of a zone's life. The first returns true while the zone is not awake. */
bool sleep_advance(struct zone *zone);
void sleep_abandon(struct zone *zone);

/* For a zone that an earlier zoned left asleep or on its way. `domain` may be NULL. */
void sleep_adopt(struct zone *zone, const struct xen_domain *domain);

/* A domain of its has turned out to be suspended. Returns false if nobody asked for that. */
bool sleep_expects_suspension(struct zone *zone);
