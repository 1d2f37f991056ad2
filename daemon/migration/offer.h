/* What a source tells its target of a zone. These belong to the loop. */
#pragma once

#include "daemon/zone.h"
#include "proto/migration.pb-c.h"

/* Without its images' names, and with an address only if it has brought one here. */
Hedge__Migration__Offer *offer_describe(const struct zone *zone, char *token, struct err *e);

/* Fails if the zone is no longer what was offered. */
int offer_check(const Hedge__Migration__Offer *offer, const struct zone *zone, struct err *e);

int offer_measure(const struct zone *zone, Hedge__Migration__Preparation *needs, struct err *e);
