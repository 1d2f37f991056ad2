/* New zones and containers. Where one fails for want of an image, `missing_image` is that image's reference.
 */
#pragma once

#include "daemon/zone.h"

#define FIRST_CONTAINER "main"
#define PREVIOUS_CONTAINER "previous" /* that one, after a restart */

/* These check a request and record it, which sets it going. */
struct container *create_for_run(struct zoned *zoned, const Hedge__V1__RunRequest *request,
                                 const char **missing_image, struct err *e);
struct zone *create_kept_open(struct zoned *zoned, const Hedge__V1__CreateRequest *request,
                              const char **missing_image, struct err *e);
struct zone *create_warm(struct zoned *zoned, char *kernel, struct err *e);

/* The id that gives this request a warm zone or, if none would do, a new id. */
struct uuid create_reserve(struct zoned *zoned, const Hedge__V1__CreateRequest *request);

/* All of that which depends on neither images nor resources. */
int create_check_request(struct zoned *zoned, const Hedge__V1__CreateRequest *request, struct err *e);

/* Only lists the zone, or takes it from the pool. The caller records it and then launches it, or abandons it.
 */
struct zone *create_zone(struct zoned *zoned, const Hedge__V1__CreateRequest *request,
                         const char **missing_image, struct err *e);
void create_launch(struct zone *zone);
void create_abandon(struct zone *zone);

/* How a saved zone differs from what it was. */
struct revival {
    char *id, *name; /* the second may be "" */
    /* For one that is migrated. Each may be NULL. */
    Hedge__V1__Migration *migration;
    Hedge__V1__KeptAddress *address;
    const Hedge__V1__CreateRequest *pod; /* that takes it over */
};

/* Lists a waking zone. */
struct zone *create_restored(struct zoned *zoned, const Hedge__V1__Zone *saved, const struct revival *revival,
                             struct err *e);

/* Joins a container of a zone that was taken over. */
struct container *create_heir(struct zoned *zoned, const Hedge__V1__RunRequest *request, struct err *e);

/* For a restart. The first makes a stopped zone a starting one, unless it fails. The second launches it. */
int create_zone_again(struct zone *zone, struct err *e);
int create_container_again(const struct container *model, struct err *e);

/* Of a container in the zone; 0 passes. */
int create_check_limits(const struct zone *zone, uint64_t memory_bytes, uint32_t cpu_millis, struct err *e);
