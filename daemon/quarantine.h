/* A zone in quarantine has no network, and is kept as it is until it is released: docs/quarantine.md. */
#pragma once

#include "daemon/zone.h"

enum { QUARANTINE_REASON_MAX = 256 };

/* For a live zone. One that is in quarantine already keeps its reason, but can still be paused. */
int quarantine_begin(struct zone *zone, const char *reason, bool pause, struct err *e);
int quarantine_release(struct zone *zone, struct err *e);

/* By a configured rule. A zone that is still starting is taken once it runs. */
void quarantine_trigger(struct zone *zone, const char *reason);

/* Begins the rounds of quarantine.on_false_report, if that is set. */
void quarantine_start_audits(struct zoned *zoned);

/* Part of the life cycle. */
void quarantine_advance(struct zone *zone);

/* For whoever is about to end the zone. If it returns true, the zone is paused instead, and ends for this
 * reason when it is released. */
bool quarantine_defers_end(struct zone *zone, const char *reason);

/* For a zone whose domain has gone, so that only its containers' disks are left to keep. */
void quarantine_lapse(struct zone *zone);

/* Fails if the zone is in quarantine. */
int quarantine_check(const struct zone *zone, struct err *e);

static inline bool quarantine_has_paused(const struct zone *zone)
{
    return zone->info->quarantine && zone->info->quarantine->paused;
}
