/* The zone database. docs/architecture.md gives its format. */
#pragma once

#include "daemon/zone.h"

/* Opens it and lists the zones that it holds. */
int records_open(struct zoned *zoned, struct err *e);

int records_save_zone(const struct zone *zone, struct err *e);
int records_save_warm_zone(const struct zone *zone, struct err *e);
int records_save_container(const struct container *container, struct err *e);
int records_save_volume(const struct volume *volume, struct err *e);

/* For what has happened whether or not it can be saved: a failure is logged, and the next start works the
 * state out again. This is what lets zones be stopped and removed on a full disk. */
void records_note_zone(const struct zone *zone);
void records_note_container(const struct container *container);
void records_note_volume(const struct volume *volume);

int records_delete_zone(const struct zone *zone, struct err *e);
int records_delete_container(const struct container *container, struct err *e);
int records_delete_volume(const struct volume *volume, struct err *e);

/* Saves the zone and, in the same step, that this migration has brought it. The second returns 1 if it has,
 * or for "pod UID" if one has brought a zone to that pod. */
int records_save_arrival(const struct zone *zone, const char *migration, struct err *e);
int records_find_arrival(const struct zoned *zoned, const char *migration, struct err *e);
