/* Shared by the resource manager's files. */
#pragma once

#include "daemon/resources/resources.h"

static inline bool is_managed(const struct zone *zone)
{
    bool is_being_saved = zone->info->sleep && zone->info->sleep->phase == SLEEP_PHASE(FALLING);
    return zone_has_domain(zone) && !is_being_saved && zone->info->state < ZONE_STATE(STOPPING) &&
           !zone->warmth.is_warm;
}

/* memory.c. The first is what the zone is sure of, with `more` for a container. */
uint64_t memory_request_of(const struct zone *zone, uint64_t more);
void memory_rebalance(struct zoned *zoned);
void memory_rebalance_soon(struct zoned *zoned);
void memory_limit_changed(struct zone *zone, uint64_t before);

/* cpus.c */
void cpus_put_last(struct zone *zone);
void cpus_advance(struct zone *zone);
void cpus_start_sampling(struct zoned *zoned);

/* pins.c */
void pins_adopt(struct zone *zone);
void pins_review(struct zoned *zoned);
void pins_review_soon(struct zoned *zoned);
int pins_choose_manual(struct zone *zone, const Hedge__V1__ResizeRequest *request, cpu_set_t *cpus,
                       struct err *e);
int pins_set_manual(struct zone *zone, const cpu_set_t *cpus, struct err *e);
void pins_forget(struct zone *zone);

/* telling.c */
void telling_advance(struct zone *zone);
