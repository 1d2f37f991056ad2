#pragma once

#include "daemon/zone.h"

/* Adds to a stopped zone's reason the line of its console that best says why, since the console may be
 * removed with the zone before anyone has read it. */
void console_add_last_words(struct zone *zone);
