/* Zones that are booted ahead of the starts that will take them. docs/pool.md. */
#pragma once

#include "daemon/zone.h"

#define each_shelf(shelf, zoned) \
    for (struct shelf * (shelf) = (zoned)->pool.shelves; (shelf) < (zoned)->pool.shelves + SHELVES_MAX; \
         (shelf)++)

/* Before any zone is adopted. */
void pool_open(struct zoned *zoned);

/* After the settings have changed. */
void pool_reconfigure(struct zoned *zoned);

/* Returns false for a zone from the last zoned's pool that is no longer of use. */
bool pool_adopt(struct zone *zone, const struct xen_domain *domain);

/* Whenever a kernel may have changed, or memory come free. */
void pool_review_soon(struct zoned *zoned);

/* A warm zone that would do for this one, whose limits are settled. With an id, only that one will. */
struct zone *pool_find(struct zoned *zoned, const Hedge__V1__Zone *wanted);
void pool_reserve(struct zone *zone);
void pool_note_start(struct zoned *zoned, const Hedge__V1__Zone *info, bool is_warm);

/* Turns the zone into the wanted one. The caller records it, and then wakes it. */
void pool_claim(struct zone *zone, const Hedge__V1__Zone *wanted);
int pool_wake(struct zone *zone, struct err *e);

/* Removes the warm zones for their memory. `pool.is_yielding` holds until they have gone. */
void pool_yield(struct zoned *zoned);

/* A warm zone's steps once it has booted, and the end of its teardown. */
void pool_advance(struct zone *zone);
void pool_note_teardown(struct zone *zone);

struct stock {
    uint32_t ready, booting, wanted;
};
struct stock pool_count(struct zoned *zoned, struct shelf *shelf);
