/* The files that a leaving zone takes along: its written disks, and its logs. All but the first block. */
#pragma once

#include "daemon/checkpoint/manifest.h"
#include "daemon/migration/copy.h"

/* The zone has to outlast it. */
never_null struct luggage *luggage_new(const struct zone *zone, piece_sink *sink, void *context);
void luggage_free(struct luggage *luggage);

/* Each sends what has changed since its last call. */
int luggage_send_disks(struct luggage *luggage, struct err *e);
int luggage_send_logs(struct luggage *luggage, struct err *e);
