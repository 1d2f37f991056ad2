/* Shared by the pool's files. */
#pragma once

#include "daemon/pool/pool.h"

static inline bool is_in_stock(const struct zone *zone)
{
    return zone->warmth.is_warm && zone->info->state == ZONE_STATE(STARTING);
}

static inline bool is_reserved(const struct zone *zone)
{
    return monotonic_ns() < zone->warmth.reserved_until;
}

/* shelves.c. The second makes one if there is room. Both can return NULL. */
struct shelf *shelf_of(struct zoned *zoned, const Hedge__V1__Zone *info);
struct shelf *shelf_for(struct zoned *zoned, const Hedge__V1__Zone *info);
void shelf_clear(struct shelf *shelf);
void shelves_refresh(struct zoned *zoned);

/* warm-zone.c */
uint64_t warm_zone_recipe(const struct zoned *zoned);
void warm_zone_hold(struct zone *zone, bool is_held);
