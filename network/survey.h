/* Reads what the plugins have left in a zone's namespace. */
#pragma once

#include "network/zone-net.h"

/* Refuses what a zone cannot have. Returns a message to free, or NULL. */
Hedge__Net__Added *survey_namespace(const char *zone, struct err *e);
