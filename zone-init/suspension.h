/* The zone's part in being saved: docs/idm.md. */
#pragma once

#include "idm/zone-end.h"

int suspension_open(struct err *e);

/* Closes or opens `*end`, if the root zone has asked for that. */
void suspension_advance(struct idm *link, struct idm_zone_end **end);

/* Once the clock and the entropy have been renewed, the containers may go on. */
int suspension_end(bool counter_has_changed, struct err *e);
