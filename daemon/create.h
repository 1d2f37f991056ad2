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

/* Only lists the zone, or takes it from the pool. The caller records it and then launches it, or abandons it.
 */
struct zone *create_zone(struct zoned *zoned, const Hedge__V1__CreateRequest *request,
                         const char **missing_image, struct err *e);
void create_launch(struct zone *zone);
void create_abandon(struct zone *zone);

/* Lists a waking zone that is as `saved` was, but for its id and addresses. `name` may be "". */
struct zone *create_restored(struct zoned *zoned, const Hedge__V1__Zone *saved, char *id, char *name,
                             struct err *e);

/* For a restart. The first makes a stopped zone a starting one, unless it fails. The second launches it. */
int create_zone_again(struct zone *zone, struct err *e);
int create_container_again(const struct container *model, struct err *e);

/* Of a container in the zone; 0 passes. */
int create_check_limits(const struct zone *zone, uint64_t memory_bytes, uint32_t cpu_millis, struct err *e);
