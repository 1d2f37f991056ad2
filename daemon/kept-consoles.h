/* The consoles of removed zones, as text in STATE/logs/consoles/ID_NAME.log. The oldest make room. */
#pragma once

#include "daemon/zone.h"

/* Slow. One that said nothing is not kept, and a failure is only logged. */
void kept_consoles_add(const struct zone *zone);

/* The newest of a zone with this name or id, or NULL. */
char *kept_consoles_read(const struct zoned *zoned, const char *zone);
