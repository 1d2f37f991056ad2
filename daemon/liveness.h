/* Notices zones that have died or fallen silent. While all answer, nothing here runs. */
#pragma once

#include "daemon/zone.h"

int liveness_start(struct zoned *zoned, struct err *e);

/* Stops the zones whose domains have stopped or vanished. */
void liveness_check_domains(struct zoned *zoned);

void liveness_link_changed(struct zone *zone);
