/* Zones with a restart policy. A restart boots a new domain for the same record, and gives it a copy of its
 * first container. The one before stays as "previous", for its log. */
#pragma once

#include "daemon/zone.h"

int restart_check_request(const Hedge__V1__RunRequest *request, struct err *e);

/* For a stopped zone that holds nothing more. */
void restart_advance(struct zone *zone);

/* For one from the database. */
void restart_adopt(struct zone *zone);

/* A user is ending the zone, or this container of it. */
void restart_note_stop(struct zone *zone, const struct container *container);

/* The record of such a zone decides what happens after a loss of power, so it has to be on the disk. */
void restart_make_durable(const struct zone *zone);

bool restart_is_under_way(const struct zone *zone);
