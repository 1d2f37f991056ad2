/* A sleeping zone has its memory in a file, and no domain or warden. All else of it stays, and it counts as
 * running. Checkpoints are read from one, and restored as one: docs/checkpoints.md. */
#pragma once

#include "daemon/zone.h"

/* Says what it has that cannot be saved. */
int sleep_check(const struct zone *zone, struct err *e);

/* Adds one to `wishes`, for the caller to take away when `falls` or `setbacks` has grown. A zone that sleeps
 * only for its `readers` wakes after them. */
void sleep_request(struct zone *zone);

/* Watches hear when `info->sleep` is NULL, or `setbacks` has grown. */
void sleep_wake(struct zone *zone);

/* Its idle time starts anew. */
void sleep_note_use(struct zone *zone);

/* Its files are whole, and nothing writes to them. */
bool sleep_is_deep(const struct zone *zone);

/* The steps of a zone's life. The first returns true while the zone is not awake. */
bool sleep_advance(struct zone *zone);
void sleep_abandon(struct zone *zone);

/* For a zone that an earlier zoned left asleep or on its way. `domain` may be NULL. */
void sleep_adopt(struct zone *zone, const struct xen_domain *domain);

/* A domain of its has turned out to be suspended. Returns false if nobody asked for that. */
bool sleep_expects_suspension(struct zone *zone);
