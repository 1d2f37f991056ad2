/* The steps in a driver zone's life, as calls to zoned and zone-net. They block, and can be repeated. */
#pragma once

#include "lib/settings.h"
#include "orchestrator/drivers/offers.h"
#include "proto/zones.pb-c.h"

/* Returns the zone as it is declared, running. One that has ended or differs is replaced, and `is_new` says
 * so. */
Hedge__V1__Zone *driver_zone_provide(const struct settings *settings, const struct driver_settings *driver,
                                     bool *is_new, struct err *e);

int driver_zone_take_up(const struct settings *settings, const struct driver_settings *driver,
                        const Hedge__V1__Zone *zone, struct offer *offer, struct err *e);

/* What it has served waits for the next one. */
int driver_zone_remove(const struct settings *settings, const char *driver, struct err *e);

/* That goes too. */
int driver_zone_retire(const struct settings *settings, const char *driver, struct err *e);
