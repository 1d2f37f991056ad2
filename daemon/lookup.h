/* Names, and what they stand for. */
#pragma once

#include "daemon/name.h"
#include "daemon/zone.h"

struct zone *lookup_by_id(struct zoned *zoned, const char *id);
struct zone *lookup_by_name(struct zoned *zoned, const char *name);
struct container *lookup_in_zone(struct zone *zone, const char *name);

/* ZONE or ZONE/CONTAINER, as zones.proto describes. `container` is NULL for the first. */
struct target {
    struct zone *zone;
    struct container *container;
};
int lookup_target(struct zoned *zoned, const char *text, struct target *target, struct err *e);

struct zone *lookup_whole_zone(struct zoned *zoned, const char *text, struct err *e);

/* ZONE alone is the zone's oldest container. */
struct container *lookup_container(struct zoned *zoned, const char *text, struct err *e);

/* These fail, saying what it is doing instead, unless it runs and the zone answers and is not in quarantine.
 */
int zone_check_running(const struct zone *zone, struct err *e);
int container_check_running(const struct container *container, struct err *e);
